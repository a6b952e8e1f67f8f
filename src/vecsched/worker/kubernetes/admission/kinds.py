"""The adapters as admission in place uses them. One that has `suspend_path` lets its kind be admitted.

docs/admission.md describes the members.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Final, NamedTuple, TypeAlias

from vecsched._log import log
from vecsched._plugins import summary
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes.api import Object, Resource
from vecsched.worker.kubernetes.kinds import Job, Kinds, Pod

# `succeeded` or `failed`, and a reason.
Outcome: TypeAlias = tuple[str, str | None]

POD: Final = "core/Pod"
JOB: Final = "batch/Job"


class Marker(NamedTuple):
    """What an adapter's `mark_pods` is given."""

    mark: Callable[[str | int, Object], None]
    pod_sets: tuple[str | None, ...]
    documents: list[Object]


class Reference(NamedTuple):
    """Another object without which the pods of one cannot be counted."""

    api_version: str
    kind: str
    plural: str
    name: str
    is_namespaced: bool


class AdmittedKind:
    """An adapter, with defaults for its optional members. Whatever one raises becomes an `InvalidInput`."""

    def __init__(self, key: str, adapter: Any) -> None:
        self.key, self.name, self._adapter = key, key.partition("/")[2], adapter
        self.api_version: str = adapter.api_version
        self.resource = Resource(adapter.api_version, self.name, adapter.plural)
        self.suspend_path = tuple(adapter.suspend_path)

    def is_suspended(self, obj: Object) -> bool:
        return at(obj, *self.suspend_path) is True

    def mark_pods(self, obj: Object, marker: Marker) -> None:
        with self._reading():
            self._adapter.mark_pods(obj, marker)

    def outcome(self, obj: Object) -> Outcome | None:
        with self._reading():
            found = self._adapter.outcome(obj)
            if found is not None and found[0] not in ("succeeded", "failed"):
                raise ValueError(f"{found[0]!r} is not an outcome")
            return found and (found[0], found[1] and str(found[1]))

    def is_active(self, obj: Object) -> bool:
        with self._reading():
            return hasattr(self._adapter, "is_active") and bool(self._adapter.is_active(obj))

    def pods_needed(self, obj: Object, pod_set: str | None, count: int) -> int:
        """Return how many of the `count` pods of a set the object may still run at once."""
        with self._reading():
            needed = (
                self._adapter.pods_needed(obj, pod_set) if hasattr(self._adapter, "pods_needed") else None
            )
            return count if needed is None else min(count, int(needed))

    def references(self, obj: Object) -> list[Reference]:
        with self._reading():
            found = self._adapter.references(obj) if hasattr(self._adapter, "references") else ()
            return [Reference(*each) for each in found]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InvalidInput:
            raise
        except Exception as error:
            raise InvalidInput(f"the adapter for {self.name} cannot read this: {summary(error)}.") from error


def admitted_kinds(installed: Kinds) -> dict[str, AdmittedKind]:
    """Pods and Jobs are always admitted. A Pod's gate is no adapter's to replace."""
    adapters: dict[str, Any] = {}
    for key, kind in installed.usable.items():
        if not (path := getattr(kind.adapter, "suspend_path", None)):
            continue
        if isinstance(path, tuple | list) and all(isinstance(each, str) for each in path):
            adapters[key] = kind.adapter
        else:
            problem = f'its suspend_path is {path!r:.80}. Write a tuple of keys, such as ("spec", "suspend").'
            log("kind_not_admitted", logging.WARNING, kind=key, error=problem)
    adapters = {JOB: Job(), **adapters, POD: Pod()}
    return {key: AdmittedKind(key, adapter) for key, adapter in adapters.items()}


def at(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def inner(outer: Object, *path: str) -> Object:
    """Return the mapping at a path, after adding it if it is missing."""
    for key in path:
        if outer.get(key) is None:
            outer[key] = {}
        outer = outer[key]
    return outer
