"""Replaces a file so that a reader sees either all of the old content or all of the new.

The text goes to a temporary file in the same folder, which is then renamed over the target. A rename within
one file system is atomic.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


@contextmanager
def atomic_write(target: Path, *, private: bool = False, durable: bool = False) -> Iterator[TextIO]:
    """Yield a file that replaces `target` if the block succeeds, and is deleted if the block fails.

    A `private` file can be read only by its owner; any other keeps the permissions of the file it replaces.
    A `durable` file is on disk when the block ends, so it survives a power cut.
    """
    partial = target.with_name(f".vecsched-{os.urandom(8).hex()}.partial")
    partial.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        if not private and target.exists():
            shutil.copymode(target, partial)
        with open(partial, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if durable:
        # The rename is a change to the folder, which has to be flushed separately.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
