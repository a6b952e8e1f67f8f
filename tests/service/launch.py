"""Starts vecsched commands as separate processes, without paying for their imports each time.

A command is forked from multiprocessing's fork server, which has imported the command line, the client,
the worker and the service. It then takes its own arguments, environment, folder and standard streams.

A fork cannot undo what the interpreter read as it started. So a command gets a fresh interpreter if one is
named, or if its environment differs from the test run's in one of the `START_UP_VARIABLES`.
All forks of one test process share a seed for the hashes of strings.
"""

import gc
import multiprocessing
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import connection, reduction
from pathlib import Path

import vecsched.cli

# These are prefixes of names.
START_UP_VARIABLES = ("PYTHON", "LC_", "LANG", "LD_", "TZ")

_PRELOADED = [
    *(module.name for module in pkgutil.iter_modules(vecsched.cli.__path__, "vecsched.cli.")),
    "vecsched.client._client",
    "vecsched.service.gateway.process",
    "vecsched.service.server",
    "vecsched.worker.cluster_agent",
    "vecsched.worker.kubernetes.executor",
    "vecsched.worker.process",
    # These are imported only as a command first connects, serves or logs.
    "anyio._backends._asyncio",
    "httpcore",
    "litestar.plugins.pydantic",
    "structlog",
]
_CONTEXT = multiprocessing.get_context("forkserver")
_TESTS = Path(__file__).resolve().parents[1]
# The import path without what pytest added to it.
_IMPORT_PATH = [entry for entry in sys.path if Path(entry).resolve() not in (_TESTS, _TESTS.parent)]
# An exit code can be read only once, and starting a process polls all the others.
_POLLING = threading.Lock()


def _start_up_settings(env):
    return {name: value for name, value in env.items() if name.startswith(START_UP_VARIABLES)}


_SETTINGS = _start_up_settings(os.environ)


def start(arguments, *, env, cwd, stdout, stderr, python=None):
    """Start `vecsched` with no input, writing to two open files. Return a `Popen` or a `Fork`."""
    arguments = list(map(str, arguments))
    env = {name: os.fspath(value) for name, value in env.items()}
    # The first fork starts the fork server, which takes this process's environment as it is then.
    if python is None and _start_up_settings(env) == _start_up_settings(os.environ) == _SETTINGS:
        return Fork(arguments, env, cwd, stdout, stderr)
    command = [python or sys.executable, "-m", "vecsched", *arguments]
    return subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)


def run(arguments, *, env, cwd, timeout, python=None):
    """Run `vecsched` to its end, and return a `CompletedProcess` with what it wrote to two pipes."""
    (out_read, out_write), (err_read, err_write) = os.pipe(), os.pipe()
    with open(out_read, encoding="utf-8") as out, open(err_read, encoding="utf-8") as err:
        with open(out_write, "wb") as stdout, open(err_write, "wb") as stderr:
            process = start(arguments, env=env, cwd=cwd, stdout=stdout, stderr=stderr, python=python)
        with ThreadPoolExecutor(2) as readers:
            texts = [readers.submit(stream.read) for stream in (out, err)]
            try:
                process.wait(timeout)
            finally:
                process.kill()
                process.wait()
    return subprocess.CompletedProcess(process.args, process.returncode, *(text.result() for text in texts))


class Fork:
    """A forked command, with the members of `subprocess.Popen` that signal it and wait for it."""

    def __init__(self, arguments, env, cwd, stdout, stderr):
        self.args = ["vecsched", *arguments]
        _CONTEXT.set_forkserver_preload(_PRELOADED)
        with open(os.devnull, "rb") as stdin, _POLLING:
            streams = [_Descriptor(file.fileno()) for file in (stdin, stdout, stderr)]
            setting = (arguments, env, os.fspath(cwd), streams, _IMPORT_PATH)
            self._process = _CONTEXT.Process(target=_become_command, args=setting, daemon=True)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _POLLING:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if not connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class _Descriptor:
    """A file descriptor that is sent along with a new process's arguments."""

    def __init__(self, number):
        self.number = number

    def __reduce__(self):
        return _receive_descriptor, (reduction.DupFd(self.number),)


def _receive_descriptor(duplicate):
    return duplicate.detach()


def _become_command(arguments, env, cwd, streams, import_path):
    """In the forked process, do what `python -m vecsched` does."""
    # A collection would touch every imported object, and so copy the pages shared with the fork server.
    gc.freeze()
    for number, received in enumerate(streams):
        os.dup2(received, number)
        os.close(received)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, errors=sys.stderr.errors, closefd=False)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.path[:] = [os.getcwd(), *import_path]
    sys.argv[1:] = arguments
    runpy.run_module("vecsched", run_name="__main__", alter_sys=True)
