"""Submitting a `Workload`, and each option when repeated or in bulk."""

import pytest

from engine.world import gpus
from vecsched import Conflict, Environment, InvalidInput, Retry, Workload

OPTIONS = {  # two values of each
    "parent": ("p", "q"),
    "task": ("t", "u"),
    "environment": (Environment("e", gpus(1)), Environment("e", gpus(1), version="2")),
    "clusters": (["east"], ["west"]),
    "prefer": (["east"], ["west"]),
    "max_queued_time": (10, 20),
    "deadline": (10, 20),
    "retry": (Retry(1), Retry(1, backoff=1)),
    "finalize": (True, False),
    "priority": (1, -1),
    "expected_runtime": (10, 20),
    "not_before": (-10, -20),
}


@pytest.fixture(autouse=True)
def fleet(world):
    world.cluster(gpu=8)
    world.cluster("west", gpu=4)


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_a_repeated_submit_must_agree_on_every_option(world, name, ended):
    first, other = OPTIONS[name]
    world.running("a", demand=gpus(1), **{name: first})
    if ended:
        world.finish("a")
    assert world.do("submit", "a", gpus(1), **{name: first}) is False
    with world.refuses(Conflict, name):
        world.do("submit", "a", gpus(1), **{name: other})


@pytest.mark.parametrize("name", OPTIONS)
def test_in_bulk_an_option_is_one_value_or_one_for_each(world, name):
    first, other = OPTIONS[name]
    world.do("submit_many", ["a", "b"], gpus(1), **{name: first})
    world.do("submit_many", ["c", "d"], gpus(1), **{name: [first, other]})
    for id, value in zip("abcd", [first, first, first, other], strict=True):
        assert world.do("submit", id, gpus(1), **{name: value}) is False


@pytest.mark.parametrize("name", OPTIONS)
def test_in_bulk_a_bad_or_missing_value_stores_nothing(world, name):
    first, _ = OPTIONS[name]
    for values in ([first, object()], [first] * 3):
        with world.refuses(InvalidInput, name):
            world.do("submit_many", ["a", "b"], gpus(1), **{name: values})
    assert (world.tick(), world.decisions.next_wakeup) == ([], None)


def test_a_workload_stands_for_its_demand_and_its_options(world):
    options = {"task": "t", "max_runtime": 10, "max_queued_time": 20, "deadline": 30, "retry": Retry(1)}
    options["environment"] = Environment("e", gpus(2))
    assert world.do("submit", "a", Workload(gpus(1), kind="Job", name="train", **options)) is True
    assert world.do("submit", "a", gpus(1), **options) is False
    assert world.place("demand") == {"a": gpus(2)}
    assert world.decisions.next_wakeup == 10


def test_an_argument_overrides_the_workloads_own(world):
    world.do("submit", "a", Workload(gpus(1), max_runtime=10, retry=Retry(3)), max_runtime=99, retry=Retry(0))
    world.tick()
    assert world.decisions.next_wakeup == 99
    world.finish("a", outcome="failed")
    assert world.states() == {"a": "failed"}


def test_workloads_and_demands_mix_in_bulk(world):
    world.do("submit_many", ["a", "b"], [Workload(gpus(1), max_runtime=10), gpus(2)])
    world.do("submit_many", ["c", "d"], Workload(gpus(1), deadline=10))
    assert world.place("demand") == {"a": gpus(1), "b": gpus(2), "c": gpus(1), "d": gpus(1)}
    world.tick(at=10)
    assert world.stops() == {"a": "max_runtime", "c": "deadline", "d": "deadline"}


def test_why_not_takes_a_workload(world):
    assert world.do("why_not", Workload(gpus(1))) is None
    assert world.do("why_not", Workload(gpus(16))).reason == "infeasible"
