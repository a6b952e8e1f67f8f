"""A pod's Kubernetes tolerations, in the form that `PodSet.tolerates` has."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from vecsched.model import InvalidInput
from vecsched.model.taints import parse_tolerations


def read_tolerations(spec: object) -> tuple[str, ...]:
    """Return the tolerations of a pod spec that let the pod be scheduled on a tainted node, and stay there.

    One that has no key, or that Kubernetes would refuse, is left out. That can only rule out nodes.
    """
    listed = spec.get("tolerations") if isinstance(spec, Mapping) else None
    found: list[str] = []
    for each in listed if isinstance(listed, list | tuple) else ():
        if isinstance(each, Mapping) and (text := _text(each)):
            with suppress(InvalidInput):
                found += parse_tolerations([text])
    return tuple(found)


def _text(toleration: Mapping[str, Any]) -> str | None:
    key, value = toleration.get("key"), toleration.get("value") or ""
    is_lasting = toleration.get("tolerationSeconds") is None
    if not (key and isinstance(key, str) and is_lasting) or toleration.get("effect") == "PreferNoSchedule":
        return None
    operator = toleration.get("operator") or "Equal"
    if operator == "Exists":
        return key
    return f"{key}={value}" if operator == "Equal" and isinstance(value, str) else None
