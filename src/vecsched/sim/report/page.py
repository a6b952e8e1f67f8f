"""Fills the report's template."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TextIO

import jinja2

from vecsched.model.prices import format_cost
from vecsched.model.quantities import rough_duration
from vecsched.sim.report import words
from vecsched.sim.report.real_waits import real_waits
from vecsched.sim.report.review import SAMPLES, Review
from vecsched.sim.report.sections import Sections
from vecsched.sim.traces.trace import US_PER_SECOND, Trace


def write_report(file: TextIO, trace: Trace, reviews: Sequence[Review], notes: Sequence[str]) -> None:
    """Write the page that compares replays of a trace."""
    sections = Sections(trace, reviews)
    labels = words.labels_of(sections)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "duration": rough_duration,
        "number": lambda value: f"{value:,.0f}",
        "jobs": lambda count: f"{count:,}\N{NO-BREAK SPACE}job{'' if count == 1 else 's'}",
        "ratio": lambda value: "-" if value is None else f"{value:,.{0 if value >= 100 else 1}f}",
        "share": lambda value: "-" if value is None else f"{value:.1%}",
        "cost": format_cost,
        "at": lambda value: f"{value:.2f}",
    }
    reasons = {reason: words.MEANINGS.get(reason, "") for each in reviews for reason in each.shares_by_reason}
    page = templates.get_template("page.html").render(
        name=os.path.basename(trace.name),
        trace=trace,
        span=(trace.submit_us[-1] - trace.submit_us[0]) / US_PER_SECOND,
        reviews=reviews,
        labels=labels,
        sections=sections,
        verdict=words.verdict(sections, labels),
        real=real_waits(sections, labels),
        reasons=reasons,
        notes=notes,
        samples=SAMPLES,
    )
    file.write(page)
