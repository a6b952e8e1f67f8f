"""KubeRay's RayService, which keeps a RayCluster running for Ray Serve."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand import Context, Field, Workload
from vecsched_ray._manifests import ray_cluster

_UPGRADES = ("NewCluster", "NewClusterWithIncrementalUpgrade", "None")


def ray_service(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a RayService's cluster. Serve's own replicas run inside those pods, and request nothing."""
    manifest = Field(obj)
    spec = manifest["spec"].required()
    spec.refuse_misplaced(
        ("headGroupSpec", "workerGroupSpecs", "enableInTreeAutoscaling"), "rayClusterConfig"
    )
    if spec.get("rayClusterSpec").present:
        raise spec["rayClusterSpec"].error("a RayService does not read this. Write rayClusterConfig.")
    if spec["upgradeStrategy"]["type"].choice(_UPGRADES, "NewCluster") != "None":
        context.note("An upgrade runs a second cluster beside this one, which is not counted.")
    # KubeRay copies the service's annotations to its cluster, and one of them turns on fault tolerance.
    return ray_cluster({"metadata": manifest.get("metadata"), "spec": spec["rayClusterConfig"]}, context)
