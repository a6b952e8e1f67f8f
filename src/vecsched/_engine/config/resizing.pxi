# Changes the size of an attempt in flight, or the nodes that it is charged to. docs/lifecycle.md has the rules.
#
# A resize first shrinks the attempt to what it keeps, and then asks the gate for each step of growth, charging the
# step so that the next one sees it. If any is refused, all of that is undone.
#
# Here a pod set's model is an axis or NONE, and its nodes are a list with an index for each pod, or are empty.


cdef list _models_by_set(Engine e, const Action* action, Py_ssize_t set_count):
    cdef list models = [NONE] * set_count
    cdef int32_t at
    for at, index in enumerate(choosing_order(e.demands.value_of(action.demand))):
        models[index] = models_of(action)[at]
    return models


cdef list _assignments_of(const Core* s, int32_t at):
    cdef list found = []
    while at != NONE:
        found.append((assignment_at(s, at).node, assignment_at(s, at).plan, assignment_at(s, at).pods))
        at = assignment_at(s, at).next
    return found


cdef list _nodes_by_set(const Core* s, demand, int32_t at, Py_ssize_t set_count):
    order, nodes = planned_order(demand), [[] for _ in range(set_count)]
    for node_id, plan, pods in _assignments_of(s, at):
        nodes[order[plan]] += [node_id] * pods
    return nodes


cdef list _runs_of(list nodes, int32_t plan):
    return [(node_id, plan, len(list(pods))) for node_id, pods in groupby(nodes)]


cdef list _assignments_for(demand, list nodes):
    return [run for plan, index in enumerate(planned_order(demand)) for run in _runs_of(nodes[index], plan)]


cdef int _fill_choice(Core* s, Choice* choice, int32_t cluster, list models, list assignments) except -1:
    cdef int32_t at
    begin_choice(s, choice, cluster)
    for at, model in enumerate(models):
        choice.models[at] = model
    for node_id, plan, pods in assignments:
        at = slab_extend(choice.assignments, 1)
        assignments_in(choice.assignments)[at] = PodAssignment(NONE, node_id, plan, pods)
    return 0


cdef int _charge_for(
    Engine e, int32_t action_id, int32_t demand_id, list models, list nodes, list assignments=None
) except -1:
    """Replace an attempt's charge. `assignments` stand in for `nodes`, to put an earlier charge back exactly."""
    cdef Choice choice
    demand = e.demands.value_of(demand_id)
    if assignments is None:
        assignments = _assignments_for(demand, nodes)
    chosen = [models[index] for index in choosing_order(demand)]
    _fill_choice(e.s, &choice, action_at(e.s, action_id).cluster, chosen, assignments)
    return replace_charge(e.s, action_id, demand_id, &choice)


cdef list _models_to_try(Engine e, int32_t demand_id, int32_t cluster, int32_t predicate, index, int32_t fixed):
    """Return the models with which a pod set of a demand suits a cluster's shapes, the most plentiful first."""
    cdef const int32_t* table = demand_at(e.s, demand_id).predicates[predicate].table
    cdef int32_t model, at = table[cluster_at(e.s, cluster).kind]
    order = choosing_order(e.demands.value_of(demand_id))
    if at == NONE or index not in order:
        return [] if at == NONE else [NONE]
    for _ in range(order.index(index)):
        at += table[at] + 1
    models = [model for model in table[at + 1:at + 1 + table[at]] if fixed == NONE or model == fixed]
    by_supply = [(-available_on(e.s, cluster)[model], at, model) for at, model in enumerate(models)]
    return [model for _, _, model in sorted(by_supply)]


cdef list _groups_of(const Core* s, list nodes):
    """Return the node group of each pod whose node is still part of its cluster."""
    return [node_at(s, node_id).group for node_id in nodes if node_at(s, node_id).group != NONE]


