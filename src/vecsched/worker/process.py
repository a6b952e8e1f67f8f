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
from contextlib import suppress
from typing import Any, Final

import attrs

from vecsched._boottime import CLOCK
from vecsched._log import log
from vecsched.model import InvalidInput
from vecsched.worker import machine, supervisor
from vecsched.worker.containers import ContainerRuntime
from vecsched.worker.executor import Events, Options
from vecsched.worker.protocol import OUTCOME_SEVERITY, AssignedPod, NodeAssignment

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


class ProcessExecutor:
    def __init__(self, options: Options, events: Events) -> None:
        if options.namespace or options.start_timeout is not None or options.tolerate:
            raise InvalidInput(
                "--namespace, --start-timeout and --tolerate are for Kubernetes. Give --executor kubernetes."
            )
        self.resources, self._free = machine.detect(options.resources)
        self.slots = options.slots or max(16, 8 * (self.resources.cpu_milli or 0) // 1000)
        self._runtime: ContainerRuntime | None = None
        if options.container_runtime is not None:
            self._runtime = ContainerRuntime(options.container_runtime, self.resources.memory_bytes)
            self._runtime.check()
        self._removals: dict[str, list[str]] = {}  # the command that removes each container, by pod id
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
        for pod in pods:
            id, devices, self._free = (
                secrets.token_hex(8),
                self._free[: pod["gpus"]],
                self._free[pod["gpus"] :],
            )
            part.ranks[id], self._by_pod[id] = pod["rank"], part
            part.devices += devices
            env = {**_variables(assignment, pod, port), **assignment["env"]}
            launch: dict[str, Any]
            if self._runtime is not None and assignment["image"] is not None:
                run, env_file, remove = self._runtime.container(id, assignment, pod, env, devices)
                self._removals[id] = remove
                launch = {
                    "command": run,
                    "env": _inherited(),
                    "cwd": None,
                    "stdin": env_file,
                    "remove": remove,
                }
            else:
                env = {**_inherited(), **env, "CUDA_VISIBLE_DEVICES": ",".join(devices)}
                launch = {"command": assignment["command"], "env": env, "cwd": assignment["cwd"]}
            self._send({"pod": id, **launch})

    def stop(self, key: str, grace: float) -> None:
        for id in self._parts[key].ranks if key in self._parts else ():
            self._send({"pod": id, "grace": grace})

    def _refusal(self, assignment: NodeAssignment) -> tuple[str, str] | None:
        if assignment["workload"] is not None:
            return "failed", "the process executor runs commands, and no workload"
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

    def _send(self, command: dict[str, Any]) -> None:
        assert self._supervisor.stdin is not None
        if not self._supervisor.stdin.is_closing():
            self._supervisor.stdin.write(json.dumps(command).encode() + b"\n")

    async def _read(self) -> None:
        while True:
            assert self._supervisor.stdout is not None
            while (line := await self._supervisor.stdout.readline()).endswith(b"\n"):
                self._take(json.loads(line))
            await self._supervisor.wait()
            if self._is_closing:
                return
            # Alerts may match this event, so it keeps the supervisor's earlier name.
            log("keeper_died", logging.ERROR, code=self._supervisor.returncode)
            while self._kill_orphans():
                await asyncio.sleep(0.05)
            await self._remove_containers()
            await self._start_supervisor()
            if self._is_closing and self._supervisor.stdin is not None:
                self._supervisor.stdin.close()
            elif self._lease is not None:
                self._send(self._lease)
            for id in list(self._by_pod):
                self._end(id, "lost", None, "the worker's supervisor process died")

    def _kill_orphans(self) -> bool:
        """Kill the pods that a dead supervisor left. Return False if there were none."""
        marked = [pid for pid in supervisor.processes() if supervisor.pod_id_of(pid) in self._by_pod]
        for pid in marked:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return bool(marked)

    async def _remove_containers(self) -> None:
        """Return when a dead supervisor's containers are gone. Its own removers cannot be waited for."""
        removers = [supervisor.Remover(command, _inherited()) for command in self._removals.values()]
        while removers := [each for each in removers if not each.remove()]:
            await asyncio.sleep(0.05)

    def _take(self, event: dict[str, Any]) -> None:
        part = self._by_pod[id := event["pod"]]
        if "text" in event:
            self._events.output(part.key, part.ranks[id], event["text"])
        elif "started" in event:
            part.unstarted -= 1
            if not part.unstarted:
                self._events.started(part.key, part.port)
        else:
            outcome, code, reason = _classify(event)
            if self._runtime is not None and id in self._removals and outcome == "failed":
                reason = self._runtime.explain(event.get("code")) or reason
            self._end(id, outcome, code, reason)

    def _end(self, id: str, outcome: str, code: int | None, reason: str | None) -> None:
        part = self._by_pod.pop(id)
        rank = part.ranks.pop(id)
        self._removals.pop(id, None)
        if OUTCOME_SEVERITY.index(outcome) > OUTCOME_SEVERITY.index(part.result[0]):
            part.result = outcome, code, f"pod {rank}: {reason}" if reason and part.is_gang else reason
            self.stop(part.key, part.grace)
        if not part.ranks:
            del self._parts[part.key]
            self._free = sorted([*self._free, *part.devices], key=lambda name: (len(name), name))
            self._events.ended(part.key, *part.result)


def _classify(event: dict[str, Any]) -> tuple[str, int | None, str | None]:
    """Return the outcome, exit code and reason of a pod's end. Codes are as a shell would give them."""
    if "error" in event:
        reason = f"cannot start: {event['error']}"
        if event["errno"] in _MACHINE_FAULTS:
            return "lost", None, reason
        return "failed", 127 if event["errno"] == errno.ENOENT else 126, reason
    if event["cause"] == "lease":
        return "lost", None, "the worker could not renew its lease"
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
