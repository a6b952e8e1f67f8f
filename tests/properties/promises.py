"""The promises that hold after every tick, checked on the engine without the reference model."""

from collections import Counter

import attrs

from reference.hardware import tolerates
from vecsched import Cluster, Scheduler, Tenant
from vecsched.model.accelerators import allows
from vecsched.model.tenant_tree import ancestors

IN_FLIGHT = ("assigned", "running", "stopping")
UNTRACKED = ("cpu", "memory", "disk")


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


def quantities(resources):
    """What a `Resources` sets, by name."""
    named = {"cpu": resources.cpu_milli, "memory": resources.memory_bytes, "disk": resources.disk_bytes}
    named |= {"gpu": resources.gpus, **resources.custom}
    return {name: amount for name, amount in named.items() if amount is not None}


def with_model(resources):
    return quantities(resources) | dict.fromkeys(resources.gpu_models, resources.gpus)


def taken(placements):
    """The sum of each resource and of each GPU model."""
    sums = Counter()
    for placement in placements:
        for pods, model in zip(placement.demand.pod_sets, placement.gpu_models, strict=True):
            sums.update({name: pods.count * amount for name, amount in quantities(pods.resources).items()})
            if model:
                sums[model] += pods.count * pods.resources.gpus
    return +sums


def size(cluster, name):
    """How much a cluster has of one resource or model."""

    def on_node(resources):
        if resources.gpus and not resources.gpu_models and name == "NVIDIA":
            return resources.gpus
        return with_model(resources).get(name, float("inf") if name in UNTRACKED else 0)

    if not cluster.nodes:
        return float("inf") if cluster.capacity is None else on_node(cluster.capacity)
    summed = sum(group.count * on_node(group.resources) for group in cluster.nodes if group.count)
    if cluster.capacity is None or (name == "gpu" and cluster.capacity.gpu_models):
        return summed
    return min(summed, with_model(cluster.capacity).get(name, summed))


def nodes_of(cluster):
    groups = cluster.nodes if cluster.placement == "nodes" else ()
    return {f"{group.name}-{index}": group for group in groups for index in range(group.count)}


def pods_of(placement):
    """Each pod's node and pod set."""
    pod_sets = [pods for pods in placement.demand.pod_sets for _ in range(pods.count)]
    return list(zip(placement.nodes, pod_sets, strict=False))


