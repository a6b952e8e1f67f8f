"""The simulator's compiled parts: the event loop, the columns of a trace, and the SWF reader's fast path."""

cimport cython
from cpython cimport array
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_AsUTF8AndSize, PyUnicode_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcmp, memcpy

from vecsched._core cimport (
    Engine, TickSummary, cluster_of_action, finish_directly, index_of_action, placement_of, set_time,
    stop_recording_reasons, submit_directly, take_over_max_runtime, take_the_rest, tick_directly,
)
from vecsched._engine.containers.basics cimport NEVER, NONE, mix
from vecsched._engine.containers.heap cimport Entry, Heap, first_key, heap_pop, heap_push
from vecsched._engine.containers.slab cimport address_of
from vecsched._engine.state.constants cimport DID_FAIL, DID_STOP, DID_SUCCEED

import numpy as np

from vecsched.model import InvalidInput, Rejected

include "traces/job_ids.pxi"
include "traces/job_columns.pxi"
include "traces/formats/swf_rows.pxi"
include "replay/event_loop.pxi"
