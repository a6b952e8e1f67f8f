"""The kinds that Kubernetes itself has, and the kinds that start no pods."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vecsched.demand._fields import Field
from vecsched.model import Demand, Workload
from vecsched.model.limits import MAX_PODS, MAX_SECONDS

if TYPE_CHECKING:
    from vecsched.demand._reading import Context

# Group -> its kinds that start no pods; "*" is all of them.
_NOT_WORKLOADS = {
    "core": (
        "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim "
        "PodTemplate ResourceQuota Secret Service ServiceAccount"
    ),
    "admissionregistration.k8s.io": "*",
    "apiextensions.k8s.io": "*",
    "autoscaling": "*",
    "autoscaling.k8s.io": "*",
    "bitnami.com": "SealedSecret",
    "cert-manager.io": "*",
    "cloud.google.com": "BackendConfig ComputeClass",
    "coordination.k8s.io": "*",
    "discovery.k8s.io": "*",
    "external-secrets.io": "*",
    "gateway.networking.k8s.io": "*",
    "karpenter.k8s.aws": "*",
    "karpenter.sh": "*",
    "kubernetes.dask.org": "DaskAutoscaler",
    "kueue.x-k8s.io": (
        "AdmissionCheck ClusterQueue Cohort LocalQueue MultiKueueCluster MultiKueueConfig "
        "ProvisioningRequestConfig ResourceFlavor Topology WorkloadPriorityClass"
    ),
    "kustomize.config.k8s.io": "*",
    "monitoring.coreos.com": "PodMonitor PrometheusRule ServiceMonitor",
    "monitoring.googleapis.com": "PodMonitoring",
    "networking.istio.io": "*",
    "networking.k8s.io": "*",
    "node.k8s.io": "*",
    "policy": "*",
    "rbac.authorization.k8s.io": "*",
    "resource.k8s.io": "*",
    "resource.nvidia.com": "ComputeDomain",
    "route.openshift.io": "*",
    "scheduling.k8s.io": "*",
    "scheduling.run.ai": "*",
    "scheduling.volcano.sh": "*",
    "scheduling.x-k8s.io": "*",
    "secrets-store.csi.x-k8s.io": "*",
    "security.istio.io": "*",
    "storage.k8s.io": "*",
    "trainer.kubeflow.org": "ClusterTrainingRuntime TrainingRuntime",
}


def starts_no_pods(key: str) -> bool:
    group, _, kind = key.partition("/")
    kinds = _NOT_WORKLOADS.get(group, "")
    return kinds == "*" or kind in kinds.split()


def pod(obj: Mapping[str, Any], context: Context) -> Workload:
    spec = Field(obj)["spec"]
    return Workload(Demand(context.pod_set(spec, 1, name="main")), max_runtime=_active_deadline(spec))


def job(obj: Mapping[str, Any], context: Context) -> Workload:
    """`backoffLimit` is not a `Retry`: the Job's controller replaces failed pods within one attempt."""
    spec = Field(obj)["spec"].required()
    spec.refuse_misplaced(("resources", "nodeSelector", "affinity"), "template.spec")
    if spec.get("replicas").present:
        raise spec["replicas"].error("a Job has no replicas. Write parallelism.")
    template = spec["template"].required()
    for misplaced in (template, template["spec"]):
        misplaced.refuse_misplaced(("parallelism", "completions"), "the Job's own spec")
    count = spec["parallelism"].count(1, most=MAX_PODS)
    pods = context.pod_set(template["spec"], min(count, spec["completions"].count(count)), name="main")
    return Workload(Demand(pods), max_runtime=_active_deadline(spec))


def _active_deadline(spec: Field) -> int | None:
    seconds = spec["activeDeadlineSeconds"]
    return seconds.count(most=MAX_SECONDS) if seconds.present else None
