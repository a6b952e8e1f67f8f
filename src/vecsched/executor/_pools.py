"""Backends for `concurrent.futures` executors.

A pool starts its work in order, and a gang's pods are handed over together. So two gangs cannot each hold
some of the workers while they wait for the rest.
"""

import concurrent.futures as cf
import itertools
import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from vecsched.executor._attempt import Attempt
from vecsched.executor._current import FileFlag, PlacementCopy, run_pod


def _fits(pool: cf.Executor, attempt: Attempt) -> bool:
    """Refuse a gang with more pods than the pool has workers, if the pool says how many it has."""
    if attempt.pods > 1:
        workers = getattr(pool, "_max_workers", None)
        if isinstance(workers, int) and workers < attempt.pods:
            attempt.too_wide(workers)
            return False
    return True


def report_future(attempt: Attempt, pod: int, future: cf.Future[Any]) -> None:
    """Report a pod by the future of its `run_pod`, which is done."""
    if future.cancelled():
        attempt.returned(pod, False, None)
    elif (error := future.exception()) is not None:
        attempt.raised(pod, error)
    else:
        attempt.returned(pod, *future.result())


class ThreadBackend:
    """Runs pods on a `ThreadPoolExecutor`."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool

    def start(self, attempt: Attempt) -> None:
        flag = threading.Event()
        futures: list[cf.Future[Any]] = []
        attempt.stop_signal = flag, futures
        if not _fits(self._pool, attempt):
            return
        for pod in range(attempt.pods):
            try:
                future = self._pool.submit(run_pod, attempt.placement, pod, flag, *attempt.call)
            except Exception as error:
                attempt.refused(error, pod)
                return
            futures.append(future)
            future.add_done_callback(partial(report_future, attempt, pod))

    def stop(self, attempt: Attempt) -> None:
        flag, futures = attempt.stop_signal
        flag.set()
        for future in futures:
            future.cancel()

    def forget(self, attempt: Attempt) -> None:
        # The futures' callbacks refer to the attempt, and that cycle would keep its result alive.
        attempt.stop_signal = None

    def close(self) -> None:
        pass


class GeneralBackend:
    """Runs pods on any other executor, whose workers may be other processes.

    It never cancels the executor's futures, since some executors report a cancel while the call runs on.
    """

    def __init__(self, pool: cf.Executor) -> None:
        self._pool = pool
        self._folder = tempfile.mkdtemp(prefix="vecsched-stops-")
        self._numbers = itertools.count()
        self._stopped: set[Attempt] = set()

    def start(self, attempt: Attempt) -> None:
        flag = attempt.stop_signal = FileFlag(os.path.join(self._folder, str(next(self._numbers))))
        if not _fits(self._pool, attempt):
            return
        placement = PlacementCopy.of(attempt.placement)
        for pod in range(attempt.pods):
            try:
                self._submit(attempt, pod, placement, pod, flag, *attempt.call)
            except Exception as error:
                attempt.refused(error, pod)
                return

    def stop(self, attempt: Attempt) -> None:
        self._stopped.add(attempt)
        # Whatever cleans the temporary folder may have removed ours while it was empty.
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        Path(attempt.stop_signal.path).touch()

    def forget(self, attempt: Attempt) -> None:
        if attempt in self._stopped:
            self._stopped.remove(attempt)
            Path(attempt.stop_signal.path).unlink(missing_ok=True)

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _submit(self, attempt: Attempt, pod: int, *args: Any) -> None:
        self._pool.submit(run_pod, *args).add_done_callback(partial(self._done, attempt, pod))

    def _done(self, attempt: Attempt, pod: int, future: cf.Future[Any]) -> None:
        if not future.cancelled() and isinstance(error := future.exception(), cf.BrokenExecutor):
            attempt.lost(pod, error)
        else:
            report_future(attempt, pod, future)
