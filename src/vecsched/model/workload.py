"""A demand, with what its manifest says about how to run it."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Protocol, TypeAlias

import attrs

from vecsched.model.demand import Demand
from vecsched.model.environment import Environment
from vecsched.model.errors import InvalidInput, invalid, quote, relocate
from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.retry import Retry

_set = object.__setattr__


@attrs.frozen(init=False)
class Workload:
    """What a manifest, a task template or a Python object asks for. Times are seconds; None is no limit.

    `task` is the name under which runs of the same code are known. `interruptible` is whether the source
    allows the work to be interrupted, or None if it does not say; a caller may pass it on as `preemptible`.
    `notes` are sentences about what the reader saw and could not count.
    """

    demand: Demand
    kind: str | None
    name: str | None
    environment: Environment | None
    task: str | None
    max_runtime: float | None
    max_queued_time: float | None
    deadline: float | None
    retry: Retry | None
    interruptible: bool | None
    notes: tuple[str, ...]

    def __init__(
        self,
        demand: Demand,
        *,
        kind: str | None = None,
        name: str | None = None,
        environment: Environment | None = None,
        task: str | None = None,
        max_runtime: float | timedelta | str | None = None,
        max_queued_time: float | timedelta | str | None = None,
        deadline: float | timedelta | str | None = None,
        retry: Retry | None = None,
        interruptible: bool | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        if not isinstance(demand, Demand):
            raise invalid(f"demand must be a Demand, not {quote(demand)}. Write Demand(*pod_sets).", "demand")
        if retry is not None and not isinstance(retry, Retry):
            raise invalid(f"retry must be a Retry, not {quote(retry)}. Write Retry(3).", "retry")
        if environment is not None and not isinstance(environment, Environment):
            raise invalid(f"environment must be an Environment, not {quote(environment)}.", "environment")
        if interruptible is not None and not isinstance(interruptible, bool):
            raise invalid(
                f"interruptible must be True, False or None, not {quote(interruptible)}.", "interruptible"
            )
        _set(self, "interruptible", interruptible)
        _set(self, "notes", _parse_notes(notes))
        _set(self, "demand", demand)
        _set(self, "environment", environment)
        _set(self, "retry", retry)
        for field, value, parse in (
            ("kind", kind, parse_name),
            ("name", name, parse_name),
            ("task", task, parse_name),
            ("max_runtime", max_runtime, parse_duration),
            ("max_queued_time", max_queued_time, parse_duration),
            ("deadline", deadline, parse_duration),
        ):
            try:
                _set(self, field, None if value is None else parse(value, field))
            except InvalidInput as error:
                relocate(error, field)
                raise


class _FlyteObject(Protocol):
    @property
    def pod_template(self) -> object: ...


class _KubernetesModel(Protocol):
    @property
    def kind(self) -> object: ...


class _SparkConf(Protocol):
    def getAll(self) -> object: ...


class _ScalingConfig(Protocol):
    @property
    def num_workers(self) -> object: ...


# What a `demand` argument takes. Each protocol names one member, which is enough to turn away a number or a
# `Resources`. To pass an object of another plugin through a type checker, call `workload_of` on it.
DemandLike: TypeAlias = (
    Demand
    | Workload
    | Mapping[str, Any]
    | str
    | _FlyteObject
    | _KubernetesModel
    | _SparkConf
    | _ScalingConfig
)


def _parse_notes(value: object) -> tuple[str, ...]:
    """Return the notes in order, each once."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        notes = tuple(value)
        if all(isinstance(note, str) for note in notes):
            return tuple(dict.fromkeys(notes))
    raise invalid(f'notes must be a list of strings, not {quote(value)}. Write ["A sentence."].', "notes")
