# Runs by name. A run has a *part*, which is a `RunInQueue`, in each queue where it is open or has an action.


@cython.final
@cython.auto_pickle(False)
cdef class RunTable:
    cdef int clear(self, Core* s, FleetTables fleet) except -1:
        self.s, self.fleet, self.ids, self.any_part, self.names, self.members = s, fleet, {}, {}, [], None
        return 0

    cdef inline object name_of(self, const Action* action):
        return None if action.run == NONE else self.names[action.run]

    cdef int32_t find_or_add(self, int32_t queue, str name) except -1:
        key = queue, name
        known = self.ids.get(key)
        if known is not None:
            return known
        cdef int32_t run_id = slab_alloc(&self.s.tables.runs)
        cdef int32_t other = self.any_part.setdefault(name, run_id)
        run_at(self.s, run_id)[0] = RunInQueue(
            sibling=run_id, queue=queue, actions=0, unfinished=0, deferred=0, in_flight=0, parents=0,
            first_class=NONE, is_open=False, placements=0, concurrency=NEVER,
        )
        run_at(self.s, run_id).sibling, run_at(self.s, other).sibling = run_at(self.s, other).sibling, run_id
        put_item(self.names, run_id, name)
        self.ids[key] = run_id
        return run_id

    cdef list parts_of(self, str name):
        cdef list parts = []
        cdef int32_t run_id = self.any_part.get(name, NONE)
        while run_id != NONE and not (parts and run_id == parts[0]):
            parts.append(run_id)
            run_id = run_at(self.s, run_id).sibling
        return parts

    cdef int part_changed(self, int32_t run_id) except -1:
        """Mark a part for `changes`, and free it if nothing refers to it."""
        cdef Core* s = self.s
        cdef RunInQueue* run = run_at(s, run_id)
        cdef int32_t before = run_id
        name = self.names[run_id]
        if run.actions or run.is_open:
            if s.dirty.enabled:
                self.fleet.journal.mark_dirty("run", (self.fleet.names.queues[run.queue], name))
            return 0
        if s.dirty.enabled:
            self.fleet.journal.mark_deleted("run", (self.fleet.names.queues[run.queue], name))
        while run_at(s, before).sibling != run_id:
            before = run_at(s, before).sibling
        run_at(s, before).sibling = run.sibling
        if before == run_id:
            del self.any_part[name]
        else:
            self.any_part[name] = before
        del self.ids[run.queue, name]
        self.names[run_id] = None
        slab_free(&s.tables.runs, run_id)
        return 0

    cdef inline int attach(self, Action* action, int32_t queue, name) except -1:
        """Make an action refer to a queue and, unless `name` is None, to a run."""
        action.queue, action.run = queue, NONE
        queue_at(self.s, queue).counts.actions += 1
        if name is not None:
            action.run = self.find_or_add(queue, name)
            run_at(self.s, action.run).actions += 1
            if self.members is not None:
                self.members.setdefault(name, set()).add(id_of(self.s, action))
        return 0

    cdef inline int detach(self, Action* action) except -1:
        queue_at(self.s, action.queue).counts.actions -= 1
        if action.run == NONE:
            return 0
        run_at(self.s, action.run).actions -= 1
        if self.members is not None:
            name = self.names[action.run]
            self.members[name].remove(id_of(self.s, action))
            if not self.members[name]:
                del self.members[name]
        return self.part_changed(action.run)

    cdef object actions_of(self, str name):
        """Return the indexes of a run's actions, in no particular order."""
        cdef const Action* action
        cdef int32_t action_id
        if self.members is None:
            self.members = {}
            for action_id in range(self.s.tables.actions.used):
                action = action_at(self.s, action_id)
                if action.state != UNUSED and action.run != NONE:
                    self.members.setdefault(self.name_of(action), set()).add(action_id)
        return self.members.get(name, ())
