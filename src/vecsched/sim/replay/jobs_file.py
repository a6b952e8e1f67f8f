"""Results as a CSV file with a row for each job."""

from __future__ import annotations

import csv
import math
from collections.abc import Sequence
from typing import TextIO

from vecsched._text import spreadsheet_text
from vecsched.sim.replay.result import Result

_NAMES = ("id", "queue", "cluster")
_TIMES = ("submit", "start", "end")
_ROWS_PER_BATCH = 8192


def write_jobs(file: TextIO, results: Sequence[Result], *, with_order: bool = False) -> None:
    """Write each result's jobs under one header. A job that never started has empty times.

    If any fleet has prices the last column is `cost`, which is empty for a fleet that has none.
    """
    with_cost = any(result.cost is not None for result in results)
    optional = ["order"] * with_order + ["cost"] * with_cost
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow((*_NAMES, *_TIMES, "state", "policy", "fleet", *optional))
    for result in results:
        tail = (
            result.policy,
            spreadsheet_text(result.fleet or ""),
            *([spreadsheet_text(result.order)] if with_order else []),
        )
        for first in range(0, result.jobs, _ROWS_PER_BATCH):
            batch = {name: column[first : first + _ROWS_PER_BATCH] for name, column in result.columns.items()}
            names = [map(spreadsheet_text, batch[name]) for name in _NAMES]
            times = [map(_decimal, batch[name].tolist()) for name in _TIMES]
            rows = (row + tail for row in zip(*names, *times, batch["state"], strict=True))
            if with_cost:
                costs = batch["cost"].tolist() if "cost" in batch else [math.nan] * len(batch["id"])
                rows = ((*row, _decimal(cost)) for row, cost in zip(rows, costs, strict=True))
            writer.writerows(rows)


def _decimal(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.6f}".rstrip("0").rstrip(".")
