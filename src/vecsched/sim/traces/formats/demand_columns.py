"""The columns of a table that say what a job needs: for each pod, or in total."""

from __future__ import annotations

import re
from typing import Any, Final

import attrs

from vecsched.model.demand import Demand
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.limits import MAX_PODS
from vecsched.model.quantities import parse_bytes, parse_count, parse_cpu, small_memory_warning
from vecsched.model.resources import Resources
from vecsched.model.taints import parse_tolerations
from vecsched.sim.traces.formats.pod_split import divided
from vecsched.sim.traces.options import DEMAND_COLUMNS, PLACEMENT_COLUMNS
from vecsched.sim.traces.tables.cells import NO_VALUE, NUMBER, Cells
from vecsched.sim.traces.tables.named_units import cpu_unit_in, memory_unit_in
from vecsched.sim.traces.tables.table import Columns
from vecsched.sim.traces.trace import TraceBuilder

_UNIT_FINDERS: Final = {
    "cpu": cpu_unit_in,
    "total_cpus": cpu_unit_in,
    "memory": memory_unit_in,
    "total_memory": memory_unit_in,
}
_ANY_MODEL: Final = NO_VALUE | {"any", "*", "gpu", "nvidia.com/gpu", "amd.com/gpu"}
_MODELS_BIND: Final = (
    "Jobs run only on the GPU model in gpu_model. To let any model do, give --map gpu_model="
)


class DemandColumns:
    """Reads the cells of `DEMAND_COLUMNS`. `codes` has the builder's code for those it has seen."""

    def __init__(self, builder: TraceBuilder, table: Columns, cells: Cells) -> None:
        self._builder, self._cells = builder, cells
        self.codes: dict[tuple[str, ...], int] = {}
        self._units: dict[str, str] = {}
        self._has_warned_of_memory = False
        for name, unit_in in _UNIT_FINDERS.items():
            if name in table.positions and (unit := unit_in(cell := table.name_of(name))):
                self._units[name] = unit
                builder.notes.append(f"{quote(cell)} was read in {unit}, as its name says.")

    def read(self, line: int, asked: tuple[str, ...]) -> int:
        """Return the code of the demand in these cells, and remember it."""
        row = dict(zip(DEMAND_COLUMNS, asked, strict=True))
        demand = self._demand(row)
        warning = small_memory_warning(demand.pod_sets[0].resources.memory_bytes)
        if warning and not self._has_warned_of_memory:
            self._has_warned_of_memory = True
            self._builder.notes.append(f"Line {line} asks for {warning}")
        if any(row[name] for name in PLACEMENT_COLUMNS):
            demand = self._with_placement(demand, row)
        self.codes[asked] = code = self._builder.intern(demand)
        return code

    def _demand(self, row: dict[str, str]) -> Demand:
        if row["gpu"] and row["total_gpus"]:
            raise InvalidInput("the row has both gpu, for each pod, and total_gpus.\nKeep one.")
        each = {name: self._amount(row, name) for name in ("cpu", "memory", "gpu") if row[name]}
        total_gpus = Resources(gpu=self._amount(row, "total_gpus")) if row["total_gpus"] else None
        # What each pod needs is the more exact, so a total beside it is not read.
        cpu_milli, memory_bytes = (
            parse(self._amount(row, total), total) if row[total] and name not in each else None
            for name, total, parse in (
                ("cpu", "total_cpus", parse_cpu),
                ("memory", "total_memory", parse_bytes),
            )
        )
        if row["pods"]:
            pods = parse_count(self._amount(row, "pods"), "pods", MAX_PODS)
        elif each and total_gpus is not None:
            raise InvalidInput(
                "cpu and memory are for each pod, so total_gpus needs pods beside them.\n"
                "Add that column. If they are the whole job's, name them total_cpus and total_memory."
            )
        elif each:
            pods = 1
        else:
            # Nothing says how the job was laid out, so it may be spread as finely as it can be.
            pods = (total_gpus and total_gpus.gpus) or min((cpu_milli or 0) // 1000, MAX_PODS) or 1
        # Shares are rounded down, so that a job that filled its cluster still fits.
        if cpu_milli is not None:
            each["cpu"] = f"{cpu_milli // max(pods, 1)}m"
        if memory_bytes is not None:
            each["memory"] = str(memory_bytes // max(pods, 1))
        if total_gpus is None or not pods:
            return Demand.pods(pods, **each)
        return divided(pods, total_gpus, **each)

    def _amount(self, row: dict[str, str], name: str) -> str:
        """Return a cell as `Resources` takes it, with its column's unit or its row's GPU model."""
        text = self._cells.number(row[name], name)
        if not NUMBER.fullmatch(text):
            return text
        if name in ("gpu", "total_gpus") and float(text) and row["gpu_model"].lower() not in _ANY_MODEL:
            return self._with_models(parse_count(text, name), row["gpu_model"])
        return text + self._units.get(name, "")

    def _with_models(self, count: int, cell: str) -> str:
        models = filter(None, (model.strip(" '\"") for model in re.split(r"[|,;\[\]]", cell)))
        if not (choice := "|".join(models)):
            return str(count)
        try:
            Resources(gpu=f"{choice}:{count}")
        except InvalidInput as error:
            raise InvalidInput(f"{error}\nTo do without the column, give --map gpu_model=") from None
        if _MODELS_BIND not in self._builder.notes:
            self._builder.notes.append(_MODELS_BIND)
        return f"{choice}:{count}"

    def _with_placement(self, demand: Demand, row: dict[str, str]) -> Demand:
        """Return the demand with a row's rules about nodes."""
        within, limit = row["within"] or None, row["spread_limit"]
        rules: dict[str, Any] = {
            "tolerates": parse_tolerations(row["tolerates"].replace(",", " ").split()),
            "spread_by": row["spread_by"] or None,
            "spread_limit": self._cells.number(limit, "spread_limit") if limit else None,
        }
        if len(demand.pod_sets) == 1:
            return Demand(attrs.evolve(demand.pod_sets[0], within=within, **rules))
        # GPUs that do not divide evenly make two pod sets, and a limit would count each of them separately.
        if limit:
            raise InvalidInput(
                "spread_limit needs like pods, but total_gpus does not divide evenly among them.\n"
                "Give each pod's GPUs in the column gpu."
            )
        return Demand(*(attrs.evolve(each, **rules) for each in demand.pod_sets), within=within)
