"""The unit that a column's name states, as in `duration_ms`, `Memory (GiB)` or `cpuMilli`."""

from __future__ import annotations

import re
from typing import Final

from vecsched.sim.traces.options import UNITS

_MEMORY_UNIT: Final = re.compile(
    r"(?:mem|memory|ram)?(?P<short>[kmgt](?:ib?|b))"
    r"|(?P<decimal>kilo|mega|giga|tera)bytes|(?P<binary>kibi|mebi|gibi|tebi)bytes"
)
_CPU_UNIT: Final = re.compile(r"(?:cpus?)?milli(?:s|cores?|cpus?)?|mcpus?|mcores?")


def time_unit_in(name: str) -> str | None:
    """Return the last word of a name if, in lower case, it is one of `UNITS`."""
    words: list[str] = re.findall(r"[A-Z]?[a-zµ]+|[A-Z]+", name)
    return words[-1] if len(words) > 1 and words[-1].lower() in UNITS else None


def memory_unit_in(name: str) -> str | None:
    """Return a unit such as `GiB` or `MB`."""
    for unit in filter(None, map(_MEMORY_UNIT.fullmatch, _words(name))):
        is_binary = unit["binary"] or "i" in (unit["short"] or "")
        letter = (unit["short"] or unit["decimal"] or unit["binary"])[0]
        return f"{letter.upper()}{'iB' if is_binary else 'B'}"
    return None


def cpu_unit_in(name: str) -> str | None:
    """Return `millicores` if the name says so."""
    return "millicores" if any(map(_CPU_UNIT.fullmatch, _words(name))) else None


def _words(name: str) -> list[str]:
    # A capital begins a word only after two small letters, which keeps GiB whole.
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())
