"""The numbered replicas of a warm pool: their seats, their nodes, shrinking, and closing them."""

import pickle

import pytest

from engine.world import World, gpus, group, pod_set, restarted
from vecsched import Conflict, Demand, Environment, InvalidInput, Shrunk
from vecsched._internal import close_replica, confirm_releases, drop_replica, replicas_of
from vecsched.config import from_plain, to_plain

MODEL = Environment("model", gpus(4), replicas=(1, 3), concurrency=2, idle_ttl=10)
SHRINKING = Environment("model", gpus(4), replicas=(1, 3), idle_ttl=10, shrink=True)


def with_node_workers(slots=4):
    world = World(use_workers=True)
    world.cluster(nodes=4, gpu=4, placement="nodes")
    for number in range(4):
        world.do("connect_worker", f"w{number}", "east", slots, node=f"node-{number}")
    return world


def seats(world):
    """Return each replica's seats in use by number, or "closed"."""
    world.scheduler.validate()
    return {r.number: "closed" if r.closed else r.seats_in_use for r in replicas_of(world.scheduler)}


def test_an_action_takes_the_lowest_free_seat_and_its_replicas_worker():
    world = with_node_workers()
    world.submit("a", "b", "c", "d", "e", environment=MODEL)
    assert world.place("replica") == {"a": 0, "b": 0, "c": 1, "d": 1, "e": 2}
    assert [p.worker for p in world.decisions.placed] == ["w0", "w0", "w1", "w1", "w2"]
    world.finish("d", "a")
    world.submit("f", "g", environment=MODEL)
    world.submit("plain")
    assert world.place("replica") == {"f": 0, "g": 1, "plain": None}


def test_the_first_gang_is_shared_out_among_its_replicas(world):
    world.cluster("east", group("gpu", 2, gpu="H100:4"), group("cpu", 1, cpu=2, gpu=0), placement="nodes")
    demand = Demand(pod_set(1, cpu=1), pod_set(2, gpu=2))
    world.running("a", environment=Environment("pair", demand, replicas=2))
    assert world.decisions.placed[0].nodes == ("cpu-0", "cpu-0", "gpu-0", "gpu-0", "gpu-1", "gpu-1")
    assert [replica[1:] for replica in replicas_of(world.scheduler)] == [
        ("east", 0, "default", ("cpu-0", "gpu-0", "gpu-0"), (None, "H100"), 1, False),
        ("east", 1, "default", ("cpu-0", "gpu-1", "gpu-1"), (None, "H100"), 0, False),
    ]
    assert replicas_of(world.scheduler, MODEL) == []


def test_placements_keep_their_replica_through_a_restart_and_a_pickle(world):
    world.cluster(nodes=4, gpu=4, placement="nodes")
    world.running("a", "b", "c", environment=MODEL)
    placed, other = list(world.decisions.placed), restarted(world)
    assert [status.placement for status in other.scheduler.actions()] == placed
    assert [p.replica for p in pickle.loads(pickle.dumps(placed))] == [0, 0, 1]
    assert replicas_of(other.scheduler) == replicas_of(world.scheduler)


@pytest.mark.parametrize("cause", ["unhealthy", "disconnected", "removed"])
def test_a_replica_on_a_node_out_of_service_takes_no_action(cause):
    world = with_node_workers()
    world.running("a", environment=MODEL)
    if cause == "unhealthy":
        world.do("set_health", "east", False, node="node-0")
    elif cause == "disconnected":
        world.do("disconnect_worker", "w0")
    else:
        world.cluster("east", group("other", 2, gpu=4), placement="nodes")
        world.do("connect_worker", "new", "east", 4, node="other-0")
    world.submit("b", environment=MODEL)
    assert world.place("replica") == {"b": 1}


def test_the_wait_says_that_a_replicas_node_is_out_of_service():
    world, single = with_node_workers(), Environment("model", gpus(4), concurrency=2)
    world.running("a", environment=single)
    world.do("set_health", "east", False, node="node-0")
    world.submit("b", environment=single)
    assert (world.tick(), world.waits()) == ([], {"b": "environment_full"})
    assert world.explain("b").message.endswith("the nodes of 1 replica are out of service or cannot run it")


def test_a_free_seat_needs_a_slot_on_its_own_worker():
    world = with_node_workers(slots=1)
    world.submit("a", "b", environment=MODEL)
    assert (world.tick(), world.waits()) == (["a"], {"b": "worker_slots"})


def test_a_replicas_node_is_not_expected_back_when_the_action_that_brought_it_ends(world):
    world.cluster(nodes=2, gpu=4, placement="nodes")
    world.queue(policy="easy_backfill")
    world.running("warm", environment=Environment("model", gpus(2)), max_runtime=10)
    world.running("long", gpu=3, max_runtime=100)
    world.submit("head", gpu=4)
    world.submit("beside-the-replica", gpu=2)
    assert world.place("nodes") == {"beside-the-replica": ("node-0",)}


