"""The values in a table's cells, in the spellings of spreadsheets and locales. It never guesses."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from vecsched.model.errors import InvalidInput, quote
from vecsched.model.quantities import parse_duration
from vecsched.sim.traces.options import Options
from vecsched.sim.traces.trace import MAX_SECONDS, US_PER_SECOND

NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
# How exports write that there is no value, in lower case.
NO_VALUE = frozenset({"", "-", "n/a", "#n/a", "na", "nan", "nat", "none", "null", "\\n", "unknown"})
OR_GIVE_DECIMAL = ", or give --decimal point or --decimal comma"

_NUMBER_AND_UNIT = re.compile(r"([0-9][0-9.,' \u00a0\u202f\u2019]*[0-9])(\s*[A-Za-z][A-Za-z0-9+-]*)?")
_PLAIN_GROUPS = re.compile(r"[1-9][0-9]{0,2}(?:[' \u00a0\u202f\u2019][0-9]{3})+(?:[.,][0-9]+)?")
# How a number is written where the key is the decimal mark.
_WRITTEN_WITH = {
    ".": re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?"),
    ",": re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?"),
}
_DATE = re.compile(r"([0-9]{1,4})([-/.])([0-9]{1,2})\2([0-9]{1,4})(?:(?:T|,? +)(.+))?")
_TIME_OF_DAY = re.compile(r"([0-9]{1,2})(:[0-9:.,]+) ?(?:([AP])M)? ?(Z|UTC|[+-][0-9:]+)?", re.IGNORECASE)
_COMPACT_DATE = re.compile(
    r"(?:19[7-9][0-9]|20[0-9]{2})(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])"
    r"(?:(?:[01][0-9]|2[0-3])(?:[0-5][0-9]){1,2})?(?:\.0+)?"
)
_ISO_DURATION = re.compile(
    r"P(?=.*[0-9])(?:([0-9]+)D)?(?:T(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9]+(?:\.[0-9]+)?)S)?)?"
)
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", ""), False
)
_WRITE_DATE = "Write it as 2024-01-31 14:05:00, or in seconds."


class Cells:
    """Reads one file's cells. Its first rows settle what `1,234` and `01/02/2024` mean, if they can."""

    def __init__(
        self, separator: str, numbers: Iterable[str], times: Iterable[str], options: Options
    ) -> None:
        shown_marks = {marks[0] for text in numbers if len(marks := _marks_of(text)) == 1}
        # Semicolons are what a spreadsheet separates with where the comma marks decimals.
        usual_mark = None if separator == ";" else "."
        self._mark = options.decimal or (shown_marks.pop() if len(shown_marks) == 1 else None)
        self._point_is_decimal = (self._mark or (None if shown_marks else usual_mark)) == "."
        orders = {order for text in times if (order := _day_comes_first(text)) is not None}
        self._day_first = orders.pop() if len(orders) == 1 else None
        if options.day_first is not None:
            self._day_first = options.day_first
        self._units = options.units
        self._dated: bool | None = None
        self._first_time_column = ""

    def number(self, text: str, what: str) -> str:
        """Respell a number, which may have a unit, with a decimal point and nothing between thousands."""
        match = None if text.isdecimal() else _NUMBER_AND_UNIT.fullmatch(text)
        if match is None or match[1].isdecimal():
            return text
        digits, unit = match[1], match[2] or ""
        if _PLAIN_GROUPS.fullmatch(digits):
            return re.sub(r"[^0-9.]", "", digits.replace(",", ".")) + unit
        marks = _marks_of(text)
        if not marks:
            return text
        mark = marks[0] if len(marks) == 1 else self._mark
        if mark is None and self._point_is_decimal and "," not in digits:
            mark = "."
        if mark is None:
            # The advice must not be ambiguous itself, so the decimals never number three.
            pointed, whole = digits.replace(",", "."), re.sub("[.,]", "", digits)
            decimal = pointed.rstrip("0").rstrip(".") if pointed.endswith("0") else pointed + "0"
            raise InvalidInput(
                f"{what} {quote(text)} could have a decimal mark or a thousands separator.\n"
                f"Write {decimal}{unit} or {whole}{unit}{OR_GIVE_DECIMAL}."
            )
        return digits.replace("," if mark == "." else ".", "").replace(",", ".") + unit

    def duration_us(self, text: str, what: str) -> int:
        """Read a number in the column's unit, seconds unless told, or a form such as `2h` or `1:30:00`."""
        unit_us = self._units.get(what)
        if unit_us is None and text.isdecimal() and len(text) < 10:
            return int(text) * US_PER_SECOND
        number = self.number(text, what)
        if NUMBER.fullmatch(number) and float(number) > (MAX_SECONDS if unit_us is None else 0):
            seconds = float(number) * (unit_us or US_PER_SECOND) / US_PER_SECOND
        elif iso := _ISO_DURATION.fullmatch(text):
            seconds = sum(
                float(n or 0) * size for n, size in zip(iso.groups(), (86400, 3600, 60, 1), strict=True)
            )
        else:
            seconds = parse_duration(number, what)
        if seconds > MAX_SECONDS:
            raise InvalidInput(
                f"{what} {quote(text)} is above the limit of {MAX_SECONDS:,} seconds.\n"
                f"If the column is in another unit, say which, as in --time-unit {what}=ms or {what}=us."
            )
        return round(seconds * US_PER_SECOND)

    def time_us(self, text: str, what: str) -> int:
        """Read seconds from any origin, or a date, which becomes Unix time. A file keeps to one of them."""
        date = None if text.isdecimal() else _match_date(text)
        if self._dated is None:
            self._dated, self._first_time_column = date is not None, what
        if date is None and not text.isdecimal() and re.search(r"[A-Za-z]{3}.*\b[0-9]{4}\b", text):
            raise InvalidInput(f"{what} {quote(text)} is not in a known date format.\n{_WRITE_DATE}")
        # Shorter ones may be seconds, which only the whole column can tell.
        if len(text) >= 12 and what not in self._units and is_compact_date(text):
            raise InvalidInput(
                f"{what} {quote(text)} looks like a date without separators.\n"
                "Write it as 2024-01-31 14:05:00."
            )
        value_us = self.duration_us(text, what) if date is None else self._date_us(date, what)
        if self._dated != (date is not None):
            found, before = ("in seconds", "dates") if self._dated else ("a date", "seconds")
            if what != self._first_time_column:
                raise InvalidInput(
                    f"{what} {quote(text)} is {found}, but {self._first_time_column} has {before}.\n"
                    "Write both columns in one way."
                )
            raise InvalidInput(
                f"{what} {quote(text)} is {found}, but the rows above have {before}.\n"
                "Write the whole column in one way."
            )
        return value_us

    def since_us(self, text: str, what: str, submit_us: int) -> int:
        """Read a duration that counts from a job's submit time, or the date at which it ends."""
        if (date := None if text.isdecimal() else _match_date(text)) is None:
            return self.duration_us(text, what)
        if not self._dated:
            raise InvalidInput(
                f"{what} {quote(text)} is a date, but submit is in seconds.\n"
                "Write it as a duration from the submit, such as 4h."
            )
        if (end_us := self._date_us(date, what)) < submit_us:
            raise InvalidInput(f"{what} {quote(text)} is before the job's submit time.\nCorrect one of them.")
        return end_us - submit_us

    def _date_us(self, date: re.Match[str], what: str) -> int:
        text = date[0]
        year, month, day = date[1], date[3], date[4]
        if len(year) != 4:
            day_first = True if date[2] == "." and self._day_first is None else self._day_first
            if day_first is None or len(day) != 4:
                hint = "Give --dates day-first or --dates month-first." if len(day) == 4 else _WRITE_DATE
                raise InvalidInput(f"{what} {quote(text)} does not show which part is the day.\n{hint}")
            year, month, day = (day, month, year) if day_first else (day, year, month)
        try:
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{_iso_time(date[5] or '0:00')}")
        except ValueError:
            raise InvalidInput(f"{what} {quote(text)} is not a valid date.\n{_WRITE_DATE}") from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if not 0 <= seconds <= MAX_SECONDS:
            raise InvalidInput(f"{what} {quote(text)} is outside the years 1970 to 2105.\nCorrect the year.")
        return round(seconds * US_PER_SECOND)


