"""What a Slurm job held, from whichever of sacct's resource fields the log has."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Final

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.quantities import parse_count
from vecsched.sim.traces.formats.batch_jobs import pods_sharing

FIELDS: Final = (
    *("reqtres", "alloctres", "reqgres", "allocgres", "reqmem"),
    *("nnodes", "allocnodes", "reqnodes", "ncpus", "alloccpus", "reqcpus"),
)
_SIZE: Final = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)([KMGTP]?)([nc]?)", re.IGNORECASE)
_GPU_SHARE: Final = re.compile(r"\b(?:shard|mps)[:=]")
_GRES: Final = re.compile(r"(per_\w+:)?gpu(?::(?![0-9]+$)([^:]+))?(?::([0-9]{1,9}))?")


def held_by(job: Mapping[str, str]) -> tuple[Demand, bool]:
    """Return a pod for each node, and whether the job has a share of a GPU but no whole one.

    What the job was given counts before what it asked for.
    """
    return _held(tuple([job.get(name, "") for name in FIELDS]))


@lru_cache(maxsize=4096)
def _held(cells: tuple[str, ...]) -> tuple[Demand, bool]:
    job = dict(zip(FIELDS, cells, strict=True))
    request, allocation = _tres(job["reqtres"], "ReqTRES"), _tres(job["alloctres"], "AllocTRES")

    def count(what: str, name: str, *given: str, asked: str) -> int:
        texts = (allocation.get(name), *(job[field] for field in given), request.get(name), job[asked])
        return next(filter(None, (_size(text, what, 0)[0] for text in texts if text)), 0)

    pods = (
        parse_count(count("nodes", "node", "nnodes", "allocnodes", asked="reqnodes"), "nodes", MAX_PODS) or 1
    )
    cpus = count("CPUs", "cpu", "ncpus", "alloccpus", asked="reqcpus")
    memory = allocation.get("mem") or request.get("mem") or job["reqmem"].rstrip("?") or "0"
    amount, per = _size(memory, "memory", 2)
    # Old versions print a flag bit as part of ReqMem, which makes it petabytes.
    memory_bytes = 0 if amount >= 2**51 else amount * {"n": pods, "c": cpus, "": 1}[per]
    # Before version 20.11 GPUs had fields of their own, in which a request is for each node.
    asked = _gpus_in(request) or _gres(job["reqgres"], pods)
    given = _gpus_in(allocation) or _gres(job["allocgres"], 1)
    held = given or asked
    gpus = held.get("", sum(held.values()))
    # The type that a job was given binds it only if nothing says what it asked for.
    models = [model for model in (asked if request or asked else given) if model]
    demand = pods_sharing(pods, cpus, memory_bytes, gpus, models[0] if len(models) == 1 else "")
    return demand, not gpus and any(map(_GPU_SHARE.search, cells))


def _tres(text: str, what: str) -> dict[str, str]:
    pairs = [part.strip().lower().partition("=") for part in text.split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise InvalidInput(
            f"{what} {quote(text)} is not a list of resources.\nWrite it as cpu=8,mem=64G,gres/gpu=2."
        )
    return {name: value for name, _, value in pairs}


def _gpus_in(tres: Mapping[str, str]) -> dict[str, int]:
    """Return the GPUs by type. The empty type is the total."""
    return {
        name.partition(":")[2]: _size(value, name, 0)[0]
        for name, value in tres.items()
        if name.partition(":")[0] == "gres/gpu"
    }


def _gres(text: str, nodes: int) -> dict[str, int]:
    """Return the GPUs of `gpu:8` or `gpu:a100:4` by type."""
    matches = (_GRES.fullmatch(part.strip()) for part in text.lower().split(","))
    return {
        match[2] or "": int(match[3] or 1) * (1 if match[1] == "per_job:" else nodes)
        for match in matches
        if match
    }


def _size(text: str, what: str, bare_power: int) -> tuple[int, str]:
    """Read a number with one of Slurm's suffixes, and return it with any `n` or `c` that follows."""
    if (match := _SIZE.fullmatch(text)) is None:
        raise InvalidInput(f"{what} {quote(text)} is not an amount.\nWrite it as 64 or 64G.")
    power = "KMGTP".index(match[2].upper()) + 1 if match[2] else bare_power
    return round(float(match[1]) * 1024**power), match[3].lower()