cdef object _crowding(Engine e, int32_t demand_id, int32_t cluster, index, list nodes):
    """Return what `growth_fits` takes as `crowding` for a pod set, or None if its other pods do not constrain it."""
    cdef const InternedDemand* demand = demand_at(e.s, demand_id)
    cdef const ClusterState* c = cluster_at(e.s, cluster)
    cdef const PodSetPlan* plan = &demand.plans[<int32_t>planned_order(e.demands.value_of(demand_id)).index(index)]
    cdef int32_t group, first = c.first_group
    if demand.within == NULL and plan.within == NULL and plan.spread_by == NULL:
        return None
    own, every = _groups_of(e.s, nodes[index]), _groups_of(e.s, [node_id for pods in nodes for node_id in pods])
    allowed, crowding = set(range(c.group_count)), np.full(c.group_count, NONE, np.int32)
    if demand.within != NULL and every:
        # The groups that share a value of the label form a chain, which goes by the first of them.
        domains = list(range(c.group_count))
        for group in range(c.group_count):
            domains[group + demand.within[first + group].to_next] = domains[group]
        allowed = {group for group in allowed if domains[group] == domains[every[0]]}
    if plan.within != NULL and own:
        allowed = {group for group in allowed if plan.within[first + group] == plan.within[first + <int32_t>own[0]]}
    pods_on = Counter([plan.spread_by[first + group] for group in own] if plan.spread_by != NULL else ())
    for group in allowed:
        if not plan.spread_by:
            crowding[group] = 0
        elif plan.spread_by[first + group] != NONE:
            pods = pods_on[plan.spread_by[first + group]]
            crowding[group] = NONE if 0 < plan.spread_limit <= pods else pods
    return crowding


cdef tuple _find_room(Engine e, int32_t action_id, int32_t demand_id, step, int32_t step_id, list models, list nodes):
    """Return the model and the assignments with which one step of growth passes the gate, or None."""
    cdef const Action* action = action_at(e.s, action_id)
    cdef const int32_t* by_group = NULL
    cdef PodAssignment each
    cdef Choice choice
    index, on_nodes, crowding = step.index_of_set, [], None
    if step.is_in_place and demand_at(e.s, step_id).plans != NULL:
        on_nodes = _runs_of(nodes[index], 0)
    elif cluster_at(e.s, action.cluster).tracks_nodes and any(nodes):
        crowding = _crowding(e, demand_id, action.cluster, index, nodes)
    if crowding is not None:
        by_group = <const int32_t*>address_of(crowding)
    for model in _models_to_try(e, demand_id, action.cluster, EXACT, index, models[index]):
        _fill_choice(e.s, &choice, action.cluster, [model], on_nodes)
        if growth_fits(e.s, action, step_id, step.is_in_place, by_group, &choice):
            found = assignments_in(choice.assignments)
            return model, [(each.node, 0, each.pods) for each in found[:choice.assignments.used]]
    return None


cdef int _charge_step(Core* s, int32_t action_id, tuple made, int64_t sign) except -1:
    cdef Choice choice
    step, step_id, model, assignments = made
    _fill_choice(s, &choice, action_at(s, action_id).cluster, [model], assignments)
    return charge_growth(s, action_at(s, action_id), step_id, step.is_in_place, &choice, sign)


cdef bint _passes_gate(
    Engine e, int32_t action_id, int32_t demand_id, list steps, list models, list nodes
) except -1:
    """Tell whether every step passes the gate. Their models and nodes are added to those of the pod sets."""
    cdef Core* s = e.s
    cdef bytes spares = copy_spares(s)
    cdef bint has_passed = False
    cdef list made = []
    drop_expired_nominations(s)
    charge_nominations(s, 1)
    try:
        for step, step_id in steps:
            for _ in range(step.repeats):
                if (found := _find_room(e, action_id, demand_id, step, step_id, models, nodes)) is None:
                    return False
                _charge_step(s, action_id, (step, step_id, *found), 1)
                made.append((step, step_id, *found))
                models[step.index_of_set] = found[0]
                if not step.is_in_place:
                    nodes[step.index_of_set] += [node_id for node_id, _, pods in found[1] for _ in range(pods)]
        has_passed = True
        return True
    finally:
        for each in made:
            _charge_step(s, action_id, each, -1)
        charge_nominations(s, -1)
        if not has_passed:
            put_back_spares(s, spares)


