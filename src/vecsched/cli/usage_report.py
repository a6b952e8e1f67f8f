"""The answer of `vecsched get usage`, as a table or as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Final

import click

from vecsched._text import spreadsheet_text
from vecsched.cli import listings, terminal
from vecsched.model.errors import printable
from vecsched.model.prices import format_cost

_HEADINGS: Final = {
    "gpu_hours": "GPU-hours",
    "cpu_hours": "CPU-hours",
    "memory_gib_hours": "Memory GiB-hours",
    "cost": "Cost",
}


def print_table(report: Mapping[str, Any]) -> None:
    since, until = (
        f"{datetime.fromtimestamp(report[key], UTC):%Y-%m-%d %H:%M}" for key in ("since", "until")
    )
    if not report["items"]:
        click.echo(f"Nothing was used from {since} to {until} UTC.")
        return
    click.echo(f"From {since} to {until} UTC:")
    names, items = report["by"], report["items"]
    if "shard" in items[0]:
        names, items = [*names, "shard"], [{**item, "shard": listings.shards_of(item)} for item in items]
    result = terminal.table([name.capitalize() for name in names], list(_HEADINGS.values()))
    rows = [([printable(item[name] or "-") for name in names], item) for item in items]
    for labels, amounts in [*rows, (["Total", *[""] * len(names[1:])], report["total"])]:
        result.add_row(*labels, *(format_cost(amounts[key] or None) for key in _HEADINGS))
    terminal.print_unwrapped(result)


def print_csv(report: Mapping[str, Any]) -> None:
    """Write a row for each item, and none for the total, so that a spreadsheet's sums come out right."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*report["by"], *_HEADINGS])
    for item in report["items"]:
        names = (spreadsheet_text(item[name] or "") for name in report["by"])
        writer.writerow([*names, *(f"{item[key]:.6f}" for key in _HEADINGS)])
    click.echo(text.getvalue().encode(), nl=False)
