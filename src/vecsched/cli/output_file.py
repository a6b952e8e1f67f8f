"""Output files that are either whole or left as they were."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from vecsched.model.errors import InvalidInput

_SERIAL = itertools.count()


@contextmanager
def replacing(path: str, inputs: Iterable[str]) -> Iterator[TextIO]:
    """Yield a file that takes the place of `path` if the block succeeds. It is never one of `inputs`."""
    if path == "-":
        yield sys.stdout
        return
    target = Path(path)
    if target.is_file() and any(os.path.exists(each) and target.samefile(each) for each in inputs):
        raise InvalidInput(
            f"{path}: this is one of the inputs, and would be overwritten.\nChoose another name."
        )
    if target.exists() and (stream := _standard_stream(target)):
        # Replacing the file behind /dev/stdout would lose all else that is printed.
        yield stream
        return
    if target.exists() and not target.is_file():
        # A pipe or a device cannot be replaced, only written to.
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        return
    target = target.resolve()
    partial = target.with_name(f".vecsched-{os.getpid()}-{next(_SERIAL)}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        if target.exists():
            shutil.copymode(target, partial)
        with open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _standard_stream(target: Path) -> TextIO | None:
    for stream in (sys.stdout, sys.stderr):
        # A stream that a host program has swapped for its own may have no descriptor.
        with suppress(OSError, ValueError):
            if os.path.samestat(target.stat(), os.fstat(stream.fileno())):
                return stream
    return None
