"""Says which taints keep a demand's pods off nodes that they could otherwise use."""

from collections.abc import Hashable

from vecsched._engine.arrays.axes import model_of
from vecsched.model import Cluster, NodeGroup, PodSet
from vecsched.model.accelerators import allows
from vecsched.model.quantities import counted
from vecsched.model.taints import untolerated, with_implied


def taints_in_the_way(cluster: Cluster, pod_sets: list[PodSet]) -> str | None:
    """Return a clause that names the taints, or None if there are none."""
    taints: dict[str, None] = {}
    nodes = 0
    # A cluster may have a group for each node, so those that no pod set can tell apart are looked at once.
    selected = {label for pods in pod_sets for label in pods.selector}
    known: dict[Hashable, list[str]] = {}
    for group in [group for group in cluster.nodes if group.taints and group.count]:
        key = group.taints, model_of(group.resources), *map(group.labels.get, selected)
        if key not in known:
            wanting = (pods for pods in pod_sets if _suits(cluster, group, pods))
            allowed = (with_implied(pods.tolerates, pods.resources.gpus) for pods in wanting)
            known[key] = [taint for each in allowed for taint in untolerated(group.taints, each)]
            taints.update(dict.fromkeys(known[key]))
        if known[key]:
            nodes += group.count
    if not nodes:
        return None
    names = ", ".join(list(taints)[:3]) + (f" and {len(taints) - 3:,} more" if len(taints) > 3 else "")
    noun = "taint" if len(taints) == 1 else "taints"
    return f"it does not tolerate the {noun} {names} on {counted(nodes, 'node')} of {cluster.name}"


def _suits(cluster: Cluster, group: NodeGroup, pods: PodSet) -> bool:
    model = model_of(group.resources)
    has_model = not pods.resources.gpus or (model is not None and allows(pods.resources.gpu_models, model))
    has_labels = pods.selector.items() <= {**cluster.labels, **group.labels}.items()
    return has_model and has_labels
