# Clean-up leases. They are objects, not rows, since one may outlive the memory of its action.

@cython.final
@cython.auto_pickle(False)
cdef class Lease:
    cdef str action
    cdef object worker, data
    cdef int32_t attempt, cluster
    cdef int64_t order
    cdef bint handed_out


cdef inline bint is_connected_to(const Worker* worker, int32_t cluster) noexcept:
    return worker.heap_at != NONE and worker.cluster == cluster


@cython.auto_pickle(False)
cdef class Leases(Settings):
    cdef dict leases  # by order
    cdef dict waiting_leases  # by cluster, then by order
    cdef dict leases_out  # lists, by action

    cdef int clear(self, bint use_workers) except -1:
        self.leases, self.waiting_leases, self.leases_out = {}, {}, {}
        return Settings.clear(self, use_workers)

    @cython.final
    cdef Lease add_lease(self, str action, int32_t attempt, int32_t cluster, worker, data, int64_t order):
        cdef Lease lease = Lease.__new__(Lease)
        lease.action, lease.attempt, lease.cluster, lease.worker = action, attempt, cluster, worker
        lease.data, lease.order = data, order
        self.leases[order] = self.waiting_leases.setdefault(cluster, {})[order] = lease
        cluster_at(self.s, cluster).leases += 1
        self.note("lease", order)
        return lease

    @cython.final
    cdef int hand_out(self, Lease lease, int32_t worker) except -1:
        if worker != NONE:
            vector(self.s, self.s.free, lease.cluster)[COUNT] -= 1
            take_slot(self.s, worker)
            room_changed(self.s, lease.cluster, False, NEVER)
            lease.worker = self.names.workers[worker]
        lease.handed_out = True
        self.leases_out.setdefault(lease.action, []).append(lease)
        return self.note("lease", lease.order)

    @cython.final
    cdef int stop_waiting(self, Lease lease) except -1:
        del self.waiting_leases[lease.cluster][lease.order]
        if not self.waiting_leases[lease.cluster]:
            del self.waiting_leases[lease.cluster]
        return 0

    @cython.final
    cdef list hand_out_leases(self):
        cdef Core* s = self.s
        cdef int32_t cluster, worker = NONE
        cdef Lease lease
        cdef list handed = []
        for cluster, waiting in self.waiting_leases.items():
            for lease in waiting.values():
                if s.use_workers:
                    if vector(s, s.free, cluster)[COUNT] < 1:
                        break
                    worker = self.worker_ids.get(lease.worker, NONE)
                    if worker == NONE or not is_connected_to(worker_at(s, worker), cluster):
                        worker = freest_worker(s, cluster_at(s, cluster))
                    if worker_at(s, worker).used >= worker_at(s, worker).slots:
                        continue
                self.hand_out(lease, worker)
                handed.append((lease.order, lease))
        handed.sort()
        for _, lease in handed:
            self.stop_waiting(lease)
        return [
            Finalizer(lease.action, lease.attempt, self.names.clusters[lease.cluster], lease.worker, lease.data)
            for _, lease in handed
        ]

    def finalized(self, id, *, attempt=None):
        """Report that the clean-up after an attempt is done. Return False if that is no news."""
        cdef str name = key_from(id, "an action's id")
        cdef int64_t number = attempt_from(attempt)
        cdef Lease each, lease = None
        self.enter()
        for each in self.leases_out.get(name, ()):
            if number in (0, each.attempt) and (lease is None or each.order < lease.order):
                lease = each
        if lease is None:
            return False
        self.leases_out[name].remove(lease)
        if not self.leases_out[name]:
            del self.leases_out[name]
        del self.leases[lease.order]
        cluster_at(self.s, lease.cluster).leases -= 1
        if self.s.use_workers:
            vector(self.s, self.s.free, lease.cluster)[COUNT] += 1
            return_slot(self.s, self.worker_ids[lease.worker])
            room_changed(self.s, lease.cluster, True, NEVER)
            self.settle_worker(self.worker_ids[lease.worker])
        self.note_gone("lease", lease.order)
        return True
