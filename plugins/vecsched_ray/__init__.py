"""The demand of Ray clusters and jobs, with what KubeRay adds to them. Ray itself is not needed."""

from vecsched_ray._flyte import flyte_ray
from vecsched_ray._manifests import ray_cluster, ray_job
from vecsched_ray._scaling import scaling_config
from vecsched_ray._spec import Ray, python_spec

__all__ = ["Ray", "flyte_ray", "python_spec", "ray_cluster", "ray_job", "scaling_config"]
