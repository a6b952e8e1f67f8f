"""What the commands show on a terminal: tables, figures and the progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from rich.progress import Progress

# A bar that only flashes by is noise.
_BAR_AFTER_SECONDS = 0.5


def console(*, stderr: bool = False) -> Console:
    """Return a console on which users' names stay text, never markup."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        # A name that the terminal's encoding lacks must not lose the whole result.
        stream.reconfigure(errors="backslashreplace")
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(labels: Sequence[str], figures: Sequence[str]) -> Table:
    """Return an empty table with columns of text, then columns of figures. No cell is ever cut short."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for label in labels:
        result.add_column(Text(label), overflow="fold")
    for label in figures:
        result.add_column(Text(label), justify="right", overflow="fold")
    return result


def print_unwrapped(result: Table) -> None:
    """Print a table. In a pipe or a file, each row is one line however long."""
    target = console()
    if not target.is_terminal:
        target.width = 10**6
    target.print(result)


def ratio(value: float | None) -> str:
    """Write a slowdown for a table."""
    return "-" if value is None else f"{value:,.{0 if value >= 1000 else 1}f}"


def percent(share: float | None) -> str:
    """Write a share for a table."""
    return "-" if share is None else f"{share:.1%}"


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None] | None]:
    """Yield a function that takes the jobs done so far, or None unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    began = time.monotonic()
    bar: Progress | None = None

    def report(done: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began >= _BAR_AFTER_SECONDS:
            bar = _start_bar(label, total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()


def _start_bar(label: str, total: int) -> Progress:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task(label, total=total)
    bar.start()
    return bar
