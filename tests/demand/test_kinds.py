"""The shipped kinds that are built from Jobs and pod templates, against their controllers' rules."""

import pytest

from vecsched import Cluster, InvalidInput, NodeGroup, Resources, Scheduler
from vecsched.demand import _registry, workload_of
from vecsched.demand._fields import Field
from vecsched.demand._reading import key_of
from vecsched.testing import check_plugin

KUEUE_RACK = {"kueue.x-k8s.io/podset-required-topology": "rack"}
JOBSET_RACK = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
GROUP_RACK = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}


def template(cpu=1, annotations=None):
    pod = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}}
    return pod | ({"metadata": {"annotations": annotations}} if annotations else {})


def role(replicas=None, cpu=1, **more):
    return {"template": template(cpu), **({} if replicas is None else {"replicas": replicas}), **more}


def kind(api_version, name):
    def manifest(annotations=None, api_version=api_version, **spec):
        metadata = {"name": "sample", "annotations": annotations or {}}
        return {"apiVersion": api_version, "kind": name, "metadata": metadata, "spec": spec}

    return manifest


deployment, stateful_set = kind("apps/v1", "Deployment"), kind("apps/v1", "StatefulSet")
cron_job, jobset = kind("batch/v1", "CronJob"), kind("jobset.x-k8s.io/v1alpha2", "JobSet")
mpi_job, tf_job = kind("kubeflow.org/v2beta1", "MPIJob"), kind("kubeflow.org/v1", "TFJob")
lws, volcano = (
    kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    kind("batch.volcano.sh/v1alpha1", "Job"),
)
ray_service = kind("ray.io/v1", "RayService")
scheduled_spark = kind("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication")


def job(name, replicas=1, entry=None, annotations=None, **spec):
    body = {"metadata": {"annotations": annotations or {}}, "spec": {"template": template(), **spec}}
    return {"name": name, "replicas": replicas, "template": body, **(entry or {})}


def groups(size, leader_cpu=None, annotations=None):
    leader = {"leaderTemplate": template(leader_cpu)} if leader_cpu else {}
    return {"size": size, "workerTemplate": template(1, annotations), **leader}


RAY = {"headGroupSpec": role(), "workerGroupSpecs": [role(2, cpu=4, groupName="serve")]}
SPARK = {"type": "Scala", "driver": {"cores": 1}, "executor": {"instances": 3, "cores": 2}}
AFTER_A = {"dependsOn": [{"name": "a", "status": "Complete"}]}

