"""Text files as people save them: with a byte-order mark, as UTF-16, or in a Windows code page."""

import os
import sys

import chardet

from vecsched.model.errors import InvalidInput, quote

# Latin-1 covers the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "latin-1"]
STANDARD_INPUT = "standard input"
_HINT = "Unpack it, or save it as UTF-8."


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """Return the text of a file of at most `max_bytes`, with `\\n` for every line ending."""
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidInput(f"{quote(path)} is not a path. Give the name of a file.")
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InvalidInput(f"{name}: cannot be read: {cause.lower()}. Check the path.") from None
    return _decode_within(data, name, max_bytes)


def read_standard_input(max_bytes: int) -> str:
    """Read standard input as `read_text` reads a file."""
    data = b"" if sys.stdin is None else sys.stdin.buffer.read(max_bytes + 1)
    return _decode_within(data, STANDARD_INPUT, max_bytes)


def _decode_within(data: bytes, name: str, max_bytes: int) -> str:
    if len(data) > max_bytes:
        raise InvalidInput(
            f"{name}: the file is larger than the limit of {max_bytes / 2**20:g} MiB. Split or trim it."
        )
    return decode(data, name)


def decode(data: bytes | bytearray, name: str) -> str:
    """Return `data` as text, with `\\n` for every line ending. Errors begin with `name`."""
    # The only byte that shows the encoding may be the last, so all of them are examined. `prefer_superset`
    # chooses Windows-1252 over Latin-1 whenever both can decode the data.
    encoding = chardet.detect(
        data, max_bytes=max(len(data), 1), include_encodings=_ENCODINGS, prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise InvalidInput(f"{name}: this is not a text file, or it holds control characters. {_HINT}")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InvalidInput(
            f"{name}:{line}: the text is damaged, cut off or in an unknown encoding. Save it again as UTF-8."
        ) from None
    text = text.lstrip("\ufeff")
    if "\r" in text:  # a search for one character is many times faster than one for two
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"{name}:{line}: this is binary data, not text. {_HINT}")
    return text


def spreadsheet_text(name: str) -> str:
    """Return a name for a cell of a CSV file, such that a spreadsheet does not run it as a formula."""
    return "'" + name if name.lstrip().startswith(("=", "+", "-", "@")) else name
