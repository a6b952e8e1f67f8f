"""What the adapters change in a manifest for one attempt, and how they read its state."""

import json

import pytest

from vecsched import InvalidInput
from vecsched._yaml import read_documents
from vecsched.demand import workloads_in
from vecsched_dask._adapter import DaskJob
from vecsched_ray._adapter import RayJob
from vecsched_spark._adapter import SparkApplication
from vecsched_torchrun._adapters import PyTorchJob, TrainJob

ADAPTERS = {each.__name__: each for each in (RayJob, SparkApplication, DaskJob, PyTorchJob, TrainJob)}
GATES = [{"name": "gate"}]
TOLERATION = {"key": "gpu", "operator": "Exists"}


class Attempt:
    """Labels each template with its pod set. With `rules`, it also swaps the model label and adds a gate."""

    def __init__(self, pod_sets, submitted_name, documents, rules):
        self.pod_sets, self.submitted_name, self.documents = pod_sets, submitted_name, documents
        self.rules, self.marked = rules, []

    def mark(self, pod_set, template):
        name = self.pod_sets[pod_set] if isinstance(pod_set, int) else pod_set
        self.marked.append(name)
        template.setdefault("metadata", {}).setdefault("labels", {})["set"] = name
        if self.rules:
            spec = template.setdefault("spec", {})
            spec.setdefault("nodeSelector", {}).pop("nvidia.com/gpu.product", None)
            spec["nodeSelector"]["model"] = "chosen"
            spec.setdefault("tolerations", []).append(TOLERATION)
            spec.update(schedulingGates=GATES, terminationGracePeriodSeconds=7)


@pytest.fixture
def prepare(tmp_path):
    """Return the prepared manifest and the attempt. Labels alone must leave the demand as it was."""

    def workload(documents):
        (tmp_path / "w.json").write_text(json.dumps(documents))
        (found,) = workloads_in(tmp_path / "w.json")
        return found

    def run(submitted, *others, rules=False, name="new"):
        before = workload([submitted, *others])
        names = tuple(pods.name for pods in before.demand.pod_sets)
        attempt = Attempt(names, submitted["metadata"].get("name"), [submitted, *others], rules)
        prepared = json.loads(json.dumps(submitted))
        prepared["metadata"]["name"] = name
        ADAPTERS[prepared["kind"]]().prepare(prepared, attempt)
        if not rules:
            after = workload([prepared, *others])
            assert (after.demand, after.max_runtime) == (before.demand, None)
        assert set(attempt.marked) >= set(names)
        return prepared, attempt

    return run


def manifest(adapter, **spec):
    return {
        "apiVersion": adapter.api_version,
        "kind": adapter.__name__,
        "metadata": {"name": "old"},
        "spec": spec,
    }


def pod(container=(), **spec):
    return {"spec": {"containers": [{"name": "c", "image": "i", **dict(container)}], **spec}}


def marked(name, template):
    return {"metadata": {"labels": {"set": name}}, **template}


