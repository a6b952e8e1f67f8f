"""The calls that change the fleet."""

from functools import wraps

from reference import late_assignment, lifecycle, shares
from reference.admission import refill
from reference.hardware import Hardware
from reference.things import ClusterState, QueueState, TenantState, Worker
from vecsched.model import Conflict, InvalidInput

UNCHANGED = object()


def known(table, name):
    if name not in table:
        raise InvalidInput(f"{name} is unknown")
    return table[name]


def changes_fleet(method):
    """Make a call drop the answers that the world remembers about the fleet as it was.

    Unless the call fails or changes nothing, it is an outside event, after which actions may evict again.
    """

    @wraps(method)
    def call(self, *args, **options):
        self.world.fits_when_empty.clear()
        result = method(self, *args, **options)
        shares.forget_without_half_life(self.world)
        if result not in (False, UNCHANGED):
            self.world.have_evicted.clear()
        return None if result is UNCHANGED else result

    return call


class Settings:
    def __init__(self, world):
        self.world = world

    @changes_fleet
    def set_tenant(self, tenant):
        if tenant.parent is not None:
            above = self.world.owners(known(self.world.tenant_states, tenant.parent).tenant)
            if tenant.name in [each.name for each in above]:
                raise InvalidInput(f"{tenant.name} would be under itself")
        tenant_state = self.world.tenant_states.setdefault(tenant.name, TenantState(tenant))
        refill(tenant_state, self.world.now)
        tenant_state.tenant = tenant
        refill(tenant_state, self.world.now)

    @changes_fleet
    def remove_tenant(self, name):
        is_parent = any(state.tenant.parent == name for state in self.world.tenant_states.values())
        if self.world.queues_of(known(self.world.tenant_states, name).tenant) or is_parent:
            raise Conflict(name)
        del self.world.tenant_states[name]

    @changes_fleet
    def set_queue(self, queue):
        queue_state = self.world.queue_states.get(queue.name)
        for field in "clusters", "prefer":
            for name in getattr(queue, field) or ():
                if not (queue_state and name in (getattr(queue_state.queue, field) or ())):
                    known(self.world.clusters, name)
        if queue.tenant is not None:
            known(self.world.tenant_states, queue.tenant)
        self.world.queue_states.setdefault(queue.name, QueueState(queue)).queue = queue

    @changes_fleet
    def remove_queue(self, name):
        world, queue_state = self.world, known(self.world.queue_states, name)
        has_actions = any(name in (action.queue, action.next_queue) for action in world.unfinished)
        if has_actions or queue_state.open_runs or world.charged_to(queue_state.queue):
            raise Conflict(name)
        del self.world.queue_states[name]

    @changes_fleet
    def drain(self, queue):
        known(self.world.queue_states, queue).draining = True

    @changes_fleet
    def resume(self, queue):
        known(self.world.queue_states, queue).draining = False

    @changes_fleet
    def set_cluster(self, cluster):
        state = self.world.clusters.setdefault(cluster.name, ClusterState(cluster.name, Hardware(cluster)))
        hardware = Hardware(cluster, state.hardware.kinds, state.hardware.by_node)
        if state.hardware.cluster != cluster:
            lifecycle.expire_on(self.world, cluster.name)
        state.hardware = hardware
        state.unhealthy_nodes &= hardware.tracked.keys()
        state.node_external = {node: r for node, r in state.node_external.items() if node in hardware.tracked}
        late_assignment.assign_nodes(self.world, state)

    @changes_fleet
    def set_kinds(self, cluster, kinds, by_node):
        state, kinds = known(self.world.clusters, cluster), kinds and frozenset(kinds)
        by_node = {node: each and frozenset(each) for node, each in by_node.items()}
        by_node = {node: each for node, each in by_node.items() if each != kinds}
        if (kinds, by_node) == (state.hardware.kinds, state.hardware.by_node):
            return UNCHANGED
        state.hardware = Hardware(state.hardware.cluster, kinds, by_node)
        return None

    def _cluster_state(self, cluster, node):
        state = known(self.world.clusters, cluster)
        if node is not None:
            known(state.hardware.tracked, node)
        return state

    @changes_fleet
    def remove_cluster(self, name):
        world = self.world
        known(world.clusters, name)
        if world.on_cluster(name) or any(finalizer.cluster == name for finalizer in world.finalizers):
            raise Conflict(name)
        del world.clusters[name]
        lifecycle.expire_on(world, name)
        world.workers = {id: worker for id, worker in world.workers.items() if worker.cluster != name}

    @changes_fleet
    def set_health(self, cluster, healthy, *, node=None):
        state = self._cluster_state(cluster, node)
        if healthy == (state.healthy if node is None else node not in state.unhealthy_nodes):
            return UNCHANGED
        if node is None:
            state.healthy = healthy
        else:
            state.unhealthy_nodes = (
                state.unhealthy_nodes - {node} if healthy else state.unhealthy_nodes | {node}
            )
        return None

    @changes_fleet
    def set_external_usage(self, cluster, resources, *, node=None):
        state = self._cluster_state(cluster, node)
        if node is None:
            state.external = resources
        else:
            state.node_external[node] = resources

    @changes_fleet
    def connect_worker(self, id, cluster, slots, *, node=None):
        world = self.world
        for other in world.free_slots(self._cluster_state(cluster, node)).keys() - {id}:
            if (world.workers[other].node is None) != (node is None) or (
                node and world.workers[other].node == node
            ):
                raise Conflict(id)
        if id in world.workers and (world.workers[id].cluster, world.workers[id].node) != (cluster, node):
            if world.on_worker(id):
                raise Conflict(id)
            del world.workers[id]
        world.workers[id] = Worker(cluster, slots, node)

    @changes_fleet
    def disconnect_worker(self, id):
        worker = self.world.workers.get(id)
        if worker is None or not worker.connected:
            return False
        worker.connected = False
        self.world.forget_idle_workers()
        return True
