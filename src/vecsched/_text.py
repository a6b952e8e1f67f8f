"""Text files as people save them: with a byte-order mark, as UTF-16, or in a Windows code page."""

import os

import charset_normalizer

from vecsched.model.errors import InvalidInput, quote

# Latin-1 covers the five bytes that Windows-1252 leaves undefined.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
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
    if len(data) > max_bytes:
        raise InvalidInput(
            f"{name}: the file is larger than the limit of {max_bytes / 2**20:g} MiB. Split or trim it."
        )
    return decode(data, name)


def decode(data: bytes | bytearray, name: str) -> str:
    """Return `data` as text, with `\\n` for every line ending. Errors begin with `name`."""
    # The library decodes all of the data, but judges each encoding by samples, as if they were prose. Its
    # default threshold would refuse a table of numbers, and with its default samples, one symbol such as an
    # arrow often makes a small UTF-8 file pass for Windows-1252.
    match = charset_normalizer.from_bytes(
        data, steps=2, chunk_size=16, threshold=1.0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InvalidInput(f"{name}: this is not a text file, or it is damaged. {_HINT}")
    text = str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInput(f"{name}:{line}: this is binary data, not text. {_HINT}")
    return text
