"""Says which kind of work lacks a worker."""

from typing import Final

from vecsched._engine.queries.facts import MissingKind
from vecsched.model.errors import quote

_NOUNS: Final = {
    "command": "a bare command",
    "image": "a container image",
    "environment": "a warm environment",
}


def _noun(kind: str) -> str:
    if not kind.startswith("environment:"):
        return _NOUNS.get(kind) or f"the kind {quote(kind)}"
    replica, _, action = kind.removeprefix("environment:").partition("+")
    environment = f"a warm environment of the kind {quote(replica)}"
    return f"the kind {quote(action)} in {environment}" if action else environment


def missing_kind(missing: MissingKind, clusters: str) -> str:
    """`clusters` lists those of `missing` in words."""
    noun = _noun(missing.kind)
    if missing.runs_where_allowed:
        return f"it fits only nodes of {clusters} that have no connected worker that runs {noun}"
    return f"no connected worker {f'of {clusters} ' if missing.runs_anywhere else ''}runs {noun}"
