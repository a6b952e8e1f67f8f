"""A Dask cluster described in Python."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from vecsched import Demand, InvalidInput, PodSet, Resources
from vecsched.demand import Context, Workload


def _as_scheduler(value: Resources | Mapping[str, Any]) -> Resources:
    return PodSet(1, value, name="scheduler").resources


def _as_runner(value: Resources | Mapping[str, Any] | None) -> Resources | None:
    return None if value is None else PodSet(1, value, name="runner").resources


def _as_groups(value: PodSet | Iterable[PodSet]) -> tuple[PodSet, ...]:
    groups: tuple[Any, ...] = tuple(value) if isinstance(value, Iterable) else (value,)
    for group in groups:
        if not isinstance(group, PodSet):
            raise InvalidInput(
                "workers must be a PodSet, or a list of them. Write PodSet(4, Resources(cpu=8))."
            )
    return groups


@attrs.frozen
class Dask:
    """A Dask cluster: a scheduler, and a `PodSet` for each worker group. `runner` is a DaskJob's own pod."""

    scheduler: Resources = attrs.field(converter=_as_scheduler)
    workers: tuple[PodSet, ...] = attrs.field(converter=_as_groups)
    runner: Resources | None = attrs.field(default=None, kw_only=True, converter=_as_runner)


def python_spec(obj: Dask, context: Context) -> Workload:
    """Return the pods of a `Dask`."""
    runner = [] if obj.runner is None else [PodSet(1, obj.runner, name="runner")]
    workers = [attrs.evolve(group, name=group.name or "worker") for group in obj.workers]
    return Workload(Demand(*runner, PodSet(1, obj.scheduler, name="scheduler"), *workers))
