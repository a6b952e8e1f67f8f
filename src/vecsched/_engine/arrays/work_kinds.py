"""Which kinds of work the workers of a cluster run.

An action's kind is a short name, such as "image" or "batch/Job". It has nothing to do with the kinds of
cluster in `catalog.py`, so the engine calls it a *work kind*.
"""

from collections.abc import Mapping
from itertools import groupby
from typing import Final, NamedTuple, TypeAlias

from vecsched.model import Cluster, NodeGroup
from vecsched.model.cluster import names_of_nodes

DEFAULT_WORK_KIND: Final = "command"

# None stands for all kinds. So does "*", except for those that are also listed after a "!". There,
# "family:*" stands for every kind that begins with "family:".
KindSet: TypeAlias = frozenset[str] | None


class WorkKinds(NamedTuple):
    """What a cluster's workers run: `by_node` on the tracked nodes that it names, and `default` elsewhere."""

    default: KindSet
    by_node: Mapping[str, KindSet]


ALL_KINDS: Final = WorkKinds(None, {})


class GroupPart(NamedTuple):
    """Consecutive nodes of one group, whose workers run the same kinds."""

    group: NodeGroup
    first: int
    nodes: int
    kinds: KindSet


def runs(kinds: KindSet, work_kind: str) -> bool:
    if kinds is None:
        return True
    if "*" not in kinds:
        return work_kind in kinds
    family, colon, _ = work_kind.partition(":")
    return f"!{work_kind}" not in kinds and f"!{family}{colon}*" not in kinds


def group_parts(cluster: Cluster, kinds: WorkKinds) -> list[GroupPart]:
    """Split a cluster's node groups wherever the kinds change. The nodes keep their order."""
    groups = [group for group in cluster.nodes if group.count]
    if cluster.placement != "nodes" or not kinds.by_node:
        return [GroupPart(group, 0, group.count, kinds.default) for group in groups]
    parts = []
    for group in groups:
        first = 0
        for each, same in groupby(kinds.by_node.get(name, kinds.default) for name in names_of_nodes(group)):
            parts.append(GroupPart(group, first, len(list(same)), each))
            first += parts[-1].nodes
    return parts
