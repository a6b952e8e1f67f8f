# What is counted for each queue, tenant and cluster. A name must be of one that exists.


cdef inline int64_t pending_in(const QueueState* q) noexcept:
    return q.backlog.size + q.counts.held + q.counts.dependent + q.counts.not_before


def engine_counters(Engine e):
    """Return the ticks so far, and the submits that named no queue that exists."""
    enter(e)
    return e.s.tick.number, e.unknown_queue_rejections


def queue_facts(Engine e, str name):
    enter(e)
    cdef const QueueState* q = queue_at(e.s, e.fleet.queue_ids[name])
    counters = {
        "submitted": q.stats.submitted, "rejected": q.stats.rejected, "placed": q.counts.charges,
        "released": q.counts.releases, "succeeded": q.stats.succeeded, "failed": q.stats.failed,
        "cancelled": q.stats.cancelled, "timed_out": q.stats.timed_out, "preempted": q.stats.preempted,
    }
    in_flight = q.counts.charges - q.counts.releases
    return QueueFacts(pending_in(q), in_flight, q.counts.runs, q.counts.refcount, q.config.draining, counters)


def cluster_facts(Engine e, str name):
    enter(e)
    cdef const ClusterState* c = cluster_at(e.s, e.fleet.cluster_ids[name])
    counters = {
        "placed": c.charges, "released": c.releases, "unknown_admissions": c.unknown_admissions,
        "shadow_admissions": c.shadow_admissions,
    }
    return ClusterFacts(c.charges - c.releases, c.pools, c.finalizers, c.healthy, counters)


def share_of(Engine e, int32_t row):
    """Return the share by which a queue or a tenant is ordered, before it is divided by the weight."""
    enter(e)
    if quota_at(e.s, row).past.half_life_us:
        read_clock(e)
    return fair_share(e.s, row, 1)


def pending_under(Engine e, str name):
    """Count the pending actions of the queues under a tenant."""
    enter(e)
    cdef int32_t tenant = e.fleet.tenant_ids[name]
    return quota_at(e.s, tenant).limits.unfinished - used_by(e.s, tenant, SLOTS)


def node_counts(Engine e, str name):
    """Return a cluster's fragmentation, which is its free GPUs on partly used nodes, and its idle nodes."""
    enter(e)
    cdef Core* s = e.s
    cdef const ClusterState* c = cluster_at(s, e.fleet.cluster_ids[name])
    cdef const int64_t* available
    cdef const int64_t* capacity
    cdef int64_t scattered = 0, idle = 0
    cdef int32_t node_id
    for node_id in c.nodes[:c.node_count]:
        available, capacity = available_on_node(s, node_id), row_of(s, s.ledger.node_capacity, node_id)
        if is_in_service(s, c, node_at(s, node_id)):
            scattered += available[GPU] if 0 < available[GPU] < capacity[GPU] else 0
            idle += memcmp(available, capacity, s.axes.count * sizeof(int64_t)) == 0
    return scattered, idle


def head_of(Engine e, str name):
    """Return a queue's head as of the last tick, if it has one."""
    enter(e)
    cdef const Head* head = &queue_at(e.s, e.fleet.queue_ids[name]).head
    if head.action == NONE or action_at(e.s, head.action).state != PENDING:
        return None
    pods = e.actions.get(head.action, DEMAND).pod_count
    return QueueHead(e.actions.get(head.action, ID), to_seconds(head.state.since_us), pods)


cdef struct _WaitCounts:
    int64_t* by_reason
    int32_t* first_by_reason  # the first action whose reason was worked out to be each, or NONE
    int32_t classes_left
    int64_t last_step  # the value of `steps_taken` after which no reason is worked out
    int64_t steps_for_reason  # apart from packing


cdef int _count_as(Core* s, int32_t action_id, int64_t count, _WaitCounts* counts) except -1:
    cdef Why why
    if steps_taken(s) >= counts.last_step:
        counts.by_reason[action_at(s, action_id).reason] += count
        return 0
    why_waits(s, action_at(s, action_id), HONOR_NONE, &why)
    counts.last_step -= counts.steps_for_reason
    cdef int reason = NEW if why.reason == NO_REASON else reported_reason(&why)
    counts.by_reason[reason] += count
    if counts.first_by_reason[reason] == NONE:
        counts.first_by_reason[reason] = action_id
    return 0


cdef int _count_waits(Core* s, int32_t root, _WaitCounts* counts) except -1:
    """Add up a treap's classes by reason, in order. All but the first of a class wait for what its last does."""
    if root == NONE or counts.classes_left <= 0:
        return 0
    _count_waits(s, treap_node_at(s, root).left, counts)
    cdef const PendingClass* group = class_at(s, treap_node_at(s, root).class_id)
    if counts.classes_left > 0:
        _count_as(s, group.actions.first, 1, counts)
        if group.length > 1:
            _count_as(s, group.actions.last, group.length - 1, counts)
    counts.classes_left -= 1
    return _count_waits(s, treap_node_at(s, root).right, counts)


