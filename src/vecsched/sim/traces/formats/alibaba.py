"""The pod lists and the node list of Alibaba's 2023 GPU trace."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import lru_cache
from typing import Final

from vecsched.config import Fleet
from vecsched.model.cluster import Cluster, NodeGroup
from vecsched.model.demand import Demand, PodSet
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_TRACKED_NODES
from vecsched.model.quantities import parse_count
from vecsched.model.resources import Resources
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.tables.cells import OR_GIVE_DECIMAL, Cells
from vecsched.sim.traces.tables.summary_rows import has_summary_label
from vecsched.sim.traces.tables.table import Table, find_header, key_of
from vecsched.sim.traces.trace import ABSENT, Trace, TraceBuilder

_SIZE: Final = ("cpu_milli", "memory_mib")
_TIMES: Final = ("creation_time", "scheduled_time", "deletion_time")
_POD: Final = ("name", *_SIZE, "num_gpu", *_TIMES)
_OPTIONAL: Final = ("gpu_milli", "gpu_spec", "qos")
_NODE: Final = ("sn", *_SIZE, "gpu", "model")


def _table(source: Source, needed: tuple[str, ...], optional: tuple[str, ...] = ()) -> Table | None:
    header = find_header(source, needed)
    if header is None or not set(map(key_of, needed)) <= set(map(key_of, header.cells)):
        return None
    return Table(source, header, (*needed, *optional), {})


def recognises(source: Source) -> bool:
    """Look for the header of either list."""
    return not source.options.map and (_table(source, _POD) or _table(source, _NODE)) is not None


def read(source: Source) -> Trace:
    """Read each pod that was scheduled, in the queue of its QoS class. Best-effort pods are preemptible."""
    if (table := _table(source, _POD, _OPTIONAL)) is None:
        if _table(source, _NODE):
            raise source.error(
                None, "this is a list of nodes, not of jobs.", "Give it as --fleet, beside a pod list."
            )
        raise source.error(1, "this is not one of Alibaba's pod lists.", f"Its header has {', '.join(_POD)}.")
    builder, fractions = TraceBuilder(source.name), 0
    cells = _cells(source, table)
    for line, row in table.rows():
        pod = dict.fromkeys(_OPTIONAL, "") | {name: row[place] for name, place in table.positions.items()}
        try:
            if has_summary_label(pod["name"], row[0]):
                builder.skipped["a total or average of other rows"] += 1
            elif not pod["scheduled_time"]:
                builder.skipped["a pod that was never scheduled"] += 1
            elif not (pod["creation_time"] and pod["deletion_time"]):
                builder.skipped["no runtime" if pod["creation_time"] else "no submit time"] += 1
            else:
                fractions += _add_pod(builder, line, pod, cells)
        except InvalidInput as error:
            raise source.error(line, str(error), "") from None
    if fractions:
        builder.notes.append(
            f"Pods that ask for a fraction of a GPU, rounded up to a whole one: {fractions:,}."
        )
    return builder.build()


def _cells(source: Source, table: Table) -> Cells:
    numeric = [place for name, place in table.positions.items() if name in (*_SIZE, *_TIMES)]
    numbers = (row[place] for row in table.sample() for place in numeric)
    return Cells(table.header.separator, numbers, (), source.options)


def _add_pod(builder: TraceBuilder, line: int, pod: dict[str, str], cells: Cells) -> bool:
    """Add a pod, and tell whether it shares its GPU."""
    submit_us, start_us, end_us = (cells.time_us(pod[name], name) for name in _TIMES)
    if end_us < start_us:
        raise InvalidInput(f"pod {quote(pod['name'])} is deleted before it is scheduled.\nCorrect its times.")
    each = _resources(*(cells.number(pod[name], name) for name in (*_SIZE, "num_gpu")), pod["gpu_spec"])
    demand, queue = builder.intern(Demand(PodSet(1, each))), pod["qos"] or None
    builder.add(
        line,
        pod["name"],
        submit_us,
        end_us - start_us,
        ABSENT,
        demand,
        queue=queue,
        preemptible=queue == "BE",
        logged_wait_us=start_us - submit_us if start_us >= submit_us else ABSENT,
    )
    share = parse_count(cells.number(pod["gpu_milli"] or "1000", "gpu_milli"), "gpu_milli")
    return bool(each.gpus) and share < 1000


@lru_cache(maxsize=4096)
def _resources(cpu_milli: str, memory_mib: str, gpus: str, models: str) -> Resources:
    count = parse_count(gpus, "the number of GPUs")
    return Resources(
        cpu=f"{parse_count(cpu_milli, 'cpu_milli')}m",
        memory=f"{parse_count(memory_mib, 'memory_mib')}Mi",
        gpu=f"{models}:{count}" if models and count else count,
    )


def node_list(path: str) -> Fleet | None:
    """Return the fleet of a node list, as one cluster whose nodes are tracked; None for any other file."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        try:
            table = _table(source := Source(path, file), _NODE)
        except InvalidInput:
            return None  # the reader of fleet files will say what is wrong
        return None if table is None else _fleet(source, table)


def _fleet(source: Source, table: Table) -> Fleet:
    names: dict[Resources, list[str]] = defaultdict(list)
    cells = _cells(source, table)
    line = table.header.line
    try:
        for count, (line, row) in enumerate(table.rows(), 1):  # noqa: B007 - an error names the line
            if count > MAX_TRACKED_NODES:
                raise InvalidInput(
                    f"there are more nodes than the limit of {MAX_TRACKED_NODES:,}.\nSplit the list."
                )
            name, cpu, memory, gpus, model = (row[table.positions[name]] for name in _NODE)
            if has_summary_label(name, row[0]):
                continue
            names[
                _resources(cells.number(cpu, "cpu_milli"), cells.number(memory, "memory_mib"), gpus, model)
            ].append(name)
        groups = [
            NodeGroup(f"g{n}", len(own), each, node_names=own) for n, (each, own) in enumerate(names.items())
        ]
        return Fleet([Cluster("openb", groups, placement="nodes")])
    except InvalidInput as error:
        cause = str(error).replace(OR_GIVE_DECIMAL, "")  # the flag is for traces only
        raise error if cause.startswith(source.name) else source.error(line, cause, "") from None
