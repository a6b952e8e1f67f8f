# What can be read off an action, the order of actions, and the doubly linked lists that they are kept in.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.containers.basics cimport NEVER, NO_TIME, NONE
from vecsched._engine.containers.slab cimport slab_alloc
from vecsched._engine.state.access cimport action_at, demand_at, extra_at, queue_at
from vecsched._engine.state.constants cimport (
    ASSIGNED, CANCELLED, FAILED, GREW_POOL, KEEPS_RUN, KEPT_RUN, NO_ESTIMATE, PENDING, RANK_IS_DEADLINE, RUNNING,
    STARTED_POOL, STOPPING, SUCCEEDED, TIMED_OUT, TYPICAL_RUNTIME,
)
from vecsched._engine.state.core cimport Core
from vecsched._engine.state.work cimport Action, ActionExtra, ActionList, HeadState, InternedDemand, OrderKey


cdef inline bint is_in_flight(const Action* action) noexcept nogil:
    return action.state in (ASSIGNED, RUNNING, STOPPING)


cdef inline bint is_unfinished(const Action* action) noexcept nogil:
    return action.state == PENDING or is_in_flight(action)


cdef inline bint has_ended(const Action* action) noexcept nogil:
    return action.state in (SUCCEEDED, FAILED, CANCELLED, TIMED_OUT)


cdef inline int32_t id_of(const Core* s, const Action* action) noexcept nogil:
    return <int32_t>(action - action_at(s, 0))


cdef inline const int16_t* models_of(const Action* action) noexcept nogil:
    return <const int16_t*>action.models if action.models else <const int16_t*>&action.model


cdef inline int32_t run_of(const Action* action) noexcept nogil:
    return KEPT_RUN if action.flags & KEEPS_RUN else action.run


cdef inline int32_t pool_of(const Core* s, const Action* action) noexcept nogil:
    return NONE if action.extra == NONE else extra_at(s, action.extra).pool


cdef inline int32_t parent_of(const Core* s, const Action* action) noexcept nogil:
    """Return an action's parent if that is unfinished, and otherwise NONE."""
    cdef int32_t parent = NONE if action.extra == NONE else extra_at(s, action.extra).parent
    if parent == NONE or action_at(s, parent).seq != extra_at(s, action.extra).parent_seq:
        return NONE
    return parent if is_unfinished(action_at(s, parent)) else NONE


cdef inline const InternedDemand* demand_of(const Core* s, const Action* action) noexcept nogil:
    return demand_at(s, action.demand)


cdef inline int32_t demand_brought(const Core* s, const Action* action) noexcept nogil:
    """Return what an action in flight added to its cluster. Its `assignments` and its models are of that demand."""
    if action.flags & GREW_POOL:
        return demand_of(s, action).replica
    return action.demand if action.flags & STARTED_POOL or pool_of(s, action) == NONE else s.settings.empty_demand


cdef inline int32_t own_assignments(const Core* s, const Action* action) noexcept nogil:
    """Return the pod assignments that end with an attempt. Replicas outlive the action that brings them."""
    return NONE if action.flags & (STARTED_POOL | GREW_POOL) else action.assignments


cdef inline ActionExtra* ensure_extra(Core* s, Action* action) except NULL nogil:
    if action.extra == NONE:
        action.extra = slab_alloc(&s.tables.extras)
        extra_at(s, action.extra)[0] = ActionExtra(
            parent=NONE, children=0, retries=0, retry_limit=0, losses=0, pool=NONE, replica=NONE, next_demand=NONE,
            next_queue=NONE, nomination=NONE, evicted_for=NONE, guarantor=NONE, evicted_in_round=NONE,
            parent_seq=NONE, placed_tick=NONE, stop_order=0, backoff_us=0, backoff_cap_us=0, backoff_factor=1,
            deadline_us=NEVER, max_queued_us=NEVER, since_us=action.submitted_us, ready_us=action.submitted_us,
            as_head=HeadState(NO_TIME, NO_TIME, NONE), last_dependent=NONE, unmet_dependencies=0,
            not_before_us=NO_TIME, deferred_us=0, age=action.seq,
        )
    return extra_at(s, action.extra)


cdef inline bint goes_before(OrderKey a, OrderKey b) noexcept nogil:
    if a.priority != b.priority:
        return a.priority > b.priority
    if a.estimate_us != b.estimate_us:
        return a.estimate_us < b.estimate_us
    return (a.rank_us < b.rank_us) | ((a.rank_us == b.rank_us) & (a.seq < b.seq))


cdef inline OrderKey before_all() noexcept nogil:
    return OrderKey(NEVER, 0, 0, 0)


cdef inline OrderKey after_all() noexcept nogil:
    return OrderKey(NO_TIME, 0, 0, 0)


cdef inline OrderKey queue_order(const Action* action) noexcept nogil:
    """Return an action's place in its queue."""
    return OrderKey(action.priority, 0, action.rank_us, action.seq)


cdef inline int64_t age_of(const Core* s, const Action* action) noexcept nogil:
    """Return an action's place among those of all queues, the oldest lowest. Its submitter cannot lower this."""
    return action.seq if action.extra == NONE else extra_at(s, action.extra).age


cdef inline int64_t take_seq(Core* s) noexcept nogil:
    s.clock.next_seq += 1
    return s.clock.next_seq - 1


cdef inline int64_t rank_after_deferral(const Core* s, const Action* action, int64_t rank_us) noexcept nogil:
    """Move a rank on by the time for which the action was deferred at first, unless the rank is a deadline."""
    if action.extra == NONE or action.flags & RANK_IS_DEADLINE:
        return rank_us
    return min(rank_us, NEVER - extra_at(s, action.extra).deferred_us) + extra_at(s, action.extra).deferred_us


cdef inline bint is_ahead_of(const Action* action, const Action* other) noexcept nogil:
    return goes_before(queue_order(action), queue_order(other))


cdef inline int64_t estimate_of(const Core* s, const Action* action) noexcept nogil:
    """Return the runtime by which backfill candidates are sorted, or 0 if the queue does not sort them."""
    cdef int32_t kind = queue_at(s, action.queue).backlog.estimate_kind
    if kind == NO_ESTIMATE:
        return 0
    # An environment's replicas outlive the action that brings them.
    if demand_of(s, action).environment != NONE:
        return NEVER
    return action.typical_us if kind == TYPICAL_RUNTIME else action.predicted_us


cdef inline OrderKey candidate_order(const Core* s, const Action* action) noexcept nogil:
    """Return an action's place among its queue's backfill candidates."""
    return OrderKey(action.priority, estimate_of(s, action), action.rank_us, action.seq)


cdef inline void list_insert(Core* s, ActionList* actions, int32_t after, int32_t action_id) noexcept nogil:
    """Insert an action after another, or at the front if `after` is NONE."""
    cdef Action* action = action_at(s, action_id)
    cdef int32_t* forward = &actions.first if after == NONE else &action_at(s, after).next
    action.previous, action.next = after, forward[0]
    forward[0] = action_id
    (&actions.last if action.next == NONE else &action_at(s, action.next).previous)[0] = action_id


cdef inline void list_append(Core* s, ActionList* actions, int32_t action_id) noexcept nogil:
    list_insert(s, actions, actions.last, action_id)


cdef inline void list_remove(Core* s, ActionList* actions, const Action* action) noexcept nogil:
    """Take an action out of a list. Its own links are left as they were."""
    cdef int32_t previous = action.previous, next = action.next
    (&actions.first if previous == NONE else &action_at(s, previous).next)[0] = next
    (&actions.last if next == NONE else &action_at(s, next).previous)[0] = previous
