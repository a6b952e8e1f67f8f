"""A manifest of each operator's kind, with the fields that its adapter changes, and its final status."""

from kube.cluster import pod_spec

NAME = "old"
RUN_POLICY = {"suspend": True, "backoffLimit": 3, "activeDeadlineSeconds": 900, "cleanPodPolicy": "All"}


def pod(gpus=1, name="main", args=("run",), **more):
    spec = pod_spec(gpus, **more)
    spec["containers"][0].update(name=name, args=list(args))
    return {"spec": spec}


def _role(replicas, **container):
    return {"replicas": replicas, "restartPolicy": "OnFailure", "template": pod(**container)}


def _ray_cluster():
    group = {"groupName": "gpu", "replicas": 2, "minReplicas": 2, "maxReplicas": 2, "template": pod()}
    return {"headGroupSpec": {"template": pod(0)}, "workerGroupSpecs": [group], "suspend": True}


def _dask_cluster():
    ports = [{"name": "tcp-comm", "protocol": "TCP", "port": 8786}]
    service = {"type": "ClusterIP", "selector": {"dask.org/cluster-name": NAME}, "ports": ports}
    worker = {"replicas": 2, **pod(args=[f"tcp://{NAME}-scheduler:8786"])}
    return {"scheduler": {**pod(0), "service": service}, "worker": worker}


def replicated_job(name, replicas=1, pods=1, **container):
    job = {"parallelism": pods, "completions": pods, "backoffLimit": 4, "template": pod(**container)}
    return {"name": name, "replicas": replicas, "template": {"spec": job}}


def _specs():
    spark_role = {"cores": 1, "memory": "1g", "gpu": {"name": "nvidia.com/gpu", "quantity": 1}}
    restart = {"event": "PodEvicted", "action": "RestartJob"}
    complete = {"event": "TaskCompleted", "action": "CompleteJob"}
    return {
        "jobset.x-k8s.io/v1alpha2/JobSet": {
            "suspend": True,
            "ttlSecondsAfterFinished": 0,
            "failurePolicy": {"maxRestarts": 3},
            "replicatedJobs": [replicated_job("leader"), replicated_job("workers", replicas=2, pods=2)],
        },
        "kubeflow.org/v2beta1/MPIJob": {
            "runPolicy": dict(RUN_POLICY),
            "mpiReplicaSpecs": {"Launcher": _role(1, gpus=0), "Worker": _role(2)},
        },
        "kubeflow.org/v1/TFJob": {
            "runPolicy": dict(RUN_POLICY),
            "tfReplicaSpecs": {"PS": _role(1, name="tensorflow"), "Worker": _role(2, name="tensorflow")},
        },
        "kubeflow.org/v1/PyTorchJob": {
            "runPolicy": dict(RUN_POLICY),
            "pytorchReplicaSpecs": {"Master": _role(1, name="pytorch"), "Worker": _role(2, name="pytorch")},
        },
        "trainer.kubeflow.org/v1alpha1/TrainJob": {
            "suspend": True,
            "runtimeRef": {"name": "torch-distributed"},
            "trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {"nvidia.com/gpu": 1}}},
        },
        "batch.volcano.sh/v1alpha1/Job": {
            "ttlSecondsAfterFinished": 0,
            "policies": [restart],
            "tasks": [
                {"name": "master", "replicas": 1, "policies": [restart, complete], "template": pod()},
                {"name": "worker", "replicas": 2, "template": pod(restartPolicy="OnFailure")},
            ],
        },
        "ray.io/v1/RayJob": {"entrypoint": "run", "suspend": True, "rayClusterSpec": _ray_cluster()},
        "ray.io/v1/RayCluster": _ray_cluster(),
        "sparkoperator.k8s.io/v1beta2/SparkApplication": {
            "type": "Python",
            "mode": "cluster",
            "image": "spark",
            "sparkVersion": "4.0.1",
            "mainApplicationFile": "local:///job.py",
            "driver": dict(spark_role),
            "executor": {**spark_role, "instances": 2},
        },
        "kubernetes.dask.org/v1/DaskJob": {"job": pod(0), "cluster": {"spec": _dask_cluster()}},
        "kubernetes.dask.org/v1/DaskCluster": _dask_cluster(),
        "kubernetes.dask.org/v1/DaskWorkerGroup": {"cluster": "shared", "worker": {"replicas": 2, **pod()}},
    }


# Volcano's Job is the only one here whose kind is Job.
API_VERSIONS = {key.rpartition("/")[2]: key.rpartition("/")[0] for key in _specs()}


def sample(kind, **changes):
    """Return a new manifest of this kind, with `changes` made to its spec."""
    spec = _specs()[f"{API_VERSIONS[kind]}/{kind}"] | changes
    return {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": {"name": NAME}, "spec": spec}


def queued_ray_job():
    """Return the changes to the spec of the sample RayJob with which it can be admitted in place."""
    return {"shutdownAfterJobFinishes": True, "rayClusterSpec": _ray_cluster() | {"suspend": False}}


def condition(name, status="True", **fields):
    stamp = {"lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {"type": name, "status": status, "reason": name, "message": name, **stamp, **fields}


# The status that each operator writes when the work has succeeded. The other kinds never end.
SUCCEEDED = {
    "JobSet": {"conditions": [condition("Completed")]},
    **{kind: {"conditions": [condition("Succeeded")]} for kind in ("MPIJob", "TFJob", "PyTorchJob")},
    "TrainJob": {"conditions": [condition("Complete")]},
    "Job": {"state": {"phase": "Completed"}},
    "RayJob": {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
    "SparkApplication": {"applicationState": {"state": "COMPLETED"}, "driverInfo": {}},
    "DaskJob": {"jobStatus": "Successful"},
}
