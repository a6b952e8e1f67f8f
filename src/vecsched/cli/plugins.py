"""`vecsched plugins`: the plugins that are installed, and what is wrong with any of them."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout

import click
from rich.text import Text

from vecsched._plugins import GROUPS, Plugins
from vecsched.cli import terminal


@click.command("plugins", short_help="List the plugins, and say which are broken.")
def command() -> None:
    """List the plugins of every entry-point group, each with its package.

    Every plugin that is in use is imported. The exit status is 1 if any is broken.
    """
    # Whatever a plugin prints while it is imported must not end up in the listing.
    with redirect_stdout(sys.stderr):
        listings = [(group, Plugins(group).statuses()) for group in GROUPS]
    out = terminal.console()
    for group, statuses in listings:
        table = terminal.table(["Key", "Package", "State"], [])
        for key, package, state, _ in statuses:
            table.add_row(key, package, Text(state, style="red" if state == "broken" else ""))
        out.print(f"{group.name}: {group.purpose}", style="bold")
        out.print(table, "")
    every = [status for _, statuses in listings for status in statuses]
    for state, problem in dict.fromkeys((each.state, each.problem) for each in every if each.problem):
        out.print(f"{state.capitalize()}: {problem}", soft_wrap=True)
    if any(each.state == "broken" for each in every):
        sys.exit(1)
