"""Everything the scheduler knows, and the sums over it.

A *consumer* is anything that is charged for resources or a worker slot: an action in flight, a pool's
replica, a finalizer or, during a tick, a nomination. The *owner* of a quota is a queue or a tenant. Where
a function takes `gone`, it answers as if those consumers had ended.
"""

from collections import Counter

from reference.amounts import (
    PLENTY,
    Amounts,
    Scene,
    assignments_of,
    by_model,
    charge,
    least,
    on_node,
    stated,
    total,
)
from reference.history import History
from reference.things import IN_FLIGHT, Action, Finalizer, Nomination, Replica
from vecsched.model import Queue
from vecsched.model.accelerators import allows


def quota_need(owners, demand, models):
    """Return the resources and capped GPU models that a demand takes from the quotas of `owners`."""
    gpus = by_model(demand, models)
    caps = {
        f"cap:{name}": sum(count for model, count in gpus.items() if allows((name,), model))
        for owner in owners
        for name in owner.max_accelerators
    }
    return Amounts({**stated(demand.total), **caps})


def quota_charge(owners, consumer):
    """Return what a consumer takes from the quotas of `owners`, `action_concurrency` included."""
    return Amounts(
        {
            "action": isinstance(consumer, Action | Nomination),
            **quota_need(owners, consumer.charged, consumer.models),
        }
    )


def capacity_charge(world, consumer):
    """Return what a consumer would give back to its cluster by ending, its worker slot included."""
    taken = {} if isinstance(consumer, Finalizer) else charge(consumer.charged, consumer.models)
    slot = world.use_workers and not isinstance(consumer, Replica)
    slot = slot and (isinstance(consumer, Nomination) or world.workers[consumer.worker].connected)
    return Amounts({**taken, "slot": slot})


def quota_of(owner):
    """Return the quota of a queue or a tenant. What it does not name is unlimited."""
    quota = stated(owner.max_resources) | {f"cap:{name}": n for name, n in owner.max_accelerators.items()}
    if isinstance(owner, Queue) and owner.action_concurrency is not None:
        quota["action"] = owner.action_concurrency
    return Amounts(quota, rest=PLENTY)


