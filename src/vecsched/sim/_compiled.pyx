"""The simulator's compiled parts: the event loop, the columns of a trace, and the SWF reader's fast path."""

cimport cython
from cpython cimport array
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_Compare
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memchr

from vecsched._engine.containers.basics cimport NEVER, NONE
from vecsched._engine.containers.heap cimport Entry, Heap, first_key, heap_pop, heap_push
from vecsched._engine.containers.slab cimport address_of

import numpy as np

from vecsched.model import InvalidInput, Rejected

include "replay/event_loop.pxi"
include "traces/job_columns.pxi"
include "traces/formats/swf_rows.pxi"
