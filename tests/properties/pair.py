"""Makes each call on both the engine and the reference model, and fails where they differ."""

import json
from collections import defaultdict
from functools import partial

import numpy as np

from properties.promises import IN_FLIGHT, Audit, Clock
from reference import ReferenceScheduler
from reference.amounts import asked, assignments_of
from vecsched import Scheduler, VecschedError, _internal


def same(what, engine, model):
    assert engine == model, f"{what}:\n  engine {engine}\n  model  {model}"


def outcome(method, args, kwargs):
    """What a call returns, or the kind of error it raises."""
    try:
        result = method(*args, **kwargs)
    except VecschedError as error:
        return type(error).__name__, getattr(error, "reason", None)
    return result.tolist() if isinstance(result, np.ndarray) else result


class Pair:
    def __init__(self, **fleet):
        self.fleet = fleet
        self.calls = []
        self.clock = Clock()
        self.engine = Scheduler(**fleet, clock=self.clock)
        self.model = ReferenceScheduler(**fleet, now=self.clock.now)
        self.world = self.model.world
        self.stored, self.saved_by = {}, None
        self.placements = {}  # The last of each action.
        self.audit = Audit(self.engine, fleet["use_workers"], fleet["gate"])

    def call(self, name, *args, **kwargs):
        """Call a method of `Scheduler`, or `wait(seconds)`, `save(how)` or `restart()`.

        `tick(behind)` is on a clock set back.
        """
        self.calls.append((name, args, kwargs))
        unfinished = list(self.world.unfinished)
        if name == "wait":
            self.clock.now += args[0]
            self.model.set_time(self.clock.now)
        elif name == "save":
            self._save(*args)
        elif name == "restart":
            self._restart()
        elif name == "tick":
            self._tick()
            if args:
                self.clock.now -= args[0]
                self._tick()
                self.clock.now += args[0]
        else:
            result = outcome(self._method(name), args, kwargs)
            expected = outcome(getattr(self.model, name), args, kwargs)
            same(f"the result of {name}", result, expected)
            if isinstance(result, tuple):
                self.world.fired[result[1] or result[0]] += 1
            elif result is not False:
                self.audit.record(name, *args, **kwargs)
                if name == "resize":
                    self._compare_size(self.world.actions[args[0]])
        self.engine.validate()
        self._compare_state({*unfinished, *self.world.unfinished})

    def _method(self, name):
        return getattr(self.engine, name)

    def _save(self, how):
        """Keep records as a host would: as JSON, the latest under each key."""
        if how == "unstored snapshot":
            if self.saved_by == "changes":
                self.engine.snapshot()
            return
        if how == "snapshot":
            self.stored = {}
        self.stored |= {r["key"]: json.dumps(r, allow_nan=False) for r in getattr(self.engine, how)()}
        self.saved_by = how

    def _restart(self):
        """Swap the engine for one restored from the records, while the model carries on."""
        if len(self.calls) < 2 or self.calls[-2][:2] not in (("save", ("changes",)), ("save", ("snapshot",))):
            self._save("changes")
        options = {name: self.fleet[name] for name in ("use_workers", "gate")}
        self.engine = self.audit.engine = Scheduler(**options, clock=self.clock)
        self.engine.restore([json.loads(text) for text in self.stored.values()])
        self.world.fired[f"restored after {self.saved_by}"] += 1

    def _compare_decisions(self, real, model):
        same(
            "ended",
            [(e.action, e.state, e.reason, e.data) for e in real.ended],
            [(a.id, a.state, reason, a.data) for a, reason in model.ended],
        )
        same(
            "released",
            [(r.environment, r.cluster) for r in real.released],
            [(pool.environment, pool.cluster.name) for pool in model.released],
        )
        same(
            "shrunk",
            [(each.environment, each.cluster, each.replica) for each in real.shrunk],
            [(replica.pool.environment, replica.cluster, replica.number) for replica in model.shrunk],
        )
        same(
            "finalizers",
            [(f.action, f.attempt, f.cluster, f.worker, f.data) for f in real.finalizers],
            [(f.action.id, f.attempt, f.cluster, f.worker, f.action.data) for f in model.finalizers],
        )
        same(
            "placements",
            [(p.action, p.attempt, p.queue, p.cluster, p.worker, p.gpu_models, p.data) for p in real.placed],
            [
                (a.id, a.attempt, a.queue, a.cluster, a.worker, models, a.data)
                for a, _, models in model.placed
            ],
        )
        same(
            "nodes",
            [p.nodes for p in real.placed],
            [tuple(node for node, _ in assignments_of(models)) for _, _, models in model.placed],
        )
        numbers = [action.replica and action.replica.number for action, _, _ in model.placed]
        same("replicas", [p.replica for p in real.placed], numbers)
        same("placed demands", [p.demand for p in real.placed], [demand for _, demand, _ in model.placed])
        same(
            "stops",
            [(s.action, s.attempt, s.cluster, s.worker, s.cause, s.grace) for s in real.stops],
            [
                (a.id, a.attempt, a.cluster, a.worker, a.cause, self.world.queue_of(a).grace)
                for a in model.stops
            ],
        )
        same(
            "evictions",
            [s.eviction and (s.eviction.action, s.eviction.right, s.eviction.guarantor) for s in real.stops],
            [action.eviction for action in model.stops],
        )
        same("next_wakeup", real.next_wakeup, model.next_wakeup)

    def _tick(self):
        real, chosen_victims = self.engine.tick(), defaultdict(list)
        for stop in real.stops:
            if stop.eviction:
                chosen_victims[stop.eviction.action].append(stop.action)
        model = self.model.tick(chosen_victims)
        self._compare_decisions(real, model)
        for action in self.world.pending():
            wait, (reason, blockers) = self.engine.explain(action.id), self.model.why(action.id)
            same(f"the reason of {action.id}", str(wait.reason), reason)
            assert wait.blocked_by in blockers, f"blocked_by of {action.id}: {wait}, not one of {blockers}"
            self.world.fired[reason] += 1
        self.world.fired.update(
            placed=len(real.placed),
            released=len(real.released),
            shrunk=len(real.shrunk),
            finalizer=len(real.finalizers),
        )
        self.world.fired.update(f"stop for {stop.cause}" for stop in real.stops)
        self.world.fired.update(f"ended for {ended.reason}" for ended in real.ended)
        for placement in real.placed:
            self.placements[placement.action] = placement
        self.audit.check(real)

    def _compare_size(self, action):
        placement = self.placements[action.id] = self.engine.status(action.id).placement
        same(
            f"the size of {action.id}",
            (placement.demand, placement.gpu_models, list(placement.nodes)),
            (action.charged, tuple(action.models), [node for node, _ in assignments_of(action.models)]),
        )

    def _compare_replicas(self):
        world = self.world
        same(
            "the replicas",
            {replica[:3]: replica[3:] for replica in _internal.replicas_of(self.engine)},
            {
                (r.pool.environment, r.cluster, r.number): (
                    r.queue,
                    tuple(node for node, _ in assignments_of(r.models)),
                    tuple(r.models),
                    len(world.in_flight(replica=r)),
                    r.closed,
                )
                for r in world.replicas
            },
        )

    def _compare_state(self, actions):
        for action in sorted(actions, key=lambda action: action.number):
            status = self.engine.status(action.id)
            same(
                f"the status of {action.id}",
                (status.state, status.attempt, status.queue, status.cluster, status.placed_at, status.demand),
                (action.state, action.attempt, action.queue, action.cluster, action.placed_at, action.demand),
            )
            same(f"the priority of {action.id}", status.priority, action.priority)
            placement = self.placements[action.id] if action.state in IN_FLIGHT else None
            if placement is None or placement.nodes or not status.placement.nodes:  # It may get nodes late.
                same(f"the placement of {action.id}", status.placement, placement)
            # Between ticks the model knows no other reason, but the engine must still have one.
            wait = self.engine.explain(action.id)
            same(
                f"whether {action.id} waits, and is in backoff or new",
                wait and (wait.reason == "backoff", wait.reason == "new"),
                (
                    action.in_backoff and not action.deferred,
                    not (action.seen or action.in_backoff or action.deferred),
                )
                if action.state == "pending"
                else None,
            )
        self._compare_replicas()
        same("clusters", list(self.engine.clusters), list(self.world.clusters))
        same(
            "queues",
            dict(self.engine.queues),
            {n: queue_state.queue for n, queue_state in self.world.queue_states.items()},
        )
        same("tenants", dict(self.engine.tenants), {n: a.tenant for n, a in self.world.tenant_states.items()})
        for name in self.world.queue_states:
            same(f"pending in {name}", self.engine.usage(queue=name).pending, len(self.world.pending(name)))
        for owner in [{"queue": n} for n in self.world.queue_states] + [
            {"cluster": n} for n in self.world.clusters
        ]:
            usage = self.engine.usage(**owner)
            found = usage.in_flight, asked(usage.resources), dict(usage.accelerators), usage.state
            same(f"usage of {owner}", found, self.model.usage(**owner))


class _NoAudit:
    """The audit follows replicas by the placements that brought them, which shrinking and closing defeat."""

    def record(self, call, *args, **options):
        pass

    def check(self, decisions):
        pass


class ServicePair(Pair):
    """Also makes the calls of `vecsched._internal`, and repeats after a restore those that are not stored."""

    def __init__(self, **fleet):
        super().__init__(**fleet)
        self.audit = _NoAudit()

    def _method(self, name):
        is_public = hasattr(self.engine, name)
        return getattr(self.engine, name) if is_public else partial(getattr(_internal, name), self.engine)

    def _restart(self):
        super()._restart()
        if self.world.confirms_releases:
            _internal.confirm_releases(self.engine)
        for name, state in self.world.clusters.items():
            _internal.set_kinds(self.engine, name, state.hardware.kinds, state.hardware.by_node)
