"""Finds the calls that would wait for ever.

The fleet cannot change while an executor owns the scheduler, so some reasons to wait never go away. The
scheduler gives the reasons; this module only decides when to ask, since `explain` costs more than a call.
"""

import time
from collections.abc import Hashable, Iterable

from vecsched.model import Resources
from vecsched.model.results import Reason, Wait
from vecsched.scheduler import Scheduler

_PERMANENT = frozenset({Reason.INFEASIBLE, Reason.NO_CLUSTER, Reason.NO_WORKER})
# With nothing in flight and no warm pool to release, only external usage can be the cause of these.
_PERMANENT_WHEN_IDLE = frozenset({Reason.CLUSTER_CAPACITY, Reason.FRAGMENTED})
# These hide the reason that the action will have once it is eligible.
_NOT_ELIGIBLE = frozenset({Reason.DEPENDENCY, Reason.NOT_BEFORE})
_NOTHING = Resources(cpu=0, memory=0, disk=0, gpu=0)
_SHORTEST_INTERVAL_S = 0.05
_REST_PER_SECOND_OF_SEARCH = 20


class StuckFinder:
    """Asks about each waiting call once, and only once for all the calls that have the same needs."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        # Each call that is not yet known to be able to start, with a key that is equal for equal needs.
        self.unchecked: dict[str, Hashable] = {}
        self._due = 0.0

    def find(self, pending_if_idle: Iterable[str]) -> list[tuple[str, Wait]]:
        """Just after a tick, return the calls that can never start. Do nothing if it is too soon to look."""
        began = time.monotonic()
        if began < self._due:
            return []
        stuck = {}
        feasible: set[Hashable] = set()
        for action, needs in list(self.unchecked.items()):
            wait = None if needs in feasible else self._scheduler.explain(action)
            if wait is None or wait.reason not in _NOT_ELIGIBLE:
                del self.unchecked[action]
                if wait is not None and wait.reason in _PERMANENT:
                    stuck[action] = wait
                else:
                    feasible.add(needs)
        for action in pending_if_idle:
            wait = self._scheduler.explain(action)
            reason = None if wait is None else wait.reason
            if wait and (reason in _PERMANENT or (reason in _PERMANENT_WHEN_IDLE and self._holds_nothing())):
                stuck[action] = wait
        ended = time.monotonic()
        self._due = ended + max(_SHORTEST_INTERVAL_S, (ended - began) * _REST_PER_SECOND_OF_SEARCH)
        return list(stuck.items())

    def _holds_nothing(self) -> bool:
        """Return whether no cluster is charged for anything, which an idle warm pool would be."""
        held = (self._scheduler.usage(cluster=name).resources for name in self._scheduler.clusters)
        return all(each == _NOTHING for each in held)
