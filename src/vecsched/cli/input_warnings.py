"""Warnings about values that are allowed, and more likely a mistake than meant."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from vecsched._plugins import KUBERNETES, Plugins
from vecsched.model import Queue, Resources
from vecsched.model.accelerators import allows
from vecsched.model.errors import nearest, printable, quote
from vecsched.model.quantities import small_memory_warning

if TYPE_CHECKING:
    from vecsched.client import Client


def about_memory(resources: Resources | None, what: str) -> None:
    if resources is not None and (warning := small_memory_warning(resources.memory_bytes)):
        _warn(f"{what} is {warning}")


def about_queues(client: Client, queues: list[Queue]) -> None:
    clusters = client.fleet()["clusters"] if any(queue.max_accelerators for queue in queues) else []
    shapes = [group["resources"] for each in clusters for group in each["nodes"]]
    shapes += [each["capacity"] for each in clusters if each["capacity"]]
    models = {model for shape in shapes for model in Resources(**shape).gpu_models}
    for queue in queues:
        place = f"queue {quote(queue.name)}"
        about_memory(queue.max_resources, f"the limit of {place}")
        about_memory(queue.guaranteed, f"the guarantee of {place}")
        for model in queue.max_accelerators if models else ():
            if not any(allows((model,), each) for each in models):
                _warn(f"{place} limits {quote(model)}, which no cluster has.{nearest(model, models)}")


def about_workload(documents: list[Any], path: str) -> None:
    from vecsched.demand._fields import Field
    from vecsched.demand._files import _items
    from vecsched.demand._non_workloads import starts_no_pods
    from vecsched.demand._reading import key_of

    keys = [key_of(item)[0] for item in _items(Field(documents))]
    if kinds := dict.fromkeys(key.partition("/")[2] for key in keys if starts_no_pods(key)):
        _warn(f"{path}: only the workload is created, not its {', '.join(kinds)}. Apply that with kubectl.")
    first, *others = (key for key in keys if not starts_no_pods(key))
    if others or first not in Plugins(KUBERNETES):
        _warn(f"{path}: no adapter here runs {'a group of Pods' if others else first}, so it may fail.")


def _warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
