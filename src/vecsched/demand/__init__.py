"""What a Kubernetes manifest, a Flyte task template or a Python object asks for.

A plugin is a function `(obj, context) -> Workload`, named in the entry-point group `vecsched.demand`
under the key it serves: `ray.io/RayJob`, `flyte/ray`, `python/mypackage.Config`.

    def my_job(obj: Mapping[str, Any], context: Context) -> Workload:
        spec = Field(obj)["spec"]
        pod = PodSpec(spec["template"]["spec"]).with_container({"resources": {"requests": {"cpu": "100m"}}})
        return Workload(Demand(context.pod_set(pod, spec["replicas"].count(1), name="worker")))

A `kind` or `name` that the plugin leaves out is taken from the object.
"""

from vecsched.demand._fields import Field
from vecsched.demand._files import workloads_in
from vecsched.demand._flyte import FlyteTask
from vecsched.demand._pods import PodSpec
from vecsched.demand._reading import Context, demand_of, workload_of
from vecsched.demand._registry import register
from vecsched.model import Workload

__all__ = [
    "Context",
    "Field",
    "FlyteTask",
    "PodSpec",
    "Workload",
    "demand_of",
    "register",
    "workload_of",
    "workloads_in",
]
