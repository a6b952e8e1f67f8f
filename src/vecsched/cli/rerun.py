"""`vecsched rerun`."""

from __future__ import annotations

from typing import Any

import click

from vecsched.cli import listings, selection


@click.command("rerun", short_help="Submit ended actions again.")
@selection.options
def command(as_json: bool, **given: Any) -> None:
    """Submit a copy of each action that has ended. The copy of ID is ID.rerun1, and that one's is ID.rerun2.

    An action gets at most one copy, however often it is named.
    """
    selection.change(given, as_json, ("rerun", "Reran"), _describe)


def _describe(each: listings.Item) -> str:
    if each["changed"]:
        return f"Reran {each['id']} as {each['rerun']}."
    if each.get("problem"):
        return f"Cannot rerun {each['id']}: {each['problem']}."
    if each["rerun"] is None:
        return f"Nothing to rerun: {each['id']} has not ended; its state is {each['state']}."
    return f"Nothing to rerun: {each['id']} was rerun already, as {each['rerun']}."
