# Tracked nodes: what pods take from them, and the index that finds the best fit.
#
# A bank is a treap of nodes in best-fit order, in which each knows the most that its subtree has free.
# Best fit keeps returning to one node, which seldom changes places, so most updates touch a node or two.

cdef inline void rank_host(const Host* host, int64_t gpus, int64_t cpu, int64_t* key, int64_t* tie) noexcept nogil:
    """Order by GPUs free, nodes without any first, then by CPU free, then as listed."""
    key[0] = max(gpus, 0) + (host.model != NONE)
    tie[0] = min(max(cpu, 0), 1LL << 45) << 17 | host.ordinal


cdef inline bint fits_worse(const Host* host, const Host* other) noexcept nogil:
    return (host.key > other.key) | ((host.key == other.key) & (host.tie > other.tie))


cdef inline bint pull_host(const Core* s, int32_t h) noexcept nogil:
    """Work out a node's `most` from its children's, and tell whether it changed."""
    cdef Host* host = host_at(s, h)
    cdef int64_t* own = vector(s, s.host_free, h)
    cdef int64_t* left = &host_at(s, host.left).most[0] if host.left != NONE else own
    cdef int64_t* right = &host_at(s, host.right).most[0] if host.right != NONE else own
    cdef int64_t most, changed = 0
    cdef int32_t axis
    for axis in range(COUNT):
        most = max(own[axis], max(left[axis], right[axis]))
        changed |= most ^ host.most[axis]
        host.most[axis] = most
    return changed != 0


cdef inline void pull_upward(const Core* s, int32_t h) noexcept nogil:
    while h != NONE and pull_host(s, h):
        h = host_at(s, h).parent


cdef inline void attach(const Core* s, int32_t parent, int32_t* link, int32_t child) noexcept nogil:
    link[0] = child
    if child != NONE:
        host_at(s, child).parent = parent


cdef int32_t join_hosts(const Core* s, int32_t before, int32_t after) noexcept nogil:
    if before == NONE or after == NONE:
        return after if before == NONE else before
    cdef int32_t root = before if weight_of(before) > weight_of(after) else after
    cdef Host* top = host_at(s, root)
    if root == before:
        attach(s, root, &top.right, join_hosts(s, top.right, after))
    else:
        attach(s, root, &top.left, join_hosts(s, before, top.left))
    pull_host(s, root)
    return root


cdef void split_hosts(const Core* s, int32_t root, const Host* at, int32_t* before, int32_t* after) noexcept nogil:
    if root == NONE:
        before[0] = after[0] = NONE
        return
    cdef Host* top = host_at(s, root)
    cdef int32_t rest
    if fits_worse(at, top):
        before[0] = root
        split_hosts(s, top.right, at, &rest, after)
        attach(s, root, &top.right, rest)
    else:
        after[0] = root
        split_hosts(s, top.left, at, before, &rest)
        attach(s, root, &top.left, rest)
    pull_host(s, root)


cdef void bank_host(const Core* s, int32_t h) noexcept nogil:
    cdef Host* host = host_at(s, h)
    cdef int32_t* link = &bank_at(s, host.bank).root
    cdef int32_t before, after, parent = NONE
    while link[0] != NONE and weight_of(link[0]) > weight_of(h):
        parent = link[0]
        link = &host_at(s, parent).right if fits_worse(host, host_at(s, parent)) else &host_at(s, parent).left
    split_hosts(s, link[0], host, &before, &after)
    attach(s, h, &host.left, before)
    attach(s, h, &host.right, after)
    attach(s, parent, link, h)
    pull_host(s, h)
    pull_upward(s, parent)


cdef void unbank_host(const Core* s, int32_t h) noexcept nogil:
    cdef const Host* host = host_at(s, h)
    cdef int32_t* link = &bank_at(s, host.bank).root
    if host.parent != NONE:
        link = &host_at(s, host.parent).left if host_at(s, host.parent).left == h else &host_at(s, host.parent).right
    attach(s, host.parent, link, join_hosts(s, host.left, host.right))
    pull_upward(s, host.parent)


cdef inline int32_t child_of(const Host* host, bint right) noexcept nogil:
    return host.right if right else host.left


cdef inline int32_t neighbour(const Core* s, int32_t h, bint after) noexcept nogil:
    cdef int32_t next = child_of(host_at(s, h), after)
    if next != NONE:
        while child_of(host_at(s, next), not after) != NONE:
            next = child_of(host_at(s, next), not after)
        return next
    next = host_at(s, h).parent
    while next != NONE and child_of(host_at(s, next), after) == h:
        h, next = next, host_at(s, next).parent
    return next


cdef inline void rerank_host(const Core* s, int32_t h, bint grew) noexcept nogil:
    """Bring the index up to date after what a node has free went only up, or only down."""
    cdef Host* host = host_at(s, h)
    if host.group == NONE:
        return
    rank_host(host, vector(s, s.host_free, h)[GPU], vector(s, s.host_free, h)[CPU], &host.key, &host.tie)
    cdef int32_t next = neighbour(s, h, grew)
    if next != NONE and fits_worse(host, host_at(s, next)) == grew:
        unbank_host(s, h)
        bank_host(s, h)
    else:
        pull_upward(s, h)


cdef inline bint in_service(const Core* s, const ClusterRow* cluster, const Host* host) noexcept nogil:
    return host.healthy and (not cluster.tied or (host.worker != NONE and worker_at(s, host.worker).slots > 0))


cdef inline void add_pods(int64_t* to, const PodPlan* plan, int64_t pods) noexcept nogil:
    cdef int32_t i
    for i in range(plan.axes):
        to[plan.asks[2 * i]] += pods * plan.asks[2 * i + 1]


cdef inline void add_spots(
    const Core* s, int64_t* matrix, const Shape* shape, int32_t at, int64_t sign
) noexcept nogil:
    cdef const Spot* spot
    while at != NONE:
        spot = spot_at(s, at)
        add_pods(vector(s, matrix, spot.host), &shape.plans[spot.plan], sign * spot.pods)
        if matrix == s.host_free:
            rerank_host(s, spot.host, sign > 0)
        at = spot.next


cdef inline int32_t keep_spots(Core* s, const Pool* found) except -2 nogil:
    """Return the first of a lasting copy of the spots that a search found, or NONE."""
    cdef int32_t i, at, first = NONE
    for i in range(found.used - 1, -1, -1):
        at = pool_take(&s.spots)
        spot_at(s, at)[0] = spots_in(found)[i]
        spot_at(s, at).next, first = first, at
        host_at(s, spot_at(s, at).host).users += 1
    return first


cdef inline void drop_spots(Core* s, int32_t* first) noexcept nogil:
    cdef int32_t at
    while first[0] != NONE:
        at, first[0] = first[0], spot_at(s, first[0]).next
        host_at(s, spot_at(s, at).host).users -= 1
        pool_return(&s.spots, at)
