# Where pending actions wait.
#
# A submit only appends to its queue's *fresh* list, and most actions start from there. One that a tick refuses is
# *classified*: it joins the equivalence class of its queue, demand and capped run. A tick then considers classes
# and not actions, and the treaps spare it most of the classes.
#
# Actions that come back, those of environments or of runs with a limit, and those that would put the fresh list out of
# order are *returning* until `update_backlogs` classifies them.
#
# Invariant: a pending action is in exactly one of these places, unless it is in backoff, nominated or deferred.
# Then it is in none, until that ends.

cdef inline bint keeps_fresh_list_in_order(const Core* s, const Action* action) noexcept nogil:
    cdef int32_t last = queue_at(s, action.queue).backlog.fresh.last
    return last == NONE or is_ahead_of(action_at(s, last), action)


cdef inline int enqueue(Core* s, int32_t action_id, bint is_fresh) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    cdef Backlog* backlog = &queue_at(s, action.queue).backlog
    if not backlog.is_active:
        append_int(&s.pending.active_queues, action.queue)
        backlog.is_active = True
    backlog.size += 1
    if is_fresh:
        list_append(s, &backlog.fresh, action_id)
    elif not action.flags & (IN_BACKOFF | NOMINATED):
        list_append(s, &s.pending.returning, action_id)
        action.flags |= RETURNING
    return 0


cdef inline void dequeue_fresh(Core* s, QueueState* q, const Action* action) noexcept nogil:
    q.backlog.size -= 1
    list_remove(s, &q.backlog.fresh, action)


cdef inline int dequeue(Core* s, int32_t action_id) except -1 nogil:
    cdef Action* action = action_at(s, action_id)
    cdef QueueState* q = queue_at(s, action.queue)
    if action.class_id == NONE and not action.flags & (RETURNING | IN_BACKOFF | NOMINATED | DEFERRED):
        dequeue_fresh(s, q, action)
        return 0
    if action.flags & DEFERRED:
        count_deferred(s, action, -1)
    else:
        q.backlog.size -= 1
    if action.class_id != NONE:
        remove_from_class(s, action_id)
    elif action.flags & RETURNING:
        list_remove(s, &s.pending.returning, action)
    action.flags &= ~(RETURNING | IN_BACKOFF | UNSEEN | NOMINATED | DEFERRED)
    cdef Head* head = find_head(s, action.queue, action_id)
    return clear_head(s, action.queue, head) if head else 0


cdef void set_aside(Core* s, Action* action) noexcept nogil:
    """Make an action that is in no list deferred. Its `reason` must say why."""
    action.flags |= DEFERRED
    count_deferred(s, action, 1)


cdef int change_class(Core* s, int32_t action_id, int32_t priority, int32_t demand_id) except -1 nogil:
    """Move a pending action to the place that a priority and a demand give it. A first head keeps its waiting time."""
    cdef Action* action = action_at(s, action_id)
    cdef const Head* head = &queue_at(s, action.queue).head
    cdef HeadState as_head = head.state if head.action == action_id else HeadState(NO_TIME, NO_TIME, NONE)
    cdef uint16_t unseen = action.flags & UNSEEN
    if action.flags & (IN_BACKOFF | NOMINATED | DEFERRED):
        action.priority, action.demand = priority, demand_id
        return 0
    dequeue(s, action_id)
    action.priority, action.demand, action.flags = priority, demand_id, action.flags | unseen
    enqueue(s, action_id, False)
    return resume_as_head(s, action_id, as_head)


cdef int classify(Core* s, int32_t action_id) except -1 nogil:
    """Move a fresh action to its class."""
    cdef Action* action = action_at(s, action_id)
    append_int(&s.pending.newly_classified, action_id)
    list_remove(s, &queue_at(s, action.queue).backlog.fresh, action)
    return add_to_class(s, action_id)


cdef inline int classify_fresh(Core* s, QueueState* q) except -1 nogil:
    while q.backlog.fresh.first != NONE:
        classify(s, q.backlog.fresh.first)
    return 0


