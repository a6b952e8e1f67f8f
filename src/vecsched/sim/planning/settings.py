"""The search for queue settings: a grid, then a seeded hill climb.

1. Give all queues each pair of a policy and an order, and keep the best.
2. For some rounds, try a few random changes to the best so far, each to one field, and keep the best of them.

A round's candidates are drawn before any is replayed, and compared in the order drawn. So the seed fixes the
answer, whatever the number of processes. A change must gain `_LEAST_GAIN`, which keeps chance gains out.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple, TypeAlias

import attrs
import numpy as np

from vecsched._engine.arrays.axes import capacity_of
from vecsched.config import Fleet, to_plain
from vecsched.model.enums import Policy
from vecsched.model.queue import Queue
from vecsched.model.quota_warnings import quota_warnings
from vecsched.model.resources import Resources
from vecsched.sim.planning.outcome import Measurement, Outcome, amounts_of
from vecsched.sim.planning.replays import Replays
from vecsched.sim.replay.result import RESOURCE_FIELDS, size_of
from vecsched.sim.replay.scenario import Scenario, prepare

Queues: TypeAlias = tuple[Queue, ...]

FIELDS: Final = ("policy", "order", "guaranteed", "weight")
_ROUNDS: Final = 8
_CANDIDATES: Final = 8
_DRAWS: Final = 200
_LEAST_GAIN: Final = 0.01
_WEIGHT_FACTORS: Final = (1 / 8, 1 / 2, 2, 8)
_WEIGHTS: Final = (0.001, 1_000_000)
_GUARANTEE_FACTORS: Final = (0, 0.5, 1, 2)


class Score(NamedTuple):
    """How far an outcome is from the targets. Lower is better, and the fields count in this order."""

    never_started: int
    missed: int
    # The sum of the logarithms of the factors by which targets are missed. It is 0 if all are met.
    shortfall: float
    # The mean of those logarithms over all targets, so that room to spare counts too.
    mean: float

    @classmethod
    def of(cls, outcome: Outcome) -> Score:
        ratios = [each.target.log_ratio(each.value) for each in outcome.checks if each.value is not None]
        missed = sum(not check.is_met for check in outcome.checks)
        shortfall = sum(max(each, 0) for each in ratios)
        return cls(outcome.never_started, missed, shortfall, sum(ratios) / max(len(ratios), 1))

    def beats(self, other: Score) -> bool:
        if (self.never_started, self.missed) != (other.never_started, other.missed):
            return self < other
        if self.shortfall <= other.shortfall - _LEAST_GAIN:
            return True
        return self.shortfall <= other.shortfall and self.mean <= other.mean - _LEAST_GAIN


class SettingsSearch:
    """`best` is the best so far at any moment. `fixed` names the fields that are not to be searched."""

    def __init__(
        self, measurement: Measurement, scenario: Scenario, fixed: Iterable[str], seed: int, replays: Replays
    ) -> None:
        trace = measurement.trace
        self.outcomes: dict[Queues, Outcome] = {}
        self.best = scenario.queues
        self._measurement, self._scenario, self._replays = measurement, scenario, replays
        self._random = random.Random(seed)
        has_deadlines = any(each.deadline is not None for each in trace.orderings.values())
        choices = {"policy": tuple(Policy), "order": ("oldest", "shortest", *["deadline"] * has_deadlines)}
        self._choices = {field: values for field, values in choices.items() if field not in fixed}
        self._resource = "gpu" if amounts_of(trace, "gpu").any() else "cpu"
        self._shares = self._shares_of_fleet()
        self._given_warnings = self._count_warnings(scenario.queues)
        # With one queue, the grid has every setting that can matter.
        self._rounds = _ROUNDS if len(self._shares) > 1 else 0

    def scenario_of(self, queues: Queues) -> Scenario:
        given = self._scenario
        made = prepare(self._measurement.trace, Fleet(given.clusters, queues, given.tenants), None)
        return attrs.evolve(given, queues=queues, keeps_history=made.keeps_history)

    def replay_given(self) -> None:
        # The two more are for the last third.
        self._replays.expected = len({self.best, *self._grid()}) + self._rounds * _CANDIDATES + 2
        self._try([self.best])

    def search(self) -> None:
        self._try(self._grid())
        for _ in range(self._rounds):
            self._try(self._neighbours())

    def _try(self, candidates: list[Queues]) -> None:
        scenarios = {each: self.scenario_of(each) for each in candidates if each not in self.outcomes}
        try:
            for queues, outcome in self._replays.run(self._measurement, scenarios):
                self.outcomes[queues] = outcome
        finally:
            for queues in (each for each in scenarios if each in self.outcomes):
                if Score.of(self.outcomes[queues]).beats(Score.of(self.outcomes[self.best])):
                    self.best = queues

    def _grid(self) -> list[Queues]:
        grid: list[dict[str, Any]] = [{}]
        for field, values in self._choices.items():
            grid = [{**fields, field: value} for fields in grid for value in values]
        return [self._changed(dict.fromkeys(self._shares, fields)) for fields in grid]

    def _neighbours(self) -> list[Queues]:
        found: dict[Queues, None] = {}
        for _ in range(_DRAWS):
            queues = self._changed(self._draw())
            if queues not in self.outcomes and self._count_warnings(queues) <= self._given_warnings:
                found[queues] = None
            if len(found) == _CANDIDATES:
                break
        return list(found)

    def _draw(self) -> dict[str, dict[str, Any]]:
        """Return a random change, by queue and field. Queues whose jobs wait more are drawn more often."""
        choose, waits = self._random.choice, self.outcomes[self.best].queues
        queues = [queue for queue in self.best if queue.name in self._shares]
        waited = [waits[queue.name].jobs * (waits[queue.name].mean_wait or 0) for queue in queues]
        (queue,) = self._random.choices(queues, [each + sum(waited) / len(waited) + 1 for each in waited])
        field = choose([*self._choices, "weight", "guaranteed"])
        if field == "weight":
            weight = min(max(queue.weight * choose(_WEIGHT_FACTORS), _WEIGHTS[0]), _WEIGHTS[1])
            return {queue.name: {field: weight}}
        if field == "guaranteed":
            factor = choose(_GUARANTEE_FACTORS)
            return {each.name: {field: self._guarantee(each, factor)} for each in choose([[queue], queues])}
        return {queue.name: {field: choose(self._choices[field])}}

    def _changed(self, changes: Mapping[str, Mapping[str, Any]]) -> Queues:
        return tuple(
            attrs.evolve(each, **changes[each.name]) if each.name in changes else each for each in self.best
        )

    def _shares_of_fleet(self) -> dict[str, float]:
        """Divide the fleet's GPUs, or else its CPUs, among the queues that have jobs, by their work."""
        trace, axis = self._measurement.trace, RESOURCE_FIELDS[self._resource][1]
        size = sum(size_of(cluster, axis) or 0 for cluster in self._scenario.clusters)
        size //= 1000 if self._resource == "cpu" else 1
        work = np.bincount(trace.queue, amounts_of(trace, self._resource) * trace.runtime_us)
        shares: dict[str, float] = {}
        for code in np.unique(trace.queue).tolist():
            name = self._scenario.routes[code]
            shares[name] = shares.get(name, 0) + size * float(work[code] / max(work.sum(), 1))
        return shares

    def _guarantee(self, queue: Queue, factor: float) -> Resources | None:
        """Return a queue's guarantee at a multiple of its share. Other resources and a GPU model stay."""
        amounts = {} if queue.guaranteed is None else to_plain(queue.guaranteed)
        amounts.pop(self._resource, None)
        if amount := int(factor * self._shares[queue.name]):
            models = queue.guaranteed.gpu_models if queue.guaranteed and self._resource == "gpu" else ()
            amounts[self._resource] = f"{models[0]}:{amount}" if models else amount
        return Resources(**amounts) if amounts else None

    def _count_warnings(self, queues: Queues) -> int:
        """Count the guarantees that cannot be kept, as `apply` would warn of them."""
        capacities = {cluster.name: capacity_of(cluster) for cluster in self._scenario.clusters}
        return len(
            list(quota_warnings(capacities, queues, {each.name: each for each in self._scenario.tenants}))
        )
