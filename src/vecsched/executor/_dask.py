"""The backend for a Dask `Client`. It is imported only when one is given.

Left to itself, Dask runs a task again when its worker dies, and may queue two pods of a gang on one thread.
So each pod is pinned to a worker that has a free thread, and is lost when that worker leaves the cluster.
A Dask future is never cancelled while its worker lives, because Dask reports a cancel while the thread
runs on. `stopping` is set by a message to the worker instead.
"""

import asyncio
import concurrent.futures as cf
import pickle
import sys
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import attrs
from distributed import KilledWorker
from distributed.protocol.pickle import dumps

from vecsched.executor._attempt import Attempt
from vecsched.executor._current import PlacementCopy, run_pod
from vecsched.model.errors import quote

_POLL_S = 0.1
# A worker that has died is usually restarted within this time.
_PATIENCE_S = 10.0

# In a Dask worker, this holds the stop flag of each running pod by its task's key.
_FLAGS: dict[str, threading.Event] = {}


def _run_on_worker(task_key: str, placement: PlacementCopy, pod: int, *call: Any) -> bytes:
    flag = _FLAGS[task_key] = threading.Event()
    try:
        # Pickling here makes a result that cannot be pickled an ordinary exception of the task.
        return bytes(dumps(run_pod(placement, pod, flag, *call)))  # type: ignore[no-untyped-call]
    finally:
        _FLAGS.pop(task_key, None)


def _stop_on_worker(task_key: str) -> bool:
    """Set a pod's flag. Return False if the pod is not running, as when its task is still on the way."""
    if (flag := _FLAGS.get(task_key)) is not None:
        flag.set()
    return flag is not None


@attrs.define(eq=False)
class _Pod:
    attempt: Attempt
    number: int
    worker: str
    key: str
    future: Any
    result: cf.Future[Any]
    stop_request: cf.Future[Any] | None = None


