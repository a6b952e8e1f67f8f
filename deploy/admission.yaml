# What the worker of deploy/worker.yaml needs to admit objects in place. Apply this file once. Then, for each
# namespace NS that the worker is given with --admit-namespace:
#
#   kubectl -n NS create rolebinding vecsched-admission \
#     --clusterrole=vecsched-admission --serviceaccount=vecsched:vecsched-worker
#   kubectl label namespace NS vecsched/admission=enforce
#
# The label puts the namespace under the policies of deploy/admission-policies.yaml. Bind the role before you add
# `--admit-namespace, NS` to the worker's args, and take those out before you delete the namespace: a worker that
# cannot read one of its namespaces does not start.
#
# Remove the rules for the kinds that you do not use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vecsched-admission
rules:
  # The worker removes scheduling gates. It reads pods by the role of deploy/worker.yaml.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, patch]
  # A Job that ran before it was queued cannot have its template labelled until its startTime is cleared.
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  # A pod's claims say which devices it gets.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates, resourceclaims]
    verbs: [get]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayjobs, rayclusters]
    verbs: [list, watch, patch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, mpijobs]
    verbs: [list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainingruntimes]
    verbs: [get]
---
# A TrainJob's pods are described by its runtime, which may belong to no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vecsched-training-runtimes
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vecsched-training-runtimes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vecsched-training-runtimes}
subjects:
  - {kind: ServiceAccount, name: vecsched-worker, namespace: vecsched}
