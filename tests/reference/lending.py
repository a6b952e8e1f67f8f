"""Guarantees, and the capacity that is kept idle for queues that do not lend them."""

from reference.amounts import PLENTY, Amounts, Scene, by_model, gpus_of, stated, total
from vecsched.model.accelerators import allows


def guarantee(queue):
    """Return a queue's guarantee by resource name. A guarantee of one GPU model is named `cap:MODEL`."""
    named = stated(queue.guaranteed)
    if named and queue.guaranteed.gpu_models:
        named[f"cap:{queue.guaranteed.gpu_models[0]}"] = named.pop("gpu")
    return named


def takes(name, demand, models):
    """Return how much a demand counts against the guarantee of one resource."""
    if name.startswith("cap:"):
        return sum(count for model, count in by_model(demand, models).items() if allows((name[4:],), model))
    return stated(demand.total).get(name, 0)


def unused_guarantee(world, queue, gone=()):
    """How much of each guaranteed resource a queue has not used. It is negative while it borrows."""
    consumers = [consumer for consumer in world.charged_to(queue) if consumer not in gone]
    return {n: g - sum(takes(n, h.charged, h.models) for h in consumers) for n, g in guarantee(queue).items()}


def is_below(world, queue):
    named = guarantee(queue)
    return bool(named) and all(
        n > 0 or n == named[name] == 0 for name, n in unused_guarantee(world, queue).items()
    )


def is_within(world, queue, gone):
    return bool(guarantee(queue)) and min(unused_guarantee(world, queue, gone).values()) >= 0


def would_be_within(world, queue, demand):
    need = Amounts(stated(demand.total))
    return bool(guarantee(queue)) and all(
        need["gpu" if name.startswith("cap:") else name] <= n
        for name, n in unused_guarantee(world, queue).items()
    )


def draws_on_guarantee(queue, demand, hardware):
    """Tell whether a demand could use, on this hardware, anything that its queue is guaranteed."""
    models = [
        m
        for pods in demand.pod_sets
        if gpus_of(pods)
        for m in hardware.models(pods)
        if hardware.has_nodes_for(pods, m)
    ]
    return any(
        any(allows((name[4:],), model) for model in models)
        if name.startswith("cap:")
        else takes(name, demand, ())
        for name in guarantee(queue)
    )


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


def _total_available(world, clusters, name, scene):
    amount = 0
    for cluster in [cluster for cluster in clusters if cluster.healthy or scene.kind == "built"]:
        available = (
            world.available_when_empty(cluster)
            if scene.kind in ("built", "empty")
            else world.available(cluster, scene.gone)
        )
        models = [key for key in available if key.startswith("model:") and allows((name[4:],), key[6:])]
        amount += (
            sum(max(min(available[key], available["gpu"]), 0) for key in models)
            if name.startswith("cap:")
            else max(available[name], 0)
        )
        amount += PLENTY * cluster.hardware.unknown
    return amount


def is_lent(gate, cluster, models, scene):
    """Tell whether an action fits beside the idle guarantees that other queues do not lend to it."""
    world = gate.world
    lenders = [
        queue_state.queue
        for queue_state in world.queue_states.values()
        if queue_state.queue.lend != "any" and guarantee(queue_state.queue)
    ]
    preemptible = gate.action.options.preemptible and not gate.action.options.environment
    keeping = [q for q in lenders if q is not gate.queue and (q.lend == "none" or not preemptible)]
    for clusters in [world.routes(lender) for lender in lenders if cluster in world.routes(lender)]:
        confined = [q for q in keeping if world.routes(q) and set(world.routes(q)) <= set(clusters)]
        recoverable = total(_kept(world, q, clusters, scene) for q in confined if q.lend == "preemptible")
        for name, kept in total(_kept(world, queue, clusters, scene) for queue in confined).items():
            need, available = takes(name, gate.demand, models), _total_available(world, clusters, name, scene)
            if scene.kind.startswith("now"):
                available += min(recoverable[name], _evictable(gate, clusters, name, need))
            if kept and need > max(available - kept, _idle(world, gate.queue, scene)[name]):
                return False
    return True
