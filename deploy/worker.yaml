# The worker of one cluster. Set the image, --cluster and --name below, apply this file, then:
#
#   kubectl -n vecsched create secret generic vecsched-worker \
#     --from-literal=VECSCHED_URL=https://HOST:7410 --from-literal=VECSCHED_TOKEN=TOKEN
#
# If the server's certificate has a private authority, add:
#
#     --from-file=ca.crt=FILE --from-literal=VECSCHED_CA=/etc/vecsched/ca.crt
apiVersion: v1
kind: Namespace
metadata:
  name: vecsched
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Whoever submits work can mount any Secret of this namespace, so the worker's own is kept out of it.
apiVersion: v1
kind: Namespace
metadata:
  name: vecsched-jobs
  labels:
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vecsched-worker
  namespace: vecsched
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vecsched-worker
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  # Pods of every namespace take room on the nodes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # GPUs that are offered through Dynamic Resource Allocation, and which of them are in use.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, resourceclaims]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vecsched-worker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vecsched-worker}
subjects:
  - {kind: ServiceAccount, name: vecsched-worker, namespace: vecsched}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vecsched-worker
  namespace: vecsched-jobs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Its own only. The uid tells a worker that was started on another cluster by mistake.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # Those that come in a workload's file. The worker changes and deletes only what it created.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [create]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [ray.io]
    resources: [rayjobs, rayclusters]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs, daskclusters, daskworkergroups]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, mpijobs, tfjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vecsched-worker
  namespace: vecsched-jobs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vecsched-worker}
subjects:
  - {kind: ServiceAccount, name: vecsched-worker, namespace: vecsched}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vecsched-worker
  namespace: vecsched
spec:
  replicas: 1
  # A rolling update would give the cluster two workers for a while.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vecsched-worker}
    spec:
      serviceAccountName: vecsched-worker
      # A Service named vecsched would otherwise add VECSCHED_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: vecsched:0.1.0
          # Named after its cluster, since the default, the pod's name, changes with each new pod.
          args: [worker, --cluster, main, --name, main, --executor, kubernetes, --namespace, vecsched-jobs]
          env:
            - name: VECSCHED_URL
              valueFrom:
                secretKeyRef: {name: vecsched-worker, key: VECSCHED_URL}
            - name: VECSCHED_TOKEN
              valueFrom:
                secretKeyRef: {name: vecsched-worker, key: VECSCHED_TOKEN}
            - name: VECSCHED_CA
              valueFrom:
                secretKeyRef: {name: vecsched-worker, key: VECSCHED_CA, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: authority, mountPath: /etc/vecsched, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: authority
          secret:
            secretName: vecsched-worker
            optional: true
            items: [{key: ca.crt, path: ca.crt}]
        - name: tmp
          emptyDir: {}
