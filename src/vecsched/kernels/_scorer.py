"""Compiles a scoring function to an entry point that the tick can call without the GIL."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from vecsched.kernels._compile import cached
from vecsched.model import InvalidInput
from vecsched.model.errors import quote

Amounts: TypeAlias = NDArray[np.int64]
Function: TypeAlias = Callable[[Amounts, Amounts, Amounts], float]

CPU: Final = 0
"""The index of the millicores in each of a scorer's arrays."""
MEMORY: Final = 1
"""The index of the bytes of memory in each of a scorer's arrays."""
DISK: Final = 2
"""The index of the bytes of disk in each of a scorer's arrays."""
GPU: Final = 3
"""The index of the GPUs in each of a scorer's arrays."""
_AXES: Final = 4

_AMOUNTS: Final = types.Array(types.int64, 1, "C", readonly=True)
_POINTER: Final = types.CPointer(types.int64)
_ENTRY: Final = types.int32(_POINTER, _POINTER, _POINTER, types.CPointer(types.float64))


class Scorer:
    """A function made ready by `scorer`. Calling it runs the function as Python, which helps to debug it."""

    __name__: str

    def __init__(self, function: Function, *, shipped: bool = False) -> None:
        functools.update_wrapper(self, function)
        self._function, self._shipped = function, shipped

    def __call__(self, free: Amounts, capacity: Amounts, need: Amounts) -> float:
        return self._function(free, capacity, need)

    def __repr__(self) -> str:
        return f"<scorer {self.__name__}>"

    @property
    def _address(self) -> int:
        return int(self._entry.address)

    @functools.cached_property
    def _entry(self) -> Any:
        signature = types.float64(_AMOUNTS, _AMOUNTS, _AMOUNTS)
        # numba's cache misses a change to a global that a function reads, so only ours use it.
        compiler = functools.partial(numba.njit, boundscheck=True)
        if self._shipped:
            score = cached(compiler, self._function, signature)
        else:
            score = compiler(signature, nogil=True)(self._function)

        def entry(free: Any, capacity: Any, need: Any, out: Any) -> int:
            try:
                out[0] = score(
                    numba.carray(free, _AXES), numba.carray(capacity, _AXES), numba.carray(need, _AXES)
                )
            except Exception:
                return 0
            return 0 if math.isnan(out[0]) else 1

        return numba.cfunc(_ENTRY)(entry)


def scorer(function: Function) -> Scorer:
    """Compile `function(free, capacity, need) -> float` for `cluster_scorer` or `node_scorer`.

    Each argument is an array of millicores, bytes of memory, bytes of disk and GPUs. The highest score wins.
    """
    function = getattr(function, "py_func", function)
    if not inspect.isfunction(function):
        raise InvalidInput(f"scorer takes a function of (free, capacity, need), not {quote(function)}.")
    compiled = Scorer(function)
    try:
        _ = compiled._entry
    except (numba.core.errors.NumbaError, numba.core.errors.UnsupportedBytecodeError, TypeError) as error:
        lines = [
            line for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in")
        ]
        raise InvalidInput(
            f"numba cannot compile scorer {quote(function.__name__)}: {' '.join(lines[:2])}\n"
            "It must take (free, capacity, need), return a number, and use only what numba.njit supports."
        ) from None
    return compiled
