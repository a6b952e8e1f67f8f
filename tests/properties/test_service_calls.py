"""The engine agrees with the reference model on the calls that only the service makes.

These scenarios add kinds of work, runs' own limits, shrinking, and closing replicas to the usual moves.
"""

import random
from collections import Counter

import attrs
import pytest

from properties.moves import MOVES, Scenario
from properties.pair import ServicePair
from properties.seeds import seeds
from properties.shrink import report

STEPS = 100
SEEDS = seeds(20)
# Together these reach every one of RULES.
COVERING_SEEDS = [0, 167, 272]
RULES = [
    "only a worker of its kind is missing",
    "a worker is chosen by kind",
    "a run's own limit holds an action back",
    "shrunk",
    "a release waits to be confirmed",
    "a replica is closed while in use",
    "a pool starts beside closed replicas",
    "a lower replica is passed over",
    "a number is used again",
]
KINDS = [None, None, "command", "image", "batch/Job"]
KIND_SETS = [None, None, ("command",), ("command", "image"), ("image",), ("*", "!command"), ()]
MORE_MOVES = ["set_kinds"] * 4 + ["limit_run"] * 4 + ["close_replica"] * 4 + ["drop_replica"] * 6


class ServiceScenario(Scenario):
    pair_type = ServicePair

    def open(self):
        super().open()
        self.features += self.pick([["environments"], ["environments"], []])
        self.environments = [
            attrs.evolve(e, shrink=self.pick([True, True, False])) for e in self.environments
        ]
        if self.pick([False, True]):
            self.call("confirm_releases")
        self.set_kinds()

    def options(self):
        return {**super().options(), "_kind": self.pick(KINDS)}

    def set_kinds(self):
        cluster = self.cluster_name()
        tracked = self.world.clusters[cluster].hardware.tracked if cluster in self.world.clusters else ()
        by_node = {node: self.pick(KIND_SETS) for node in tracked if self.pick([False, True])}
        self.call("set_kinds", cluster, self.pick(KIND_SETS), by_node)

    def limit_run(self):
        self.call("limit_run", self.pick("xyz"), self.queue_name(), self.pick([1, 1, 2, None]))

    def close_replica(self):
        self._call_on_one_of("close_replica", self.world.replicas)

    def drop_replica(self):
        closed = [replica for replica in self.world.replicas if replica.closed]
        self._call_on_one_of("drop_replica", closed * 4 + self.world.replicas)

    def _call_on_one_of(self, name, replicas):
        if replicas:
            replica = self.pick(replicas)
            self.call(
                name, replica.pool.environment, replica.cluster, replica.number + self.pick([0, 0, 0, 1])
            )


def play(seed):
    pick = random.Random(seed).choice
    scenario = ServiceScenario(pick)
    try:
        scenario.open()
        for _ in range(STEPS):
            getattr(scenario, pick(MOVES + MORE_MOVES))()
    except Exception:
        print(f"VECSCHED_SEEDS={seed}:{seed + 1} fails, and comes down to:")
        print(report(scenario.pair.fleet, scenario.pair.calls, ServicePair))
        raise
    return scenario.world.fired


@pytest.mark.parametrize("first", SEEDS[::10])
def test_seeded_scenarios_agree(first):
    for seed in range(first, min(first + 10, SEEDS.stop)):
        play(seed)


def test_the_covering_seeds_agree_and_reach_every_rule():
    fired = sum(map(play, COVERING_SEEDS), Counter())
    assert [name for name in RULES if not fired[name]] == []
