"""How many CPUs, how much memory and which GPUs this process may use."""

import logging
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Final, NamedTuple

from vecsched._log import log
from vecsched.model import InvalidInput, Resources
from vecsched.model.resources import arguments_of

_DEVICE_NAME: Final = re.compile(r"[0-9]+|(GPU|MIG)-\S+")
_LISTED_GPU: Final = re.compile(r"GPU \d+: (?P<model>.+) \(UUID: ")
_LISTED_SLICE: Final = re.compile(r"\s+MIG (?P<profile>\S+)\s+Device\s+\d+: \(UUID: (?P<uuid>MIG-[^)]+)\)")


class _Device(NamedTuple):
    name: str  # for CUDA_VISIBLE_DEVICES: a whole GPU's index, or a MIG slice's UUID
    uuid: str
    model: str

    def is_called(self, name: str) -> bool:
        """CUDA accepts the beginning of a UUID for the whole."""
        return name == self.name or self.uuid.startswith(name)


def detect(given: Resources, root: Path = Path("/")) -> tuple[Resources, list[str]]:
    """Return `given` with what it leaves out filled in, and the names by which CUDA knows its GPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    milli, memory = 1000 * cpus, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    milli, memory = min([milli, *_cpu_limits(root)]), min([memory, *_memory_limits(root)])
    found: dict[str, object] = {"cpu": f"{milli}m", "memory": memory}
    model, devices = (None, []) if given.gpus == 0 else _gpus()
    if devices is None:
        devices = [str(index) for index in range(given.gpus or 0)]
    if given.gpus is None:
        if model is None:
            devices = []
        else:
            found["gpu"] = f"{model}:{len(devices)}"
    else:
        if len(devices) < given.gpus:
            raise InvalidInput(
                f"--gpu offers {given.gpus} GPUs, and only {len(devices)} are visible. "
                "Offer fewer, or check CUDA_VISIBLE_DEVICES."
            )
        devices = devices[: given.gpus]
        if model is not None and not given.gpu_models:
            return Resources(**{**found, **arguments_of(given), "gpu": f"{model}:{given.gpus}"}), devices
    return Resources(**{**found, **arguments_of(given)}), devices


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroups for a controller (v1 or v2) and those above them: any may set a limit."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # Version 1 mounts a hierarchy for each controller, and version 2 one for all.
                mount, own = root / "sys/fs/cgroup" / (controllers and controller), Path(path.lstrip("/"))
                yield from (mount / each for each in (own, *own.parents))


def _cpu_limits(root: Path) -> Iterator[int]:
    """Yield each cgroup's quota in thousandths of a CPU. No quota is `max` in version 2, and -1 in 1."""
    for folder in _cgroups(root, "cpu"):
        for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / name).read_text() for name in files).split())
                if quota > 0:
                    yield 1000 * quota // period


def _memory_limits(root: Path) -> Iterator[int]:
    for folder in _cgroups(root, "memory"):
        for name in "memory.max", "memory.limit_in_bytes":
            with suppress(OSError, ValueError):
                yield int((folder / name).read_text())


def _visible() -> list[str] | None:
    """Return the entries of CUDA_VISIBLE_DEVICES, if it is set. CUDA reads up to the first invalid one."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return None
    return list(dict.fromkeys(takewhile(_DEVICE_NAME.fullmatch, map(str.strip, listed.split(",")))))


def _nvidia_smi(*arguments: str) -> list[str]:
    """Return the lines that nvidia-smi prints, or none if it is missing or fails."""
    if (program := shutil.which("nvidia-smi")) is None:
        return []
    try:
        done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        log("gpus_unknown", logging.WARNING, error=str(error))
        return []
    return done.stdout.splitlines()


def _whole_gpus() -> list[_Device]:
    lines = _nvidia_smi("--query-gpu=index,uuid,name", "--format=csv,noheader")
    return [_Device(*map(str.strip, line.split(",", 2))) for line in lines if line.count(",") >= 2]


def _mig_slices() -> Iterator[_Device]:
    """Yield the MIG slices, which only `nvidia-smi -L` lists, each under the GPU that it is part of."""
    parent = ""
    for line in _nvidia_smi("-L"):
        if gpu := _LISTED_GPU.match(line):
            parent = gpu["model"]
        elif mig := _LISTED_SLICE.match(line):
            yield _Device(mig["uuid"], mig["uuid"], f"{parent} MIG {mig['profile']}")


def _gpus() -> tuple[str | None, list[str] | None]:
    """Return the commonest model among the visible NVIDIA GPUs, and its devices.

    Without nvidia-smi the model is None, and the devices are those that CUDA_VISIBLE_DEVICES names, if set.
    """
    devices, visible = _whole_gpus(), _visible()
    if not devices:
        return None, visible
    if visible is not None:
        if any(name.startswith("MIG-") for name in visible):
            devices += _mig_slices()
        named = ([each for each in devices if each.is_called(name)] for name in visible)
        # A name that matches no device, or several, is invalid too.
        chosen = {matches[0] for matches in takewhile(lambda matches: len(matches) == 1, named)}
        devices = [each for each in devices if each in chosen]
    models = {each.name: each.model.replace(",", " ").replace(":", " ") for each in devices}
    if not models:
        return None, []
    ((model, count),) = Counter(models.values()).most_common(1)
    if count < len(models):
        log(
            "gpus_mixed",
            logging.WARNING,
            used=model,
            why="run a worker for each model, with CUDA_VISIBLE_DEVICES",
        )
    return model, [index for index, name in models.items() if name == model]
