"""The errors vecsched raises, and the pieces their messages are made of."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

_LONGEST_SHOWN = 80


class VecschedError(Exception):
    """The base of every error vecsched raises."""


class InvalidInput(VecschedError, ValueError):
    """A value, argument or file that cannot be used. Nothing was changed."""

    # The keys and indexes that lead to the bad part, from which a file reader finds the line.
    _path: tuple[str | int, ...] = ()
    _blames_key = False


class UnknownAction(VecschedError, LookupError):
    """A question about an action that was never submitted, or has been forgotten."""


class Conflict(VecschedError):
    """A call that contradicts what the scheduler holds, such as a known id with other arguments."""


def invalid(message: str, *path: str | int, key: bool = False) -> InvalidInput:
    """Build an error about the part at `path`; `key` blames its name rather than its value."""
    error = InvalidInput(message)
    error._path = path
    error._blames_key = key
    return error


def relocate(error: InvalidInput, *path: str | int, owner: str = "") -> None:
    """Record that `error` arose under `path`, and name its `owner` in front of the message."""
    error._path = (*path, *error._path)
    if owner:
        error.args = (f"{owner}: {error}",)


@contextmanager
def inside(*path: str | int, owner: str = "") -> Iterator[None]:
    """Apply `relocate` to any `InvalidInput` that the block raises."""
    try:
        yield
    except InvalidInput as error:
        relocate(error, *path, owner=owner)
        raise


def store_field(
    owner: object, noun: str, name: object, field: str, value: object, parse: Callable[[object, str], object]
) -> None:
    """Set a parsed field on a frozen value. An error names the value, unless it is about that name."""
    try:
        object.__setattr__(owner, field, parse(value, field))
    except InvalidInput as error:
        relocate(error, field, owner="" if field == "name" else f"{noun} {quote(name)}")
        raise


def printable(text: str) -> str:
    """Keep others' text from acting on the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quote(value: object) -> str:
    """Quote a user's value for a message: short, on one line, free of terminal escapes."""
    if isinstance(value, str):
        text = printable(value[:_LONGEST_SHOWN])
        return f'"{text}..."' if len(value) > _LONGEST_SHOWN else f'"{text}"'
    if isinstance(value, int) and value.bit_length() > 128:
        # Python refuses to print the longest integers.
        return f"(a number of about {int(value.bit_length() * 0.30103) + 1} digits)"
    try:
        return str(value)[:_LONGEST_SHOWN] if hasattr(value, "is_integer") else reprlib.repr(value)
    except ValueError:
        return f"(a very long {type(value).__name__})"


def nearest(word: object, choices: Iterable[str]) -> str:
    """Return ' Did you mean "x"?' for the choice most like `word`, or '' if none is close."""
    import difflib

    if not isinstance(word, str):
        return ""
    folded = {str(choice).casefold(): str(choice) for choice in choices}
    word = word[:_LONGEST_SHOWN].casefold()
    close = difflib.get_close_matches(word, folded, n=1)
    if not close and len(word) >= 3:
        close = [choice for choice in folded if word in choice]
    return f" Did you mean {quote(folded[close[0]])}?" if close else ""


def unknown_key(key: object, known: Iterable[str], noun: str = "key") -> InvalidInput:
    """Build the error for a key that is not among `known`."""
    known = list(known)
    hint = nearest(key, known) or f" Use one of: {', '.join(known)}."
    if isinstance(key, str) and (":" in key or "=" in key):
        hint = " Write a colon and a space between a key and its value."
    return invalid(f"unknown {noun} {quote(key)}.{hint}", str(key), key=True)
