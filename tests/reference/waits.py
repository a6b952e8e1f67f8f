"""Why an action is still pending, straight after a tick."""

import copy

from reference.amounts import PLENTY, Amounts, Scene, node_and_name, on_node
from reference.gate import Gate
from reference.parents import deadlocked
from reference.reservations import NEVER, ends_of
from reference.warm import PoolGate, draining_for, entrances


def why(tick, action):
    """Return a pending action's reason, and the set of values that `blocked_by` may have."""
    tick.world.charged_nominations = tick.charged_nominations
    try:
        return _why(tick, action)
    finally:
        tick.world.charged_nominations = []


def _why(tick, action):
    world = tick.world
    if action.deferred:
        return action.deferred, {None, *(each.id for each in action.prerequisites)}
    if action.in_backoff:
        return "backoff", {None}
    if not action.seen:
        return "new", {None}
    if world.nomination_of(action):
        return "preempting", {None}
    if pools := world.pools_for(action):
        gates = entrances(world, action) or [PoolGate(world, action, pools[0])]
        reason, blockers = _why_warm(tick, action, gates[0])
        world.fired[f"warm and {reason}"] += 1
    else:
        gates = [Gate(world, action)]
        reason, blockers = _why_ordinary(tick, action, gates[0])
    if deadlocked(gates, reason):
        world.fired[f"deadlock for {reason}"] += 1
        return "deadlock", {None, *(a.id for a in world.in_flight())}
    return reason, blockers


def _why_warm(tick, action, any_gate):
    world = tick.world
    if reason := any_gate.run_cap():
        return reason, {None}
    remaining = world.quota_remaining(any_gate.queue)
    if remaining["action"] <= 0:
        return "action_concurrency", {None}
    gates = [g for g in entrances(world, action) if _fits_with_a_slot(g, g.pool.cluster)]
    if not gates:
        return "environment_full", {None}
    if not (gates := [gate for gate in gates if gate.fits_now(gate.pool.cluster)]):
        return "worker_slots", {None}
    heads = [head for gate in gates for head in draining_for(tick.reservations, gate)]
    if own := {head.id for head in heads if head.queue == action.queue}:
        return "behind_head", own
    return ("reserved", {head.id for head in heads}) if heads else ("environment_full", {None})


def _why_ordinary(tick, action, gate):
    if reason := gate.skip_reason():
        return reason, {None}
    usable, turn, reservations = gate.usable(), tick.turns[action.queue], tick.reservations
    heads = [each for each in reservations.own(action) if each.head.place < action.place]
    own = next((each for each in heads if not each.is_later), None)
    if own and own.strict and (own.short_of_quota or all(cluster in own.usable for cluster in usable)):
        return "behind_head", {own.head.id}
    if not any(map(gate.fits_now, usable)):
        tick.world.charged_nominations = []
        reason = _refused_by_the_gate(gate, usable)
        tick.world.fired["capacity is kept for a nominee"] += reason is None
        return (
            (reason, {None})
            if reason
            else ("reserved", {nomination.action.id for nomination in tick.charged_nominations})
        )
    if own and not own.strict and action in turn.cut_off:
        return "behind_head", {own.head.id}
    end = NEVER if action in turn.cut_off else ends_of(action, tick.world.now)
    constraints = reservations.constraints(gate, end, honor_shared=False)
    open_clusters = [cluster for cluster in constraints if gate.fits(cluster, *constraints[cluster])]
    if not open_clusters:
        return "would_delay_head" if own and not own.strict else "behind_head", {h.head.id for h in heads}
    binding = [
        reservation for cluster in open_clusters for reservation in reservations.shared_on(gate, cluster, end)
    ]
    tick.world.fired["tenant's quota is reserved"] += not binding
    binding += [reservation for _, reservation in reservations.on_tenants(action)]
    return "reserved", {reservation.head.id for reservation in binding}


def _fits_with_a_slot(gate, cluster):
    remaining = gate.world.quota_remaining(gate.queue)
    capacity = gate.world.available(cluster).less({"slot": -1})
    capacity.update({on_node(node, "slot"): PLENTY for node in cluster.hardware.tracked})
    capacity.scene = Scene("now, slots aside")
    return gate.fits(cluster, [remaining], [capacity])


def _totals_in_service(world, cluster):
    """Return a cluster's free totals, less what is free on nodes that take no work."""
    available = world.available(cluster)
    capacity = Amounts(available, available.rest)
    for key, amount in available.at_least_zero().items():
        node, name = node_and_name(key)
        if (
            node in cluster.hardware.tracked
            and name != "slot"
            and not world.in_service(cluster, node)
            and cluster.hardware.capacity[name] < PLENTY
        ):
            capacity[name] -= amount
            capacity[f"model:{cluster.hardware.tracked[node].model}"] -= amount * (name == "gpu")
    return capacity


def _refused_by_the_gate(gate, usable):
    if gate.short_of_quota():
        return (
            "action_concurrency"
            if gate.world.quota_remaining(gate.queue)["action"] <= 0
            else "queue_resources"
        )
    if any(map(gate.fits_now, usable)):
        return None
    if any(_fits_with_a_slot(gate, cluster) for cluster in usable):
        return "worker_slots"
    ignoring_lenders = copy.copy(gate)
    ignoring_lenders.honors_lenders = False
    if any(map(ignoring_lenders.fits_now, usable)):
        gate.world.fired["capacity is not lent"] += 1
        return "reserved"
    remaining = [gate.world.quota_remaining(gate.queue)]
    scattered = any(
        gate.fits(s, remaining, [_totals_in_service(gate.world, s)]) for s in usable if s.hardware.tracks
    )
    return "fragmented" if scattered else "cluster_capacity"
