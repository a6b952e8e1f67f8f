"""Giving an action another demand or queue."""

import pytest

from engine.world import gpus
from vecsched import Rejected, Retry, UnknownAction


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)
    world.queue("other")


def test_a_pending_action_changes_at_once(world):
    world.running("big", gpu=6)
    world.submit("a", gpu=8)
    world.tick()
    assert world.do("update", "a", demand=gpus(2)) is True
    assert world.waits() == {"a": "new"}
    assert world.place("demand") == {"a": gpus(2)}


def test_an_infeasible_action_is_looked_at_again(world):
    world.submit("a", gpu=16)
    world.tick()
    world.do("update", "a", demand=gpus(8))
    assert world.tick() == ["a"]


def test_a_moved_action_keeps_its_age_and_its_limits(world):
    world.running("big", gpu=8)
    world.submit("old", gpu=8, max_queued_time=50)
    world.submit("young", gpu=8, queue="other")
    world.tick(at=10)
    world.do("update", "old", queue="other")
    world.tick()
    assert world.waits() == {"old": "cluster_capacity", "young": "behind_head"}
    assert world.decisions.next_wakeup == 50
    assert [world.do("usage", queue=name).pending for name in ("default", "other")] == [0, 2]


def test_an_action_in_flight_changes_when_it_returns(world):
    world.running("a", gpu=2, retry=Retry(1))
    assert world.do("update", "a", demand=gpus(4)) is True
    assert world.do("update", "a", queue="other") is True
    assert [world.gpus_used(queue=name) for name in ("default", "other")] == [2, 0]
    world.finish("a", outcome="failed")
    assert world.place("queue") == {"a": "other"}
    assert [world.gpus_used(queue=name) for name in ("default", "other")] == [0, 4]


def test_a_rollback_is_a_return_too(world):
    world.running("a", gpu=2)
    world.do("update", "a", demand=gpus(4))
    world.do("rollback", "a")
    assert world.place("demand") == {"a": gpus(4)}


def test_an_update_does_not_cut_a_backoff_short(world):
    world.running("a", gpu=2, retry=Retry(1, backoff=10))
    world.finish("a", outcome="failed")
    world.do("update", "a", demand=gpus(4), queue="other")
    assert world.tick(at=9) == []
    assert world.place("demand", at=10) == {"a": gpus(4)}


def test_repeating_the_first_submit_stays_harmless(world):
    world.submit("a", gpu=2)
    world.do("update", "a", demand=gpus(4), queue="other")
    assert world.do("submit", "a", gpus(2)) is False
    assert world.place("demand") == {"a": gpus(4)}


def test_an_update_to_what_it_has_changes_nothing(world):
    world.submit("a", "b", gpu=8)
    world.tick()
    before = world.picture()
    assert world.do("update", "b", demand=gpus(8), queue="default") is False
    assert world.picture() == before


def test_an_ended_action_is_not_updated_and_an_unknown_one_is_an_error(world):
    world.running("a", gpu=2)
    world.finish("a")
    assert world.do("update", "a", demand=gpus(4)) is False
    with world.refuses(UnknownAction):
        world.do("update", "nobody", demand=gpus(4))


@pytest.mark.parametrize(
    ("queue", "reason"),
    [("full", "depth"), ("other", "not_active"), ("nowhere", "unknown_queue"), ("capped", "tenant_limit")],
)
def test_the_new_queue_must_take_it(world, queue, reason):
    world.tenant(max_actions=0)
    world.queue("capped", tenant="team")
    world.queue("full", depth=0)
    world.do("drain", "other")
    world.submit("a", gpu=2)
    with world.refuses(Rejected) as caught:
        world.do("update", "a", demand=gpus(4), queue=queue)
    assert caught.value.reason == reason


def test_a_move_within_a_tenant_at_its_limits_is_allowed(world):
    world.tenant(max_actions=1, max_runs=1, max_actions_per_run=1, submit_rate=1)
    world.queue(tenant="team")
    world.queue("other", tenant="team")
    world.submit("a", run="r")
    assert world.do("update", "a", queue="other") is True


def test_a_full_queue_still_lets_its_own_action_change(world):
    world.queue(depth=1)
    world.submit("a", gpu=2)
    world.do("drain", "default")
    assert world.do("update", "a", demand=gpus(4), queue="default") is True
