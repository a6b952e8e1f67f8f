"""Kubeflow Trainer's TrainJob, whose pods are described by the runtime it names."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from vecsched import Demand, PodSet, Resources
from vecsched.demand import Context, Field, PodSpec, Workload
from vecsched_torchrun._pytorch import active_deadline

_NODE = "node"
_STEP_LABEL = "trainer.kubeflow.org/trainjob-ancestor-step"
_CLUSTER_RUNTIME = "ClusterTrainingRuntime"
_STOCK_NAME = "torch-distributed"
_STOCK_JOB = {"name": _NODE, "template": {"spec": {"template": {"spec": {"containers": [{"name": _NODE}]}}}}}
_MAX_JOBS = 64
# Initializers are a pod or two, so looking for room in more nodes than this gains nothing.
_NODES_SEARCHED = 256


def train_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return the workload of a TrainJob. Its runtime must be in the same file, or be the stock one."""
    spec = Field(obj)["spec"].required()
    trainer = spec["trainer"]
    _refuse_unread(spec)
    runtime = _runtime(spec["runtimeRef"].required(), context)
    jobs = _jobs(runtime["template"]["spec"]["replicatedJobs"])
    main = _trainer_job(jobs, runtime)
    count = trainer["numNodes"].count(runtime["mlPolicy"]["numNodes"].count(1, least=1), least=1)
    pod = _pod(spec, main, jobs[main]).with_resources(trainer["resourcesPerNode"], container=_NODE)
    nodes = context.pod_set(pod, count, name=main)
    earlier = _finished_before(main, jobs)
    beside: list[PodSet] = []
    apart: list[PodSet] = []
    for name, job in jobs.items():
        if name != main:
            pods = context.pod_set(_pod(spec, name, job), _pod_count(job), name=name)
            (apart if name in earlier or main in _finished_before(name, jobs) else beside).append(pods)
    return Workload(Demand(nodes, *beside, *_without_room(apart, nodes)), max_runtime=active_deadline(spec))


def _refuse_unread(spec: Field) -> None:
    meant = {"replicas": "numNodes", "resources": "resourcesPerNode"}
    for key, right in meant.items():
        for field in (spec["trainer"].get(key), spec.get(key), spec.get(right)):
            if field.present:
                raise field.error(f"this has no effect here. Write {right} under trainer.")


def _runtime(reference: Field, context: Context) -> Field:
    kind = reference["kind"].choice((_CLUSTER_RUNTIME, "TrainingRuntime"), _CLUSTER_RUNTIME)
    name = reference["name"].text()
    found = context.find(kind, name)
    if found is None:
        if (kind, name) == (_CLUSTER_RUNTIME, _STOCK_NAME):
            return Field({"template": {"spec": {"replicatedJobs": [_STOCK_JOB]}}})
        raise reference["name"].error(
            f"the {kind} {name!r:.80} describes this job's pods, and was not found. "
            "Put its manifest in the same file as the job."
        )
    runtime = Field(found)["spec"].required()
    for launcher in ("mpi", "flux"):
        if (policy := runtime["mlPolicy"].get(launcher)).present:
            raise policy.error(
                "such a runtime arranges its pods in a way that is not counted. Give the demand directly."
            )
    return runtime


def _jobs(listed: Field) -> dict[str, Field]:
    jobs = {}
    for job in listed.required():
        name = job["name"].text()
        if name in jobs:
            raise job["name"].error("another job has this name. Rename one.")
        jobs[name] = job
    if len(jobs) > _MAX_JOBS:
        raise listed.error(f"{len(jobs):,} jobs are above the limit of {_MAX_JOBS}. Merge some.")
    return jobs


def _trainer_job(jobs: Mapping[str, Field], runtime: Field) -> str:
    for name, job in jobs.items():
        if job["template"]["metadata"]["labels"].get(_STEP_LABEL).text("") == "trainer":
            return name
    if _NODE in jobs:
        return _NODE
    raise runtime["template"]["spec"]["replicatedJobs"].error(
        f'none of these jobs is the trainer. Label its template with "{_STEP_LABEL}: trainer".'
    )


def _pod(spec: Field, name: str, job: Field) -> PodSpec:
    pod = PodSpec(job["template"]["spec"]["template"]["spec"])
    for rules in _node_rules(spec, name):
        pod = pod.with_node_rules(rules)
    return pod


def _node_rules(spec: Field, name: str) -> Iterator[Field]:
    """Yield a TrainJob's changes to one job's pod, under each name that Trainer's releases have used."""
    for key in ("podSpecOverrides", "podTemplateOverrides"):
        for override in spec[key]:
            if any(target["name"].text() == name for target in override["targetJobs"]):
                yield override if key == "podSpecOverrides" else override["spec"]
    for patch in spec["runtimePatches"]:
        for job in patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]:
            if job["name"].text() == name:
                yield job["template"]["spec"]["template"]["spec"]


def _pod_count(job: Field) -> int:
    spec = job["template"]["spec"]
    parallelism = spec["parallelism"].count(1)
    return job["replicas"].count(1) * min(parallelism, spec["completions"].count(parallelism))


def _finished_before(name: str, jobs: Mapping[str, Field]) -> set[str]:
    """Return the jobs that are complete by the time this one starts."""
    started, finished = [name], set()
    for each in started:
        for dependency in jobs[each]["dependsOn"]:
            other = dependency["name"].choice(tuple(jobs))
            if dependency["status"].choice(("Ready", "Complete")) == "Complete":
                finished.add(other)
            if other not in started:
                started.append(other)
    return finished


def _without_room(apart: list[PodSet], nodes: PodSet) -> Iterator[PodSet]:
    """Of pods that never run beside the nodes, yield those that do not fit in what the nodes reserve."""
    rooms = [_amounts(nodes.resources) for _ in range(min(nodes.count, _NODES_SEARCHED))]
    for pods in apart:
        left, needs = pods.count, _amounts(pods.resources)
        same_devices = pods.resources.gpu_models in ((), nodes.resources.gpu_models)
        if same_devices and pods.selector.items() <= nodes.selector.items():
            for room in rooms:
                fitting = min([left, *(room.get(key, 0) // amount for key, amount in needs.items())])
                left -= fitting
                room.update({key: room.get(key, 0) - fitting * amount for key, amount in needs.items()})
        if left:
            yield attrs.evolve(pods, count=left)


def _amounts(each: Resources) -> dict[str, int]:
    amounts = {"cpu": each.cpu_milli, "memory": each.memory_bytes, "disk": each.disk_bytes, "gpu": each.gpus}
    return {key: amount for key, amount in {**amounts, **each.custom}.items() if amount}
