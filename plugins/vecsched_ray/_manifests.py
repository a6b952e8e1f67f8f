"""KubeRay's RayCluster and RayJob."""

from collections.abc import Mapping
from typing import Any

from vecsched import Demand, PodSet
from vecsched.demand import Context, Field, PodSpec, Workload
from vecsched_ray import _injected

_MODES = ("K8sJobMode", "SidecarMode", "HTTPMode", "InteractiveMode")
_CLUSTER_KEYS = ("headGroupSpec", "workerGroupSpecs", "enableInTreeAutoscaling", "autoscalerOptions")
_GROUP_KEYS = ("replicas", "minReplicas", "maxReplicas", "numOfHosts")
_JOB_KEYS = ("submissionMode", "submitterPodTemplate", "clusterSelector", "activeDeadlineSeconds")
_NO_BOUND = 2**31 - 1


def ray_cluster(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a RayCluster's head and worker groups, at the size they start with."""
    manifest = Field(obj)
    return Workload(Demand(*_cluster(manifest, manifest["spec"].required(), context)))


def ray_job(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a RayJob's cluster, unless it reuses one, and its submitter.

    `backoffLimit` is not a `Retry`: it is KubeRay's own.
    """
    manifest = Field(obj)
    spec = manifest["spec"].required()
    spec.refuse_misplaced(_CLUSTER_KEYS, "rayClusterSpec")
    mode = spec["submissionMode"].choice(_MODES, "K8sJobMode")
    template, selector = spec["submitterPodTemplate"], spec["clusterSelector"]
    reuses = bool(selector.items()) or context.in_environment
    sidecar = mode == "SidecarMode"
    if context.in_environment and spec["rayClusterSpec"].present:
        raise spec["rayClusterSpec"].error(
            "a RayJob in a warm environment runs on the environment's cluster. "
            "Remove this, or submit the job without the environment."
        )
    if context.in_environment and sidecar:
        raise spec["submissionMode"].error(
            "KubeRay refuses SidecarMode on a cluster that exists already. Use K8sJobMode or HTTPMode."
        )
    if sidecar and (reuses or template.present):
        raise (selector if reuses else template).error(
            "KubeRay refuses this in SidecarMode. Remove it, or use K8sJobMode."
        )
    pod_sets = []
    if not reuses:
        cluster = spec["rayClusterSpec"]
        if not cluster.present:
            raise cluster.error("this is missing. Add it, or name a running cluster in clusterSelector.")
        cluster.refuse_misplaced(_JOB_KEYS, "the RayJob's own spec")
        pod_sets = _cluster(manifest, cluster, context, sidecar=sidecar)
    if mode == "K8sJobMode":
        own = template.present
        pod_sets.append(context.pod_set(template["spec"], 1, "submitter") if own else _injected.SUBMITTER_POD)
    limit = spec["activeDeadlineSeconds"]
    return Workload(Demand(*pod_sets), max_runtime=limit.count(least=1) if limit.present else None)


def _cluster(manifest: Field, spec: Field, context: Context, *, sidecar: bool = False) -> list[PodSet]:
    head_group = spec["headGroupSpec"].required()
    head_group.refuse_misplaced(_CLUSTER_KEYS, "the cluster's spec, beside headGroupSpec")
    autoscaling = spec["enableInTreeAutoscaling"].flag()
    collector = spec["historyServerOptions"]["collectorOptions"]
    tls = spec["tlsOptions"]["enabled"].flag()

    def pod_of(group: Field) -> PodSpec:
        pod = PodSpec(group["template"].required()["spec"])
        if collector.present:
            pod = pod.with_container(_unless_replaced(_injected.COLLECTOR, collector))
        return pod.with_init_container(_injected.WAIT_FOR_CERTIFICATE) if tls else pod

    head = pod_of(head_group)
    if autoscaling:
        head = head.with_container(_unless_replaced(_injected.AUTOSCALER, spec["autoscalerOptions"]))
    if sidecar:
        head = head.with_container(_injected.SUBMITTER)
    if _uses_redis(manifest, spec):
        # The clean-up pod runs once the head has gone, so it is a floor, like an init container.
        head = head.with_init_container(_injected.REDIS_CLEANUP)
    pod_sets = [context.pod_set(head, 1, "head")]
    for group in spec["workerGroupSpecs"]:
        pod = pod_of(group).with_init_container(_injected.WAIT_FOR_HEAD)
        name = group["groupName"].text("") or "worker"
        pod_sets.append(context.pod_set(pod, _pod_count(group, autoscaling), name))
    return pod_sets


def _pod_count(group: Field, autoscaling: bool) -> int:
    group.refuse_misplaced(_CLUSTER_KEYS, "the cluster's spec, beside headGroupSpec")
    for inner in (group["template"], group["template"]["spec"]):
        inner.refuse_misplaced(_GROUP_KEYS, "the group, beside groupName")
    least, most = group["minReplicas"].count(0), group["maxReplicas"].count(_NO_BOUND)
    if least > most:
        raise group["minReplicas"].error(
            f"{least:,} is above maxReplicas, {most:,}. Lower it, or raise that."
        )
    count = min(max(group["replicas"].count(0), least), most) * group["numOfHosts"].count(1, least=1)
    if not group["suspend"].flag():
        return count
    if autoscaling:
        raise group["suspend"].error(
            "KubeRay cannot suspend a group of an autoscaling cluster. "
            "Remove this, or turn enableInTreeAutoscaling off."
        )
    return 0


def _unless_replaced(container: dict[str, Any], options: Field) -> dict[str, Any]:
    """KubeRay merges nothing: any `resources` among the options, even empty ones, replace its own."""
    resources = options["resources"]
    return {"resources": resources} if resources.present else container


def _uses_redis(manifest: Field, spec: Field) -> bool:
    options = spec["gcsFaultToleranceOptions"]
    if options.present:
        return options["backend"].choice(("redis", "rocksdb"), "redis") == "redis"
    return manifest.get("metadata").get("annotations").get("ray.io/ft-enabled").text("").lower() == "true"
