"""Whether only parents hold what an action lacks."""

from reference.amounts import Amounts, least, total
from reference.state import budget_charge, room_charge


def parents(world):
    return {a.parent for a in world.unfinished}.intersection(world.in_flight())


def others(world):
    """All that vecsched placed but parents and the pools that run them."""
    waiting = parents(world)
    pools = {parent.pool for parent in waiting}
    actions = [action for action in world.in_flight() if action not in waiting]
    return actions + [r for r in world.replicas if r.pool not in pools] + world.leases_out() + world.claimed


def stuck(gate):
    world = gate.world
    if not parents(world):
        return False
    gone = others(world)
    budget = [world.budget_left(gate.queue, gone)]
    return not any(gate.passes(site, budget, [world.free_room(site, gone)]) for site in gate.usable())


def _freed(now, empty, charges):
    """`now`, with all there is of each resource of which `charges` hold any."""
    return Amounts({**now, **{name: empty[name] for name, n in total(charges).items() if n}}, now.rest)


def only_parents_hold_it(gate):
    world, queue = gate.world, gate.queue
    everything, rest = world.in_flight() + world.replicas + world.leases_out() + world.claimed, others(world)
    budget = least(
        _freed(
            world.left_of(owner),
            world.left_of(owner, everything),
            [budget_charge([owner], h) for h in world.charged_to(owner) if h in rest],
        )
        for owner in world.owners(queue)
    )
    when_empty = when_freed = False
    for site in gate.usable():
        empty = world.free_room(site, everything)
        charges = [room_charge(world, holder) for holder in rest if holder.cluster == site.name]
        when_empty |= gate.passes(site, [world.whole_budget(queue)], [Amounts(empty, empty.rest)])
        when_freed |= gate.passes(site, [budget], [_freed(world.free_room(site), empty, charges)])
    return when_empty and not when_freed


def parents_fragment_it(gate):
    world = gate.world
    everything, whole = (
        world.in_flight() + world.replicas + world.leases_out(),
        [world.whole_budget(gate.queue)],
    )
    return stuck(gate) and any(gate.passes(s, whole, [world.free_room(s, everything)]) for s in gate.usable())


def deadlocked(gates, reason):
    """Whether `deadlock` replaces a reason. A warm action has a gate for each way in."""
    world, action = gates[0].world, gates[0].action
    if not (waiting := parents(world)):
        return False
    if reason in ("action_concurrency", "queue_resources", "worker_slots", "cluster_capacity"):
        return all(map(only_parents_hold_it, gates))
    if reason == "fragmented":
        return parents_fragment_it(gates[0])
    holders = {
        "run_concurrency": world.in_flight(queue=action.queue),
        "per_run_concurrency": world.in_flight(queue=action.queue, run=action.run),
        "environment_full": [a for pool in world.pools_for(action) for a in world.in_flight(pool=pool)],
    }.get(reason)
    return bool(holders) and waiting.issuperset(holders)
