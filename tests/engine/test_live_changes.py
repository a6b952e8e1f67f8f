"""Changing queues and clusters under work in flight."""

import pytest

from engine.world import group
from vecsched import Cluster, Conflict, InvalidInput, Queue, Rejected, Resources, Scheduler


@pytest.fixture(autouse=True)
def east(world):
    world.cluster(gpu="H100:8")


def test_there_is_a_default_queue_only_if_none_is_given():
    assert dict(Scheduler().queues) == {"default": Queue("default")}
    assert list(Scheduler(queues=[Queue("mine")]).queues) == ["mine"]


def test_queues_and_clusters_map_names_to_current_values_and_are_read_only(world):
    world.queue(priority=7)
    world.cluster(capacity={"cpu": 1})
    assert dict(world.scheduler.queues) == {"default": Queue("default", priority=7)}
    assert dict(world.scheduler.clusters) == {"east": Cluster("east", capacity={"cpu": 1})}
    for mapping in (world.scheduler.queues, world.scheduler.clusters):
        with pytest.raises(TypeError):
            mapping["new"] = None


@pytest.mark.parametrize(
    ("lower", "reason"),
    [
        (lambda world: world.queue(max_resources={"gpu": 4}), "queue_resources"),
        (lambda world: world.queue(max_accelerators={"H100": 4}), "queue_resources"),
        (lambda world: world.queue(action_concurrency=2), "action_concurrency"),
        (lambda world: world.cluster(gpu="H100:4"), "cluster_capacity"),
    ],
)
def test_work_above_a_lowered_limit_runs_on_and_stays_counted(world, lower, reason):
    world.running("a", "b", "c", "d", gpu=2)
    lower(world)
    world.submit("next", gpu=2)
    assert world.tick() == []
    assert list(world.decisions.stops) == []
    assert world.do("usage", queue="default").resources.gpus == 8

    world.finish("a", "b")
    assert world.tick() == []
    assert world.waits() == {"next": reason}
    world.finish("c")
    assert world.tick() == ["next"]


def test_a_raised_limit_starts_waiting_work(world):
    world.queue(max_resources={"gpu": 2})
    world.submit("a", "b", gpu=2)
    world.submit("c", gpu=4)
    assert world.tick() == ["a"]
    world.queue(max_resources={"gpu": 8})
    assert world.tick() == ["b", "c"]


def test_a_lowered_depth_drops_nothing(world):
    world.submit("a", "b")
    world.queue(depth=1)
    assert world.tick() == ["a", "b"]
    world.finish("a")
    with world.refuses(Rejected, "depth"):
        world.submit("c")


def test_work_is_given_back_to_the_model_it_took_though_the_cluster_has_lost_it(world):
    world.running("a", gpu=8)
    world.cluster(gpu="A100:8")
    assert world.do("usage", cluster="east").accelerators == {"H100": 8}
    world.finish("a")
    world.submit("b", "c", gpu=8)
    assert world.tick() == ["b"]
    assert world.do("usage", cluster="east").accelerators == {"A100": 8}


def test_a_resource_that_becomes_tracked_counts_the_work_already_in_flight(world):
    world.running("a", cpu=6)
    world.cluster(cpu=8)
    world.submit("b", cpu=3)
    assert world.tick() == []
    world.finish("a")
    assert world.tick() == ["b"]


def test_new_models_and_custom_resources_leave_the_old_counts_whole(world):
    world.running("a", gpu=6)
    world.submit("b", gpu="H100:6")
    world.submit("c", gpu="NEW39:1", custom={"seat-39": 1})
    groups = [group(f"g{n}", gpu=f"NEW{n}:1", custom={f"seat-{n}": 1}) for n in range(40)]
    world.cluster("west", *groups)
    assert world.place() == {"c": "west"}
    world.finish("a")
    assert world.place() == {"b": "east"}


def test_rerouting_moves_waiting_work_but_not_work_in_flight(world):
    world.queue(clusters=["east"])
    world.cluster("west", gpu=8)
    world.running("a", gpu=8)
    world.submit("b", gpu=8)
    assert world.tick() == []
    world.queue(clusters=["west"])
    assert world.place() == {"b": "west"}
    assert world.do("status", "a").cluster == "east"


def test_setting_a_cluster_again_keeps_its_health_its_external_usage_and_its_rank(world):
    world.do("set_health", "east", False)
    world.do("set_external_usage", "east", Resources(gpu=8))
    world.cluster("west", gpu=8)
    world.cluster("east", gpu=16)
    assert world.do("usage", cluster="east").state == "unhealthy"

    world.do("set_health", "east", True)
    world.submit("a", "b", "c", gpu=8)
    assert world.place() == {"a": "east", "b": "west"}


def test_setting_a_queue_again_keeps_it_draining(world):
    world.submit("a")
    world.do("drain", "default")
    world.queue(priority="high")
    assert world.do("usage", queue="default").state == "draining"


def test_a_queue_with_work_cannot_be_removed(world):
    world.submit("a")
    for step in (world.tick, lambda: world.finish("a")):
        with world.refuses(Conflict, "default.*1"):
            world.do("remove_queue", "default")
        step()
    world.do("remove_queue", "default")
    assert dict(world.scheduler.queues) == {}
    with world.refuses(Rejected, "default"):
        world.submit("b")


def test_a_cluster_with_work_in_flight_cannot_be_removed(world):
    world.running("a", gpu=8)
    world.submit("b", gpu=8)
    with world.refuses(Conflict, "east.*1"):
        world.do("remove_cluster", "east")
    world.finish("a")
    world.do("remove_cluster", "east")
    assert world.tick() == []
    assert world.waits() == {"b": "no_cluster"}


def test_what_is_removed_and_added_again_starts_afresh(world):
    world.cluster("west", gpu=8)
    world.do("set_health", "east", False)
    world.do("set_external_usage", "east", Resources(gpu=8))
    world.do("drain", "default")
    world.do("remove_cluster", "east")
    world.do("remove_queue", "default")
    world.cluster("east", gpu=8)
    world.queue()
    world.submit("a", "b", gpu=8)
    assert world.place() == {"a": "west", "b": "east"}


def test_an_ended_action_keeps_the_names_of_its_removed_queue_and_cluster(world):
    world.running("a")
    world.finish("a")
    world.do("remove_queue", "default")
    world.do("remove_cluster", "east")
    world.queue("new")
    world.cluster("west", gpu=1)
    status = world.do("status", "a")
    assert (status.queue, status.cluster) == ("default", "east")
    assert list(world.do("actions", queue="new")) == []


def test_a_reservation_on_a_removed_cluster_is_not_explained_by_its_successor(world):
    world.queue("low", priority="low")
    world.do("set_external_usage", "east", {"gpu": 4})
    world.submit("head", gpu=8)
    world.submit("small", gpu=1, queue="low")
    assert world.tick() == []
    world.do("remove_cluster", "east")
    assert world.waits() == {"head": "no_cluster", "small": "no_cluster"}
    world.cluster("west", gpu=1)
    assert world.explain("small").blocked_by is None
    assert world.place() == {"small": "west"}


def test_a_queue_cannot_name_a_cluster_that_is_not_there(world):
    with world.refuses(InvalidInput, 'eats.*Did you mean "east"'):
        world.queue(clusters=["eats"])
