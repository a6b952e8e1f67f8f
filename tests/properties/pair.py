"""Makes each call on both the engine and the reference model, and fails where they differ."""

import numpy as np

from properties.promises import Audit, Clock
from reference import ReferenceScheduler
from reference.amounts import asked
from vecsched import Scheduler, VecschedError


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
        self.model = ReferenceScheduler(**fleet, clock=self.clock)
        self.world = self.model.world
        self.audit = Audit(self.engine, fleet["use_workers"], fleet["gate"])

    def call(self, name, *args, **kwargs):
        """Call a method of `Scheduler`, or `wait(seconds)`. `tick(behind)` is on a clock set back."""
        self.calls.append((name, args, kwargs))
        unfinished = list(self.world.unfinished)
        if name == "wait":
            self.clock.now += args[0]
        elif name == "tick":
            self._tick()
            if args:
                self.clock.now -= args[0]
                self._tick()
                self.clock.now += args[0]
        else:
            result = outcome(getattr(self.engine, name), args, kwargs)
            expected = outcome(getattr(self.model, name), args, kwargs)
            same(f"the result of {name}", result, expected)
            if isinstance(result, tuple):
                self.world.fired[result[1] or result[0]] += 1
            else:
                self.audit.note(name, *args)
        self.engine.validate()
        self._compare_state({*unfinished, *self.world.unfinished})

    def _tick(self):
        real, model = self.engine.tick(), self.model.tick()
        same(
            "placements",
            [(p.action, p.queue, p.cluster, p.worker, p.gpu_models, p.data) for p in real.placed],
            [(a.id, a.queue, a.cluster, a.worker, a.models, a.data) for a in model.placed],
        )
        same(
            "stops",
            [(s.action, s.cluster, s.worker, s.cause, s.grace) for s in real.stops],
            [(a.id, a.cluster, a.worker, "cancel", self.world.queue_of(a).grace) for a in model.stops],
        )
        same(
            "ended",
            [(e.action, e.state, e.reason) for e in real.ended],
            [(a.id, "failed", "infeasible") for a in model.ended],
        )
        same("next_wakeup", real.next_wakeup, model.next_wakeup)
        for action in self.world.pending():
            wait, (reason, blockers) = self.engine.explain(action.id), self.model.why(action.id)
            same(f"the reason of {action.id}", str(wait.reason), reason)
            assert wait.blocked_by in blockers, f"blocked_by of {action.id}: {wait}, not one of {blockers}"
            self.world.fired[reason] += 1
        self.world.fired.update(placed=len(model.placed), stop=len(model.stops), failed=len(model.ended))
        self.audit.check(real.placed)

    def _compare_state(self, actions):
        for action in sorted(actions, key=lambda action: action.number):
            status = self.engine.status(action.id)
            same(
                f"the status of {action.id}",
                (status.state, status.cluster, status.placed_at),
                (action.state, action.cluster, action.placed_at),
            )
            # Between ticks the model knows no other reason, but the engine must still have one.
            wait = self.engine.explain(action.id)
            same(
                f"whether {action.id} waits, and is new",
                wait and wait.reason == "new",
                not action.seen if action.state == "pending" else None,
            )
        same("clusters", list(self.engine.clusters), list(self.world.sites))
        same("queues", dict(self.engine.queues), {n: line.queue for n, line in self.world.lines.items()})
        for name in self.world.lines:
            same(f"pending in {name}", self.engine.usage(queue=name).pending, len(self.world.pending(name)))
        for owner in [{"queue": n} for n in self.world.lines] + [{"cluster": n} for n in self.world.sites]:
            usage = self.engine.usage(**owner)
            found = usage.in_flight, asked(usage.resources), dict(usage.accelerators), usage.state
            same(f"usage of {owner}", found, self.model.usage(**owner))
