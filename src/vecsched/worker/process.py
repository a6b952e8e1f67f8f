"""The `process` executor: each pod is a command on this machine, in a process group or a container."""

import asyncio
import errno
import json
import logging
import os
import random
import secrets
import signal
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

import attrs

from vecsched._boottime import CLOCK
from vecsched._log import log
from vecsched.model import InvalidInput
from vecsched.worker import kinds, machine, supervisor
from vecsched.worker.containers import KILLED_EXIT_CODE, READY, Container, ContainerRuntime
from vecsched.worker.executor import Events, Options
from vecsched.worker.protocol import OUTCOME_SEVERITY, AssignedPod, NodeAssignment
from vecsched.worker.replicas import RunningReplica
from vecsched.worker.supervisor import Launch

_SECRETS: Final = ("VECSCHED_TOKEN", "VECSCHED_DB", "PGPASSWORD")
_MACHINE_FAULTS: Final = (errno.ENOMEM, errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.EIO)
# The share of a lease, at its end, between SIGTERM and SIGKILL.
_WARNING: Final = 1 / 12
# Below the ports that the kernel hands out, so that none is taken before the gang binds it.
_PORTS: Final = range(20_000, 30_000)


@attrs.define
class _Part:
    key: str
    port: int | None
    ranks: dict[str, int]  # of the pods that have not ended, by id
    unstarted: int
    devices: list[str]
    grace: float
    is_gang: bool
    result: tuple[str, int | None, str | None] = ("succeeded", 0, None)
    has_container: bool = False
    is_stopped: bool = False
    replica: RunningReplica | None = None  # that it is
    inside: RunningReplica | None = None  # that it is an action in


