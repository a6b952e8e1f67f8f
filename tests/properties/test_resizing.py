"""The engine agrees with the reference model on `resize`, across restores and a standby's takeovers."""

import random
from collections import Counter

import attrs
import pytest

from properties.moves import MOVES
from properties.pair import ServicePair
from properties.seeds import seeds
from properties.shrink import report
from properties.test_follower import FOLLOWING_MOVES, FollowedPair
from properties.test_service_calls import MORE_MOVES, ServiceScenario
from vecsched import Demand, Resources
from vecsched.model.resources import arguments_of

STEPS = 80
SEEDS = seeds(20)
# Together these reach every one of RULES.
COVERING_SEEDS = [3, 17, 20]
RULES = [
    "grows",
    "grows in place",
    "grows beside its other pods",
    "growth is refused",
    "growth is refused beside a reservation",
    "gives back a pod that is not its last",
    "a retry starts from the placed demand",
]
RESIZES = ["grow"] * (len(MOVES) // 6) + ["shrink"] * (len(MOVES) // 16)


class ResizingScenario(ServiceScenario):
    def grow(self):
        """The model keeps reservations only for as long as nothing else has happened since their tick."""
        self.call("tick")
        for _ in range(self.pick([1, 2, 3])):
            self._resize([1, 1, 2, 0, 0, -1], [1, 1, 1, 2, 0.5])

    def shrink(self):
        self._resize([-1, -1, -2, 0], [1, 1, 0.5])

    def _resize(self, changes, factors):
        if not (flying := self.world.in_flight()):
            return
        action, pick = self.pick(flying), self.pick
        pod_sets = [self._changed(pods, pick(changes), pick(factors)) for pods in action.demand.pod_sets]
        is_fewer = pod_sets and pod_sets[0].count < action.demand.pod_sets[0].count
        remove = pick([(), (0,)]) if is_fewer or max(changes) > 0 else ()
        self.call("resize", action.id, Demand(*pod_sets, within=action.demand.within), remove=remove)

    def _changed(self, pods, change, factor):
        arguments, each = arguments_of(pods.resources), pods.resources
        if each.gpus and self.pick([False, True]):
            count = max(int(each.gpus * factor), 1)
            arguments["gpu"] = f"{'|'.join(each.gpu_models)}:{count}" if each.gpu_models else count
        elif each.cpu_milli:
            arguments["cpu"] = f"{int(each.cpu_milli * factor)}m"
        return attrs.evolve(pods, count=max(pods.count + change, 0), resources=Resources(**arguments))


class FollowedResizingScenario(ResizingScenario):
    pair_type = FollowedPair


def play(seed):
    pick = random.Random(seed).choice
    scenario = ResizingScenario(pick)
    try:
        scenario.open()
        for _ in range(STEPS):
            getattr(scenario, pick(MOVES + MORE_MOVES + RESIZES))()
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


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_a_follower_of_resized_work_equals_a_restore_and_decides_the_same(seed):
    pick = random.Random(seed).choice
    scenario = FollowedResizingScenario(pick)
    scenario.open()
    for step in range(1, STEPS + 1):
        getattr(scenario, pick(FOLLOWING_MOVES + RESIZES))()
        if step % 20 == 0:
            scenario.pair.take_over()
        elif step % 3 == 0:
            scenario.pair.follow()
