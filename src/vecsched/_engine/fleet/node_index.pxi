# The index that finds the best-fitting tracked node.
#
# A cluster has a treap (Seidel and Aragon, 1996) for each GPU model, with the nodes in best-fit order. Each node
# records the most that any node of its subtree has available, so a search skips subtrees in which nothing fits.
# Best fit keeps returning to the same node, which seldom changes places, so most updates touch only a node or two.

cdef enum:
    NODE_ORDINAL_BITS = 17  # enough for the largest number of tracked nodes


cdef inline void best_fit_key(
    const Node* node, int64_t gpus, int64_t cpu, int64_t* key, int64_t* tiebreak
) noexcept nogil:
    """Order nodes by available GPUs, those without any GPU first, then by available CPU, then as they are listed."""
    key[0] = max(gpus, 0) + (node.model != NONE)
    tiebreak[0] = min(max(cpu, 0), 1LL << 45) << NODE_ORDINAL_BITS | node.ordinal


cdef inline bint fits_worse(const Node* node, const Node* other) noexcept nogil:
    return (node.key > other.key) | ((node.key == other.key) & (node.tiebreak > other.tiebreak))


cdef inline bint update_node_maxima(Core* s, int32_t node_id) noexcept nogil:
    """Work out a node's `most` from its children's, and tell whether it changed."""
    cdef Node* node = node_at(s, node_id)
    cdef const int64_t* own = available_on_node(s, node_id)
    cdef const int64_t* left = <const int64_t*>node_at(s, node.left).most if node.left != NONE else own
    cdef const int64_t* right = <const int64_t*>node_at(s, node.right).most if node.right != NONE else own
    cdef int64_t most, changed = 0
    cdef int32_t axis
    for axis in range(POD_AXES):
        most = max(own[axis], max(left[axis], right[axis]))
        changed |= most ^ node.most[axis]
        node.most[axis] = most
    return changed != 0


cdef inline void _update_ancestors(Core* s, int32_t node_id) noexcept nogil:
    while node_id != NONE and update_node_maxima(s, node_id):
        node_id = node_at(s, node_id).parent


cdef inline void _attach(Core* s, int32_t parent, int32_t* link, int32_t child) noexcept nogil:
    link[0] = child
    if child != NONE:
        node_at(s, child).parent = parent


cdef int32_t _join_nodes(Core* s, int32_t before, int32_t after) noexcept nogil:
    if before == NONE or after == NONE:
        return after if before == NONE else before
    cdef int32_t root = before if treap_priority(before) > treap_priority(after) else after
    cdef Node* top = node_at(s, root)
    if root == before:
        _attach(s, root, &top.right, _join_nodes(s, top.right, after))
    else:
        _attach(s, root, &top.left, _join_nodes(s, before, top.left))
    update_node_maxima(s, root)
    return root


cdef void _split_nodes(Core* s, int32_t root, const Node* at, int32_t* before, int32_t* after) noexcept nogil:
    if root == NONE:
        before[0] = after[0] = NONE
        return
    cdef Node* top = node_at(s, root)
    cdef int32_t rest
    if fits_worse(at, top):
        before[0] = root
        _split_nodes(s, top.right, at, &rest, after)
        _attach(s, root, &top.right, rest)
    else:
        after[0] = root
        _split_nodes(s, top.left, at, before, &rest)
        _attach(s, root, &top.left, rest)
    update_node_maxima(s, root)


cdef inline void _update_key(Core* s, int32_t node_id) noexcept nogil:
    cdef Node* node = node_at(s, node_id)
    cdef const int64_t* available = available_on_node(s, node_id)
    best_fit_key(node, available[GPU], available[CPU], &node.key, &node.tiebreak)


cdef void index_node(Core* s, int32_t node_id) noexcept nogil:
    cdef Node* node = node_at(s, node_id)
    cdef int32_t* link = &node_index_at(s, node.node_index).root
    cdef int32_t before, after, parent = NONE
    _update_key(s, node_id)
    while link[0] != NONE and treap_priority(link[0]) > treap_priority(node_id):
        parent = link[0]
        link = &node_at(s, parent).right if fits_worse(node, node_at(s, parent)) else &node_at(s, parent).left
    _split_nodes(s, link[0], node, &before, &after)
    _attach(s, node_id, &node.left, before)
    _attach(s, node_id, &node.right, after)
    _attach(s, parent, link, node_id)
    update_node_maxima(s, node_id)
    _update_ancestors(s, parent)


cdef void unindex_node(Core* s, int32_t node_id) noexcept nogil:
    cdef const Node* node = node_at(s, node_id)
    cdef int32_t* link = &node_index_at(s, node.node_index).root
    cdef Node* parent
    if node.parent != NONE:
        parent = node_at(s, node.parent)
        link = &parent.left if parent.left == node_id else &parent.right
    _attach(s, node.parent, link, _join_nodes(s, node.left, node.right))
    _update_ancestors(s, node.parent)


cdef inline int32_t _child_of(const Node* node, bint right) noexcept nogil:
    return node.right if right else node.left


cdef inline int32_t neighbour_of(const Core* s, int32_t node_id, bint after) noexcept nogil:
    """Return the node just after or just before another in best-fit order, or NONE."""
    cdef int32_t next = _child_of(node_at(s, node_id), after)
    if next != NONE:
        while _child_of(node_at(s, next), not after) != NONE:
            next = _child_of(node_at(s, next), not after)
        return next
    next = node_at(s, node_id).parent
    while next != NONE and _child_of(node_at(s, next), after) == node_id:
        node_id, next = next, node_at(s, next).parent
    return next


cdef inline void reindex_node(Core* s, int32_t node_id, bint grew) noexcept nogil:
    """Bring the index up to date after what a node has available has only grown, or only shrunk."""
    cdef Node* node = node_at(s, node_id)
    if node.group == NONE:
        return
    _update_key(s, node_id)
    cdef int32_t next = neighbour_of(s, node_id, grew)
    if next != NONE and fits_worse(node, node_at(s, next)) == grew:
        unindex_node(s, node_id)
        index_node(s, node_id)
    else:
        _update_ancestors(s, node_id)
