"""Changing the size of an attempt in flight."""

import copy
from collections import Counter
from itertools import zip_longest
from math import inf

import attrs

from reference import lending, shares
from reference.amounts import PLENTY, Amounts, Way, assignments_of, gpus_of, node_and_name, stated
from reference.gate import Gate, choosing_order, forced_models, model_choices, most_free_first
from reference.nodes import Packer
from reference.reservations import Ends
from vecsched.model import Demand, InvalidInput, PodSet, Resources


class GrowthPacker(Packer):
    """Uses only the nodes in `crowding`, and the least crowded first."""

    crowding = None

    def rank(self, node, pods):
        return (self.crowding[node], *super().rank(node, pods)) if node in self.crowding else None

    def pods_that_fit(self, node, pods):
        return super().pods_that_fit(node, pods) if node in self.crowding else 0


class GrowthGate(Gate):
    """The gate for what an attempt adds to one pod set. The attempt has its slot already."""

    def __init__(self, world, action, demand, is_in_place, crowding):
        super().__init__(world, action)
        self.demand, self.mode, self.is_in_place, self.crowding = demand, "enforce", is_in_place, crowding

    def capacity_need(self, models):
        need = super().capacity_need(models)
        slots = [key for key in need if node_and_name(key)[1] == "slot"] if self.is_in_place else ["slot"]
        return Amounts({key: amount for key, amount in need.items() if key not in slots})

    def quota_need(self, models):
        return Amounts({**super().quota_need(models), "action": 0})

    def packer(self, cluster, capacities):
        if self.crowding is None or capacities[0].scene.kind != "now":
            return super().packer(cluster, capacities)
        packer = GrowthPacker(self.world, cluster, self.demand, capacities, self.kind)
        packer.crowding = self.crowding
        return packer

    def beside_lenders(self, cluster, way, capacities):
        scene = capacities[0].scene
        if self.is_in_place or (self.crowding is not None and scene.kind == "now"):
            return None if lending.broken_up(self, cluster, way, scene) else way
        return super().beside_lenders(cluster, way, capacities)

    def in_place(self, cluster, way, quotas, capacities):
        """Return `way` if the pods' own nodes have room for what they add, or else None."""
        packer = Packer(self.world, cluster, self.demand, capacities, self.kind)
        for node, _ in way.assignments:
            if node not in cluster.hardware.tracked or not self.world.in_service(cluster, node):
                return None
            if packer.nodes[node] not in packer.hardware.carrying(self.demand.pod_sets[0]):
                return None
        fits = all(quota.covers(self.quota_need(way)) for quota in quotas)
        fits = fits and all(capacity.covers(self.capacity_need(way)) for capacity in capacities)
        if not fits or lending.not_lent(self, cluster, tuple(way), capacities[0].scene):
            return None
        return self.beside_lenders(cluster, way, capacities) if way.assignments else way


def _combined(had, has, combine):
    before = stated(had)
    amounts = {name: combine(before.get(name, 0), amount) for name, amount in stated(has).items()}
    gpus, models = amounts.get("gpu", 0), "|".join(has.gpu_models)
    custom = {name[7:]: amount for name, amount in amounts.items() if name.startswith("custom:")}
    sizes = f"{amounts.get('cpu', 0)}m", amounts.get("memory"), amounts.get("disk")
    return Resources(*sizes, f"{models}:{gpus}" if models and gpus else gpus, custom)


def _pairs(old, new):
    for before, after in zip_longest(old.pod_sets, new.pod_sets):
        yield before or attrs.evolve(after, count=0), after or attrs.evolve(before, count=0)


def _staying(old, new, remove):
    """Return the numbers of the pods that each pod set keeps, or raise if the change is not allowed."""
    if old.within != new.within or any(pod >= old.pod_count for pod in remove):
        raise InvalidInput("resize")
    numbers, staying = iter(range(old.pod_count)), []
    for before, after in _pairs(old, new):
        own = [next(numbers) for _ in range(before.count)]
        staying.append([pod for pod in own if pod not in remove][: after.count])
        had, has = before.resources, after.resources
        if (
            attrs.evolve(before, count=after.count, resources=has) != after
            or (gpus_of(before) and has.gpus and had.gpu_models != has.gpu_models)
            or (staying[-1] and has.gpus and not had.gpus)
        ):
            raise InvalidInput("resize")
    return staying


