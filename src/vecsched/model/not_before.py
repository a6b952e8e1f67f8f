"""`not_before` as people write it for the service: a date, or a duration from the submit."""

import re
from datetime import datetime, timedelta
from typing import Final

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_duration

_FORMS: Final = "Write a date, such as 2031-03-01T18:00Z, or a duration with its unit, such as 90m."
_DATE: Final = re.compile(r"\d{4}-")


def parse_not_before(text: str, what: str) -> datetime | timedelta:
    """Return a date, which may lack a time zone, or a delay.

    A bare number and a text such as `18:00` are refused, since each could mean a duration or a time.
    """
    text = text.strip()
    try:
        if _DATE.match(text):
            return datetime.fromisoformat(text)
        if text[-1:].isalpha() and ":" not in text:
            return timedelta(seconds=parse_duration(text, what))
    except ValueError:
        pass
    raise InvalidInput(f"{what} {quote(text)} is not a date or a duration. {_FORMS}")


def seconds_since_1970(moment: datetime, what: str) -> float:
    """Convert a date. One without a time zone is in this machine's."""
    try:
        return moment.timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{what} {moment.isoformat()} is out of range. Give a nearer date.") from None
