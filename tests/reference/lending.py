"""The capacity that is kept idle for queues that do not lend their guarantees."""

from collections import Counter

from reference.amounts import PLENTY, Amounts, Scene, assignments_of, on_node, on_nodes, total
from reference.guarantees import guarantee, takes, unused_guarantee
from vecsched.model.accelerators import allows


def _evictable(gate, clusters, name, need):
    """Return what preemptible work would use beyond its queues' guarantees once the action started."""
    world, amount = gate.world, 0
    for queue in [queue_state.queue for queue_state in world.queue_states.values()]:
        flying = [
            a
            for cluster in clusters
            if cluster.healthy
            for a in world.in_flight(queue=queue.name, cluster=cluster.name)
        ]
        preemptible = sum(
            takes(name, a.charged, a.models)
            for a in flying
            if a.options.preemptible and a.state != "stopping"
        )
        used = sum(takes(name, h.charged, h.models) for h in world.charged_to(queue)) + need * (
            queue is gate.queue
        )
        amount += min(preemptible, max(used - _idle(world, queue, Scene("built"))[name], 0))
    return amount


def _kept(world, queue, clusters, scene):
    """Return the idle part of a queue's guarantee, with no more GPUs than its clusters have of the model."""
    idle = _idle(world, queue, scene)
    for name in [name for name in idle if name.startswith("cap:")]:
        idle["gpu"] = min(idle["gpu"], _total_available(world, clusters, name, scene))
    return idle


def _idle(world, queue, scene):
    """Return the part of a queue's guarantee that it does not use in a scene."""
    unused = (
        guarantee(queue) if scene.kind in ("built", "empty") else unused_guarantee(world, queue, scene.gone)
    )
    gpus = total({"gpu": n} for name, n in unused.items() if name.startswith("cap:"))
    return Amounts(unused | gpus).at_least_zero()


def _own_idle(gate, scene):
    """Return what an action may take by its own queue's guarantee, whatever others do not lend."""
    return Amounts() if gate.is_borrower else _idle(gate.world, gate.queue, scene)


def _available(world, cluster, scene):
    is_empty = scene.kind in ("built", "empty")
    return world.available_when_empty(cluster) if is_empty else world.available(cluster, scene.gone)


def _healthy(clusters, scene):
    return [cluster for cluster in clusters if cluster.healthy or scene.kind == "built"]


def _total_available(world, clusters, name, scene):
    amount = 0
    for cluster in _healthy(clusters, scene):
        available = _available(world, cluster, scene)
        models = [key for key in available if key.startswith("model:") and allows((name[4:],), key[6:])]
        amount += (
            sum(max(min(available[key], available["gpu"]), 0) for key in models)
            if name.startswith("cap:")
            else max(available[name], 0)
        )
        amount += PLENTY * cluster.hardware.unknown
    return amount


def has_lenders(world):
    return bool(_lenders(world))


def _lenders(world):
    queues = [queue_state.queue for queue_state in world.queue_states.values()]
    return [queue for queue in queues if queue.lend != "any" and guarantee(queue) and world.routes(queue)]


def _groups(gate, cluster):
    """Yield each lender's clusters that include this one, and the other lenders that are confined to them."""
    world, lenders = gate.world, _lenders(gate.world)
    for clusters in [world.routes(lender) for lender in lenders if cluster in world.routes(lender)]:
        yield clusters, [q for q in lenders if q is not gate.queue and set(world.routes(q)) <= set(clusters)]


def sharing_a_lender(gate, cluster):
    return {other for clusters, _ in _groups(gate, cluster) for other in clusters}


def _is_preemptible(action):
    return action.options.preemptible and not action.options.environment