def test_a_ray_job_runs_once_and_labels_its_default_submitter(prepare):
    cluster = {
        "headGroupSpec": {"template": pod(), "headService": {"metadata": {"name": "fixed"}}},
        "workerGroupSpecs": [{"groupName": "gpu", "template": pod()}],
        "gcsFaultToleranceOptions": {"redisAddress": "r", "externalStorageNamespace": "fixed"},
        "suspend": True,
    }
    own = {"suspend": True, "shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 5, "managedBy": "x"}
    own |= {"backoffLimit": 3, "activeDeadlineSeconds": 9, "deletionStrategy": {}}
    prepared, _ = prepare(manifest(RayJob, rayClusterSpec=cluster, jobId="j", **own))
    resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    submitter = pod({"name": "ray-job-submitter", "resources": resources}, restartPolicy="Never")
    assert prepared["metadata"]["annotations"] == {"ray.io/disable-provisioned-head-restart": "true"}
    assert prepared["spec"] == {
        "backoffLimit": 0,
        "jobId": "j",
        "submitterPodTemplate": marked("submitter", submitter),
        "rayClusterSpec": {
            "headGroupSpec": {
                "template": marked("head", pod(restartPolicy="Never")),
                "headService": {"metadata": {}},
            },
            "workerGroupSpecs": [{"groupName": "gpu", "template": marked("gpu", pod())}],
            "gcsFaultToleranceOptions": {"redisAddress": "r"},
        },
    }


@pytest.mark.parametrize("mode", ["SidecarMode", "HTTPMode", "InteractiveMode"])
def test_other_ray_modes_get_no_submitter(prepare, mode):
    cluster = {"headGroupSpec": {"template": pod()}, "workerGroupSpecs": None}
    prepared, attempt = prepare(manifest(RayJob, rayClusterSpec=cluster, submissionMode=mode))
    assert set(prepared["spec"]) == {"rayClusterSpec", "submissionMode", "backoffLimit"}
    assert attempt.marked == ["head"]


def test_a_ray_job_on_a_shared_cluster_needs_a_submitter_and_loses_its_id(prepare):
    selector, command = {"ray.io/cluster": "c"}, {"command": ["submit"]}
    with pytest.raises(InvalidInput, match="spec.submitterPodTemplate: .* Add a template"):
        prepare(manifest(RayJob, clusterSelector=selector))
    prepared, _ = prepare(
        manifest(RayJob, clusterSelector=selector, jobId="j", submitterPodTemplate=pod(command))
    )
    assert prepared["spec"] == {
        "clusterSelector": selector,
        "backoffLimit": 0,
        "submitterConfig": {"backoffLimit": 0},
        "submitterPodTemplate": marked("submitter", pod(command, restartPolicy="Never")),
    }


def spark_with_rules_everywhere():
    return manifest(
        SparkApplication,
        sparkVersion="4.0.1",
        restartPolicy={"type": "Always", "onFailureRetries": 3},
        timeToLiveSeconds=0,
        suspend=True,
        nodeSelector={"zone": "a"},
        sparkConf={
            "spark.kubernetes.driver.pod.name": "fixed",
            "spark.kubernetes.executor.node.selector.nvidia.com/gpu.product": "L4",
            "spark.ui.enabled": "false",
        },
        driver={"podName": "fixed", "labels": {"own": "1"}},
        executor={"template": pod(nodeSelector={"disk": "ssd"}, affinity={"podAffinity": {}})},
    )


def test_spark_rules_end_up_in_the_roles_fields_and_gates_in_templates(prepare):
    prepare(spark_with_rules_everywhere())
    prepared, _ = prepare(spark_with_rules_everywhere(), rules=True)
    both = {"tolerations": [TOLERATION], "terminationGracePeriodSeconds": 7}
    assert prepared["spec"] == {
        "sparkVersion": "4.0.1",
        "restartPolicy": {"type": "Never"},
        "sparkConf": {"spark.ui.enabled": "false"},
        "driver": {
            "labels": {"own": "1", "set": "driver"},
            "nodeSelector": {"zone": "a", "model": "chosen"},
            "template": {
                "spec": {"containers": [{"name": "spark-kubernetes-driver"}], "schedulingGates": GATES}
            },
            **both,
        },
        "executor": {
            "labels": {"set": "executor"},
            "nodeSelector": {"disk": "ssd", "zone": "a", "model": "chosen"},
            "affinity": {"podAffinity": {}},
            "template": pod(schedulingGates=GATES),
            **both,
        },
    }


@pytest.mark.parametrize(
    "spec", [{"sparkVersion": "2.4.8"}, {"sparkConf": {"spark.kubernetes.driver.podTemplateFile": "f"}}]
)
def test_spark_goes_without_gates_where_it_cannot_take_a_template(prepare, spec):
    prepared, _ = prepare(manifest(SparkApplication, driver=None, **spec), rules=True)
    assert "template" not in prepared["spec"]["driver"]


def test_spark_in_client_mode_is_refused(prepare):
    with pytest.raises(InvalidInput, match="spec.mode: .* Write cluster"):
        prepare(manifest(SparkApplication, mode="client"))


def test_a_dask_job_finds_its_scheduler_under_the_new_name(prepare):
    def address(host):
        return {"args": [f"{host}:8786", "old-scheduler"], "env": [{"name": "A", "value": f"tcp://{host}:1"}]}

    service = {"selector": {"dask.org/cluster-name": "old"}, "ports": [{"port": 1, "nodePort": 30001}]}
    cluster = {"scheduler": {**pod(), "service": service}, "worker": pod(address("old-scheduler.ns.svc"))}
    job = manifest(DaskJob, job=pod(address("old-scheduler")), cluster={"spec": cluster})
    prepared, _ = prepare(job)
    selector = {"dask.org/cluster-name": "new", "dask.org/component": "scheduler"}
    service = {"selector": selector, "ports": [{"port": 1}]}
    assert prepared["spec"] == {
        "job": marked("runner", pod(address("new-scheduler"), restartPolicy="Never")),
        "cluster": {
            "spec": {
                "scheduler": marked("scheduler", {**pod(), "service": service}),
                "worker": marked("worker", pod(address("new-scheduler"))),
            }
        },
    }
    assert "schedulingGates" not in json.dumps(prepare(job, rules=True)[0])


def test_a_pytorch_job_is_a_fixed_gang_that_does_not_restart(prepare):
    kept = ["/data/old-master-0", "bold-master-0", "old-master-0.pt"]
    args = ["--addr=old-master-0", "tcp://old-worker-1.ns.svc.cluster.local:1", *kept]
    job = manifest(
        PyTorchJob,
        runPolicy={"suspend": True, "backoffLimit": 3, "activeDeadlineSeconds": 9, "cleanPodPolicy": "All"},
        elasticPolicy={"minReplicas": 1, "maxRestarts": 9, "metrics": [], "rdzvHost": "old-worker-0"},
        pytorchReplicaSpecs={
            "Worker": {"restartPolicy": "OnFailure", "template": pod({"args": args})},
            "master": {"template": pod(restartPolicy="Always")},
        },
    )
    args = ["--addr=new-master-0", "tcp://new-worker-1:1", *kept]
    assert prepare(job)[0]["spec"] == {
        "runPolicy": {"cleanPodPolicy": "None"},
        "elasticPolicy": {"minReplicas": 1, "rdzvHost": "new-worker-0", "rdzvId": "new"},
        "pytorchReplicaSpecs": {
            "Worker": {"restartPolicy": "Never", "template": marked("worker", pod({"args": args}))},
            "master": {"restartPolicy": "Never", "template": marked("master", pod())},
        },
    }


def jobs(**templates):
    listed = [{"name": name, "template": {"spec": {"template": each}}} for name, each in templates.items()]
    return {"template": {"spec": {"replicatedJobs": listed}}}


def runtime(**templates):
    head = {"apiVersion": TrainJob.api_version, "kind": "ClusterTrainingRuntime", "metadata": {"name": "r"}}
    return {**head, "spec": jobs(**templates)}


def test_a_train_job_patches_every_job_of_its_runtime_and_keeps_their_rules(prepare):
    used = runtime(fetch=pod(), node=pod(tolerations=[{"key": "own"}], nodeSelector={"zone": "a"}))
    used["spec"]["template"]["spec"]["replicatedJobs"][1]["dependsOn"] = [
        {"name": "fetch", "status": "Complete"}
    ]
    theirs = {"spec": {"nodeSelector": {"nvidia.com/gpu.product": "L4"}, "serviceAccountName": "s"}}
    patches = [{"manager": "a.b/c", "trainingRuntimeSpec": jobs(node=theirs)}]
    own = {"suspend": True, "activeDeadlineSeconds": 9, "managedBy": "x"}
    job = manifest(TrainJob, runtimeRef={"name": "r"}, runtimePatches=patches, **own)
    prepare(job, used)
    prepared, attempt = prepare(job, {"apiVersion": "v1", "kind": "List", "items": [used]}, rules=True)

    def ruled(name, selector, tolerations):
        spec = {"nodeSelector": {**selector, "model": "chosen"}, "tolerations": [*tolerations, TOLERATION]}
        return marked(name, {"spec": {**spec, "schedulingGates": GATES}})

    ours = jobs(fetch=ruled("fetch", {}, []), node=ruled("node", {"zone": "a"}, [{"key": "own"}]))
    assert attempt.pod_sets == ("node",)
    assert prepared["spec"] == {
        "runtimeRef": {"name": "r"},
        "runtimePatches": [
            {"manager": "a.b/c", "trainingRuntimeSpec": jobs(node={"spec": {"serviceAccountName": "s"}})},
            {"manager": "vecsched.io/executor", "trainingRuntimeSpec": ours},
        ],
    }


def test_train_jobs_that_cannot_be_patched_or_named_are_refused(prepare):
    job = manifest(TrainJob, runtimeRef={"name": "r"})
    with pytest.raises(InvalidInput, match="2 manifests of this runtime"):
        prepare(job, runtime(node=pod()), runtime(node=pod(), other=pod()))
    initialized = runtime(**{"node": pod(), "dataset-initializer": pod()})
    prepare(job, initialized, name="n" * 33)
    with pytest.raises(InvalidInput, match="pod names of over 63"):
        prepare(job, initialized, name="n" * 34)
    job["spec"]["podTemplateOverrides"] = [{"targetJobs": [{"name": "node"}]}]
    with pytest.raises(InvalidInput, match="Write it as runtimePatches"):
        prepare(job, runtime(node=pod()))


def ray(state, **fields):
    return RayJob, {"jobDeploymentStatus": state, **fields}


def spark(state, **fields):
    return SparkApplication, {"applicationState": {"state": state, **fields}}


def held(*true, false=(), **fields):
    conditions = [{"type": each, "status": str(each in true), "message": each} for each in (*true, *false)]
    return {"conditions": conditions, **fields}


QUOTA = {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "quota"}]}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        *[(ray(s), ("pending", s)) for s in ("Initializing", "Suspending", "Suspended", "Retrying", "Odd")],
        (ray("Initializing", rayClusterStatus=QUOTA), ("pending", "quota")),
        (ray("Waiting"), ("running", None)),
        (ray("Running", jobStatus="PENDING"), ("running", None)),
        (ray("Complete", jobStatus="SUCCEEDED"), ("succeeded", None)),
        (ray("Complete", jobStatus="STOPPED"), ("failed", "the Ray job was stopped")),
        (ray("Failed", reason="AppFailed"), ("failed", "AppFailed")),
        (ray("ValidationFailed", reason="ValidationFailed", message="m"), ("failed", "m")),
        *[(spark(s), ("pending", s)) for s in ("SUBMITTED", "PENDING_RERUN", "SUSPENDED", "UNKNOWN")],
        (spark("RUNNING"), ("running", None)),
        *[(spark(s), ("succeeded", None)) for s in ("SUCCEEDING", "COMPLETED")],
        *[(spark(s, errorMessage="m"), ("failed", "m")) for s in ("SUBMISSION_FAILED", "FAILING", "FAILED")],
        *[((DaskJob, {"jobStatus": s}), ("pending", s)) for s in ("JobCreated", "ClusterCreated")],
        ((DaskJob, {"jobStatus": "Running"}), ("running", None)),
        ((DaskJob, {"jobStatus": "Successful"}), ("succeeded", None)),
        ((DaskJob, {"jobStatus": "Failed"}), ("failed", "the runner pod failed")),
        ((PyTorchJob, held("Created")), ("pending", "Created")),
        ((PyTorchJob, held("Created", "Suspended", false=["Running"])), ("pending", "Suspended")),
        ((PyTorchJob, held("Created", "Running")), ("running", "Running")),
        ((PyTorchJob, held("Succeeded", false=["Running"])), ("succeeded", "Succeeded")),
        ((PyTorchJob, held("Running", "Failed")), ("failed", "Failed")),
        ((TrainJob, held(false=["Suspended"], jobsStatus=[{"active": 0}])), ("pending", None)),
        ((TrainJob, held("Suspended", jobsStatus=[{"succeeded": 1}])), ("pending", "Suspended")),
        ((TrainJob, held(jobsStatus=[{"active": 1}, {"active": 0}])), ("running", None)),
        ((TrainJob, held(jobsStatus=[{"succeeded": 1}, {"active": 0}])), ("running", None)),
        ((TrainJob, held("Complete")), ("succeeded", "Complete")),
        ((TrainJob, held("Failed", jobsStatus=[{"active": 1}])), ("failed", "Failed")),
    ],
)
def test_states(case, expected):
    adapter, status = case
    assert adapter().read({"status": status}) == expected


