"""The Kubernetes kinds that are known to start no pods, and so are skipped in a file of manifests."""

# Each API group maps to the names of those kinds. "*" stands for every kind in the group.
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
