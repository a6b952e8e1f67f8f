"""What a worker is told of its part of an attempt."""

from typing import Any, NamedTuple, cast

from vecsched._internal import gpu_model_of
from vecsched.config import to_plain
from vecsched.demand._memory import with_memory_scaled
from vecsched.demand._node_labels import model_selectors
from vecsched.model import Cluster, Demand
from vecsched.model.queue_parsers import namespaces_on
from vecsched.scheduler import Scheduler
from vecsched.service.fleet.environments import Environments
from vecsched.service.fleet.node_discovery import is_declared
from vecsched.service.storage.rows import (
    AdmittedObject,
    Attempt,
    LaunchSpec,
    Part,
    decode_launch,
    short_digest,
)
from vecsched.service.workers.sizes import as_placed
from vecsched.worker.admission_protocol import ObjectReference
from vecsched.worker.protocol import (
    AssignedPod,
    AssignedPodSet,
    Assignment,
    ClusterAssignment,
    NodeAssignment,
    StopRequest,
)


class Common(NamedTuple):
    """The fields that the assignments of all parts share, and all of the attempt's pods."""

    fields: Assignment
    pods: list[AssignedPod]
    demand: Demand
    admitted: AdmittedObject | None


class AssignmentBuilder:
    def __init__(self, scheduler: Scheduler, environments: Environments) -> None:
        self._scheduler, self._environments = scheduler, environments
        self._selectors: dict[str, tuple[Cluster, dict[str, list[dict[str, str]]]]] = {}

    def common(self, attempt: Attempt, stop: StopRequest | None) -> Common:
        if attempt.replica is None:
            status = self._scheduler.status(attempt.action)
            launch, demand, queue = decode_launch(status.data), status.demand, status.queue
        else:
            row = self._environments.with_serial(-attempt.seq)
            launch, demand, queue = row.launch, self._environments.value(row).demand, row.queue
        sets = [each for each in demand.pod_sets for _ in range(each.count)]
        pods: list[AssignedPod] = [
            {"rank": rank, "pod_set": each.name, "gpus": each.resources.gpus or 0}
            for rank, each in enumerate(sets)
        ]
        if launch.image is not None:
            for pod, each in zip(pods, sets, strict=True):
                pod["cpu_milli"] = each.resources.cpu_milli or 0
                pod["memory_bytes"] = each.resources.memory_bytes or 0
        fields: Assignment = {
            "key": attempt.key,
            "action": attempt.action,
            "attempt": attempt.number,
            "command": launch.command,
            "env": _variables(launch),
            "cwd": launch.cwd,
            "image": launch.image,
            "workload": _workload(launch, as_placed(attempt, demand)),
            "pod_count": len(pods),
            "address": attempt.address,
            "port": attempt.port,
            "grace": self._scheduler.queues[queue].grace,
            "stop": stop,
        }
        if launch.shm_bytes is not None:
            fields["shm_bytes"] = launch.shm_bytes
        return Common(fields, pods, demand, launch.admitted)

    def for_node(self, common: Common, attempt: Attempt, part: Part) -> NodeAssignment:
        assignment = cast(
            NodeAssignment, {**common.fields, "pods": [common.pods[rank] for rank in part.ranks]}
        )
        _add_replica(assignment, attempt)
        return assignment

    def for_cluster(self, common: Common, attempt: Attempt, part: Part) -> ClusterAssignment:
        cluster = self._scheduler.clusters[attempt.cluster]
        selectors = self._selectors_in(cluster)
        # The models of an action in a replica are the replica's. Its own pod has no GPUs.
        models = attempt.gpu_models if attempt.in_replica is None else [None] * len(common.demand.pod_sets)
        pod_sets: list[AssignedPodSet] = [
            {
                "name": each.name,
                "count": each.count,
                "resources": to_plain(each.resources),
                "selector": dict(each.selector),
                "model": model,
                "model_selectors": selectors.get(model, []) if model else [],
            }
            for each, model in zip(common.demand.pod_sets, models, strict=True)
        ]
        for assigned, each in zip(pod_sets, common.demand.pod_sets, strict=True):
            if each.tolerates:
                assigned["tolerates"] = list(each.tolerates)
        fields = {
            **common.fields,
            "epoch": attempt.epoch,
            # A key alone comes round again in a database that was restored from a backup.
            "stamp": short_digest(f"{attempt.key} {attempt.action} {attempt.placed_at!r}"),
            "pod_sets": pod_sets,
            "nodes": attempt.nodes,
            "cluster_labels": dict(cluster.labels),
            "adopted": part.adopted,
            "started": part.started,
            "marks": {str(rank): mark for rank, mark in part.marks.items()},
            "verdict": part.verdict,
        }
        assignment = cast(ClusterAssignment, fields)
        # An attempt that an earlier release stored names no queue.
        queue = self._scheduler.queues[attempt.queue or self._scheduler.status(attempt.action).queue]
        if namespaces := namespaces_on(attempt.cluster, queue.namespaces):
            assignment["namespaces"] = namespaces
        _add_replica(assignment, attempt)
        if part.ranks_by_set:
            assignment["ranks"] = part.ranks_by_set
        if (own := common.admitted) is not None:
            named = ObjectReference(
                kind=own.kind, namespace=own.namespace, name=own.name, uid=own.uid, round=own.round
            )
            assignment["admitted"] = {"object": named, "queue": queue.name, "demand": to_plain(common.demand)}
        return assignment

    def _selectors_in(self, cluster: Cluster) -> dict[str, list[dict[str, str]]]:
        """Return, for each GPU model, the sets of labels by which its nodes are known."""
        known, found = self._selectors.get(cluster.name, (None, {}))
        if known is not cluster:
            models = ((gpu_model_of(group.resources), group) for group in cluster.nodes)
            found = model_selectors((model, g.labels, is_declared(g)) for model, g in models if model)
            self._selectors[cluster.name] = cluster, found
        return found


def _add_replica(assignment: NodeAssignment | ClusterAssignment, attempt: Attempt) -> None:
    if attempt.replica is not None:
        assignment["replica"] = {"environment": attempt.action, "number": attempt.replica}
    if attempt.in_replica is not None:
        assignment["in_replica"] = attempt.in_replica


def _variables(launch: LaunchSpec) -> dict[str, str]:
    variables = launch.env or {}
    return variables if launch.index is None else {**variables, "VECSCHED_INDEX": str(launch.index)}


def _workload(launch: LaunchSpec, demand: Demand) -> Any:
    """Return a workload with the memory that its retries have raised it to."""
    rule, memory = launch.retry_memory, demand.total.memory_bytes or 0
    if launch.workload is None or rule is None or memory == rule.first_bytes:
        return launch.workload
    return with_memory_scaled(launch.workload, memory / rule.first_bytes)
