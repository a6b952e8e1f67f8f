"""The workloads in a YAML or JSON file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from vecsched.demand import _registry
from vecsched.demand._fields import Field, FieldError, described, path_to
from vecsched.demand._non_workloads import starts_no_pods
from vecsched.demand._reading import Context, key_of, namespace_of, read, workload_of
from vecsched.demand._scripts import script_key
from vecsched.model import Demand, InvalidInput, Workload
from vecsched.model.errors import quote
from vecsched.model.names import parse_name

if TYPE_CHECKING:
    from vecsched._yaml import Document

_POD_GROUP = "kueue.x-k8s.io/pod-group-name"


def workloads_in(path: str | os.PathLike[str]) -> list[Workload]:
    """Return the workloads in a YAML or JSON file, or in a script, of at most 16 MiB, in order.

    Services, ConfigMaps and other kinds known to start no pods are skipped. The Pods of one Kueue pod
    group are one workload. Any fault raises `InvalidInput` with the file, line and field, as does a file
    with no workload.
    """
    # Only those who read files pay for chardet and ruamel.yaml.
    from vecsched._text import read_text
    from vecsched._yaml import MAX_FILE_BYTES, parse_documents

    text, file = read_text(path, MAX_FILE_BYTES), os.fspath(path)
    if script_key(text):
        return [workload_of_script(text, file)]
    return workloads_among(parse_documents(text, file), file)


def workload_of_script(text: str, file: str) -> Workload:
    """Return the workload of a script. An error that starts with "line N: " is placed at that line."""
    try:
        return workload_of(text)
    except InvalidInput as error:
        line = re.match(r"line (\d+): ", str(error))
        number, cause = (line[1], str(error)[line.end() :]) if line else ("1", str(error))
        raise InvalidInput(f"{file}:{number}:1: {cause}") from error.__cause__


def workloads_among(documents: list[Document], file: str, *, in_environment: bool = False) -> list[Workload]:
    entries: list[tuple[Document, Field, str]] = []
    # A Pod's group, or else the entry's own number.
    gangs: dict[object, list[Workload]] = {}
    context = Context()
    context.in_environment = in_environment
    try:
        for document in documents:
            entries += ((document, item, key_of(item)[0]) for item in _items(Field(document.data)))
        context._documents = _by_kind_and_name([item.value for _, item, _ in entries])
        for number, (document, item, key) in enumerate(entries):  # noqa: B007 (the handler reads it)
            if _is_workload(key):
                context._owner = item.value
                workload, group = read(item, context), _pod_group(item) if key == "core/Pod" else None
                gang = gangs.setdefault(group or number, [])
                gang.append(attrs.evolve(workload, name=group[1]) if group else workload)
    except FieldError as error:
        raise _located(error, document, documents) from error.__cause__
    if not gangs:
        kinds = ", ".join(dict.fromkeys(quote(item.value["kind"]) for _, item, _ in entries))
        place = documents[0].where() if documents else f"{file}:1:1"
        found = f"only the kind {kinds}, which starts no pods" if kinds else "no manifest at all"
        raise InvalidInput(f"{place}: the file has no workload: {found}. Add one, such as a Job.")
    return [_joined(gang, file) for gang in gangs.values()]


def workload_documents(data: Any) -> list[tuple[str, Any]]:
    """Return the plugin key and the document of each manifest in parsed data that is a workload."""
    keyed = ((key_of(item)[0], item.value) for item in _items(Field(data)))
    return [(key, document) for key, document in keyed if _is_workload(key)]


def _is_workload(key: str) -> bool:
    return _registry.is_served(key) or not starts_no_pods(key)


def _items(field: Field) -> Iterator[Field]:
    """Yield a document, or the manifests it lists."""
    obj = field.value
    if isinstance(obj, list):
        members = field
    elif isinstance(obj, dict):
        kind = obj.get("kind")
        if kind != "List" and not (isinstance(kind, str) and kind.endswith("List") and "items" in obj):
            yield field
            return
        members = field["items"]
    else:
        raise field.error(
            f"{quote(obj)} is not a manifest. Give a Kubernetes manifest or a Flyte task template."
        )
    for member in members:
        yield from _items(member)


def _by_kind_and_name(objects: list[Any]) -> dict[tuple[str, str], list[Mapping[str, Any]]]:
    index: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for obj in objects:
        metadata = obj.get("metadata")
        if "kind" in obj and isinstance(metadata, dict) and isinstance(metadata.get("name"), str):
            index.setdefault((obj["kind"], metadata["name"]), []).append(obj)
    return index


def _pod_group(pod: Field) -> tuple[str, str] | None:
    name = pod["metadata"]["labels"].get(_POD_GROUP)
    if not name.text(""):
        return None
    return str(namespace_of(pod.value)), name.parse(lambda text: parse_name(text, "the pod group"))


def _joined(gang: list[Workload], file: str) -> Workload:
    if len(gang) == 1:
        return gang[0]
    counts = Counter(pods for workload in gang for pods in workload.demand.pod_sets)
    limits = [workload.max_runtime for workload in gang if workload.max_runtime is not None]
    try:
        pod_sets = [
            attrs.evolve(
                pods, count=pods.count * copies, name=f"role-{number}" if len(counts) > 1 else pods.name
            )
            for number, (pods, copies) in enumerate(counts.items(), 1)
        ]
        demand = Demand(*pod_sets)
    except InvalidInput as error:
        raise InvalidInput(f"{file}: pod group {quote(gang[0].name)}: {error}") from None
    return attrs.evolve(
        gang[0],
        demand=demand,
        max_runtime=max(limits) if len(limits) == len(gang) else None,
        notes=[note for workload in gang for note in workload.notes],
    )


def _located(error: FieldError, current: Document, documents: list[Document]) -> InvalidInput:
    for document in (current, *documents):
        above = () if error.root is document.data else path_to(error.root, document.data)
        if above is not None:
            path = (*above, *error.path)
            return InvalidInput(f"{document.where(path, key=error.key)}: {described(path, error.cause)}")
    # The plugin put this data together itself.
    return InvalidInput(f"{current.where()}: {error}")
