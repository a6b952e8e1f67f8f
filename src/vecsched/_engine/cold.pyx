"""The parts of the engine that no tick runs: configuration, queries, records and `validate`.

They need the structs, but not inlining, so they are an extension of their own, compiled with less optimisation.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memset

from vecsched._core cimport *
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

from collections import Counter
from itertools import groupby
from operator import itemgetter

import numpy as np

from vecsched._core import BUCKET_TOPS
from vecsched._engine.arrays.axes import keys_of_cluster, keys_of_quota, taken_by
from vecsched._engine.arrays.blueprint import choosing_order, planned_order
from vecsched._engine.arrays.late_assignment import NodeChooser, largest_first
from vecsched._engine.arrays.lending import guarantee_of
from vecsched._engine.arrays.plain import is_plain_queue
from vecsched._engine.arrays.resizing import plan_resize
from vecsched._engine.arrays.work_kinds import ALL_KINDS, group_parts
from vecsched._engine.queries.facts import (
    Blocker, ClusterFacts, Hold, KnownAction, MissingKind, PodSetMatch, PoolFacts, QueueFacts, QueueHead, ReplicaFacts,
    TenantCounts, TrackedNodes, WaitFacts, WorkOnNode,
)
from vecsched._engine.records import key_of, text_of, value_of
from vecsched.model import (
    Cluster, Conflict, Demand, Environment, InvalidInput, Lend, Policy, Queue, Resources, Tenant, VecschedError,
    Workload,
)
from vecsched.model.cluster import names_of_nodes
from vecsched.model.errors import nearest, quote
from vecsched.model.results import Eviction, Status
from vecsched.model.stats import waits_from
from vecsched.model.tenant_tree import check_tenant_tree

include "config/quotas.pxi"
include "config/nodes.pxi"
include "config/workers.pxi"
include "config/replicas.pxi"
include "config/untracked_work.pxi"
include "config/clusters.pxi"
include "config/resizing.pxi"

include "queries/status.pxi"
include "queries/counts.pxi"
include "queries/nodes.pxi"
include "queries/wait_facts.pxi"
include "queries/fit_matrix.pxi"

include "persist/values.pxi"
include "persist/save.pxi"
include "persist/load.pxi"
include "persist/follow.pxi"

include "check/basics.pxi"
include "check/counts.pxi"
include "check/charges.pxi"
include "check/indexes.pxi"
include "check/caches.pxi"
include "check/validate.pxi"
