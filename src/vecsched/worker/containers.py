"""The podman and docker command lines that run a pod in a container, and that remove the container.

A replica of a warm environment is one container, in which each action is run with `exec`. Neither runtime
passes signals on to such a command, or kills what it leaves behind, so small shell scripts do that.
"""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from vecsched.model import InvalidInput
from vecsched.worker.protocol import AssignedPod, NodeAssignment
from vecsched.worker.replicas import RunningReplica
from vecsched.worker.supervisor import POD_ID_VARIABLE

_CPU_PERIOD_US: Final = 100_000
# The kernel refuses a smaller CPU quota, and docker a smaller memory limit.
_MIN_CPU_QUOTA_US: Final = 1000
_MIN_MEMORY_BYTES: Final = 6 * 2**20
# An env file has no quoting, and its lines are limited to 64 KiB.
_ENV_FILE_LINE: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=[^\r\n]{0,16000}")
_RUNTIME_FAILED: Final = 125
KILLED_EXIT_CODE: Final = 137

# A replica's container writes this character when actions can start in it.
READY: Final = "\x1e"
# Its arguments are the replica's folder, its working directory, and its command if it has one.
_REPLICA_SCRIPT: Final = r"""
(
    PATH=$PATH:/usr/bin:/bin
    for name in grep mkdir rm sleep; do
        [ "$(command -v "$name")" ] || { echo "The image has no $name."; exit 1; }
    done
    mkdir -p -m 700 "$1" "$1.pids"
) && cd "$2" || exit 126
shift 2
trap 'kill "$!"; wait "$!"; exit "$?"' TERM
printf '\036'
if [ "$#" != 0 ]; then (exec "$@") & wait "$!" || exit; fi
PATH=$PATH:/usr/bin:/bin
while :; do sleep 86400 & wait "$!"; done
"""
# Its arguments are the action's pid file, working directory and command. A signal that comes first makes
# the file, so that the command never starts.
_ACTION_SCRIPT: Final = """set -C; echo "$$" > "$1" && cd "$2" || exit 126; shift 2; exec "$@" """
# Its arguments are the action's pid file, a variable that only its processes have, and TERM or KILL.
# `exec` gives each action a process group of its own, and the variable finds what has left that group.
_SIGNAL_SCRIPT: Final = """
PATH=$PATH:/usr/bin:/bin
group=
set -C
true > "$1" || read -r group < "$1"
if [ "$3" = TERM ]; then kill -TERM "-$group"; exit; fi
while :; do
    found=
    [ "$group" ] && kill -KILL "-$group" && found=1
    for file in $(grep -l "$2" /proc/[0-9]*/environ); do
        pid=${file#/proc/}
        kill -KILL "${pid%/*}" && found=1
    done
    [ "$found" ] || break
    sleep 0.02 || sleep 1
done
[ -z "$group" ] || rm -f "$1"
exit 0
"""


class Container(NamedTuple):
    """`run` stays attached to the container, and reads `env_file` from its standard input."""

    run: list[str]
    env_file: str
    remove: list[str]


class Exec(NamedTuple):
    """An action in a replica's container. `signal` takes one more word: TERM, or KILL to end all of it."""

    run: list[str]
    env_file: str
    signal: list[str]


