"""`vecsched release`."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli import listings, selection


@click.command("release", short_help="Let held actions start.")
@selection.options
def command(as_json: bool, **given: Any) -> None:
    """Undo `vecsched hold` or `vecsched submit --hold`."""
    selection.change(given, as_json, ("release", "Released"), _describe)


def _describe(each: listings.Item) -> str:
    if each["changed"]:
        return f"Released {each['id']}."
    return f"Nothing to release: {each['id']} is not held; its state is {each['state']}."
