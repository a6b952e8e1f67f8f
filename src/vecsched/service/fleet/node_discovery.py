"""A cluster as the engine has it: what an admin declared, and what its workers are or report."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, islice

import attrs
import msgspec

from vecsched._internal import external_parts, gpu_model_of, node_external_usage, set_pod_room
from vecsched.model import Cluster, NodeGroup, Resources
from vecsched.model.accelerators import allows
from vecsched.model.cluster import names_of_nodes
from vecsched.model.resources import amounts_of, as_resources
from vecsched.scheduler import Scheduler
from vecsched.service.storage.rows import ClusterReport, NodeSet, NodeWorker, Worker

_DECLARED = " (declared)"
# With no groups at all a cluster would be unknown, and so open.
_NO_NODES = NodeGroup("none in service", 0, Resources(cpu=0, memory=0))


def with_discovered_nodes(declared: Cluster, workers: Iterable[Worker]) -> Cluster:
    own = [worker for worker in workers if worker.cluster == declared.name]
    if not own:
        return declared
    if isinstance(first := own[0], NodeWorker):
        return attrs.evolve(declared, nodes=_workers_as_nodes(declared, own), placement="nodes")
    if (report := first.report).groups is None:
        return declared
    found = [(each, group_of(each)) for each in report.groups]
    groups = [group for each, group in found if each.fault is None or declared.placement == "nodes"]
    if declared.placement != "nodes":
        # Where Kubernetes picks the nodes, one that takes no work is as large as the work that it has.
        groups += (NodeGroup(name, 1, held, node_names=[name]) for name, held in report.held.items())
    groups += _placeholders(declared, [group for _, group in found], report.left)
    # Whoever picks the nodes, the engine tracks them if the worker says where its pods are. The nodes that
    # the engine gives a gang then prove that it fits, and stand until Kubernetes has bound its pods.
    if groups and report.pod_room is not msgspec.UNSET:
        return attrs.evolve(declared, nodes=groups, placement="nodes")
    return attrs.evolve(declared, nodes=groups or [_NO_NODES])


def _workers_as_nodes(declared: Cluster, workers: list[Worker]) -> list[NodeGroup]:
    """A declared node gives its namesake labels and taints."""
    listed = (group for group in declared.nodes if (group.labels or group.taints) and group.count <= 100_000)
    given = {name: group for group in listed for name in names_of_nodes(group)}
    alike: dict[bytes, NodeSet] = {}
    for worker in sorted(workers, key=lambda each: each.name):
        labels, taints = worker.labels, taints_of(worker)
        if (namesake := given.get(worker.name)) is not None:
            labels, taints = {**labels, **namesake.labels}, sorted({*taints, *namesake.taints})
        shape = msgspec.json.encode((worker.resources, labels, taints), order="sorted")
        alike.setdefault(shape, NodeSet([], worker.resources, labels, taints=taints)).names.append(
            worker.name
        )
    return [group_of(each) for each in alike.values()]


def taints_of(worker: Worker) -> list[str]:
    """Return the taints that a worker gave its own node."""
    return (worker.taints or []) if isinstance(worker, NodeWorker) else []


def group_of(nodes: NodeSet) -> NodeGroup:
    names = nodes.names
    return NodeGroup(
        "".join(names[:1]),
        len(names),
        nodes.resources,
        labels=nodes.labels,
        node_names=names,
        taints=nodes.taints or (),
    )


def is_declared(group: NodeGroup) -> bool:
    return not group.node_names or group.name.endswith(_DECLARED)


def _placeholders(declared: Cluster, found: list[NodeGroup], left: list[str]) -> Iterator[NodeGroup]:
    """Yield what each declared group has beyond the nodes of its kind that exist. Named nodes never come.

    A pod that was placed on a stand-in counts as external usage on the node that came for it. So that it is
    not counted twice, the stand-in is kept as well, out of service, for as long as it bears the charge.
    """
    unmatched = {group.name: group.count for group in found}
    for wanted in sorted(filter(is_declared, declared.nodes), key=lambda group: -len(group.labels)):
        missing = wanted.count
        for group in found:
            if missing and _is_of_kind(group, wanted):
                matched = min(missing, unmatched[group.name])
                missing, unmatched[group.name] = missing - matched, unmatched[group.name] - matched
        name = wanted.name.removesuffix(_DECLARED) + _DECLARED
        if names := [node for node in left if node.rpartition("-")[0] == name]:
            free = (node for number in count() if (node := f"{name}-{number}") not in left)
            names = [*names, *islice(free, missing)]
        if names or missing:
            yield NodeGroup(
                name,
                len(names) or missing,
                wanted.resources,
                labels=wanted.labels,
                node_names=names,
                taints=wanted.taints,
            )


def _is_of_kind(group: NodeGroup, wanted: NodeGroup) -> bool:
    if wanted.labels:
        # A new node lacks its GPUs until their driver is up, so labels count for more.
        if not wanted.labels.items() <= group.labels.items():
            return False
        if not group.resources.gpus:
            return True
    model = gpu_model_of(group.resources)
    same_count = (group.resources.gpus or 0) == (wanted.resources.gpus or 0)
    return same_count and (model is None or allows(wanted.resources.gpu_models, model))


def set_health_and_usage(scheduler: Scheduler, name: str, report: ClusterReport) -> None:
    """Tell the engine of a cluster's health, and of what others use there."""
    scheduler.set_health(name, report.problem is None)
    cluster = scheduler.clusters[name]
    by_model: dict[tuple[str, ...], Counter[str]] = {}
    if cluster.placement == "nodes":
        faulty = {node for group in report.groups or () if group.fault for node in group.names}
        faulty.update(node for node in report.left if _DECLARED in node)
        for node, size in ((node, each.resources) for each in cluster.nodes for node in names_of_nodes(each)):
            scheduler.set_health(name, node not in faulty, node=node)
            set_pod_room(scheduler, name, node, (report.pod_room or {}).get(node))
            is_only_ours = node in report.held and as_resources(report.held[node]) == size
            used = as_resources(report.others[node]) if report.others.get(node) and not is_only_ours else None
            if node_external_usage(scheduler, name, node) != used:
                scheduler.set_external_usage(name, used, node=node)
    else:
        for group in report.groups or ():
            for node in report.others.keys() & group.names if group.fault is None else ():
                total = by_model.setdefault(as_resources(group.resources).gpu_models, Counter())
                total.update(amounts_of(as_resources(report.others[node])))
    parts = [_resources(total, models) for models, total in sorted(by_model.items())]
    if list(external_parts(scheduler, name)) != parts:
        scheduler.set_external_usage(name, parts)


def _resources(total: Counter[str], models: tuple[str, ...]) -> Resources:
    cpu, memory, disk, gpus = (total.pop(key) for key in ("cpu", "memory", "disk", "gpu"))
    return Resources(f"{cpu}m", memory, disk, f"{models[0]}:{gpus}" if models else gpus, total)
