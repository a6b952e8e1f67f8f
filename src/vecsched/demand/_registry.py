"""Which plugin serves which key. A plugin is imported when its key is first asked for."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from importlib import metadata
from typing import Any, NamedTuple, TypeAlias

from vecsched.model import InvalidInput, Workload
from vecsched.model.errors import shown

# The second argument is a `Context`. That class calls into this module, so it is not imported here.
Plugin: TypeAlias = Callable[[Any, Any], Workload]

GROUP = "vecsched.demand"
OWN_PACKAGE = "vecsched"

_KEY = re.compile(r"[^\s/]+/[^\s/]+")
_BUILT_IN = {
    "core/Pod": "vecsched.demand._kubernetes:pod",
    "batch/Job": "vecsched.demand._kubernetes:job",
    "flyte/actor": "vecsched.demand._flyte:actor",
    **{
        f"flyte/{kind}": "vecsched.demand._flyte:plain_task"
        for kind in ("python", "python-task", "container", "raw-container", "sidecar")
    },
}


class Loaded(NamedTuple):
    plugin: Plugin
    package: str


class PluginStatus(NamedTuple):
    """`target` is `module:function`. `problem` says why the key cannot be served, or is None."""

    key: str
    package: str
    target: str
    problem: str | None


class _Claim(NamedTuple):
    package: str
    entry: metadata.EntryPoint


_registered: dict[str, Loaded] = {}
_imported: dict[str, Loaded] = {}


def register(key: str, plugin: Plugin) -> None:
    """Serve `key` with `plugin` in this process, in place of any plugin that serves it now."""
    if not isinstance(key, str) or not _KEY.fullmatch(key):
        raise InvalidInput(
            f"{shown(key)} is not a plugin key. Write one such as ray.io/RayJob (with no version), "
            "flyte/ray or python/mypackage.Config."
        )
    if not callable(plugin):
        raise InvalidInput(f"a plugin is a function (obj, context) -> Workload, not {shown(plugin)}.")
    _registered[key] = Loaded(plugin, str(getattr(plugin, "__module__", "?")).partition(".")[0])


def known_keys() -> list[str]:
    return sorted({*_registered, *_claims()})


def is_served(key: str) -> bool:
    return key in _registered or key in _claims()


def load(key: str) -> Loaded:
    """Return the plugin of a key that is served, or raise what is wrong with it."""
    if found := _registered.get(key) or _imported.get(key):
        return found
    claims = _claims()[key]
    if len(claims) > 1:
        names = " and ".join(f"{claim.package} ({claim.entry.value})" for claim in claims)
        raise InvalidInput(f"{key} is claimed by {names}. Uninstall all but one, or choose with register().")
    package, entry = claims[0]
    hint = "Repair or uninstall that package."
    try:
        plugin = entry.load()
    except (Exception, SystemExit) as error:
        cause = f"the plugin for {key}, from the package {package}, cannot be imported: {summary(error)}"
        raise InvalidInput(f"{cause}. {hint}") from error
    if not callable(plugin):
        raise InvalidInput(f"the plugin for {key}, from the package {package}, is not a function. {hint}")
    return _imported.setdefault(key, Loaded(plugin, package))


def list_plugins() -> list[PluginStatus]:
    """Import every plugin, and return a row for each claim to a key, in order of key."""
    rows = []
    for key in known_keys():
        if key in _registered:
            plugin, package = _registered[key]
            target = f"{getattr(plugin, '__module__', '?')}:{getattr(plugin, '__qualname__', '?')}"
            rows.append(PluginStatus(key, package, target, None))
            continue
        problem = None
        try:
            load(key)
        except InvalidInput as error:
            problem = str(error)
        rows += (PluginStatus(key, claim.package, claim.entry.value, problem) for claim in _claims()[key])
    return rows


def forget() -> None:
    """Drop what was registered, and look for installed packages anew."""
    _registered.clear()
    _imported.clear()
    _claims.cache_clear()


def summary(error: BaseException) -> str:
    """Return an exception on one line, free of terminal escapes."""
    text = "".join(c if c.isprintable() else " " for c in str(error)[:300]).rstrip(". ")
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


@functools.cache
def _claims() -> dict[str, list[_Claim]]:
    claims = {
        key: [_Claim(OWN_PACKAGE, metadata.EntryPoint(key, target, GROUP))]
        for key, target in _BUILT_IN.items()
    }
    names: dict[object, str] = {}
    for entry in metadata.entry_points(group=GROUP):
        # Asking a distribution for its name reads its whole metadata file.
        if entry.dist not in names:
            names[entry.dist] = entry.dist.name if entry.dist else entry.module
        claims.setdefault(entry.name, []).append(_Claim(names[entry.dist], entry))
    return claims
