"""The adapters for JobSet, Kubeflow's and Volcano's jobs, and the clusters of Ray and Dask."""

import copy

import pytest

from kube.samples import condition, pod, replicated_job, sample
from vecsched import InvalidInput
from vecsched.demand import workload_of
from vecsched.worker.kubernetes.adapters.jobset import JobSet
from vecsched.worker.kubernetes.adapters.kubeflow import MPIJob, TFJob
from vecsched.worker.kubernetes.adapters.volcano import VolcanoJob
from vecsched.worker.kubernetes.admission.kinds import admitted_kinds
from vecsched.worker.kubernetes.kinds import Kinds
from vecsched_dask._adapter import DaskCluster, DaskWorkerGroup
from vecsched_ray._adapter import RayCluster

ADAPTERS = {each.__name__: each for each in (JobSet, MPIJob, TFJob, RayCluster, DaskCluster, DaskWorkerGroup)}
ADAPTERS["Job"] = VolcanoJob


class Attempt:
    def __init__(self, pod_sets, submitted_name):
        self.pod_sets, self.submitted_name, self.templates = pod_sets, submitted_name, {}

    def mark(self, pod_set, template):
        self.templates[self.pod_sets[pod_set] if isinstance(pod_set, int) else pod_set] = template


def prepare(submitted, name="new"):
    """Return the prepared spec, and the marked templates by pod set. The demand must stay as it was."""
    demand = workload_of(submitted).demand
    attempt = Attempt(tuple(pods.name for pods in demand.pod_sets), submitted["metadata"].get("name"))
    prepared = copy.deepcopy(submitted)
    prepared["metadata"]["name"] = name
    ADAPTERS[prepared["kind"]]().prepare(prepared, attempt)
    after = workload_of(prepared)
    assert (after.demand, after.max_runtime) == (demand, None)
    return prepared["spec"], attempt.templates


def with_template(kind, template, **changes):
    """Return a manifest whose pod set `worker` has this template."""
    role = {"replicas": 2, "template": template}
    job = {"name": "worker", "template": {"spec": {"template": template}}}
    head = {"headGroupSpec": {"template": pod()}}
    spec = {
        "JobSet": {"replicatedJobs": [job]},
        "MPIJob": {"mpiReplicaSpecs": {"Launcher": {"template": pod()}, "Worker": role}},
        "TFJob": {"tfReplicaSpecs": {"Worker": role, "PS": {"template": pod()}}},
        "Job": {"tasks": [{"name": "worker", **role}]},
        "RayCluster": {**head, "workerGroupSpecs": [{"groupName": "worker", **role}]},
        "DaskCluster": {"worker": template},
    }
    return sample(kind, **spec[kind] | changes)


@pytest.mark.parametrize("kind", ADAPTERS)
@pytest.mark.parametrize("metadata", [{"name": "old"}, {"generateName": "old-"}])
def test_every_pod_set_is_marked(kind, metadata):
    submitted = sample(kind) | {"metadata": metadata}
    assert list(prepare(submitted)[1]) == [pods.name for pods in workload_of(submitted).demand.pod_sets]


def test_a_jobset_runs_once_and_keeps_what_makes_it_succeed():
    success = {"operator": "All", "targetReplicatedJobs": ["a"]}
    job = replicated_job("a", replicas=2)
    job["template"]["spec"].update(activeDeadlineSeconds=9, suspend=True, ttlSecondsAfterFinished=0)
    own = {"managedBy": "a.b/c", "network": {"subdomain": "shared"}, "successPolicy": success}
    spec, _ = prepare(sample("JobSet", replicatedJobs=[job], **own))
    expected = replicated_job("a", replicas=2, restartPolicy="Never")
    expected["template"]["spec"]["backoffLimit"] = 0
    assert spec == {"replicatedJobs": [expected], "network": {}, "successPolicy": success}


@pytest.mark.parametrize(
    "policy",
    [
        {"backoffLimitPerIndex": 0, "maxFailedIndexes": 1},
        {"backoffLimit": 3, "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": []}]}},
    ],
)
def test_the_jobs_of_a_jobset_keep_their_failure_policies(policy):
    jobs = [replicated_job("own"), replicated_job("plain")]
    jobs[0]["template"]["spec"].update(policy)
    jobs[1]["template"]["spec"].update(backoffLimit=5)
    spec, _ = prepare(sample("JobSet", replicatedJobs=jobs, failurePolicy={"maxRestarts": 3}))
    own, plain = (each["template"]["spec"] for each in spec["replicatedJobs"])
    assert own.items() >= (policy | {"podReplacementPolicy": "Failed"}).items()
    assert (plain["backoffLimit"], spec["failurePolicy"]["maxRestarts"]) == (0, 0)
    rules = [(each["action"], each.get("onJobFailureReasons")) for each in spec["failurePolicy"]["rules"]]
    assert rules == [("RestartJobSet", ["BackoffLimitExceeded"]), ("FailJobSet", None)]
    assert JobSet().has_failure_policy({"spec": spec})
    assert not JobSet().has_failure_policy(sample("JobSet"))