def _crowding(cluster, demand, index, nodes):
    """Return the nodes that a set's next pods may use beside the others, with how crowded each is."""
    pods, tracked = demand.pod_sets[index], cluster.hardware.tracked
    if not (cluster.hardware.tracks and any(nodes) and (demand.within or pods.within or pods.spread_by)):
        return None
    own = [tracked[node].labels for node in nodes[index] if node in tracked]
    every = [tracked[node].labels for each in nodes for node in each if node in tracked]
    spread, crowding = Counter(labels.get(pods.spread_by) for labels in own), {}
    for node, group in tracked.items():
        bonds = [(demand.within, every), (pods.within, own)]
        if all(
            group.labels.get(label) == firsts[0].get(label) for label, firsts in bonds if label and firsts
        ):
            beside = spread[group.labels.get(pods.spread_by)] if pods.spread_by else 0
            if (not pods.spread_by or pods.spread_by in group.labels) and beside < (pods.spread_limit or inf):
                crowding[node] = beside
    return crowding


def _steps(old, new, staying, has_nodes):
    """Yield the pod set, the added demand and whether it is in place, for each step of growth."""
    for index, (before, after) in enumerate(_pairs(old, new)):
        more = _combined(before.resources, after.resources, lambda had, has: max(has - had, 0))
        if staying[index] and any(stated(more).values()):
            pods = PodSet(len(staying[index]), more, selector=after.selector, tolerates=after.tolerates)
            yield index, Demand(pods), True
    order = choosing_order(new)
    for index in [*order, *(index for index in range(len(new.pod_sets)) if index not in order)]:
        pods, kept = new.pod_sets[index], len(staying[index])
        if kept and has_nodes and pods.spread_by:
            one = attrs.evolve(pods, count=1, spread_by=None, spread_limit=None)
            yield from [(index, Demand(one, within=new.within), False)] * (pods.count - kept)
        elif pods.count > kept:
            yield index, Demand(attrs.evolve(pods, count=pods.count - kept), within=new.within), False


def _models_to_try(world, action, cluster, demand, index, fixed):
    hardware, pods = cluster.hardware.running(action.kind), demand.pod_sets[index]
    if next(model_choices(demand, hardware, Amounts()), None) is None:
        return []
    if not gpus_of(pods):
        return [None]
    models = most_free_first(hardware.models(pods), world.available(cluster))
    return [model for model in models if hardware.has_nodes_for(pods, model) and fixed in (None, model)]


def _grow(world, reservations, action, demand, steps, models, nodes):
    """Tell whether every step fits, and add the steps' models and nodes to those of the pod sets."""
    cluster, limit = world.clusters[action.cluster], action.options.max_runtime
    end = Ends(*[inf if limit is None else action.placed_at + limit] * 2)
    binding, priority = copy.copy(reservations), world.queue_of(action).priority
    binding.made = [each for each in reservations.made if world.queue_of(each.head).priority >= priority]
    for index, added, is_in_place in steps:
        crowding = None if is_in_place else _crowding(cluster, demand, index, nodes)
        for model in _models_to_try(world, action, cluster, demand, index, models[index]):
            chosen = (model if gpus_of(added.pod_sets[0]) else None,)
            gate = GrowthGate(world, action, added, is_in_place, crowding).only(chosen)
            if (limits := binding.limits_on(gate, cluster, end)) is None:
                return False
            own = Way(chosen, [(node, 0) for node in nodes[index]])
            way = gate.in_place(cluster, own, *limits) if is_in_place else gate.way(cluster, *limits)
            if way is not None:
                break
        else:
            return False
        reservations.shrink(gate, cluster, way, end)
        world.charged_nominations.append(Growth(action.queue, cluster.name, added, way))
        world.fired["grows in place" if is_in_place else "grows"] += 1
        world.fired["grows beside its other pods"] += crowding is not None
        models[index] = model
        nodes[index] += [] if is_in_place else [node for node, _ in assignments_of(way)]
    return True


