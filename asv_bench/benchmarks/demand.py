"""What it costs to work out the demand of a manifest that is already parsed."""

from vecsched.demand import demand_of


def template(name, **amounts):
    container = {
        "name": name,
        "image": "rayproject/ray:2.52.0",
        "resources": {"requests": amounts, "limits": dict(amounts)},
        "volumeMounts": [{"name": "logs", "mountPath": "/tmp/ray"}],
    }
    return {"spec": {"containers": [container], "volumes": [{"name": "logs", "emptyDir": {}}]}}


def ray_job(groups):
    """A head, a submitter, and groups of GPU workers."""
    workers = [
        {
            "groupName": f"gpu-{n}",
            "replicas": 4,
            "minReplicas": 1,
            "maxReplicas": 8,
            "rayStartParams": {},
            "template": template("ray-worker", cpu="12", memory="96Gi", **{"nvidia.com/gpu": "4"}),
        }
        for n in range(groups)
    ]
    head = {"rayStartParams": {}, "template": template("ray-head", cpu="2", memory="8Gi")}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": "train"},
        "spec": {
            "entrypoint": "python train.py",
            "shutdownAfterJobFinishes": True,
            "rayClusterSpec": {"rayVersion": "2.52.0", "headGroupSpec": head, "workerGroupSpecs": workers},
        },
    }


class RayJob:
    params = [1, 4]
    param_names = ["worker_groups"]

    def setup(self, worker_groups):
        self.manifest = ray_job(worker_groups)
        # The first call imports the plugin.
        assert demand_of(self.manifest).total.gpus == 16 * worker_groups

    def time_demand_of(self, worker_groups):
        demand_of(self.manifest)
