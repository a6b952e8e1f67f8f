"""Retries with backoff, and the separate allowance for lost attempts."""

import pytest

from vecsched import Retry


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)
    world.queue(hold_after=None)


def test_backoff_grows_to_its_cap_and_the_last_failure_is_final(world):
    world.running("a", gpu=8, retry=Retry(4, backoff=10, factor=3, cap=100))
    for attempt, delay in enumerate([10, 30, 90, 100], start=2):
        world.finish("a", outcome="failed")
        due = world.now + delay
        assert world.tick(at=due - 0.5) == []
        assert (world.waits(), world.decisions.next_wakeup) == ({"a": "backoff"}, due)
        assert world.place("attempt", at=due) == {"a": attempt}
    world.finish("a", outcome="failed")
    assert world.status("a") == ("failed", 5)
    counters = world.do("stats").counters
    assert [counters[name] for name in ("submitted", "placed", "released", "failed")] == [1, 5, 5, 1]


def test_a_huge_factor_stops_at_the_cap(world):
    world.running("a", gpu=8, retry=Retry(100, backoff=1, factor=1e6, cap=5))
    for _ in range(100):
        world.finish("a", outcome="failed")
        assert world.tick(at=world.now + 5) == ["a"]


def test_a_retry_keeps_its_age(world):
    world.running("old", gpu=8, retry=Retry(1))
    world.submit("young", gpu=8)
    world.tick(at=5)
    world.finish("old", outcome="failed")
    assert (world.explain("old").reason, world.explain("old").since) == ("new", 0)
    assert world.do("status", "old").cluster is None
    assert world.tick() == ["old"]


def test_an_action_in_backoff_is_pending_and_blocks_nobody(world):
    world.running("old", gpu=8, retry=Retry(1, backoff=60))
    world.finish("old", outcome="failed")
    assert world.do("usage", queue="default").pending == 1
    assert "1m" in world.explain("old").message
    world.running("young", gpu=8)
    assert world.tick(at=60) == []
    assert world.waits() == {"old": "cluster_capacity"}


def test_an_action_in_backoff_can_be_cancelled(world):
    world.running("a", gpu=8, retry=Retry(1, backoff=60))
    world.finish("a", outcome="failed")
    assert world.do("cancel", "a") is True
    assert world.tick() == []
    assert (world.states(), world.decisions.next_wakeup) == ({"a": "cancelled"}, None)


def test_lost_attempts_have_ten_retries_of_their_own_without_backoff(world):
    world.running("a", gpu=8, retry=Retry(1, backoff=60))
    for _ in range(10):
        world.finish("a", outcome="lost")
        assert world.tick() == ["a"]
    world.finish("a", outcome="failed")
    assert world.tick(at=59) == []
    assert world.tick(at=60) == ["a"]
    world.finish("a", outcome="lost")
    assert world.status("a") == ("failed", 12)


def test_a_report_from_an_earlier_attempt_changes_nothing(world):
    world.running("a", gpu=8, retry=Retry(5))
    world.do("finish", "a", "lost", attempt=1)
    assert world.do("finish", "a", "lost", attempt=1) is False
    world.tick()
    before = world.picture()
    assert [world.do(call, "a", attempt=1) for call in ("started", "finish", "rollback")] == [False] * 3
    assert world.picture() == before
    assert world.do("finish", "a", attempt=2) is True


def test_the_deadline_runs_over_all_attempts_and_through_backoff(world):
    world.running("a", gpu=8, deadline=50, retry=Retry(9, backoff=20))
    world.finish("a", outcome="failed")
    assert world.tick(at=20) == ["a"]
    world.finish("a", outcome="failed")
    world.tick()
    assert world.decisions.next_wakeup == 50
    world.tick(at=50)
    assert world.ended() == [("a", "timed_out", "deadline")]


def test_queued_time_spends_a_retry_and_starts_again_after_the_backoff(world):
    world.running("big", gpu=8)
    world.submit("a", gpu=8, max_queued_time=10, retry=Retry(1, backoff=5))
    world.tick(at=10)
    assert (world.ended(), world.status("a"), world.waits()) == ([], ("pending", 2), {"a": "backoff"})
    world.tick(at=15)
    assert world.decisions.next_wakeup == 25
    world.tick(at=25)
    assert world.ended() == [("a", "timed_out", "max_queued_time")]


def test_each_attempt_has_the_whole_runtime(world):
    world.running("a", gpu=8, max_runtime=10, retry=Retry(1))
    world.now = 9
    world.finish("a", outcome="failed")
    assert world.tick() == ["a"]
    world.tick(at=18)
    assert world.stops() == {}
    world.tick(at=19)
    assert [stop.attempt for stop in world.decisions.stops] == [2]


def test_a_retry_is_not_refused_by_a_full_or_draining_queue(world):
    world.running("a", gpu=8, retry=Retry(1))
    world.queue(depth=0)
    world.do("drain", "default")
    world.finish("a", outcome="failed")
    assert world.tick() == ["a"]


def test_a_run_keeps_its_place_through_a_backoff(world):
    world.queue(run_concurrency=1)
    world.running("a", run="r", retry=Retry(1, backoff=10))
    world.submit("b", run="s")
    world.finish("a", outcome="failed")
    assert world.tick() == []
    assert world.tick(at=10) == ["a"]


def test_finish_many_retries_too(world):
    world.running("a", "b", "c", gpu=1, retry=Retry(1))
    assert world.do(
        "finish_many", ["a", "b", "c", "a"], ["failed", "lost", "succeeded", "failed"]
    ).tolist() == [True, True, True, False]
    world.tick()
    assert world.decisions.placed.columns()["attempt"].tolist() == [2, 2]
