"""Reads the conditions in an object's status."""

from collections.abc import Mapping
from typing import Any


def true_conditions(obj: Mapping[str, Any]) -> dict[str, str | None]:
    """Return the message of each condition that is true, by its type."""
    conditions = (obj.get("status") or {}).get("conditions") or ()
    true = (each for each in conditions if each.get("status") == "True")
    return {each.get("type"): each.get("message") or each.get("reason") or None for each in true}


def outcome_of(obj: Mapping[str, Any], success: str) -> tuple[str, str | None] | None:
    """Return how an object has ended, by the conditions `Failed` and `success`, or None if it has not."""
    messages = true_conditions(obj)
    if "Failed" in messages:
        return "failed", messages["Failed"]
    return ("succeeded", None) if success in messages else None
