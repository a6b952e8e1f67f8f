"""A container's `resources`, read as strictly as Kubernetes reads them.

Amounts are thousandths of a unit, which is what the API server rounds each one up to.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from vecsched.demand._devices import DEVICE_RESOURCES
from vecsched.demand._fields import Field, blame_key, one_typo_apart
from vecsched.demand._variables import refuse_variable, unfilled_variable
from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.limits import MAX_QUANTITY

Amounts: TypeAlias = dict[str, int]

CPU, MEMORY, DISK, GPU = "cpu", "memory", "ephemeral-storage", "nvidia.com/gpu"

_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]))?")
_SUFFIXES: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
    **{f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)},
}
_LONGEST = 100
# Past this exponent a number of _LONGEST digits is above every limit or below every unit.
_WIDEST_EXPONENT = 200
_MEANT = {"gpu": GPU, "gpus": GPU, "disk": DISK, "storage": DISK, "ram": MEMORY, "mem": MEMORY, "cores": CPU}


def read_resources(resources: Field, *, bare_gpu: bool = False) -> tuple[Amounts, Amounts]:
    """Return the requests and the limits. With `bare_gpu`, the name `gpu` is allowed, as Flyte has it."""
    requests: Amounts = {}
    limits: Amounts = {}
    for key, member in resources.items():
        if key == "requests":
            requests = read_amounts(member, bare_gpu=bare_gpu)
        elif key == "limits":
            limits = read_amounts(member, bare_gpu=bare_gpu)
        elif key != "claims":
            hint = nearest(key, ("requests", "limits")) or " Put amounts under requests or limits."
            raise blame_key(member, f"unknown key.{hint}")
    for name, limit in limits.items():
        # Kubernetes refuses such a pod, so neither figure is what would run.
        if _is_extended(name) and requests.get(name, limit) != limit:
            raise resources["requests"].error(
                f"the request for {name} differs from its limit. Make them equal."
            )
    return requests, limits


def read_amounts(field: Field, *, bare_gpu: bool = False) -> Amounts:
    """Return a mapping of resource names to quantities."""
    amounts = {}
    for name, member in field.items():
        if bare_gpu and name == "gpu":
            name = GPU
        elif name != CPU and name != MEMORY and (fault := _fault_in_name(name)):
            raise blame_key(member, fault)
        amounts[name] = read_amount(member, name)
    return amounts


def read_amount(field: Field, name: str) -> int:
    """Return the quantity in `field`, of the resource `name`."""
    value = field.value
    try:
        if type(value) is str:
            return _thousandths(value, name)
        if isinstance(value, (int, float)) and not isinstance(value, bool):
            return _thousandths(quote(value), name)
    except InvalidInput as error:
        raise field.error(str(error)) from None
    found = "an empty value" if value is None else quote(value)
    raise field.error(f"{found} is not a quantity. {_hint(name)}")


def _is_extended(name: str) -> bool:
    return "/" in name


def in_bytes(name: str) -> bool:
    return name in (MEMORY, DISK) or name.startswith("hugepages-")


def _hint(name: str) -> str:
    if name == CPU:
        return "Write cores or millicores, such as 8, 0.5 or 500m."
    if in_bytes(name):
        return "Write a number and a Kubernetes unit with no space, such as 512Mi, 16Gi or 16G."
    return "Write a whole number, such as 8."


@lru_cache(maxsize=4096)
def _thousandths(text: str, name: str) -> int:
    match = _QUANTITY.fullmatch(text.strip()) if len(text) <= _LONGEST else None
    if match is None:
        refuse_variable(text)
        raise InvalidInput(f"{quote(text)} is not a quantity. {_hint(name)}")
    exponent = max(-_WIDEST_EXPONENT, min(int(match[2] or 0), _WIDEST_EXPONENT))
    amount = Fraction(match[1]) * Fraction(10) ** exponent * _SUFFIXES[match[3]]
    if amount < 0:
        raise InvalidInput(f"{quote(text)} is negative. Write 0 or more.")
    if amount * (1000 if name == CPU else 1) > MAX_QUANTITY:
        raise InvalidInput(f"{quote(text)} is above the limit of 2^53. Write less.")
    if name == CPU and (match[3] or "m") not in "num":
        raise InvalidInput(f"{quote(text)} would be {int(amount):,} cores. {_hint(name)}")
    if name != CPU and amount.denominator != 1:
        if not in_bytes(name):
            raise InvalidInput(f"{quote(text)} is not a whole number. {_hint(name)}")
        # Kubernetes prints 1.2Gi as 1288490188800m, so only a tiny amount is taken for a mistake.
        if amount < 1000 and match[3] != "Ki":
            raise InvalidInput(f"{quote(text)} would be {float(amount):g} bytes. {_hint(name)}")
    return math.ceil(amount * 1000)


@lru_cache(maxsize=1024)
def _fault_in_name(name: str) -> str:
    if name == DISK or name in DEVICE_RESOURCES or name.startswith("hugepages-"):
        return ""
    if variable := unfilled_variable(name):
        return variable
    if "/" in name:
        # Any name with a domain is an extended resource, so only a mistake for an accelerator is refused.
        meant = next((known for known in DEVICE_RESOURCES if one_typo_apart(known, name)), None)
        return f"unknown resource. Did you mean {quote(meant)}?" if meant else ""
    hint = nearest(_MEANT.get(name.lower(), name), (CPU, MEMORY, DISK, GPU))
    hint = hint or " Write cpu, memory, ephemeral-storage or a name such as example.com/fpga."
    return f"unknown resource.{hint}"
