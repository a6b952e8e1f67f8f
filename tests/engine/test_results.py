"""What a tick returns, and that later calls leave it alone."""

import gc

import numpy as np
import pytest

from engine.world import World, gpus
from vecsched import Cluster, Demand, NodeGroup, Queue, Resources, Scheduler


def fields(p):
    return p.action, p.attempt, p.queue, p.cluster, p.worker, p.demand, list(p.gpu_models), p.data


def test_the_first_example_of_the_library():
    h100 = NodeGroup("h100", 2, Resources(cpu=96, memory="1Ti", gpu="H100:8"))
    s = Scheduler([Cluster("east", [h100])], [Queue("prod", priority="high"), Queue("batch")])
    train = Demand.pods(2, cpu=8, memory="64Gi", gpu="H100:8")
    s.submit("train", train, queue="prod")
    s.submit("sweep", gpus(2), queue="batch")

    assert [fields(p) for p in s.tick().placed] == [("train", 1, "prod", "east", None, train, ["H100"], None)]
    assert s.explain("sweep").message == "needs 2 GPUs; east has 0 of 16 free"
    assert list(s.queues) == ["prod", "batch"]


def test_an_idle_tick_decides_nothing(world):
    decisions = world.do("tick")
    assert (list(decisions.placed), list(decisions.stops), list(decisions.ended)) == ([], [], [])
    assert not decisions.placed
    assert len(decisions.placed.columns()["action"]) == 0
    assert decisions.next_wakeup is None


def test_placed_is_a_sequence(world):
    world.cluster(gpu=8)
    world.running("a", "b", "c")
    placed = world.decisions.placed

    assert len(placed) == 3
    assert [placed[i].action for i in (0, -1, np.int64(1))] == ["a", "c", "b"]
    assert [p.action for p in placed[1:]] == ["b", "c"]
    assert [p.action for p in reversed(placed)] == ["c", "b", "a"]
    assert placed[0] == placed[0] != placed[1]
    assert placed[1] in placed
    assert all(word in repr(placed[0]) for word in ("'a'", "'east'"))
    for index in (3, -4, 2**70):
        with pytest.raises(IndexError):
            placed[index]
    with pytest.raises(TypeError):
        placed["a"]
    with pytest.raises(AttributeError):
        placed[0].cluster = "west"


def test_columns_list_the_placements_in_order(world):
    world.cluster("east", gpu=2)
    world.cluster("west", gpu=1)
    world.queue("high", priority="high")
    world.submit("a", gpu=1)
    world.submit("b", gpu=2, queue="high")
    world.tick()

    columns = world.decisions.placed.columns()
    assert all(isinstance(column, np.ndarray) and column.shape == (2,) for column in columns.values())
    assert [columns[name].tolist() for name in ("action", "attempt", "queue", "cluster")] == [
        ["b", "a"],
        [1, 1],
        ["high", "default"],
        ["east", "west"],
    ]
    columns["action"][0] = "overwritten"
    assert world.decisions.placed[0].action == "b"


def test_placements_outlive_their_actions_their_fleet_and_their_scheduler():
    world = World(remember=0, use_workers=True)
    world.queue("old")
    world.cluster("east", gpu="H100:8")
    world.do("connect_worker", "w1", "east", 8)
    world.running("a", gpu=2, queue="old", data=["mine"])
    unread, read = world.decisions.placed, world.decisions.placed[0]

    world.finish("a")
    world.do("disconnect_worker", "w1")
    world.do("remove_queue", "old")
    world.do("remove_cluster", "east")
    world.queue("new")
    world.cluster("west", gpu="A100:10000")
    world.do("connect_worker", "w2", "west", 10_000)
    world.do("submit_many", [f"b{n}" for n in range(5000)], gpus(1), queue="new")
    assert len(world.tick()) == 5000

    expected = ("a", 1, "old", "east", "w1", gpus(2), ["H100"], ["mine"])
    assert fields(unread[0]) == fields(read) == expected
    world.scheduler = None
    gc.collect()
    assert [fields(p) for p in unread] == [expected]
    assert unread.columns()["cluster"].tolist() == ["east"]


def test_a_loop_over_placements_may_call_the_scheduler():
    world = World(remember=0)
    world.cluster(gpu=8)
    world.submit("a", "b", "c")
    seen = []
    for placement in world.do("tick").placed:
        world.finish(placement.action)
        world.running(f"after-{placement.action}")
        seen.append(placement.action)
    assert seen == ["a", "b", "c"]


@pytest.mark.parametrize("remember", [0, 150, None])
def test_large_results_stay_valid_while_their_actions_are_changed_and_forgotten(remember):
    scheduler, kept = Scheduler([Cluster("east")], remember=remember), []
    for turn in range(8):
        ids = [f"{turn}-{n}" for n in range(100)]
        scheduler.submit_many(ids, Demand.pods(1, cpu=1), data=ids)
        kept.append((ids, scheduler.tick().placed))
        if turn == 6:
            scheduler.update(ids[0], demand=Demand.pods(1, cpu=2))
            scheduler.rollback(ids[0])
            scheduler.cancel(ids[0])
        scheduler.finish_many(ids)
    for ids, placed in kept:
        assert [(p.action, p.data, p.demand) for p in placed] == [
            (id, id, Demand.pods(1, cpu=1)) for id in ids
        ]