class ProcessExecutor:
    def __init__(self, options: Options, events: Events) -> None:
        if options.namespace or options.start_timeout is not None or options.tolerate:
            raise InvalidInput(
                "--namespace, --start-timeout and --tolerate are for Kubernetes. Give --executor kubernetes."
            )
        self.resources, self._free = machine.detect(options.resources)
        self.slots = options.slots or max(16, 8 * (self.resources.cpu_milli or 0) // 1000)
        self.kinds = [kinds.COMMAND, kinds.ENVIRONMENT]
        self._runtime: ContainerRuntime | None = None
        if options.container_runtime is not None:
            self._runtime = ContainerRuntime(options.container_runtime, self.resources.memory_bytes)
            self._runtime.check()
            self.kinds += [kinds.IMAGE, kinds.ENVIRONMENT_IMAGE]
        self._removals: dict[str, list[str]] = {}  # the command that removes a pod's container or folder
        self._events = events
        self._parts: dict[str, _Part] = {}
        self._by_pod: dict[str, _Part] = {}
        self._lease: dict[str, float] | None = None
        self._supervisor: asyncio.subprocess.Process
        self._reader: asyncio.Task[None]
        self._is_closing = False

    async def open(self) -> None:
        await self._start_supervisor()
        self._reader = asyncio.create_task(self._read())

    async def close(self) -> None:
        self._is_closing = True
        assert self._supervisor.stdin is not None
        self._supervisor.stdin.close()
        await self._reader

    def renew(self, seconds: float, since: float) -> None:
        self._lease = {"warn_at": since + seconds * (1 - _WARNING), "dead_at": since + seconds}
        self._send(self._lease)

    def start(self, assignment: NodeAssignment) -> None:
        key, pods = assignment["key"], assignment["pods"]
        if refusal := self._refusal(assignment):
            self._events.ended(key, refusal[0], None, refusal[1])
            return
        is_gang = assignment["pod_count"] > 1
        port = assignment["port"] or (self._free_port() if is_gang else None)
        part = self._parts[key] = _Part(key, port, {}, len(pods), [], assignment["grace"], is_gang)
        part.inside = self._replica_of(assignment)
        part.has_container = (part.inside.assignment if part.inside else assignment)["image"] is not None
        for pod in pods:
            id, count = secrets.token_hex(8), 0 if part.inside else pod["gpus"]
            devices, self._free = self._free[:count], self._free[count:]
            part.ranks[id], self._by_pod[id] = pod["rank"], part
            part.devices += devices
            if part.inside is not None:
                self._start_in_replica(id, assignment, part.inside)
            elif "replica" in assignment:
                part.replica = RunningReplica(id, assignment, devices)
                self._start_replica(part.replica)
            else:
                self._start_pod(id, assignment, pod, port, devices)

    def stop(self, key: str, grace: float) -> None:
        if (part := self._parts.get(key)) is None:
            return
        part.is_stopped = True
        for id in list(part.ranks):
            if part.inside is not None and id in part.inside.waiting:
                self._end(id, "stopped", None, None)
            else:
                self._send({"pod": id, "grace": grace})

    def _start_pod(
        self, id: str, assignment: NodeAssignment, pod: AssignedPod, port: int | None, devices: list[str]
    ) -> None:
        env = {**_variables(assignment, pod, port), **assignment["env"]}
        if self._runtime is not None and assignment["image"] is not None:
            self._start_container(id, self._runtime.container(id, assignment, pod, env, devices))
        else:
            self._send(_process(id, assignment["command"] or [], env, assignment["cwd"], devices))

    def _start_container(self, id: str, container: Container) -> None:
        self._removals[id] = container.remove
        self._send({**_runtime_client(id, container.run, container.env_file), "remove": container.remove})

    def _start_replica(self, replica: RunningReplica) -> None:
        id, assignment = replica.id, replica.assignment
        env = {**_variables(assignment, assignment["pods"][0], None), **replica.env}
        if self._runtime is not None and assignment["image"] is not None:
            self._start_container(id, self._runtime.replica(replica, env))
            return
        # Having no command is the same as having a set-up script that does nothing.
        command = assignment["command"] or ["/bin/sh", "-c", ":"]
        launch = _process(id, command, env, replica.working_directory(), replica.devices)
        launch["folder"] = replica.folder, self._removals.setdefault(id, replica.folder_removal())
        self._send(launch)

    def _start_in_replica(self, id: str, action: NodeAssignment, replica: RunningReplica) -> None:
        pod: AssignedPod = {**action["pods"][0], "gpus": len(replica.devices)}
        env = {**_variables(action, pod, None), **replica.env, **action["env"]}
        if self._runtime is not None and replica.assignment["image"] is not None:
            run, env_file, signal_command = self._runtime.exec(id, action, env, replica)
            launch = _runtime_client(id, run, env_file)
            launch["signal"] = signal_command
        else:
            cwd = replica.working_directory(action["cwd"])
            launch = _process(id, action["command"] or [], env, cwd, replica.devices)
        launch["replica"] = replica.id
        if replica.is_ready:
            self._send(launch)
        else:
            replica.waiting[id] = launch

    def _replica_of(self, action: NodeAssignment) -> RunningReplica | None:
        part = self._parts.get(action["in_replica"]) if "in_replica" in action else None
        return part.replica if part is not None else None

    def _refusal(self, assignment: NodeAssignment) -> tuple[str, str] | None:
        if assignment["workload"] is not None:
            return "failed", "the process executor runs commands, and no workload"
        if "in_replica" in assignment:
            if (replica := self._replica_of(assignment)) is None:
                return "lost", "its replica has ended, or was never on this worker"
            return ("failed", reason) if (reason := replica.refusal(assignment)) else None
        if "replica" in assignment and assignment["pod_count"] > 1:
            return "failed", "a replica on a process worker must be one pod"
        if assignment["image"] is not None:
            if self._runtime is None:
                return "failed", "this worker runs no image: start it with --container-runtime"
            if any("cpu_milli" not in pod for pod in assignment["pods"]):
                return "failed", "the server is too old to send a container's limits: upgrade it"
        if len(assignment["pods"]) > self.slots:
            return (
                "failed",
                f"{len(assignment['pods']):,} pods on one node are above the worker's {self.slots:,} slots",
            )
        if sum(pod["gpus"] for pod in assignment["pods"]) > len(self._free):
            return "lost", "the node's GPUs are still held by other processes"
        return None

    def _free_port(self) -> int:
        taken = {part.port for part in self._parts.values()}
        for port in random.sample(_PORTS, 100):
            with socket.socket() as probe, suppress(OSError):
                probe.bind(("", port))
                if port not in taken:
                    break
        return port

    async def _start_supervisor(self) -> None:
        self._supervisor = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", supervisor.__file__, str(CLOCK)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=_inherited(),
            start_new_session=True,
            limit=2**22,
        )

    def _send(self, command: Mapping[str, object]) -> None:
        assert self._supervisor.stdin is not None
        if not self._supervisor.stdin.is_closing():
            self._supervisor.stdin.write(json.dumps(command).encode() + b"\n")

    async def _read(self) -> None:
        while True:
            await self._read_events()
            await self._supervisor.wait()
            if self._is_closing:
                return
            # Alerts may match this event, so it keeps the supervisor's earlier name.
            log("keeper_died", logging.ERROR, code=self._supervisor.returncode)
            while self._kill_orphans():
                await asyncio.sleep(0.05)
            await self._remove_leftovers()
            await self._start_supervisor()
            if self._is_closing and self._supervisor.stdin is not None:
                self._supervisor.stdin.close()
            elif self._lease is not None:
                self._send(self._lease)
            # An action is newer than its replica, and must end before it.
            for id in reversed(list(self._by_pod)):
                self._end(id, "lost", None, "the worker's supervisor process died")

    async def _read_events(self) -> None:
        """Take the supervisor's events until it ends."""
        stream = self._supervisor.stdout
        assert stream is not None
        with suppress(asyncio.IncompleteReadError):
            while True:
                event = json.loads(await stream.readuntil())
                if "size" in event:
                    event["text"] = (await stream.readexactly(event["size"])).decode()
                self._take(event)

    def _kill_orphans(self) -> bool:
        """Kill the pods that a dead supervisor left. Return False if there were none."""
        marked = [pid for pid in supervisor.processes() if supervisor.pod_id_of(pid) in self._by_pod]
        for pid in marked:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return bool(marked)

    async def _remove_leftovers(self) -> None:
        """Remove a dead supervisor's containers and folders. Its own removers cannot be waited for."""
        removers = [supervisor.Remover(command, _inherited()) for command in self._removals.values()]
        while removers := [each for each in removers if not each.remove()]:
            await asyncio.sleep(0.05)

    def _take(self, event: dict[str, Any]) -> None:
        if (part := self._by_pod.get(id := event["pod"])) is None:
            return  # an action that was sent as its replica ended, and has ended with it
        is_starting = part.replica is not None and not part.replica.is_ready
        if "text" in event:
            if is_starting and READY in event["text"]:
                event["text"] = event["text"].replace(READY, "", 1)
                self._replica_is_ready(part)
            self._events.output(part.key, part.ranks[id], event["text"])
        elif "started" in event:
            part.unstarted -= 1
            if not part.unstarted and not is_starting:
                self._events.started(part.key, part.port)
        elif event.get("cause") != "replica":
            self._end(id, *self._result(part, event))
        elif part.is_stopped:
            # Otherwise it is reported when its replica has ended, with the replica's reason.
            self._end(id, "stopped", None, None)

    def _replica_is_ready(self, part: _Part) -> None:
        assert part.replica is not None
        part.replica.is_ready = True
        self._events.started(part.key, None)
        for launch in part.replica.waiting.values():
            self._send(launch)
        part.replica.waiting.clear()

    def _result(self, part: _Part, event: dict[str, Any]) -> tuple[str, int | None, str | None]:
        outcome, code, reason = _classify(event)
        if part.replica is not None and outcome == "succeeded":
            return "lost", None, "its container was stopped from outside"
        if self._runtime is not None and part.has_container and outcome == "failed":
            if explanation := self._runtime.explain(event.get("code")):
                reason = explanation
            elif part.replica is not None and not part.replica.is_ready:
                reason = f"{reason}: see the log. A replica's image needs /bin/sh, grep, mkdir, rm and sleep"
        return outcome, code, reason

    def _end(self, id: str, outcome: str, code: int | None, reason: str | None) -> None:
        part = self._by_pod.pop(id)
        rank = part.ranks.pop(id)
        self._removals.pop(id, None)
        if part.inside is not None:
            part.inside.waiting.pop(id, None)
        if part.replica is not None:
            self._end_actions(part.replica, "was stopped" if outcome == "stopped" else f"ended: {reason}")
        if _severity(outcome, code) > _severity(*part.result[:2]):
            part.result = outcome, code, f"pod {rank}: {reason}" if reason and part.is_gang else reason
            self.stop(part.key, part.grace)
        if not part.ranks:
            del self._parts[part.key]
            self._free = sorted([*self._free, *part.devices], key=lambda name: (len(name), name))
            self._events.ended(part.key, *part.result)

    def _end_actions(self, replica: RunningReplica, why: str) -> None:
        """Report the actions that a replica's end has cut short. The supervisor has ended them already."""
        for id, part in list(self._by_pod.items()):
            if part.inside is replica:
                if part.is_stopped:
                    self._end(id, "stopped", None, None)
                else:
                    self._end(id, "lost", None, f"{replica.title} {why}")


