"""The calls of `vecsched.Scheduler`, for arguments that are well formed."""

from typing import NamedTuple

from reference.amounts import asked, by_model, total
from reference.hardware import Hardware
from reference.state import IN_FLIGHT, Action, Line, Site, Worker, World
from reference.tick import Tick
from reference.waits import why
from vecsched.model import Conflict, Demand, InvalidInput, Queue, Rejected, UnknownAction


class Decisions(NamedTuple):
    placed: list
    stops: list
    ended: list
    next_wakeup: float | None


def _known(table, name):
    if name not in table:
        raise InvalidInput(f"{name} is unknown")
    return table[name]


def _each(value, count):
    return value if isinstance(value, list) else [value] * count


class ReferenceScheduler:
    def __init__(self, clusters=(), queues=(), *, clock, use_workers=False, gate="enforce"):
        self.clock = clock
        self.world = World(use_workers, gate)
        self.last_tick = Tick(self.world)
        self.to_stop = []
        for cluster in clusters:
            self.set_cluster(cluster)
        for queue in queues or [Queue("default")]:
            self.set_queue(queue)

    def submit(self, id, demand=None, *, queue="default", run=None, max_runtime=None, data=None):
        world, demand = self.world, demand or Demand()
        if known := world.actions.get(id):
            if (known.demand, known.queue, known.run, known.max_runtime) != (demand, queue, run, max_runtime):
                raise Conflict(id)
            return False
        line = world.lines.get(queue)
        if line is None:
            raise Rejected("unknown_queue", id)
        if line.draining and run not in line.runs:
            raise Rejected("not_active", id)
        if line.queue.depth is not None and len(self._unfinished(queue)) >= line.queue.depth:
            raise Rejected("depth", id)
        world.actions[id] = Action(id, len(world.actions), demand, queue, run, max_runtime, data)
        world.unfinished.append(world.actions[id])
        return True

    def submit_many(self, ids, demands, **options):
        world, results = self.world, []
        before = dict(world.actions), list(world.unfinished)
        try:
            for i, id in enumerate(ids):
                own = {name: _each(value, len(ids))[i] for name, value in options.items()}
                results.append(self.submit(id, _each(demands, len(ids))[i], **own))
        except (Conflict, Rejected):
            world.actions, world.unfinished = before
            raise
        return results

    def started(self, id):
        action = self.world.actions.get(id)
        if action is None or action.state != "assigned":
            return False
        action.state = "running"
        return True

    def finish(self, id, outcome="succeeded"):
        action = self.world.actions.get(id)
        if action is None or action.state not in IN_FLIGHT:
            return False
        self.world.end(action, "cancelled" if action.state == "stopping" or outcome == "stopped" else outcome)
        return True

    def finish_many(self, ids, outcomes="succeeded"):
        return [self.finish(id, outcome) for id, outcome in zip(ids, _each(outcomes, len(ids)), strict=True)]

    def cancel(self, id):
        if id not in self.world.actions:
            raise UnknownAction(id)
        action = self.world.actions[id]
        if action.state == "pending":
            self.world.end(action, "cancelled")
        elif action.state in ("assigned", "running"):
            action.state = "stopping"
            self.to_stop.append(action)
        else:
            return False
        return True

    def tick(self):
        world = self.world
        world.now = max(world.now, self.clock())
        stops, self.to_stop = [a for a in self.to_stop if a.state == "stopping"], []
        self.last_tick = tick = Tick(world)
        tick.run()
        due = [line.overdue_at() for line in world.lines.values()]
        wakeup = min((moment for moment in due if moment is not None and moment > world.now), default=None)
        return Decisions(tick.placed, stops, tick.ended, wakeup)

    def why(self, id):
        return why(self.last_tick, self.world.actions[id])

    def usage(self, *, queue=None, cluster=None):
        """The actions in flight, their resources, their GPUs by model, and the state."""
        if queue is None:
            flying = self.world.in_flight(cluster=cluster)
            state = "healthy" if self.world.sites[cluster].healthy else "unhealthy"
        else:
            flying = self.world.in_flight(queue=queue)
            state = "draining" if self._unfinished(queue) else "drained"
            state = state if self.world.lines[queue].draining else "active"
        resources = total(asked(a.demand.total) for a in flying)
        return len(flying), resources, total(by_model(a.demand, a.models) for a in flying), state

    def _unfinished(self, queue):
        return [action for action in self.world.unfinished if action.queue == queue]

    def set_queue(self, queue):
        line = self.world.lines.get(queue.name)
        for name in queue.clusters or ():
            if not (line and name in (line.queue.clusters or ())):
                _known(self.world.sites, name)
        self.world.lines.setdefault(queue.name, Line(queue)).queue = queue

    def remove_queue(self, name):
        _known(self.world.lines, name)
        if self._unfinished(name):
            raise Conflict(name)
        del self.world.lines[name]

    def drain(self, queue):
        _known(self.world.lines, queue).draining = True

    def resume(self, queue):
        _known(self.world.lines, queue).draining = False

    def set_cluster(self, cluster):
        hardware = Hardware(cluster)
        self.world.sites.setdefault(cluster.name, Site(cluster.name, hardware)).hardware = hardware

    def remove_cluster(self, name):
        world = self.world
        _known(world.sites, name)
        if world.in_flight(cluster=name):
            raise Conflict(name)
        del world.sites[name]
        world.workers = {id: worker for id, worker in world.workers.items() if worker.cluster != name}

    def set_health(self, cluster, healthy):
        _known(self.world.sites, cluster).healthy = healthy

    def set_external_usage(self, cluster, resources):
        _known(self.world.sites, cluster).external = resources

    def connect_worker(self, id, cluster, slots):
        world = self.world
        _known(world.sites, cluster)
        if id in world.workers and world.workers[id].cluster != cluster:
            if world.in_flight(worker=id):
                raise Conflict(id)
            del world.workers[id]
        world.workers[id] = Worker(cluster, slots)

    def disconnect_worker(self, id):
        worker = self.world.workers.get(id)
        if worker is None or not worker.connected:
            return False
        worker.connected = False
        self.world.forget_idle_workers()
        return True