def steps_so_far(Engine e):
    """Return the steps that packing and forecasts have taken since the engine was made or restored."""
    enter(e)
    return steps_taken(e.s)


def waiting_by_reason(Engine e, str name, int32_t max_classes, int64_t max_steps, dict examples=None):
    """Count a queue's pending actions by why they wait, over its first `max_classes` equivalence classes.

    Once `max_steps` have been taken, the rest are counted under the reasons that a tick last recorded.
    `examples` is given the id of one action for each reason that was worked out.
    """
    cdef int64_t counts[REASON_COUNT]
    cdef int32_t firsts[REASON_COUNT]
    memset(counts, 0, sizeof(counts))
    prepare(e)
    cdef int32_t i, queue = e.fleet.queue_ids[name]
    for i in range(REASON_COUNT):
        firsts[i] = NONE
    cdef const Backlog* backlog = &queue_at(e.s, queue).backlog
    cdef _WaitCounts found = _WaitCounts(&counts[0], &firsts[0], max_classes, steps_taken(e.s) + max_steps, 0)
    drop_expired_nominations(e.s)
    for i in range(e.s.reservations.nominations.used):
        counts[<int>PREEMPTING] += nomination_at(e.s, i).queue == queue
    if max_classes > 0 and backlog.trees[IN_ORDER] != NONE:
        found.steps_for_reason = steps_to_explain(e.s, queue)
        charge_nominations(e.s, 1)
        try:
            _count_waits(e.s, backlog.trees[IN_ORDER], &found)
        finally:
            charge_nominations(e.s, -1)
    if found.classes_left > 0 and backlog.fresh.first == NONE and e.s.pending.returning.first == NONE:
        counts[<int>BACKOFF] += backlog.size - sum(counts)  # no other action can be outside every class
    cdef const QueueCounts* deferred = &queue_at(e.s, queue).counts
    counts[<int>HELD], counts[<int>DEPENDENCY] = deferred.held, deferred.dependent
    counts[<int>NOT_BEFORE] = deferred.not_before
    if examples is not None:
        for i, reason in REASONS.items():
            if firsts[i] != NONE:
                examples[reason] = e.actions.get(firsts[i], ID)
    return {reason: counts[code] for code, reason in REASONS.items() if counts[code]}


cdef int64_t _largest_run_under(const Core* s, int32_t tenant) except -1:
    """Read the table of runs in the order in which it is stored, which takes a few nanoseconds for each."""
    cdef bytearray is_counted = bytearray(s.tables.runs.used)
    cdef const RunInQueue* run
    cdef int64_t largest = 0
    cdef int32_t run_id, part
    cdef bint live
    for run_id in range(s.tables.runs.used):
        run = run_at(s, run_id)
        # A free item of the table has no unfinished actions.
        if run.unfinished == 0 or (run.sibling == run_id and run.unfinished <= largest) or is_counted[run_id]:
            continue
        largest, part = max(largest, unfinished_under(s, run_id, tenant, &live)), run.sibling
        while part != run_id:
            is_counted[part], part = True, run_at(s, part).sibling
    return largest


def tenant_counts(Engine e, str name):
    """Count a tenant's runs and unfinished actions."""
    enter(e)
    cdef int32_t tenant = e.fleet.tenant_ids[name]
    cdef const SubmitLimits* limits = &quota_at(e.s, tenant).limits
    if limits.max_actions_per_run == NEVER:
        return TenantCounts(limits.runs, limits.unfinished, None)
    largest = limits.unfinished and max(_largest_run_under(e.s, tenant), 1)
    return TenantCounts(limits.runs, limits.unfinished, largest)


def pending_for_cluster(Engine e, str name):
    """Count the pending actions of the queues that may use a cluster."""
    enter(e)
    e.demands.sync()
    cdef int32_t queue, cluster = e.fleet.cluster_ids[name]
    cdef int64_t pending = 0
    for queue in e.fleet.queue_ids.values():
        if pending_in(queue_at(e.s, queue)) and routes_to(e.s, queue, cluster):
            pending += pending_in(queue_at(e.s, queue))
    return pending


cdef dict _read_histograms(const Core* s, const int32_t* waits):
    cdef WaitHistogram* histogram
    cdef dict found = {}
    for code, reason in REASONS.items():
        if waits[code]:
            histogram = <WaitHistogram*>s.tables.histograms.data + waits[code] - 1
            found[reason] = waits_from(histogram.began, histogram.counts, histogram.total_us / 1e6, BUCKET_TOPS)
    return found


def queue_waits(Engine e, str name):
    enter(e)
    return _read_histograms(e.s, queue_at(e.s, e.fleet.queue_ids[name]).stats.waits)


def cluster_waits(Engine e, str name):
    enter(e)
    return _read_histograms(e.s, cluster_at(e.s, e.fleet.cluster_ids[name]).waits)
