# A node for each pod of a demand, all or none. Nothing here changes the fleet or allocates.

cdef struct Packing:  # one pod set's turn
    const View* view
    const ClusterRow* cluster
    const PodPlan* plan
    int32_t model
    int64_t* base  # a node has its row of this,
    int64_t* change  # plus its row of this if there is one


cdef inline void begin_packing(const Core* s, Packing* p, int32_t cluster, const View* view) noexcept nogil:
    p.view, p.cluster = view, cluster_at(s, cluster)
    p.base = s.host_capacity if view.when <= EMPTY else s.host_whole if view.when < FUTURE else s.host_free
    p.change = s.host_freed if view.when == FUTURE else s.host_pinned if view.when == FREED_BUT_PARENTS else NULL


cdef inline int64_t host_has(const Core* s, const Packing* p, int32_t h, int64_t axis) noexcept nogil:
    return vector(s, p.base, h)[axis] + (vector(s, p.change, h)[axis] if p.change else 0)


cdef inline bint suits(const Core* s, const Packing* p, const Host* host) noexcept nogil:
    cdef int32_t group = p.cluster.first_group + host.group
    if p.plan.match[group] != HAS_LABELS | HAS_MODEL or (p.model != NONE and host.model != p.model):
        return False
    if (p.plan.within and p.plan.within[group] == NONE) or (p.plan.spread_by and p.plan.spread_by[group] == NONE):
        return False
    if p.view.when != AS_BUILT and not in_service(s, p.cluster, host):
        return False
    if p.view.when == NOW and p.cluster.tied:
        return worker_at(s, host.worker).used < worker_at(s, host.worker).slots
    return True


