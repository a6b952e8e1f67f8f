"""Text files as people save them: with a byte-order mark, as UTF-16, or in a Windows code page."""

import codecs
import os

from vecsched.model.errors import InvalidInput, shown

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """Return the text of a file of at most `max_bytes`, with `\\n` for every line ending."""
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidInput(f"{shown(path)} is not a path. Give the name of a file.")
    name = os.fspath(path)
    try:
        with open(os.path.expanduser(name), "rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InvalidInput(f"{name}: cannot be read: {cause.lower()}. Check the path.") from None
    if len(data) > max_bytes:
        raise InvalidInput(
            f"{name}: the file is larger than the limit of {max_bytes / 2**20:g} MiB. Split or trim it."
        )
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    """Return `data` as text, with `\\n` for every line ending. Errors begin with `name`."""
    encoding = declared_encoding(data)
    text: str | None
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        text = None if encoding else _windows_text(data)
        if text is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise InvalidInput(
                f"{name}:{line}: the text is damaged, cut short or in an unknown encoding. Save it as UTF-8."
            ) from None
    if "\0" in text:
        raise InvalidInput(f"{name}: this is not a text file. Unpack it, or save it as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def declared_encoding(data: bytes) -> str | None:
    """Return the Unicode encoding that the first bytes of a file show, if they show one."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero beside each ASCII character.
    if len(data) >= 4 and data[0] and data[2] and not data[1] and not data[3]:
        return "utf-16-le"
    if len(data) >= 4 and data[1] and data[3] and not data[0] and not data[2]:
        return "utf-16-be"
    return None


def _windows_text(data: bytes) -> str | None:
    # A file with some good UTF-8 in it is damaged UTF-8, whose names a code page would garble.
    if not data.decode("utf-8", "ignore").isascii():
        return None
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return None