cdef inline void clear_newly_classified(Core* s) noexcept nogil:
    s.pending.newly_classified.used = 0


cdef inline bint _has_current_class_keys(const QueueState* q) noexcept nogil:
    if q.backlog.has_changed_run:
        return False
    return q.backlog.by_run == q.config.has_run_caps and q.backlog.estimate_kind == q.config.estimate_kind


cdef int _reclassify(Core* s, QueueState* q) except -1 nogil:
    """Sort a queue's actions into new classes, after a change in what tells classes apart."""
    cdef Slab* actions = &s.scratch.actions_to_classify
    cdef int32_t action_id
    actions.used = 0
    while q.backlog.trees[IN_ORDER] != NONE:
        action_id = class_at(s, treap_node_at(s, q.backlog.trees[IN_ORDER]).class_id).actions.last
        push_in_order(actions, queue_order(action_at(s, action_id)), action_id)
        remove_from_class(s, action_id)
    q.backlog.by_run, q.backlog.estimate_kind = q.config.has_run_caps, q.config.estimate_kind
    q.backlog.has_changed_run = False
    while actions.used:
        add_to_class(s, pop_in_order(actions))
    return 0


cdef int _classify_returning(Core* s) except -1 nogil:
    cdef int32_t next, action_id = s.pending.returning.first
    s.pending.returning = ActionList(NONE, NONE)
    while action_id != NONE:
        next = action_at(s, action_id).next
        action_at(s, action_id).flags &= ~RETURNING
        append_int(&s.pending.newly_classified, action_id)
        add_to_class(s, action_id)
        action_id = next
    return 0


cdef int mark_backlog_stale(Core* s, QueueState* q) except -1 nogil:
    """Have a queue's classes assessed again before they are next used, since its configuration has changed."""
    q.backlog.is_stale = s.pending.any_stale = True
    return _reclassify(s, q) if q.backlog.trees[IN_ORDER] == NONE else 0


cdef int set_run_limit(Core* s, int32_t run_id, int64_t concurrency) except -1 nogil:
    """Give a live run a limit of its own, or with NEVER none. The classes enforce it, so its actions are in those."""
    cdef RunInQueue* run = run_at(s, run_id)
    cdef QueueState* q = queue_at(s, run.queue)
    cdef bint changes_keys = (concurrency == NEVER) != (run.concurrency == NEVER)
    run.concurrency = concurrency
    refresh_eligibility(s, run.first_class, OF_RUN)
    if changes_keys and run.unfinished:
        classify_fresh(s, q)
        q.backlog.has_changed_run = True
        mark_backlog_stale(s, q)
    return 0


cdef void mark_all_backlogs_stale(Core* s) noexcept nogil:
    cdef int32_t queue
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        queue_at(s, queue).backlog.is_stale = True
    s.pending.any_stale = True


cdef int _refresh_stale_backlogs(Core* s) except -1 nogil:
    cdef QueueState* q
    cdef int32_t queue
    for queue in ints(&s.pending.active_queues)[:s.pending.active_queues.used]:
        q = queue_at(s, queue)
        if q.backlog.is_stale:
            if not _has_current_class_keys(q):
                _reclassify(s, q)
            refresh_classes(s, &q.backlog)
            q.backlog.is_stale = False
    s.pending.any_stale = False
    return 0


cdef inline int update_backlogs(Core* s) except -1 nogil:
    """Bring the classes up to date with changes of configuration, and with the actions that have come back."""
    if s.pending.any_stale:
        _refresh_stale_backlogs(s)
    return 0 if s.pending.returning.first == NONE else _classify_returning(s)


cdef inline void drop_idle_queues(Core* s) noexcept nogil:
    """Take the queues that have nothing pending off the list of active ones."""
    cdef int32_t* queues = ints(&s.pending.active_queues)
    cdef int32_t queue, kept = 0
    for queue in queues[:s.pending.active_queues.used]:
        queue_at(s, queue).backlog.is_active = queue_at(s, queue).backlog.size > 0
        queues[kept] = queue
        kept += queue_at(s, queue).backlog.is_active
    s.pending.active_queues.used = kept
