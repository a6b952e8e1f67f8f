"""The tick. docs/scheduling.md has its rules, and `_engine/tables.pxi` its data."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport (
    INT32_MAX, INT64_MAX, INT64_MIN, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from vecsched._engine.blueprint import choosing_order
from vecsched.model import Conflict, Demand, InvalidInput, Policy, Rejected, UnknownAction, VecschedError
from vecsched.model.errors import nearest, shown
from vecsched.model.limits import MAX_SECONDS
from vecsched.model.names import parse_list, parse_name
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.results import Ended, Gate, Outcome, Reason, State, Status, Stop, StopCause

include "_engine/pool.pxi"
include "_engine/heap.pxi"
include "_engine/index.pxi"
include "_engine/tables.pxi"
include "_engine/fit.pxi"
include "_engine/gate.pxi"
include "_engine/tree.pxi"
include "_engine/backlog.pxi"
include "_engine/charges.pxi"
include "_engine/future.pxi"
include "_engine/holds.pxi"
include "_engine/candidates.pxi"
include "_engine/turns.pxi"
include "_engine/reasons.pxi"
include "_engine/forecast.pxi"
include "_engine/arguments.pxi"
include "_engine/decisions.pxi"
include "_engine/shapes.pxi"
include "_engine/store.pxi"
include "_engine/settings.pxi"
include "_engine/actions.pxi"
include "_engine/questions.pxi"
include "_engine/validate.pxi"


cdef int run_tick(Core* s) except -1 nogil:
    cdef int32_t i, queue, kept = 0
    cdef int64_t priority
    cdef QueueRow* q
    s.ticks += 1
    s.placed.used = s.ended.used = s.filed.used = s.by_priority.size = s.turns.size = 0
    s.wakeup_us = NEVER
    forget_holds(s)

    for i in range(s.active.used):
        queue = ints(&s.active)[i]
        q = queue_at(s, queue)
        if q.fails_infeasible:
            fail_infeasible(s, queue)
        q.active, q.behind, q.acts = q.pending > 0, False, GREEDY
        if q.active:
            ints(&s.active)[kept] = queue
            kept += 1
            heap_push(&s.by_priority, -<int64_t>q.priority, 0, queue)
    s.active.used = kept

    while s.by_priority.size:
        priority = s.by_priority.entries[0].key
        while s.by_priority.size and s.by_priority.entries[0].key == priority:
            join_turns(s, heap_pop(&s.by_priority))
        while s.turns.size:
            take_turn(s, s.turns.entries[0].id)
    return record_reasons(s)


cdef inline int join_turns(Core* s, int32_t queue) except -1 nogil:
    cdef QueueRow* q = queue_at(s, queue)
    cdef Entry turn
    if advance(s, q):
        turn = turn_of(s, queue, row_at(s, q.next).seq)
        heap_push(&s.turns, turn.key, turn.tie, queue)
    return 0


cdef inline int take_turn(Core* s, int32_t queue) except -1 nogil:
    """Let the queue whose turn it is take one step, then find its new place among its equals."""
    cdef QueueRow* q = queue_at(s, queue)
    cdef bint has_more
    if q.behind:
        has_more = place_candidate(s, queue)
    else:
        look_at(s, q.next)
        has_more = q.behind or advance(s, q)
    if not has_more:
        heap_pop(&s.turns)
    elif s.turns.size > 1:
        heap_sink(&s.turns, 0, turn_of(s, queue, row_at(s, q.next).seq))
    return 0


cdef inline bint advance(Core* s, QueueRow* q) noexcept nogil:
    """Find the queue's oldest action that is not known to be passed over. Filed ones are the older."""
    cdef int32_t line = NONE if q.tree == NONE else first_open_line(s, q, NO_TIME)
    q.next = q.fresh_first if line == NONE else line_at(s, line).first
    if q.next == NONE:
        q.head = NONE
    return q.next != NONE


cdef inline int look_at(Core* s, int32_t r) except -1 nogil:
    """Start an action, pass it over, or make it the head."""
    cdef const Row* row = row_at(s, r)
    cdef const QueueRow* q = queue_at(s, row.queue)
    cdef Ask ask = ask_for(s, row, OTHERS)
    cdef Choice choice
    if q.capped and (bar_of_run(s, q, row.run) > bar_allowed(q) or q.run_cap == 0 or q.per_run_cap == 0):
        return file(s, r)
    if choose(s, &ask, &choice):
        return place(s, r, &ask, &choice)
    if row.line == NONE:
        file(s, r)
    if line_at(s, row.line).standing == NO_REASON:
        make_head(s, r)
    return 0


cdef int make_head(Core* s, int32_t r) except -1 nogil:
    cdef int32_t queue = row_at(s, r).queue
    cdef QueueRow* q = queue_at(s, queue)
    if q.head != r:
        q.head, q.head_since_us, q.head_cluster = r, s.now_us, NONE
    if not is_overdue(s, q):
        s.wakeup_us = min(s.wakeup_us, later_by(q.head_since_us, q.hold_after_us))
    while q.fresh_first != NONE:
        file(s, q.fresh_first)
    q.behind = True
    q.acts = STRICT if q.policy == GREEDY and is_overdue(s, q) else q.policy
    if q.acts != GREEDY:
        hold(s, queue)
    return begin_candidates(s, queue)


cdef class Engine(Questions):
    """The compiled part of `Scheduler`."""

    def tick(self):
        """Decide what starts now, and return it with everything else that the caller must act on."""
        self.prepare()
        cdef Core* s = self.s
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
        return self.decisions()

    def validate(self):
        """Recompute every count and index from the actions, and raise `VecschedError` on a difference."""
        self.settle()
        validate_all(self)
