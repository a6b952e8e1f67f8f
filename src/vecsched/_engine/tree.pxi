# A treap of a queue's lines, ordered by a key and then by the age of each line's first action. Every node
# knows the least that its subtree asks, so a search for what fits skips whole subtrees of what cannot.

cdef inline uint32_t weight_of(int32_t node) noexcept nogil:
    cdef uint64_t value = mix(<uint64_t>node + 1)
    return mix(value ^ (value >> 15) ^ (value << 33))


cdef inline bint is_after(const Node* node, int64_t key, int64_t tie) noexcept nogil:
    return (node.key > key) | ((node.key == key) & (node.tie > tie))


cdef inline void tree_pull(const Core* s, Node* node) noexcept nogil:
    cdef const int64_t* left = &node_at(s, node.left).least[0] if node.left != NONE else &node.own[0]
    cdef const int64_t* right = &node_at(s, node.right).least[0] if node.right != NONE else &node.own[0]
    cdef int32_t i
    for i in range(MEASURES):
        node.least[i] = min(node.own[i], min(left[i], right[i]))


cdef void tree_split(Core* s, int32_t root, const Node* at, int32_t* before, int32_t* after) noexcept nogil:
    if root == NONE:
        before[0] = after[0] = NONE
        return
    cdef Node* node = node_at(s, root)
    if is_after(at, node.key, node.tie):
        before[0] = root
        tree_split(s, node.right, at, &node.right, after)
    else:
        after[0] = root
        tree_split(s, node.left, at, before, &node.left)
    tree_pull(s, node)


cdef int32_t tree_join(Core* s, int32_t before, int32_t after) noexcept nogil:
    if before == NONE or after == NONE:
        return after if before == NONE else before
    cdef int32_t root = before if weight_of(before) > weight_of(after) else after
    cdef Node* node = node_at(s, root)
    if root == before:
        node.right = tree_join(s, node.right, after)
    else:
        node.left = tree_join(s, before, node.left)
    tree_pull(s, node)
    return root


cdef int32_t tree_insert(Core* s, int32_t root, int32_t new) noexcept nogil:
    """Return the root of the tree with `new` in it."""
    cdef Node* node = node_at(s, new)
    if root == NONE or weight_of(new) > weight_of(root):
        tree_split(s, root, node, &node.left, &node.right)
        tree_pull(s, node)
        return new
    cdef Node* top = node_at(s, root)
    if is_after(top, node.key, node.tie):
        top.left = tree_insert(s, top.left, new)
    else:
        top.right = tree_insert(s, top.right, new)
    tree_pull(s, top)
    return root


cdef int32_t tree_remove(Core* s, int32_t root, int32_t old) noexcept nogil:
    cdef Node* top = node_at(s, root)
    if root == old:
        return tree_join(s, top.left, top.right)
    if is_after(top, node_at(s, old).key, node_at(s, old).tie):
        top.left = tree_remove(s, top.left, old)
    else:
        top.right = tree_remove(s, top.right, old)
    tree_pull(s, top)
    return root


cdef void tree_touch(Core* s, int32_t root, int32_t changed) noexcept nogil:
    """Carry a change of one node's measures up to the root."""
    cdef Node* top = node_at(s, root)
    cdef const Node* node = node_at(s, changed)
    if root != changed:
        tree_touch(s, top.left if is_after(top, node.key, node.tie) else top.right, changed)
    tree_pull(s, top)


cdef inline bint within(const int64_t* measures, const int64_t* bound) noexcept nogil:
    cdef bint inside = True
    cdef int32_t i
    for i in range(MEASURES):
        inside &= measures[i] <= bound[i]
    return inside


cdef int32_t tree_first(const Core* s, int32_t root, int64_t key, int64_t tie, const int64_t* bound) noexcept nogil:
    """Return the first line past (key, tie) whose measures are within `bound`, or NONE."""
    cdef const Node* node
    cdef int32_t line
    while root != NONE:
        node = node_at(s, root)
        if not within(node.least, bound):
            break
        if is_after(node, key, tie):
            line = tree_first(s, node.left, key, tie, bound)
            if line != NONE:
                return line
            if within(node.own, bound):
                return node.line
        root = node.right
    return NONE


cdef int tree_list(const Core* s, int32_t root, Pool* lines) except -1 nogil:
    """Append a tree's lines, in order."""
    while root != NONE:
        tree_list(s, node_at(s, root).left, lines)
        append_int(lines, node_at(s, root).line)
        root = node_at(s, root).right
    return 0
