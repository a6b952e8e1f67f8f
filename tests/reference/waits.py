"""Why an action is still pending, straight after a tick."""

import copy

from reference.amounts import PLENTY, Amounts, Scene, node_and_name
from reference.gate import Gate
from reference.holds import NEVER, ends_of
from reference.parents import deadlocked
from reference.warm import PoolGate, draining_for, entrances


def why(tick, action):
    """The reason, and the values that `blocked_by` may have."""
    tick.world.claimed = tick.claimed
    try:
        return _why(tick, action)
    finally:
        tick.world.claimed = []


def _why(tick, action):
    world = tick.world
    if action.in_backoff:
        return "backoff", {None}
    if not action.seen:
        return "new", {None}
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
    left = world.budget_left(any_gate.queue)
    if left["action"] <= 0:
        return "action_concurrency", {None}
    gates = [g for g in entrances(world, action) if _passes_with_a_slot(g, g.pool.site)]
    if not gates:
        return "environment_full", {None}
    if not (gates := [gate for gate in gates if gate.passes_now(gate.pool.site)]):
        return "worker_slots", {None}
    heads = [head for gate in gates for head in draining_for(tick.holds, gate)]
    if own := {head.id for head in heads if head.queue == action.queue}:
        return "behind_head", own
    return ("reserved", {head.id for head in heads}) if heads else ("environment_full", {None})


def _why_ordinary(tick, action, gate):
    if reason := gate.passed_over():
        return reason, {None}
    if tick.claim_of(action):
        return "preempting", {None}
    usable, turn, holds = gate.usable(), tick.turns[action.queue], tick.holds
    own = holds.binding(action).get(action.queue)
    if own and action.number <= own.head.number:
        own = None
    if own and own.strict and (own.short_of_budget or all(site in own.usable for site in usable)):
        return "behind_head", {own.head.id}
    if not any(map(gate.passes_now, usable)):
        tick.world.claimed = []
        reason = _refused_by_the_gate(gate, usable)
        tick.world.fired["room is claimed"] += reason is None
        return (reason, {None}) if reason else ("reserved", {claim.action.id for claim in tick.claimed})
    if own and not own.strict and action in turn.cut_off:
        return "behind_head", {own.head.id}
    end = NEVER if action in turn.cut_off else ends_of(action, tick.world.now)
    limits = holds.limits(gate, end, reservations=False)
    open_sites = [site for site in limits if gate.passes(site, *limits[site])]
    if not open_sites:
        return "behind_head" if own.strict else "would_delay_head", {own.head.id}
    binding = [hold for site in open_sites for hold in holds.reservations(gate, site, end)]
    tick.world.fired["tenant's budget is reserved"] += not binding
    return "reserved", {hold.head.id for hold in binding + holds.on_tenant(action)}


def _passes_with_a_slot(gate, site):
    left = gate.world.budget_left(gate.queue)
    room = gate.world.free_room(site).less({"slot": -1})
    room.scene = Scene("now, slots aside")
    return gate.passes(site, [left], [room])


def _totals_in_service(world, site):
    free = world.free_room(site)
    room = Amounts(free, free.rest)
    for key, amount in free.at_least_zero().items():
        node, name = node_and_name(key)
        if (
            node in site.hardware.tracked
            and not world.in_service(site, node)
            and site.hardware.capacity[name] < PLENTY
        ):
            room[name] -= amount
            room[f"model:{site.hardware.tracked[node].model}"] -= amount * (name == "gpu")
    return room


def _refused_by_the_gate(gate, usable):
    if gate.short_of_budget():
        return (
            "action_concurrency" if gate.world.budget_left(gate.queue)["action"] <= 0 else "queue_resources"
        )
    if any(map(gate.passes_now, usable)):
        return None
    if any(_passes_with_a_slot(gate, site) for site in usable):
        return "worker_slots"
    heedless = copy.copy(gate)
    heedless.heeds_lenders = False
    if any(map(heedless.passes_now, usable)):
        gate.world.fired["room is not lent"] += 1
        return "reserved"
    left = [gate.world.budget_left(gate.queue)]
    scattered = any(
        gate.passes(s, left, [_totals_in_service(gate.world, s)]) for s in usable if s.hardware.tracks
    )
    return "fragmented" if scattered else "cluster_capacity"
