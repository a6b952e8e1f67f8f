"""Output files that are either whole or left as they were."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from vecsched._atomic_file import atomic_write
from vecsched.model.errors import InvalidInput


@contextmanager
def replacing(path: str, inputs: Iterable[str]) -> Iterator[TextIO]:
    """Yield a file that takes the place of `path` if the block succeeds. It is never one of `inputs`."""
    if path == "-":
        yield _as_utf8(sys.stdout)
        return
    target = Path(path)
    if target.is_file() and any(os.path.exists(each) and target.samefile(each) for each in inputs):
        raise InvalidInput(
            f"{path}: this is one of the inputs, and would be overwritten.\nChoose another name."
        )
    if target.exists() and (stream := _standard_stream(target)):
        # Replacing the file behind /dev/stdout would lose all else that is printed.
        yield _as_utf8(stream)
        return
    if target.exists() and not target.is_file():
        # A pipe or a device cannot be replaced, only written to.
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as device:
            yield device
        return
    with ExitStack() as stack:
        try:
            file = stack.enter_context(atomic_write(target.resolve()))
        except OSError as error:
            # The error names the temporary file, which the user has never heard of.
            raise OSError(error.errno, error.strerror, path) from None
        yield file


def _as_utf8(stream: TextIO) -> TextIO:
    """Have a standard stream take the same bytes as a file would, whatever the locale."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    return stream


def _standard_stream(target: Path) -> TextIO | None:
    for stream in (sys.stdout, sys.stderr):
        # A stream that a host program has swapped for its own may have no descriptor.
        with suppress(OSError, ValueError):
            if os.path.samestat(target.stat(), os.fstat(stream.fileno())):
                return stream
    return None
