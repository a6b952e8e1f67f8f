"""Checks the `backend` argument of `Executor`, and makes a `Backend` for each cluster."""

import concurrent.futures as cf
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial

from vecsched.executor._attempt import Backend
from vecsched.executor._pools import GeneralBackend, ThreadBackend
from vecsched.executor._processes import ProcessBackend
from vecsched.model import InvalidInput
from vecsched.model.errors import nearest, quote


def backends_by_cluster(given: object, clusters: Collection[str]) -> dict[str, Backend]:
    """Return each cluster's backend. Clusters that are given the same pool or client share one."""
    if isinstance(given, Mapping):
        _check_names(given, clusters)
        makers = {id(pool): _maker(pool, f"backend[{quote(name)}]") for name, pool in given.items()}
        pools = given
    else:
        makers = {id(given): _maker(given, "backend")}
        pools = dict.fromkeys(clusters, given)
    # Nothing is made until all is checked, so that an error leaves no thread or folder behind.
    made = {key: make() for key, make in makers.items()} if pools else {}
    return {name: made[id(pool)] for name, pool in pools.items()}


def _check_names(given: Mapping[object, object], clusters: Collection[str]) -> None:
    for name in given:
        if name not in clusters:
            hint = nearest(name, clusters) or " Add it to the scheduler, or leave it out."
            raise InvalidInput(f"backend names cluster {quote(name)}, which does not exist.{hint}")
    for name in clusters:
        if name not in given:
            raise InvalidInput(
                f"backend has no entry for cluster {quote(name)}, so work placed there could not run. "
                "Give every cluster of the scheduler a backend."
            )


def _maker(pool: object, place: str) -> Callable[[], Backend]:
    # Whoever has a Client has imported Dask, so nobody else pays for that import.
    distributed = sys.modules.get("distributed")
    if distributed is not None and isinstance(pool, distributed.Client):
        from vecsched.executor._dask import DaskBackend

        if pool.asynchronous:
            raise InvalidInput(f"{place} is an asynchronous Dask Client. Make it without asynchronous=True.")
        return partial(DaskBackend, pool)
    if isinstance(pool, cf.ThreadPoolExecutor):
        return partial(ThreadBackend, pool)
    if isinstance(pool, cf.ProcessPoolExecutor):
        return partial(ProcessBackend, pool)
    if isinstance(pool, cf.Executor):
        return partial(GeneralBackend, pool)
    raise InvalidInput(
        f"{place} is {quote(pool)}, which cannot run calls. "
        "Give a concurrent.futures executor, such as ThreadPoolExecutor(8), or a dask.distributed.Client."
    )
