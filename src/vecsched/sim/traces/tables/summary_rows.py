"""Tells the rows in which a spreadsheet sums up its jobs from the jobs themselves."""

from __future__ import annotations

import math
import re

# As spreadsheets label these rows: "Total", "Grand Total:", "prod Total", "Average".
_LABEL = re.compile(
    r"(?:.* )?(?:(?:sub-?)?totals?|sum|average|mean|summe|gesamt(?:ergebnis)?|ergebnis|totale|totaal):?",
    re.IGNORECASE,
)
# Cells are often saved rounded, and their sum is not.
_TOLERANCE = 0.005


def has_summary_label(*cells: str) -> bool:
    """Tell whether one of these cells reads like the label of a total."""
    return any(map(_LABEL.fullmatch, cells))


class Runtimes:
    """The runtimes read so far. A job may be called "total", so a label alone proves nothing."""

    def __init__(self) -> None:
        self._jobs = self._sum_us = 0
        self._group_jobs = self._group_sum_us = 0
        self._group_ended = False

    def add(self, runtime_us: int) -> None:
        """Count a job."""
        if self._group_ended:
            self._group_jobs = self._group_sum_us = 0
            self._group_ended = False
        self._jobs += 1
        self._sum_us += runtime_us
        self._group_jobs += 1
        self._group_sum_us += runtime_us

    def summed_up_by(self, runtime_us: int) -> bool:
        """Tell whether this is the sum or mean of all jobs above, or of those since the last such row."""
        if not self._jobs:
            return False
        sums = (self._sum_us, self._group_sum_us)
        means = (self._sum_us / self._jobs, self._group_sum_us / self._group_jobs)
        found = any(math.isclose(runtime_us, each, rel_tol=_TOLERANCE) for each in (*sums, *means))
        self._group_ended |= found
        return found
