"""Hourly prices of resources, and what a pod or a whole placement costs at those prices.

A key of a price list stays as it was typed, because only the hardware tells whether it names a GPU model or a
custom resource. A custom resource is matched by its exact name, and a model as a request for it would be.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Final

from vecsched.model.accelerators import DEFAULT_FAMILY, FAMILIES, SHARED, allows, canonical, known_model
from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, inside, invalid, nearest, quote
from vecsched.model.limits import MAX_CUSTOM, MAX_MODELS
from vecsched.model.names import EMPTY, FrozenMap, parse_mapping, parse_name
from vecsched.model.quantities import parse_number
from vecsched.model.resources import Resources

_BUILT_IN: Final = ("cpu", "memory", "disk", "gpu")
_MAX_PRICES: Final = len(_BUILT_IN) + MAX_MODELS + MAX_CUSTOM
# This is ample in any currency, and no sum of costs can overflow.
_MAX_PRICE: Final = 10**12
_GIB: Final = 2**30
_MEANT: Final = {"ram": "memory", "core": "cpu", "cores": "cpu", "storage": "disk"}


def hourly_cost(prices: Mapping[str, float], resources: Resources, model: str | None) -> float:
    """Return what one pod costs for an hour. `model` is the GPU model that it was given.

    A resource without a price is free.
    """
    cost = (
        (resources.cpu_milli or 0) / 1000 * prices.get("cpu", 0.0)
        + (resources.memory_bytes or 0) / _GIB * prices.get("memory", 0.0)
        + (resources.disk_bytes or 0) / _GIB * prices.get("disk", 0.0)
    )
    if resources.gpus:
        cost += resources.gpus * prices.get(_key_for(tuple(prices), model), 0.0)
    for name, amount in resources.custom.items():
        cost += amount * prices.get(name, 0.0)
    return cost


def hourly_cost_of(prices: Mapping[str, float], demand: Demand, gpu_models: Sequence[str | None]) -> float:
    """Return what a placement costs for an hour. `gpu_models` has the model of each pod set."""
    pairs = zip(demand.pod_sets, gpu_models, strict=True)
    return sum((pods.count * hourly_cost(prices, pods.resources, model) for pods, model in pairs), 0.0)


def parse_prices(value: object) -> FrozenMap[float]:
    """Return a checked price list, with the names of the built-in resources in lower case."""
    given = parse_mapping(value, "prices", '{"H100": 2.5, "cpu": 0.04}')
    if len(given) > _MAX_PRICES:
        raise InvalidInput(f"{len(given):,} prices are above the limit of {_MAX_PRICES}. Name fewer.")
    prices: dict[str, float] = {}
    first_spelling: dict[str, str] = {}
    for key, price in given.items():
        try:
            typed = parse_name(key, "a key in prices")
        except InvalidInput as error:
            raise invalid(str(error), str(key), key=True) from None
        name = typed.lower() if typed.lower() in _BUILT_IN else typed
        priced = _listed_model(name) or name
        if (first := first_spelling.setdefault(priced, typed)) != typed:
            message = f"{quote(first)} and {quote(typed)} both give the price of {priced}. Remove one."
            raise invalid(message, typed, key=True)
        with inside(typed, owner=f"prices {quote(typed)}"):
            if price is None:
                # In YAML, {H100: 2,5} has a key 5 with no value.
                raise InvalidInput("the price is missing. Write a number such as 2.5, with a decimal point.")
            prices[name] = parse_number(price, "the price", 0, _MAX_PRICE)
    return FrozenMap(prices) if prices else EMPTY


def unmatched_prices(prices: Mapping[str, float], hardware: Collection[Resources]) -> Iterator[str]:
    """Yield the end of a warning for each price that no pod on `hardware` can be charged."""
    models = {(each.gpu_models or (DEFAULT_FAMILY,))[0] for each in hardware if each.gpus}
    custom = {name for each in hardware for name in each.custom}
    # A pod pays for the CPU, memory and disk that it asks for, even where they are not tracked.
    known = ["cpu", "memory", "disk", *(["gpu"] if models else []), *sorted(models), *sorted(custom)]
    for key in prices:
        if key not in known and not any(_covers(key, model) for model in models):
            meant = _MEANT.get(key.lower(), key)
            hint = "" if key == "gpu" else nearest(meant, known)
            yield (
                f"a price for {quote(key)}, which matches none of its resources ({', '.join(known)})."
                f"{hint or ' Correct the name, or remove the price.'}"
            )


@lru_cache(maxsize=4096)
def _key_for(keys: tuple[str, ...], model: str | None) -> str:
    """Return the narrowest key that covers a model: itself, what it is a variant of, its family or `gpu`."""
    if model is None:
        return "gpu"
    model = canonical(model)

    def breadth(key: str) -> tuple[bool, bool, str]:
        name = canonical(key)
        return name != model, name.removesuffix(SHARED) in FAMILIES or name.startswith("MIG-"), key

    return min((key for key in keys if _covers(key, model)), key=breadth, default="gpu")


def _covers(key: str, model: str) -> bool:
    name = _as_model(key)
    return name is not None and allows((name,), model)


def _as_model(key: str) -> str | None:
    """Return the model or the family that a key would name, or None if it cannot name one."""
    try:
        return None if key in _BUILT_IN else canonical(key)
    except InvalidInput:
        return None


def _listed_model(key: str) -> str | None:
    """Return the model of a key that is surely one. Two custom resources may differ in letter case alone."""
    name = _as_model(key)
    device = (name or "").removesuffix(SHARED)
    return name if device in FAMILIES or known_model(device) or "MIG-" in device else None


def format_cost(cost: float | None) -> str:
    """Write a cost for a table, or a dash if there is none."""
    if cost is None:
        return "-"
    return "<0.01" if 0 < cost < 0.005 else f"{cost:,.{0 if cost >= 10_000 else 2}f}"