def test_idle_replicas_above_the_minimum_are_given_up(world):
    world.cluster(gpu=12)
    world.running("a", "b", "c", environment=SHRINKING)
    world.finish("a", "c")
    assert (world.tick(), world.decisions.next_wakeup) == ([], 10)
    world = restarted(world)
    world.tick(at=10)
    assert world.decisions.shrunk == [Shrunk(SHRINKING, "east", 2), Shrunk(SHRINKING, "east", 0)]
    assert (world.decisions.released, seats(world), world.gpus_used(cluster="east")) == ([], {1: 1}, 4)
    world.submit("d", "e", environment=SHRINKING)
    assert world.place("replica") == {"d": 0, "e": 2}


def test_the_minimum_stays_until_the_whole_pool_is_released(world):
    world.cluster(gpu=12)
    pair = Environment("model", gpus(4), replicas=(2, 3), idle_ttl=10, shrink=True)
    world.running("a", "b", "c", environment=pair)
    world.finish("b", "c")
    world.tick(at=10)
    assert (seats(world), world.decisions.next_wakeup) == ({0: 1, 1: 0}, None)
    world.finish("a")
    world.tick(at=20)
    assert (world.decisions.shrunk, len(world.decisions.released), seats(world)) == ([], 1, {})


def test_without_shrink_idle_replicas_stay(world):
    world.cluster(gpu=12)
    world.running("a", "b", "c", environment=MODEL)
    world.finish("c")
    world.tick(at=1000)
    assert (seats(world), world.decisions.next_wakeup) == ({0: 2, 1: 0}, None)


def test_shrink_is_part_of_the_identity_only_where_it_is_set():
    assert Environment("model", gpus(4), replicas=(1, 3), idle_ttl=10) != SHRINKING
    assert MODEL.identity == "f1572a9fd82a448cfc1aa60612d1e9f4"
    assert pickle.loads(pickle.dumps(SHRINKING)) == from_plain(Environment, to_plain(SHRINKING)) == SHRINKING
    with pytest.raises(InvalidInput, match="shrink"):
        Environment("model", gpus(4), shrink="yes")


def test_a_release_that_must_be_confirmed_stays_charged_until_then(world):
    world.cluster(gpu=8)
    confirm_releases(world.scheduler)
    world.running("a", "b", environment=SHRINKING)
    world.finish("b")
    world.submit("next", gpu=4)
    assert (world.tick(at=10), len(world.decisions.shrunk), seats(world)) == ([], 1, {0: 1, 1: "closed"})
    world.finish("a")
    assert (world.tick(at=20), len(world.decisions.released)) == ([], 1)
    world = restarted(world)
    assert (world.tick(at=99), world.decisions.released, seats(world)) == ([], [], {0: "closed", 1: "closed"})
    assert drop_replica(world.scheduler, SHRINKING, "east", 1) is True
    assert drop_replica(world.scheduler, SHRINKING, "east", 1) is False
    assert world.tick() == ["next"]


def test_a_closed_replica_keeps_its_actions_and_its_number_but_does_not_count(world):
    world.cluster(gpu=16)
    pair = Environment("model", gpus(4), replicas=2, concurrency=2)
    world.running("a", environment=pair)
    assert [close_replica(world.scheduler, pair, "east", n) for n in (0, 0, 7)] == [True, False, False]
    world.submit("b", "c", "d", environment=pair)
    assert world.place("replica") == {"b": 1, "c": 1, "d": 2}
    with world.refuses(Conflict, "replica 0 of environment .model. on cluster .east. has work"):
        drop_replica(world.scheduler, pair, "east", 0)
    world.finish("a")
    assert drop_replica(world.scheduler, pair, "east", 0) is True
    assert (seats(world), world.gpus_used(queue="default")) == ({1: 2, 2: 1}, 8)


def test_once_all_are_closed_waiting_actions_start_a_new_pool(world):
    world.cluster(gpu=16)
    pair = Environment("model", gpus(4), replicas=2)
    world.submit("a", "b", "c", environment=pair)
    world.tick()
    for number in 0, 1:
        close_replica(world.scheduler, pair, "east", number)
    assert world.place("demand") == {"c": Demand.pods(2, gpu=4)}
    assert seats(restarted(world)) == {0: "closed", 1: "closed", 2: 1, 3: 0}


def test_a_rollback_keeps_a_replica_that_another_action_is_in(world):
    world.cluster(gpu=12)
    world.running("a", "b", "c", "d", environment=MODEL)
    world.finish("a")
    world.do("rollback", "c")
    assert seats(world) == {0: 1, 1: 1}
