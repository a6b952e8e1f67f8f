"""The supervisor: a small process that is the parent of a worker's pods, and kills them when it must.

It is apart from the agent so that the lease holds even if the agent is stalled, and it runs as a script on
the standard library alone. It reads commands and writes events as lines of JSON. An event with a `size` is
followed by that many bytes of a pod's output, as UTF-8. Pods die when the lease runs out, when the agent's
pipe closes and, on Linux, when the supervisor itself dies.

A container is not in its pod's process group, which holds only the runtime's client. It has a `Remover`.

A replica of a warm environment is a pod that other pods, its actions, run in. When it has to end, its actions
are stopped first, and their ends are written before its own.
"""

import codecs
import ctypes
import fcntl
import json
import math
import os
import selectors
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Final, NotRequired, TypedDict

POD_ID_VARIABLE: Final = "VECSCHED_POD_ID"
_PR_SET_CHILD_SUBREAPER: Final = 36
_BACKLOG_BYTES: Final = 2**20
_CHUNK_BYTES: Final = 2**16
_SWEEP_TRIES: Final = 3
# How long the runtime's client has to report the exit code of a container that no longer answers.
_EXIT_REPORT_SECONDS: Final = 10
_REMOVER_SCRIPT: Final = """trap '' HUP INT TERM; read -r _; until eval "$REMOVE"; do sleep 1; done"""


class Launch(TypedDict):
    """Asks for a pod to be started."""

    pod: str
    command: list[str]
    env: dict[str, str]
    cwd: str | None
    stdin: NotRequired[str]
    # The command that removes its container.
    remove: NotRequired[list[str]]
    # For a replica with no container: the folder to make, and the command that removes it.
    folder: NotRequired[tuple[str, list[str]]]
    # For an action in a replica: the replica's pod.
    replica: NotRequired[str]
    # For an action in a replica's container: the command that signals it there, given TERM or KILL.
    signal: NotRequired[list[str]]


def pod_id_of(pid: int) -> str | None:
    """Return the pod that a process's environment says it belongs to."""
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(f"{POD_ID_VARIABLE}=".encode()):
                return entry.partition(b"=")[2].decode(errors="replace")
    return None


def processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if sys.platform == "linux" else []


def _command_line(pid: int) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return file.read()
    return b""


def _children(parent: int) -> list[int]:
    with suppress(OSError), open(f"/proc/{parent}/task/{parent}/children") as file:
        return [int(pid) for pid in file.read().split()]
    found = []
    for pid in processes():
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == parent:
                found.append(pid)
    return found


