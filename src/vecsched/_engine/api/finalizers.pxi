# The clean-ups that follow attempts. They are objects and not table items, since one may outlive its action.


@cython.final
@cython.auto_pickle(False)
cdef class PendingFinalizer:
    pass


@cython.final
@cython.auto_pickle(False)
cdef class Finalizers:
    cdef int clear(self, Core* s, FleetTables fleet) except -1:
        self.s, self.fleet, self.by_order, self.waiting, self.handed_out = s, fleet, {}, {}, {}
        return 0

    cdef PendingFinalizer add(self, str action, int32_t attempt, int32_t cluster, worker, data, int64_t order):
        cdef PendingFinalizer finalizer = PendingFinalizer.__new__(PendingFinalizer)
        finalizer.action, finalizer.attempt, finalizer.cluster, finalizer.worker = action, attempt, cluster, worker
        finalizer.data, finalizer.order = data, order
        self.by_order[order] = self.waiting.setdefault(cluster, {})[order] = finalizer
        cluster_at(self.s, cluster).finalizers += 1
        self.fleet.journal.mark_dirty("lease", order)
        return finalizer

    cdef int hand_out(self, PendingFinalizer finalizer, int32_t worker_id) except -1:
        """Give a finalizer a slot of a worker, if workers are used. The caller must then call `stop_waiting`."""
        cdef Charge charge = charge_of_finalizer(self.s, finalizer.cluster)
        if worker_id != NONE:
            take_slot(self.s, worker_id)
            apply_charge(self.s, &charge, 1, NEVER)
            finalizer.worker = self.fleet.names.workers[worker_id]
        finalizer.is_handed_out = True
        self.handed_out.setdefault(finalizer.action, []).append(finalizer)
        return self.fleet.journal.mark_dirty("lease", finalizer.order)

    cdef int stop_waiting(self, PendingFinalizer finalizer) except -1:
        del self.waiting[finalizer.cluster][finalizer.order]
        if not self.waiting[finalizer.cluster]:
            del self.waiting[finalizer.cluster]
        return 0

    cdef list hand_out_waiting(self):
        """Hand out each finalizer that can have a slot, on its attempt's worker if that is still connected."""
        cdef Core* s = self.s
        cdef int32_t cluster, worker_id = NONE
        cdef PendingFinalizer each
        cdef list handed = []
        for cluster, waiting in self.waiting.items():
            for each in waiting.values():
                if s.settings.use_workers:
                    if available_on(s, cluster)[SLOTS] < 1:
                        break
                    worker_id = self.fleet.worker_ids.get(each.worker, NONE)
                    if worker_id == NONE or not is_connected_to(worker_at(s, worker_id), cluster):
                        worker_id = freest_worker(s, cluster_at(s, cluster))
                    if not has_free_slot(worker_at(s, worker_id)):
                        continue
                self.hand_out(each, worker_id)
                handed.append((each.order, each))
        handed.sort()
        for _, each in handed:
            self.stop_waiting(each)
        names = self.fleet.names.clusters
        return [Finalizer(each.action, each.attempt, names[each.cluster], each.worker, each.data) for _, each in handed]

    cdef bint complete(self, str action, int64_t attempt) except -1:
        """End the oldest handed-out finalizer of an attempt, or with 0 of any. Return False if there is none."""
        cdef PendingFinalizer each, found = None
        for each in self.handed_out.get(action, ()):
            if attempt in (0, each.attempt) and (found is None or each.order < found.order):
                found = each
        if found is None:
            return False
        self.handed_out[action].remove(found)
        if not self.handed_out[action]:
            del self.handed_out[action]
        del self.by_order[found.order]
        cluster_at(self.s, found.cluster).finalizers -= 1
        cdef Charge charge = charge_of_finalizer(self.s, found.cluster)
        if self.s.settings.use_workers:
            return_slot(self.s, self.fleet.worker_ids[found.worker])
            apply_charge(self.s, &charge, -1, NEVER)
            self.fleet.forget_worker_if_done(self.fleet.worker_ids[found.worker])
        self.fleet.journal.mark_deleted("lease", found.order)
        return True
