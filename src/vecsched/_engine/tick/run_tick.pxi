# The scheduling cycle. docs/scheduling.md has its rules.
#
# Invariant: the same state and the same time give the same decisions.

cdef inline bint _must_stop_serving(const Core* s) noexcept nogil:
    return s.reservations.restart | is_cut_short(s)


cdef int _serve_queues(Core* s) except -1 nogil:
    """Make one pass over the queues that have pending actions."""
    cdef Heap* by_priority = &s.tick.by_priority
    cdef LoserTree* turns = &s.tick.turns
    cdef QueueState* q
    cdef int32_t queue
    cdef Head* head
    # 1. Forget the last pass's reservations, and sort the queues by priority.
    clear_reservations(s)
    by_priority.size = 0
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        q = queue_at(s, queue)
        q.turn.phase, head = AT_FRONT, &q.head
        while head:
            head.mode, head.is_found, head = GREEDY, False, head.next
        if q.backlog.size:
            add_by_priority(s, by_priority, queue)
    drop_idle_queues(s)
    while by_priority.size and not _must_stop_serving(s):
        # 2. Enter the queues of the highest remaining priority in a tournament.
        begin_turns(s, by_priority)
        # 3. Let the winner take one step, until none of them can start anything more.
        while turns.remaining and not _must_stop_serving(s):
            if s.settings.is_plain and s.reservations.shared.used == 0:
                take_express_turns(s)
                if not turns.remaining or is_cut_short(s):
                    break
            queue = next_queue_under(s, loser_tree_winner(turns))
            take_turn(s, queue)
            end_turn(s, queue)
            if has_evicted_enough(s):
                s.tick.max_placements = 0
    return 0


cdef inline int _settle_heads(Core* s) except -1 nogil:
    """Forget the heads that this tick did not find again, and wake up when the next one becomes overdue."""
    cdef QueueState* q
    cdef Head* head
    cdef int32_t queue
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        q = queue_at(s, queue)
        head = &q.head
        while head:
            if head.is_found and not is_head_overdue(s, q, head):
                s.tick.wakeup_us = min(s.tick.wakeup_us, later_by(head.state.since_us, q.config.hold_after_us))
            elif not head.is_found and head.action != NONE:
                clear_head(s, queue, head)
            head = head.next
    return 0


cdef int run_tick(Core* s, int64_t max_placements) except -1 nogil:
    # 1. Forget what the last tick decided.
    s.tick.number, s.tick.max_placements = s.tick.number + 1, max_placements
    age_invalidations(s)
    clear_outbox(s)
    clear_scorer_failure(s)
    stop_exempting_children(s)
    # 2. Act on what is due: limits, backoffs, `not_before`, idle replicas and failed dependencies.
    run_timers(s)
    give_up_idle_replicas(s)
    record_stale_shares(s)
    # 3. Bring the backlogs up to date, and fail what can never start where a queue asks for that.
    if s.reservations.nominations.used:
        expire_inadmissible_nominations(s)
    update_backlogs(s)
    if fail_infeasible(s):
        run_timers(s)  # which cancels the dependents of what has failed
    # 4. Start the actions whose victims have stopped. From here on, the other nominations are charged.
    if s.reservations.nominations.used:
        start_nominees(s)
    # 5. Serve the queues. A pass starts over if it has opened a way for queues that were served earlier.
    if not (is_cut_short(s) or resume_last_pass(s)):
        _serve_queues(s)
    keep_shadow_time(s)
    while s.reservations.restart and not is_cut_short(s):
        _serve_queues(s)
    # 6. Work out when to tick next, and why the rest waits.
    s.tick.wakeup_us = min(first_key(&s.timeline.timers), next_pool_timer(s))
    if not is_cut_short(s):
        s.tick.last_complete, s.tick.seen_seq = s.tick.number, s.clock.next_seq
        s.tick.seen_changes, s.tick.seen_releases = s.timeline.changes, s.timeline.releases
        _settle_heads(s)
        record_reasons(s)
    elif has_evicted_enough(s):
        s.tick.wakeup_us = s.clock.now_us
    # 7. Give back what the nominations were charged.
    charge_nominations(s, -1)
    return 0
