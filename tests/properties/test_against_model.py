"""The engine decides exactly as the reference model does, whatever happens to it."""

import os
import random
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from properties.moves import MOVES, Scenario
from properties.seeds import seeds
from properties.shrink import report
from properties.values import POLICIES
from vecsched.model import RejectReason
from vecsched.model.results import Reason, StopCause

STEPS = 120
SEEDS = seeds(50)
SEEDS_PER_TEST = 10
# Together these reach every one of RULES. test_rare_rules.py has the rules that would take too many seeds.
# A change to the moves changes what each seed does: `make choose-seeds` then prints a new list.
COVERING_SEEDS = [106, 110, 114, 146, 192, 198, 204, 213, 269, 306, 346, 363, 405, 469, 689, 998, 1290, 1646]
COUNTS = ("run_concurrency", "per_run_concurrency", "action_concurrency", "worker_slots")
RULES = [
    *(reason for reason in Reason if reason != "new"),
    *RejectReason,
    *(f"{policy} candidate starts" for policy in POLICIES),
    *(f"overdue {policy} head" for policy in POLICIES),
    *("Conflict", "InvalidInput", "UnknownAction", "released", "finalizer"),
    *(f"stop for {cause}" for cause in StopCause),
    *(f"ended for {reason}" for reason in ("infeasible", "deadline", "max_queued_time", "dependency_failed")),
    *(f"eligible after {reason}" for reason in ("held", "dependency", "not_before")),
    "a younger action is the head",
    "eviction within a queue",
    "eviction for a queue's own quota",
    *(f"refused by {limit}" for limit in ("max_actions", "max_runs", "max_actions_per_run")),
    *(f"warm and {reason}" for reason in (*COUNTS, "environment_full", "behind_head", "reserved")),
    *(
        f"deadlock for {reason}"
        for reason in (*COUNTS, "environment_full", "queue_resources", "cluster_capacity")
    ),
    "shadow time",
    "work in flight is given nodes",
    "no shadow time",
    "only lenders refuse a head on nodes",
    "the quota is later than the soonest nodes",
    "ends by the shadow time",
    "ends by another's shadow time",
    "fits its head's spare",
    "fits a shared reservation's spare",
    "shared reservation",
    "shared reservation while short of quota",
    "second shared reservation",
    "second shared reservation refused",
    "head leaves out a reserved cluster",
    "overdue head reserves several clusters",
    "past backfill_depth",
    "prefer decides",
    "prediction from task",
    "prediction from task and demand",
    "ends in time only by its prediction",
    "first shadow time has passed",
    "retry instead of failed",
    "retry instead of timed_out",
    "lost too often",
    "stronger cause",
    "success beats a stop",
    "rollback while stopping",
    "head again after a rollback",
    "pending action is updated",
    "update takes effect on a retry",
    "finalizer waits for a slot",
    "finalizer on another worker",
    "head stuck on parents",
    "child overtakes a stuck head",
    "pool starts",
    "pool grows",
    "takes a seat",
    "restart for new seats",
    "warm action overtakes a head",
    "overdue head puts the ordinary lane first",
    "rollback takes replicas back",
    "within chooses",
    "a demand's within chooses",
    "spread_by decides",
    "spread_limit refuses",
    "gang packs in another order",
    "head reserves the soonest nodes",
    "head reserves nodes without GPUs",
    "the soonest nodes do not suffice",
    "head reserves the closest nodes",
    "overdue head reserves extra nodes",
    "capacity is not lent",
    "what is not lent would be broken up",
    "a lender's clusters drain",
    "a guarantee passes a reservation",
    "a tenant stands for its queues",
    "overdue heads go by share",
    *(f"later {policy} head reserves" for policy in POLICIES if policy != "strict_fifo"),
    "later head starts",
    "later head becomes the first",
    "priority preemption",
    "reclaim",
    "reclaim by a tenant's guarantee",
    "victim on another cluster",
    "no set of victims is allowed",
    "nominated on nodes",
    "nominated behind a head",
    "nominated without a victim",
    "capacity is kept for a nominee",
    "nominee starts",
    "nominee starts ahead of a later one",
    "nomination lapses",
    "restored after snapshot",
    "restored after changes",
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


@pytest.mark.parametrize(
    "chunk",
    [SEEDS[start : start + SEEDS_PER_TEST] for start in range(0, len(SEEDS), SEEDS_PER_TEST)],
    ids=lambda chunk: f"{chunk.start}:{chunk.stop}",
)
def test_seeded_scenarios_agree(chunk):
    for seed in chunk:
        play(seed)


def test_the_covering_seeds_agree_and_reach_every_rule():
    fired = sum(map(play, COVERING_SEEDS), Counter())
    missed = [name for name in RULES if not fired[name]]
    assert not missed, "Run `make choose-seeds`, and put its list in COVERING_SEEDS."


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
