"""The options `--node-scorer` and `--cluster-scorer`, which `simulate` and `serve` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import click

from vecsched._plugins import SCORERS
from vecsched.model.errors import InvalidInput

_Command = TypeVar("_Command", bound=Callable[..., None])


def scorer_options(command: _Command) -> _Command:
    """Give a command the arguments `node_scorer` and `cluster_scorer`: each a name that loads, or None."""
    for kind in ("cluster", "node"):
        text = f"Rank {kind}s by this scorer: {', '.join(SCORERS.built_in)} or a plugin's."
        command = click.option(f"--{kind}-scorer", metavar="NAME", callback=_checked, help=text)(command)
    return command


def _checked(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not context.resilient_parsing:
        from vecsched.kernels import scorer_named  # numba is slow to load

        try:
            scorer_named(name)
        except InvalidInput as error:
            raise InvalidInput(f"{option.opts[0]}: {error}") from None
    return name
