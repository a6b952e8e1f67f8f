"""What a status says of the present and the last attempt, and ends that no retry follows."""

import pytest

from engine.world import World, restarted
from vecsched import InvalidInput, Retry, Scheduler


@pytest.fixture
def world():
    world = World()
    world.cluster(nodes=2, gpu="H100:8", placement="nodes")
    return world


def test_the_placement_can_be_read_again_also_after_a_restore(world):
    world.running("a", pods=2, gpu=8, data={"n": 1})
    for each in world, restarted(world):
        placement = each.do("status", "a").placement
        assert placement == world.decisions.placed[0]
        assert (placement.nodes, placement.gpu_models, placement.data) == (
            ("node-0", "node-1"),
            ("H100",),
            {"n": 1},
        )
    world.finish("a")
    assert world.do("status", "a").placement is None


def test_the_reason_of_the_last_attempt_can_be_read_while_it_waits_to_retry(world):
    world.running("a", retry=Retry(3, backoff=60), max_runtime=10)
    world.do("finish", "a", "failed", reason="oom")
    assert [each.do("status", "a").reason for each in (world, restarted(world))] == ["oom", "oom"]
    assert (world.tick(at=60), world.do("status", "a").reason) == (["a"], None)
    world.finish("a", outcome="lost")
    assert world.do("status", "a").reason is None
    world.tick()
    world.tick(at=70)
    world.finish("a", outcome="stopped")
    assert world.do("status", "a").reason == "max_runtime"
    world.do("cancel", "a")
    assert world.do("status", "a").reason is None


@pytest.mark.parametrize(
    ("outcome", "state"),
    [("failed", "failed"), ("lost", "failed"), ("succeeded", "succeeded"), ("stopped", "cancelled")],
)
def test_no_attempt_follows_a_finish_without_retry(world, outcome, state):
    world.running("a", "b", "c", retry=Retry(3))
    world.do("finish", "a", outcome, retry=False)
    world.do("finish_many", ["b", "c"], [outcome, "failed"], retry=[False, True])
    assert world.states() == {"a": state, "b": state, "c": "pending"}
    with world.refuses(InvalidInput, "retry must be True or False"):
        world.do("finish", "a", retry="no")


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("had_changes", [False, True])
def test_changes_are_right_on_top_of_a_snapshot_whether_or_not_it_was_stored(is_stored, had_changes):
    world, store = World(remember=0), {}

    def keep(records):
        store.update({record["key"]: record for record in records})

    world.cluster(gpu=8)
    world.running("ends", "stays")
    keep(world.scheduler.changes() if had_changes else [])
    world.finish("ends")
    world.submit("only-in-the-snapshot")
    world.do("started", "stays")
    snapshot = world.scheduler.snapshot()
    keep(snapshot if is_stored else [])
    world.do("cancel", "only-in-the-snapshot")
    keep(world.scheduler.changes())
    restored = Scheduler()
    restored.restore(store)
    assert [(status.action, status.state) for status in restored.actions()] == [("stays", "running")]
    assert world.scheduler.changes() == []
