"""Warnings about values that are allowed, and more likely a mistake than meant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import click

from vecsched.model import Queue, Resources, Tenant
from vecsched.model.errors import printable, quote
from vecsched.model.quantities import small_memory_warning
from vecsched.model.quota_warnings import subject_of


def about_memory(resources: Resources | None, what: str) -> None:
    if resources is not None and (warning := small_memory_warning(resources.memory_bytes)):
        _warn(f"{what} is {warning}")


def about_quotas(owners: Iterable[Queue | Tenant], warnings: Iterable[str]) -> None:
    """Warn of amounts that seem to lack a unit, and print the `warnings` that the scheduler found."""
    for owner in owners:
        about_memory(owner.max_resources, f"the limit of {subject_of(owner)}")
        about_memory(owner.guaranteed, f"the guarantee of {subject_of(owner)}")
    for warning in warnings:
        _warn(warning)


def about_clusters(queue: Mapping[str, Any], named: Iterable[str]) -> None:
    """Warn of each cluster that an action names and its queue does not."""
    if queue["clusters"] is None:
        return
    named = list(dict.fromkeys(named))
    unused = [name for name in named if name not in queue["clusters"]]
    if unused:
        _warn(
            f"queue {quote(queue['name'])} does not use cluster {' or '.join(map(quote, unused))}, "
            f"so the action cannot start{'' if unused == named else ' there'}. "
            f"The queue's clusters are: {', '.join(queue['clusters']) or 'none'}."
        )


def about_workload(documents: list[Any], path: str) -> None:
    from vecsched.demand._fields import Field
    from vecsched.demand._files import _items
    from vecsched.demand._non_workloads import starts_no_pods
    from vecsched.demand._reading import key_of

    keys = [key_of(item)[0] for item in _items(Field(documents))]
    if kinds := dict.fromkeys(key.partition("/")[2] for key in keys if starts_no_pods(key)):
        _warn(f"{path}: only the workload is created, not its {', '.join(kinds)}. Apply that with kubectl.")
    if sum(not starts_no_pods(key) for key in keys) > 1:
        _warn(f"{path}: no adapter runs a group of Pods, so it will fail. Submit each Pod, or a Job.")


def about_wait(subject: str, wait: Mapping[str, Any] | None) -> None:
    """Warn of an action that cannot start until the fleet changes."""
    if wait and wait["reason"] in ("no_worker", "infeasible"):
        _warn(f"{subject} waits as {wait['reason']}: {wait['message']}")


def _warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
