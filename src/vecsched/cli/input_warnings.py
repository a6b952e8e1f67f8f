"""Warnings about values that are allowed, and more likely a mistake than meant."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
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
    from vecsched.demand._bundles import Bundle

    bundle = Bundle.of(documents)
    if kinds := bundle.kinds_not_created():
        _warn(
            f"{path}: only the workload and its ConfigMaps and Services are created, "
            f"not the file's {', '.join(kinds)}. Apply that with kubectl."
        )
    if len(bundle.workloads) > 1:
        _warn(f"{path}: no adapter runs a group of Pods, so it will fail. Submit each Pod, or a Job.")
    if bundle.has_indexed_hosts:
        _warn(
            f"{path}: the Job gets a new name. Its pods' host names are changed to match where the file has "
            "them as JOB-INDEX.SUBDOMAIN. A program that builds them must read the label job-name."
        )


def about_namespace(documents: list[Any], queue: Callable[[], Mapping[str, Any]]) -> None:
    """Warn if a workload names a namespace that its queue does not list."""
    from vecsched.demand._bundles import Bundle

    if (named := Bundle.of(documents).namespace) is not None:
        found = queue()
        if named not in (found.get("namespaces") or ()):
            _warn(
                f"queue {quote(found['name'])} does not list namespace {quote(named)}, so the workload is "
                "created in the worker's own namespace. To keep it there, add it to the queue's namespaces."
            )


def about_wait(subject: str, wait: Mapping[str, Any] | None) -> None:
    """Warn of an action that cannot start until the fleet changes."""
    if wait and wait["reason"] in ("no_worker", "infeasible"):
        _warn(f"{subject} waits as {wait['reason']}: {wait['message']}")


def _warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
