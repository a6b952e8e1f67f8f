"""Numbers as coordinates and labels. Nothing here makes markup, so a user's text cannot become any."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vecsched.model.quantities import format_duration, rough_duration

Floats: TypeAlias = NDArray[np.float64]

_HOUR: Final = 3600
_DAY: Final = 86_400
_STEPS: Final = (
    1,
    5,
    15,
    60,
    300,
    900,
    *(n * _HOUR for n in (1, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 7, 14, 30, 60, 120)),
)
# Later than this, a time is a date: no log counts ten years from its own start.
_UNIX_FROM: Final = 10 * 365 * _DAY
_WAIT_MARKS: Final = {
    "0": 0,
    "1m": 60,
    "10m": 600,
    "1h": _HOUR,
    "6h": 6 * _HOUR,
    "1d": _DAY,
    "7d": 7 * _DAY,
    "60d": 60 * _DAY,
}


class Tick(NamedTuple):
    at: float  # percent of the axis
    label: str


class Lines(NamedTuple):
    """A chart of one line a replay, each the points of an SVG polyline on a square of 100."""

    title: str
    lines: list[tuple[int, str]]
    across: list[Tick]
    up: list[Tick]


def moment(seconds: float, first: float) -> str:
    """Write a time as a date if the trace has dates, else from its first submit."""
    if first >= _UNIX_FROM:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
    return f"{rough_duration(seconds - first)} into the log"


def time_ticks(start: float, end: float, first: float) -> list[Tick]:
    span = max(end - start, 1e-6)
    step = next(
        (step for step in _STEPS if span / step <= 9), 365 * _DAY * math.ceil(span / (9 * 365 * _DAY))
    )
    origin = 0 if first >= _UNIX_FROM else first
    ticks = []
    for n in range(math.ceil((start - origin) / step), math.floor((end - origin) / step) + 1):
        if first >= _UNIX_FROM:
            label = datetime.fromtimestamp(n * step, UTC).strftime(_date_form(step))
        else:
            label = f"day {n * step // _DAY}" if step >= _DAY else format_duration(n * step)
        ticks.append(Tick(100 * (origin + n * step - start) / span, label))
    return ticks


def _date_form(step: int) -> str:
    if step > 30 * _DAY:
        return "%b %Y"
    if step >= _DAY:
        return "%d %b"
    return "%d %b %H:%M" if step >= 60 else "%X"


def mean_level(start: Floats, end: Floats, amount: Floats, edges: Floats) -> Floats:
    """Return, between each two edges, the mean sum of the amounts of the spans that cover that time."""
    times, changes = np.concatenate([start, end]) - edges[0], np.concatenate([amount, -amount])
    at = np.searchsorted(edges - edges[0], times)
    # The area up to an edge is the sum of change * (edge - time) over the changes before it.
    level, weighted = (
        np.bincount(at, each, len(edges) + 1)[:-1].cumsum() for each in (changes, changes * times)
    )
    levels: Floats = np.maximum(np.diff(level * (edges - edges[0]) - weighted) / np.diff(edges), 0)
    return levels


def lines(
    title: str,
    series: Sequence[tuple[int, Floats, Floats]],
    span: tuple[float, float],
    label: Callable[[float], str],
    top: float | None = None,
) -> Lines:
    """Lay out (replay, times, values) over a span of time, from 0 to `top` or a round number above them."""
    top = top or _round_up(max(float(values.max()) for _, _, values in series))
    drawn = [
        (
            number,
            " ".join(
                f"{x:.1f},{y:.1f}"
                for x, y in zip(percent_of(times, span), 100 - 100 * values / top, strict=True)
            ),
        )
        for number, times, values in series
    ]
    up = [Tick(25 * quarter, label(top * quarter / 4)) for quarter in range(5)]
    return Lines(title, drawn, time_ticks(*span, span[0]), up)


def percent_of(times: Floats, span: tuple[float, float]) -> Floats:
    percents: Floats = np.clip(100 * (times - span[0]) / (span[1] - span[0]), 0, 100)
    return percents


def _round_up(value: float) -> float:
    size = 10 ** math.floor(math.log10(max(value / 4, 1)))
    return float(4 * next(size * step for step in (1, 2, 3, 5, 10) if 4 * size * step >= value))


class WaitScale:
    """A logarithmic axis on which 0 has a place."""

    def __init__(self, longest: float) -> None:
        self._end = self._log(max(1.5 * longest, 100))
        self.ticks = [
            Tick(self.at(wait), label) for label, wait in _WAIT_MARKS.items() if self.at(wait) <= 97
        ]

    @staticmethod
    def _log(wait: float) -> float:
        return math.log1p(wait / 10)

    def at(self, wait: float) -> float:
        return 100 * self._log(wait) / self._end
