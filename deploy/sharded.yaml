# Two shards, each a leader and a standby on PostgreSQL, behind two gateways. docs/shards.md explains them.
#
# 1. Set the image below, and apply this file.
# 2. Give each shard an empty database of its own. Its servers start once their Secret is there:
#
#      kubectl -n vecsched-shards create secret generic east-db --from-file=url=FILE_WITH_POSTGRESQL_URL
#
# 3. Read each shard's first token. It is on the server that led first, and goes with that pod:
#
#      kubectl -n vecsched-shards exec east-0 -- cat /var/lib/vecsched/admin.token    # or east-1
#
# 4. With those, make a token that all shards know, as docs/shards.md shows.
# 5. Give clients and workers VECSCHED_URL=http://vecsched.vecsched-shards:7400. The worker of a new cluster
#    also needs VECSCHED_SHARD.
#
# Everything speaks plain HTTP. Before tokens cross a network that you do not trust, mount certificates, and add
# --tls-cert, --tls-key and, in each probe, `scheme: HTTPS`. Give the gateways https URLs and VECSCHED_CA.
apiVersion: v1
kind: Namespace
metadata:
  name: vecsched-shards
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Bound to no role: only workers talk to Kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vecsched-server
  namespace: vecsched-shards
automountServiceAccountToken: false
---
# It gives each server a name of its own. The gateways find out which one leads.
apiVersion: v1
kind: Service
metadata:
  name: servers
  namespace: vecsched-shards
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: vecsched-server}
  ports:
    - {name: api, port: 7410, targetPort: api}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: east
  namespace: vecsched-shards
spec:
  # For another standby, raise this and add its URL to the gateways' arguments.
  replicas: 2
  podManagementPolicy: Parallel
  # A restarted server has this long to load, before the other is restarted.
  minReadySeconds: 60
  serviceName: servers
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: east}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: east}
    spec:
      serviceAccountName: vecsched-server
      automountServiceAccountToken: false
      # The Service would otherwise add VECSCHED_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: east}
      containers:
        - name: server
          image: vecsched:0.1.0
          args: [serve, --state, /var/lib/vecsched, --host, 0.0.0.0, --port, "7410"]
          env:
            - name: VECSCHED_DB
              valueFrom:
                secretKeyRef: {name: east-db, key: url}
          ports:
            - {name: api, containerPort: 7410}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/vecsched}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: east
  namespace: vecsched-shards
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: east}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: west
  namespace: vecsched-shards
spec:
  # For another standby, raise this and add its URL to the gateways' arguments.
  replicas: 2
  podManagementPolicy: Parallel
  # A restarted server has this long to load, before the other is restarted.
  minReadySeconds: 60
  serviceName: servers
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: west}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: west}
    spec:
      serviceAccountName: vecsched-server
      automountServiceAccountToken: false
      # The Service would otherwise add VECSCHED_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: west}
      containers:
        - name: server
          image: vecsched:0.1.0
          args: [serve, --state, /var/lib/vecsched, --host, 0.0.0.0, --port, "7410"]
          env:
            - name: VECSCHED_DB
              valueFrom:
                secretKeyRef: {name: west-db, key: url}
          ports:
            - {name: api, containerPort: 7410}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/vecsched}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: west
  namespace: vecsched-shards
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-server, app.kubernetes.io/instance: west}
---
apiVersion: v1
kind: Service
metadata:
  name: vecsched
  namespace: vecsched-shards
spec:
  selector: {app.kubernetes.io/name: vecsched-gateway}
  ports:
    - {name: api, port: 7400, targetPort: api}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  namespace: vecsched-shards
spec:
  replicas: 2
  # One stops before its successor starts, since no two share a node.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vecsched-gateway}
    spec:
      serviceAccountName: vecsched-server
      automountServiceAccountToken: false
      # The Service would otherwise add VECSCHED_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: vecsched-gateway}
      containers:
        - name: gateway
          image: vecsched:0.1.0
          args:
            - gateway
            - --host=0.0.0.0
            - --port=7400
            - --shard=east=http://east-0.servers:7410,http://east-1.servers:7410
            - --shard=west=http://west-0.servers:7410,http://west-1.servers:7410
          ports:
            - {name: api, containerPort: 7400}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
  namespace: vecsched-shards
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vecsched-gateway}
