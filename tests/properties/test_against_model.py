"""The engine decides exactly as the reference model does, whatever happens to it."""

import os
import random
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from properties.moves import MOVES, Scenario
from properties.seeds import seeds
from properties.shrink import report
from properties.values import POLICIES
from vecsched.model import RejectReason
from vecsched.model.results import Reason

STEPS = 120
USUAL_SEEDS = 100
RULES = [
    *(reason for reason in Reason if reason != "new"),
    *RejectReason,
    *(f"{policy} candidate starts" for policy in POLICIES),
    *(f"overdue {policy} head" for policy in POLICIES),
    *("Conflict", "InvalidInput", "UnknownAction", "stop", "failed"),
    "shadow time",
    "no shadow time",
    "ends by the shadow time",
    "ends by another's shadow time",
    "fits its head's spare",
    "fits a reservation's spare",
    "reservation",
    "reservation while short of budget",
    "second reservation",
    "second reservation refused",
    "head leaves out a reserved cluster",
    "overdue head holds several clusters",
    "past backfill_depth",
    "limit ignored past backfill_depth",
]


def play(seed):
    """Run one seed, and return how often each rule fired."""
    pick = random.Random(seed).choice
    scenario = Scenario(pick)
    try:
        scenario.open()
        for _ in range(STEPS):
            getattr(scenario, pick(MOVES))()
    except Exception:
        print(f"VECSCHED_SEEDS={seed}:{seed + 1} fails, and comes down to:")
        print(report(scenario.pair.fleet, scenario.pair.calls))
        raise
    return scenario.world.fired


def test_seeded_scenarios_agree_and_reach_every_rule():
    chosen = seeds(USUAL_SEEDS)
    fired = sum(map(play, chosen), Counter())
    print(*(f"{count:9,} {name}" for name, count in fired.most_common()), sep="\n")
    if len(chosen) >= USUAL_SEEDS:
        assert [name for name in RULES if not fired[name]] == []


class EngineAndModel(RuleBasedStateMachine):
    """`Pair` compares the two, calls `validate()` and audits the promises inside every move."""

    @initialize(data=st.data())
    def build(self, data):
        self.scenario = Scenario(lambda options: options[data.draw(st.integers(0, len(options) - 1))])
        self.scenario.open()

    @rule()
    def submit_and_tick(self):
        self.scenario.submit_many()
        self.scenario.tick()

    @rule()
    def finish_and_tick(self):
        self.scenario.wait()
        self.scenario.finish()
        self.scenario.tick()

    @rule(moves=st.lists(st.sampled_from(list(dict.fromkeys(MOVES))), min_size=1, max_size=4))
    def anything(self, moves):
        for move in moves:
            getattr(self.scenario, move)()


TestEngineAndModel = EngineAndModel.TestCase
TestEngineAndModel.settings = settings(
    max_examples=40, stateful_step_count=30, derandomize=os.environ.get("CI", "").lower() == "true"
)