def test_a_jobset_that_ran_out_of_retries_leaves_the_verdict_to_its_pods():
    for reason, state in ("ReachedMaxRestarts", "lost"), ("FailJobSetFailurePolicyAction", "failed"):
        obj = {"status": {"conditions": [condition("Failed", reason=reason)]}}
        assert JobSet().read(obj)[0] == state
        # One that is admitted in place has used its owner's restarts.
        assert JobSet().outcome(obj)[0] == "failed"


@pytest.mark.parametrize("path", [None, "spec.suspend", True])
def test_an_adapter_without_a_usable_suspend_path_affects_only_its_own_kind(path):
    installed = Kinds()
    for key in ("batch/Job", "ray.io/RayJob"):
        installed.usable[key].adapter.suspend_path = path
    found = {kind.name: kind.suspend_path for kind in admitted_kinds(installed).values()}
    assert found == {
        "Pod": (),
        **dict.fromkeys(("Job", "JobSet", "RayCluster", "SparkApplication", "TrainJob"), ("spec", "suspend")),
        **dict.fromkeys(("MPIJob", "PyTorchJob"), ("spec", "runPolicy", "suspend")),
    }


def test_an_mpi_launcher_waits_for_its_workers_since_it_is_not_restarted():
    assert prepare(sample("MPIJob"))[0] == {
        "launcherCreationPolicy": "WaitForWorkersReady",
        "runPolicy": {"cleanPodPolicy": "None", "backoffLimit": 0, "schedulingPolicy": {"minAvailable": 2}},
        "mpiReplicaSpecs": {
            "Launcher": {"replicas": 1, "restartPolicy": "Never", "template": pod(0)},
            "Worker": {"replicas": 2, "restartPolicy": "Never", "template": pod()},
        },
    }


def test_a_tf_job_runs_once():
    spec, _ = prepare(sample("TFJob", successPolicy="AllWorkers", activeDeadlineSeconds=9))
    roles = spec.pop("tfReplicaSpecs")
    assert spec == {"runPolicy": {"cleanPodPolicy": "None"}, "successPolicy": "AllWorkers"}
    assert [role["restartPolicy"] for role in roles.values()] == ["Never", "Never"]


def test_a_volcano_job_keeps_only_the_policies_that_end_it():
    complete, template = {"event": "TaskCompleted", "action": "CompleteJob"}, pod(restartPolicy="Never")
    assert prepare(sample("Job"))[0] == {
        "tasks": [
            {"name": "master", "replicas": 1, "policies": [complete], "template": template},
            {"name": "worker", "replicas": 2, "template": template},
        ]
    }


def test_a_ray_cluster_is_not_suspended_and_its_head_is_not_restarted():
    submitted = sample("RayCluster")
    submitted["spec"]["headGroupSpec"]["headService"] = {"metadata": {"name": "fixed"}}
    submitted["spec"]["workerGroupSpecs"][0]["rayStartParams"] = {"address": "fixed:6379"}
    spec, templates = prepare(submitted)
    assert "suspend" not in spec and templates["head"]["spec"]["restartPolicy"] == "Never"
    assert spec["headGroupSpec"]["headService"] == {"metadata": {}}
    assert spec["workerGroupSpecs"][0]["rayStartParams"] == {"address": "new-head-svc:6379"}


def test_a_dask_cluster_selects_its_own_scheduler_and_does_not_delete_itself():
    spec, _ = prepare(sample("DaskCluster", idleTimeout=60))
    assert set(spec) == {"scheduler", "worker"}
    assert spec["scheduler"]["service"]["selector"]["dask.org/cluster-name"] == "new"
    assert spec["worker"]["spec"]["containers"][0]["resources"] == {"limits": {"nvidia.com/gpu": "1"}}


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("JobSet", "--host=old-worker-0-0.old", "--host=new-worker-0-0.new"),
        ("JobSet", "tcp://old-worker-1-12.old.team.svc.cluster.local:1", "tcp://new-worker-1-12.new:1"),
        ("JobSet", "old-worker-0-0.old:1,old-worker-0-1.old:1", "new-worker-0-0.new:1,new-worker-0-1.new:1"),
        ("JobSet", "ping old-worker-$(JOB)-${i}.old;", "ping new-worker-$(JOB)-${i}.new;"),
        ("JobSet", "$(NAME)-worker-0-0.old", "$(NAME)-worker-0-0.new"),
        ("JobSet", "old-worker-0-0.$(NAME)", "new-worker-0-0.$(NAME)"),
        ("JobSet", "/data/old-worker-0-0 bold-worker-0-0 old-worker-0-0.pt old old-other-0-0.old", None),
        ("MPIJob", "old-launcher.old old-worker-1.old.team.svc", "new-launcher.new new-worker-1.new"),
        ("MPIJob", "old-worker-0:2,old-worker-1:2", "new-worker-0:2,new-worker-1:2"),
        ("TFJob", "old-ps-0.team.svc:2222 old-worker-1.team:2", "new-ps-0:2222 new-worker-1:2"),
        ("Job", "old-worker-0.old", "new-worker-0.new"),
        ("RayCluster", "old-head-svc.team.svc.cluster.local:6379", "new-head-svc:6379"),
        ("RayCluster", "bold-head-svc:6379 /old-head-svc", None),
        ("DaskCluster", "tcp://old-scheduler:8786", "tcp://new-scheduler:8786"),
    ],
)
def test_addresses_follow_the_new_name(kind, text, expected):
    template = pod(args=[text])
    template["spec"]["containers"][0]["env"] = [{"name": "A", "value": text}, {"name": "B"}]
    (container,) = prepare(with_template(kind, template))[1]["worker"]["spec"]["containers"]
    assert container["args"] == [expected or text]
    assert container["env"] == [{"name": "A", "value": expected or text}, {"name": "B"}]


