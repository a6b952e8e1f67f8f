"""The fleet's node shapes as arrays. Clusters with equal nodes, placement and work kinds are one *kind*."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.axes import SLOTS, UNLIMITED, Key, lists_nodes, model_of, size_of
from vecsched._engine.arrays.work_kinds import ALL_KINDS, KindSet, WorkKinds, group_parts, runs
from vecsched.model import Cluster, Resources
from vecsched.model.accelerators import allows
from vecsched.model.taints import untolerated

SUITS: Final = 3  # both bits of a match
_NO_MODEL: Final = -1
_UNKNOWN_NODES: Final = -2
_REMEMBERED_MATCHES: Final = 4096


class _Group(NamedTuple):
    nodes: int
    resources: Resources | None  # None stands for the nodes of an unknown cluster
    labels: frozenset[tuple[str, str]]
    taints: tuple[str, ...]
    work_kinds: KindSet


class Catalog:
    """Node groups, kind by kind: kind `k` has groups `first[k]` to `first[k + 1]`."""

    def __init__(
        self,
        clusters: Iterable[Cluster],
        work_kinds: Mapping[str, WorkKinds],
        axis: Mapping[Key, int],
        width: int,
    ) -> None:
        self.kinds: dict[str, int] = {}
        self._groups: list[_Group] = []
        self._matches: dict[Hashable, bytes] = {}
        self._values: dict[str, NDArray[np.int32]] = {}
        self._spans: dict[str, NDArray[np.int32]] = {}
        self._where_runs: dict[str, bytes | None] = {}
        self._work_kinds: list[set[KindSet]] = []  # for each kind, those of its nodes
        self.picks_nodes: list[bool] = []  # for each kind, whether the cluster chooses among several nodes
        numbers: dict[tuple[tuple[_Group, ...], bool, KindSet], int] = {}
        first = [0]
        for cluster in clusters:
            kinds = work_kinds.get(cluster.name, ALL_KINDS)
            groups = _groups_of(cluster, kinds)
            picks_nodes = cluster.placement != "nodes" and sum(group.nodes for group in groups) > 1
            if (groups, picks_nodes, kinds.default) not in numbers:
                numbers[groups, picks_nodes, kinds.default] = len(numbers)
                self._work_kinds.append({group.work_kinds for group in groups} or {kinds.default})
                self.picks_nodes.append(picks_nodes)
                self._groups += groups
                first.append(len(self._groups))
            self.kinds[cluster.name] = numbers[groups, picks_nodes, kinds.default]

        self.first = np.array(first, np.int32)
        self.count = np.array([group.nodes for group in self._groups], np.int64)
        self.model = np.full(len(self._groups), _UNKNOWN_NODES, np.int32)
        self.size = np.zeros((len(self._groups), width), np.int64)
        self.size[:, SLOTS] = UNLIMITED  # only a node's worker limits its pods
        for index, group in enumerate(self._groups):
            if group.resources is not None:
                model = model_of(group.resources)
                self.model[index] = _NO_MODEL if model is None else axis["model", model]
                for key, amount in size_of(group.resources).items():
                    self.size[index, axis[key]] = amount

    def values_of(self, label: str) -> NDArray[np.int32]:
        """Number the values of a label, and return each group's, or -1."""
        if label not in self._values:
            if len(self._values) >= _REMEMBERED_MATCHES:
                self._values.clear()
            numbers: dict[str | None, int] = {None: -1}
            values = (dict(group.labels).get(label) for group in self._groups)
            self._values[label] = np.array(
                [numbers.setdefault(v, len(numbers) - 1) for v in values], np.int32
            )
        return self._values[label]

    def spans_of(self, label: str) -> NDArray[np.int32]:
        """Return a row for each group, with the fields of a `GroupSpan`."""
        if label not in self._spans:
            if len(self._spans) >= _REMEMBERED_MATCHES:
                self._spans.clear()
            values, rows = self.values_of(label).tolist(), []
            for first, end in pairwise(self.first.tolist()):
                latest: dict[int, int] = {}
                nodes = 0
                for group in range(first, end):
                    value, count = values[group], self._groups[group].nodes
                    rows.append([nodes, count, 0, value >= 0 and value not in latest])
                    if value in latest:
                        rows[latest[value]][2] = group - latest[value]
                    latest[value], nodes = group, nodes + count
            # Only untracked nodes can be too many for the type, and their rows are never read.
            self._spans[label] = np.array(rows, np.int64).astype(np.int32)
        return self._spans[label]

    def only_with_label(self, matches: bytes, label: str) -> bytes:
        """Return the result of `match` with the groups that lack a label ruled out."""
        return (
            np.where(self.values_of(label) >= 0, np.frombuffer(matches, np.uint8), 0)
            .astype(np.uint8)
            .tobytes()
        )

    def where_runs(self, work_kind: str) -> bytes | None:
        """Return a `KindCoverage` for each kind and then a flag for each group, or None if all run it."""
        if work_kind not in self._where_runs:
            if len(self._where_runs) >= _REMEMBERED_MATCHES:
                self._where_runs.clear()
            answers = [[runs(kinds, work_kind) for kinds in each] for each in self._work_kinds]
            found = None
            if not all(map(all, answers)):
                found = bytes(any(each) + all(each) for each in answers)
                found += bytes(runs(group.work_kinds, work_kind) for group in self._groups)
            self._where_runs[work_kind] = found
        return self._where_runs[work_kind]

    def only_running(self, matches: bytes, where_runs: bytes) -> bytes:
        """Return the result of `match` with the groups that do not run a kind of work ruled out."""
        flags = np.frombuffer(where_runs, np.uint8)[len(self._work_kinds) :]
        return (np.frombuffer(matches, np.uint8) * flags).tobytes()

    def match(
        self, selector: Mapping[str, str], models: tuple[str, ...] | None, tolerates: tuple[str, ...]
    ) -> bytes:
        """Return a byte for each group.

        It is 1 if the group has the labels and all its taints are tolerated, plus 2 if its model suits or
        none is needed.
        """
        key = (selector or None, models, tolerates)
        if (found := self._matches.get(key)) is None:
            if len(self._matches) >= _REMEMBERED_MATCHES:
                self._matches.clear()
            found = self._matches[key] = bytes(
                _match(group, selector, models, tolerates) for group in self._groups
            )
        return found


def _groups_of(cluster: Cluster, kinds: WorkKinds) -> tuple[_Group, ...]:
    if not lists_nodes(cluster):
        return (_Group(1, cluster.capacity, frozenset(cluster.labels.items()), (), kinds.default),)
    return tuple(
        _Group(
            nodes, group.resources, frozenset({**cluster.labels, **group.labels}.items()), group.taints, each
        )
        for group, _, nodes, each in group_parts(cluster, kinds)
    )


def _match(
    group: _Group, selector: Mapping[str, str], models: tuple[str, ...] | None, tolerates: tuple[str, ...]
) -> int:
    if group.resources is None:
        return 2 + all(selector.get(name, value) == value for name, value in group.labels)
    model = model_of(group.resources)
    has_model = models is None or (model is not None and allows(models, model))
    is_tolerated = not (group.taints and untolerated(group.taints, tolerates))
    return 2 * has_model + (is_tolerated and group.labels.issuperset(selector.items()))
