"""The containers that KubeRay adds unasked, at the operator's default settings."""

from typing import Any

from vecsched import PodSet, Resources


def _container(cpu: str, memory: str) -> dict[str, Any]:
    return {"resources": {"requests": {"cpu": cpu, "memory": memory}}}


AUTOSCALER = _container("500m", "512Mi")
COLLECTOR = _container("50m", "64Mi")
REDIS_CLEANUP = _container("200m", "256Mi")
SUBMITTER = _container("500m", "200Mi")
WAIT_FOR_CERTIFICATE = _container("50m", "64Mi")
WAIT_FOR_HEAD = _container("200m", "256Mi")

SUBMITTER_POD = PodSet(1, Resources(**SUBMITTER["resources"]["requests"]), name="submitter")


def submitter_template(image: str) -> dict[str, Any]:
    """Return the pod template of KubeRay's default submitter."""
    resources = {
        "requests": dict(SUBMITTER["resources"]["requests"]),
        "limits": {"cpu": "1", "memory": "1Gi"},
    }
    return {"spec": {"containers": [{"name": "ray-job-submitter", "image": image, "resources": resources}]}}
