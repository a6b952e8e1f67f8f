"""Actions, queues, clusters and workers, and the sums over them."""

from collections import Counter
from dataclasses import dataclass, field

from reference.amounts import PLENTY, Amounts, by_model, charge, stated, total
from reference.hardware import Hardware
from vecsched.model import Demand, Queue, Resources
from vecsched.model.accelerators import allows

IN_FLIGHT = ("assigned", "running", "stopping")


@dataclass(eq=False)
class Action:
    id: str
    number: int  # Its place in the order of submission.
    demand: Demand
    queue: str
    run: str | None
    max_runtime: float | None
    data: object
    state: str = "pending"
    seen: bool = False
    cluster: str | None = None
    worker: str | None = None
    models: tuple = ()
    placed_at: float | None = None

    def expected_end(self, now):
        return None if self.max_runtime is None else max(now, self.placed_at + self.max_runtime)


@dataclass
class Head:
    """What a queue remembers of its head between ticks."""

    action: Action
    since: float
    held: "Site | None" = None


@dataclass(eq=False)
class Line:
    """A queue, with the state that setting it again leaves alone."""

    queue: Queue
    draining: bool = False
    head: Head | None = None
    runs: set = field(default_factory=set)  # The named runs in flight.

    def overdue_at(self):
        after = self.queue.hold_after
        if after == "auto":
            after = None if self.queue.policy == "greedy_capacity" else 3600
        return None if self.head is None or after is None else self.head.since + after


@dataclass(eq=False)
class Site:
    """A cluster, with the state that setting it again leaves alone."""

    name: str
    hardware: Hardware
    healthy: bool = True
    external: Resources | None = None


@dataclass
class Worker:
    cluster: str
    slots: int
    connected: bool = True


def budget_charge(queue, demand, models):
    """What a placed demand takes from its queue's budget."""
    gpus = by_model(demand, models)
    caps = {
        f"cap:{name}": sum(count for model, count in gpus.items() if allows((name,), model))
        for name in queue.max_accelerators
    }
    return Amounts({"action": 1, **stated(demand.total), **caps})


def whole_budget(queue):
    limits = stated(queue.max_resources) | {f"cap:{name}": n for name, n in queue.max_accelerators.items()}
    if queue.action_concurrency is not None:
        limits["action"] = queue.action_concurrency
    return Amounts(limits, rest=PLENTY)


class World:
    """Everything the scheduler knows. Each dict is in order of arrival."""

    def __init__(self, use_workers, gate):
        self.use_workers = use_workers
        self.gate = gate
        self.now = float("-inf")
        self.actions = {}
        self.unfinished = []
        self.lines = {}
        self.sites = {}
        self.workers = {}
        # How often each rule decided something, so that tests can tell that they reach it.
        self.fired = Counter()

    def pending(self, queue=None):
        return [a for a in self.unfinished if a.state == "pending" and queue in (None, a.queue)]

    def in_flight(self, **fields):
        flying = [a for a in self.unfinished if a.state in IN_FLIGHT]
        for name, value in fields.items():
            flying = [a for a in flying if getattr(a, name) == value]
        return flying

    def queue_of(self, action):
        return self.lines[action.queue].queue

    def routes(self, queue):
        return [site for site in self.sites.values() if queue.clusters is None or site.name in queue.clusters]

    def runs_in_flight(self, line):
        return len(line.runs) + len(self.in_flight(queue=line.queue.name, run=None))

    def free_slots(self, site):
        """The free slots of each connected worker of a cluster."""
        return {
            name: max(0, worker.slots - len(self.in_flight(worker=name)))
            for name, worker in self.workers.items()
            if worker.connected and worker.cluster == site.name
        }

    def has_workers(self, site):
        return not self.use_workers or any(
            worker.connected and worker.slots and worker.cluster == site.name
            for worker in self.workers.values()
        )

    def empty_room(self, site):
        capacity = site.hardware.capacity
        return Amounts({**capacity, "slot": PLENTY}, capacity.rest)

    def free_room(self, site, gone=()):
        """What is free on a cluster, or would be once the actions in `gone` had ended."""
        here = self.in_flight(cluster=site.name)
        external = stated(site.external)
        if site.external is not None and site.external.gpu_models:
            external[f"model:{site.external.gpu_models[0]}"] = site.external.gpus
        used = total(charge(a.demand, a.models) for a in here if a not in gone)
        free = self.empty_room(site).less(used).less(external)
        if self.use_workers:
            given_back = [a for a in here if a in gone and self.workers[a.worker].connected]
            free["slot"] = sum(self.free_slots(site).values()) + len(given_back)
        return free

    def budget_left(self, queue, gone=()):
        staying = [a for a in self.in_flight(queue=queue.name) if a not in gone]
        return whole_budget(queue).less(total(budget_charge(queue, a.demand, a.models) for a in staying))

    def start(self, action, site, models):
        if self.use_workers:
            slots = self.free_slots(site)
            action.worker = max(slots, key=slots.get)
        action.state, action.cluster, action.models = "assigned", site.name, models
        action.placed_at = self.now
        line = self.lines[action.queue]
        if action.run is not None:
            line.runs.add(action.run)
        self._leave(line, action)

    def end(self, action, state):
        action.state = state
        self.unfinished.remove(action)
        line = self.lines[action.queue]
        if not any((a.queue, a.run) == (action.queue, action.run) for a in self.unfinished):
            line.runs.discard(action.run)
        self._leave(line, action)
        self.forget_idle_workers()

    def _leave(self, line, action):
        if line.head and line.head.action is action:
            line.head = None

    def forget_idle_workers(self):
        self.workers = {n: w for n, w in self.workers.items() if w.connected or self.in_flight(worker=n)}
