"""The fields of clusters, queues and tenants, written as a fleet file would have them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, Final

import click

from vecsched.config import all_fields
from vecsched.model import Queue, Tenant
from vecsched.model.errors import printable, quote
from vecsched.model.quantities import format_duration

_DURATIONS: Final = ("grace", "half_life", "hold_after", "idle_ttl")
_CLASSES: Final[dict[str, type[Queue | Tenant]]] = {"queues": Queue, "tenants": Tenant}


def print_settings(kind: str, item: Mapping[str, Any]) -> None:
    """Print each field of a queue or a tenant that does not have its default. Other kinds have none."""
    if kind not in _CLASSES:
        return
    defaults = all_fields(_CLASSES[kind](item["name"]))
    if keys := [key for key, default in defaults.items() if item.get(key, default) != default]:
        click.echo("\nSettings:")
        for key in keys:
            click.echo(printable(f"  {key}: {_shown(key, item[key])}"))


def describe_change(change: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines for one of the `changes` that applying a fleet makes."""
    yield f"{change['kind'].capitalize()} {quote(change['name'])}: {'new' if change['added'] else 'changed'}"
    for key, values in change["fields"].items():
        yield f"  {describe_field(key, values, 'create' if change['added'] else 'update')}"


def describe_field(key: str, values: Mapping[str, Any], verb: str) -> str:
    """Write a field's `from` and `to`, or only the one that it has when something is created or deleted."""
    sides = {"create": ["to"], "rerun": ["to"], "delete": ["from"]}.get(verb, ["from", "to"])
    return f"{key}: {' -> '.join(_shown(key, values[side]) for side in sides)}"


def _shown(key: str, value: object) -> str:
    return format_duration(value) if key in _DURATIONS and isinstance(value, int | float) else _inline(value)


def _inline(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_inline(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value)
