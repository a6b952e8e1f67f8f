# Resumes the last pass over the queues, where a new one would only make the same reservation again.
#
# Most ticks of a busy backfill queue follow a submit, or the end of an action that its head was not waiting for. The
# head's shadow time then stands, so the head still cannot start and its spares are what they were. If no other queue
# has pending actions, all that is left to do is to look for candidates behind it. After a submit alone, those that were
# refused before need no second look either, since there is no more room and the window is only shorter.
#
# Like the express path, this applies only to a plain queue of a plain fleet, and
# tests/properties/test_resumed_passes.py compares it with the reference model.

cdef inline int32_t _only_active_queue(const Core* s) noexcept nogil:
    """Return the queue with pending actions if there is just one, and both it and the fleet are plain."""
    if not s.settings.is_plain or s.pending.active_queues.used != 1:
        return NONE
    cdef int32_t queue = ints(&s.pending.active_queues)[0]
    return queue if queue_at(s, queue).config.is_plain and not queue_at(s, queue).config.preempts else NONE


cdef inline bint _is_only_reservation(const Core* s, int32_t queue) noexcept nogil:
    """Tell whether the last pass has left a queue's first head's reservation, as it would be now, and no other."""
    cdef const QueueState* q = queue_at(s, queue)
    cdef const Slab* overdue = &s.reservations.overdue_queues
    if s.reservations.shared.used != 1 or s.reservations.nominations.used or s.reservations.restart:
        return False
    if reservation_at(s, 0).queue != queue or has_later_head(q):
        return False
    if overdue.used != is_overdue(s, q) or (overdue.used and ints(overdue)[0] != queue):
        return False
    return q.head.window.by_prediction == trusts_predictions(s, q, &q.head)


cdef inline bint _head_waits_as_before(Core* s, int32_t queue) noexcept nogil:
    """Tell whether a queue's head still waits for capacity alone, and until the same time."""
    cdef const QueueState* q = queue_at(s, queue)
    if not (q.head.is_found and q.head.mode == BACKFILL and not q.head.short_of_quota):
        return False
    cdef const Action* action = action_at(s, q.head.action)
    cdef const InternedDemand* demand = demand_of(s, action)
    if not shadow_time_stands(s, demand, &q.head) or q.head.window.until_us != q.head.cached_shadow.time_us:
        return False
    # Guarantees, caps on models and parents each depend on what is in flight now.
    if quota_at(s, queue).guarantee_count or quota_at(s, queue).caps_models or s.timeline.parents:
        return False
    return has_total(remaining_of(s, queue), demand, active_predicate(s, demand))


cdef inline int32_t _only_new_candidate(const Core* s, const QueueState* q) noexcept nogil:
    """If all that has happened since a complete search is one submit, behind the head, return that action."""
    cdef int32_t action_id = q.backlog.fresh.first
    if s.timeline.releases != s.tick.seen_releases or s.timeline.changes != s.tick.seen_changes + 1:
        return NONE
    if s.tick.last_complete != s.tick.number - 1 or s.pending.newly_classified.used:
        return NONE
    if action_id == NONE or action_id != q.backlog.fresh.last:
        return NONE
    if not may_skip_tries(s, q):  # this also rules out a last search that `backfill_depth` cut off
        return NONE
    return action_id if is_ahead_of(action_at(s, q.head.action), action_at(s, action_id)) else NONE


cdef inline bint _try_new_candidate(Core* s, int32_t action_id) except -1 nogil:
    """Start the action, or leave it to wait. Return False if it, or another, may need a reservation of its own."""
    cdef const Action* action = action_at(s, action_id)
    cdef PlacementRequest request
    cdef Choice choice
    if not would_delay_first_head(s, action):
        request = request_for(s, action, HONOR_ALL)
        if choose(s, &request, &choice):
            if may_have_later_head(s, action.queue):
                return False
            start_action(s, action_id, &request, &choice)
            return True
    classify(s, action_id)
    return not may_have_later_head(s, action.queue)


cdef inline bint _search_again(Core* s, int32_t queue) except -1 nogil:
    """Start every candidate that can. Return False, with none started, if the queue may have new heads."""
    cdef QueueState* q = queue_at(s, queue)
    classify_fresh(s, q)
    if first_eligible(s, q, IN_ORDER) != q.head.action or may_have_later_head(s, queue):
        return False
    begin_backfill(s, queue)
    while start_next_candidate(s, queue) and not is_cut_short(s):
        pass
    return True


cdef inline bint resume_last_pass(Core* s) except -1 nogil:
    """Do what a new pass would, and return True. Or start nothing and return False, if a new pass is needed."""
    cdef int32_t queue = _only_active_queue(s)
    if queue == NONE or not (_head_waits_as_before(s, queue) and _is_only_reservation(s, queue)):
        return False
    cdef const QueueState* q = queue_at(s, queue)
    if q.backlog.trees[WARM] != NONE:
        return False
    cdef int32_t new = _only_new_candidate(s, q)
    if not (_search_again(s, queue) if new == NONE else _try_new_candidate(s, new)):
        return False
    renew_shadow_time(s, &q.head)
    s.tick.resumed_passes += 1
    return True


cdef inline void keep_shadow_time(Core* s) noexcept nogil:
    """After a tick's first pass, let the only head's shadow time stand in spite of the long actions that have started.

    Those that started ahead of the head were in its projection, and those behind it took no more than its spare.
    """
    cdef int32_t queue = _only_active_queue(s)
    if queue == NONE:
        return
    cdef const QueueState* q = queue_at(s, queue)
    cdef const CachedShadow* cached = q.head.cached_shadow
    if not q.head.is_found or cached == NULL or cached.tick != s.tick.number:
        return
    if cached.time_us != q.head.window.until_us or s.timeline.changed_until_us < cached.time_us:
        return
    # A spare says nothing of padded predictions, of replicas or of exempt children, nor which model is now the best.
    if q.config.policy.uses_predictions or s.tables.pools.used or s.reservations.exempts_children:
        return
    if cached.demand.gpu_set_count and s.axes.count > FIXED_AXES + 1:
        return
    if _is_only_reservation(s, queue):
        cache_spares(s, &q.head)
        forget_invalidations(s)