def is_compact_date(text: str) -> bool:
    """Tell whether `text` has the form YYYYMMDD, YYYYMMDDhhmm or YYYYMMDDhhmmss."""
    return _COMPACT_DATE.fullmatch(text) is not None


def are_day_numbers(times: list[str]) -> bool:
    """Tell whether these look like 45296.416667, as a spreadsheet counts this century's days from 1900."""
    matches = [re.fullmatch(r"[345][0-9]{4}([.,][0-9]+)?", time) for time in times if time]
    return all(matches) and any(match and match[1] for match in matches)


def parse_flag(text: str, what: str) -> bool:
    """Read yes or no. An empty cell is no."""
    try:
        return _FLAGS[text.lower()]
    except KeyError:
        raise InvalidInput(f"{what} {quote(text)} is neither true nor false.\nWrite true or false.") from None


def _marks_of(text: str) -> list[str]:
    """Return each decimal mark under which `text` is a well-formed number."""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    return [mark for mark, form in _WRITTEN_WITH.items() if match and form.fullmatch(match[1])]


def _match_date(text: str) -> re.Match[str] | None:
    # 1.234.567 has the shape of a date.
    return None if _WRITTEN_WITH[","].fullmatch(text) else _DATE.fullmatch(text)


def _day_comes_first(text: str) -> bool | None:
    date = _match_date(text)
    if date is None or len(date[1]) > 2:
        return None
    return True if int(date[1]) > 12 else False if int(date[3]) > 12 else None


def _iso_time(text: str) -> str:
    match = _TIME_OF_DAY.fullmatch(text)
    if match is None or (match[3] and int(match[1]) > 12):
        raise ValueError(text)
    hour = int(match[1])
    if match[3]:
        hour = hour % 12 + (12 if match[3].upper() == "P" else 0)
    return f"{hour:02}{match[2]}{(match[4] or '').upper().replace('UTC', 'Z')}"