@pytest.mark.parametrize("adapter", ADAPTERS.values())
def test_an_object_with_no_state_is_pending(adapter):
    nulls = dict.fromkeys(("conditions", "applicationState", "jobStatus", "jobsStatus", "rayClusterStatus"))
    for obj in ({}, {"status": None}, {"status": nulls}, {"status": {"conditions": [{}]}}):
        assert adapter().read(obj) == ("pending", None)


@pytest.mark.parametrize(
    ("adapter", "needed", "expendable"),
    [
        (RayJob, ["head"], ["gpu", "submitter"]),
        (SparkApplication, ["driver"], ["executor"]),
        (DaskJob, ["runner"], ["scheduler", "worker"]),
        (PyTorchJob, ["master", "worker"], []),
        (TrainJob, ["node", "fetch"], []),
    ],
)
def test_which_pods_a_job_can_lose(adapter, needed, expendable):
    assert list(filter(adapter().expendable, needed + expendable)) == expendable


@pytest.mark.parametrize("kind", ADAPTERS)
def test_real_manifests_keep_their_demand_and_have_every_pod_set_marked(shared, prepare, kind):
    seen = 0
    for path in sorted((shared / "workloads" / "kubernetes").glob("*.yaml")):
        if f"kind: {kind}" not in path.read_text():
            continue
        documents = [document.data for document in read_documents(path)]
        others = [each for each in documents if each["kind"].endswith("Runtime")]
        for job in (each for each in documents if each["kind"] == kind):
            if path.name == "rayjob-existing-cluster.yaml":
                job["spec"]["submitterPodTemplate"] = pod()
            _, attempt = prepare(job, *others)
            assert sorted(attempt.marked) == sorted(attempt.pod_sets), path.name
            seen += 1
    assert seen


def test_a_ray_job_in_sidecar_mode_shows_its_submitters_output(prepare):
    job = manifest(
        RayJob, submissionMode="SidecarMode", rayClusterSpec={"headGroupSpec": {"template": pod()}}
    )
    head = prepare(job)[0]["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]
    assert head["metadata"]["annotations"] == {"kubectl.kubernetes.io/default-container": "ray-job-submitter"}


def test_training_jobs_do_not_need_the_pods_that_have_succeeded():
    job = manifest(PyTorchJob, pytorchReplicaSpecs={"Master": {}, "Worker": {"replicas": 3}})
    job["status"] = {"replicaStatuses": {"Worker": {"succeeded": 2}}}
    assert [PyTorchJob().pods_needed(job, name) for name in ("master", "worker")] == [1, 1]
    jobs = [{"name": "fetch", "succeeded": 1}, {"name": "node", "succeeded": 1, "active": 1}]
    job = {"status": {"jobsStatus": jobs}}
    assert [TrainJob().pods_needed(job, name) for name in ("fetch", "node", "later")] == [0, None, None]
