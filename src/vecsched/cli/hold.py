"""`vecsched hold`."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli import listings, selection


@click.command("hold", short_help="Keep actions from starting.")
@selection.options
def command(as_json: bool, **given: Any) -> None:
    """Keep actions from starting until `vecsched release`. They block nobody meanwhile.

    One that is in flight goes on, and is held if it returns to its queue.
    """
    selection.change(given, as_json, ("hold", "Held"), _describe)


def _describe(each: listings.Item) -> str:
    if not each["held"]:
        return f"Nothing to hold: {listings.ending(each)}"
    if not each["changed"]:
        return f"{each['id']} is held already."
    if each["state"] == "pending":
        return f"Held {each['id']}."
    return f"{each['id']} is {each['state']} and goes on. It is held if it returns to its queue."