def _severity(outcome: str, code: int | None) -> tuple[int, bool]:
    """A pod that is killed for its memory makes the rest of its gang fail, and may be seen to end last."""
    return OUTCOME_SEVERITY.index(outcome), outcome == "failed" and code == KILLED_EXIT_CODE


def _process(id: str, command: list[str], env: dict[str, str], cwd: str | None, devices: list[str]) -> Launch:
    env = {**_inherited(), **env, "CUDA_VISIBLE_DEVICES": ",".join(devices)}
    return {"pod": id, "command": command, "env": env, "cwd": cwd}


def _runtime_client(id: str, command: list[str], env_file: str) -> Launch:
    return {"pod": id, "command": command, "env": _inherited(), "cwd": None, "stdin": env_file}


def _classify(event: dict[str, Any]) -> tuple[str, int | None, str | None]:
    """Return the outcome, exit code and reason of a pod's end. Codes are as a shell would give them."""
    if "error" in event:
        reason = f"cannot start: {event['error']}"
        if event["errno"] in _MACHINE_FAULTS:
            return "lost", None, reason
        return "failed", 127 if event["errno"] == errno.ENOENT else 126, reason
    if event["cause"] == "lease":
        return "lost", None, "the worker could not renew its lease"
    if event["cause"] == "unreachable":
        return "lost", None, "the container runtime could no longer run commands in its container"
    code = event["code"] if event["code"] >= 0 else 128 - event["code"]
    if event["cause"] == "stop":
        # Whatever its code: a job that saves a checkpoint and exits with 0 has not finished.
        return "stopped", code, None
    if event["code"] < 0:
        return "failed", code, f"killed by signal {-event['code']} ({signal.strsignal(-event['code'])})"
    return ("failed", code, f"exit code {code}") if code else ("succeeded", 0, None)


def _inherited() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _SECRETS}


def _variables(assignment: NodeAssignment, pod: AssignedPod, port: int | None) -> dict[str, str]:
    rank, count = pod["rank"], assignment["pod_count"]
    variables = {
        "VECSCHED_ACTION": assignment["action"],
        "VECSCHED_ATTEMPT": assignment["attempt"],
        "VECSCHED_POD": rank,
        "VECSCHED_PODS": count,
        "VECSCHED_POD_SET": pod["pod_set"] or "",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as nvidia-smi numbers them
        "PYTHONUNBUFFERED": 1,
        "PET_NPROC_PER_NODE": pod["gpus"] or 1,  # how many processes torchrun starts
    }
    if count > 1:
        meeting = {
            "MASTER_ADDR": assignment["address"],
            "MASTER_PORT": port,
            "NNODES": count,
            "NODE_RANK": rank,
        }
        # torchrun reads each of its options from PET_*; a bare script reads the others.
        variables |= meeting | {f"PET_{name}": value for name, value in meeting.items()}
        variables |= {"WORLD_SIZE": count, "RANK": rank, "LOCAL_RANK": 0}
    return {name: str(value) for name, value in variables.items()}
