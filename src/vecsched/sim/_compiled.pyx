"""The simulator's compiled parts: the event loop, the columns of a trace, and the SWF reader's fast path."""

cimport cython
from cpython cimport array
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import numpy as np

from vecsched.model import InvalidInput, Rejected

include "../_engine/constants.pxi"
include "../_engine/pool.pxi"
include "../_engine/heap.pxi"
include "replay/event_loop.pxi"
include "traces/job_columns.pxi"
include "traces/formats/swf_rows.pxi"
