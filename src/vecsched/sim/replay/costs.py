"""What the jobs of a replay cost, where the fleet has prices.

Each attempt pays the hourly cost of its placement for as long as it holds its room, its grace included.
"""

from __future__ import annotations

from typing import Final

import numpy as np
from numpy.typing import NDArray

from vecsched._core import Placement
from vecsched.model.demand import Demand
from vecsched.model.prices import hourly_cost_of
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND

_US_PER_HOUR: Final = 3600 * US_PER_SECOND


class Meter:
    """The hourly cost of each job's latest attempt, and what its evicted attempts have cost."""

    def __init__(self, scenario: Scenario, jobs: int) -> None:
        self._prices = {cluster.name: cluster.prices for cluster in scenario.clusters}
        self._hourly_by_shape: dict[tuple[str, Demand, tuple[str | None, ...]], float] = {}
        self._hourly = np.zeros(jobs)
        self._evicted_by_job = np.zeros(jobs)
        self._evicted_by_cluster = np.zeros(len(scenario.clusters))

    def place(self, job: int, placement: Placement) -> None:
        cluster, demand, models = shape = placement.cluster, placement.demand, placement.gpu_models
        if (hourly := self._hourly_by_shape.get(shape)) is None:
            hourly = self._hourly_by_shape[shape] = hourly_cost_of(self._prices[cluster], demand, models)
        self._hourly[job] = hourly

    def evict(self, job: int, cluster: int, held_us: int) -> None:
        cost = self._hourly[job] * held_us / _US_PER_HOUR
        self._evicted_by_job[job] += cost
        self._evicted_by_cluster[cluster] += cost
        # The job may never start again, and this attempt must not be charged a second time as its last.
        self._hourly[job] = 0

    def totals(
        self, cluster: NDArray[np.int32], held_us: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the cost by job and by cluster, given where and for how long each latest attempt ran."""
        latest, was_placed = self._hourly * held_us / _US_PER_HOUR, cluster != ABSENT
        by_cluster = np.bincount(cluster[was_placed], latest[was_placed], len(self._prices))
        return self._evicted_by_job + latest, self._evicted_by_cluster + by_cluster
