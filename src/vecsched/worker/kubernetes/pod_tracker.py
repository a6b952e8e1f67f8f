"""An attempt's pods: which of the demand's each one is, how far they have come, and what went wrong."""

import itertools
from collections.abc import Callable

from vecsched._boottime import boottime
from vecsched.worker.kubernetes import pod_status
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.commands import INDEX
from vecsched.worker.kubernetes.manifests import GATE, POD_SET, RANK
from vecsched.worker.kubernetes.node_cache import has_ended
from vecsched.worker.kubernetes.pod_status import Diagnosis, Precedence
from vecsched.worker.protocol import ClusterAssignment


class PodTracker:
    """A pod's rank is its number in the demand. One that an autoscaler adds beyond that has none."""

    def __init__(self, assignment: ClusterAssignment, is_expendable: Callable[[str | None], bool]) -> None:
        self.ranks: dict[str, int] = {}  # by uid, of pods that have ended too
        self.left: set[str] = set()  # the nodes chosen for pods that ran elsewhere
        self.came_up: set[int] = set()
        self.starting: dict[str, float] = {}  # since when, by uid
        self.gated: dict[str, Object] = {}
        self.failures: dict[str, Diagnosis] = {}  # those that end the attempt, by uid
        self.tolerated_failure: Diagnosis | None = None  # the latest that does not
        self._sets, self._nodes, self._is_expendable = (
            assignment["pod_sets"],
            assignment["nodes"],
            is_expendable,
        )
        self._firsts = [0, *itertools.accumulate(each["count"] for each in self._sets)]
        self.pod_count = self._firsts[-1]
        self._marked = {mark.partition(" ")[0]: int(rank) for rank, mark in assignment["marks"].items()}
        self._uid_by_rank: dict[int, str] = {}

    def observe(self, pod: Object, is_gone: bool) -> bool:
        """Take note of a pod, and tell whether it is where the engine has charged it."""
        uid, number = pod["metadata"]["uid"], pod["metadata"]["labels"].get(POD_SET, "")
        pod_set = int(number) if number.isdecimal() and int(number) < len(self._sets) else None
        if uid not in self.ranks and pod_set is not None:
            self._give_rank(pod, range(self._firsts[pod_set], self._firsts[pod_set + 1]))
        rank, is_over = self.ranks.get(uid), is_gone or has_ended(pod)
        if rank is not None:
            if is_up := pod_status.is_up(pod):
                self.came_up.add(rank)
            if is_up or is_over:
                self.starting.pop(uid, None)
            else:
                self.starting.setdefault(uid, boottime())
            if is_over and self._uid_by_rank.get(rank) == uid:
                del self._uid_by_rank[rank]
        if not is_over and {"name": GATE} in pod["spec"].get("schedulingGates", ()):
            self.gated[uid] = pod
        else:
            self.gated.pop(uid, None)
        if failure := pod_status.diagnose(pod, is_gone):
            self.record_failure(pod, failure)
        chosen, node = self.node_of(uid), pod["spec"].get("nodeName")
        if chosen and node and node != chosen:
            self.left.add(chosen)
            return False
        return rank is not None

    def node_of(self, uid: str) -> str | None:
        return self._nodes[self.ranks[uid]] if self._nodes and uid in self.ranks else None

    def record_failure(self, pod: Object, failure: Diagnosis) -> None:
        uid, number = pod["metadata"]["uid"], pod["metadata"]["labels"].get(POD_SET, "")
        is_counted = number.isdecimal() and int(number) < len(self._sets)
        is_vital = is_counted and not self._is_expendable(self._sets[int(number)]["name"])
        if is_vital or failure.precedence is Precedence.UNUSABLE:
            if uid not in self.failures or failure.precedence > self.failures[uid].precedence:
                self.failures[uid] = failure
        elif failure.precedence > Precedence.DELETED:
            self.tolerated_failure = failure

    def _give_rank(self, pod: Object, ranks: range) -> None:
        metadata = pod["metadata"]
        annotations = metadata.get("annotations", {})
        given, index = annotations.get(RANK, ""), annotations.get(INDEX, "")
        wished = [
            int(given) if given.isdecimal() else self._marked.get(metadata["name"], -1),
            ranks.start + int(index) if index.isdecimal() else -1,
        ]
        # A pod that has no gate may be on one of the chosen nodes by itself.
        if self._nodes and (node := pod["spec"].get("nodeName")):
            wished += (rank for rank in ranks if self._nodes[rank] == node)
        for rank in itertools.chain(wished, ranks):
            if rank in ranks and rank not in self._uid_by_rank:
                self.ranks[metadata["uid"]], self._uid_by_rank[rank] = rank, metadata["uid"]
                return