cdef bint _force_models(Engine e, int32_t demand_id, int32_t cluster, list models) except -1:
    """Give a model to each pod set that lacks one, as a gate that does not enforce does."""
    for index in choosing_order(e.demands.value_of(demand_id)):
        if models[index] == NONE:
            choices = _models_to_try(e, demand_id, cluster, ANY_AMOUNT, index, NONE)
            choices = choices or _models_to_try(e, demand_id, cluster, ANY_SHAPE, index, NONE)
            if not choices:
                return False
            models[index] = choices[0]
    return True


cdef bint _try_size(Engine e, int32_t action_id, int32_t demand_id, resizing, list ids, pinned_models) except -1:
    """Charge an attempt for a demand, or leave it as it is. `ids` are of what it keeps and then of each step."""
    cdef Core* s = e.s
    cdef const Action* action = action_at(s, action_id)
    cdef int32_t cluster = action.cluster, before = action.demand
    cdef bint fit = not resizing.steps
    if not fit and not (action.state != STOPPING and cluster_at(s, cluster).healthy):
        return False
    if not fit and not routes_to(s, action.queue, cluster):
        return False
    old_models = _models_by_set(e, action, len(resizing.staying))
    old_assignments = _assignments_of(s, action.assignments)
    nodes = _nodes_by_set(s, e.demands.value_of(before), action.assignments, len(old_models))
    nodes = [[had[pod] for pod in staying] if had else [] for had, staying in zip(nodes, resizing.staying)]
    models = list(old_models)
    for index, name in enumerate(pinned_models[:len(models)]):
        if models[index] == NONE:
            models[index] = e.fleet.layout.axis.get(("model", name), NONE)
    if not fit and s.settings.gate != GATE_OFF:
        _charge_for(e, action_id, ids[0], models, nodes)
        new_models = list(models)
        try:
            fit = _passes_gate(e, action_id, demand_id, list(zip(resizing.steps, ids[1:])), new_models, nodes)
        finally:
            _charge_for(e, action_id, before, old_models, None, old_assignments)
        models = new_models if fit else models
    if not fit and not (s.settings.gate != GATE_ENFORCE and _force_models(e, demand_id, cluster, models)):
        return False
    # An attempt has nodes for all of its pods or for none.
    if not fit or sum(map(len, nodes)) != e.demands.value_of(demand_id).pod_count:
        nodes = [[] for _ in nodes]
    _charge_for(e, action_id, demand_id, models, nodes)
    return True


cdef int _note_new_size(Engine e, int32_t action_id, int32_t before, demand) except -1:
    """Keep the demand that the attempt was placed with, for the action's end and for its next attempt."""
    cdef const Action* action = action_at(e.s, action_id)
    cdef SubmitOptions options = options_or_defaults(e.actions.options_of(action_id))
    cdef int32_t next_demand = before, next_queue = action.queue
    if action.extra != NONE and extra_at(e.s, action.extra).next_demand != NONE:
        next_demand, next_queue = extra_at(e.s, action.extra).next_demand, extra_at(e.s, action.extra).next_queue
    schedule_update(e.s, action_id, next_demand, next_queue)
    if options.placed_demand is None:
        options.placed_demand = e.actions.get(action_id, DEMAND)
    if options.first_queue is None:
        options.first_demand, options.first_queue = options.placed_demand, e.fleet.names.queues[action.queue]
    e.actions.end_borrowing(NONE, 0)
    e.actions.put(action_id, OPTIONS, options)
    e.actions.put(action_id, DEMAND, demand)
    return charge_replaced(e.s, action_id)


