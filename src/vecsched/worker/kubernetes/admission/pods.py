"""The pods of a released object: which of the charged pods each one is."""

import itertools
from typing import Final

from vecsched.worker.kubernetes.admission import names
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.node_cache import has_ended
from vecsched.worker.protocol import ClusterAssignment

_JOB_INDEX: Final = "jobset.sigs.k8s.io/job-index"


class RankedPods:
    """Each pod that has not ended holds a rank of its pod set, or waits for one to be free.

    `live` has those pods by uid, and `ranks` the ranks that are charged for each pod set.
    """

    def __init__(self, assignment: ClusterAssignment, *, is_pod: bool) -> None:
        firsts = [0, *itertools.accumulate(each["count"] for each in assignment["pod_sets"])]
        self.ranks = assignment.get("ranks") or [list(range(*pair)) for pair in itertools.pairwise(firsts)]
        self.nodes = assignment["nodes"]
        self.live: dict[str, Object] = {}
        self.rank_of: dict[str, int] = {}
        self.set_of: dict[str, int] = {}  # without the pods that the demand does not count
        self._is_pod = is_pod
        self._free = [dict.fromkeys(each) for each in self.ranks]

    def put(self, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if has_ended(pod):
            self.drop(uid)
            return
        self.live[uid] = pod
        if uid not in self.set_of and (pod_set := self._pod_set(pod)) is not None:
            self.set_of[uid] = pod_set
            self._give_rank(uid)

    def drop(self, uid: str) -> None:
        self.live.pop(uid, None)
        pod_set, rank = self.set_of.pop(uid, None), self.rank_of.pop(uid, None)
        if pod_set is not None and rank is not None:
            self._free[pod_set][rank] = None

    def unranked(self) -> list[str]:
        return [uid for uid in self.set_of if uid not in self.rank_of]

    def free(self, pod_set: int) -> list[int]:
        return list(self._free[pod_set])

    def give_ranks(self) -> list[Object]:
        """Give the free ranks to pods that have none, first to those that already run. Return those pods."""
        waiting = sorted(self.unranked(), key=lambda uid: names.is_gated(self.live[uid]))
        return [self.live[uid] for uid in waiting if self._give_rank(uid)]

    def resize(self, ranks: list[list[int]], nodes: list[str]) -> None:
        self.ranks, self.nodes = ranks, nodes
        charged = set(itertools.chain(*ranks))
        self.rank_of = {uid: rank for uid, rank in self.rank_of.items() if rank in charged}
        held = set(self.rank_of.values())
        self._free = [dict.fromkeys(rank for rank in each if rank not in held) for each in ranks]

    def node_of(self, uid: str) -> str | None:
        """Return the node that the service chose for a pod, if it chose one."""
        return self.nodes[self.rank_of[uid]] or None if self.nodes and uid in self.rank_of else None

    def _pod_set(self, pod: Object) -> int | None:
        if self._is_pod:
            return 0
        first, _, last = (names.label(pod, names.POD_SETS) or "").partition("-")
        if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) < len(self.ranks)):
            return None
        index = names.label(pod, _JOB_INDEX) or ""
        return min(int(first) + int(index), int(last)) if index.isdecimal() else int(first)

    def _give_rank(self, uid: str) -> bool:
        pod, free = self.live[uid], self._free[self.set_of[uid]]
        given, node = names.annotation(pod, names.RANK) or "", pod["spec"].get("nodeName")
        # An earlier session may have given it a rank, and a pod without a gate may be on a chosen node.
        wished = itertools.chain(
            [int(given)] if given.isdecimal() and len(given) < 10 else (),
            (rank for rank in free if self.nodes[rank] == node) if self.nodes and node else (),
            free,
        )
        if (rank := next((each for each in wished if each in free), None)) is not None:
            del free[rank]
            self.rank_of[uid] = rank
        return rank is not None
