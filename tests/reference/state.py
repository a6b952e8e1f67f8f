"""Everything the scheduler knows, and the sums over it.

A *holder* is an action in flight, replicas, a lease, or a claim while those count.
The *owner* of a budget is a queue or a tenant.
"""

from collections import Counter

from reference.amounts import PLENTY, Amounts, Scene, by_model, charge, least, on_node, stated, total
from reference.history import History
from reference.things import IN_FLIGHT, Action, Claim, Lease, Replicas
from vecsched.model import Queue
from vecsched.model.accelerators import allows


def budget_need(owners, demand, models):
    """What a demand takes from the budgets of `owners`, counts aside."""
    gpus = by_model(demand, models)
    caps = {
        f"cap:{name}": sum(count for model, count in gpus.items() if allows((name,), model))
        for owner in owners
        for name in owner.max_accelerators
    }
    return Amounts({**stated(demand.total), **caps})


def budget_charge(owners, holder):
    return Amounts(
        {"action": isinstance(holder, Action | Claim), **budget_need(owners, holder.charged, holder.models)}
    )


def room_charge(world, holder):
    taken = {} if isinstance(holder, Lease) else charge(holder.charged, holder.models)
    slot = world.use_workers and not isinstance(holder, Replicas)
    slot = slot and (isinstance(holder, Claim) or world.workers[holder.worker].connected)
    return Amounts({**taken, "slot": slot})


def limits_of(owner):
    limits = stated(owner.max_resources) | {f"cap:{name}": n for name, n in owner.max_accelerators.items()}
    if isinstance(owner, Queue) and owner.action_concurrency is not None:
        limits["action"] = owner.action_concurrency
    return Amounts(limits, rest=PLENTY)


class World:
    """Each dict and list is in order of arrival."""

    def __init__(self, use_workers, gate):
        self.use_workers = use_workers
        self.gate = gate
        self.now = float("-inf")
        self.actions = {}
        self.unfinished = []
        self.lines = {}
        self.sites = {}
        self.workers = {}
        self.accounts = {}
        self.pools = []
        self.replicas = []
        self.leases = []
        self.claims = []
        self.claimed = []  # The claims that count as holders just now.
        # How often each rule decided something, so that tests can tell that they reach it.
        self.fired = Counter()
        self.history = History(self.fired)

    def pending(self, queue=None):
        return [a for a in self.unfinished if a.state == "pending" and queue in (None, a.queue)]

    def ready(self):
        return [action for action in self.pending() if not action.in_backoff]

    def in_flight(self, **fields):
        flying = [a for a in self.unfinished if a.state in IN_FLIGHT]
        for name, value in fields.items():
            flying = [a for a in flying if getattr(a, name) == value]
        return flying

    def queue_of(self, action):
        return self.lines[action.queue].queue

    def routes(self, queue):
        return [site for site in self.sites.values() if queue.clusters is None or site.name in queue.clusters]

    def allowed(self, action):
        named = action.request.clusters
        return [site for site in self.routes(self.queue_of(action)) if named is None or site.name in named]

    def pools_for(self, action):
        """The pools that an action can use."""
        pools = [pool for pool in self.pools if pool.environment == action.request.environment]
        return [
            p for p in pools if p.site in self.allowed(action) and p.site.healthy and self.has_workers(p.site)
        ]

    def free_seats(self, pool):
        return pool.size * pool.environment.concurrency - len(self.in_flight(pool=pool))

    def leases_out(self):
        return [lease for lease in self.leases if lease.handed_out]

    def on_worker(self, name):
        return self.in_flight(worker=name) + [lease for lease in self.leases_out() if lease.worker == name]

    def on_cluster(self, name):
        return [
            holder for holder in self.in_flight() + self.replicas + self.claimed if holder.cluster == name
        ]

    def free_slots(self, site):
        """The free slots of each connected worker of a cluster."""
        return {
            name: max(0, worker.slots - len(self.on_worker(name)))
            for name, worker in self.workers.items()
            if worker.connected and worker.cluster == site.name
        }

    def has_workers(self, site):
        return not self.use_workers or any(
            worker.connected and worker.slots and worker.cluster == site.name
            for worker in self.workers.values()
        )

    def node_workers(self, site):
        """The connected workers of a cluster that are a node's own, by node."""
        workers = self.workers.items()
        return {w.node: name for name, w in workers if w.connected and w.cluster == site.name and w.node}

    def in_service(self, site, node):
        own = self.node_workers(site)
        return node not in site.sick and (not own or (node in own and self.workers[own[node]].slots > 0))

    def empty_room(self, site, kind="empty"):
        capacity = site.hardware.capacity
        return Amounts({**capacity, **site.hardware.on_nodes, "slot": PLENTY}, capacity.rest, Scene(kind))

    def used_outside(self, site):
        """The external usage of a cluster's nodes, on them and in its totals."""
        parts = []
        for node, resources in site.node_external.items():
            nodes = site.hardware.tracked[node]
            for name, amount in stated(resources).items():
                amount = min(amount, nodes.each[name]) if nodes.each[name] < PLENTY else 0
                parts.append({name: amount, on_node(node, name): amount})
                parts.append({f"model:{nodes.model}": amount} if name == "gpu" and nodes.model else {})
        return total(parts)

    def free_room(self, site, gone=None):
        """What is free on a cluster, or would be once the holders in `gone` had ended."""
        scene, gone = Scene("now") if gone is None else Scene("later", tuple(gone)), gone or ()
        here = self.on_cluster(site.name)
        external = stated(site.external)
        if site.external is not None and site.external.gpu_models:
            external[f"model:{site.external.gpu_models[0]}"] = site.external.gpus
        used = total(charge(a.charged, a.models) for a in here if a not in gone)
        free = self.empty_room(site).less(used).less(external).less(self.used_outside(site))
        free.scene = scene
        if self.use_workers:
            given_back = sum(room_charge(self, h)["slot"] for h in gone if h.cluster == site.name)
            free["slot"] = sum(self.free_slots(site).values()) + given_back
            free["slot"] -= sum(claim.cluster == site.name for claim in self.claimed)
        return free

    def tenant_of(self, queue):
        return None if queue.tenant is None else self.accounts[queue.tenant].tenant

    def queues_of(self, tenant):
        return [name for name, line in self.lines.items() if line.queue.tenant == tenant.name]

    def owners(self, queue):
        return [queue] if queue.tenant is None else [queue, self.tenant_of(queue)]

    def charged_to(self, owner):
        queues = [owner.name] if isinstance(owner, Queue) else self.queues_of(owner)
        return [
            holder for holder in self.in_flight() + self.replicas + self.claimed if holder.queue in queues
        ]

    def left_of(self, owner, gone=()):
        staying = [holder for holder in self.charged_to(owner) if holder not in gone]
        return limits_of(owner).less(total(budget_charge([owner], holder) for holder in staying))

    def whole_budget(self, queue):
        return least(map(limits_of, self.owners(queue)))

    def budget_left(self, queue, gone=()):
        return least(self.left_of(owner, gone) for owner in self.owners(queue))

    def forget_idle_workers(self):
        self.workers = {n: w for n, w in self.workers.items() if w.connected or self.on_worker(n)}
