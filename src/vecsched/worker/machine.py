"""How many CPUs, how much memory and which GPUs this process may use."""

import logging
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from vecsched._log import log
from vecsched.model import InvalidInput, Resources
from vecsched.model.resources import arguments_of


def detect(given: Resources, root: Path = Path("/")) -> tuple[Resources, list[str]]:
    """Return `given` with what it leaves out filled in, and the names by which CUDA knows its GPUs."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    milli, memory = 1000 * cpus, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for folder in _cgroups(root):
        with suppress(OSError, ValueError):
            quota, period = (folder / "cpu.max").read_text().split()
            milli = min(milli, 1000 * int(quota) // int(period))
        with suppress(OSError, ValueError):
            memory = min(memory, int((folder / "memory.max").read_text()))
    found: dict[str, object] = {"cpu": f"{milli}m", "memory": memory}
    model, devices = (None, []) if given.gpus == 0 else _gpus()
    if given.gpus is None:
        found |= {"gpu": f"{model}:{len(devices)}"} if devices else {}
    else:
        if model is None:
            devices = _visible() or [str(index) for index in range(given.gpus)]
        if len(devices) < given.gpus:
            raise InvalidInput(
                f"--gpu offers {given.gpus} GPUs, and only {len(devices)} are visible. Offer fewer."
            )
        devices = devices[: given.gpus]
        if model is not None and not given.gpu_models:
            return Resources(**{**found, **arguments_of(given), "gpu": f"{model}:{given.gpus}"}), devices
    return Resources(**{**found, **arguments_of(given)}), devices


def _cgroups(root: Path) -> Iterator[Path]:
    """Yield this process's cgroup (v2) and those above it: any may set a limit."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                own = Path(line.removeprefix("0::/"))
                yield from (root / "sys/fs/cgroup" / each for each in (own, *own.parents))


def _visible() -> list[str] | None:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return None if listed is None else [name for each in listed.split(",") if (name := each.strip())]


def _gpus() -> tuple[str | None, list[str]]:
    """Return the commonest model among the visible NVIDIA GPUs, if there are any, and its devices."""
    if (program := shutil.which("nvidia-smi")) is None:
        return None, []
    query = [program, "--query-gpu=index,uuid,name", "--format=csv,noheader"]
    try:
        printed = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        log("gpus_unknown", logging.WARNING, error=str(error))
        return None, []
    visible, models = _visible(), {}
    for fields in (line.split(",", 2) for line in printed.splitlines() if line.count(",") >= 2):
        index, uuid, model = map(str.strip, fields)
        if visible is None or any(name == index or uuid.startswith(name) for name in visible):
            models[index] = model.replace(",", " ").replace(":", " ")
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