def resize_attempt(Engine e, id, demand, attempt, removed, pinned_models=()):
    """Do what `Scheduler.resize` does. `pinned_models` names the model for each pod set that has no pod now."""
    cdef Core* s = e.s
    demand = demand_from(workload_from(e, demand))
    prepare(e)
    cdef int32_t demand_id, action_id = e.actions.require(id)
    cdef const Action* action = action_at(s, action_id)
    cdef SubmitOptions options = e.actions.options_of(action_id)
    if options is not None and options.environment is not None:
        raise InvalidInput(
            f"action {quote(id)} runs in an environment, so its own demand is not charged. It cannot be resized."
        )
    if not is_in_flight(action) or attempt not in (None, action.attempt):
        return False
    old = e.demands.value_of(action.demand)
    if demand == old and not removed:
        return True
    resizing = plan_resize(old, demand, removed, action.assignments != NONE)
    # Interning may sweep the demands or match them anew, so it is all done before anything is charged.
    cdef list held = [action.demand]
    demand_at(s, action.demand).refcount += 1
    try:
        for each in (demand, resizing.kept, *[step.demand for step in resizing.steps]):
            demand_id = e.demands.intern(each, options)
            demand_at(s, demand_id).refcount += 1
            held.append(demand_id)
        e.demands.sync()
        if not _try_size(e, action_id, held[1], resizing, held[2:], pinned_models):
            return False
        _note_new_size(e, action_id, held[0], demand)
        return True
    finally:
        for demand_id in held:
            demand_at(s, demand_id).refcount -= 1


cdef list _moved_to(Engine e, int32_t cluster, list before, list names):
    """Return each pod set's nodes, given a name for each pod. A pod stays if there is no such node."""
    if len(names) != sum(map(len, before)):
        raise ValueError("there is not one node for each pod")
    found = iter([find_node(e, cluster, name) for name in names])
    return [[had if has == NONE else has for had, has in zip(pods, found)] for pods in before]


def move_pods(Engine e, id, list names):
    """Charge an attempt's pods to the nodes that they were found on, even above capacity. Tell whether any moved.

    `names` has one for each pod. A pod stays if its cluster has no node of that name. A pod set whose nodes then all
    have one GPU model is charged for that model.
    """
    prepare(e)
    cdef int32_t node_id, action_id = e.actions.require(id)
    cdef const Action* action = action_at(e.s, action_id)
    if not is_in_flight(action) or action.assignments == NONE or pool_of(e.s, action) != NONE:
        return False
    demand = e.demands.value_of(action.demand)
    before = _nodes_by_set(e.s, demand, action.assignments, len(demand.pod_sets))
    if (nodes := _moved_to(e, action.cluster, before, names)) == before:
        return False
    models = _models_by_set(e, action, len(nodes))
    for index in choosing_order(demand):
        on_nodes = {node_at(e.s, node_id).model for node_id in nodes[index] if node_at(e.s, node_id).group != NONE}
        if len(on_nodes) == 1 and NONE not in on_nodes:
            models[index] = on_nodes.pop()
    _charge_for(e, action_id, action.demand, models, nodes)
    charge_replaced(e.s, action_id)
    return True


def move_replica_pods(Engine e, environment, str cluster, int64_t number, list names):
    """Do what `move_pods` does for a replica, whose models stay as they are."""
    prepare(e)
    cdef Core* s = e.s
    cdef Choice choice
    cdef int32_t pool_id, replica_id, at, next
    pool_id, replica_id = find_replica(e, environment, cluster, number)
    if replica_id == NONE or replica_at(s, replica_id).assignments == NONE:
        return False
    at, demand = replica_at(s, replica_id).assignments, environment.demand
    before = _nodes_by_set(s, demand, at, len(demand.pod_sets))
    if (nodes := _moved_to(e, pool_at(s, pool_id).cluster, before, names)) == before:
        return False
    _fill_choice(s, &choice, pool_at(s, pool_id).cluster, [], _assignments_for(demand, nodes))
    assign_nodes_to_replica(s, pool_id, replica_id, choice.assignments)
    while at != NONE:  # the assignments that it had
        node_at(s, assignment_at(s, at).node).refcount -= 1
        next = assignment_at(s, at).next
        slab_free(&s.tables.assignments, at)
        at = next
    note_outside_event(s)
    return True
