"""Guarantees, and what is kept idle for them."""

from reference.amounts import PLENTY, Amounts, Scene, by_model, gpus_of, stated, total
from vecsched.model.accelerators import allows


def guarantee(queue):
    """By name. That of a model is `cap:MODEL`."""
    named = stated(queue.guaranteed)
    if named and queue.guaranteed.gpu_models:
        named[f"cap:{queue.guaranteed.gpu_models[0]}"] = named.pop("gpu")
    return named


def takes(name, demand, models):
    if name.startswith("cap:"):
        return sum(count for model, count in by_model(demand, models).items() if allows((name[4:],), model))
    return stated(demand.total).get(name, 0)


def left(world, queue, gone=()):
    """How much of each guaranteed resource a queue has not used. It is negative while it borrows."""
    holders = [holder for holder in world.charged_to(queue) if holder not in gone]
    return {n: g - sum(takes(n, h.charged, h.models) for h in holders) for n, g in guarantee(queue).items()}


def is_below(world, queue):
    named = guarantee(queue)
    return bool(named) and all(n > 0 or n == named[name] == 0 for name, n in left(world, queue).items())


def is_within(world, queue, gone):
    return bool(guarantee(queue)) and min(left(world, queue, gone).values()) >= 0


def would_be_within(world, queue, demand):
    need = Amounts(stated(demand.total))
    return bool(guarantee(queue)) and all(
        need["gpu" if name.startswith("cap:") else name] <= n for name, n in left(world, queue).items()
    )


def draws_on_guarantee(queue, demand, hardware):
    models = [
        m
        for pods in demand.pod_sets
        if gpus_of(pods)
        for m in hardware.models(pods)
        if hardware.holds(pods, m)
    ]
    return any(
        any(allows((name[4:],), model) for model in models)
        if name.startswith("cap:")
        else takes(name, demand, ())
        for name in guarantee(queue)
    )


def _evictable(gate, sites, name, need):
    """What preemptible work holds beyond its queues' guarantees, once the action has started."""
    world, amount = gate.world, 0
    for queue in [line.queue for line in world.lines.values()]:
        flying = [
            a for site in sites if site.healthy for a in world.in_flight(queue=queue.name, cluster=site.name)
        ]
        held = sum(
            takes(name, a.charged, a.models)
            for a in flying
            if a.request.preemptible and a.state != "stopping"
        )
        used = sum(takes(name, h.charged, h.models) for h in world.charged_to(queue)) + need * (
            queue is gate.queue
        )
        amount += min(held, max(used - _idle(world, queue, Scene("built"))[name], 0))
    return amount


def _kept(world, queue, sites, scene):
    idle = _idle(world, queue, scene)
    for name in [name for name in idle if name.startswith("cap:")]:
        idle["gpu"] = min(idle["gpu"], _room(world, sites, name, scene))
    return idle


def _idle(world, queue, scene):
    unused = guarantee(queue) if scene.kind in ("built", "empty") else left(world, queue, scene.gone)
    gpus = total({"gpu": n} for name, n in unused.items() if name.startswith("cap:"))
    return Amounts(unused | gpus).at_least_zero()


def _room(world, sites, name, scene):
    amount = 0
    for site in [site for site in sites if site.healthy or scene.kind == "built"]:
        room = (
            world.empty_room(site) if scene.kind in ("built", "empty") else world.free_room(site, scene.gone)
        )
        models = [key for key in room if key.startswith("model:") and allows((name[4:],), key[6:])]
        amount += (
            sum(max(min(room[key], room["gpu"]), 0) for key in models)
            if name.startswith("cap:")
            else max(room[name], 0)
        )
        amount += PLENTY * site.hardware.unknown
    return amount


def is_lent(gate, site, models, scene):
    """Whether the queues that keep their guarantees idle leave an action what it needs."""
    world = gate.world
    lenders = [
        line.queue for line in world.lines.values() if line.queue.lend != "any" and guarantee(line.queue)
    ]
    preemptible = gate.action.request.preemptible and not gate.action.request.environment
    keeping = [q for q in lenders if q is not gate.queue and (q.lend == "none" or not preemptible)]
    for sites in [world.routes(lender) for lender in lenders if site in world.routes(lender)]:
        confined = [q for q in keeping if world.routes(q) and set(world.routes(q)) <= set(sites)]
        recoverable = total(_kept(world, q, sites, scene) for q in confined if q.lend == "preemptible")
        for name, kept in total(_kept(world, queue, sites, scene) for queue in confined).items():
            need, room = takes(name, gate.demand, models), _room(world, sites, name, scene)
            if scene.kind.startswith("now"):
                room += min(recoverable[name], _evictable(gate, sites, name, need))
            if kept and need > max(room - kept, _idle(world, gate.queue, scene)[name]):
                return False
    return True
