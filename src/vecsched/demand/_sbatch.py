"""The demand of a Slurm batch script: a pod for each node that the job asks for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import attrs

from vecsched.demand._reading import Context
from vecsched.demand._sbatch_options import NOT_COUNTED, Option, components_of
from vecsched.model import Demand, InvalidInput, PodSet, Resources, Workload
from vecsched.model.errors import quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.names import parse_name

_Options: TypeAlias = Mapping[str, Option]

_COUNT = re.compile(r"[0-9]{1,9}")
_NODES = re.compile(r"([0-9]{1,9})(?:-[0-9]{1,9}(?::[0-9]{1,9})?)?")
_SIZE = re.compile(r"([0-9]{1,12})(?:([KMGT])(?:I?B)?)?")
_GRES_COUNT = re.compile(r"([0-9]{1,12})([KMGTP]?)")
_TIME = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,8}(?::[0-9]{1,8}){0,2})")
_MEMORY = ("mem", "mem-per-cpu", "mem-per-gpu")
# With one of these, what the job needs in all depends on how many nodes it gets.
_TIED_TO_NODES = ("mem", "tmp", "mincpus", "gres", "gpus-per-node", "gpus", "ntasks-per-gpu")


class _Gpus(NamedTuple):
    """The GPUs of a job, by each of the ways to ask for them. Zero is not asked for."""

    model: str
    per_node: int
    per_task: int
    total: int


def sbatch(script: str, context: Context) -> Workload:
    """Return the workload of a batch script. The components of a heterogeneous job are one gang."""
    components = components_of(script, context.note)
    pod_sets: list[PodSet] = []
    for options in components:
        try:
            pod_sets += _pod_sets(options, context)
        except InvalidInput as error:
            if str(error).startswith("line "):
                raise
            first = min((option.line for option in options.values()), default=1)
            raise InvalidInput(f"line {first}: {error}") from None
        _note_the_rest(options, context)
    names = ["node"] if len(pod_sets) == 1 else [f"node-{n}" for n in range(1, len(pod_sets) + 1)]
    job = components[0]
    requeue = max((job[name] for name in job.keys() & {"requeue", "no-requeue"}), default=None, key=_line)
    return Workload(
        Demand(*(attrs.evolve(pods, name=name) for pods, name in zip(pod_sets, names, strict=True))),
        kind="sbatch",
        name=_name(job["job-name"]) if "job-name" in job else None,
        max_runtime=_seconds(job["time"]) if "time" in job else None,
        interruptible=None if requeue is None else requeue.name == "requeue",
    )


def _line(option: Option) -> int:
    return option.line


def _pod_sets(options: _Options, context: Context) -> Iterator[PodSet]:
    _refuse_together(options, *_MEMORY)
    _refuse_together(options, "cpus-per-task", "cpus-per-gpu")
    gpus, custom = _generic_resources(options)
    for name in ("mem-per-gpu", "cpus-per-gpu"):
        if name in options and not (any(gpus[1:]) or "ntasks-per-gpu" in options):
            raise options[name].error("the job asks for no GPUs. Add --gpus-per-node, or remove this.")
    nodes, tasks = _nodes_and_tasks(options, gpus, context)
    total = gpus.total
    if "ntasks-per-gpu" in options and not any(gpus[1:]):
        total = -(-tasks // _count(options, "ntasks-per-gpu"))
    if 0 < total < nodes:
        raise options["gpus" if gpus.total else "ntasks-per-gpu"].error(
            f"Slurm needs a GPU on each of the {nodes:,} nodes. Ask for more GPUs or fewer nodes."
        )
    # Tasks and GPUs are dealt out evenly, so the first nodes may have one more of either.
    for first, end in pairwise(sorted({0, tasks % nodes, total % nodes, nodes})):
        own_tasks = tasks // nodes + (first < tasks % nodes)
        own_gpus = gpus.per_node or gpus.per_task * own_tasks or total // nodes + (first < total % nodes)
        cpus = max(
            own_tasks * _count(options, "cpus-per-task", 1),
            own_gpus * _count(options, "cpus-per-gpu"),
            _count(options, "mincpus"),
        )
        sizes = (_bytes(options, name) for name in _MEMORY)
        memory = sum(size * times for size, times in zip(sizes, (1, cpus, own_gpus), strict=True))
        gpu = f"{gpus.model}:{own_gpus}" if gpus.model else own_gpus
        disk = _bytes(options, "tmp")
        yield PodSet(end - first, Resources(cpus, memory or None, disk or None, gpu or None, custom or None))


def _nodes_and_tasks(options: _Options, gpus: _Gpus, context: Context) -> tuple[int, int]:
    nodes = _least_nodes(options["nodes"], context) if "nodes" in options else 0
    tasks, per_node = _count(options, "ntasks"), _count(options, "ntasks-per-node")
    if not nodes and gpus.total and gpus.per_node:
        nodes = -(-gpus.total // gpus.per_node)
    if not tasks and gpus.per_task:
        tasks = gpus.total // gpus.per_task
    if not tasks:
        tasks = _count(options, "ntasks-per-gpu") * (gpus.total or gpus.per_node * (nodes or 1))
    if not tasks:
        return nodes or 1, (nodes or 1) * (per_node or 1)
    needed = -(-tasks // per_node) if per_node else 0
    if "nodes" in options and needed > nodes and _COUNT.fullmatch(options["nodes"].value):
        raise options["ntasks-per-node"].error(
            f"{tasks:,} tasks do not fit on {nodes:,} nodes at this rate. Raise it, or raise --nodes."
        )
    if nodes or needed or tasks == 1:
        return min(max(nodes, needed, 1), tasks), tasks
    if any(name in options for name in _TIED_TO_NODES):
        context.note("Slurm may spread the tasks, but they are counted on one node. Set --nodes to be sure.")
        return 1, tasks
    context.note("Slurm may put the tasks on any nodes, so each is counted as a pod.")
    return tasks, tasks


def _least_nodes(option: Option, context: Context) -> int:
    matches = [_NODES.fullmatch(part) for part in option.value.split(",")]
    least = min(int(match[1]) if match else 0 for match in matches)
    if not 0 < least <= MAX_PODS:
        raise option.error(
            f"{quote(option.value)} is not a number from 1 to {MAX_PODS:,}. Write one such as 2 or 2-4."
        )
    if not _COUNT.fullmatch(option.value):
        context.note(f"--nodes={option.value} is counted at its smallest size.")
    return least


def _generic_resources(options: _Options) -> tuple[_Gpus, dict[str, int]]:
    """Return the GPUs, and the other generic resources of each node."""
    asked: dict[str, int] = {}
    custom: dict[str, int] = {}
    model = ""
    for name in ("gres", "gpus-per-node", "gpus-per-task", "gpus"):
        if name not in options or options[name].value.lower() == "none":
            continue
        option = options[name]
        for entry in option.value.split(","):
            resource, kind, count = _generic_resource(option, entry if name == "gres" else f"gpu:{entry}")
            if resource != "gpu":
                custom[resource] = custom.get(resource, 0) + count
            elif count:
                if model and kind and kind.lower() != model.lower():
                    raise option.error("the job asks for two types of GPU, but a pod has one. Keep one.")
                model, asked[name] = model or kind, asked.get(name, 0) + count
    if "gres" in asked:
        _refuse_together(options, "gres", "gpus-per-node")
    per_node = asked.get("gres") or asked.get("gpus-per-node", 0)
    return _Gpus(model, per_node, asked.get("gpus-per-task", 0), asked.get("gpus", 0)), custom


def _generic_resource(option: Option, entry: str) -> tuple[str, str, int]:
    """Split `name[:type][:count]`."""
    name, *rest = re.sub(r"^gres[/:]", "", entry).split(":")
    count = 1
    if rest and (match := _GRES_COUNT.fullmatch(rest[-1].upper())):
        count = int(match[1]) * 1024 ** " KMGTP".index(match[2] or " ")
        rest.pop()
    is_word = all(re.fullmatch(r"\w[\w.+-]*", part, re.ASCII) for part in (name, *rest))
    if len(rest) > 1 or not is_word or not name[0].isalpha() or re.fullmatch(r"[\d.]+", "".join(rest)):
        example = "gpu:4 or gpu:a100:4" if option.name == "gres" else "4 or a100:4"
        raise option.error(f"{quote(option.value)} is not a whole amount of a resource. Write {example}.")
    if name != "gpu" and name.lower() in ("gpu", "gpus"):
        raise option.error(f'{quote(name)} is not what Slurm calls a GPU. Write "gpu".')
    return name, "".join(rest), count


def _refuse_together(options: _Options, *names: str) -> None:
    given = sorted((options[name] for name in names if name in options), key=_line)
    if len(given) > 1:
        raise given[1].error(f"Slurm refuses this together with --{given[0].name}. Keep one.")


def _count(options: _Options, name: str, default: int = 0) -> int:
    if name not in options:
        return default
    option = options[name]
    if not _COUNT.fullmatch(option.value) or not int(option.value):
        raise option.error(f"{quote(option.value)} is not a whole number above 0. Write one such as 4.")
    return int(option.value)


def _bytes(options: _Options, name: str) -> int:
    if name not in options:
        return 0
    option = options[name]
    if not (match := _SIZE.fullmatch(option.value.upper())):
        raise option.error(
            f"{quote(option.value)} is not a Slurm size. Write a whole number and K, M, G or T, such as 16G."
        )
    return int(match[1]) << 10 * " KMGT".index(match[2] or "M")


def _seconds(option: Option) -> int | None:
    """Return a time limit, which Slurm rounds up to whole minutes, or None for no limit."""
    if option.value.lower() in ("unlimited", "infinite", "-1"):
        return None
    if not (match := _TIME.fullmatch(option.value)):
        raise option.error(
            f"{quote(option.value)} is not a Slurm time. Write minutes, HH:MM:SS or DAYS-HH:MM:SS."
        )
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return -(-seconds // 60) * 60 or None


def _name(option: Option) -> str:
    try:
        return parse_name(option.value, "the name")
    except InvalidInput as error:
        raise option.error(str(error)) from None


def _note_the_rest(options: _Options, context: Context) -> None:
    if not any(name in options for name in _MEMORY):
        context.note("The script asks for no memory, and the cluster's default is not counted.")
    elif not any(_bytes(options, name) for name in _MEMORY):
        context.note("A memory size of 0 asks for all of a node's memory, which is not counted.")
    if "array" in options:
        context.note("This is a job array, and one of its tasks is counted.")
    if names := [f"--{name}" for name in options if name in NOT_COUNTED]:
        context.note(f"These options depend on the Slurm cluster, and are not counted: {', '.join(names)}.")
