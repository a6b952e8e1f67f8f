# Reading the tables for `Scheduler`: statuses and counts.

BUCKET_TOPS = tuple([top / 1e6 for top in BUCKET_TOPS_US[:BUCKETS - 1]] + [float("inf")])


@cython.auto_pickle(False)
cdef class Questions(Actions):
    def status(self, id):
        """Return an action's `Status`."""
        self.enter()
        return self.status_of(self.known(id))

    def _known(self, list ids):
        """Return the queue and the data of each of `ids` that is known, by id."""
        self.enter()
        cdef int32_t r
        cdef dict found = {}
        for id in ids:
            r = self.find(id)
            if r != NONE:
                found[id] = self.names.queues[row_at(self.s, r).queue], self.object_of(r, DATA)
        return found

    cdef status_of(self, int32_t r):
        cdef const Row* row = row_at(self.s, r)
        return Status(
            action=self.object_of(r, ID), state=STATES[row.state], attempt=row.attempt,
            queue=self.names.queues[row.queue],
            cluster=None if row.cluster == NONE else self.names.clusters[row.cluster],
            run=self.run_name(row), demand=self.object_of(r, DEMAND),
            submitted_at=to_seconds(row.submitted_us), placed_at=to_seconds(row.placed_us),
            started_at=to_seconds(row.started_us), ended_at=to_seconds(row.ended_us),
            reason=self.end_reason(r), data=self.object_of(r, DATA),
        )

    cdef end_reason(self, int32_t r):
        cdef const Row* row = row_at(self.s, r)
        return self.end_reasons.get(r, CAUSES[row.cause] if row.state == FAILED or row.state == TIMED_OUT else None)

    def _actions(self, queue, run, state):
        self.enter()
        cdef const Row* row
        cdef int32_t r, wanted = UNUSED if state is None else STATES.index(state)
        cdef list found = []
        for r in range(self.s.rows.used) if run is None else self.rows_of_run(run):
            row = row_at(self.s, r)
            if row.state == UNUSED or (wanted != UNUSED and row.state != wanted):
                continue
            if queue is None or self.names.queues[row.queue] == queue:
                found.append((row.seq, r))
        found.sort()
        return [self.status_of(r) for _, r in found]

    def _queue_counts(self, str name):
        self.enter()
        cdef const QueueRow* q = queue_at(self.s, self.queue_ids[name])
        return {
            "pending": q.pending, "in_flight": q.charges - q.releases, "draining": q.draining,
            "submitted": q.submitted, "rejected": q.rejected, "placed": q.charges, "released": q.releases,
            "succeeded": q.succeeded, "failed": q.failed, "cancelled": q.cancelled, "timed_out": q.timed_out,
            "preempted": q.preempted, "runs": q.runs, "ties": q.ties,
        }

    def _cluster_counts(self, str name):
        self.enter()
        cdef const ClusterRow* cluster = cluster_at(self.s, self.cluster_ids[name])
        return {
            "in_flight": cluster.charges - cluster.releases, "healthy": cluster.healthy,
            "pools": cluster.pools, "leases": cluster.leases,
            "placed": cluster.charges, "released": cluster.releases,
            "unknown_admissions": cluster.unknown_admissions, "shadow_admissions": cluster.shadow_admissions,
        }

    def _pending_for(self, str cluster):
        """Count the pending actions of the queues that may use a cluster."""
        self.settle()
        cdef const QueueRow* q
        cdef int32_t i, wanted = self.cluster_ids[cluster]
        cdef int64_t pending = 0
        for i in range(self.s.active.used):
            q = queue_at(self.s, ints(&self.s.active)[i])
            if routes_to(q, wanted):
                pending += q.pending
        return pending

    def _waits(self, *, queue=None, cluster=None):
        """Return {reason: (waits begun, counts by bucket, total seconds)}."""
        self.enter()
        cdef Histogram* histogram
        cdef const int32_t* waits
        cdef int32_t reason
        if queue is not None:
            waits = queue_at(self.s, self.queue_ids[queue]).waits
        else:
            waits = cluster_at(self.s, self.cluster_ids[cluster]).waits
        found = {}
        for reason in range(REASONS):
            if waits[reason]:
                histogram = <Histogram*>self.s.histograms.data + waits[reason] - 1
                found[REASON_NAMES[reason]] = histogram.began, histogram.counts, histogram.total_us / 1e6
        return found

    def _ticks(self):
        self.enter()
        return self.s.ticks
