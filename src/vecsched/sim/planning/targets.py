"""What a plan must achieve."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Final, TypeAlias

import attrs

from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.quantities import format_duration, parse_duration, parse_number, rough_duration
from vecsched.sim.replay.scenario import Duration

TargetsLike: TypeAlias = Mapping[str, Duration] | Iterable[str] | str

WAITS: Final = ("mean_wait", "p95_wait", "max_wait")
UTILIZATION: Final = "utilization"
METRICS: Final = (*WAITS, UTILIZATION)
# Added to both waits of a ratio, so that a wait or a bound of 0 has one and a few seconds count for little.
_FLOOR_SECONDS: Final = 10
_FLOOR_SHARE: Final = 1e-6
_EXAMPLE: Final = "Write it as p95_wait=1h or utilization=70%."
_WRITTEN: Final = re.compile(r"([^<>=]*)([<>]?=|[<>])(.*)", re.DOTALL)


@attrs.frozen
class Target:
    """The most that a wait may be, in seconds, or the least that utilization may be, as a share."""

    metric: str
    bound: float

    @property
    def is_wait(self) -> bool:
        return self.metric in WAITS

    def is_met_by(self, value: float | None) -> bool:
        return value is not None and (value <= self.bound if self.is_wait else value >= self.bound)

    def log_ratio(self, value: float) -> float:
        """Return how far a value is from the bound: above 0 if it misses, and below if it has room."""
        if self.is_wait:
            return math.log((value + _FLOOR_SECONDS) / (self.bound + _FLOOR_SECONDS))
        return math.log((self.bound + _FLOOR_SHARE) / (value + _FLOOR_SHARE))

    def __str__(self) -> str:
        if self.is_wait:
            return f"{self.metric} at most {format_duration(self.bound)}"
        return f"{self.metric} at least {100 * self.bound:g}%"


def format_value(metric: str, value: float | None) -> str:
    """Write a value of a metric for a table or a sentence."""
    return rough_duration(value) if metric in WAITS or value is None else f"{value:.1%}"


def parse_targets(given: TargetsLike) -> tuple[Target, ...]:
    """Read targets from a mapping of metrics to bounds, or from texts such as `p95_wait=1h`."""
    pairs: list[tuple[object, object]]
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, Iterable):
        texts = [given] if isinstance(given, str) else given
        pairs = [_pair(part) for text in texts for part in re.split(r",(?=\s*[\w-]+\s*[<>=])", str(text))]
    else:
        raise InvalidInput(f'targets must be a mapping such as {{"p95_wait": "1h"}}, not {quote(given)}.')
    targets: dict[str, Target] = {}
    for name, bound in pairs:
        metric = _metric(name)
        target = Target(
            metric, parse_duration(bound, f"target {metric}") if metric in WAITS else _share(bound)
        )
        if targets.setdefault(metric, target) != target:
            raise InvalidInput(f"there are two targets for {metric}.\nKeep one.")
    if not targets:
        raise InvalidInput(f"a plan needs a target (--target).\n{_EXAMPLE}")
    return tuple(targets.values())


def _pair(text: str) -> tuple[str, str]:
    if not (match := _WRITTEN.fullmatch(text)):
        raise InvalidInput(f"target {quote(text)} has no equals sign.\n{_EXAMPLE}")
    metric = _metric(match[1])
    if match[2] not in ("=", "<=" if metric in WAITS else ">="):
        raise InvalidInput(
            f"target {quote(text)}: a target is the most for a wait, and the least for utilization.\n"
            + _EXAMPLE
        )
    return metric, match[3].strip()


def _metric(name: object) -> str:
    metric = str(name).strip().lower().replace("-", "_")
    if metric not in METRICS:
        raise InvalidInput(
            f"target {quote(name)} is not one of: {', '.join(METRICS)}.{nearest(metric, METRICS)}"
        )
    return metric


def _share(bound: object) -> float:
    try:
        if isinstance(bound, str) and bound.strip().endswith("%"):
            return parse_number(bound.strip()[:-1], UTILIZATION, 0, 100) / 100
        return parse_number(bound, UTILIZATION, 0, 1)
    except InvalidInput:
        raise InvalidInput(
            f"target {UTILIZATION} {quote(bound)} is not a share from 0 to 100%.\nWrite it as 70% or 0.7."
        ) from None
