"""The calls that change the fleet."""

from reference.admission import refill
from reference.hardware import Hardware
from reference.things import Account, Line, Site, Worker
from vecsched.model import Conflict, InvalidInput


def known(table, name):
    if name not in table:
        raise InvalidInput(f"{name} is unknown")
    return table[name]


class Settings:
    def __init__(self, world):
        self.world = world

    def set_tenant(self, tenant):
        account = self.world.accounts.setdefault(tenant.name, Account(tenant))
        refill(account, self.world.now)
        account.tenant = tenant
        refill(account, self.world.now)

    def remove_tenant(self, name):
        if self.world.queues_of(known(self.world.accounts, name).tenant):
            raise Conflict(name)
        del self.world.accounts[name]

    def set_queue(self, queue):
        line = self.world.lines.get(queue.name)
        for name in queue.clusters or ():
            if not (line and name in (line.queue.clusters or ())):
                known(self.world.sites, name)
        if queue.tenant is not None:
            known(self.world.accounts, queue.tenant)
        self.world.lines.setdefault(queue.name, Line(queue)).queue = queue

    def remove_queue(self, name):
        world, line = self.world, known(self.world.lines, name)
        has_actions = any(name in (action.queue, action.next_queue) for action in world.unfinished)
        if has_actions or line.open_runs or world.charged_to(line.queue):
            raise Conflict(name)
        del self.world.lines[name]

    def drain(self, queue):
        known(self.world.lines, queue).draining = True

    def resume(self, queue):
        known(self.world.lines, queue).draining = False

    def set_cluster(self, cluster):
        hardware = Hardware(cluster)
        site = self.world.sites.setdefault(cluster.name, Site(cluster.name, hardware))
        if hardware.tracks and not site.hardware.tracks and self.world.on_cluster(site.name):
            raise Conflict(site.name)
        site.hardware = hardware
        site.sick &= hardware.tracked.keys()
        site.node_external = {node: r for node, r in site.node_external.items() if node in hardware.tracked}

    def _site(self, cluster, node):
        site = known(self.world.sites, cluster)
        if node is not None:
            known(site.hardware.tracked, node)
        return site

    def remove_cluster(self, name):
        world = self.world
        known(world.sites, name)
        if world.on_cluster(name) or any(lease.cluster == name for lease in world.leases):
            raise Conflict(name)
        del world.sites[name]
        world.claims = [claim for claim in world.claims if claim.cluster != name]
        world.workers = {id: worker for id, worker in world.workers.items() if worker.cluster != name}

    def set_health(self, cluster, healthy, *, node=None):
        site = self._site(cluster, node)
        if node is None:
            site.healthy = healthy
        else:
            site.sick = site.sick - {node} if healthy else site.sick | {node}

    def set_external_usage(self, cluster, resources, *, node=None):
        site = self._site(cluster, node)
        if node is None:
            site.external = resources
        else:
            site.node_external[node] = resources

    def connect_worker(self, id, cluster, slots, *, node=None):
        world = self.world
        for other in world.free_slots(self._site(cluster, node)).keys() - {id}:
            if (world.workers[other].node is None) != (node is None) or (
                node and world.workers[other].node == node
            ):
                raise Conflict(id)
        if id in world.workers and (world.workers[id].cluster, world.workers[id].node) != (cluster, node):
            if world.on_worker(id):
                raise Conflict(id)
            del world.workers[id]
        world.workers[id] = Worker(cluster, slots, node)

    def disconnect_worker(self, id):
        worker = self.world.workers.get(id)
        if worker is None or not worker.connected:
            return False
        worker.connected = False
        self.world.forget_idle_workers()
        return True
