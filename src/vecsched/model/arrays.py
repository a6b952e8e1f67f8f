"""The indexes of an array of actions, written as for Slurm's `--array`."""

import re
from typing import Final, NamedTuple

from vecsched.model.errors import InvalidInput, quote

MAX_ARRAY: Final = 100_000
_NUMBER: Final = "([0-9]{1,9})"
_RANGE: Final = re.compile(f"{_NUMBER}(?:-{_NUMBER}(?::{_NUMBER})?)?")
_FORMS: Final = "Write 0-99, 1,3,5 or 0-15:4, and add %10 to run at most 10 at once."


class Array(NamedTuple):
    """`concurrency` is how many may be in flight at once, or None for any number."""

    indexes: list[int]
    concurrency: int | None


def parse_array(text: str, what: str) -> Array:
    listed, percent, limit = "".join(text.split()).partition("%")
    matches = [_RANGE.fullmatch(part) for part in listed.split(",")]
    if not all(matches) or (percent and not re.fullmatch(_NUMBER, limit)):
        raise InvalidInput(f"{what} {quote(text)} is not a list of indexes. {_FORMS}")
    if percent and not int(limit):
        raise InvalidInput(f"{what} {quote(text)} would let nothing run. Give a number above 0 after %.")
    ranges = [_range(match, what) for match in matches if match]
    if (count := sum(map(len, ranges))) > MAX_ARRAY:
        raise InvalidInput(f"{what} has {count:,} indexes, above the limit of {MAX_ARRAY:,}. Split it.")
    return Array(sorted({index for each in ranges for index in each}), int(limit) if percent else None)


def _range(match: re.Match[str], what: str) -> range:
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not step:
        raise InvalidInput(f"{what} has {quote(match[0])}, which counts up to nothing. {_FORMS}")
    return range(first, last + 1, step)
