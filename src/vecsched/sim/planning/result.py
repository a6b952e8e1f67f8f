"""What a search found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from vecsched.config import Fleet
from vecsched.model.quantities import counted
from vecsched.sim.planning.causes import Cause
from vecsched.sim.planning.outcome import Goal, Outcome
from vecsched.sim.replay.result import USE_HEADINGS


class Change(NamedTuple):
    """A field of a queue that a plan changes, with its values as a fleet file has them."""

    queue: str
    field: str
    before: Any
    after: Any

    def cells(self) -> list[str]:
        """Return the change as a row of a table."""
        return [self.queue, self.field, _text(self.before), _text(self.after)]


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_text(item)}" for key, item in value.items())
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


@attrs.frozen(eq=False, kw_only=True)
class Plan:
    """The answer of `plan`. The fields of the search that was not asked for are None or empty.

    `given` and `planned` are the outcomes of the fleet as given and of `fleet`. After `tune` they cover only
    the last third of the log. If no size meets the targets, `nodes`, `fleet` and `planned` are None.
    """

    met: bool
    summary: str
    fleet: Fleet | None = attrs.field(repr=False)
    goal: Goal = attrs.field(repr=False)
    given: Outcome = attrs.field(repr=False)
    planned: Outcome | None = attrs.field(repr=False)
    causes: tuple[Cause, ...] = attrs.field(repr=False)
    notes: tuple[str, ...] = attrs.field(repr=False)
    replays: int = attrs.field(repr=False)
    interrupted: bool = attrs.field(repr=False)

    # The search for a size. `sizes` and `hourly_costs` are by the number of nodes, in ascending order.
    group: str | None = attrs.field(default=None, repr=False)
    nodes: int | None = None
    nodes_given: int | None = attrs.field(default=None, repr=False)
    nodes_for_other_queues: int | None = attrs.field(default=None, repr=False)
    sizes: Mapping[int, Outcome] = attrs.field(factory=dict, repr=False)
    hourly_costs: Mapping[int, float] = attrs.field(factory=dict, repr=False)

    # The search for settings. `searched` has the outcomes, as given and at best, on the first two thirds.
    improved: bool | None = None
    changes: tuple[Change, ...] = attrs.field(default=(), repr=False)
    searched: tuple[Outcome, Outcome] | None = attrs.field(default=None, repr=False)

    def nearest_size(self) -> int:
        """Return `nodes`, or else the smallest size that misses the fewest targets. Waits count first."""

        def misses(size: int) -> tuple[int, int, int]:
            missed = [check.target.is_wait for check in self.sizes[size].checks if not check.is_met]
            return self.sizes[size].never_started, sum(missed), len(missed)

        return min(self.sizes, key=misses)

    def compared(self) -> dict[str, Outcome]:
        """Return the outcome of the fleet as given and then, if it differs, the plan's or the nearest."""
        if self.nodes_given is not None:
            sizes = self.nodes_given, self.nearest_size()
            return {counted(size, "node"): self.sizes[size] for size in sizes}
        if self.improved and self.planned is not None:
            return {"As given": self.given, "Planned": self.planned}
        return {"As given": self.given}

    def utilization_heading(self) -> str:
        """Return a heading that names the resource, which is the GPU even if only a few jobs use one."""
        return USE_HEADINGS[(self.planned or self.given).utilization_of]

    def nodes_by_week(self) -> dict[int, int | None]:
        """Return for each week the size from which every one that was tried meets that week's waits."""
        needs: dict[int, int | None] = {}
        for size, outcome in self.sizes.items():
            for week in outcome.weeks:
                if not week.met or needs.get(week.week) is None:
                    needs[week.week] = size if week.met else None
        return needs

    def figures(self) -> dict[str, Any]:
        """Return everything but `fleet`, as plain data."""
        weeks = [attrs.asdict(week) for week in (self.planned or self.given).weeks]
        return {
            "met": self.met,
            "nodes": self.nodes,
            "summary": self.summary,
            "targets": {target.metric: target.bound for target in self.goal.targets},
            "each_queue": self.goal.each_queue,
            "interrupted": self.interrupted,
            "replays": self.replays,
            "causes": [attrs.asdict(cause) for cause in self.causes],
            "notes": list(self.notes),
            "given": self.given.figures(),
            "planned": None if self.planned is None else self.planned.figures(),
            "weeks": weeks,
            **(self._of_sizes(weeks) if self.searched is None else self._of_settings(*self.searched)),
        }

    def _of_sizes(self, weeks: list[dict[str, Any]]) -> dict[str, Any]:
        needs, costs = self.nodes_by_week(), self.hourly_costs
        return {
            "weeks": [{**week, "nodes": needs[week["week"]]} for week in weeks],
            "group": self.group,
            "nodes_given": self.nodes_given,
            "nodes_for_other_queues": self.nodes_for_other_queues,
            "sizes": [
                {"nodes": size, **({"hourly_cost": costs[size]} if costs else {}), **outcome.figures()}
                for size, outcome in self.sizes.items()
            ],
        }

    def _of_settings(self, given: Outcome, best: Outcome) -> dict[str, Any]:
        return {
            "improved": self.improved,
            "changes": [change._asdict() for change in self.changes],
            "searched": {"given": given.figures(), "best": best.figures()},
        }
