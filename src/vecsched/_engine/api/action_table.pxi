# Actions by id, with the Python objects that belong to each, from submission until they are forgotten.


cdef inline void init_action(const Core* s, Action* action, uint16_t flags) noexcept:
    """Fill in the fields that are the same for every new action."""
    action.next = action.previous = action.class_id = action.cluster = action.worker = action.extra = NONE
    action.demand = action.assignments = action.model = NONE
    action.end_position = action.predicted_position = action.timer_position = NONE
    action.state, action.reason, action.cause, action.flags = PENDING, NEW, NO_CAUSE, flags
    action.attempt, action.models, action.seq, action.submitted_us = 1, NULL, s.clock.next_seq, s.clock.now_us
    action.placed_us = action.started_us = action.ended_us = NO_TIME
    action.priority, action.rank_us = 0, s.clock.now_us


cdef inline void _put_object(list objects, int32_t action_id, int field, value) noexcept:
    """Replace one of an action's objects, without the checks of an assignment to a list's item."""
    cdef PyObject** item = PySequence_Fast_ITEMS(objects) + OBJECT_COUNT * <Py_ssize_t>action_id + field
    cdef PyObject* old = item[0]
    Py_INCREF(value)
    item[0] = <PyObject*>value
    Py_XDECREF(old)


@cython.final
@cython.auto_pickle(False)
cdef class ActionTable:
    cdef int clear(self, Core* s, RunTable runs, Journal journal) except -1:
        self.s, self.runs, self.journal = s, runs, journal
        self.objects, self.end_reasons, self.retry_reasons, self.evictions = [], {}, {}, {}
        self.borrowers, self.borrowed_from = [], NEVER
        return 0

    cdef inline object get(self, int32_t action_id, int field):
        return <object>PyList_GET_ITEM(self.objects, OBJECT_COUNT * <Py_ssize_t>action_id + field)

    cdef inline int put(self, int32_t action_id, int field, value) except -1:
        _put_object(self.objects, action_id, field, value)
        return 0

    cdef inline SubmitOptions options_of(self, int32_t action_id):
        return <SubmitOptions>self.get(action_id, OPTIONS)

    cdef inline int32_t find(self, str id) except -2:
        """Return the index of the action with an id, or NONE."""
        cdef uint32_t wanted = <uint32_t>hash(id)
        cdef uint32_t at = wanted
        cdef int32_t action_id = index_match(&self.s.tables.action_index, wanted, &at)
        while action_id != NONE and <str>self.get(action_id, ID) != id:
            action_id = index_match(&self.s.tables.action_index, wanted, &at)
        return action_id

    cdef int32_t require(self, id) except -1:
        cdef int32_t action_id = self.find(key_from(id, "an action's id"))
        if action_id == NONE:
            raise UnknownAction(f"no action {quote(id)} is known. It was never submitted, or ended long ago.")
        return action_id

    cdef inline int32_t add(self, str id, demand, SubmitOptions options, data) except -1:
        """Return a new pending action, which is in no queue yet."""
        cdef int32_t action_id = slab_alloc(&self.s.tables.actions)
        cdef Action* action = action_at(self.s, action_id)
        init_action(self.s, action, action.flags & DIRTY)
        action.hash = <uint32_t>hash(id)
        index_add(&self.s.tables.action_index, action.hash, action_id)
        while len(self.objects) < OBJECT_COUNT * (<Py_ssize_t>action_id + 1):
            self.objects.append(None)
        _put_object(self.objects, action_id, ID, id)
        _put_object(self.objects, action_id, DEMAND, demand)
        _put_object(self.objects, action_id, DATA, data)
        _put_object(self.objects, action_id, OPTIONS, options)
        return action_id

    cdef inline int remove(self, int32_t action_id) except -1:
        """Free an action that is in no list."""
        cdef Core* s = self.s
        cdef Action* action = action_at(s, action_id)
        index_remove(&s.tables.action_index, action.hash, action_id)
        self.runs.detach(action)
        if action.cluster != NONE:
            cluster_at(s, action.cluster).actions -= 1
        if action.extra != NONE:
            slab_free(&s.tables.extras, action.extra)
        if self.end_reasons:
            self.end_reasons.pop(action_id, None)
        if self.retry_reasons:
            self.retry_reasons.pop(action_id, None)
        if self.evictions:
            self.evictions.pop(action_id, None)
        if s.dirty.enabled:
            self.journal.mark_deleted("action", self.get(action_id, ID))
        action.state = UNUSED
        slab_free(&s.tables.actions, action_id)
        _put_object(self.objects, action_id, ID, None)
        _put_object(self.objects, action_id, DEMAND, None)
        _put_object(self.objects, action_id, OPTIONS, None)
        # This comes last, when the tables are consistent, since the caller's object may run code as it is freed.
        _put_object(self.objects, action_id, DATA, None)
        return 0

    cdef int end_borrowing(self, int64_t ended_seq, int64_t most) except -1:
        """Have borrowers take copies: all that may name the action with this `ended_seq`, and all but `most`."""
        cdef Placed placed
        while self.borrowers and ((<Placed>self.borrowers[0]).ended_seq <= ended_seq or len(self.borrowers) > most):
            placed = self.borrowers.pop(0)
            if Py_REFCNT(placed) > 1:  # otherwise the caller has let go of it, and it needs no copies
                placed.take_copies()
        self.borrowed_from = (<Placed>self.borrowers[0]).ended_seq if self.borrowers else NEVER
        return 0

    cdef inline int forget_oldest(self) except -1:
        """Forget the action that ended first."""
        cdef int32_t action_id = pop_oldest_ended(self.s)
        if action_at(self.s, action_id).ended_seq >= self.borrowed_from:
            self.end_borrowing(action_at(self.s, action_id).ended_seq, NEVER)
        self.remove(action_id)
        return self.prefetch_oldest()

    cdef inline int prefetch_oldest(self) noexcept:
        """Ask the processor for what the next two calls of `forget_oldest` will read, which has long left its cache."""
        cdef int32_t action_id = self.s.timeline.ended.first
        if action_id == NONE:
            return 0
        cdef const Action* action = action_at(self.s, action_id)
        cdef PyObject** objects = PySequence_Fast_ITEMS(self.objects)
        index_prefetch(&self.s.tables.action_index, action.hash)
        prefetch(objects[OBJECT_COUNT * <Py_ssize_t>action_id + ID])
        if action.next != NONE:
            prefetch_action(self.s, action.next)
            prefetch(&objects[OBJECT_COUNT * <Py_ssize_t>action.next])
        return 0

    cdef object eviction_of(self, int32_t action_id, int32_t attempt):
        """Return the `Eviction` that ended or is ending an attempt, or None."""
        found = self.evictions.get(action_id)
        return found[1] if found is not None and found[0] == attempt else None

    cdef list oldest_first(self, action_ids):
        cdef int32_t i
        return [i for _, i in sorted([(action_at(self.s, i).seq, i) for i in action_ids])]
