"""Finds a scorer by its name in the entry-point group `vecsched.scorers`."""

from functools import cache

from vecsched._plugins import SCORERS, Plugins, unknown_plugin
from vecsched.kernels._scorer import Scorer, scorer
from vecsched.model.errors import InvalidInput
from vecsched.model.names import parse_name


def scorer_named(name: str) -> Scorer:
    """Return a shipped or installed scorer. A plugin that is a plain function is compiled."""
    return _load(parse_name(name, "a scorer's name").strip().lower())


@cache
def _load(name: str) -> Scorer:
    installed = Plugins(SCORERS)
    if name not in installed:
        raise unknown_plugin("scorer", name, installed.names())
    plugin = installed.load(name).plugin
    try:
        return plugin if isinstance(plugin, Scorer) else scorer(plugin)
    except InvalidInput as error:
        raise installed.broken(name, f"cannot be used: {str(error).rstrip('.')}") from None
