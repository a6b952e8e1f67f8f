# What is counted for the sake of preemption: the rounds in which an action may evict once, and who could be evicted.


cdef inline void note_outside_event(Core* s) noexcept nogil:
    """Let every action evict again, after a submit, an end that is no eviction, or a change of configuration."""
    s.timeline.eviction_round += s.timeline.round_has_evictions
    s.timeline.round_has_evictions = False
    s.timeline.changes += 1


cdef inline bint has_evicted_since_event(const Core* s, const Action* action) noexcept nogil:
    return action.extra != NONE and extra_at(s, action.extra).evicted_in_round == s.timeline.eviction_round


cdef int note_eviction_for(Core* s, Action* action) except -1 nogil:
    ensure_extra(s, action).evicted_in_round, s.timeline.round_has_evictions = s.timeline.eviction_round, True
    return 0


cdef inline void forget_lowest_preemptible_priority(Core* s) noexcept nogil:
    s.timeline.lowest_preemptible_priority = NO_TIME


cdef inline void count_preemptible(Core* s, QueueState* q, int32_t change) noexcept nogil:
    q.counts.preemptible += change
    if change > 0:
        s.timeline.lowest_preemptible_priority = min(s.timeline.lowest_preemptible_priority, q.config.priority)
    elif q.counts.preemptible == 0 and q.config.priority == s.timeline.lowest_preemptible_priority:
        forget_lowest_preemptible_priority(s)


cdef inline void note_victim_priority(Core* s, const Action* action) noexcept nogil:
    """Call this for an action in flight that has just started, or has a new priority."""
    cdef QueueCounts* counts = &queue_at(s, action.queue).counts
    counts.lowest_victim_priority = min(counts.lowest_victim_priority, action.priority)


cdef inline bint may_outrank_own_work(const Core* s, const Action* action) noexcept nogil:
    """Tell whether an action's queue may have preemptible work of lower priority in flight."""
    cdef const QueueCounts* counts = &queue_at(s, action.queue).counts
    return counts.preemptible and counts.lowest_victim_priority < action.priority


cdef int64_t lowest_preemptible_priority(Core* s) noexcept nogil:
    """Return the lowest priority of a queue that has preemptible work in flight, stopping or not, or NEVER."""
    cdef int64_t* lowest = &s.timeline.lowest_preemptible_priority
    cdef int32_t queue
    if lowest[0] == NO_TIME:
        lowest[0] = NEVER
        for queue in range(s.tables.queues.used):
            if queue_at(s, queue).counts.preemptible:
                lowest[0] = min(lowest[0], queue_at(s, queue).config.priority)
    return lowest[0]
