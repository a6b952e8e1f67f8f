"""From an object to its plugin, and from the plugin's answer or failure back to the caller."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from vecsched._plugins import OWN_PACKAGE, summary
from vecsched.demand import _registry
from vecsched.demand._client_models import is_model, manifest_of
from vecsched.demand._fields import Field, FieldError, described, path_to
from vecsched.demand._non_workloads import starts_no_pods
from vecsched.demand._pods import PodSpec, pod_set_of
from vecsched.demand._scripts import script_key
from vecsched.model import Demand, InvalidInput, PodSet, Workload
from vecsched.model.errors import nearest, quote
from vecsched.model.names import parse_name

_MAX_NESTING = 16
_TEMPLATE_KEYS = ("container", "k8sPod", "k8s_pod", "id", "custom")


class Context:
    """What a plugin is handed beside its object. vecsched makes it.

    `in_environment` is true if the object is submitted to a warm environment, which supplies its cluster.
    """

    __slots__ = ("_depth", "_documents", "_notes", "_owner", "in_environment")

    def __init__(self) -> None:
        self._documents: Mapping[tuple[str, str], Sequence[Mapping[str, Any]]] = {}
        self._owner: object = None
        self.in_environment = False
        self._depth = 0
        self._notes: list[str] = []

    def __repr__(self) -> str:
        return f"Context(notes={self._notes!r})"

    def note(self, text: str) -> None:
        """Add a sentence to the `notes` of the workload being read, about something that was not counted.

        A repeated note is kept once. The notes of a child read with `demand_of` go to its parent.
        """
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput(f"a note must be a sentence, not {quote(text)}.")
        self._notes.append(text)

    def pod_set(
        self, pod_spec: Mapping[str, Any] | Field | PodSpec, count: int, name: str | None = None
    ) -> PodSet:
        """Return `count` pods of a Kubernetes pod spec, each requesting what Kubernetes would reserve."""
        if not isinstance(pod_spec, PodSpec):
            pod_spec = PodSpec(Field(pod_spec))
        return pod_set_of(pod_spec, count, name, self.find, self.note)

    def find(self, kind: str, name: str) -> Mapping[str, Any] | None:
        """Return the manifest of this `kind` and name from the same file, or None.

        One in another namespace is not found. Read it with `Field`, and errors point into it.
        """
        own = namespace_of(self._owner)
        found = self._documents.get((kind, name), ())
        near = [each for each in found if not own or namespace_of(each) in ("", own)]
        return next((each for each in near if namespace_of(each) == own), near[0] if near else None)

    def demand_of(self, child: object) -> Demand:
        """Return the demand of a manifest, template or object inside this one, by the plugin for its kind."""
        if self._depth >= _MAX_NESTING:
            raise InvalidInput(
                f"workloads nest deeper than the limit of {_MAX_NESTING}. Does one hold itself?"
            )
        self._depth += 1
        try:
            workload = read(Field(child), self)
        finally:
            self._depth -= 1
        self._notes += workload.notes
        return workload.demand


def workload_of(obj: object) -> Workload:
    """Return the workload of a parsed manifest, a Flyte task template, a script or a Python object.

    A script is the text of an `sbatch` script or a `spark-submit` command. The objects include Flyte tasks
    and environments, the Kubernetes client's and lightkube's models, `pyspark.SparkConf` and Ray's
    `ScalingConfig`. Any fault, in the object or in its plugin, raises `InvalidInput`.
    """
    try:
        return read(Field(obj), Context())
    except FieldError as error:
        path = (*(path_to(error.root, obj) or ()), *error.path)
        raise InvalidInput(described(path, error.cause)) from error.__cause__


def demand_of(obj: object) -> Demand:
    """Return the demand of anything that `workload_of` takes."""
    return workload_of(obj).demand


def is_readable(obj: object) -> bool:
    """Tell whether `obj` is of a form that `workload_of` takes, although it may still hold a fault."""
    if _python_key(obj) or is_model(obj):
        return True
    if isinstance(obj, Mapping):
        return any(key in obj for key in ("kind", "apiVersion", "type"))
    return isinstance(obj, str) and script_key(obj) is not None


def read(field: Field, context: Context) -> Workload:
    obj = field.required().value
    if isinstance(obj, (Workload, Demand)):
        return obj if isinstance(obj, Workload) else Workload(obj)
    key = _python_key(obj)
    kind, name = type(obj).__name__, None
    if key is None and is_model(obj):
        return read(Field(manifest_of(field)), context)
    if key is None and isinstance(obj, str) and (key := script_key(obj)):
        if not _registry.is_served(key):
            raise field.error(_no_plugin(key))
        kind = key.partition("/")[2]
    if key is None:
        key, named_by = key_of(field)
        if not _registry.is_served(key):
            raise named_by.error(_no_plugin(key))
        kind, name = named_by.value, name_of(field)
    outer_notes, context._notes = context._notes, []
    try:
        workload = _call(key, field, context)
        if context._notes:
            workload = attrs.evolve(workload, notes=(*context._notes, *workload.notes))
    finally:
        context._notes = outer_notes
    if workload.kind is None or (workload.name is None and name):
        return attrs.evolve(workload, kind=workload.kind or kind, name=workload.name or name)
    return workload


def key_of(field: Field) -> tuple[str, Field]:
    """Return the plugin key of a manifest or a template, and the field that gives its kind."""
    obj = field.value
    if not isinstance(obj, Mapping):
        if isinstance(obj, str) or hasattr(obj, "__fspath__"):
            hint = (
                "Give a parsed manifest, a spark-submit command or the text of an sbatch script, "
                "or read a file with workloads_in."
            )
            raise field.error(f"{quote(obj)} is not a workload. {hint}")
        key = next(_import_paths(type(obj)))
        raise field.error(f"{quote(obj)} is not a workload. {_no_plugin(key, 'There is')}")
    if "kind" in obj or "apiVersion" in obj:
        group, slash, _ = field["apiVersion"].text().partition("/")
        return f"{group if slash else 'core'}/{field['kind'].text()}", field["kind"]
    if "type" in obj and (
        any(key in obj for key in _TEMPLATE_KEYS) or _registry.is_served(f"flyte/{obj['type']}")
    ):
        return f"flyte/{field['type'].text()}", field["type"]
    raise field.error(
        "this is not a workload. A Kubernetes manifest has apiVersion and kind; "
        "a Flyte task template has type, and container or k8sPod."
    )


def name_of(field: Field) -> str | None:
    metadata = field.get("metadata")
    for key in ("name", "generateName"):
        if (name := metadata.get(key)).text(""):
            return name.parse(lambda text: parse_name(text, "the name"))
    return None


def namespace_of(obj: object) -> object:
    metadata = obj.get("metadata") if isinstance(obj, Mapping) else None
    return (metadata.get("namespace") if isinstance(metadata, Mapping) else None) or ""


def _call(key: str, field: Field, context: Context) -> Workload:
    package = OWN_PACKAGE
    try:
        plugin, package = _registry.load(key)
        workload = plugin(field.value, context)
    except FieldError:
        raise
    except InvalidInput as error:
        source = "" if package == OWN_PACKAGE else f" (from the package {package})"
        raise field.error(f"{error}{source}") from error.__cause__
    except (Exception, SystemExit) as error:
        raise field.error(
            f"the plugin for {key}, from the package {package}, failed with {summary(error)}. "
            "Check the input, and report this to that package."
        ) from error
    if not isinstance(workload, Workload):
        raise field.error(
            f"the plugin for {key}, from the package {package}, returned {quote(workload)}, not a Workload. "
            "Report this to that package."
        )
    return workload


def _python_key(obj: object) -> str | None:
    if type(obj) is dict:
        return None
    paths = (path for cls in type(obj).__mro__ for path in _import_paths(cls))
    return next(filter(_registry.is_served, paths), None)


def _import_paths(cls: type) -> Iterator[str]:
    """Yield a key for each package above the class's module that exports it, then for the module."""
    parts = cls.__module__.split(".")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        if length == len(parts) or getattr(sys.modules.get(module), cls.__qualname__, None) is cls:
            yield f"python/{module}.{cls.__qualname__}"


def _no_plugin(key: str, opening: str = "there is") -> str:
    if key == "core/List":
        return "a List may hold several workloads. Give each item, or read its file with workloads_in."
    if starts_no_pods(key):
        return f"{quote(key)} starts no pods, so it is not a workload. Give one that does, such as a Job."
    # Keys share long prefixes, so only the kinds are compared.
    group, _, kind = key.partition("/")
    by_kind = {known.partition("/")[2]: known for known in _registry.known_keys()}
    hint = next(
        (f" Did you mean {quote(known)}?" for k, known in by_kind.items() if k.lower() == kind.lower()), ""
    )
    if not hint and group != "python":
        hint = nearest(kind, (k for k, known in by_kind.items() if known.startswith(f"{group}/")))
    return (
        f"{opening} no plugin for {quote(key)}.{hint} "
        "Install or register one; `vecsched plugins` lists those installed."
    )
