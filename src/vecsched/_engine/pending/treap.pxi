# A treap (Seidel and Aragon, 1996) of a queue's equivalence classes, ordered by the key of each one's first action.
#
# Invariant: every node has the least and the most of each measure in its subtree. A search for a class that could
# fit, or for one that could not, therefore skips whole subtrees.

cdef inline void update_extremes(const Core* s, TreapNode* node) noexcept nogil:
    cdef const int64_t* left = &treap_node_at(s, node.left).least[0] if node.left != NONE else &node.measures[0]
    cdef const int64_t* right = &treap_node_at(s, node.right).least[0] if node.right != NONE else &node.measures[0]
    cdef int32_t i
    for i in range(MEASURE_COUNT):
        node.least[i] = min(node.measures[i], min(left[i], right[i]))
    if node.left != NONE:
        left = treap_node_at(s, node.left).most
    if node.right != NONE:
        right = treap_node_at(s, node.right).most
    for i in range(POD_AXES):
        node.most[i] = max(node.measures[i], max(left[i], right[i]))


cdef void _treap_split(Core* s, int32_t root, OrderKey key, int32_t* before, int32_t* after) noexcept nogil:
    if root == NONE:
        before[0] = after[0] = NONE
        return
    cdef TreapNode* node = treap_node_at(s, root)
    if goes_before(node.key, key):
        before[0] = root
        _treap_split(s, node.right, key, &node.right, after)
    else:
        after[0] = root
        _treap_split(s, node.left, key, before, &node.left)
    update_extremes(s, node)


cdef int32_t _treap_join(Core* s, int32_t before, int32_t after) noexcept nogil:
    if before == NONE or after == NONE:
        return after if before == NONE else before
    cdef int32_t root = before if treap_priority(before) > treap_priority(after) else after
    cdef TreapNode* node = treap_node_at(s, root)
    if root == before:
        node.right = _treap_join(s, node.right, after)
    else:
        node.left = _treap_join(s, before, node.left)
    update_extremes(s, node)
    return root


cdef int32_t treap_insert(Core* s, int32_t root, int32_t new) noexcept nogil:
    """Insert a node, and return the new root."""
    cdef TreapNode* node = treap_node_at(s, new)
    if root == NONE or treap_priority(new) > treap_priority(root):
        _treap_split(s, root, node.key, &node.left, &node.right)
        update_extremes(s, node)
        return new
    cdef TreapNode* top = treap_node_at(s, root)
    if goes_before(node.key, top.key):
        top.left = treap_insert(s, top.left, new)
    else:
        top.right = treap_insert(s, top.right, new)
    update_extremes(s, top)
    return root


cdef int32_t treap_remove(Core* s, int32_t root, int32_t old) noexcept nogil:
    """Remove a node, and return the new root."""
    cdef TreapNode* top = treap_node_at(s, root)
    if root == old:
        return _treap_join(s, top.left, top.right)
    if goes_before(treap_node_at(s, old).key, top.key):
        top.left = treap_remove(s, top.left, old)
    else:
        top.right = treap_remove(s, top.right, old)
    update_extremes(s, top)
    return root


cdef void treap_update(Core* s, int32_t root, int32_t changed) noexcept nogil:
    """Carry a change of one node's measures up to the root."""
    cdef TreapNode* top = treap_node_at(s, root)
    if root != changed:
        treap_update(s, top.left if goes_before(treap_node_at(s, changed).key, top.key) else top.right, changed)
    update_extremes(s, top)


cdef inline bint is_within(const int64_t* measures, const int64_t* bound) noexcept nogil:
    cdef bint inside = True
    cdef int32_t i
    for i in range(MEASURE_COUNT):
        inside &= measures[i] <= bound[i]
    return inside


cdef int32_t treap_first(const Core* s, int32_t root, OrderKey after, const int64_t* bound) noexcept nogil:
    """Return the first class that comes after a key and whose measures are within `bound`, or NONE."""
    cdef const TreapNode* node
    cdef int32_t class_id
    while root != NONE:
        node = treap_node_at(s, root)
        if not is_within(node.least, bound):
            break
        if goes_before(after, node.key):
            class_id = treap_first(s, node.left, after, bound)
            if class_id != NONE:
                return class_id
            if is_within(node.measures, bound):
                return node.class_id
        root = node.right
    return NONE


cdef inline int32_t treap_first_eligible(const Core* s, int32_t root, int64_t eligibility) noexcept nogil:
    """Return the first eligible class of all, or NONE. With only one measure to meet, the search never backs up."""
    cdef const TreapNode* node
    while root != NONE:
        node = treap_node_at(s, root)
        if node.left != NONE and treap_node_at(s, node.left).least[ELIGIBILITY] <= eligibility:
            root = node.left
        elif node.measures[ELIGIBILITY] <= eligibility:
            return node.class_id
        else:
            root = node.right
    return NONE


cdef inline bint _exceeds_any(const int64_t* measures, const int64_t* thresholds) noexcept nogil:
    cdef int32_t i
    for i in range(POD_AXES):
        if measures[i] > thresholds[i] or thresholds[i] == INT64_MIN:
            return True
    return False


cdef int32_t treap_first_above(
    const Core* s, int32_t root, OrderKey after, const int64_t* thresholds, int64_t eligibility
) noexcept nogil:
    """Return the first eligible class after a key that requests more than a threshold on any axis, or NONE."""
    cdef const TreapNode* node
    cdef int32_t class_id
    while root != NONE:
        node = treap_node_at(s, root)
        if node.least[ELIGIBILITY] > eligibility or not _exceeds_any(node.most, thresholds):
            break
        if goes_before(after, node.key):
            class_id = treap_first_above(s, node.left, after, thresholds, eligibility)
            if class_id != NONE:
                return class_id
            if node.measures[ELIGIBILITY] <= eligibility and _exceeds_any(node.measures, thresholds):
                return node.class_id
        root = node.right
    return NONE


cdef int treap_list(const Core* s, int32_t root, Slab* out) except -1 nogil:
    """Append a treap's classes to `out`, in order."""
    while root != NONE:
        treap_list(s, treap_node_at(s, root).left, out)
        append_int(out, treap_node_at(s, root).class_id)
        root = treap_node_at(s, root).right
    return 0
