"""What a PBS job asked for: the chunks of OpenPBS and PBS Professional, or the nodes of Torque."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Final, NamedTuple

from vecsched.model.demand import Demand, PodSet
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.formats.batch_jobs import pods_sharing

# The names that each amount goes by, in a chunk or for the whole job. Sites name a GPU's model themselves.
_CPUS: Final = ("ncpus", "ppn")
_GPUS: Final = ("ngpus", "gpus", "gpu")
_MODELS: Final = ("gpu_type", "gpu_model")
_NAMES: Final = ("select", "nodes", "nodect", "procs", "mem", "pmem", "ncpus", *_GPUS, *_MODELS)
_KEYS: Final = tuple(f"Resource_List.{name}" for name in _NAMES)
_SIZE: Final = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)([kmgtp]?)([bw]?)", re.IGNORECASE)
_MAX_COUNT: Final = 2**31 - 1
_WORD_BYTES: Final = 8


class _Chunk(NamedTuple):
    """What one pod needs. An amount that is not stated is None."""

    cpus: int | None
    memory_bytes: int | None
    gpus: int | None
    model: str


def demand_of(record: Mapping[str, str]) -> Demand:
    """Return a pod for each chunk or node."""
    if states_nothing(record):
        # Torque's end record still counts the nodes and the CPUs that the job was given.
        given = {"nodect": "unique_node_count", "ncpus": "total_execution_slots"}
        record = {f"Resource_List.{ours}": record.get(key, "") for ours, key in given.items()} | dict(record)
    return _demand(tuple([record.get(key, "") for key in _KEYS]))


def states_nothing(record: Mapping[str, str]) -> bool:
    """Tell whether a job names no chunks, nodes or CPUs, as one that uses Torque's `-L` does."""
    return not any(f"Resource_List.{name}" in record for name in ("select", "nodes", "procs", "ncpus"))


@lru_cache(maxsize=4096)
def _demand(values: tuple[str, ...]) -> Demand:
    asked = dict(zip(_NAMES, values, strict=True))
    whole = _chunk(asked)
    chunks = _chunks(asked["select"] or asked["nodes"] or asked["procs"] or asked["nodect"] or "1")
    pods = parse_count(chunks.total(), "the number of chunks or nodes", MAX_PODS, 1)
    per_cpu = _bytes(asked["pmem"], "pmem") if asked["pmem"] else 0

    def total(amount: str, chunk: _Chunk, count: int) -> int:
        """Return what `count` chunks need. The job's amount is shared out only if no chunk states one."""
        if amount in stated:
            return int(getattr(chunk, amount) or 0) * count
        return int(getattr(whole, amount) or 0) * count // pods

    stated = {name for chunk in chunks for name, value in chunk._asdict().items() if value is not None}
    pod_sets: list[PodSet] = []
    for chunk, count in chunks.items():
        cpus = total("cpus", chunk, count) or (count if chunk.cpus is None else 0)
        memory_bytes = total("memory_bytes", chunk, count) or per_cpu * cpus
        gpus = total("gpus", chunk, count)
        pod_sets += pods_sharing(count, cpus, memory_bytes, gpus, chunk.model or whole.model).pod_sets
    return Demand(*pod_sets)


def _chunks(text: str) -> Counter[_Chunk]:
    """Count the pods of `2:ncpus=8:mem=32gb+1:ncpus=4`, or of Torque's `2:ppn=8:gpus=2+host7:ppn=4`."""
    chunks: Counter[_Chunk] = Counter()
    for part in text.split("+"):
        # Torque's `#excl` and `#shared` apply to the whole list.
        words = part.partition("#")[0].split(":")
        is_count = words[0].lstrip("-").isdecimal()
        count = parse_count(words[0], "the number of chunks or nodes", MAX_PODS) if is_count else 1
        chunks[_chunk(dict(word.split("=", 1) for word in words if "=" in word))] += count
    return +chunks


def _chunk(resources: Mapping[str, str]) -> _Chunk:
    def count(names: tuple[str, ...]) -> int | None:
        name = next((name for name in names if resources.get(name)), None)
        # A site may have a resource named `gpu` that is a flag or a model.
        if name is None or (name == "gpu" and not resources[name].isdecimal()):
            return None
        # Torque's job-wide count may have a mode after it, as in `2:shared`.
        return parse_count(resources[name].partition(":")[0], name, _MAX_COUNT)

    model = next((resources[name] for name in _MODELS if resources.get(name)), "")
    memory_bytes = _bytes(resources["mem"], "mem") if resources.get("mem") else None
    return _Chunk(count(_CPUS), memory_bytes, count(_GPUS), "" if model.lower() in ("any", "none") else model)


def _bytes(text: str, what: str) -> int:
    if (match := _SIZE.fullmatch(text)) is None:
        raise InvalidInput(f"{what} {quote(text)} is not one of PBS's sizes.\nWrite it as 32gb.")
    power = "kmgtp".index(match[2].lower()) + 1 if match[2] else 0
    return round(float(match[1]) * (1 << 10 * power)) * (_WORD_BYTES if match[3].lower() == "w" else 1)