class DaskBackend:
    """Runs pods on a Dask cluster. A thread of its own holds the state, and makes the calls that block."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._mailbox: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._waiting: deque[Attempt] = deque()
        self._running: dict[str, _Pod] = {}
        self._stopping: set[Attempt] = set()
        self._threads: dict[str, int] = {}
        self._most_threads = 0
        self._next_poll = 0.0
        self._warn_at: float | None = None
        self._thread = threading.Thread(target=self._serve, name="vecsched-dask", daemon=True)
        self._thread.start()

    def start(self, attempt: Attempt) -> None:
        self._mailbox.put(partial(self._waiting.append, attempt))

    def stop(self, attempt: Attempt) -> None:
        self._mailbox.put(partial(self._stop, attempt))

    def forget(self, attempt: Attempt) -> None:
        self._mailbox.put(partial(self._stopping.discard, attempt))

    def close(self) -> None:
        self._mailbox.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while True:
            with suppress(Empty):
                message = self._mailbox.get(timeout=_POLL_S if self._waiting or self._running else None)
                if message is None:
                    return
                message()
                del message
            try:
                if (self._waiting or self._running) and time.monotonic() >= self._next_poll:
                    self._poll()
                self._send_waiting()
            except Exception as error:
                self._give_up(error)

    def _poll(self) -> None:
        """List the workers, report the pods of those that have gone, and repeat the unanswered stops."""
        if self._client.status != "running":
            raise ConnectionError(f"the client is {self._client.status}")
        self._threads = self._client.nthreads()
        self._most_threads = max(self._most_threads, sum(self._threads.values()))
        self._next_poll = time.monotonic() + _POLL_S
        for pod in list(self._running.values()):
            if pod.worker not in self._threads and not pod.result.done():
                self._lose(pod, f"its Dask worker {pod.worker} died. See that worker's log.")
            elif pod.attempt in self._stopping:
                self._request_stop(pod)

    def _send_waiting(self) -> None:
        """Send attempts in order, each once there is a free thread for every one of its pods."""
        while self._waiting:
            attempt = self._waiting[0]
            if 0 < self._most_threads < attempt.pods:
                # Workers may have joined since the last poll.
                self._poll()
                if self._most_threads < attempt.pods:
                    self._waiting.popleft().too_wide(self._most_threads)
                    continue
            free = Counter(self._threads)
            free.subtract(pod.worker for pod in self._running.values())
            if free.total() < attempt.pods:
                self._warn_if_short(attempt)
                return
            self._warn_at = None
            self._send(self._waiting.popleft(), free)

    def _send(self, attempt: Attempt, free: Counter[str]) -> None:
        placement = PlacementCopy.of(attempt.placement)
        for number in range(attempt.pods):
            worker = max(free, key=free.__getitem__)
            free[worker] -= 1
            key = f"vecsched-{uuid.uuid4().hex}"
            # The key is bound here, because Dask may take an argument that equals a key for a reference.
            run = partial(_run_on_worker, key, placement, number, attempt.call.function)
            try:
                future = self._client.submit(
                    run, attempt.call.args, attempt.call.kwargs, key=key, workers=[worker], retries=0
                )
                result = self._in_background(_fetch(future))
            except Exception as error:
                attempt.refused(error, number)
                return
            self._running[key] = _Pod(attempt, number, worker, key, future, result)
            result.add_done_callback(partial(self._post_result, key))

    def _post_result(self, key: str, _: object) -> None:
        self._mailbox.put(partial(self._collect, key))

    def _collect(self, key: str) -> None:
        if (pod := self._running.get(key)) is None:
            return
        if pod.result.cancelled() or pod.future.cancelled():
            self._lose(pod, "Dask dropped its task. Keep the client open until the Executor has shut down.")
            return
        del self._running[key]
        try:
            is_complete, result = pickle.loads(_unwrap(*pod.result.result()))
        except KilledWorker as error:
            self._next_poll = 0.0
            pod.attempt.lost(pod.number, error)
        except BaseException as error:
            pod.attempt.raised(pod.number, error)
        else:
            pod.attempt.returned(pod.number, is_complete, result)

    def _lose(self, pod: _Pod, why: str) -> None:
        del self._running[pod.key]
        self._next_poll = 0.0
        # With the client closed these fail, and then there is nothing left to release.
        with suppress(Exception):
            pod.result.cancel()
            pod.future.release()
        action = quote(pod.attempt.placement.action)
        pod.attempt.lost(pod.number, cf.BrokenExecutor(f"action {action} was lost: {why}"))

    def _stop(self, attempt: Attempt) -> None:
        self._stopping.add(attempt)
        if attempt in self._waiting:
            self._waiting.remove(attempt)
            for number in range(attempt.pods):
                attempt.returned(number, False, None)
        for pod in self._running.values():
            if pod.attempt is attempt:
                # The next poll tries again, or finds that the client has closed.
                with suppress(Exception):
                    self._request_stop(pod)

    def _request_stop(self, pod: _Pod) -> None:
        last = pod.stop_request
        if last is None or (last.done() and (last.cancelled() or last.exception() or not last.result())):
            pod.stop_request = self._in_background(_ask_to_stop(self._client, pod.worker, pod.key))

    def _in_background(self, coroutine: Coroutine[Any, Any, Any]) -> cf.Future[Any]:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)
        except Exception:
            coroutine.close()
            raise

    def _give_up(self, error: Exception) -> None:
        """End every attempt, since the cluster cannot be reached."""
        why = f"the Dask cluster cannot be reached ({error}). Keep it up until the Executor has shut down."
        for pod in list(self._running.values()):
            self._lose(pod, why)
        while self._waiting:
            attempt = self._waiting.popleft()
            attempt.refused(cf.BrokenExecutor(f"action {quote(attempt.placement.action)} cannot run: {why}"))

    def _warn_if_short(self, attempt: Attempt) -> None:
        """Say once on standard error that an attempt waits for workers to join, if that goes on for long."""
        threads = sum(self._threads.values())
        if threads >= attempt.pods:
            self._warn_at = None
        elif self._warn_at is None:
            self._warn_at = time.monotonic() + _PATIENCE_S
        elif time.monotonic() >= self._warn_at:
            self._warn_at = float("inf")
            print(
                f"vecsched: action {quote(attempt.placement.action)} waits for Dask workers: the cluster has "
                f"{threads} threads, and it needs {attempt.pods}. Start more workers, or cancel it.",
                file=sys.stderr,
            )


async def _fetch(future: Any) -> tuple[bytes, BaseException | None]:
    """Return a task's result or its exception. Raising a `SystemExit` here would end the client's loop."""
    try:
        return await future, None
    except BaseException as error:
        if future.status != "error" and not isinstance(error, Exception):
            raise
        return b"", error


def _unwrap(result: bytes, error: BaseException | None) -> bytes:
    if error is not None:
        raise error
    return result


async def _ask_to_stop(client: Any, worker: str, key: str) -> bool:
    answers = await client.run(_stop_on_worker, key, workers=[worker], on_error="ignore")
    return answers.get(worker) is True
