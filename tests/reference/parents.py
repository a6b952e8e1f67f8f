"""Deadlock: whether what an action lacks is all in use by parents, which wait for their children."""

from reference.amounts import Amounts, least, total
from reference.state import capacity_charge, quota_charge


def parents(world):
    return {a.parent for a in world.unfinished}.intersection(world.in_flight())


def others(world):
    """Return every consumer except the parents and the pools that run them."""
    waiting = parents(world)
    pools = {parent.pool for parent in waiting}
    actions = [action for action in world.in_flight() if action not in waiting]
    return (
        actions
        + [r for r in world.replicas if r.pool not in pools]
        + world.finalizers_out()
        + world.charged_nominations
    )


def stuck(gate, clusters=None):
    """Tell whether an action would fit nowhere even if everything but the parents had ended."""
    world = gate.world
    if not parents(world):
        return False
    gone = others(world)
    quota = [world.quota_remaining(gate.queue, gone)]
    return not any(
        gate.fits(cluster, quota, [world.available(cluster, gone)]) for cluster in clusters or gate.usable()
    )


def _freed(now, empty, charges):
    """Return `now`, with each resource that `charges` use at all raised to its amount in `empty`."""
    return Amounts({**now, **{name: empty[name] for name, n in total(charges).items() if n}}, now.rest)


def only_parents_use_it(gate):
    world, queue = gate.world, gate.queue
    everything, rest = (
        world.in_flight() + world.replicas + world.finalizers_out() + world.charged_nominations,
        others(world),
    )
    quota = least(
        _freed(
            world.remaining_of(owner),
            world.remaining_of(owner, everything),
            [quota_charge([owner], h) for h in world.charged_to(owner) if h in rest],
        )
        for owner in world.owners(queue)
    )
    when_empty = when_freed = False
    for cluster in gate.usable():
        empty = world.available(cluster, everything)
        charges = [capacity_charge(world, consumer) for consumer in rest if consumer.cluster == cluster.name]
        when_empty |= gate.fits(cluster, [world.full_quota(queue)], [Amounts(empty, empty.rest)])
        when_freed |= gate.fits(cluster, [quota], [_freed(world.available(cluster), empty, charges)])
    return when_empty and not when_freed


def parents_fragment_it(gate):
    world = gate.world
    everything, full_quota = (
        world.in_flight() + world.replicas + world.finalizers_out(),
        [world.full_quota(gate.queue)],
    )
    return stuck(gate) and any(
        gate.fits(s, full_quota, [world.available(s, everything)]) for s in gate.usable()
    )


def deadlocked(gates, reason):
    """Tell whether `deadlock` replaces a reason. A warm action has one gate for each pool it could enter."""
    world, action = gates[0].world, gates[0].action
    if not (waiting := parents(world)):
        return False
    if reason in ("action_concurrency", "queue_resources", "worker_slots", "cluster_capacity"):
        return all(map(only_parents_use_it, gates))
    if reason == "fragmented":
        return parents_fragment_it(gates[0])
    consumers = {
        "run_concurrency": world.in_flight(queue=action.queue),
        "per_run_concurrency": world.in_flight(queue=action.queue, run=action.run),
        "environment_full": [a for pool in world.pools_for(action) for a in world.in_flight(pool=pool)],
    }.get(reason)
    return bool(consumers) and waiting.issuperset(consumers)
