"""The typed interface through which the service and the runner use the engine beyond its public calls.

This package is the only code above `Scheduler` that they use to reach its private members, `_engine` and
`_core`, and the only code that knows the keys inside a record. It translates and decides nothing, so the
engine can be rearranged by changing this package alone. It is not public, and may change in any release.
"""

from vecsched._core import Decisions, Placement
from vecsched._engine.cold import (
    head_of,
    is_feasible,
    keep_ends,
    known_actions,
    run_state,
    take_ends,
    tenant_counts,
    unfinished_count,
    unfinished_in,
)
from vecsched._engine.queries.facts import KnownAction, QueueHead, ReplicaFacts, TenantCounts
from vecsched._engine.queries.tallies import cluster_tally, queue_tally
from vecsched._internal.control import (
    check_queue_references,
    check_room,
    deferred_warnings,
    forget_ended,
    limit_run,
    now,
    restore_and_track,
    tick_up_to,
)
from vecsched._internal.following import Follower
from vecsched._internal.kinds import set_kind, set_kinds, why_not
from vecsched._internal.queries import (
    Capacity,
    capacity_if_set,
    capacity_of,
    explain_within,
    external_parts,
    external_usage,
    fleet_warnings,
    gpu_model_of,
    node_external_usage,
    queue_gpus_by_model,
    queue_warnings,
    submitted_count,
    tenant_gpus_by_model,
    waiting_by_reason,
)
from vecsched._internal.records import (
    ActionChange,
    ActionRecord,
    EngineChanges,
    ForgottenAction,
    Record,
    RecordChange,
    action_data,
    parse_demand,
    read_action,
    take_changes,
    with_action_data,
)
from vecsched._internal.replicas import close_replica, confirm_releases, drop_replica, replicas_of
from vecsched._orders import unwrapping_data

__all__ = [
    "ActionChange",
    "ActionRecord",
    "Capacity",
    "Decisions",
    "EngineChanges",
    "Follower",
    "ForgottenAction",
    "KnownAction",
    "Placement",
    "QueueHead",
    "Record",
    "RecordChange",
    "ReplicaFacts",
    "TenantCounts",
    "action_data",
    "capacity_if_set",
    "capacity_of",
    "check_queue_references",
    "check_room",
    "close_replica",
    "cluster_tally",
    "confirm_releases",
    "deferred_warnings",
    "drop_replica",
    "explain_within",
    "external_parts",
    "external_usage",
    "fleet_warnings",
    "forget_ended",
    "gpu_model_of",
    "head_of",
    "is_feasible",
    "keep_ends",
    "known_actions",
    "limit_run",
    "node_external_usage",
    "now",
    "parse_demand",
    "queue_gpus_by_model",
    "queue_tally",
    "queue_warnings",
    "read_action",
    "replicas_of",
    "restore_and_track",
    "run_state",
    "set_kind",
    "set_kinds",
    "submitted_count",
    "take_changes",
    "take_ends",
    "tenant_counts",
    "tenant_gpus_by_model",
    "tick_up_to",
    "unfinished_count",
    "unfinished_in",
    "unwrapping_data",
    "waiting_by_reason",
    "why_not",
    "with_action_data",
]
