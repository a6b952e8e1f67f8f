"""Work goes only where it can run: an action has a kind, and workers say which kinds they run.

A kind is a short name, such as "image" or "batch/Job". `submit` and `submit_many` take it as `_kind`, and
None means "command".
"""

from collections.abc import Collection, Mapping
from datetime import timedelta
from functools import partial

from vecsched._engine import cold
from vecsched._engine.arrays.work_kinds import KindSet, WorkKinds
from vecsched._engine.queries.messages import wait_from
from vecsched._internal.queries import MAX_STEPS
from vecsched.model import Environment, InvalidInput
from vecsched.model.errors import quote
from vecsched.model.results import Wait
from vecsched.model.workload import DemandLike
from vecsched.scheduler import Scheduler


def set_kind(scheduler: Scheduler, id: str, kind: str | None) -> None:
    """Give a known action a kind. One in flight stays where it is, and a pending one keeps its place."""
    scheduler._set_kind(id, kind)


def set_kinds(
    scheduler: Scheduler,
    cluster: str,
    kinds: Collection[str] | None,
    by_node: Mapping[str, Collection[str] | None] | None = None,
) -> None:
    """Say which kinds a cluster's workers run: `by_node` on the tracked nodes that it names, else `kinds`.

    None stands for all kinds. So does "*", except for those that are also listed after a "!". This outlasts
    `set_cluster`, but is not in snapshots.
    """
    default = _kind_set(kinds)
    own = {node: _kind_set(each) for node, each in (by_node or {}).items()}
    differing = {node: each for node, each in own.items() if each != default}
    cold.put_work_kinds(scheduler, scheduler._cluster(cluster), WorkKinds(default, differing))


def _kind_set(kinds: Collection[str] | None) -> KindSet:
    if isinstance(kinds, str):
        raise InvalidInput(f"kinds must be a list of names, not {quote(kinds)}. Put it in a list.")
    return None if kinds is None else frozenset(kinds)


def why_not(
    scheduler: Scheduler,
    demand: DemandLike | None,
    *,
    queue: str = "default",
    max_runtime: float | timedelta | None = None,
    priority: int = 0,
    expected_runtime: float | timedelta | None = None,
    kind: str | None = None,
    environment: Environment | None = None,
) -> Wait | None:
    """Do what `Scheduler.why_not` does, for an action that has a kind or an environment.

    The start estimate is None if `MAX_STEPS` do not reach it.
    """
    if environment is not None and not isinstance(environment, Environment):
        raise InvalidInput(f"environment must be an Environment, not {quote(environment)}.")
    facts = cold.facts_of_demand(
        scheduler, demand, queue, max_runtime, priority, expected_runtime, kind, environment, MAX_STEPS
    )
    if facts.reason is None:
        return None
    return wait_from(facts, scheduler._layout, partial(cold.match_pod_sets, scheduler))
