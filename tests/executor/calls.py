"""Functions for the backends to run, which show through files what really runs."""

import fcntl
import os
import signal
import time
from contextlib import contextmanager

from vecsched import current

GPUS = 2
# This only ends a test that has already failed.
PATIENCE_S = 30


def until(condition):
    end = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.005)


@contextmanager
def gpu(folder, name):
    """Hold one of the GPUs, or record that none was free. The system frees a killed process's lock."""
    for index in range(GPUS):
        with open(folder / f"gpu{index}", "w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            (folder / f"{name}.started.{current().placement.attempt}").touch()
            yield
            return
    (folder / "overshoot").touch()
    raise AssertionError("more calls run than there are GPUs")


def quick(folder, name):
    with gpu(folder, name):
        return name


def slow_to_stop(folder, name):
    """On the first attempt, wait to be stopped, and then hold the GPU until the test lets go."""
    with gpu(folder, name):
        if current().placement.attempt == 1:
            assert current().stopping.wait(PATIENCE_S)
            (folder / f"{name}.stopping").touch()
            until((folder / "go").exists)
        return current().placement.attempt


def gated(folder, name):
    with gpu(folder, name):
        until((folder / "go").exists)
        return name


def dies(folder, name, times=1):
    with gpu(folder, name):
        with open(folder / f"{name}.runs", "a") as runs:
            runs.write(str(current().placement.attempt))
        if current().placement.attempt <= times:
            os.kill(os.getpid(), signal.SIGKILL)
        return current().placement.attempt


def fails(times):
    if (attempt := current().placement.attempt) <= times:
        raise ValueError(f"attempt {attempt}")
    return attempt


def meets(folder, name):
    """Return only when both pods of the gang run."""
    placement, pod, _ = current()
    (folder / f"{name}.{pod}").touch()
    until((folder / f"{name}.{1 - pod}").exists)
    return placement.cluster, pod


def second_pod_fails():
    if current().pod == 1:
        raise ValueError("pod 1")
    assert current().stopping.wait(PATIENCE_S)


class NeedsTwoArguments(Exception):
    def __init__(self, first, second):
        super().__init__(first)


def raises_what_cannot_be_unpickled():
    raise NeedsTwoArguments(1, 2)
