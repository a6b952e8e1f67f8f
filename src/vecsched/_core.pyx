"""The tick, and the calls that are made for each action, as one unit so that the C compiler can inline across files.

A file may use only what comes before it. docs/architecture.md draws the layers, and tests/test_layers.py checks them.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM, PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, Py_REFCNT, Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from cpython.unicode cimport PyUnicode_1BYTE_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.math cimport exp, log as natural_log, pow
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy, memmove, memset
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec

from vecsched._engine.containers.basics cimport *
from vecsched._engine.containers.hash_index cimport *
from vecsched._engine.containers.heap cimport *
from vecsched._engine.containers.slab cimport *
from vecsched._engine.containers.tournament cimport *
from vecsched._engine.state.access cimport *
from vecsched._engine.state.actions cimport *
from vecsched._engine.state.clusters cimport *
from vecsched._engine.state.constants cimport *
from vecsched._engine.state.core cimport *
from vecsched._engine.state.dirty cimport *
from vecsched._engine.state.forecast cimport *
from vecsched._engine.state.node_views cimport *
from vecsched._engine.state.queues cimport *
from vecsched._engine.state.work cimport *
from vecsched._engine.fleet.amounts cimport *
from vecsched._engine.fleet.axis_set cimport *
from vecsched._engine.fleet.charges cimport *
from vecsched._engine.fleet.predicates cimport *
from vecsched._engine.fleet.quota_tree cimport *
from vecsched._engine.fit.view cimport *
from vecsched._engine.gate.request cimport *
from vecsched._engine.explain.why cimport *

import time
from collections import OrderedDict, deque
from collections.abc import Sequence
from datetime import datetime
from itertools import product
from math import prod

import numpy as np

from vecsched._engine.arrays.axes import keys_of_demand
from vecsched._engine.arrays.blueprint import choosing_order, planned_order
from vecsched._engine.arrays.layout import Layout
from vecsched._engine.arrays.lending import lending_groups_of
from vecsched._engine.arrays.plain import is_plain_cluster
from vecsched._engine.arrays.work_kinds import DEFAULT_WORK_KIND
from vecsched._engine.records import Checksums, key_of, text_of, value_of
from vecsched._log import log
from vecsched._orders import rank_by_plugin
from vecsched.model import (
    Conflict, Demand, Environment, InvalidInput, Rejected, Retry, UnknownAction, VecschedError, Workload,
)
from vecsched.model.as_dict import dict_of
from vecsched.model.errors import nearest, quote
from vecsched.model.limits import MAX_SECONDS
from vecsched.model.names import parse_flag, parse_list, parse_name, parse_names
from vecsched.model.order import SubmittedAction
from vecsched.model.quantities import parse_count, parse_duration
from vecsched.model.results import (
    Ended, Eviction, Finalizer, Gate, Outcome, Reason, Released, Shrunk, State, Stop, StopCause,
)

include "_engine/state/lifetime.pxi"

include "_engine/fleet/assignments.pxi"
include "_engine/fleet/node_index.pxi"
include "_engine/fleet/node_work.pxi"
include "_engine/fleet/cluster_rank.pxi"
include "_engine/fleet/cluster_index.pxi"
include "_engine/fleet/workers.pxi"
include "_engine/fleet/work_kinds.pxi"
include "_engine/fleet/replicas.pxi"
include "_engine/fleet/guarantees.pxi"
include "_engine/fleet/lending_totals.pxi"
include "_engine/fleet/queue_ends.pxi"
include "_engine/fleet/shares.pxi"
include "_engine/fleet/queue_order.pxi"

include "_engine/fit/scorers.pxi"
include "_engine/fit/node_fit.pxi"
include "_engine/fit/pod_views.pxi"
include "_engine/fit/pod_counts.pxi"
include "_engine/fit/soonest_pods.pxi"
include "_engine/fit/candidates.pxi"
include "_engine/fit/packing_search.pxi"
include "_engine/fit/failed_packings.pxi"
include "_engine/fit/packing.pxi"
include "_engine/fit/lending.pxi"
include "_engine/fit/node_amounts.pxi"
include "_engine/fit/unlent_pieces.pxi"
include "_engine/fit/unlent_nodes.pxi"
include "_engine/fit/model_choices.pxi"
include "_engine/fit/empty_fits.pxi"
include "_engine/fit/fit.pxi"
include "_engine/fit/feasibility.pxi"

include "_engine/pending/order_heap.pxi"
include "_engine/pending/sparse_index.pxi"
include "_engine/pending/treap.pxi"
include "_engine/pending/classes.pxi"
include "_engine/pending/head_list.pxi"
include "_engine/pending/runs.pxi"
include "_engine/pending/backlog.pxi"

include "_engine/accounting/outbox.pxi"
include "_engine/accounting/ledger.pxi"
include "_engine/accounting/evictions.pxi"
include "_engine/accounting/wait_stats.pxi"
include "_engine/accounting/timers.pxi"
include "_engine/accounting/parents.pxi"
include "_engine/accounting/replicas.pxi"
include "_engine/accounting/warm_pools.pxi"
include "_engine/accounting/attempts.pxi"
include "_engine/accounting/late_assignment.pxi"
include "_engine/accounting/recharge.pxi"
include "_engine/accounting/deferral.pxi"
include "_engine/accounting/lifecycle.pxi"

include "_engine/lookahead/projection.pxi"
include "_engine/lookahead/quota_time.pxi"
include "_engine/lookahead/node_shadow.pxi"
include "_engine/lookahead/shadow_time.pxi"
include "_engine/lookahead/deadlock.pxi"

include "_engine/gate/limits.pxi"
include "_engine/gate/cluster_search.pxi"
include "_engine/gate/choose.pxi"

include "_engine/policy/node_reservations.pxi"
include "_engine/policy/reservations.pxi"
include "_engine/policy/start.pxi"
include "_engine/policy/growth.pxi"
include "_engine/policy/nominations.pxi"
include "_engine/policy/preemptor.pxi"
include "_engine/policy/victim_nodes.pxi"
include "_engine/policy/victim_list.pxi"
include "_engine/policy/victims.pxi"
include "_engine/policy/preemption.pxi"
include "_engine/policy/backfill.pxi"
include "_engine/policy/later_heads.pxi"
include "_engine/policy/heads.pxi"
include "_engine/policy/warm_lane.pxi"

include "_engine/explain/reasons.pxi"
include "_engine/explain/recorded_reasons.pxi"
include "_engine/explain/steps.pxi"
include "_engine/explain/forecast.pxi"
include "_engine/explain/estimates.pxi"

include "_engine/tick/turns.pxi"
include "_engine/tick/express.pxi"
include "_engine/tick/resume.pxi"
include "_engine/tick/run_tick.pxi"

include "_engine/api/codes.pxi"
include "_engine/api/arguments.pxi"
include "_engine/api/submit_options.pxi"
include "_engine/api/journal.pxi"
include "_engine/api/history.pxi"
include "_engine/api/joint_matching.pxi"
include "_engine/api/demand_matching.pxi"
include "_engine/api/fleet_tables.pxi"
include "_engine/api/demand_table.pxi"
include "_engine/api/run_table.pxi"
include "_engine/api/results.pxi"
include "_engine/api/action_table.pxi"
include "_engine/api/finalizers.pxi"
include "_engine/api/entry.pxi"
include "_engine/api/submit_limits.pxi"
include "_engine/api/ranks.pxi"
include "_engine/api/submit.pxi"
include "_engine/api/reports.pxi"
include "_engine/api/decide.pxi"
include "_engine/api/direct.pxi"
include "_engine/api/engine.pxi"
