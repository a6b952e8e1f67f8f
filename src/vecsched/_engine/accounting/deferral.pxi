# Actions that are not yet eligible: they are held, wait for others to succeed, or wait for a time.
#
# Such an action is *deferred*. It is pending, but in none of its queue's lists, so no tick looks at it. An unfinished
# action has a list of its dependents, and each of those counts its unmet dependencies, as in a topological sort
# (Kahn, 1962). So each dependency is visited once, when its prerequisite ends.
#
# Invariant: a pending action has the flag DEFERRED exactly when its `reason` is one of the three reasons for that.

cdef inline uint8_t reason_to_defer(const Core* s, const Action* action) noexcept nogil:
    if action.flags & ON_HOLD:
        return HELD
    if not action.flags & NEVER_ELIGIBLE:
        return NO_REASON
    if action.flags & DEPENDENCY_FAILED or extra_at(s, action.extra).unmet_dependencies:
        return DEPENDENCY
    return NOT_BEFORE if extra_at(s, action.extra).not_before_us > s.clock.now_us else NO_REASON


cdef void _become_eligible(Core* s, Action* action) noexcept nogil:
    cdef ActionExtra* extra = extra_at(s, action.extra)
    cdef int64_t eligible_us = extra.not_before_us if action.reason == NOT_BEFORE else s.clock.now_us
    extra.since_us, extra.ready_us = eligible_us, max(extra.ready_us, eligible_us)
    if extra.ready_us <= s.clock.now_us:
        action.flags &= ~IN_BACKOFF
    # Time spent deferred earns no place, in its queue or against others. A later hold loses none.
    if action.flags & NEVER_ELIGIBLE:
        action.flags &= ~NEVER_ELIGIBLE
        extra.age, extra.deferred_us = take_seq(s), eligible_us - action.submitted_us
        action.rank_us = rank_after_deferral(s, action, action.rank_us)


cdef int enqueue_or_defer(Core* s, int32_t action_id) except -1 nogil:
    """Put a pending action that is nowhere in its queue, or set it aside if it is not eligible."""
    cdef Action* action = action_at(s, action_id)
    cdef uint8_t reason = reason_to_defer(s, action)
    if reason != NO_REASON:
        if reason != action.reason:
            count_wait_begun(s, action.queue, reason)
        action.reason = reason
        set_aside(s, action)
    else:
        if action.reason in (HELD, DEPENDENCY, NOT_BEFORE):
            _become_eligible(s, action)
        action.reason = BACKOFF if action.flags & IN_BACKOFF else NEW
        action.flags |= UNSEEN
        enqueue(s, action_id, False)
    return action_changed(s, action_id)


cdef int reconsider(Core* s, int32_t action_id) except -1 nogil:
    """Defer a pending action, or stop deferring it, after a change in what it waits for."""
    cdef uint16_t in_backoff = action_at(s, action_id).flags & IN_BACKOFF
    dequeue(s, action_id)
    action_at(s, action_id).flags |= in_backoff
    return enqueue_or_defer(s, action_id)


cdef bint set_hold(Core* s, int32_t action_id, bint is_held) except -1 nogil:
    """Hold an action or release it, and tell whether that is a change. One in flight is deferred if it returns."""
    cdef Action* action = action_at(s, action_id)
    if has_ended(action) or is_held == (action.flags & ON_HOLD != 0):
        return False
    ensure_extra(s, action).as_head.since_us = NO_TIME
    action.flags ^= ON_HOLD
    note_outside_event(s)
    if action.state == PENDING:
        reconsider(s, action_id)
    mark_action_dirty(s, action_id)
    return True


cdef int add_dependency(Core* s, int32_t action_id, int32_t prerequisite_id) except -1 nogil:
    """Have an action wait until another has succeeded."""
    cdef Action* action = action_at(s, action_id)
    cdef Action* prerequisite = action_at(s, prerequisite_id)
    if has_ended(prerequisite):
        action.flags |= 0 if prerequisite.state == SUCCEEDED else DEPENDENCY_FAILED
        return 0
    cdef int32_t new = slab_alloc(&s.tables.dependencies)
    cdef ActionExtra* extra = ensure_extra(s, prerequisite)
    dependency_at(s, new)[0] = Dependency(extra.last_dependent, action_id, action.seq)
    extra.last_dependent = new
    extra_at(s, action.extra).unmet_dependencies += 1
    return mark_action_dirty(s, prerequisite_id)


cdef int resolve_dependents(Core* s, const Action* action, bint has_succeeded) except -1 nogil:
    """Tell the dependents of an action that it is ending. The next tick cancels them unless it has succeeded."""
    cdef Dependency dependency
    cdef Action* dependent
    cdef int32_t next, first = NONE, at = extra_at(s, action.extra).last_dependent
    extra_at(s, action.extra).last_dependent = NONE
    while at != NONE:  # reverse the list, so that the dependents become eligible in the order of their submission
        next = dependency_at(s, at).next
        dependency_at(s, at).next = first
        first, at = at, next
    while first != NONE:
        dependency = dependency_at(s, first)[0]
        slab_free(&s.tables.dependencies, first)
        first, dependent = dependency.next, action_at(s, dependency.dependent)
        if dependent.state != PENDING or dependent.seq != dependency.dependent_seq:
            continue
        extra_at(s, dependent.extra).unmet_dependencies -= 1
        if not has_succeeded:
            dependent.flags |= DEPENDENCY_FAILED
            action_changed(s, dependency.dependent)
        elif extra_at(s, dependent.extra).unmet_dependencies == 0:
            reconsider(s, dependency.dependent)
    return 0