class Audit:
    """Keeps its own books from the calls that succeeded and the placements that came back."""

    def __init__(self, engine, use_workers, gate):
        self.engine, self.use_workers, self.gate = engine, use_workers, gate
        self.flying = []
        self.external = {}
        self.workers = {}
        self.unhealthy_nodes = set()  # (cluster, node)
        self.options = {}  # By action: what bears on where it can start.
        self.replicas = []  # The placements that brought them.
        self.finalizers = 0
        self.unsure = False

    def record(self, call, *args, **options):
        if call in ("submit", "submit_many"):
            for index, id in enumerate([args[0]] if call == "submit" else args[0]):
                given = {
                    name: options[name]
                    for name in ("environment", "clusters", "preemptible")
                    if name in options
                }
                self.options.setdefault(id, {k: v[index] if type(v) is list else v for k, v in given.items()})
        elif call == "finalized":
            self.finalizers -= 1
        elif call == "set_external_usage":
            self.external[args[0], options.get("node")] = with_model(args[1])
        elif call == "set_health" and "node" in options:
            (self.unhealthy_nodes.discard if args[1] else self.unhealthy_nodes.add)(
                (args[0], options["node"])
            )
        elif call == "connect_worker":
            self.workers[args[0]] = *args[1:], options.get("node")
        elif call == "disconnect_worker":
            self.workers.pop(args[0], None)
        elif call in ("remove_cluster", "set_cluster"):
            places = {(c.name, node) for c in self.engine.clusters.values() for node in (None, *nodes_of(c))}
            self.external = {place: used for place, used in self.external.items() if place in places}
            self.unhealthy_nodes &= places
            self.workers = {id: w for id, w in self.workers.items() if w[0] in self.engine.clusters}
        elif call == "rollback":
            # It may have taken replicas back, so pools there can no longer be followed from outside.
            self.replicas = [p for p in self.replicas if p.action != args[0]]
            self.unsure |= bool(self.options.get(args[0], {}).get("environment"))

    def _environment(self, placement):
        return self.options.get(placement.action, {}).get("environment")

    def check(self, decisions):
        placed = list(decisions.placed)
        again = {p.action for p in placed}
        flying = [p for p in self.flying if p.action not in again]
        self.flying = [p for p in flying if self.engine.status(p.action).state in IN_FLIGHT] + placed
        released = [(r.environment, r.cluster) for r in decisions.released]
        self.replicas = [p for p in self.replicas if (self._environment(p), p.cluster) not in released]
        self.replicas += filter(self._environment, placed)
        self.finalizers += len(decisions.finalizers)
        for placement in placed:
            self._check_counts(placement)
            if self.gate == "enforce":
                self._check_resources(placement)
                self._check_nodes(placement)
        if not (
            self.flying or self.replicas or self.unsure or self.finalizers or any(self.external.values())
        ):
            self._check_idle()

    def _check_counts(self, new):
        queue = self.engine.queues[new.queue]
        assert queue.clusters is None or new.cluster in queue.clusters, f"{new} is off its route"
        assert self.engine.usage(cluster=new.cluster).state == "healthy", f"{new} is on an unhealthy cluster"
        runs = [self.engine.status(p.action).run for p in self.flying if p.queue == new.queue]
        run = self.engine.status(new.action).run
        _within(new, "action_concurrency", len(runs), queue.action_concurrency)
        _within(new, "per_run_concurrency", runs.count(run) if run else 1, queue.per_run_concurrency)
        # A named run, or a retried action, may have begun before the cap was lowered.
        if run is None and new.attempt == 1:
            _within(new, "run_concurrency", len(set(runs) - {None}) + runs.count(None), queue.run_concurrency)
        if self.use_workers:
            cluster, slots, _ = self.workers[new.worker]
            assert cluster == new.cluster, f"{new} is on a worker of {cluster}"
            _within(new, "slots", sum(p.worker == new.worker for p in self.flying), slots)

    def _check_resources(self, new):
        """Check only what the placement asks for: a lowered quota may leave other resources overdrawn."""
        queue, cluster = self.engine.queues[new.queue], self.engine.clusters[new.cluster]
        charged = [p for p in self.flying if not self._environment(p)] + self.replicas
        on_cluster = taken(p for p in charged if p.cluster == new.cluster)
        for name in taken([new]):
            outside = self.external.get((new.cluster, None), {}).get(name, 0)
            _within(new, f"the cluster's {name}", on_cluster[name] + outside, size(cluster, name))
        _check_quota(new, queue, [p for p in charged if p.queue == new.queue])
        above = {
            name: list(ancestors(q.tenant, self.engine.tenants)) for name, q in self.engine.queues.items()
        }
        # An action that only took a seat brought no replica, and its queue may be gone by now.
        charged = [p for p in charged if taken([p])]
        for tenant in above[new.queue]:
            _check_quota(new, tenant, [p for p in charged if tenant in above[p.queue]])

    def _check_nodes(self, new):
        cluster = self.engine.clusters[new.cluster]
        nodes = nodes_of(cluster)
        assert len(new.nodes) == new.demand.pod_count * (cluster.placement == "nodes"), f"{new} is not whole"
        charged = [p for p in self.flying if not self._environment(p)] + self.replicas
        pods = [pod for p in charged if p.cluster == new.cluster for pod in pods_of(p)]
        _check_topology(new, [{**cluster.labels, **nodes[node].labels} for node in new.nodes])
        for node, pod_set in pods_of(new):
            labels = {**cluster.labels, **nodes[node].labels}
            assert pod_set.selector.items() <= labels.items(), f"{new} is off its selector"
            assert all(tolerates(pod_set, taint) for taint in nodes[node].taints), f"{new} ignores a taint"
            assert (new.cluster, node) not in self.unhealthy_nodes, f"{new} is on an unhealthy node"
            for name in +Counter(quantities(pod_set.resources)):
                used = sum(quantities(each.resources).get(name, 0) for n, each in pods if n == node)
                most = quantities(nodes[node].resources).get(name, None if name in UNTRACKED else 0)
                _within(
                    new,
                    f"the {name} of {node}",
                    used + self.external.get((new.cluster, node), {}).get(name, 0),
                    most,
                )

    def _check_idle(self):
        """Whatever waits on an idle fleet must not start even when it has that fleet to itself."""
        engine = self.engine
        for status in engine.actions(state="pending"):
            assert self._is_excused(status) or not self.starts_alone(status), (
                f"the fleet is idle, yet {status.action} waits: {engine.explain(status.action)}"
            )

    def _is_excused(self, status):
        """Tell whether an action may wait on an idle fleet.

        A run that has begun counts against `run_concurrency` even if none of its remaining work can start.
        """
        return self.engine.explain(status.action).reason in (
            "run_concurrency",
            "backoff",
            "held",
            "dependency",
            "not_before",
        )

    def starts_alone(self, status):
        engine, queue, options = self.engine, status.queue, self.options.get(status.action, {})
        routed = {
            *(
                name
                for each in engine.queues.values()
                for name in (*(each.clusters or ()), *(each.prefer or ()))
            ),
            *(options.get("clusters") or ()),
        }
        missing = [Cluster(name) for name in routed if name not in engine.clusters]
        clusters = [*engine.clusters.values(), *missing]
        unbounded = [attrs.evolve(each, depth=None) for each in engine.queues.values()]
        tenants = [
            Tenant(
                name,
                parent=tenant.parent,
                max_resources=tenant.max_resources,
                max_accelerators=tenant.max_accelerators,
            )
            for name, tenant in engine.tenants.items()
        ]
        alone = Scheduler(clusters, unbounded, tenants, use_workers=self.use_workers, gate=self.gate)
        alone.submit("alone", status.demand, queue=queue, **options)
        for cluster in missing:
            alone.remove_cluster(cluster.name)
        for name in engine.clusters:
            alone.set_health(name, engine.usage(cluster=name).state == "healthy")
        for cluster, node in self.unhealthy_nodes:
            alone.set_health(cluster, False, node=node)
        for id, (cluster, slots, node) in self.workers.items():
            if node is not None and node not in nodes_of(engine.clusters[cluster]):
                return False  # Its node has gone, so it cannot be connected again.
            alone.connect_worker(id, cluster, slots, node=node)
        return len(alone.tick().placed) == 1


