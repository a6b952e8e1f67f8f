"""Warnings about values that are allowed, and more likely a mistake than meant."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Final

import click

from vecsched.model import Queue, Resources, Tenant
from vecsched.model.errors import printable, quote
from vecsched.model.quantities import small_memory_warning
from vecsched.model.queue_parsers import namespaces_on
from vecsched.model.quota_warnings import subject_of

if TYPE_CHECKING:
    from vecsched.client import Client

# These name the queue of an object that is admitted in place, by vecsched or by Kueue.
_QUEUE_LABELS: Final = ("vecsched/queue", "kueue.x-k8s.io/queue-name")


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


def about_destination(client: Client, fields: Mapping[str, Any], queue_name: Callable[[], str]) -> None:
    """Warn if a submitted workload will not go to the queue or the namespace that its manifest names."""
    if "workload" not in fields:
        return
    from vecsched.demand._bundles import Bundle
    from vecsched.demand._fields import Field

    bundle = Bundle.of(fields["workload"])
    if "queue" not in fields:
        for _, workload in bundle.workloads[:1]:
            _about_queue_label(Field(workload).get("metadata").get("labels").value, queue_name)
    if bundle.namespace is not None:
        _about_namespace(client, bundle.namespace, client.get("queues", queue_name()), fields.get("clusters"))


def _about_queue_label(labels: object, queue_name: Callable[[], str]) -> None:
    for key in _QUEUE_LABELS:
        if isinstance(labels, dict) and key in labels and str(labels[key]) != (used := queue_name()):
            _warn(
                f"the label {key} has no effect here, so the workload goes to queue {quote(used)}. "
                f"To use queue {quote(str(labels[key]))}, give --queue."
            )


def _about_namespace(
    client: Client, namespace: str, queue: Mapping[str, Any], named_clusters: Iterable[str] | None
) -> None:
    listed = queue.get("namespaces") or ()
    if namespace in listed:
        return
    where = ""
    if any(each.endswith(f"/{namespace}") for each in listed):
        clusters = named_clusters or queue["clusters"] or (each["name"] for each in client.items("clusters"))
        others = [each for each in clusters if namespace not in namespaces_on(each, listed)]
        if not others:
            return
        where = f" for cluster {' or '.join(map(quote, others))}"
    _warn(
        f"queue {quote(queue['name'])} does not list namespace {quote(namespace)}{where}, so "
        f"{'there ' if where else ''}the workload is created in the worker's own namespace. "
        "To keep its namespace, add that to the queue's namespaces."
    )


def about_wait(subject: str, wait: Mapping[str, Any] | None) -> None:
    """Warn of an action that cannot start until the fleet changes."""
    if wait and wait["reason"] in ("no_worker", "infeasible"):
        _warn(f"{subject} waits as {wait['reason']}: {wait['message']}")


def _warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