class Remover:
    """A shell that waits for its input to close, and then runs a command until that succeeds.

    The command removes a container or a folder. The kernel closes the input if the supervisor dies, so that
    goes even when the agent and the supervisor are killed together.
    """

    def __init__(self, command: list[str], env: dict[str, str]) -> None:
        # The command is kept off the shell's command line, so that killing vecsched by name spares it.
        self._env = {**env, "REMOVE": shlex.join(command)}
        self.process = self._spawn()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/bin/sh", "-c", _REMOVER_SCRIPT],
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def remove(self) -> bool:
        """Have the container removed, without waiting for that. Return True once it is gone."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        if self.process.poll():
            with suppress(OSError):
                self.process = self._spawn()
        return self.process.returncode == 0


class Pod:
    def __init__(self, launch: Launch, replica: "Pod | None") -> None:
        self.id, self.replica = launch["pod"], replica
        self.actions: set[Pod] = set()  # that run in it
        self.remover: Remover | None = None
        self.folder_remover: Remover | None = None
        self.code: int | None = None
        self.cause: str | None = None  # of its being stopped while it ran: stop, lease or replica
        self.kill_at = math.inf
        self.strays: set[int] = set()  # descendants that left its group, killed and not yet reaped
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.is_unreachable = False  # whether commands can no longer be run in its container
        self._has_group, self._is_warned = True, False
        self._signal_command = launch.get("signal")
        self._signallers: list[subprocess.Popen[bytes]] = []
        self._sweeps = 0
        self.output = self.lifeline = writer = tether = -1
        try:
            self.output, writer = os.pipe()
            tether, self.lifeline = os.pipe()
            self.remover = Remover(launch["remove"], launch["env"]) if "remove" in launch else None
            with ExitStack() as files, ExitStack() as undo:
                if "folder" in launch:
                    folder, removal = launch["folder"]
                    self.folder_remover = Remover(removal, dict(os.environ))
                    os.mkdir(folder, 0o700)
                    undo.callback(os.rmdir, folder)
                source = subprocess.DEVNULL
                if "stdin" in launch:
                    file = files.enter_context(tempfile.TemporaryFile())
                    file.write(os.fsencode(launch["stdin"]))
                    file.seek(0)
                    source = file.fileno()
                self.process = subprocess.Popen(
                    launch["command"],
                    env={**launch["env"], POD_ID_VARIABLE: self.id},
                    cwd=launch["cwd"],
                    stdin=source,
                    stdout=writer,
                    stderr=writer,
                    pass_fds=[tether],
                    start_new_session=True,
                )
                undo.pop_all()
            os.set_blocking(self.output, False)
            if sys.platform == "linux":
                # When the lifeline closes, the kernel sends the tether's owner its I/O signal.
                fcntl.fcntl(tether, fcntl.F_SETOWN, -self.process.pid)
                fcntl.fcntl(tether, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(tether, fcntl.F_SETFL, os.O_ASYNC)
        except (OSError, ValueError):
            self.close()
            raise
        finally:
            _close(writer, tether)

    @property
    def is_running(self) -> bool:
        """A replica lasts, with whatever its command left running, after that has exited with 0."""
        return self.code is None or (self.code == 0 and self.folder_remover is not None)

    @property
    def is_ending(self) -> bool:
        return self.kill_at < math.inf

    def helpers(self) -> Iterator["subprocess.Popen[bytes]"]:
        """Yield the processes that were started to signal it or to clean up after it."""
        yield from (each.process for each in (self.remover, self.folder_remover) if each)
        yield from self._signallers

    def signal(self, number: int) -> bool:
        """Signal the pod's process group, and tell whether that has members."""
        try:
            # Once the group has been empty, its number may be another's.
            if self._has_group:
                os.killpg(self.process.pid, number)
        except (ProcessLookupError, PermissionError):
            self._has_group = self.code is None
            return False
        return self._has_group

    def stop(self, cause: str, kill_at: float) -> None:
        if self.is_running and self.cause is None:
            self.cause = cause
        self.kill_at = min(self.kill_at, kill_at)

    def warn(self) -> None:
        """Send SIGTERM, once, to a pod that was stopped. A replica serves its actions until they end."""
        if self.cause is not None and not self._is_warned and not self.actions:
            self._is_warned = True
            if self._signal_command is None:
                self.signal(signal.SIGTERM)
            else:
                self._signal_in_container("TERM")

    def sweep(self, now: float) -> bool:
        """Kill what an action has in its replica's container, without waiting. Return True once it is gone.

        If that cannot be done, the container has died or cannot be controlled, and the replica must end.
        """
        if self._signal_command is None:
            return True
        assert self.replica is not None and self.replica.remover is not None
        if self.replica.remover.process.returncode == 0:
            return True
        if self._sweeps and self._signallers:
            if (code := self._signallers[-1].returncode) is None:
                return False
            if code == 0:
                return True
        if self._sweeps < _SWEEP_TRIES and self.replica.code is None:
            self._sweeps += 1
            self.close_signallers()
            self._signal_in_container("KILL")
        else:
            self.replica.is_unreachable = True
            self.replica.kill_at = min(self.replica.kill_at, now + _EXIT_REPORT_SECONDS)
        return False

    def _signal_in_container(self, name: str) -> None:
        assert self._signal_command is not None
        null = subprocess.DEVNULL
        with suppress(OSError):
            command = [*self._signal_command, name]
            self._signallers.append(subprocess.Popen(command, stdin=null, stdout=null, stderr=null))

    def close_signallers(self) -> None:
        while self._signallers:
            process = self._signallers.pop()
            process.kill()
            process.wait()

    def final_cause(self) -> str | None:
        """Return what ended it, or None if its own exit code says that."""
        if self.cause is not None or not self.code:
            return self.cause
        if self.replica is not None and self.replica.is_ending and self.replica.cause is None:
            # An action that fails along with its replica is not at fault.
            return "replica"
        return "unreachable" if self.is_unreachable and self.code < 0 else None

    def close(self) -> None:
        _close(self.output, self.lifeline)
        self.close_signallers()
        for remover in filter(None, (self.remover, self.folder_remover)):
            remover.remove()