def test_a_jobsets_own_subdomain_becomes_the_attempts():
    submitted = with_template("JobSet", pod(args=["old-worker-0-0.ring:1"]), network={"subdomain": "ring"})
    assert prepare(submitted)[1]["worker"]["spec"]["containers"][0]["args"] == ["new-worker-0-0.new:1"]


@pytest.mark.parametrize("kind", ["JobSet", "MPIJob", "TFJob", "Job"])
def test_a_pod_may_not_name_its_node(kind):
    with pytest.raises(InvalidInput, match="template.spec.nodeName: .* Write a nodeSelector"):
        prepare(with_template(kind, pod(nodeName="n0")))


def test_a_name_that_leaves_no_room_for_the_attempts_is_refused():
    def jobset(length):
        return sample("JobSet", replicatedJobs=[replicated_job("j" * length, pods=11)])

    def volcano(length):
        return sample("Job", tasks=[{"name": "t" * length, "replicas": 10, "template": pod()}])

    for make, longest in (jobset, 18), (volcano, 27):
        prepare(make(longest), "n" * 33)
        with pytest.raises(InvalidInput, match=r"\[0\].name: .* Shorten this by 2"):
            prepare(make(longest + 2), "n" * 33)


def conditions(*true, **fields):
    return {"conditions": [*map(condition, true), condition("Failed", "False")], **fields}


NO_HEAD = condition("HeadPodReady", "False", reason="HeadPodNotFound", message="Head Pod not found")


@pytest.mark.parametrize(
    ("kind", "status", "expected"),
    [
        ("JobSet", conditions(replicatedJobsStatus=[{"ready": 1}, {"ready": 0}]), ("pending", None)),
        ("JobSet", conditions("Suspended"), ("pending", "Suspended")),
        ("JobSet", conditions("Completed"), ("succeeded", "Completed")),
        ("JobSet", conditions("Failed"), ("failed", "Failed")),
        ("TFJob", conditions("Created", "Running"), ("pending", None)),
        ("TFJob", conditions("Created", "Succeeded"), ("succeeded", "Succeeded")),
        ("MPIJob", conditions("Running", "Failed"), ("failed", "Failed")),
        ("Job", {"state": {"phase": "Pending", "message": "m"}}, ("pending", "m")),
        ("Job", {"state": {"phase": "Running"}}, ("running", None)),
        ("Job", {"state": {"phase": "Completing"}}, ("succeeded", None)),
        ("Job", {"state": {"phase": "Aborted"}}, ("failed", "Volcano's phase is Aborted")),
        ("RayCluster", conditions("ReplicaFailure"), ("pending", "ReplicaFailure")),
        ("RayCluster", {"conditions": [NO_HEAD]}, ("pending", "Head Pod not found")),
        ("RayCluster", {"state": "ready"}, ("running", None)),
        ("RayCluster", conditions("RayClusterProvisioned"), ("running", None)),
        ("RayCluster", {"state": "ready", "conditions": [NO_HEAD]}, ("lost", "the head pod is gone")),
        ("DaskCluster", {"phase": "Running"}, ("pending", None)),
        ("DaskCluster", {"phase": "Error"}, ("failed", "the operator refused the cluster")),
        *[(kind, status, ("pending", None)) for kind in ADAPTERS for status in (None, {"conditions": [{}]})],
    ],
)
def test_states(kind, status, expected):
    assert ADAPTERS[kind]().read({"status": status}) == expected


def test_a_jobset_in_stages_has_started_when_its_first_stage_has():
    later = replicated_job("b") | {"dependsOn": [{"name": "a", "status": "Complete"}]}
    staged = sample("JobSet", replicatedJobs=[replicated_job("a"), later])
    for counts, state in ({"active": 1}, "pending"), ({"ready": 1}, "running"), ({"succeeded": 1}, "running"):
        assert JobSet().read(staged | {"status": {"replicatedJobsStatus": [counts, {}]}}) == (state, None)


def test_only_the_workers_of_a_cluster_are_expendable():
    found = {kind: list(filter(ADAPTERS[kind]().expendable, prepare(sample(kind))[1])) for kind in ADAPTERS}
    workers = {"RayCluster": ["gpu"], "DaskCluster": ["worker"], "DaskWorkerGroup": ["worker"]}
    assert found == {kind: workers.get(kind, []) for kind in ADAPTERS}
