"""The promises that hold after every tick, checked on the engine without the reference model."""

from collections import Counter

import attrs

from vecsched import Cluster, Scheduler
from vecsched.model.accelerators import allows


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def quantities(resources):
    """What a `Resources` sets, by name."""
    named = {"cpu": resources.cpu_milli, "memory": resources.memory_bytes, "disk": resources.disk_bytes}
    named |= {"gpu": resources.gpus, **resources.custom}
    return {name: amount for name, amount in named.items() if amount is not None}


def with_model(resources):
    return quantities(resources) | dict.fromkeys(resources.gpu_models, resources.gpus)


def taken(placements):
    """The sum of each resource and of each GPU model."""
    sums = Counter()
    for placement in placements:
        for pods, model in zip(placement.demand.pod_sets, placement.gpu_models, strict=True):
            sums.update({name: pods.count * amount for name, amount in quantities(pods.resources).items()})
            if model:
                sums[model] += pods.count * pods.resources.gpus
    return +sums


def size(cluster, name):
    """How much a cluster has of one resource or model."""

    def on_node(resources):
        if resources.gpus and not resources.gpu_models and name == "NVIDIA":
            return resources.gpus
        return with_model(resources).get(name, float("inf") if name in ("cpu", "memory", "disk") else 0)

    if not cluster.nodes:
        return float("inf") if cluster.capacity is None else on_node(cluster.capacity)
    summed = sum(group.count * on_node(group.resources) for group in cluster.nodes if group.count)
    if cluster.capacity is None or (name == "gpu" and cluster.capacity.gpu_models):
        return summed
    return min(summed, with_model(cluster.capacity).get(name, summed))


class Audit:
    """Keeps its own books from the calls that succeeded and the placements that came back."""

    def __init__(self, engine, use_workers, gate):
        self.engine, self.use_workers, self.gate = engine, use_workers, gate
        self.flying = []
        self.external = {}
        self.workers = {}

    def note(self, call, *args):
        if call == "set_external_usage":
            self.external[args[0]] = with_model(args[1])
        elif call == "connect_worker":
            self.workers[args[0]] = args[1:]
        elif call == "disconnect_worker":
            self.workers.pop(args[0], None)
        elif call == "remove_cluster":
            self.external.pop(args[0], None)
            self.workers = {id: worker for id, worker in self.workers.items() if worker[0] != args[0]}

    def check(self, placed):
        self.flying = [p for p in self.flying if self.engine.status(p.action).ended_at is None] + list(placed)
        for placement in placed:
            self._check_counts(placement)
            if self.gate == "enforce":
                self._check_resources(placement)
        if not self.flying and not any(self.external.values()):
            self._check_idle()

    def _check_counts(self, new):
        queue = self.engine.queues[new.queue]
        assert queue.clusters is None or new.cluster in queue.clusters, f"{new} is off its route"
        assert self.engine.usage(cluster=new.cluster).state == "healthy", f"{new} is on a sick cluster"
        runs = [self.engine.status(p.action).run for p in self.flying if p.queue == new.queue]
        run = self.engine.status(new.action).run
        _within(new, "action_concurrency", len(runs), queue.action_concurrency)
        _within(new, "per_run_concurrency", runs.count(run) if run else 1, queue.per_run_concurrency)
        # A named run may have begun before the cap was lowered.
        if run is None:
            _within(new, "run_concurrency", len(set(runs) - {None}) + runs.count(None), queue.run_concurrency)
        if self.use_workers:
            cluster, slots = self.workers[new.worker]
            assert cluster == new.cluster, f"{new} is on a worker of {cluster}"
            _within(new, "slots", sum(p.worker == new.worker for p in self.flying), slots)

    def _check_resources(self, new):
        """Only what it asks for is checked: a lowered limit may leave the rest overdrawn."""
        queue, cluster = self.engine.queues[new.queue], self.engine.clusters[new.cluster]
        of_queue = [p for p in self.flying if p.queue == new.queue]
        on_cluster, in_queue = taken(p for p in self.flying if p.cluster == new.cluster), taken(of_queue)
        budget = quantities(queue.max_resources) if queue.max_resources else {}
        for name in taken([new]):
            outside = self.external.get(new.cluster, {}).get(name, 0)
            _within(new, f"the cluster's {name}", on_cluster[name] + outside, size(cluster, name))
            _within(new, f"the queue's {name}", in_queue[name], budget.get(name))
        for name, cap in queue.max_accelerators.items():
            counted = {model for p in of_queue for model in p.gpu_models if model and allows((name,), model)}
            if counted.intersection(new.gpu_models):
                _within(new, f"the cap on {name}", sum(in_queue[model] for model in counted), cap)

    def _check_idle(self):
        """Whatever waits on an idle fleet must not start even when it has that fleet to itself."""
        engine = self.engine
        for status in engine.actions(state="pending"):
            assert not self.starts_alone(status.demand, status.queue) or self._run_is_capped(status), (
                f"the fleet is idle, yet {status.action} waits: {engine.explain(status.action)}"
            )

    def _run_is_capped(self, status):
        """Runs that began and now have only work that cannot start still count as in flight."""
        return self.engine.explain(status.action).reason == "run_concurrency"

    def starts_alone(self, demand, queue):
        engine = self.engine
        routed = engine.queues[queue].clusters or ()
        missing = [Cluster(name) for name in routed if name not in engine.clusters]
        clusters = [*engine.clusters.values(), *missing]
        roomy = attrs.evolve(engine.queues[queue], depth=None)
        alone = Scheduler(clusters, [roomy], use_workers=self.use_workers, gate=self.gate)
        for cluster in missing:
            alone.remove_cluster(cluster.name)
        for name in engine.clusters:
            alone.set_health(name, engine.usage(cluster=name).state == "healthy")
        for id, worker in self.workers.items():
            alone.connect_worker(id, *worker)
        alone.submit("alone", demand, queue=queue)
        return len(alone.tick().placed) == 1


def _within(placement, what, used, limit):
    assert limit is None or used <= limit, f"{placement} overshoots {what}: {used} of {limit}"
