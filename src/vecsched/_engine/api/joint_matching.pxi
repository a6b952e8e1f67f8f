# Whether a demand's pod sets fit together on the empty nodes of a cluster that picks the nodes itself.
#
# Each choice of GPU models is tried on the node groups that the cluster declares. Most demands fit even if no two pod
# sets share a node, which takes one pass over the groups to see. For the others, `fit/packing_search.pxi` decides.
#
# Invariant: a choice is ruled out only if it is certain not to fit. If the search gives up, the cluster may try.

cdef enum:
    _MAX_JOINT_CHOICES = 256  # of models; with more, the pod sets are tried once, on nodes of any model that suits
    _MAX_JOINT_NODES = 100000


cdef struct GroupPacking:
    # The caller sets these. The three arrays and `width` are as in `NodeGroups`.
    PodSetPlan plans[MAX_POD_SETS]
    int32_t plan_count, first_group, end_group, width
    const int32_t* group_models
    const int64_t* counts
    const int64_t* sizes
    # These are set here.
    int32_t models[MAX_POD_SETS]  # of each pod set, or NONE for any
    int64_t steps  # that are left to the searches of all the choices


cdef int32_t _read_group(const Core* s, void* context, int32_t group, int32_t i, int64_t* amounts) noexcept nogil:
    """A `NodeReader` for the empty nodes of a group."""
    cdef const GroupPacking* p = <const GroupPacking*>context
    cdef int64_t axis
    cdef int32_t j
    if p.plans[i].match[group] != SUITS or (p.models[i] != NONE and p.models[i] != p.group_models[group]):
        return NONE
    for j in range(p.plans[i].request_count):
        axis = p.plans[i].requests[j].axis
        amounts[j] = p.sizes[<size_t>group * p.width + axis] if axis < p.width else 0
    return group


cdef bint _fits_without_sharing(const Core* s, GroupPacking* p) noexcept:
    """Tell whether first fit places every pod when each pod set has nodes of its own."""
    cdef int64_t left[MAX_POD_SETS]
    cdef int64_t amounts[MAX_REQUESTS]
    cdef int64_t nodes, on_one, used
    cdef int32_t group, i, j, unfinished = p.plan_count
    for i in range(p.plan_count):
        left[i] = p.plans[i].count
    for group in range(p.first_group, p.end_group):
        nodes = p.counts[group]
        for i in range(p.plan_count):
            if left[i] <= 0 or _read_group(s, p, group, i, amounts) == NONE:
                continue
            on_one = left[i]
            for j in range(p.plans[i].request_count):
                on_one = min(on_one, amounts[j] // p.plans[i].requests[j].amount)
            used = min(nodes, (left[i] + on_one - 1) // on_one) if on_one else 0
            nodes, left[i] = nodes - used, left[i] - used * on_one
            unfinished -= left[i] <= 0
        if unfinished == 0:
            return True
    return False


cdef bint _may_fit_together(Core* s, GroupPacking* p) except -1:
    cdef PackingSearch search
    cdef int64_t pods = 0, nodes = 0, _
    cdef int32_t group, i
    if _fits_without_sharing(s, p):
        return True
    for i in range(p.plan_count):
        pods += p.plans[i].count
    for group in range(p.first_group, p.end_group):
        nodes += min(p.counts[group], pods)
    if nodes > _MAX_JOINT_NODES:
        return True
    cdef bytearray listed = bytearray(nodes * sizeof(NodeCandidate))
    size_buffers_for_search(s, min(pods, nodes * p.plan_count), 0)
    search.plans, search.plan_count, search.read, search.context = p.plans, p.plan_count, _read_group, p
    search.nodes, search.node_count, search.steps = <NodeCandidate*><char*>listed, 0, p.steps
    for group in range(p.first_group, p.end_group):
        for _ in range(min(p.counts[group], pods)):
            search.nodes[search.node_count].node = group
            search.node_count += 1
    cdef bint may_fit = begin_packing_search(s, &search) and run_packing_search(s, &search) != CANNOT_FIT
    p.steps = search.steps
    return may_fit


cdef list _read_choices(const Slab* table, int32_t at):
    """Return the models of each GPU pod set, from the lists that end a predicate's table."""
    cdef list choices = []
    cdef int32_t model
    while at < table.used:
        choices.append([model for model in ints(table)[at + 1:at + 1 + ints(table)[at]]])
        at += ints(table)[at] + 1
    return choices


cdef bint match_together(Core* s, GroupPacking* p, Slab* table, int32_t at) except -1:
    """Tell whether pod sets that each fit a kind of cluster may fit it together, and correct their choices of models.

    Those begin at `at` and end the table. Models that are in no choice that fits are taken out, and the choices
    among the rest that do not fit are appended, after their count.
    """
    cdef list choices = _read_choices(table, at), fitting = [], excluded = []
    cdef int32_t i, model
    p.steps = SEARCH_STEP_LIMIT
    for i in range(p.plan_count):
        p.models[i] = NONE
    if prod([len(models) for models in choices]) > _MAX_JOINT_CHOICES:
        append_int(table, 0)
        return _may_fit_together(s, p)
    for choice in product(*choices):
        for i, model in enumerate(choice):
            p.models[i] = model
        (fitting if _may_fit_together(s, p) else excluded).append(choice)
    table.used = at
    for i, models in enumerate(choices):
        kept = {choice[i] for choice in fitting}
        excluded = [choice for choice in excluded if choice[i] in kept]
        append_int(table, len(kept))
        for model in models:
            if model in kept:
                append_int(table, model)
    append_int(table, len(excluded))
    for choice in excluded:
        for model in choice:
            append_int(table, model)
    return len(fitting) > 0
