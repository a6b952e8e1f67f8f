"""The span of time that a report is about, as people write it."""

import re
from datetime import UTC, datetime, timedelta

from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.model.not_before import parse_not_before, seconds_since_1970


def moment(text: str | None, what: str, now: float) -> float | None:
    """Read a date, which is in UTC unless it has a zone, or a duration before now."""
    if text is None:
        return None
    when = parse_not_before(text, what)
    if isinstance(when, timedelta):
        return max(now - when.total_seconds(), 0)
    return max(seconds_since_1970(when if when.tzinfo else when.replace(tzinfo=UTC), what), 0)


def period(month: str | None, since: str | None, until: str | None, now: float) -> tuple[float, float]:
    """Return the start and the end of a period. With nothing given it is the present month, in UTC."""
    if since is None and until is None:
        return _month(datetime.fromtimestamp(now, UTC).strftime("%Y-%m") if month is None else month)
    if month is not None:
        raise InvalidInput("a month has its own start and end. Give either month, or since and until.")
    start, end = moment(since, "since", now) or 0, moment(until, "until", now)
    if start >= (end := now if end is None else end):
        raise InvalidInput(
            f"since {quote(since)} is not before {quote(until) if until else 'now'}. Give an earlier one."
        )
    return start, end


def _month(text: str) -> tuple[float, float]:
    match = re.fullmatch(r"([12][0-9]{3})[-/](0?[1-9]|1[0-2])", text.strip())
    if match is None:
        raise InvalidInput(f"month {quote(text)} is not a year and a month. Write one such as 2026-03.")
    year, month = int(match[1]), int(match[2])
    following = datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC)
    return datetime(year, month, 1, tzinfo=UTC).timestamp(), following.timestamp()