cdef inline int64_t pods_on(Core* s, const Packing* p, int32_t h, int64_t wanted, bint gang) noexcept nogil:
    """Return how many of `wanted` pods a node holds. In a `gang`, earlier pod sets have taken some of it."""
    cdef const Host* host = host_at(s, h)
    cdef const int64_t* asks = p.plan.asks
    cdef int64_t* have = s.host_have
    cdef int32_t i
    if not suits(s, p, host):
        return 0
    for i in range(p.plan.axes):
        have[asks[2 * i]] = host_has(s, p, h, asks[2 * i])
    if p.view.ask and host.hold != NONE:
        lower_to_holds(s, p.view.ask, host.hold, p.plan, have)
    if p.view.ranking == FEWEST_VICTIMS:
        add_lodgers(s, host.lodgers, have)
    for i in range(p.plan.axes):
        if gang:
            have[asks[2 * i]] -= vector(s, s.host_taken, h)[asks[2 * i]]
        if have[asks[2 * i]] < asks[2 * i + 1]:
            return 0
        if wanted > 1:
            wanted = min(wanted, have[asks[2 * i]] // asks[2 * i + 1])
    return wanted


cdef inline bint goes_before(const Option* a, const Option* b) noexcept nogil:
    return a.round < b.round if a.round != b.round else a.key < b.key if a.key != b.key else a.tie < b.tie


cdef inline void sink_option(Option* options, int32_t count, int32_t at) noexcept nogil:
    cdef Option moved = options[at]
    cdef int32_t child = 2 * at + 1
    while child < count:
        child += child + 1 < count and goes_before(&options[child + 1], &options[child])
        if not goes_before(&options[child], &moved):
            break
        options[at], at, child = options[child], child, 2 * child + 1
    options[at] = moved


cdef inline int64_t ordered(double value) noexcept nogil:
    """Return an integer that orders as a double does."""
    cdef int64_t bits
    value += 0.0  # which makes one zero of the two
    memcpy(&bits, &value, sizeof(bits))
    return bits if bits >= 0 else bits ^ INT64_MAX


cdef bint score_option(Core* s, const Packing* p, Option* option) noexcept nogil:
    cdef int64_t free[COUNT]
    cdef int64_t need[COUNT]
    cdef double score
    cdef int32_t axis, h = option.host
    for axis in range(COUNT):
        free[axis] = vector(s, s.host_free, h)[axis] - vector(s, s.host_taken, h)[axis]
        need[axis] = max(p.plan.least[axis], 0)
    if s.failed_cluster != NONE:
        return False
    if s.node_scorer(free, vector(s, s.host_capacity, h), need, &score) != 1:
        s.failed_cluster, s.failed_host = host_at(s, h).cluster, h
        return False
    option.key = ordered(-score)
    return True


cdef double shortfall_on(const Core* s, const PodPlan* plan, int32_t h) noexcept nogil:
    """Return the largest share of one more pod's request that a node lacks now."""
    cdef double most = 0
    cdef int64_t axis, each, have
    cdef int32_t i
    for i in range(plan.axes):
        axis, each = plan.asks[2 * i], plan.asks[2 * i + 1]
        have = max(vector(s, s.host_free, h)[axis] - vector(s, s.host_taken, h)[axis], 0)
        most = max(most, <double>(each - have) / <double>each)
    return most


cdef inline bint rank_option(Core* s, const Packing* p, Option* option) noexcept nogil:
    """Rank a node for the next pod, and tell whether it can be had."""
    cdef const int64_t* taken = vector(s, s.host_taken, option.host)
    if p.view.ranking == BEST_FIT:
        rank_host(
            host_at(s, option.host), host_has(s, p, option.host, GPU) - taken[GPU],
            host_has(s, p, option.host, CPU) - taken[CPU], &option.key, &option.tie,
        )
        return True
    option.tie = host_at(s, option.host).ordinal
    if p.view.ranking == CLOSEST_TO_FREE:
        option.key = ordered(shortfall_on(s, p.plan, option.host))
        return True
    return score_option(s, p, option) if p.view.ranking == BY_SCORE else count_victims(s, p.plan, option)


cdef int64_t search_bank(Core* s, const Packing* p, int32_t h, int64_t wanted) noexcept nogil:
    """List the best nodes of a subtree until they hold `wanted` pods, and return how many are still wanted."""
    cdef const int64_t* least = &p.plan.least[0]
    cdef const Host* host
    cdef int64_t room
    while h != NONE and wanted > 0:
        host = host_at(s, h)
        if (
            (host.most[CPU] < least[CPU]) | (host.most[MEMORY] < least[MEMORY]) | (host.most[DISK] < least[DISK])
            | (host.most[GPU] < least[GPU])
        ):
            break
        if host.left != NONE:
            wanted = search_bank(s, p, host.left, wanted)
        room = pods_on(s, p, h, p.plan.count, False) if wanted > 0 else 0
        if room:
            (<Option*>s.options.data)[s.options.used] = Option(0, host.key, host.tie, h, <int32_t>room)
            s.options.used += 1
        h, wanted = host.right, wanted - room
    return wanted


cdef inline void list_by_index(Core* s, const Packing* p) noexcept nogil:
    cdef int32_t at = p.cluster.first_bank
    cdef const Bank* bank
    while at != NONE:
        bank = bank_at(s, at)
        # The bank without GPUs is first, and all of it is better than any of another.
        if (p.model == NONE or p.model == bank.model) and search_bank(s, p, bank.root, p.plan.count) <= 0:
            if p.model == bank.model:
                return
        at = bank.next


cdef inline int64_t* count_for(const Core* s, const Packing* p, const int32_t* labels, int32_t h) noexcept nogil:
    return <int64_t*>s.label_counts.data + labels[p.cluster.first_group + host_at(s, h).group]


cdef void clear_counts(Core* s, const Packing* p, const int32_t* labels) noexcept nogil:
    cdef int32_t i
    for i in range(s.options.used):
        count_for(s, p, labels, (<Option*>s.options.data)[i].host)[0] = 0


cdef void narrow_to_one_value(Core* s, const Packing* p) noexcept nogil:
    """Keep the nodes of one value of `within`, which is the one with the least room that is enough.

    Where room must first come free, it is the one whose nodes rank best.
    """
    cdef Option* options = <Option*>s.options.data
    cdef const int64_t* best = NULL
    cdef const int64_t* room
    cdef int32_t i, first = 0, kept = 0
    cdef bint by_rank = p.view.ranking > BY_SCORE
    clear_counts(s, p, p.plan.within)
    for i in range(s.options.used):
        count_for(s, p, p.plan.within, options[i].host)[0] += options[i].room
    for i in range(s.options.used):
        room = count_for(s, p, p.plan.within, options[i].host)
        if room[0] >= p.plan.count:
            if best == NULL or (goes_before(&options[i], &options[first]) if by_rank else room[0] < best[0]):
                best, first = room, i
    for i in range(s.options.used):
        if count_for(s, p, p.plan.within, options[i].host) == best:
            options[kept] = options[i]
            kept += 1
    s.options.used = kept


cdef void list_by_scan(Core* s, const Packing* p) noexcept nogil:
    cdef Option option
    cdef int32_t h
    option.round = 0
    for h in p.cluster.hosts[:p.cluster.host_count]:
        option.host, option.room = h, <int32_t>pods_on(s, p, h, MAX_PODS if p.plan.within else p.plan.count, True)
        if option.room and rank_option(s, p, &option):
            (<Option*>s.options.data)[s.options.used] = option
            s.options.used += 1
    if p.plan.within:
        narrow_to_one_value(s, p)
    if p.plan.spread_by:
        clear_counts(s, p, p.plan.spread_by)


cdef inline void add_to_trial(Core* s, int32_t host, int32_t plan, int32_t pods) noexcept nogil:
    cdef Spot* next = spots_in(&s.trial) + s.trial.used
    if s.trial.used and (next - 1).host == host and (next - 1).plan == plan:
        (next - 1).pods += pods
    else:
        next[0] = Spot(NONE, host, plan, pods)
        s.trial.used += 1


cdef inline bint fill_options(Core* s, const Packing* p, int32_t plan, bint takes) noexcept nogil:
    """Give each pod the best option. If it `takes`, what the pods need is entered in `host_taken`."""
    cdef Option* options = <Option*>s.options.data
    cdef int32_t i, pods, count = s.options.used
    cdef int64_t wanted = p.plan.count
    # A node that is the best fit for one pod is so for the next, until it is full.
    cdef bint one_by_one = p.view.ranking != BEST_FIT or p.plan.spread_by != NULL
    cdef int64_t* placed = NULL
    for i in range(count // 2 - 1, -1, -1):
        sink_option(options, count, i)
    while wanted and count:
        if p.plan.spread_by:
            placed = count_for(s, p, p.plan.spread_by, options[0].host)
            if options[0].round < placed[0]:
                options[0].round = placed[0]
                sink_option(options, count, 0)
                continue
            placed[0] += 1
        pods = 1 if one_by_one else <int32_t>min(wanted, options[0].room)
        add_to_trial(s, options[0].host, plan, pods)
        if takes:
            add_pods(vector(s, s.host_taken, options[0].host), p.plan, pods)
        wanted, options[0].room = wanted - pods, options[0].room - pods
        if wanted:
            if not (options[0].room and rank_option(s, p, options)):
                count -= 1
                options[0] = options[count]
            sink_option(options, count, 0)
    return wanted == 0


cdef void add_found(Core* s, const Shape* shape, const Pool* found, int64_t sign) noexcept nogil:
    cdef const Spot* spot
    cdef int32_t i
    for i in range(found.used):
        spot = spots_in(found) + i
        add_pods(vector(s, s.host_taken, spot.host), &shape.plans[spot.plan], sign * spot.pods)


cdef bint pack_gang(Core* s, Packing* p, const Shape* shape, const int16_t* models) noexcept nogil:
    """Place pod set after pod set. One that finds no room goes first in the next try."""
    cdef int32_t order[MAX_SETS]
    cdef int32_t at, failed, _
    s.trial.used = 0
    for at in range(shape.plan_count):
        order[at] = at
    for _ in range(min(2 * shape.plan_count, 8)):
        s.trial.used = at = 0
        while at < shape.plan_count:
            p.plan, p.model = &shape.plans[order[at]], models[order[at]] if order[at] < shape.sets else NONE
            s.options.used = 0
            list_by_scan(s, p)
            if not fill_options(s, p, order[at], True):
                break
            at += 1
        add_found(s, shape, &s.trial, -1)
        if at == shape.plan_count or at == 0:
            return at == shape.plan_count
        failed = order[at]
        memmove(order + 1, order, at * sizeof(int32_t))
        order[0] = failed
    return shape.plan_count == 0


cdef inline bint is_simple(const Shape* shape) noexcept nogil:
    return shape.plan_count == 1 and shape.plans[0].within == NULL and shape.plans[0].spread_by == NULL


cdef inline int64_t* tallies_of(const Core* s, int32_t cluster) noexcept nogil:
    return <int64_t*>s.tallies.data + <size_t>cluster * MAX_SETS


cdef void tally_host(Core* s, int32_t h, int64_t sign) noexcept nogil:
    """Count in or out the pods of each set of the tallied demand that a node holds in the future."""
    cdef View view = View(FUTURE, NONE, NULL, BEST_FIT, NULL)
    cdef Packing p
    cdef int32_t i, cluster = host_at(s, h).cluster
    begin_packing(s, &p, cluster, &view)
    for i in range(s.tallied.plan_count):
        p.plan, p.model = &s.tallied.plans[i], NONE
        tallies_of(s, cluster)[i] += sign * pods_on(s, &p, h, p.plan.count, False)


cdef bint tallies_suffice(Core* s, int32_t index) noexcept nogil:
    """Tell whether each pod set, alone, has room. It spares a search after each of thousands of ends."""
    cdef ClusterRow* cluster = cluster_at(s, index)
    cdef int32_t i
    if cluster.tallied_at != s.futures:
        cluster.tallied_at = s.futures
        memset(tallies_of(s, index), 0, MAX_SETS * sizeof(int64_t))
        for i in cluster.hosts[:cluster.host_count]:
            tally_host(s, i, 1)
    for i in range(s.tallied.plan_count):
        if tallies_of(s, index)[i] < s.tallied.plans[i].count:
            return False
    return True


cdef bint pack(Core* s, const Shape* shape, int32_t cluster, const int16_t* models, const View* view) noexcept nogil:
    """Tell whether every pod gets a node. Only then is `view.out` written."""
    cdef Packing p
    cdef bint packed
    begin_packing(s, &p, cluster, view)
    if view.when == NOW and view.ranking == BEST_FIT and is_simple(shape):
        p.plan, p.model = shape.plans, models[0] if shape.sets else NONE
        s.trial.used = s.options.used = 0
        list_by_index(s, &p)
        packed = fill_options(s, &p, 0, False)
    elif view.when <= EMPTY and view.out == NULL and is_simple(shape) and not (p.cluster.sick or p.cluster.tied):
        return True  # the demand's table has said so
    elif view.when == FUTURE and view.ranking == BEST_FIT and shape == s.tallied and not tallies_suffice(s, cluster):
        return False
    else:
        packed = pack_gang(s, &p, shape, models)
    if packed and view.out:
        view.out[0], s.trial = s.trial, view.out[0]
    return packed