# A manifest, its pod sets as "name count x CPUs@label", and a part of each note.
CASES = {
    "a Deployment surges by a quarter, rounded up": (deployment(**role(5)), "main 5x1", ["add 2 pods"]),
    "a Deployment that is recreated": (deployment(**role(), strategy={"type": "Recreate"}), "main 1x1", []),
    "a Deployment without surge": (
        deployment(**role(2), strategy={"rollingUpdate": {"maxSurge": 0}}),
        "main 2x1",
        [],
    ),
    "a Deployment's pods are placed one by one": (
        deployment(
            replicas=2, template=template(1, KUEUE_RACK), strategy={"rollingUpdate": {"maxSurge": "100%"}}
        ),
        "main 2x1",
        ["add 2 pods"],
    ),
    "a StatefulSet": (stateful_set(replicas=3, template=template(2, KUEUE_RACK)), "main 3x2@rack", []),
    "a StatefulSet has one pod by default": (stateful_set(**role()), "main 1x1", []),
    "a CronJob is one run": (
        cron_job(jobTemplate=job("a", parallelism=4, completions=3)["template"]),
        "main 3x1",
        ["overlap"],
    ),
    "a CronJob that never overlaps": (
        cron_job(jobTemplate=job("a")["template"], concurrencyPolicy="Forbid"),
        "main 1x1",
        [],
    ),
    "a JobSet multiplies": (
        jobset(replicatedJobs=[job("a", None), job("b", 2, parallelism=4, completions=3), job("c", 0)]),
        "a 1x1, b 6x1, c 0x1",
        [],
    ),
    "a JobSet in stages": (
        jobset(replicatedJobs=[job("a"), job("b", 2, AFTER_A)]),
        "a 1x1, b 2x1",
        ["dependsOn"],
    ),
    "a JobSet's exclusive topology holds for each Job": (
        jobset(JOBSET_RACK, replicatedJobs=[job("a"), job("b", 2, parallelism=4)]),
        "a 1x1@rack, b-0 4x1@rack, b-1 4x1@rack",
        ["to itself"],
    ),
    "one replicated job's exclusive topology": (
        jobset(replicatedJobs=[job("a"), job("b", annotations=JOBSET_RACK)]),
        "a 1x1, b 1x1@rack",
        ["to itself"],
    ),
    "too many exclusive Jobs": (jobset(JOBSET_RACK, replicatedJobs=[job("a", 65)]), "a 65x1", ["so many"]),
    "Kueue's topology holds for a whole replicated job": (
        jobset(replicatedJobs=[job("a", 2, template=template(1, KUEUE_RACK))]),
        "a 2x1@rack",
        [],
    ),
    "an MPIJob": (
        mpi_job(slotsPerWorker=8, mpiReplicaSpecs={"Launcher": role(), "Worker": role(4, 8)}),
        "launcher 1x1, worker 4x8",
        [],
    ),
    "an MPIJob of v1 has an init container, and no workers by default": (
        mpi_job(
            api_version="kubeflow.org/v1", mpiReplicaSpecs={"Launcher": role(cpu="10m"), "Worker": role()}
        ),
        "launcher 1x0.1, worker 0x1",
        ["starts none"],
    ),
    "a TFJob": (
        tf_job(
            tfReplicaSpecs={"Chief": role(), "ps": role(2), "Worker": role(3, 4)},
            runPolicy={"schedulingPolicy": {"minAvailable": 4}},
        ),
        "chief 1x1, ps 2x1, worker 3x4",
        ["minAvailable is 4"],
    ),
    "a group's size includes its leader": (
        lws(replicas=2, leaderWorkerTemplate=groups(4, 2)),
        "leader 2x2, worker 6x1",
        [],
    ),
    "a leader without a template is like a worker": (
        lws(
            replicas=3,
            leaderWorkerTemplate=groups(4),
            rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 1}},
        ),
        "group 12x1",
        ["add 1 group"],
    ),
    "one group of one by default": (lws(leaderWorkerTemplate=groups(None)), "group 1x1", []),
    "exclusive groups of like pods": (
        lws(GROUP_RACK, replicas=2, leaderWorkerTemplate=groups(4, 1)),
        "group-0 4x1@rack, group-1 4x1@rack",
        ["to itself"],
    ),
    "exclusive groups with a leader of another size": (
        lws(GROUP_RACK, replicas=2, leaderWorkerTemplate=groups(3, 2)),
        "leader-0 1x2@rack, leader-1 1x2@rack, worker-0 2x1@rack, worker-1 2x1@rack",
        ["to itself", "a leader shares"],
    ),
    "one exclusive group": (
        lws(GROUP_RACK, leaderWorkerTemplate=groups(3, 2)),
        "leader 1x2@rack, worker 2x1@rack",
        ["to itself"],
    ),
    "Kueue's topology holds for each group": (
        lws(replicas=2, leaderWorkerTemplate=groups(4, None, KUEUE_RACK)),
        "group-0 4x1@rack, group-1 4x1@rack",
        [],
    ),
    "Volcano starts every replica": (
        volcano(minAvailable=2, tasks=[role(1, name="ps"), role(4, 2)]),
        "ps 1x1, default1 4x2",
        ["minAvailable is 2"],
    ),
    "Volcano sums the tasks' minimums": (
        volcano(tasks=[role(1), role(4, minAvailable=2)], networkTopology={"highestTierAllowed": 1}),
        "default0 1x1, default1 4x1",
        ["networkTopology", "minAvailable is 3"],
    ),
    "a Volcano task has no replicas by default": (volcano(tasks=[role(name="a")]), "a 0x1", ["starts none"]),
    "a RayService": (ray_service(rayClusterConfig=RAY), "head 1x1, serve 2x4", ["second cluster"]),
    "a RayService that is not upgraded": (
        ray_service(rayClusterConfig=RAY, upgradeStrategy={"type": "None"}),
        "head 1x1, serve 2x4",
        [],
    ),
    "a ScheduledSparkApplication is one run": (
        scheduled_spark(template=SPARK, concurrencyPolicy="Allow"),
        "driver 1x1, executor 3x2",
        ["overlap"],
    ),
}


def described(demand):
    parts = []
    for pods in demand.pod_sets:
        within = pods.within or demand.within
        size = f"{pods.count}x{pods.resources.cpu_milli / 1000:g}"
        parts.append(f"{pods.name} {size}@{within}" if within else f"{pods.name} {size}")
    return ", ".join(parts)


