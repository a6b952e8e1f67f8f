"""The tick. docs/scheduling.md has its rules, and `_engine/tables.pxi` its data."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, Py_REFCNT, Py_XDECREF, PyObject
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.math cimport pow
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, INT64_MIN, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy, memmove, memset
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence

import numpy as np

from vecsched._engine.blueprint import choosing_order, planned_order
from vecsched._engine.layout import Layout
from vecsched._engine.lending import guarantee_of, reserves_of
from vecsched._engine.records import Ledger, digest, text_of, value_of
from vecsched.model import (
    Cluster, Conflict, Demand, Environment, InvalidInput, Lend, Policy, Queue, Rejected, Resources, Retry, Tenant,
    UnknownAction, VecschedError, Workload,
)
from vecsched.model.cluster import names_of_nodes
from vecsched.model.errors import nearest, quote
from vecsched.model.limits import MAX_SECONDS
from vecsched.model.names import parse_flag, parse_list, parse_name, parse_names
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.results import Ended, Finalizer, Gate, Outcome, Reason, Released, State, Status, Stop, StopCause

include "_engine/constants.pxi"
include "_engine/pool.pxi"
include "_engine/heap.pxi"
include "_engine/tournament.pxi"
include "_engine/index.pxi"
include "_engine/tables.pxi"
include "_engine/state.pxi"
include "_engine/hosts.pxi"
include "_engine/packing.pxi"
include "_engine/guarantees.pxi"
include "_engine/fit.pxi"
include "_engine/gate.pxi"
include "_engine/cluster_index.pxi"
include "_engine/tree.pxi"
include "_engine/lines.pxi"
include "_engine/backlog.pxi"
include "_engine/runs.pxi"
include "_engine/parents.pxi"
include "_engine/pools.pxi"
include "_engine/workers.pxi"
include "_engine/charges.pxi"
include "_engine/lifecycle.pxi"
include "_engine/future.pxi"
include "_engine/shadows.pxi"
include "_engine/holds.pxi"
include "_engine/node_holds.pxi"
include "_engine/victims.pxi"
include "_engine/claims.pxi"
include "_engine/candidates.pxi"
include "_engine/warm_lane.pxi"
include "_engine/turns.pxi"
include "_engine/express.pxi"
include "_engine/reasons.pxi"
include "_engine/forecast.pxi"
include "_engine/arguments.pxi"
include "_engine/requests.pxi"
include "_engine/decisions.pxi"
include "_engine/shapes.pxi"
include "_engine/history.pxi"
include "_engine/store.pxi"
include "_engine/demands.pxi"
include "_engine/node_settings.pxi"
include "_engine/settings.pxi"
include "_engine/leases.pxi"
include "_engine/admission.pxi"
include "_engine/actions.pxi"
include "_engine/questions.pxi"
include "_engine/facts.pxi"
include "_engine/saving.pxi"
include "_engine/restoring.pxi"
include "_engine/validate.pxi"
include "_engine/validate_nodes.pxi"


cdef int run_tick(Core* s) except -1 nogil:
    s.ticks += 1
    s.disturbed_us[0], s.disturbed_us[1] = NO_TIME, s.disturbed_us[0]
    s.placed.used = s.ended.used = s.released.used = 0
    s.frees_children, s.failed_cluster = False, NONE
    run_timers(s)
    release_idle_pools(s)
    review(s)
    fail_infeasible(s)
    if s.claims.used:
        start_claimants(s)
    s.restart = True
    while s.restart and not is_cut_short(s):
        serve_queues(s)
    s.wakeup_us = min(first_key(&s.timers), first_key(&s.idle_pools))
    if not is_cut_short(s):
        s.seen_seq = s.seq
        settle_heads(s)
        record_reasons(s)
    charge_claims(s, -1)
    return 0


cdef inline bint is_cut_short(const Core* s) noexcept nogil:
    return (s.failed_cluster != NONE) | (s.placed.used >= s.most_placed)


cdef int serve_queues(Core* s) except -1 nogil:
    cdef int32_t queue, kept = 0
    cdef int64_t priority
    cdef QueueRow* q
    s.by_priority.size = s.restart = 0
    forget_holds(s)
    s.express = is_express(s)
    for queue in ints(&s.active)[:s.active.used]:
        q = queue_at(s, queue)
        q.active, q.behind, q.acts = q.pending > 0, False, GREEDY
        if q.active:
            ints(&s.active)[kept] = queue
            kept += 1
            heap_push(&s.by_priority, -<int64_t>q.priority, 0, queue)
    s.active.used = kept

    while s.by_priority.size and not s.restart:
        priority = s.by_priority.entries[0].key
        s.turns.keys.used = s.turns.ties.used = s.turns.seats.used = 0
        while s.by_priority.size and s.by_priority.entries[0].key == priority:
            join_turns(s, heap_pop(&s.by_priority))
        begin_turns(&s.turns)
        while s.turns.left and not s.restart:
            queue = ints(&s.turns.seats)[winning_seat(&s.turns)]
            if not take_express_turn(s, queue):
                take_turn(s, queue)
            s.restart |= is_cut_short(s)
    return 0


cdef inline int join_turns(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    q.warm_left, q.warm_cursor = q.trees[WARM] != NONE, NO_TIME
    if q.warm_left:
        file_fresh(s, q)  # so that none that will be passed over gives the queue its age
    advance(s, q)
    if q.ordinary_left or q.warm_left:
        enter_turns(&s.turns, turn_of(s, queue, age_of(s, q)))
    return 0


cdef int take_turn(Core* s, int32_t queue) except -1 nogil:
    """Let the queue whose turn it is take one step, then find its new place among its equals."""
    cdef QueueRow* q = queue_at(s, queue)
    if warm_goes_first(s, q):
        q.warm_left = place_warm(s, queue)
    elif q.behind:
        q.ordinary_left = place_candidate(s, queue)
    else:
        look_at(s, q.next)
    if not q.behind:
        advance(s, q)
    end_turn(s, queue)
    return 0


cdef inline void advance(Core* s, QueueRow* q) noexcept nogil:
    """Find the oldest action of the ordinary lane that is not known to be passed over."""
    q.next = first_open(s, q, BY_AGE, NO_TIME)
    if q.next == NONE or (q.fresh_first != NONE and row_at(s, q.fresh_first).seq < row_at(s, q.next).seq):
        q.next = q.fresh_first
    q.ordinary_left = q.next != NONE


cdef inline int look_at(Core* s, int32_t r) except -1 nogil:
    """Start an action, pass it over, or make it the head."""
    cdef const Row* row = row_at(s, r)
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef Ask ask = ask_for(s, row, OTHERS)
    cdef Choice choice
    if q.capped and (bar_of_run(s, q, run_of(row)) > bar_allowed(q) or q.run_cap == 0):
        return file(s, r)
    if not row.flags & CLAIMS and choose(s, &ask, &choice):
        return place(s, r, &ask, &choice)
    if s.failed_cluster != NONE:
        return 0
    if row.line == NONE:
        file(s, r)
    if line_at(s, row.line).standing == NO_REASON:
        make_head(s, r)
    return 0


cdef int make_head(Core* s, int32_t r) except -1 nogil:
    cdef int32_t queue = row_at(s, r).queue
    cdef QueueRow* q = queue_at(s, queue)
    if q.head != r:
        remember_head(s, r, Head(s.now_us, NO_TIME, NONE))
    file_fresh(s, q)
    q.behind = True
    q.acts = acts_of(s, q)
    if q.preempts and s.gate == GATE_ENFORCE and not row_at(s, r).flags & CLAIMS:
        preempt(s, r)
    if row_at(s, r).flags & CLAIMS:
        hold_for_claim(s, queue)
    elif q.acts != GREEDY:
        if s.parents and not s.frees_children and is_stuck(s, row_at(s, r)):
            s.frees_children = s.restart = True
            return 0
        hold(s, queue)
    return begin_candidates(s, queue)


cdef inline int settle_heads(Core* s) except -1 nogil:
    """Forget the heads that this tick did not find again, and work out when the next is due."""
    cdef const QueueRow* q
    cdef int32_t queue
    for queue in ints(&s.active)[:s.active.used]:
        q = queue_at(s, queue)
        if q.behind and not is_overdue(s, q):
            s.wakeup_us = min(s.wakeup_us, later_by(q.memory.since_us, q.hold_after_us))
        elif not q.behind and q.head != NONE:
            forget_head(s, queue)
    return 0


cdef class Engine(Restoring):
    """The compiled part of `Scheduler`."""

    def tick(self):
        """Decide what starts now, and return it with everything else that the caller must act on."""
        return self.decide(NEVER)

    def _tick_up_to(self, int64_t placements):
        """`tick`, for a caller that can use only so many placements, at least one."""
        return self.decide(placements)

    @cython.final
    cdef inline Decisions decide(self, int64_t most_placed):
        self.prepare()
        cdef Core* s = self.s
        s.most_placed = most_placed
        cdef list finalizers = self.hand_out_leases() if self.waiting_leases else None
        # Giving up the GIL costs more than a tick of a few actions, and may cost a thread switch.
        if self.arrivals + s.line_index.size < 64:
            run_tick(s)
        else:
            self.busy = True
            try:
                with nogil:
                    run_tick(s)
            finally:
                self.busy = False
        self.arrivals = 0
        if s.failed_cluster != NONE:
            raise self.undo_tick(finalizers)
        return self.decisions(finalizers)

    def validate(self):
        """Recompute every count and index from the actions, and raise `VecschedError` on a difference."""
        self.settle()
        validate_all(self)
