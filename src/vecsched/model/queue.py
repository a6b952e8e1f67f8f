"""Queues and tenants: whose work goes first, where it may run, and how much it may use."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import Literal

import attrs

from vecsched.model.accelerators import canonical
from vecsched.model.enums import Lend, OnInfeasible, Policy
from vecsched.model.errors import InvalidInput, inside, invalid, nearest, shown, store_field
from vecsched.model.limits import MAX_MODELS
from vecsched.model.names import EMPTY, FrozenMap, parse_flag, parse_mapping, parse_name, parse_names
from vecsched.model.quantities import parse_count, parse_duration, parse_number
from vecsched.model.resources import Resources, ResourcesLike, as_resources

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_PRIORITIES = {"low": 1, "medium": 50, "high": 100}


@attrs.frozen(init=False)
class Queue:
    """A line of actions with a priority, a policy and limits.

    For every limit, None means unlimited and 0 means none allowed. `clusters=None` means all of them.
    """

    name: str
    priority: int
    policy: Policy
    clusters: tuple[str, ...] | None
    max_resources: Resources | None
    max_accelerators: Mapping[str, int]
    depth: int | None
    run_concurrency: int | None
    per_run_concurrency: int | None
    action_concurrency: int | None
    guaranteed: Resources | None
    lend: Lend
    weight: float
    hold_after: float | Literal["auto"] | None
    preempt: bool
    grace: float
    backfill_depth: int | None
    on_infeasible: OnInfeasible
    tenant: str | None

    def __init__(
        self,
        name: str,
        *,
        priority: int | str = 50,
        policy: Policy | str = "strict_fifo",
        clusters: Iterable[str] | None = None,
        max_resources: ResourcesLike | None = None,
        max_accelerators: Mapping[str, int] | None = None,
        depth: int | None = None,
        run_concurrency: int | None = None,
        per_run_concurrency: int | None = None,
        action_concurrency: int | None = None,
        guaranteed: ResourcesLike | None = None,
        lend: Lend | str = "any",
        weight: float = 1,
        hold_after: float | timedelta | str | None = "auto",
        preempt: bool = False,
        grace: float | timedelta | str = 30,
        backfill_depth: int | None = 1000,
        on_infeasible: OnInfeasible | str = "wait",
        tenant: str | None = None,
    ) -> None:
        store = partial(store_field, self, "queue", name)
        store("name", name, lambda value, _: parse_name(value, "a queue's name"))
        store("priority", priority, _priority)
        store("policy", policy, Policy.parse)
        store("clusters", clusters, _clusters)
        store("max_resources", max_resources, _max_resources)
        store("max_accelerators", max_accelerators, _max_accelerators)
        store("depth", depth, _limit)
        store("run_concurrency", run_concurrency, _limit)
        store("per_run_concurrency", per_run_concurrency, _limit)
        store("action_concurrency", action_concurrency, _limit)
        store("guaranteed", guaranteed, _guaranteed)
        store("lend", lend, Lend.parse)
        store("weight", weight, _weight)
        store("hold_after", hold_after, _hold_after)
        store("preempt", preempt, _switch)
        store("grace", grace, parse_duration)
        store("backfill_depth", backfill_depth, _limit)
        store("on_infeasible", on_infeasible, OnInfeasible.parse)
        store("tenant", tenant, lambda value, what: None if value is None else parse_name(value, what))


@attrs.frozen(init=False)
class Tenant:
    """An envelope round the queues that name it.

    The first four limits refuse at submit. The last two are a budget that its queues share.
    """

    name: str
    max_runs: int | None
    max_actions: int | None
    max_actions_per_run: int | None
    submit_rate: float | None
    max_resources: Resources | None
    max_accelerators: Mapping[str, int]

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
    ) -> None:
        store = partial(store_field, self, "tenant", name)
        store("name", name, lambda value, _: parse_name(value, "a tenant's name"))
        store("max_runs", max_runs, _limit)
        store("max_actions", max_actions, _limit)
        store("max_actions_per_run", max_actions_per_run, _limit)
        store("submit_rate", submit_rate, _rate)
        store("max_resources", max_resources, _max_resources)
        store("max_accelerators", max_accelerators, _max_accelerators)


def _rate(value: object, what: str) -> float | None:
    return None if value is None else parse_number(value, what, 0, 1e12)


def _priority(value: object, what: str) -> int:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        if (named := _PRIORITIES.get(value.strip().lower())) is None:
            raise InvalidInput(
                f"{what} {shown(value)} is not an integer, low, medium or high.{nearest(value, _PRIORITIES)}"
            )
        return named
    return parse_count(value, what, most=2**31 - 1, least=-(2**31))


def _clusters(value: object, what: str) -> tuple[str, ...] | None:
    return None if value is None else tuple(dict.fromkeys(parse_names(value, what)))


def _max_resources(value: object, what: str) -> Resources | None:
    if value is None:
        return None
    resources = as_resources(value, what)
    if resources.gpu_models:
        model = resources.gpu_models[0]
        raise invalid(
            f"the gpu of {what} counts every model, so it cannot name {model}. "
            f'To cap one model, set max_accelerators to {{"{model}": {resources.gpus}}}.',
            "gpu",
        )
    return resources


def _guaranteed(value: object, what: str) -> Resources | None:
    resources = None if value is None else as_resources(value, what)
    if resources is not None and len(resources.gpu_models) > 1:
        raise invalid(f"{what} names several gpu models. Name one, or a family, or give a bare count.", "gpu")
    return resources


def _switch(value: object, what: str) -> bool:
    # A fleet file's values arrive as text.
    return parse_flag(_SWITCHES.get(value.strip().lower(), value) if isinstance(value, str) else value, what)


def _max_accelerators(value: object, what: str) -> FrozenMap[int]:
    given = parse_mapping(value, what, '{"H100": 8}')
    if len(given) > MAX_MODELS:
        raise InvalidInput(
            f"{what} names {len(given):,} models, above the limit of {MAX_MODELS}. Name fewer."
        )
    caps = {}
    spellings: dict[str, str] = {}
    for name, cap in given.items():
        with inside(str(name), owner=what):
            model = canonical(name)
            if model in spellings:
                raise invalid(
                    f"{shown(spellings[model])} and {shown(name)} are both {model}. Keep one.", key=True
                )
            spellings[model] = name
            if cap is not None:
                caps[model] = parse_count(cap, model)
    return FrozenMap(caps) if caps else EMPTY


def _limit(value: object, what: str) -> int | None:
    if value is None:
        return None
    try:
        return parse_count(value, what)
    except InvalidInput as error:
        raise InvalidInput(f"{error} For no limit, write None (null in a file).") from None


def _weight(value: object, what: str) -> float:
    return parse_number(value, what, 1e-6, 1e6)


def _hold_after(value: object, what: str) -> float | str | None:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    try:
        return parse_duration(value, what)
    except InvalidInput as error:
        raise InvalidInput(f'{error} It may also be "auto", or None (null in a file) for never.') from None
