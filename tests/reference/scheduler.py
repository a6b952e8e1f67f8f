"""The calls of `vecsched.Scheduler`, for arguments that are well formed."""

import copy
from typing import NamedTuple

from reference import admission, lifecycle, pools, ranks, resizing
from reference.amounts import asked, by_model, total
from reference.settings import Settings, known
from reference.state import World
from reference.things import IN_FLIGHT, Action, SubmitOptions
from reference.tick import Tick
from reference.waits import why
from vecsched.model import Conflict, Demand, InvalidInput, Queue, UnknownAction, VecschedError


class Decisions(NamedTuple):
    placed: list
    stops: list
    finalizers: list
    ended: list
    released: list
    shrunk: list
    next_wakeup: float | None


def _each(value, count):
    return value if isinstance(value, list) else [value] * count


class ReferenceScheduler(Settings):
    """The model's stand-in for `Scheduler`. It has no clock: tell it the time with `set_time`."""

    def __init__(self, clusters=(), queues=(), tenants=(), *, now, use_workers=False, gate="enforce"):
        super().__init__(World(use_workers, gate))
        self.set_time(now)
        self.last_tick = None
        for cluster in clusters:
            self.set_cluster(cluster)
        for tenant in tenants:
            self.set_tenant(tenant)
        for queue in queues or [Queue("default")]:
            self.set_queue(queue)

    def set_time(self, now):
        self.world.now = max(self.world.now, now)

    def submit(self, id, demand=None, *, data=None, _kind=None, **options):
        world, submitted = self.world, SubmitOptions(demand or Demand(), **options)
        if id in world.actions:
            if world.actions[id].options != submitted:
                raise Conflict(id)
            return False
        for name in (*(submitted.clusters or ()), *(submitted.prefer or ())):
            known(world.clusters, name)
        prerequisites = [known(world.actions, name) for name in submitted.after or ()]
        admission.check_action(world, submitted.queue, submitted.run)
        admission.take_token(world, submitted.queue)
        prediction, expectation = world.history.predict(
            submitted.task, submitted.demand, submitted.max_runtime
        )
        typical = world.history.typical(submitted.task, submitted.demand, submitted.max_runtime)
        if (given := submitted.expected_runtime) is not None:
            limit = submitted.max_runtime
            prediction = expectation = typical = given if limit is None else min(given, limit)
        world.actions[id] = action = Action(
            id,
            len(world.actions),
            submitted,
            data,
            submitted.demand,
            submitted.queue,
            parent=next((action for action in world.unfinished if action.id == submitted.parent), None),
            prediction=prediction,
            expectation=expectation,
            submitted_at=world.now,
            waits_from=world.now,
            typical=typical,
            age=world.next_age(),
            prerequisites=prerequisites,
            priority=submitted.priority,
            held=submitted.hold,
            kind=_kind or "command",
        )
        ranks.give_rank(action, world.queue_of(action), action.demand)
        ranks.settle_deferral(world, action)
        action.was_eligible = not action.deferred
        world.unfinished.append(action)
        world.have_evicted.clear()
        return True

    def submit_many(self, ids, demands, **options):
        world, results = self.world, []
        tenant_states = {name: copy.copy(tenant_state) for name, tenant_state in world.tenant_states.items()}
        before = dict(world.actions), list(world.unfinished), tenant_states, set(world.have_evicted)
        try:
            for i, id in enumerate(ids):
                own = {name: _each(value, len(ids))[i] for name, value in options.items()}
                results.append(self.submit(id, _each(demands, len(ids))[i], **own))
        except VecschedError:
            world.actions, world.unfinished, world.tenant_states, world.have_evicted = before
            raise
        return results

    def _reported(self, id, attempt):
        """The action that a report is about, unless the report is repeated, stale or unknown."""
        action = self.world.actions.get(id)
        return action if action and action.state in IN_FLIGHT and attempt in (None, action.attempt) else None

    def _action(self, id):
        if id not in self.world.actions:
            raise UnknownAction(id)
        return self.world.actions[id]

    def started(self, id, *, attempt=None):
        action = self._reported(id, attempt)
        if action is None or action.state != "assigned":
            return False
        action.state, action.started = "running", True
        return True

    def finish(self, id, outcome="succeeded", *, attempt=None, retry=True):
        if action := self._reported(id, attempt):
            lifecycle.finish(self.world, action, outcome, retry)
        return action is not None

    def finish_many(self, ids, outcomes="succeeded"):
        return [self.finish(id, outcome) for id, outcome in zip(ids, _each(outcomes, len(ids)), strict=True)]

    def rollback(self, id, *, attempt=None):
        action = self._reported(id, attempt)
        if action is None or action.started:
            return False
        lifecycle.roll_back(self.world, action)
        return True

    def finalized(self, id, *, attempt=None):
        for finalizer in self.world.finalizers_out():
            if finalizer.action.id == id and attempt in (None, finalizer.attempt):
                self.world.finalizers.remove(finalizer)
                self.world.forget_idle_workers()
                return True
        return False

    def cancel(self, id):
        action = self._action(id)
        if action.state == "pending":
            lifecycle.end(self.world, action, "cancelled")
            return True
        return action.state in IN_FLIGHT and lifecycle.stop(self.world, action, "cancel")

    def hold(self, id):
        return lifecycle.set_hold(self.world, self._action(id), True)

    def release(self, id):
        return lifecycle.set_hold(self.world, self._action(id), False)

    def update(self, id, *, demand=None, queue=None, priority=None):
        action = self._action(id)
        if action not in self.world.unfinished:
            return False
        has_changed = self._update_demand_and_queue(action, demand, queue)
        if priority in (None, action.priority):
            return has_changed
        self.world.have_evicted.clear()
        action.priority, state = priority, self.world.queue_states[action.queue]
        state.later_heads = [head for head in state.later_heads if head.action is not action]
        return True

    def _update_demand_and_queue(self, action, demand, queue):
        if demand is not None and action.options.environment:
            raise InvalidInput(action.id)
        ranked_demand = demand or action.placed_demand or action.demand
        before = action.next_demand or action.demand, action.next_queue or action.queue
        demand, queue = demand or before[0], queue or before[1]
        if (demand, queue) == before:
            return False
        if queue not in (action.queue, before[1]):
            admission.check_action(self.world, queue, action.run, moving=action)
        self.world.have_evicted.clear()
        if queue != before[1]:
            ranks.give_rank(action, self.world.queue_states[queue].queue, ranked_demand)
        action.next_demand = None if demand == action.demand else demand
        action.next_queue = None if queue == action.queue else queue
        if action.state == "pending":
            self.world.fired["pending action is updated"] += 1
            lifecycle.requeue(self.world, action)
        return True

    def resize(self, id, demand, *, attempt=None, remove=()):
        """Growth is modelled only if nothing but other resizes has happened since the last tick."""
        if self._action(id).options.environment:
            raise InvalidInput(id)
        action = self._reported(id, attempt)
        return action is not None and resizing.resize(self.world, self.last_tick, action, demand, remove)

    def open_run(self, run, *, queue="default"):
        if queue in self.world.queue_states and run in self.world.queue_states[queue].open_runs:
            return False
        queue_state = admission.active_queue(self.world, queue, run)
        admission.check_run(self.world, queue_state, run)
        queue_state.open_runs.add(run)
        return True

    def limit_run(self, run, queue, concurrency):
        self.open_run(run, queue=queue)
        limits = self.world.queue_states[queue].run_limits
        if limits.get(run) != concurrency:
            limits[run] = concurrency
            self.world.have_evicted.clear()

    def confirm_releases(self):
        self.world.confirms_releases = True

    def close_replica(self, environment, cluster, number):
        return pools.close(self.world, environment, cluster, number)

    def drop_replica(self, environment, cluster, number):
        return pools.drop(self.world, environment, cluster, number)

    def close_run(self, run):
        queues = [
            name for name, queue_state in self.world.queue_states.items() if run in queue_state.open_runs
        ]
        for name in queues:
            self.world.queue_states[name].open_runs.remove(run)
            lifecycle.settle_run(self.world, name, run)
        return bool(queues)

    def cancel_run(self, run):
        cancelled = sum(self.cancel(action.id) for action in list(self.world.unfinished) if action.run == run)
        self.close_run(run)
        return cancelled

    def record_runtime(self, task, seconds):
        self.world.history.record(seconds, task)

    def tick(self, chosen_victims):
        """`chosen_victims` has the ids that the engine evicted in this tick, by the id it evicted for."""
        world = self.world
        self.last_tick = tick = Tick(world, chosen_victims)
        tick.run()
        stops = [action for action in world.in_flight(state="stopping") if not action.stop_sent]
        for action in stops:
            action.stop_sent = True
        overdue = [
            s.overdue_at(head) for s in world.queue_states.values() for head in (s.head, *s.later_heads)
        ]
        due = [moment for moment in overdue if moment is not None and moment > world.now]
        due += [moment for action in world.unfinished for moment in lifecycle.timers(action).values()]
        due += pools.timers(world)
        return Decisions(
            tick.placed,
            stops,
            tick.finalizers,
            tick.ended,
            tick.released,
            tick.shrunk,
            min(due, default=None),
        )

    def why(self, id):
        return why(self.last_tick, self.world.actions[id])

    def usage(self, *, queue=None, cluster=None):
        """The actions in flight, the resources charged, their GPUs by model, and the state."""
        world = self.world
        if queue is None:
            consumers = world.on_cluster(cluster)
            state = "healthy" if world.clusters[cluster].healthy else "unhealthy"
        else:
            queue_state = world.queue_states[queue]
            consumers = world.charged_to(queue_state.queue)
            state = "draining" if queue_state.runs or world.pending(queue) else "drained"
            state = state if queue_state.draining else "active"
        flying = sum(isinstance(consumer, Action) for consumer in consumers)
        resources = total(asked(consumer.charged.total) for consumer in consumers)
        return flying, resources, total(by_model(h.charged, h.models) for h in consumers), state