def not_lent(gate, cluster, models, scene):
    """Return the resources of which an action would need an idle guarantee that is not lent to it."""
    world, names = gate.world, set()
    for clusters, lenders in _groups(gate, cluster):
        keeping = [queue for queue in lenders if queue.lend == "none" or not _is_preemptible(gate.action)]
        recoverable = total(_kept(world, q, clusters, scene) for q in keeping if q.lend == "preemptible")
        for name, kept in total(_kept(world, queue, clusters, scene) for queue in keeping).items():
            need, available = takes(name, gate.demand, models), _total_available(world, clusters, name, scene)
            if scene.kind.startswith("now"):
                available += min(recoverable[name], _evictable(gate, clusters, name, need))
            if kept and need > max(available - kept, _own_idle(gate, scene)[name]):
                names.add(name)
    return names


def _pieces(idle, resource, sizes):
    """Cut an idle guarantee into one piece of the largest node's size, then whole nodes, and a remainder."""
    largest, counts = max(sizes), Counter(sizes)
    usual = largest if resource == "gpu" else max(counts, key=lambda size: (size * counts[size], size))
    whole, remainder = divmod(max(idle - largest, 0), usual)
    return [min(idle, largest), *[usual] * whole, remainder]


def _usable(amounts, pieces):
    """Return how much of some pieces finds a place on nodes."""
    amounts, usable = [0, *amounts], 0
    for piece in sorted(pieces, reverse=True):
        amounts.sort()
        if piece <= amounts[-1]:
            amounts[-1] -= piece
            usable += piece
    return usable


def _breaks_up(gate, place, clusters, lenders, name, scene, counts_preemptible):
    """Tell whether the pods would lower the usable part of the lenders' guarantees of one resource."""
    world, resource = gate.world, "gpu" if name.startswith("cap:") else name
    before, after, sizes = [], [], []
    for cluster in _healthy(clusters, scene):
        available = _available(world, cluster, scene)
        taken = on_nodes(gate.demand, assignments_of(place[1]) if cluster is place[0] else ())
        evictable = total(
            on_nodes(action.charged, assignments_of(action.models))
            for action in world.in_flight(cluster=cluster.name)
            if _is_preemptible(action) and counts_preemptible and scene.kind.startswith("now")
        )
        for node, nodes in cluster.hardware.tracked.items():
            if resource != name and not (nodes.model and allows((name[4:],), nodes.model)):
                continue
            sizes.append(nodes.each[resource])
            if scene.kind == "built" or world.in_service(cluster, node):
                key = on_node(node, resource)
                before.append(available[key] + evictable[key])
                after.append(before[-1] - taken[key])
    if not 0 < max(sizes, default=0) < PLENTY:
        return False
    pieces = [size for q in lenders for size in _pieces(_idle(world, q, scene)[name], resource, sizes)]
    return _usable(after, pieces) < _usable(before, pieces)


def leaves_usable(gate, cluster, way, scene):
    return not broken_up(gate, cluster, way, scene)


def broken_up(gate, cluster, way, scene):
    """Return the resources that an action's pods would leave in pieces that their owners cannot use."""
    world, resources = gate.world, set()
    for clusters, lenders in _groups(gate, cluster):
        for name in {name for lender in lenders for name in guarantee(lender)}:
            resource = "gpu" if name.startswith("cap:") else name
            if takes(name, gate.demand, way) <= _own_idle(gate, scene)[name]:
                continue
            if any(each.hardware.capacity[resource] and not each.hardware.tracks for each in clusters):
                continue
            owners = [q for q in lenders if name in guarantee(q) and _idle(world, q, scene)[name]]
            keepers = [queue for queue in owners if queue.lend == "none"]
            checks = [(keepers, False)]
            if owners != keepers and not _is_preemptible(gate.action):
                checks.append((owners, True))
            if any(_breaks_up(gate, (cluster, way), clusters, qs, name, scene, p) for qs, p in checks):
                world.fired["what is not lent would be broken up"] += 1
                resources.add(resource)
    fixed = [name for name in ("cpu", "memory", "disk", "gpu") if name in resources]
    return fixed + sorted(resources.difference(fixed))