class ContainerRuntime:
    """`name` is podman or docker. `node_memory_bytes` sizes /dev/shm for a pod with no memory limit."""

    def __init__(self, name: str, node_memory_bytes: int | None) -> None:
        if (program := shutil.which(name)) is None:
            raise InvalidInput(f"--container-runtime: {name} is not on the PATH. Install it.")
        self._name, self._program, self._node_memory_bytes = name, program, node_memory_bytes
        self._is_podman = name == "podman"

    def check(self) -> None:
        """Raise unless the runtime works and can enforce limits. If it cannot, it would only warn."""
        place, advice = f"--container-runtime: `{self._name} info`", "Make it work for the worker's user."
        query = [self._program, "info", "--format", "{{json .}}"]
        try:
            done = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=60)
            info: dict[str, Any] = {} if done.returncode else json.loads(done.stdout)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise InvalidInput(f"{place} failed: {error}. {advice}") from None
        # Some versions of docker exit with 0 when their daemon is down.
        if done.returncode or info.get("ServerErrors"):
            errors = info.get("ServerErrors") or done.stderr.strip().splitlines() or ["it gave no reason"]
            raise InvalidInput(f"{place} failed: {errors[-1].rstrip('.')}. {advice}")
        controllers = info.get("host", {}).get("cgroupControllers") or ()
        if not (
            {"cpu", "memory"} <= set(controllers) or (info.get("CpuCfsQuota") and info.get("MemoryLimit"))
        ):
            raise InvalidInput(
                f"{place} says that it cannot limit CPU and memory. "
                "Delegate the cgroup v2 controllers cpu and memory to the worker's user."
            )

    def container(
        self,
        id: str,
        assignment: NodeAssignment,
        pod: AssignedPod,
        env: Mapping[str, str],
        devices: Sequence[str],
    ) -> Container:
        name, image = f"vecsched-{id}", assignment["image"]
        assert image is not None
        # Without an init process the command would be process 1, which SIGTERM does not end.
        run = [self._program, "run", f"--name={name}", "--init", "--network=host", "--log-driver=none"]
        run += [*self._limit_flags(pod, assignment.get("shm_bytes")), *self._gpu_flags(devices)]
        env_flags, env_file = self._environment(env, devices)
        run += env_flags
        if assignment["cwd"]:
            run.append(f"--workdir={assignment['cwd']}")
        command = assignment["command"] or []
        if command:
            # podman reads an entry point as JSON if it can, so it is always given JSON.
            run.append(f"--entrypoint={json.dumps(command[:1]) if self._is_podman else command[0]}")
        # Both ways of removing kill at once, and succeed if there is no such container.
        remove = [self._program, "rm", "--force", "--volumes"]
        remove += ["--ignore", "--time=0"] if self._is_podman else []
        return Container([*run, "--", image, *command[1:]], env_file, [*remove, name])

    def replica(self, replica: RunningReplica, env: Mapping[str, str]) -> Container:
        """Return a container that makes the replica's folder and runs its command, and lasts after that."""
        given = replica.assignment
        script = ["/bin/sh", "-c", _REPLICA_SCRIPT, "sh", replica.folder, replica.working_directory()]
        assignment: NodeAssignment = {**given, "command": [*script, *(given["command"] or ())], "cwd": None}
        return self.container(replica.id, assignment, given["pods"][0], env, replica.devices)

    def exec(self, id: str, action: NodeAssignment, env: Mapping[str, str], replica: RunningReplica) -> Exec:
        assert action["command"]
        shell, pid_file = [f"vecsched-{replica.id}", "/bin/sh", "-c"], f"{replica.folder}.pids/{id}"
        env_flags, env_file = self._environment({**env, POD_ID_VARIABLE: id}, replica.devices)
        directory = replica.working_directory(action["cwd"])
        run = [*env_flags, *shell, _ACTION_SCRIPT, "sh", pid_file, directory, *action["command"]]
        signal = [*shell, _SIGNAL_SCRIPT, "sh", pid_file, f"{POD_ID_VARIABLE}={id}"]
        return Exec([self._program, "exec", *run], env_file, [self._program, "exec", *signal])

    def explain(self, exit_code: int | None) -> str | None:
        """Return a reason for the exit codes that have a meaning of their own for containers."""
        if exit_code == _RUNTIME_FAILED:
            return f"exit code 125, which {self._name} gives when it cannot run the container: see the log"
        if exit_code == KILLED_EXIT_CODE:
            # The runtime's own OOMKilled flag is not reliable on every kind of cgroup.
            return "killed by signal 9 (Killed), as happens to a container that runs out of memory"
        return None

    def _environment(self, env: Mapping[str, str], devices: Sequence[str]) -> tuple[list[str], str]:
        """Return the flags that set the variables, and the text of the env file that they name."""
        # The action's variables stay out of the runtime's own environment, where they would configure it,
        # and where possible off its command line, which every user of the machine can read.
        entries = [f"{key}={value}" for key, value in {**env, **self._gpu_variables(devices)}.items()]
        env_file = "".join(f"{entry}\n" for entry in entries if _ENV_FILE_LINE.fullmatch(entry))
        others = (f"--env={entry}" for entry in entries if not _ENV_FILE_LINE.fullmatch(entry))
        return ["--env-file=/dev/stdin", *others], env_file

    def _limit_flags(self, pod: AssignedPod, shm_bytes: int | None) -> list[str]:
        flags = []
        if milli := pod["cpu_milli"]:
            quota_us = max(milli * _CPU_PERIOD_US // 1000, _MIN_CPU_QUOTA_US)
            flags += [f"--cpu-period={_CPU_PERIOD_US}", f"--cpu-quota={quota_us}"]
        if memory := pod["memory_bytes"]:
            memory = max(memory, _MIN_MEMORY_BYTES)
            # The second limit is on memory and swap together.
            flags += [f"--memory={memory}", f"--memory-swap={memory}"]
        # The default of 64 MiB is too small for NCCL and data loaders. What is used counts as memory.
        if shared := shm_bytes or memory or self._node_memory_bytes:
            flags.append(f"--shm-size={shared}")
        return flags

    def _gpu_flags(self, devices: Sequence[str]) -> list[str]:
        if self._is_podman:
            return [word for device in devices for word in ("--device", f"nvidia.com/gpu={device}")]
        # docker reads the value as a row of CSV, so the list needs quotes of its own.
        return ["--gpus", f'"device={",".join(devices)}"'] if devices else []

    def _gpu_variables(self, devices: Sequence[str]) -> dict[str, str]:
        return {
            # A container sees only its own GPUs, numbered from 0.
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(devices)))),
            # CUDA images set this to `all`, for which NVIDIA's runtime hook would add every GPU.
            "NVIDIA_VISIBLE_DEVICES": ",".join(devices) if devices and not self._is_podman else "void",
        }
