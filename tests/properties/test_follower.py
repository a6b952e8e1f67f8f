"""A follower that is given records at random intervals ends up as a scheduler restored from them does."""

import json
import random
from contextlib import suppress

import pytest

from properties.moves import MOVES
from properties.pair import ServicePair
from properties.seeds import seeds
from properties.test_service_calls import MORE_MOVES, ServiceScenario
from vecsched import Scheduler, VecschedError, _internal

STEPS = 100
SEEDS = seeds(20)
FOLLOWING_MOVES = [
    *(move for move in MOVES + MORE_MOVES if move not in ("save", "restart")),
    *["change_tenant", "remove"] * 2,
]


def by_key(records):
    return {record["key"]: record for record in records}


def give(follower, records):
    """Hand a follower the latest record under each key, as a reader of a store would."""
    kept = [record for record in records.values() if record["value"] is not None]
    actions = [record for record in kept if record["key"].startswith("action/")]
    gone = [key for key, record in records.items() if record["value"] is None]
    follower.update(
        [record for record in kept if not record["key"].startswith("action/")],
        sorted(actions, key=lambda record: record["value"]["order"]),
        [key for key in gone if not key.startswith("action/")],
        [key.removeprefix("action/") for key in gone if key.startswith("action/")],
    )


class FollowedPair(ServicePair):
    """After a takeover the follower's engine goes on against the model, and a restored twin beside it."""

    def __init__(self, **fleet):
        super().__init__(**fleet)
        self.follower, self.twin = _internal.Follower(self._new_scheduler()), None
        self.unread = {}

    def _new_scheduler(self):
        return Scheduler(use_workers=self.fleet["use_workers"], gate=self.fleet["gate"], clock=self.clock)

    def call(self, name, *args, **kwargs):
        super().call(name, *args, **kwargs)
        if self.twin is None or name == "wait":
            return
        if name == "tick":
            for behind in (0, *args):
                self.clock.now -= behind
                self.twin.tick()
                self.clock.now += behind
                for action in self.twin.actions(state="pending"):
                    self.twin.explain(action.action)
        else:
            with suppress(VecschedError):
                if hasattr(self.twin, name):
                    getattr(self.twin, name)(*args, **kwargs)
                else:
                    getattr(_internal, name)(self.twin, *args, **kwargs)
        self.twin.validate()

    def follow(self):
        changes = by_key(json.loads(json.dumps(self.engine.changes())))
        if self.twin is not None:
            assert values_of(by_key(self.twin.changes())) == values_of(changes)
        self.stored |= changes
        self.unread |= changes
        if self.unread:
            give(self.follower, self.unread)
        self.unread = {}

    def take_over(self):
        self.follow()
        self.engine, self.twin = self.follower.finish(), self._new_scheduler()
        _internal.restore_and_track(self.twin, self.stored.values())
        self.engine.validate()
        assert by_key(self.engine.snapshot()) == by_key(self.twin.snapshot())
        for part in "clusters", "queues", "tenants":
            assert list(getattr(self.engine, part).items()) == list(getattr(self.twin, part).items())
        assert self.engine.actions() == self.twin.actions()
        assert self.engine.stats() == self.twin.stats()
        for action in self.twin.actions(state="pending"):
            assert self.engine.explain(action.action) == self.twin.explain(action.action)
        for each in self.engine, self.twin:
            if self.world.confirms_releases:
                _internal.confirm_releases(each)
            for name, state in self.world.clusters.items():
                _internal.set_kinds(each, name, state.hardware.kinds, state.hardware.by_node)
        self.follower, self.unread = _internal.Follower(self._new_scheduler()), dict(self.stored)


def values_of(records):
    return {key: record["value"] for key, record in records.items() if key != "meta"}


class FollowedScenario(ServiceScenario):
    pair_type = FollowedPair


def play(seed):
    pick = random.Random(seed).choice
    scenario, one_in = FollowedScenario(pick), pick([1, 3, 10])
    scenario.features += pick([["deferral", "parents"], ["deferral"], ["tenants"], []])
    scenario.open()
    for _ in range(STEPS):
        getattr(scenario, pick(FOLLOWING_MOVES))()
        if pick(range(one_in)) == 0:
            scenario.pair.follow()
        if pick(range(30)) == 0:
            scenario.pair.take_over()
    scenario.pair.take_over()


def test_heads_that_tie_reserve_in_the_order_of_their_queues_wherever_those_are_in_the_tables():
    play(447)


def test_a_wait_is_explained_when_a_nominated_action_takes_up_its_runs_limit():
    play(792)


def test_dropping_a_replica_changes_the_share_that_past_use_counts():
    play(812)


@pytest.mark.parametrize("first", SEEDS[::10])
def test_a_follower_equals_a_restore_and_decides_the_same(first):
    for seed in range(first, min(first + 10, SEEDS.stop)):
        try:
            play(seed)
        except Exception:
            print(f"VECSCHED_SEEDS={seed}:{seed + 1} fails")
            raise