class World:
    """The scheduler's state. Each dict and list is in order of arrival."""

    def __init__(self, use_workers, gate):
        self.use_workers = use_workers
        self.gate = gate
        self.now = float("-inf")
        self.actions = {}
        self.unfinished = []
        self.queue_states = {}
        self.clusters = {}
        self.workers = {}
        self.tenant_states = {}
        self.pools = []
        self.replicas = []
        self.confirms_releases = False
        self.finalizers = []
        self.nominations = []
        self.charged_nominations = []  # The nominations that count as consumers in this tick.
        self.have_evicted = set()  # The actions that have evicted since the last outside event.
        self.stops = self.ages = 0
        self.fits_when_empty = {}  # The answers of `Gate.fits_when_empty`, until the fleet next changes.
        # How often each rule decided something, so that tests can tell that they reach it.
        self.fired = Counter()
        self.history = History(self.fired)

    def pending(self, queue=None):
        return [a for a in self.unfinished if a.state == "pending" and queue in (None, a.queue)]

    def ready(self):
        ready = [action for action in self.pending() if not (action.in_backoff or action.deferred)]
        return sorted(ready, key=lambda action: action.place)

    def next_age(self):
        self.ages += 1
        return self.ages

    def nomination_of(self, action):
        return next((nomination for nomination in self.nominations if nomination.action is action), None)

    def nominees(self, queue):
        """Return a queue's nominees that count as started in this tick."""
        nominations = [each for each in self.charged_nominations if isinstance(each, Nomination)]
        return [nomination.action for nomination in nominations if nomination.queue == queue]

    def runs_in_flight(self, queue):
        return {*self.queue_states[queue].runs, *(action.run_key for action in self.nominees(queue))}

    def in_flight(self, **fields):
        flying = [a for a in self.unfinished if a.state in IN_FLIGHT]
        for name, value in fields.items():
            flying = [a for a in flying if getattr(a, name) == value]
        return flying

    def queue_of(self, action):
        return self.queue_states[action.queue].queue

    def routes(self, queue):
        return [
            cluster
            for cluster in self.clusters.values()
            if queue.clusters is None or cluster.name in queue.clusters
        ]

    def allowed(self, action):
        named = action.options.clusters
        return [
            cluster
            for cluster in self.routes(self.queue_of(action))
            if named is None or cluster.name in named
        ]

    def pools_for(self, action):
        """The pools that an action can use."""
        pools = [pool for pool in self.pools if pool.environment == action.options.environment]
        pools = [p for p in pools if self.open_replicas(p) and p.cluster.hardware.runs_anywhere(action.kind)]
        return [
            p
            for p in pools
            if p.cluster in self.allowed(action) and p.cluster.healthy and self.has_workers(p.cluster)
        ]

    def replicas_in(self, pool):
        return sorted((r for r in self.replicas if r.pool is pool), key=lambda replica: replica.number)

    def open_replicas(self, pool):
        return [replica for replica in self.replicas_in(pool) if not replica.closed]

    def has_free_seat(self, replica):
        return len(self.in_flight(replica=replica)) < replica.pool.environment.concurrency

    def nodes_of(self, replica):
        """Return the node of each of a replica's pods, or nothing unless its cluster tracks nodes."""
        tracks = replica.pool.cluster.hardware.tracks
        return [node for node, _ in assignments_of(replica.models)] if tracks else []

    def free_seats(self, pool, kind, scene):
        """Return the replicas with a seat for a kind of work. In the scene `now`, it needs a slot too."""
        cluster = pool.cluster

        def serves(replica):
            if not (nodes := self.nodes_of(replica)):
                return self.has_worker_for(cluster, kind, scene)
            is_fit = all(cluster.hardware.runs_on(n, kind) and self.in_service(cluster, n) for n in nodes)
            return is_fit and self.takes_pods(cluster, nodes[0], scene)

        return [r for r in self.open_replicas(pool) if self.has_free_seat(r) and serves(r)]

    def nodes_to_choose_from(self, cluster, kind):
        """Return the nodes that run a kind if workers belong to nodes and only some do, or else None."""
        nodes = [node for node in cluster.hardware.tracked if cluster.hardware.runs_on(node, kind)]
        return (
            nodes if self.node_workers(cluster) and 0 < len(nodes) < len(cluster.hardware.tracked) else None
        )

    def has_worker_for(self, cluster, kind, scene):
        """Tell whether work that is given no nodes would find a worker that runs its kind."""
        nodes = self.nodes_to_choose_from(cluster, kind)
        return nodes is None or any(self.takes_pods(cluster, node, scene) for node in nodes)

    def finalizers_out(self):
        return [finalizer for finalizer in self.finalizers if finalizer.handed_out]

    def on_worker(self, name):
        return self.in_flight(worker=name) + [
            finalizer for finalizer in self.finalizers_out() if finalizer.worker == name
        ]

    def on_cluster(self, name):
        return [
            consumer
            for consumer in self.in_flight() + self.replicas + self.charged_nominations
            if consumer.cluster == name
        ]

    def free_slots(self, cluster):
        """The free slots of each connected worker of a cluster."""
        return {
            name: max(0, worker.slots - len(self.on_worker(name)))
            for name, worker in self.workers.items()
            if worker.connected and worker.cluster == cluster.name
        }

    def has_workers(self, cluster):
        return not self.use_workers or any(
            worker.connected and worker.slots and worker.cluster == cluster.name
            for worker in self.workers.values()
        )

    def node_workers(self, cluster):
        """Return, by node, the names of a cluster's connected workers that are bound to a node."""
        workers = self.workers.items()
        return {w.node: name for name, w in workers if w.connected and w.cluster == cluster.name and w.node}

    def in_service(self, cluster, node):
        """Tell whether a node is healthy and, if its cluster binds workers to nodes, has one with slots."""
        own = self.node_workers(cluster)
        return node not in cluster.unhealthy_nodes and (
            not own or (node in own and self.workers[own[node]].slots > 0)
        )

    def takes_pods(self, cluster, node, kind):
        """Tell whether a node is open to new pods in a scene of `kind`."""
        if kind != "built" and not self.in_service(cluster, node):
            return False
        worker = self.node_workers(cluster).get(node)
        return kind != "now" or worker is None or self.free_slots(cluster)[worker] > 0

    def available_when_empty(self, cluster, kind="empty"):
        capacity = cluster.hardware.capacity
        slots = {node: self.workers[name].slots for node, name in self.node_workers(cluster).items()}
        limits = {on_node(node, "slot"): slots.get(node) or PLENTY for node in cluster.hardware.tracked}
        amounts = {**capacity, **cluster.hardware.on_nodes, **limits, "slot": PLENTY}
        return Amounts(amounts, capacity.rest, Scene(kind))

    def used_outside(self, cluster):
        """Return the external usage of a cluster's nodes, both by node and added to the cluster's totals."""
        parts = []
        for node, resources in cluster.node_external.items():
            nodes = cluster.hardware.tracked[node]
            for name, amount in stated(resources).items():
                amount = min(amount, nodes.each[name]) if nodes.each[name] < PLENTY else 0
                parts.append({name: amount, on_node(node, name): amount})
                parts.append({f"model:{nodes.model}": amount} if name == "gpu" and nodes.model else {})
        return total(parts)

    def available(self, cluster, gone=None):
        """Return a cluster's free capacity now or, given `gone`, once those consumers have ended."""
        scene, gone = Scene("now") if gone is None else Scene("later", tuple(gone)), gone or ()
        here = self.on_cluster(cluster.name)
        external = stated(cluster.external)
        if cluster.external is not None and cluster.external.gpu_models:
            external[f"model:{cluster.external.gpu_models[0]}"] = cluster.external.gpus
        used = total(charge(a.charged, a.models) for a in here if a not in gone)
        available = (
            self.available_when_empty(cluster).less(used).less(external).less(self.used_outside(cluster))
        )
        available.scene = scene
        if self.use_workers:
            given_back = sum(capacity_charge(self, h)["slot"] for h in gone if h.cluster == cluster.name)
            available["slot"] = sum(self.free_slots(cluster).values()) + given_back
            available["slot"] -= sum(
                nomination.cluster == cluster.name for nomination in self.charged_nominations
            )
        return available

    def owners(self, owner):
        """Return a queue or a tenant, and then each tenant above it."""
        above = owner.tenant if isinstance(owner, Queue) else owner.parent
        return [owner] if above is None else [owner, *self.owners(self.tenant_states[above].tenant)]

    def all_owners(self):
        return [s.queue for s in self.queue_states.values()] + [s.tenant for s in self.tenant_states.values()]

    def state_of(self, owner):
        return (self.queue_states if isinstance(owner, Queue) else self.tenant_states)[owner.name]

    def queues_of(self, owner):
        """Return the names of the queues under a tenant, at any depth, or that of a queue itself."""
        if isinstance(owner, Queue):
            return [owner.name]
        return [
            name for name, s in self.queue_states.items() if any(o is owner for o in self.owners(s.queue))
        ]

    def charged_to(self, owner):
        queues = self.queues_of(owner)
        return [
            consumer
            for consumer in self.in_flight() + self.replicas + self.charged_nominations
            if consumer.queue in queues
        ]

    def remaining_of(self, owner, gone=()):
        staying = [consumer for consumer in self.charged_to(owner) if consumer not in gone]
        return quota_of(owner).less(total(quota_charge([owner], consumer) for consumer in staying))

    def full_quota(self, queue):
        """Return what a queue may use when nothing is charged: the least of its quota and its tenants'."""
        return least(map(quota_of, self.owners(queue)))

    def quota_remaining(self, queue, gone=()):
        return least(self.remaining_of(owner, gone) for owner in self.owners(queue))

    def forget_idle_workers(self):
        """Drop the disconnected workers that no longer have any work."""
        self.workers = {n: w for n, w in self.workers.items() if w.connected or self.on_worker(n)}
