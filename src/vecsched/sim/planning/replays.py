"""Runs batches of replays, in other processes when that pays.

The processes are new interpreters that import only vecsched. Those of `multiprocessing` would either run the
caller's script again, which fails unless it has a `__main__` guard, or fork a program that may have threads.
"""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Final, Self, TypeVar

from vecsched.model.errors import VecschedError
from vecsched.sim.planning.outcome import Measurement, Outcome
from vecsched.sim.replay.scenario import Scenario

_Key = TypeVar("_Key")

# Starting a process takes about this long, so a search that ends sooner is faster without any.
_ALONE_FOR_SECONDS: Final = 0.5
# Each process holds the log in memory, and few batches have more replays than this.
_DEFAULT_MOST_PROCESSES: Final = 8


class Replays:
    """A context manager, at whose end no process is left.

    `progress` is told what share of the `expected` replays is done. A search may revise `expected`.
    """

    def __init__(self, processes: int | None, progress: Callable[[float], None] | None) -> None:
        self.done = 0
        self.expected = 1
        self._most = processes or min(os.cpu_count() or 1, _DEFAULT_MOST_PROCESSES)
        self._alone_until = time.monotonic() + (0 if processes else _ALONE_FOR_SECONDS)
        self._progress = progress
        self._share = 0.0
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_workers()

    def run(
        self, measurement: Measurement, scenarios: Mapping[_Key, Scenario]
    ) -> Iterator[tuple[_Key, Outcome]]:
        """Yield each scenario's key and outcome as its replay ends, which is in no fixed order."""
        self.expected = max(self.expected, self.done + len(scenarios))
        waiting = deque(scenarios.items())
        while waiting and (len(waiting) == 1 or self._most == 1 or time.monotonic() < self._alone_until):
            key, scenario = waiting.popleft()
            yield key, measurement(scenario, lambda started: self._report(started / len(measurement.trace)))
            self._count()
        try:
            yield from self._in_parallel(measurement, waiting)
        except BaseException:
            # The replays that are under way would otherwise be taken for those of the next batch.
            self._stop_workers()
            raise

    def _in_parallel(
        self, measurement: Measurement, waiting: deque[tuple[_Key, Scenario]]
    ) -> Iterator[tuple[_Key, Outcome]]:
        while len(self._workers) < min(self._most, len(waiting)):
            self._workers.append(_Worker())
        idle = list(self._workers)
        busy: dict[object, tuple[_Worker, _Key]] = {}
        while waiting or busy:
            while waiting and idle:
                worker, (key, scenario) = idle.pop(), waiting.popleft()
                worker.send(measurement, scenario)
                busy[worker.connection] = worker, key
            for connection in wait([worker.connection for worker, _ in busy.values()]):
                worker, key = busy.pop(connection)
                idle.append(worker)
                yield key, worker.receive()
                self._count()

    def _count(self) -> None:
        self.done += 1
        self._report(0)

    def _report(self, part_of_next: float) -> None:
        self._share = max(self._share, min((self.done + part_of_next) / self.expected, 1))
        if self._progress is not None:
            self._progress(self._share)

    def _stop_workers(self) -> None:
        while self._workers:
            self._workers.pop().stop()


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._measurement: Measurement | None = None
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                # Outside the terminal's process group, it does not get the search's Ctrl-C.
                start_new_session=True,
            )

    def send(self, measurement: Measurement, scenario: Scenario) -> None:
        # If the process has died, `receive` says so.
        with suppress(ConnectionError):
            self.connection.send((None if measurement is self._measurement else measurement, scenario))
        self._measurement = measurement

    def receive(self) -> Outcome:
        try:
            answer: Outcome | VecschedError = self.connection.recv()
        except (EOFError, OSError):
            raise VecschedError(
                f"the process of a replay ended with the status {self._process.wait()}.\n"
                "If the machine ran out of memory, use fewer at once (--processes)."
            ) from None
        if isinstance(answer, VecschedError):
            raise answer
        return answer

    def stop(self) -> None:
        with self.connection, self._process:
            self._process.kill()


def serve(descriptor: int) -> None:
    """Replay what the search sends. This is the whole life of a worker process."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    measurement: Measurement
    with suppress(EOFError, OSError):
        while True:
            new, scenario = connection.recv()
            if new is not None:
                measurement = new
            try:
                connection.send(measurement(scenario))
            except VecschedError as error:
                connection.send(error)


def _exit_with_parent() -> None:
    # Nothing is written to standard input. It closes when the parent ends, even if that is killed.
    os.read(0, 1)
    os._exit(0)
