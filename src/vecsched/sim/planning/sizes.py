"""The search for the fewest nodes that meet the targets.

More nodes nearly always shorten waits, but not always: a large job that starts sooner can hold up many small
ones (Graham's anomalies, 1969). So bisection only finds where to look:

1. Double the size until the waits are short enough, and narrow that bracket to one node.
2. If no size has met everything yet, try sizes up to where no more can help. Utilization needs this: it rises
   with size while a backlog stretches the replay, and falls from there.
3. Try every smaller size if that is cheap. Otherwise go down until `NEIGHBOURS` sizes in a row miss.

Which sizes are tried depends only on the log and the outcomes, never on the number of processes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final, TypeAlias

import attrs

from vecsched.sim.planning.fleets import GrownGroup
from vecsched.sim.planning.outcome import Measurement, Outcome
from vecsched.sim.planning.replays import Replays
from vecsched.sim.replay.scenario import Scenario

Test: TypeAlias = Callable[[Outcome], bool]

NEIGHBOURS: Final = 8
# A scan of every size may replay this many jobs in all, and try this many sizes.
_SCAN_JOBS: Final = 1_000_000
_SCAN_SIZES: Final = 500
_FEWEST_SAMPLES: Final = 16
_PROBES: Final = 4
_USUAL_REPLAYS: Final = 32


class SizeSearch:
    """`outcomes` has every size that has been replayed, so it holds the best so far at any moment."""

    def __init__(
        self, measurement: Measurement, scenario: Scenario, grown: GrownGroup, replays: Replays
    ) -> None:
        self.outcomes: dict[int, Outcome] = {}
        self.today = grown.group.count
        self.most = grown.most_nodes(measurement.trace)
        self._measurement, self._scenario, self._grown, self._replays = measurement, scenario, grown, replays
        self._affordable = min(_SCAN_JOBS // len(measurement.trace), _SCAN_SIZES)
        replays.expected = _USUAL_REPLAYS

    def scenario_at(self, size: int) -> Scenario:
        return attrs.evolve(self._scenario, clusters=self._grown.at(size))

    def replay(self, sizes: Iterable[int]) -> None:
        new = sorted({size for size in sizes if 0 <= size <= self.most} - set(self.outcomes))
        scenarios = {size: self.scenario_at(size) for size in new}
        for size, outcome in self._replays.run(self._measurement, scenarios):
            self.outcomes[size] = outcome

    def fewest(self, test: Test) -> int | None:
        """Return the smallest size so far that passes a test."""
        return min((size for size, outcome in self.outcomes.items() if test(outcome)), default=None)

    def search(self, queues: frozenset[str] | None = None) -> int | None:
        """Return the fewest nodes that meet the targets: all of them, or only those of some queues."""

        def has_short_waits(outcome: Outcome) -> bool:
            return outcome.has_short_waits if queues is None else meets_in(outcome, queues)

        def is_met(outcome: Outcome) -> bool:
            return has_short_waits(outcome) and all(c.is_met for c in outcome.checks if not c.target.is_wait)

        self._double_until(has_short_waits)
        self._narrow(has_short_waits)
        self._go_down(has_short_waits)
        if self.fewest(is_met) is None:
            self._sample(self.fewest(has_short_waits) or 0, self._first_hopeless())
            self._narrow(is_met)
        self._go_down(is_met)
        return self.fewest(is_met)

    def look_above(self, size: int) -> None:
        """Try sizes up to twice as large, to show what more nodes would buy and what each week needs."""
        if 2 * size <= self._affordable:
            self.replay(range(size, 2 * size))
        self.replay([size + 1, size + 2, *(round(size * factor) for factor in (1.1, 1.2, 1.35, 1.5, 2))])

    def levels_off_at(self) -> int:
        """Return the smallest size so far whose waits are those of the largest."""
        largest = self.outcomes[max(self.outcomes)]
        return self.fewest(lambda outcome: outcome.queues == largest.queues) or 0

    def _double_until(self, test: Test) -> None:
        """Stop at a size that passes, or whose waits are those of the most nodes that could help."""
        size = max(self.today, 1)
        # The most nodes may pass and still be a thousand times too many, so they do not end the doubling.
        while size < self.most and self.fewest(test) in (None, self.most):
            self.replay([2 * size, 4 * size])
            size *= 4
            if self.fewest(test) is None:
                self.replay([self.most])
                if self.levels_off_at() <= size:
                    return

    def _narrow(self, test: Test) -> None:
        """Close the gap below the smallest size that passes, with several probes at a time."""
        while (high := self.fewest(test)) and high - 1 not in self.outcomes:
            low = max((size for size in self.outcomes if size < high), default=-1)
            self.replay(_between(low, high, _PROBES))

    def _go_down(self, test: Test) -> None:
        while high := self.fewest(test):
            self.replay(range(0 if high <= self._affordable else high - NEIGHBOURS, high))
            if self.fewest(test) == high:
                return

    def _first_hopeless(self) -> int:
        """Return a size from which no larger one can meet what the smaller ones miss."""
        self.replay([self.most])
        largest = self.outcomes[self.most]
        floors = [check.target.bound for check in largest.checks if not check.target.is_wait]

        def is_hopeless(outcome: Outcome) -> bool:
            if outcome.queues == largest.queues:
                return True
            if outcome.never_started or not (outcome.utilization and outcome.makespan and largest.makespan):
                return False
            # Even if the same work took no longer than on the largest fleet, this one would be too idle.
            return any(outcome.utilization * outcome.makespan / largest.makespan < floor for floor in floors)

        size = max(self.today, 1)
        while (found := self.fewest(is_hopeless) or 0) > size:
            self.replay([size := 2 * size])
        return found

    def _sample(self, low: int, high: int) -> None:
        self.replay([low, *_between(low, high, max(self._affordable, _FEWEST_SAMPLES))])


def meets_in(outcome: Outcome, queues: frozenset[str]) -> bool:
    """Tell whether all the jobs of some queues start, and meet the targets that are for each queue."""
    all_start = not any(outcome.queues[name].never_started for name in queues)
    return all_start and all(check.is_met for check in outcome.checks if check.queue in queues)


def _between(low: int, high: int, count: int) -> list[int]:
    """Return `count` evenly spaced sizes strictly between two, or all of them if there are no more."""
    if high - low - 1 <= count:
        return list(range(low + 1, high))
    return [low + (high - low) * step // (count + 1) for step in range(1, count + 1)]
