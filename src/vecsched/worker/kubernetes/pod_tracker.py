"""An attempt's pods: which of the demand's each one is, how far they have come, and what went wrong."""

import itertools
from collections.abc import Callable, Iterable

from vecsched._boottime import boottime
from vecsched.worker.kubernetes import pod_status
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.commands import INDEX
from vecsched.worker.kubernetes.manifests import POD_SET, POD_SET_OFFSET, RANK, is_gated
from vecsched.worker.kubernetes.node_cache import has_ended
from vecsched.worker.kubernetes.pod_status import Diagnosis, Precedence
from vecsched.worker.protocol import ClusterAssignment


class PodTracker:
    """The attempt is charged for some ranks, and each live pod holds one. A pod beyond those is `unranked`.

    With `has_failure_policy`, the object's own rules decide what follows from a pod's failure.
    """

    def __init__(
        self,
        assignment: ClusterAssignment,
        is_expendable: Callable[[str | None], bool],
        *,
        has_failure_policy: bool = False,
    ) -> None:
        self.ranks: dict[str, int] = {}  # by uid, of pods that have ended too
        self.unranked: dict[str, Object] = {}  # by uid, the oldest first
        self.left: set[str] = set()  # the nodes chosen for pods that ran elsewhere
        self.came_up: set[int] = set()
        self.starting: dict[str, float] = {}  # since when, by uid
        self.running: set[str] = set()
        self.gated: dict[str, Object] = {}
        self.failures: dict[str, Diagnosis] = {}  # those that end the attempt, by uid
        self.tolerated_failure: Diagnosis | None = None  # the latest that does not
        self.first_failed: str | None = None
        self.has_failure_policy = has_failure_policy
        self.names = [each["name"] for each in assignment["pod_sets"]]
        self.is_expendable = [is_expendable(name) for name in self.names]
        firsts = [0, *itertools.accumulate(each["count"] for each in assignment["pod_sets"])]
        ranks = assignment.get("ranks") or itertools.starmap(range, itertools.pairwise(firsts))
        self.charged = [dict.fromkeys(each) for each in ranks]  # for each pod set, an ordered set of ranks
        self.first_ranks = {min(each) for each in self.charged if each}
        # Since when each rank that a pod has held is free. After a resize, any may have been held.
        self.vacated = dict.fromkeys(itertools.chain(*assignment.get("ranks", ())), boottime())
        self._firsts, self._nodes = firsts, assignment["nodes"]
        self._marked = {mark.partition(" ")[0]: int(rank) for rank, mark in assignment["marks"].items()}
        self._tolerated: dict[str, Precedence] = {}  # by uid
        self._uid_by_rank: dict[int, str] = {}
        self._vital: set[str] = set()  # the uids of live pods whose set is not expendable
        self._sets_that_ran: set[int] = set()
        self._alone_since = boottime()  # when the last running pod ended

    @property
    def pod_count(self) -> int:
        return sum(map(len, self.charged))

    def observe(self, pod: Object, is_gone: bool) -> bool:
        """Take note of a pod, and tell whether it is where the engine has charged it."""
        uid, pod_set = pod["metadata"]["uid"], self.set_of(pod)
        is_over = is_gone or has_ended(pod)
        if not is_over and is_gated(pod):
            self.gated[uid] = pod
        else:
            self.gated.pop(uid, None)
        if uid not in self.ranks and pod_set is not None:
            self.unranked[uid] = pod
            # A gated pod gets a rank later, so that it takes none from a pod that is already released.
            if uid not in self.gated:
                self._give_rank(pod, pod_set, is_over)
        if is_over:
            self.unranked.pop(uid, None)
        failure = pod_status.diagnose(pod, is_gone)
        if uid in self.ranks and pod_set is not None:
            has_exited = failure is not None and failure.precedence in (Precedence.EXITED, Precedence.KILLED)
            self._advance(pod, pod_set, is_over, has_run=has_exited and self.has_failure_policy)
        if failure is not None:
            self.record_failure(pod, failure)
        chosen, node = self.node_of(uid), pod["spec"].get("nodeName")
        if chosen and node and node != chosen:
            self.left.add(chosen)
            return False
        return uid in self.ranks

    def _advance(self, pod: Object, pod_set: int, is_over: bool, *, has_run: bool = False) -> None:
        uid, is_up = pod["metadata"]["uid"], pod_status.is_up(pod)
        rank = self.ranks[uid]
        if is_up or has_run:
            self.came_up.add(rank)
            self._sets_that_ran.add(pod_set)
        if is_up or is_over:
            self.starting.pop(uid, None)
            self._vital.discard(uid)
        else:
            self.starting.setdefault(uid, boottime())
            if not (self.is_expendable[pod_set] or self.has_failure_policy):
                self._vital.add(uid)
        if is_up and not is_over:
            self.running.add(uid)
        elif uid in self.running:
            self.running.remove(uid)
            self._alone_since = boottime()
        if is_over and self._uid_by_rank.get(rank) == uid:
            del self._uid_by_rank[rank]
            self.vacated[rank] = boottime()

    def rank_waiting_pods(self) -> None:
        """Give free ranks to the pods that have none: first those that are not gated, then the oldest."""
        full: set[int | None] = {None}
        for pod in sorted(self.unranked.values(), key=is_gated):
            if (pod_set := self.set_of(pod)) is not None and pod_set not in full:
                if self._give_rank(pod, pod_set, is_over=False):
                    self._advance(pod, pod_set, is_over=False)
                else:
                    full.add(pod_set)

    def awaited_since(self) -> float | None:
        """Return since when the work has waited for a pod that it cannot go on without, if it does."""
        times = [self.starting[uid] for uid in self._vital]
        if self.starting and not self.running:
            times.append(max(min(self.starting.values()), self._alone_since))
        return min(times, default=None)

    def free_ranks(self, pod_set: int) -> list[int]:
        return [rank for rank in self.charged[pod_set] if rank not in self._uid_by_rank]

    def set_charged(self, ranks: Iterable[Iterable[int]], nodes: list[str] | None = None) -> None:
        before, self.charged = self.charged, [dict.fromkeys(each) for each in ranks]
        for old, new in zip(before, self.charged, strict=True):
            # The pod that a new rank was asked for may have gone meanwhile.
            self.vacated |= dict.fromkeys(new.keys() - old.keys(), boottime())
        if nodes is not None:
            self._nodes = nodes

    def set_of(self, pod: Object) -> int | None:
        labels, annotations = pod["metadata"]["labels"], pod["metadata"].get("annotations", {})
        parts = labels.get(POD_SET, ""), labels.get(annotations.get(POD_SET_OFFSET), "0")
        number = sum(map(int, parts)) if all(map(str.isdecimal, parts)) else len(self.names)
        return number if number < len(self.names) else None

    def node_of(self, uid: str) -> str | None:
        rank = self.ranks.get(uid)
        return (self._nodes[rank] or None) if rank is not None and rank < len(self._nodes) else None

    def record_failure(self, pod: Object, failure: Diagnosis) -> None:
        uid, pod_set = pod["metadata"]["uid"], self.set_of(pod)
        if failure.precedence is Precedence.UNUSABLE:
            # Work whose pods of this set have started can do without one more, or wait for it.
            is_fatal = not (pod_set in self._sets_that_ran and self.is_expendable[pod_set])
        elif pod_set is None or self.is_expendable[pod_set]:
            is_fatal = False
        else:
            # A pod that exits with 0 when it is evicted is not replaced, whatever the policy.
            is_fatal = not self.has_failure_policy or pod.get("status", {}).get("phase") == "Succeeded"
        if is_fatal:
            if uid not in self.failures or failure.precedence > self.failures[uid].precedence:
                self.failures[uid] = failure
        elif failure.precedence > self._tolerated.get(uid, Precedence.DELETED):
            # A pod that failed long ago is seen again with every list, and must not pass for the latest.
            self._tolerated[uid], self.tolerated_failure = failure.precedence, failure
        if self.first_failed is None and (is_fatal or self.has_failure_policy):
            self.first_failed = uid

    def _give_rank(self, pod: Object, pod_set: int, is_over: bool) -> bool:
        metadata, ranks = pod["metadata"], self.charged[pod_set]
        annotations = metadata.get("annotations", {})
        given, index = annotations.get(RANK, ""), annotations.get(INDEX, "")
        earlier = int(given) if given.isdecimal() else self._marked.get(metadata["name"], -1)
        wished = [earlier, self._firsts[pod_set] + int(index) if index.isdecimal() else -1]
        # A pod that has no gate may be on one of the chosen nodes by itself.
        if self._nodes and (node := pod["spec"].get("nodeName")):
            wished += (rank for rank in ranks if self._nodes[rank] == node)
        free = (rank for rank in itertools.chain(wished, ranks) if rank not in self._uid_by_rank)
        rank = next((rank for rank in free if rank in ranks), None)
        if is_over and metadata["name"] in self._marked:
            # It only needs its rank for the rest of its output, and that rank may have been given back.
            rank = self._marked[metadata["name"]]
        elif rank is None:
            return False
        else:
            self._uid_by_rank[rank] = metadata["uid"]
        self.ranks[metadata["uid"]] = rank
        del self.unranked[metadata["uid"]]
        return True
