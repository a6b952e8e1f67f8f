"""The backend for a `ProcessPoolExecutor`, which is unusable once one of its processes has died.

The standard library has no public way to watch or remake a pool, so this reads its private attributes.
"""

import concurrent.futures as cf
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any

from vecsched.executor._attempt import Attempt
from vecsched.executor._current import run_pod
from vecsched.executor._pools import GeneralBackend, report_future
from vecsched.model import VecschedError


class ProcessBackend(GeneralBackend):
    """Runs pods on a process pool, and on a new one like it when that breaks."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        super().__init__(pool)
        self._given = pool
        self._watch = _Watch(pool)

    def close(self) -> None:
        if self._pool is not self._given:
            self._pool.shutdown()
        super().close()

    def _submit(self, attempt: Attempt, pod: int, *args: Any) -> None:
        try:
            self._watch.submit(attempt, pod, args)
        except Exception:
            broken = self._watch.pool
            # A subclass may take other arguments, so only the standard pool can be made again.
            if not broken._broken or type(broken) is not ProcessPoolExecutor:
                raise
            self._pool = ProcessPoolExecutor(
                self._watch.pool._max_workers,
                self._watch.pool._mp_context,
                self._watch.pool._initializer,
                self._watch.pool._initargs,
                max_tasks_per_child=self._watch.pool._max_tasks_per_child,
            )
            self._watch = _Watch(self._pool)
            self._watch.submit(attempt, pod, args)


class _Watch:
    """The pods that one pool has. Whoever takes a pod out of `_pods` reports it."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self.pool: Any = pool
        self._pods: dict[cf.Future[Any], tuple[Attempt, int]] = {}
        self._reaping = threading.Lock()

    def submit(self, attempt: Attempt, pod: int, args: tuple[Any, ...]) -> None:
        pool = self.pool
        processes = len(pool._processes or ())
        future = pool.submit(_run_in_process, *args)
        self._pods[future] = attempt, pod
        future.add_done_callback(self._done)
        if pool._broken:
            # Python 3.11 may never end a future that was submitted while the pool was breaking.
            self._start_reaping()
        elif len(pool._processes or ()) > processes:
            # The pool's thread misses the death of a process that was started after it was last woken.
            with suppress(AttributeError, OSError), pool._shutdown_lock:
                pool._executor_manager_thread_wakeup.wakeup()

    def _done(self, future: cf.Future[Any]) -> None:
        if self.pool._broken and not future.cancelled() and isinstance(future.exception(), BrokenProcessPool):
            self._start_reaping()
        elif (entry := self._pods.pop(future, None)) is not None:
            report_future(*entry, future)

    def _start_reaping(self) -> None:
        threading.Thread(target=self._reap, name="vecsched-reaper", daemon=True).start()

    def _reap(self) -> None:
        """Report the pods as lost once every process has exited.

        A broken pool fails all its futures first, and only then terminates the processes that still run.
        """
        with self._reaping:
            try:
                processes = list((self.pool._processes or {}).values())
                for process in processes:
                    process.kill()
                self.pool.shutdown(wait=True)
                for process in processes:
                    process.join()
            finally:
                for future in list(self._pods):
                    if (entry := self._pods.pop(future, None)) is not None:
                        attempt, pod = entry
                        error = BrokenProcessPool(
                            f'action "{attempt.placement.action}" was lost: a process of its pool died. '
                            "Look for a crash or a lack of memory in it, or in a call that ran beside it."
                        )
                        error.__cause__ = (
                            future.exception() if future.done() and not future.cancelled() else None
                        )
                        attempt.lost(pod, error)


def _run_in_process(*args: Any) -> tuple[bool, Any]:
    """Run a pod, and replace an exception that cannot be unpickled, which would break the whole pool."""
    try:
        return run_pod(*args)
    except Exception as error:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            raise VecschedError(
                f"the call raised {error!r}, which cannot be pickled and unpickled to leave its process. "
                f"Give {type(error).__name__} a __reduce__ method, or raise another exception."
            ) from error
        raise