class Supervisor:
    def __init__(self, clock: int) -> None:
        self._clock = clock
        self._pods: dict[str, Pod] = {}
        self._warn_at = self._dead_at = -math.inf
        self._is_closing = False
        self._input, self._output = bytearray(), bytearray()
        self._selector = selectors.PollSelector()

    def run(self) -> None:
        wakeup, alarm = os.pipe()
        for descriptor in (alarm, 1):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        # Handled rather than ignored, which pods would inherit. The agent says when to stop.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._selector.register(wakeup, selectors.EVENT_READ)
        while self._pods or not self._is_closing:
            self._watch(0, selectors.EVENT_READ, None, not self._is_closing)
            self._watch(1, selectors.EVENT_WRITE, None, bool(self._output))
            for key, _ in self._selector.select(self._timeout()):
                if key.fd == 0:
                    self._read_commands()
                elif key.fd == wakeup:
                    os.read(wakeup, _CHUNK_BYTES)
                elif key.data is not None:
                    self._relay(key.data)
            self._reap()
            self._enforce()
            self._flush()

    def _now(self) -> float:
        return time.clock_gettime(self._clock)

    def _timeout(self) -> float | None:
        if not self._pods:
            return None
        if any(pod.is_ending for pod in self._pods.values()):
            return 0.01
        # Short, since the time that a machine is suspended does not count towards a timeout.
        return min(max(self._warn_at - self._now(), 0), 0.25)

    def _watch(self, descriptor: int, event: int, pod: Pod | None, wanted: bool) -> None:
        if wanted and descriptor not in self._selector.get_map():
            self._selector.register(descriptor, event, pod)
        elif not wanted and descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)

    def _emit(self, **event: object) -> None:
        self._output += json.dumps(event).encode() + b"\n"

    def _flush(self) -> None:
        try:
            del self._output[: os.write(1, self._output) if self._output else 0]
        except BlockingIOError:
            pass
        except OSError:
            self._output.clear()
        # While the agent does not read, pods wait to write.
        for pod in self._pods.values():
            if pod.output >= 0:
                self._watch(pod.output, selectors.EVENT_READ, pod, len(self._output) < _BACKLOG_BYTES)

    def _read_commands(self) -> None:
        if not (data := os.read(0, _CHUNK_BYTES)):
            self._is_closing, self._warn_at, self._dead_at = True, -math.inf, -math.inf
            return
        *lines, self._input = (self._input + data).split(b"\n")
        for command in map(json.loads, lines):
            if "dead_at" in command:
                self._enforce()
                self._warn_at, self._dead_at = command["warn_at"], command["dead_at"]
            elif "command" in command:
                self._start(command)
            elif pod := self._pods.get(command["pod"]):
                pod.stop("stop", self._now() + command["grace"])

    def _start(self, launch: Launch) -> None:
        id, replica = launch["pod"], self._pods.get(launch.get("replica", ""))
        if self._now() >= self._warn_at:
            self._emit(pod=id, code=None, cause="lease")
            return
        if "replica" in launch and (replica is None or replica.is_ending):
            self._emit(pod=id, code=None, cause="replica")
            return
        try:
            self._pods[id] = Pod(launch, replica)
        except (OSError, ValueError) as error:
            name, cause = getattr(error, "filename", None), getattr(error, "strerror", None) or str(error)
            self._emit(
                pod=id, errno=getattr(error, "errno", None), error=f"{name}: {cause}" if name else cause
            )
        else:
            if replica is not None:
                replica.actions.add(self._pods[id])
            self._emit(pod=id, started=True)

    def _relay(self, pod: Pod) -> bool:
        """Pass on some of a pod's output, and tell whether there was any."""
        try:
            data = os.read(pod.output, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if text := pod.decoder.decode(data, final=not data).encode():
            self._emit(pod=pod.id, size=len(text))
            self._output += text
        if not data:
            self._watch(pod.output, selectors.EVENT_READ, pod, False)
            os.close(pod.output)
            pod.output = -1
        return bool(data)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for pod in self._pods.values():
                    pod.strays.discard(ended[0])
                    for process in (pod.process, *pod.helpers()):
                        if process.pid == ended[0] and process.returncode is None:
                            process.returncode = os.waitstatus_to_exitcode(ended[1])
                    pod.code = pod.process.returncode
                    # What it leaves behind has the rest of a stop's grace, or none.
                    if not pod.is_running and pod.cause is None:
                        pod.kill_at = -math.inf

    def _enforce(self) -> None:
        now = self._now()
        for pod in list(self._pods.values()):
            if now >= self._warn_at:
                # Removing a container takes a moment, so that begins half way to the lease's end.
                pod.stop("lease", (self._warn_at + self._dead_at) / 2 if pod.remover else self._dead_at)
            if pod.replica is not None and pod.replica.is_ending:
                pod.stop("replica", pod.replica.kill_at)
            if pod.is_ending:
                if self._wind_down(pod, now):
                    self._finish(pod)
            elif pod.code is not None:
                pod.signal(0)  # to notice when the group of a replica's set-up script is empty

    def _wind_down(self, pod: Pod, now: float) -> bool:
        """Take the next step in ending a pod, without waiting. Return True once nothing of it is left."""
        pod.warn()
        has_members = pod.signal(signal.SIGKILL if now >= pod.kill_at else 0)
        # The runtime's client ends first, or it could start the container after the removal.
        if pod.code is None or has_members or (pod.remover and not pod.remover.remove()):
            return False
        if pod.actions or not pod.sweep(now) or self._kill_strays(pod):
            return False
        return pod.folder_remover is None or pod.folder_remover.remove()

    def _kill_strays(self, pod: Pod) -> bool:
        """Kill the orphans that came from a pod, and tell whether any remain. Their children follow."""
        started = (process for each in self._pods.values() for process in (each.process, *each.helpers()))
        own = {process.pid for process in started if process.returncode is None}
        for pid in set(_children(os.getpid())) - own:
            # If podman is killed while it creates a container, it forgets the container's monitor (conmon)
            # and the monitor's child, which waits to be started. The monitor's arguments name the pod.
            is_monitor = pod.remover is not None and pod.id.encode() in _command_line(pid)
            for child in _children(pid) if is_monitor else ():
                with suppress(OSError):
                    os.kill(child, signal.SIGKILL)
            # One that wiped its environment could be any pod's, so it lasts until the last of them ends.
            if is_monitor or len(self._pods) == 1 or pod_id_of(pid) == pod.id:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    pod.strays.add(pid)
        return bool(pod.strays)

    def _finish(self, pod: Pod) -> None:
        for _ in range(_BACKLOG_BYTES // _CHUNK_BYTES + 1):
            if pod.output < 0 or not self._relay(pod):
                break
        if pod.output >= 0:
            self._watch(pod.output, selectors.EVENT_READ, pod, False)
        pod.close()
        del self._pods[pod.id]
        if pod.replica is not None:
            pod.replica.actions.remove(pod)
        self._emit(pod=pod.id, code=pod.code, cause=pod.final_cause())


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        if descriptor >= 0:
            os.close(descriptor)


if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    Supervisor(int(sys.argv[1])).run()
