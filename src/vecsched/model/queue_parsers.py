"""Checks the fields of queues and tenants. Each function takes a value and the field's name for errors."""

import re
from collections.abc import Iterable

from vecsched.model.accelerators import canonical
from vecsched.model.errors import InvalidInput, inside, invalid, nearest, quote
from vecsched.model.limits import MAX_MODELS
from vecsched.model.names import EMPTY, FrozenMap, parse_flag, parse_mapping, parse_name, parse_names
from vecsched.model.quantities import parse_count, parse_duration, parse_number
from vecsched.model.resources import Resources, as_resources

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NAMESPACE = re.compile(r"(.+/)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PRIORITIES = {"low": 1, "medium": 50, "high": 100}


def parse_rate(value: object, what: str) -> float | None:
    return None if value is None else parse_number(value, what, 0, 1e12)


def parse_priority(value: object, what: str) -> int:
    if isinstance(value, str) and value.strip()[:1].isalpha():
        if (named := _PRIORITIES.get(value.strip().lower())) is None:
            raise InvalidInput(
                f"{what} {quote(value)} is not an integer, low, medium or high.{nearest(value, _PRIORITIES)}"
            )
        return named
    return parse_count(value, what, most=2**31 - 1, least=-(2**31))


def parse_clusters(value: object, what: str) -> tuple[str, ...] | None:
    return None if value is None else tuple(dict.fromkeys(parse_names(value, what)))


def parse_namespaces(value: object, what: str) -> tuple[str, ...] | None:
    """Return Kubernetes namespaces, each as `NAMESPACE` or `CLUSTER/NAMESPACE`, or None if there are none."""
    names = () if value is None else parse_names(value, what)
    for index, name in enumerate(names):
        if not _NAMESPACE.fullmatch(name):
            raise invalid(
                f"{quote(name)} in {what} is not a namespace. Write NAMESPACE or CLUSTER/NAMESPACE, "
                "with a-z, 0-9 and hyphens in the namespace.",
                *(() if isinstance(value, str) else (index,)),
            )
    return tuple(dict.fromkeys(names)) or None


def namespaces_on(cluster: str, listed: Iterable[str] | None) -> list[str]:
    """Return the namespaces that a queue's `admit_from` or `namespaces` lists for one cluster."""
    pairs = (each.rpartition("/") for each in listed or ())
    return list(dict.fromkeys(namespace for where, _, namespace in pairs if where in ("", cluster)))


def parse_max_resources(value: object, what: str) -> Resources | None:
    if value is None:
        return None
    resources = as_resources(value, what)
    if resources.gpu_models:
        model = resources.gpu_models[0]
        raise invalid(
            f"the gpu of {what} counts every model, so it cannot name {model}. "
            f'To cap one model, set max_accelerators to {{"{model}": {resources.gpus}}}.',
            "gpu",
        )
    return resources


def parse_guaranteed(value: object, what: str) -> Resources | None:
    resources = None if value is None else as_resources(value, what)
    if resources is not None and len(resources.gpu_models) > 1:
        raise invalid(f"{what} names several gpu models. Name one, or a family, or give a bare count.", "gpu")
    return resources


def parse_switch(value: object, what: str) -> bool:
    # A fleet file's values arrive as text.
    return parse_flag(_SWITCHES.get(value.strip().lower(), value) if isinstance(value, str) else value, what)


def parse_max_accelerators(value: object, what: str) -> FrozenMap[int]:
    given = parse_mapping(value, what, '{"H100": 8}')
    if len(given) > MAX_MODELS:
        raise InvalidInput(
            f"{what} names {len(given):,} models, above the limit of {MAX_MODELS}. Name fewer."
        )
    caps = {}
    spellings: dict[str, str] = {}
    for name, cap in given.items():
        with inside(str(name), owner=what):
            model = canonical(name)
            if model in spellings:
                raise invalid(
                    f"{quote(spellings[model])} and {quote(name)} are both {model}. Keep one.", key=True
                )
            spellings[model] = name
            if cap is not None:
                caps[model] = parse_count(cap, model)
    return FrozenMap(caps) if caps else EMPTY


def parse_limit(value: object, what: str) -> int | None:
    if value is None:
        return None
    try:
        return parse_count(value, what)
    except InvalidInput as error:
        raise InvalidInput(f"{error} For no limit, write None (null in a file).") from None


def parse_weight(value: object, what: str) -> float:
    return parse_number(value, what, 1e-6, 1e6)


def parse_optional_weight(value: object, what: str) -> float | None:
    return None if value is None else parse_weight(value, what)


def parse_half_life(value: object, what: str) -> float | None:
    seconds = None if value is None else parse_duration(value, what)
    if seconds is not None and seconds < 1:
        raise InvalidInput(f"{what} must be at least 1s. Write a duration such as 7d, or leave it out.")
    return seconds


def parse_hold_after(value: object, what: str) -> float | str | None:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().lower() == "auto":
        return "auto"
    try:
        return parse_duration(value, what)
    except InvalidInput as error:
        raise InvalidInput(f'{error} It may also be "auto", or None (null in a file) for never.') from None


def parse_optional_name(value: object, what: str) -> str | None:
    return None if value is None else parse_name(value, what)