@pytest.mark.parametrize(("manifest", "pod_sets", "notes"), CASES.values(), ids=CASES)
def test_a_kind_is_counted_and_its_plugin_conforms(manifest, pod_sets, notes):
    workload = workload_of(manifest)
    assert (workload.kind, workload.name, described(workload.demand)) == (
        manifest["kind"],
        "sample",
        pod_sets,
    )
    assert len(workload.notes) == len(notes), workload.notes
    assert all(part in note for part, note in zip(notes, workload.notes, strict=True)), workload.notes
    plugin = _registry.load(key_of(Field(manifest))[0]).plugin
    assert check_plugin(plugin, manifest).demand == workload.demand


LIMITED = [job("a", activeDeadlineSeconds=60), job("b", activeDeadlineSeconds=90)]


@pytest.mark.parametrize(
    ("manifest", "seconds"),
    [
        (cron_job(jobTemplate=LIMITED[0]["template"], startingDeadlineSeconds=5), 60),
        (jobset(replicatedJobs=LIMITED), 90),
        (jobset(replicatedJobs=[*LIMITED, job("c")]), None),
        (jobset(replicatedJobs=LIMITED, failurePolicy={"maxRestarts": 1}), None),
        (jobset(replicatedJobs=LIMITED, startupPolicy={"startupPolicyOrder": "InOrder"}), None),
        (mpi_job(mpiReplicaSpecs={"Launcher": role()}, runPolicy={"activeDeadlineSeconds": 30}), 30),
        (tf_job(tfReplicaSpecs={"Worker": role()}, runPolicy={"activeDeadlineSeconds": 30}), 30),
        (deployment(**role(), progressDeadlineSeconds=600), None),
    ],
)
def test_only_a_limit_on_the_whole_run_is_its_max_runtime(manifest, seconds):
    assert workload_of(manifest).max_runtime == seconds


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (deployment(**role(parallelism=2)), "spec.parallelism: this has no effect here. Write replicas"),
        (deployment(template=template() | {"replicas": 2}), "spec.template.replicas: this has no effect"),
        (deployment(**role(), strategy={"rollingUpdate": {"maxSurge": "some"}}), "such as 2 or 25%"),
        (stateful_set(**role("${N}")), r'spec.replicas: the variable "\${N}" was not filled in'),
        (cron_job(jobTemplate=job("a")["template"], parallelism=2), "Move it under jobTemplate.spec"),
        (jobset(replicatedJobs=[]), "needs a job"),
        (jobset(replicatedJobs=[job("a"), job("a")]), "has this name"),
        (jobset(replicatedJobs=[job("a", entry={"parallelism": 2})]), "the Job's own spec"),
        (mpi_job(mpiReplicaSpecs={"Worker": role(2)}), "Launcher: this is missing"),
        (mpi_job(mpiReplicaSpecs={"Launcher": role(2)}), "one launcher"),
        (mpi_job(mpiReplicaSpecs={"Launcher": role(), "Worker": role()}), "needs 1 or more"),
        (mpi_job(mpiReplicaSpecs={"Launcher": role(), "Workers": role(2)}), 'Did you mean "Worker"'),
        (tf_job(tfReplicaSpecs={"Chief": role(), "Master": role()}), "not both"),
        (lws(leaderWorkerTemplate=groups(0)), "size: 0 is too low"),
        (lws(leaderWorkerTemplate=groups(None), size=4), "Move it under leaderWorkerTemplate"),
        (volcano(minAvailable=3, tasks=[role(2)]), "minAvailable: 3 is above the number of replicas, 2"),
        (ray_service(rayClusterSpec=RAY), "Write rayClusterConfig"),
        (ray_service(), "spec.rayClusterConfig: this is missing"),
        (scheduled_spark(template={"spec": SPARK}), "directly under template"),
        (scheduled_spark(template={"executor": {"instances": "x"}}), "spec.template.executor.instances"),
    ],
)
def test_what_a_controller_would_refuse_or_ignore_is_an_error(manifest, message):
    with pytest.raises(InvalidInput, match=message):
        workload_of(manifest)


def test_exclusive_jobs_fit_on_racks_that_each_hold_one():
    racks = [NodeGroup(name, 2, Resources(cpu=2), labels={"rack": name}) for name in "ab"]
    scheduler = Scheduler([Cluster("east", nodes=racks, placement="nodes")])
    scheduler.submit("set", workload_of(jobset(JOBSET_RACK, replicatedJobs=[job("w", 2, parallelism=4)])))
    assert [placement.action for placement in scheduler.tick().placed] == ["set"]
