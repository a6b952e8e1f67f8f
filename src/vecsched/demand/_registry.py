"""The demand plugins of this process: those given to `register`, which win, and those that are installed."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from vecsched._plugins import DEMAND, Loaded, Plugins
from vecsched.model import InvalidInput, Workload
from vecsched.model.errors import quote

# The second argument is a `Context`. That class calls into this module, so it is not imported here.
Plugin: TypeAlias = Callable[[Any, Any], Workload]

_KEY = re.compile(r"[^\s/]+/[^\s/]+")

_registered: dict[str, Loaded] = {}


def register(key: str, plugin: Plugin) -> None:
    """Serve `key` with `plugin` in this process, in place of any plugin that serves it now."""
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InvalidInput(
            f"{quote(key)} is not a plugin key. Write one such as ray.io/RayJob (with no version), "
            "flyte/ray or python/mypackage.Config."
        )
    if not callable(plugin):
        raise InvalidInput(f"a plugin is a function (obj, context) -> Workload, not {quote(plugin)}.")
    _registered[key] = Loaded(plugin, str(getattr(plugin, "__module__", "?")).partition(".")[0])


def known_keys() -> list[str]:
    return sorted({*_registered, *_installed().names()})


def is_served(key: str) -> bool:
    return key in _registered or key in _installed()


def load(key: str) -> Loaded:
    """Return the plugin for a key that is served, or raise `InvalidInput` with its fault."""
    return _registered.get(key) or _installed().load(key)


def forget() -> None:
    """Drop what was registered, and look for installed packages again."""
    _registered.clear()
    _installed.cache_clear()


@functools.cache
def _installed() -> Plugins:
    return Plugins(DEMAND)
