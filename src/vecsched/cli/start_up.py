"""Settings of the whole process that make a command start sooner. A library must leave these to its host."""

import gc
import importlib
import os
import sys
from types import ModuleType
from typing import Final

# Just under the most that glibc will ever serve from its heap.
_BLOCK_BYTES: Final = 31 << 20


def import_quickly(name: str) -> ModuleType:
    """Import a command's module with no garbage collection, and no threads for numpy's linear algebra."""
    if name in sys.modules or not gc.isenabled():
        return importlib.import_module(name)
    is_ours = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()  # so that no later collection, nor those at exit, goes through what has been loaded
        gc.enable()
        if is_ours:
            del os.environ["OPENBLAS_NUM_THREADS"]  # the programs that a worker runs must not inherit it


def reserve_heap() -> None:
    """Spare the reading of a large file most of its page faults, by allocating memory that is never touched.

    Once glibc has freed one large block, it serves the next from its heap and keeps them. For those, numpy
    asks for huge pages. With another allocator this has no effect.
    """
    import numpy as np

    np.empty(_BLOCK_BYTES, np.uint8)
    _ = [np.empty(_BLOCK_BYTES - (1 << 20), np.uint8) for _ in range(2)]
