# What can be read off an action, the order of actions, and the doubly linked lists that they are kept in.

from libc.stdint cimport int16_t, int32_t, int64_t

from vecsched._engine.containers.basics cimport NEVER, NO_TIME, NONE
from vecsched._engine.containers.slab cimport slab_alloc
from vecsched._engine.state.access cimport action_at, demand_at, extra_at, queue_at
from vecsched._engine.state.constants cimport (
    ASSIGNED, CANCELLED, FAILED, KEEPS_RUN, KEPT_RUN, PENDING, RUNNING, STOPPING, SUCCEEDED, TIMED_OUT,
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


cdef inline ActionExtra* ensure_extra(Core* s, Action* action) except NULL nogil:
    if action.extra == NONE:
        action.extra = slab_alloc(&s.tables.extras)
        extra_at(s, action.extra)[0] = ActionExtra(
            parent=NONE, children=0, retries=0, retry_limit=0, losses=0, pool=NONE, next_demand=NONE, next_queue=NONE,
            nomination=NONE, evicted_for=NONE, guarantor=NONE, evicted_in_round=NONE,
            parent_seq=NONE, placed_tick=NONE, stop_order=0, backoff_us=0, backoff_cap_us=0, backoff_factor=1,
            deadline_us=NEVER, max_queued_us=NEVER, since_us=action.submitted_us, ready_us=action.submitted_us,
            as_head=HeadState(NO_TIME, NO_TIME, NONE),
        )
    return extra_at(s, action.extra)


cdef inline bint goes_before(OrderKey a, OrderKey b) noexcept nogil:
    return (a.rank < b.rank) | ((a.rank == b.rank) & (a.seq < b.seq))


cdef inline OrderKey before_all() noexcept nogil:
    return OrderKey(NO_TIME, NO_TIME)


cdef inline OrderKey after_all() noexcept nogil:
    return OrderKey(NEVER, NEVER)


cdef inline OrderKey queue_order(const Action* action) noexcept nogil:
    """Return an action's place in its queue, which is the order of submission."""
    return OrderKey(0, action.seq)


cdef inline bint is_ahead_of(const Action* action, const Action* other) noexcept nogil:
    return goes_before(queue_order(action), queue_order(other))


cdef inline int64_t estimate_of(const Core* s, const Action* action) noexcept nogil:
    """Return the runtime by which backfill candidates are sorted, or 0 if the queue does not sort them."""
    if not queue_at(s, action.queue).backlog.by_estimate:
        return 0
    # An environment's replicas outlive the action that brings them.
    return action.predicted_us if demand_of(s, action).environment == NONE else NEVER


cdef inline OrderKey candidate_order(const Core* s, const Action* action) noexcept nogil:
    """Return an action's place among its queue's backfill candidates."""
    return OrderKey(estimate_of(s, action), action.seq)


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
