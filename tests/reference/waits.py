"""Why an action is still pending, straight after a tick."""

from reference.gate import Gate


def why(tick, action):
    """The reason, and the values that `blocked_by` may have."""
    world, gate = tick.world, Gate(tick.world, action)
    if not action.seen:
        return "new", {None}
    if reason := gate.passed_over():
        return reason, {None}
    usable, turn = gate.usable(), tick.turns[action.queue]
    own = tick.holds.by_queue.get(action.queue)
    if own and action.number <= own.head.number:
        own = None
    if own and own.strict and (own.short_of_budget or all(site in own.usable for site in usable)):
        return "behind_head", {own.head.id}
    if reason := _refused_by_the_gate(gate, usable):
        return reason, {None}
    if own and not own.strict and action in turn.cut_off:
        return "behind_head", {own.head.id}
    timeless = action.max_runtime is None or action in turn.cut_off
    end = None if timeless else world.now + action.max_runtime
    limits = tick.holds.limits(gate, end, reservations=False)
    open_sites = [site for site in limits if gate.passes(site, *limits[site])]
    if not open_sites:
        return "behind_head" if own.strict else "would_delay_head", {own.head.id}
    return "reserved", {h.head.id for site in open_sites for h in tick.holds.reservations(action, site, end)}


def _refused_by_the_gate(gate, usable):
    world, left = gate.world, gate.world.budget_left(gate.queue)
    if gate.short_of_budget():
        return "action_concurrency" if left["action"] <= 0 else "queue_resources"
    if any(map(gate.passes_now, usable)):
        return None
    if any(gate.passes(site, [left], [world.free_room(site).less({"slot": -1})]) for site in usable):
        return "worker_slots"
    return "cluster_capacity"
