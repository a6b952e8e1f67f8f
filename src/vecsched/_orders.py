"""Order plugins: functions that give a submitted action its rank within its queue."""

import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias, cast

import attrs

from vecsched._plugins import ORDERS, Plugins, summary, unknown_plugin
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_SECONDS
from vecsched.model.order import BUILT_IN_ORDERS, SubmittedAction, parse_order

OrderFunction: TypeAlias = Callable[[SubmittedAction], float]

_registered: dict[str, OrderFunction] = {}
_unwrap: ContextVar[Callable[[Any], Any] | None] = ContextVar("unwrap", default=None)


def register_order(name: str, function: OrderFunction) -> None:
    """Let `Queue(order=name)` rank actions with a function, in every scheduler of this process.

    It replaces an installed plugin, or an earlier function, of that name.
    """
    name = parse_order(name, "an order's name")
    if name in BUILT_IN_ORDERS:
        raise InvalidInput(f"the order {quote(name)} is built in. Give yours another name.")
    if not callable(function):
        raise InvalidInput(
            f"the order {quote(name)} must be a function of the action, not {quote(function)}."
        )
    _registered[name] = function


@cache
def _installed() -> Plugins:
    return Plugins(ORDERS)


def check_order_exists(name: str) -> None:
    """Raise `InvalidInput` unless an order is built in, or its plugin can be loaded."""
    if name not in BUILT_IN_ORDERS:
        _function_named(name)


def _function_named(name: str) -> OrderFunction:
    if name in _registered:
        return _registered[name]
    if name not in _installed():
        _installed.cache_clear()  # its package may have been installed since
    if name not in _installed():
        known = list(dict.fromkeys([*BUILT_IN_ORDERS, *_registered, *_installed().names()]))
        raise unknown_plugin("order", name, known)
    function: OrderFunction = _installed().load(name).plugin
    return function


@contextmanager
def unwrapping_data(unwrap: Callable[[Any], Any]) -> Iterator[None]:
    """Have order plugins see `unwrap(data)`. The service keeps a submitter's data inside its own."""
    token = _unwrap.set(unwrap)
    try:
        yield
    finally:
        _unwrap.reset(token)


def rank_by_plugin(name: str, action: SubmittedAction) -> float:
    if (unwrap := _unwrap.get()) is not None:
        action = attrs.evolve(action, data=unwrap(action.data))
    return checked_rank(
        _function_named(name), action, f"the order {quote(name)} of queue {quote(action.queue)}"
    )


def checked_rank(function: OrderFunction, action: SubmittedAction, subject: str) -> float:
    """Return the rank that a function gives, or raise `InvalidInput` about `subject` if it gives none."""
    try:
        rank: object = function(action)
    except (Exception, SystemExit) as error:
        raise InvalidInput(
            f"{subject} failed on action {quote(action.id)}: {summary(error)}. "
            "Fix the plugin, or give the action what it needs."
        ) from error
    if (
        isinstance(rank, numbers.Real)
        and not isinstance(rank, bool)
        and -MAX_SECONDS <= cast(float, rank) <= MAX_SECONDS
    ):
        return float(rank)
    raise InvalidInput(
        f"{subject} returned {quote(rank)} for action {quote(action.id)}. "
        "It must return a time in seconds, which is a finite number within 4e12 of zero."
    )
