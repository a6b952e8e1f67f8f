# The heads that a queue remembers from one tick to the next. Its first head is `QueueState.head`, and any later ones
# follow that in a linked list, in no order. An item whose action is NONE is free, and is never unlinked, since
# reservations point to it until the next tick.


cdef int clear_head(Core* s, int32_t queue, Head* head) except -1 nogil:
    head.action, head.mode, head.is_found, head.state.cluster = NONE, GREEDY, False, NONE
    return mark_quota_dirty(s, queue)


cdef inline Head* find_head(const Core* s, int32_t queue, int32_t action_id) noexcept nogil:
    """Return the head, first or later, that an action is, or NULL."""
    cdef Head* head = &queue_at(s, queue).head
    while head and head.action != action_id:
        head = head.next
    return head


cdef inline bint has_later_head(const QueueState* q) noexcept nogil:
    cdef const Head* head = q.head.next
    while head and head.action == NONE:
        head = head.next
    return head != NULL


cdef int remember_head(Core* s, int32_t action_id, HeadState state) except -1 nogil:
    """Make an action its queue's first head."""
    cdef int32_t queue = action_at(s, action_id).queue
    cdef Head* head = &queue_at(s, queue).head
    head.action, head.state, head.mode, head.is_found = action_id, state, GREEDY, False
    return mark_quota_dirty(s, queue)


cdef int resume_as_head(Core* s, int32_t action_id, HeadState state) except -1 nogil:
    """Make an action that has come back the first head again, if it was that and the present one is behind it."""
    cdef const Action* action = action_at(s, action_id)
    cdef int32_t present = queue_at(s, action.queue).head.action
    if state.since_us != NO_TIME and (present == NONE or is_ahead_of(action, action_at(s, present))):
        remember_head(s, action_id, state)
    return 0


cdef Head* add_later_head(Core* s, int32_t action_id, HeadState state) except NULL nogil:
    cdef int32_t queue = action_at(s, action_id).queue
    cdef Head** link = &queue_at(s, queue).head.next
    while link[0] and link[0].action != NONE:
        link = &link[0].next
    if link[0] == NULL:
        link[0] = <Head*>calloc(1, sizeof(Head))
        if link[0] == NULL:
            with gil:
                raise MemoryError
    link[0].action, link[0].state, link[0].mode, link[0].is_later = action_id, state, GREEDY, True
    mark_quota_dirty(s, queue)
    return link[0]
