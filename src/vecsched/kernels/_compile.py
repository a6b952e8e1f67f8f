"""numba's decorators, with its cache used where there is a place for it."""

from collections.abc import Callable
from typing import Any


def cached(decorator: Callable[..., Any], function: Callable[..., Any], *signature: object) -> Any:
    try:
        return decorator(*signature, cache=True, nogil=True)(function)
    except RuntimeError:
        # The function has no file, as in a notebook, or no folder for the cache can be written.
        return decorator(*signature, nogil=True)(function)