def _check_topology(new, labels):
    """Check `within` and `spread_limit`, given the labels of each pod's node."""

    def check_shared(label, pods):
        values = {each.get(label) for each in pods}
        assert label is None or (len(values) <= 1 and None not in values), f"{new} is not within one {label}"

    check_shared(new.demand.within, labels)
    for pod_set in new.demand.pod_sets:
        own, labels = labels[: pod_set.count], labels[pod_set.count :]
        check_shared(pod_set.within, own)
        for value, pods in Counter(each[pod_set.spread_by] for each in own if pod_set.spread_by).items():
            _within(new, f"the spread_limit on {value}", pods, pod_set.spread_limit)


def _check_quota(new, owner, charged):
    used, quota = taken(charged), quantities(owner.max_resources) if owner.max_resources else {}
    for name in taken([new]):
        _within(new, f"the {name} of {owner.name}", used[name], quota.get(name))
    for name, cap in owner.max_accelerators.items():
        counted = {model for p in charged for model in p.gpu_models if model and allows((name,), model)}
        if counted.intersection(new.gpu_models):
            _within(new, f"{owner.name}'s cap on {name}", sum(used[model] for model in counted), cap)


def _within(placement, what, used, limit):
    assert limit is None or used <= limit, f"{placement} overshoots {what}: {used} of {limit}"
