"""`submit_many` and `finish_many`: like the single calls, but all or nothing."""

import numpy as np
import pytest

from engine.world import World, gpus
from vecsched import Conflict, InvalidInput, Rejected


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu=8)
    world.queue("other")


def described(world):
    return [(s.action, s.demand, s.queue, s.run, s.data) for s in world.do("actions")]


def test_one_value_serves_every_id(world):
    added = world.do("submit_many", ["a", "b"], gpus(1), queue="other", run="rr", max_runtime="1h")
    assert (added.dtype, added.tolist()) == (bool, [True, True])
    assert described(world) == [(id, gpus(1), "other", "rr", None) for id in "ab"]
    assert world.do("submit", "b", gpus(1), queue="other", run="rr", max_runtime=3600) is False


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_each_argument_may_be_one_per_id(world, kind):
    world.do(
        "submit_many",
        kind(["a", "b"]),
        kind([gpus(1), gpus(2)]),
        queue=kind(["other", "default"]),
        run=kind(["r", None]),
        max_runtime=kind([10, 20.5]),
        data=kind([1, 2]),
    )
    assert described(world) == [("a", gpus(1), "other", "r", 1), ("b", gpus(2), "default", None, 2)]
    assert world.do("submit", "b", gpus(2), max_runtime=20.5) is False
    assert [type(id) for id in world.tick()] == [str, str]


def test_ids_may_come_from_a_generator(world):
    world.do("submit_many", (id for id in "ab"), gpus(1))
    assert world.tick() == ["a", "b"]


def test_no_ids_give_an_empty_array(world):
    for result in (world.do("submit_many", [], gpus(1)), world.do("finish_many", [], "succeeded")):
        assert (result.dtype, result.shape) == (bool, (0,))


def test_repeats_are_false_and_take_no_depth(world):
    world.queue(depth=3)
    world.submit("a", gpu=1)
    assert world.do("submit_many", list("abbc"), gpus(1)).tolist() == [False, True, False, True]
    assert world.tick() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("change", "error", "match"),
    [
        ({"ids": ["a", "b", 7]}, InvalidInput, "id"),
        ({"ids": "abc"}, InvalidInput, "ids"),
        ({"ids": None}, InvalidInput, "ids"),
        ({"ids": {"a", "b", "c"}}, InvalidInput, "ids"),
        ({"ids": np.array([["a", "b", "c"]])}, InvalidInput, "id"),
        ({"ids": ["a", "b", "known"]}, Conflict, "known"),
        ({"ids": ["a", "twice", "twice"], "max_runtime": [1, 1, 2]}, Conflict, "twice"),
        ({"demands": [gpus(1), gpus(1)]}, InvalidInput, "demands.*2.*3|3.*2"),
        ({"demands": [gpus(1), gpus(1), 8]}, InvalidInput, "demand"),
        ({"queue": ["default", "default", "nowhere"]}, Rejected, "nowhere"),
        ({"queue": ["default", "shallow", "shallow"]}, Rejected, "depth"),
        ({"queue": ["default", "default", "other"]}, Rejected, "drained"),
        ({"run": ["r", "r", 7]}, InvalidInput, "run"),
        ({"max_runtime": np.array([1, 1, np.nan])}, InvalidInput, "max_runtime"),
        ({"max_runtime": [1] * 4}, InvalidInput, "max_runtime"),
    ],
)
def test_a_fault_anywhere_in_a_bulk_submit_changes_nothing(world, change, error, match):
    world.queue("shallow", depth=1)
    world.do("drain", "other")
    world.running("known", gpu=2)
    with world.refuses(error, match):
        world.do("submit_many", **{"ids": ["a", "b", "c"], "demands": gpus(1)} | change)
    world.running("a", gpu=6)


def test_an_iterable_that_fails_midway_changes_nothing(world):
    def ids():
        yield "a"
        raise OSError("the file is gone")

    with world.refuses(OSError):
        world.do("submit_many", ids(), gpus(1))
    world.running("a")
    with world.refuses(OSError):
        world.do("finish_many", ids(), "succeeded")


def test_a_bulk_finish_says_which_reports_counted(world):
    world.running("a", "b", "c", gpu=1)
    world.submit("waiting")
    ids = ["a", "a", "unheard-of", "waiting", "b", "c"]
    outcomes = ["failed", *["succeeded"] * 5]
    counted = world.do("finish_many", ids, outcomes, attempts=np.array([1, 1, 1, 1, 2, 1]))

    assert (counted.dtype, counted.tolist()) == (bool, [True, False, False, False, False, True])
    assert world.states() == {"a": "failed", "b": "assigned", "c": "succeeded", "waiting": "pending"}


def test_a_column_of_placements_can_be_finished_while_they_are_being_forgotten():
    world = World(remember=1)
    world.cluster(gpu=8)
    world.running("a", "b", "c", gpu=1)
    columns = world.decisions.placed.columns()
    assert world.do("finish_many", columns["action"], "succeeded", attempts=columns["attempt"]).all()
    assert world.states() == {"c": "succeeded"}


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"ids": ["a", None]}, "id"),
        ({"ids": "ab"}, "ids"),
        ({"outcomes": ["succeeded", "suceeded"]}, 'Did you mean "succeeded"'),
        ({"outcomes": ["succeeded"]}, "outcomes"),
        ({"attempts": [1, -1]}, "attempt"),
        ({"attempts": [1, 1, 1]}, "attempts"),
    ],
)
def test_a_fault_anywhere_in_a_bulk_finish_changes_nothing(world, change, match):
    world.running("a", "b", gpu=1)
    with world.refuses(InvalidInput, match):
        world.do("finish_many", **{"ids": ["a", "b"], "outcomes": "succeeded"} | change)
