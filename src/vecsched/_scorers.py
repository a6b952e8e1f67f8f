"""Turns the names of scorers into arguments of `Scheduler`, without loading numba if there are none."""

from typing import Any


def scorer_arguments(node_scorer: str | None, cluster_scorer: str | None) -> dict[str, Any]:
    """Return a keyword argument for each scorer that is named."""
    names = {"node_scorer": node_scorer, "cluster_scorer": cluster_scorer}
    if node_scorer is None and cluster_scorer is None:
        return {}
    from vecsched.kernels import scorer_named

    return {argument: scorer_named(name) for argument, name in names.items() if name is not None}
