"""An action's rank within its queue, and what keeps it from being eligible."""

TWO_DAYS = 2 * 86_400


def most_pods_first(action):
    """The order plugin that the random tests register, which both the engine and the model call."""
    return action.submitted_at - 15 * action.demand.pod_count


def give_rank(action, queue, demand):
    options, typical = action.options, action.typical
    action.rank_is_deadline = queue.order == "deadline" and options.deadline is not None
    if action.rank_is_deadline:
        delay = options.deadline - (typical or 0)
    elif queue.order == "most_pods_first":
        delay = -15 * demand.pod_count
    elif queue.order == "shortest" and typical is not None:
        delay = min(10 * typical, TWO_DAYS)
    else:
        delay = 0 if queue.order == "oldest" else TWO_DAYS
    action.rank = action.submitted_at + delay + (0 if action.rank_is_deadline else action.deferred_for)


def reason_to_defer(action, now):
    if action.held:
        return "held"
    if action.was_eligible:
        return None
    if any(prerequisite.state != "succeeded" for prerequisite in action.prerequisites):
        return "dependency"
    not_before = action.options.not_before
    return "not_before" if not_before is not None and not_before > now else None


def has_failed_dependency(action):
    return any(each.state in ("failed", "cancelled", "timed_out") for each in action.prerequisites)


def settle_deferral(world, action):
    """Defer a pending action, or make it eligible, as its conditions now stand."""
    before, action.deferred = action.deferred, reason_to_defer(action, world.now)
    if action.deferred or not before:
        return
    eligible_at = action.options.not_before if before == "not_before" else world.now
    action.waits_from = max(action.waits_from, eligible_at)
    action.in_backoff &= action.waits_from > world.now
    world.fired[f"eligible after {before}"] += 1
    if not action.was_eligible:
        action.was_eligible, action.age = True, world.next_age()
        action.deferred_for = eligible_at - action.submitted_at
        action.rank += 0 if action.rank_is_deadline else action.deferred_for