@attrs.define(eq=False)
class Growth:
    """A step that has passed, which is a consumer until the resize is decided."""

    queue: str
    cluster: str
    charged: Demand
    models: tuple


def _charge(action, demand, models, nodes):
    sets = list(enumerate(demand.pod_sets))
    assignments = [(node, index) for index, _ in sets for node in nodes[index]]
    action.charged = demand
    action.models = Way([models[index] if gpus_of(pods) else None for index, pods in sets], assignments)


def _lift_unreserved_nodes(reservation):
    """A spare also lists the nodes that are not reserved, where a resize may since have freed more."""
    for cluster, spare in reservation.spare_capacity.items():
        reserved = {None, *reservation.nodes.get(cluster, ())}
        lifted = {key: PLENTY for key in spare if node_and_name(key)[0] not in reserved}
        reservation.spare_capacity[cluster] = Amounts({**spare, **lifted}, spare.rest, spare.scene)


def _passes(world, tick, action, demand, kept, steps, models, nodes):
    reservations = copy.copy(tick.reservations)
    reservations.unbound = () if world.gate == "enforce" else [action]
    for reservation in reservations.made:
        _lift_unreserved_nodes(reservation)
    spares = [(each, each.spare_quota, dict(each.spare_capacity)) for each in reservations.made]
    before, world.charged_nominations = (action.charged, action.models), list(world.nominations)
    _charge(action, kept, models, nodes)
    has_passed = _grow(world, reservations, action, demand, steps, models, nodes)
    (action.charged, action.models), world.charged_nominations = before, []
    for reservation, quota, capacities in [] if has_passed else spares:
        reservation.spare_quota, reservation.spare_capacity = quota, capacities
    return has_passed


def resize(world, tick, action, demand, remove):
    """`tick` is the last one, whose reservations bind growth."""
    old, cluster = action.demand, world.clusters[action.cluster]
    if demand == old and not remove:
        return True
    staying = _staying(old, demand, remove)
    had = [node for node, _ in assignments_of(action.models)]
    nodes = [[had[pod] for pod in pods] if had else [] for pods in staying]
    models = [*action.models, *[None] * (len(staying) - len(action.models))]
    if steps := list(_steps(old, demand, staying, bool(had))):
        if action.state == "stopping" or not cluster.healthy:
            return False
        if cluster not in world.routes(world.queue_of(action)):
            return False
        shared = [
            attrs.evolve(after, count=len(pods), resources=_combined(before.resources, after.resources, min))
            for (before, after), pods in zip(_pairs(old, demand), staying, strict=True)
        ]
        grown = list(models)
        if world.gate != "off" and _passes(world, tick, action, demand, Demand(*shared), steps, grown, nodes):
            models = grown
        elif world.gate == "enforce":
            world.fired["growth is refused"] += 1
            world.fired["growth is refused beside a reservation"] += bool(tick.reservations.made)
            return False
        else:
            hardware, available = cluster.hardware.running(action.kind), world.available(cluster)
            for index in choosing_order(demand):
                alone = Demand(demand.pod_sets[index])
                suited = _models_to_try(world, action, cluster, demand, index, None)
                models[index] = models[index] or (suited or forced_models(alone, hardware, available))[0]
            nodes = [[] for _ in nodes]
    if sum(map(len, nodes)) != demand.pod_count:
        nodes = [[] for _ in nodes]
    world.fired["gives back a pod that is not its last"] += bool(had and remove)
    _charge(action, demand, models, nodes)
    next_demand = action.next_demand or old
    action.demand, action.next_demand = demand, None if next_demand == demand else next_demand
    action.placed_demand = action.placed_demand or old
    world.have_evicted.clear()
    shares.record_for_queue(world, action.queue)
    return True
