"""Conformance checks for the authors of demand plugins and orders. They need no test framework."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import attrs

from vecsched._orders import OrderFunction, checked_rank
from vecsched._plugins import summary
from vecsched.demand import Context
from vecsched.demand._fields import Path, described
from vecsched.demand._files import _by_kind_and_name
from vecsched.model import Demand, InvalidInput, Workload
from vecsched.model.errors import quote
from vecsched.model.order import SubmittedAction

__all__ = ["check_order", "check_plugin"]

_Reader: TypeAlias = Callable[[Any], Any]

_REMOVED = object()
_WRONG_VALUES = ("not valid", ["not valid"], -1)
_OPTIONAL_FIELDS = tuple(field.name for field in attrs.fields(SubmittedAction) if field.default is None)
_FULL_ACTION = SubmittedAction(
    id="sample",
    demand=Demand.pods(2, cpu=8, memory="64Gi", gpu="H100:8"),
    run="run",
    task="task",
    submitted_at=1_700_000_000.0,
    not_before=1_700_000_060.0,
    deadline=86_400.0,
    max_queued_time=43_200.0,
    max_runtime=7200.0,
    typical_runtime=3600.0,
    data={},
)


def check_order(order: OrderFunction, sample: SubmittedAction | None = None) -> float:
    """Raise `AssertionError` unless `order` behaves well on `sample`, and return the sample's rank.

    It must give a finite rank, give the same one twice, and leave `data` as it was. It must also do so with
    each optional field set to None, with all of them None, and with a demand for nothing. The default sample
    has every field set.
    """
    __tracebackhide__ = True
    sample = _FULL_ACTION if sample is None else sample
    if not isinstance(sample, SubmittedAction):
        raise InvalidInput(f"the sample must be a SubmittedAction, not {quote(sample)}.")
    rank = _check_rank(order, sample, "the order")
    cases: dict[str, dict[str, Any]] = {f"{name}=None": {name: None} for name in _OPTIONAL_FIELDS}
    cases["every optional field None"] = dict.fromkeys(_OPTIONAL_FIELDS)
    cases["a demand for nothing"] = {"demand": Demand()}
    for case, changes in cases.items():
        _check_rank(order, attrs.evolve(sample, **changes), f"with {case}, the order")
    return rank


def _check_rank(order: OrderFunction, action: SubmittedAction, subject: str) -> float:
    ranks = []
    for _ in range(2):
        given = attrs.evolve(action, data=copy.deepcopy(action.data))
        comparable = _are_equal(given.data, action.data)
        try:
            ranks.append(checked_rank(order, given, subject))
        except InvalidInput as error:
            raise AssertionError(str(error)) from error.__cause__
        if comparable and not _are_equal(given.data, action.data):
            raise AssertionError(f"{subject} changed the action's data, which is the caller's. Only read it.")
    if ranks[0] != ranks[1]:
        raise AssertionError(
            f"{subject} gave two ranks for one action: {ranks[0]!r}, then {ranks[1]!r}. "
            "Work from the action alone, without a clock, a counter or random numbers."
        )
    return ranks[0]


def _are_equal(first: object, second: object) -> bool:
    """An array has no single answer, and so counts as unequal even to its copy."""
    try:
        return bool(first == second)
    except ValueError:
        return False


def check_plugin(
    plugin: Callable[[Any, Context], Workload], sample: object, *others: Mapping[str, Any]
) -> Workload:
    """Raise `AssertionError` unless `plugin` behaves well on a valid `sample`, and return its workload.

    It must return the same `Workload` twice, leave the sample as it was and name its pod sets apart. Each
    field of a parsed sample is then removed, and spoilt, in turn: the plugin may raise only `InvalidInput`,
    and may not take a wrong type for an absent value. `others` are the manifests for `context.find`.
    """
    __tracebackhide__ = True

    def read(obj: object) -> Any:
        context = Context()
        context._documents, context._owner = _by_kind_and_name(list(others)), obj
        return plugin(obj, context)

    workload = _check_answer(read, sample)
    if isinstance(sample, Mapping):
        for path, value in _fields(sample, ()):
            _check_field(read, sample, path, value, workload.demand)
    return workload


def _check_answer(read: _Reader, sample: object) -> Workload:
    given = copy.deepcopy(sample)
    # An object with no equality of its own cannot show that it was changed.
    comparable = given == sample
    try:
        first = read(given)
        changed = comparable and given != sample
        second = read(copy.deepcopy(sample))
    except Exception as error:
        raise AssertionError(f"the plugin cannot read the sample: {summary(error)}.") from error
    if not isinstance(first, Workload):
        raise AssertionError(f"the plugin returned {quote(first)}. Return a Workload.")
    if changed:
        raise AssertionError("the plugin changed its input, which is the caller's. Copy what it changes.")
    if first != second:
        raise AssertionError(f"the plugin gave two answers for one sample: {first!r}, then {second!r}.")
    names = [pods.name for pods in first.demand.pod_sets]
    if len(set(names)) < len(names):
        raise AssertionError(f"the pod sets cannot be told apart: {names}. Give each its own name.")
    return first


def _check_field(read: _Reader, sample: object, path: Path, value: object, demand: Demand) -> None:
    without = _demand_with(read, sample, path, _REMOVED)
    for wrong in _WRONG_VALUES:
        spoilt = _demand_with(read, sample, path, wrong)
        # Other text, or another list, may be valid; and so may text for a number, as with a label.
        wrong_type = wrong == ("not valid" if isinstance(value, (list, tuple)) else ["not valid"])
        if wrong_type and spoilt is not None and spoilt == without != demand:
            cause = f"{quote(wrong)} is counted as if the field were absent. Raise InvalidInput for it."
            raise AssertionError(described(path, cause))


def _demand_with(read: _Reader, sample: object, path: Path, value: object) -> Demand | None:
    """Return the demand of the sample with one field changed, or None if the plugin refuses that."""
    try:
        demand: Demand = read(_replaced(sample, path, value)).demand
    except InvalidInput:
        return None
    except Exception as error:
        change = "removed" if value is _REMOVED else f"set to {quote(value)}"
        cause = f"with this {change}, the plugin fails with {summary(error)}. Read it with Field."
        raise AssertionError(described(path, cause)) from error
    return demand


def _fields(data: object, above: Path) -> Iterator[tuple[Path, object]]:
    if isinstance(data, (Mapping, list, tuple)):
        for key, value in data.items() if isinstance(data, Mapping) else enumerate(data):
            yield (*above, key), value
            yield from _fields(value, (*above, key))


def _replaced(data: Any, path: Path, value: object) -> Any:
    """Return a copy of the containers along `path`, sharing the rest."""
    changed: Any = dict(data) if isinstance(data, Mapping) else list(data)
    if len(path) > 1:
        changed[path[0]] = _replaced(data[path[0]], path[1:], value)
    elif value is _REMOVED:
        del changed[path[0]]
    else:
        changed[path[0]] = value
    return changed
