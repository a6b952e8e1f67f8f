"""Keeps an attempt charged for the pods that it has."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Final

from vecsched._boottime import boottime
from vecsched.worker.kubernetes.pod_tracker import PodTracker
from vecsched.worker.protocol import Resized

_RETRY_SECONDS: Final = 2
# An operator has this long to replace a pod that has gone. A later replacement waits for room.
_REPLACEMENT_SECONDS: Final = 60


class Resizer:
    """`resize` takes the count of each pod set and the ranks to give back.

    `pods_needed` says how many pods of a set the object may still run at once, or None if that is not known.
    """

    def __init__(
        self,
        tracker: PodTracker,
        resize: Callable[[list[int], list[int]], Awaitable[Resized | None]],
        pods_needed: Callable[[str | None], int | None],
        start_timeout: float,
    ) -> None:
        self.due = math.inf  # when to step again even if nothing changes
        self._tracker, self._resize, self._pods_needed = tracker, resize, pods_needed
        self._patience = min(_REPLACEMENT_SECONDS, start_timeout)
        self._retry_at = -math.inf  # after a refusal

    @property
    def reason(self) -> str | None:
        """Say which pods have been refused room, if any have."""
        tracker = self._tracker
        if not tracker.unranked or self._retry_at == -math.inf:
            return None
        gated = len(tracker.unranked.keys() & tracker.gated.keys())
        count = gated or len(tracker.unranked)
        subject = "1 more pod" if count == 1 else f"{count:,} more pods"
        if gated:
            return f"{subject} will start when the queue and the cluster have room"
        return f"{subject} could not be gated, and the queue or the cluster has no room for that"

    async def step(self, *, may_shrink: bool) -> bool:
        """Give back the ranks that are not needed, and ask for those that are. Tell whether any changed."""
        self.due = math.inf
        has_changed = may_shrink and await self._shrink()
        if not self._tracker.unranked:
            self._retry_at = -math.inf
        elif boottime() >= self._retry_at:
            for pod_set in range(len(self._tracker.names)):
                has_changed |= await self._grow(pod_set)
            self._retry_at = boottime() + _RETRY_SECONDS if self._tracker.unranked else -math.inf
        if self._tracker.unranked:
            self.due = min(self.due, self._retry_at)
        return has_changed

    async def _shrink(self) -> bool:
        tracker = self._tracker
        tracker.rank_waiting_pods()
        spare = {rank for pod_set in range(len(tracker.names)) for rank in self._spare_ranks(pod_set)}
        # An attempt that needs no pod is about to end, and that gives everything back.
        if not spare or len(spare) == tracker.pod_count:
            return False
        before, vacated = tracker.charged, dict(tracker.vacated)
        # They go at once, so that no pod takes one while the request is under way.
        tracker.set_charged([rank for rank in ranks if rank not in spare] for ranks in before)
        if (answer := await self._resize(list(map(len, tracker.charged)), sorted(spare))) is None:
            tracker.set_charged(before)
            tracker.vacated |= vacated
            return False
        tracker.set_charged(answer["ranks"], answer["nodes"])
        return True

    def _spare_ranks(self, pod_set: int) -> list[int]:
        tracker = self._tracker
        if not (free := tracker.free_ranks(pod_set)):
            return []
        if (needed := self._pods_needed(tracker.names[pod_set])) is not None:
            return free[::-1][: max(len(tracker.charged[pod_set]) - needed, 0)]
        if not tracker.is_expendable[pod_set]:
            return []
        # A rank that no pod has held yet is kept, since Spark's driver may ask for its executors late.
        ends = {rank: tracker.vacated[rank] + self._patience for rank in free if rank in tracker.vacated}
        now = boottime()
        self.due = min([self.due, *(end for end in ends.values() if end > now)])
        return [rank for rank, end in ends.items() if end <= now]

    async def _grow(self, pod_set: int) -> bool:
        """A request is granted whole or not at all, so ask for 1, 2, 4 and so on, until 1 is refused."""
        tracker, size, has_grown = self._tracker, 1, False
        while True:
            tracker.rank_waiting_pods()
            size = min(size, Counter(map(tracker.set_of, tracker.unranked.values()))[pod_set])
            if not size:
                return has_grown
            counts = list(map(len, tracker.charged))
            counts[pod_set] += size
            answer = await self._resize(counts, [])
            if answer is not None and answer["granted"]:
                tracker.set_charged(answer["ranks"], answer["nodes"])
                size, has_grown = 2 * size, True
            elif size == 1:
                return has_grown
            else:
                size = 1
