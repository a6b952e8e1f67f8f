"""Queues and tenants: whose work goes first, where it may run, and how much it may use.

A field is declared with the type that is stored, its parser and its help text; the command line and fleet
files are derived from that. The constructor's signature adds the default and the wider type that is accepted.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal

import attrs

from vecsched.model.enums import Choice, Lend, LendLike, OnInfeasible, OnInfeasibleLike, Policy, PolicyLike
from vecsched.model.errors import store_field
from vecsched.model.names import parse_name
from vecsched.model.order import parse_order
from vecsched.model.quantities import parse_duration
from vecsched.model.queue_parsers import (
    parse_clusters,
    parse_guaranteed,
    parse_half_life,
    parse_hold_after,
    parse_limit,
    parse_max_accelerators,
    parse_max_resources,
    parse_namespaces,
    parse_optional_name,
    parse_optional_weight,
    parse_priority,
    parse_rate,
    parse_switch,
    parse_weight,
)
from vecsched.model.resources import Resources, ResourcesLike


def _field(parse: Callable[[object, str], object], help: str = "", metavar: str = "") -> Any:
    """Declare a field. `help` and `metavar` describe its option in `vecsched create queue`."""
    return attrs.field(metadata={"parse": parse, "help": help, "metavar": metavar})


def _store_fields(value: object, cls: type[attrs.AttrsInstance], arguments: Mapping[str, object]) -> None:
    """Parse each argument of a constructor, and store it in the field of the same name."""
    noun, name = cls.__name__.lower(), arguments["name"]
    store_field(value, noun, name, "name", name, lambda given, _: parse_name(given, f"a {noun}'s name"))
    for field in attrs.fields(cls)[1:]:
        store_field(value, noun, name, field.name, arguments[field.name], field.metadata["parse"])


def _short_repr(value: attrs.AttrsInstance, default: attrs.AttrsInstance) -> str:
    """Return the call that builds a value, without the arguments that have their defaults."""
    name, *fields = (field.name for field in attrs.fields(type(default)))
    arguments = [repr(getattr(value, name))]
    for field in fields:
        if (given := getattr(value, field)) != getattr(default, field):
            arguments.append(f"{field}={given.value if isinstance(given, Choice) else given!r}")
    return f"{type(value).__name__}({', '.join(arguments)})"


@attrs.frozen(init=False, repr=False)
class Queue:
    """A named queue of actions, with a priority, a policy and limits.

    For every limit, None means unlimited and 0 means none allowed. `clusters=None` means all clusters. A
    duration is a number of seconds, a `timedelta`, or text such as `"1h30m"`.
    """

    name: str
    priority: int = _field(parse_priority, "An integer, or low, medium or high.", "N")
    policy: Policy = _field(Policy.parse, f"One of {', '.join(Policy)}.", "NAME")
    clusters: tuple[str, ...] | None = _field(parse_clusters, "A cluster that it may use.", "NAME")
    max_resources: Resources | None = _field(
        parse_max_resources, "The most it may use; custom.NAME=N for a custom resource.", "cpu=8"
    )
    max_accelerators: Mapping[str, int] = _field(
        parse_max_accelerators, "The most it may use of a GPU model.", "H100=8"
    )
    depth: int | None = _field(parse_limit, "The most unfinished actions.", "N")
    run_concurrency: int | None = _field(parse_limit, "The most runs in flight.", "N")
    per_run_concurrency: int | None = _field(parse_limit, "The most actions of one run in flight.", "N")
    action_concurrency: int | None = _field(parse_limit, "The most actions in flight.", "N")
    guaranteed: Resources | None = _field(parse_guaranteed, "What it can always have.", "gpu=8")
    lend: Lend = _field(Lend.parse, "Who may use its idle guarantee: any, preemptible or none.", "WHO")
    weight: float = _field(parse_weight, "Its share among queues of equal priority.", "N")
    hold_after: float | Literal["auto"] | None = _field(
        parse_hold_after, "When its head becomes overdue, or auto.", "TIME"
    )
    preempt: bool = _field(parse_switch, "Whether it evicts preemptible work.")
    grace: float = _field(parse_duration, "Between a stop's signal and the kill.", "TIME")
    backfill_depth: int | None = _field(parse_limit, "Candidates tried in a tick.", "N")
    on_infeasible: OnInfeasible = _field(OnInfeasible.parse, "wait or fail.", "WHAT")
    tenant: str | None = _field(parse_optional_name, "The tenant it belongs to.", "NAME")
    half_life: float | None = _field(parse_half_life, "After which past use counts half as much.", "TIME")
    order: str = _field(parse_order, "Within the queue: oldest, shortest, deadline or a plugin.", "NAME")
    prefer: tuple[str, ...] | None = _field(parse_clusters, "A cluster that it takes first.", "NAME")
    admit_from: tuple[str, ...] | None = _field(
        parse_namespaces, "A Kubernetes namespace whose labelled objects may use it.", "[CLUSTER/]NS"
    )
    namespaces: tuple[str, ...] | None = _field(
        parse_namespaces, "A Kubernetes namespace that submitted manifests may run in.", "[CLUSTER/]NS"
    )

    def __init__(
        self,
        name: str,
        *,
        priority: int | str = 50,
        policy: PolicyLike = "strict_fifo",
        clusters: Iterable[str] | None = None,
        max_resources: ResourcesLike | None = None,
        max_accelerators: Mapping[str, int] | None = None,
        depth: int | None = None,
        run_concurrency: int | None = None,
        per_run_concurrency: int | None = None,
        action_concurrency: int | None = None,
        guaranteed: ResourcesLike | None = None,
        lend: LendLike = "any",
        weight: float = 1,
        hold_after: float | timedelta | str | None = "auto",
        preempt: bool = False,
        grace: float | timedelta | str = 30,
        backfill_depth: int | None = 1000,
        on_infeasible: OnInfeasibleLike = "wait",
        tenant: str | None = None,
        half_life: float | timedelta | str | None = None,
        order: str = "oldest",
        prefer: Iterable[str] | None = None,
        admit_from: Iterable[str] | None = None,
        namespaces: Iterable[str] | None = None,
    ) -> None:
        _store_fields(self, Queue, locals())

    def __repr__(self) -> str:
        return _short_repr(self, Queue(self.name))


@attrs.frozen(init=False, repr=False)
class Tenant:
    """Limits and rights that apply jointly to all the queues under this tenant, at any depth.

    A submit that would exceed `max_runs`, `max_actions`, `max_actions_per_run` or `submit_rate` is rejected.
    `max_resources` and `max_accelerators` are a quota that the queues share. With `guaranteed`, `weight`
    or `half_life`, the tenant stands for its queues when they are ordered against others.
    """

    name: str
    max_runs: int | None = _field(parse_limit)
    max_actions: int | None = _field(parse_limit)
    max_actions_per_run: int | None = _field(parse_limit)
    submit_rate: float | None = _field(parse_rate)
    max_resources: Resources | None = _field(parse_max_resources)
    max_accelerators: Mapping[str, int] = _field(parse_max_accelerators)
    parent: str | None = _field(parse_optional_name)
    guaranteed: Resources | None = _field(parse_guaranteed)
    weight: float | None = _field(parse_optional_weight)
    half_life: float | None = _field(parse_half_life)

    def __init__(
        self,
        name: str,
        *,
        max_runs: int | None = None,
        max_actions: int | None = None,
        max_actions_per_run: int | None = None,
        submit_rate: float | None = None,
        max_resources: ResourcesLike | None = None,
        max_accelerators: Mapping[str, int] | None = None,
        parent: str | None = None,
        guaranteed: ResourcesLike | None = None,
        weight: float | None = None,
        half_life: float | timedelta | str | None = None,
    ) -> None:
        _store_fields(self, Tenant, locals())

    def __repr__(self) -> str:
        return _short_repr(self, Tenant(self.name))
