"""JobSet, in which each replicated job is `replicas` copies of an ordinary Job."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from vecsched.demand._devices import label_name
from vecsched.demand._fields import Field
from vecsched.demand._kinds.replicas import numbered_copies
from vecsched.demand._kubernetes import active_deadline, job_pods
from vecsched.demand._reading import Context
from vecsched.model import Demand, PodSet, Workload
from vecsched.model.limits import MAX_POD_SETS, MAX_PODS

_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"


class _ReplicatedJob(NamedTuple):
    pods: PodSet  # those of one Job
    replicas: int
    # The node label of which each Job has one value to itself.
    exclusive: str | None


def jobset(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a pod set for each replicated job, or for each of its Jobs under an exclusive topology."""
    manifest = Field(obj)
    spec = manifest["spec"].required()
    entries = list(spec["replicatedJobs"])
    if not entries:
        raise spec["replicatedJobs"].error("a JobSet needs a job. List one here, or check the indentation.")
    jobs: dict[str, _ReplicatedJob] = {}
    for entry in entries:
        name, template = entry["name"].text(), entry["template"].required()
        if name in jobs:
            raise entry["name"].error("another replicated job has this name. Rename one.")
        for level in (entry, template):
            level.refuse_misplaced(("parallelism", "completions"), "the Job's own spec")
        for level in (template, template["spec"]):
            level.refuse_misplaced(("replicas",), "the replicated job, beside its name")
        jobs[name] = _ReplicatedJob(
            job_pods(template["spec"], context, name),
            entry["replicas"].count(1, most=MAX_PODS),
            _exclusive_label(template) or _exclusive_label(manifest),
        )
    if any(each["status"].text("") == "Complete" for entry in entries for each in entry["dependsOn"]):
        context.note("All jobs are counted at once, although some wait for others to complete (dependsOn).")
    return Workload(Demand(*_pod_sets(list(jobs.values()), context)), max_runtime=_time_limit(spec))


def _exclusive_label(holder: Field) -> str | None:
    label = holder["metadata"].get("annotations").get(_EXCLUSIVE)
    return label_name(label) if label.present else None


def _pod_sets(jobs: list[_ReplicatedJob], context: Context) -> list[PodSet]:
    can_split = sum(max(job.replicas, 1) if job.exclusive else 1 for job in jobs) <= MAX_POD_SETS
    pod_sets = []
    for pods, replicas, label in jobs:
        if label and replicas and can_split:
            pod_sets += numbered_copies(pods, replicas, label)
            context.note(f"Each Job is kept within one {label}. That it has it to itself is not checked.")
            if pods.within not in (None, label):
                context.note(f"The pods of {pods.name} also need one {pods.within}, which is not checked.")
        else:
            pod_sets.append(attrs.evolve(pods, count=replicas * pods.count))
            if label and replicas:
                context.note(f"Each Job needs its own {label}, which is not checked for so many Jobs.")
    return pod_sets


def _time_limit(spec: Field) -> int | None:
    """A JobSet has no deadline. It ends with its last Job, if all start together and none is restarted."""
    entries = list(spec["replicatedJobs"])
    limits = [active_deadline(entry["template"]["spec"]) for entry in entries]
    in_order = spec["startupPolicy"]["startupPolicyOrder"].choice(("AnyOrder", "InOrder"), "AnyOrder")
    is_staged = in_order == "InOrder" or any(entry["dependsOn"] for entry in entries)
    may_restart = spec["failurePolicy"]["maxRestarts"].count(0) or spec["failurePolicy"]["rules"]
    if is_staged or may_restart or None in limits:
        return None
    return max(filter(None, limits), default=None)
