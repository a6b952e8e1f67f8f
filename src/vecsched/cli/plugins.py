"""`vecsched plugins`: the demand plugins that are installed, and what is wrong with any of them."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout

import click
from rich.text import Text

from vecsched.cli import terminal
from vecsched.demand._registry import list_plugins


@click.command("plugins", short_help="List the demand plugins, and say which are broken.")
def command() -> None:
    """List each kind of workload that can be read, with the package that reads it.

    Every plugin is imported. The exit status is 1 if any is broken.
    """
    with redirect_stdout(sys.stderr):
        plugins = list_plugins()
    out = terminal.console()
    table = terminal.table(["Key", "Package", "State"], [])
    for plugin in plugins:
        table.add_row(plugin.key, plugin.package, Text("broken", style="red") if plugin.problem else "ok")
    out.print(table)
    problems = dict.fromkeys(plugin.problem for plugin in plugins if plugin.problem)
    for problem in problems:
        out.print(f"\nBroken: {problem}", soft_wrap=True)
    if problems:
        sys.exit(1)
