"""`resize`, and the calls by which the service follows pods that another scheduler places."""

import pytest

from engine.world import World, gpus, group, pod_set, restarted
from vecsched import Demand, Environment, InvalidInput, PodSet, Retry, UnknownAction, _internal


def pods(count, gpu=2, **rules):
    return Demand(PodSet(count, {"gpu": gpu}, **rules))


def nodes_of(world, id):
    return list(world.do("status", id).placement.nodes)


def test_growth_is_charged_and_shrinking_frees_room_at_once(world):
    world.cluster(gpu=8)
    world.running("elastic", demand=pods(1))
    assert world.do("resize", "elastic", pods(4)) is True
    world.submit("next", gpu=4)
    assert (world.tick(), world.gpus_used(queue="default")) == ([], 8)
    assert world.do("resize", "elastic", pods(2)) is True
    assert (world.tick(), world.do("status", "elastic").demand) == (["next"], pods(2))


@pytest.mark.parametrize("limit", ["capacity", "queue", "tenant", "model", "shape", "health", "stopping"])
def test_growth_that_would_not_pass_the_gate_changes_nothing(world, limit):
    world.cluster(nodes=2, gpu="H100:5", capacity={"gpu": 4} if limit == "capacity" else None)
    world.tenant(max_resources={"gpu": 4} if limit == "tenant" else None)
    world.queue(
        tenant="team",
        max_resources={"gpu": 4} if limit == "queue" else None,
        max_accelerators={"H100": 4} if limit == "model" else None,
    )
    world.running("a", demand=pods(2))
    world.do("set_health", "east", limit != "health")
    if limit == "stopping":
        world.do("cancel", "a")
    before = world.picture(), world.scheduler.snapshot()
    assert world.do("resize", "a", pods(5 if limit == "shape" else 3), remove=[0]) is False
    assert (world.picture(), world.scheduler.snapshot()) == before
    assert world.do("resize", "a", pods(1)) is True


def test_growth_needs_no_second_slot():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.queue(action_concurrency=1)
    world.do("connect_worker", "w", "east", 1)
    world.running("a", demand=pods(1))
    assert world.do("resize", "a", pods(4)) is True


def test_growth_takes_only_what_a_reservation_can_spare(world):
    world.cluster(gpu=10)
    world.queue("other", policy="easy_backfill")
    world.running("short", gpu=5, max_runtime=100)
    world.running("elastic", demand=pods(1, gpu=1))
    world.submit("head", gpu=8, queue="other")
    assert world.tick() == []
    assert [world.do("resize", "elastic", pods(count, gpu=1)) for count in (3, 2, 3)] == [False, True, False]
    world.finish("short")
    assert world.tick() == ["head"]


def test_growth_that_ends_before_the_shadow_time_passes_a_reservation(world):
    world.cluster(gpu=10)
    world.queue(policy="easy_backfill")
    world.running("long", gpu=5, max_runtime=100)
    world.running("elastic", demand=pods(1, gpu=1), max_runtime=50)
    world.submit("head", gpu=10)
    assert world.tick() == []
    assert world.do("resize", "elastic", pods(5, gpu=1)) is True


def test_growth_does_not_take_what_victims_free_for_a_nominee(world):
    world.cluster(gpu=8)
    world.queue("urgent", priority="high", preempt=True)
    world.running("elastic", demand=pods(1))
    world.running("victim", gpu=6, preemptible=True)
    world.submit("nominee", gpu=6, queue="urgent")
    world.tick()
    world.finish("victim", outcome="stopped")
    assert world.do("resize", "elastic", pods(2)) is False


def test_the_pods_that_are_named_give_their_nodes_back_and_the_others_stay(world):
    world.cluster(nodes=3, gpu=8, placement="nodes")
    world.running("gang", demand=pods(3, gpu=8))
    assert world.do("resize", "gang", pods(2, gpu=8), remove=[0]) is True
    assert nodes_of(world, "gang") == ["node-1", "node-2"]
    world.submit("next", gpu=8)
    assert world.place("nodes") == {"next": ("node-0",)}
    assert world.do("resize", "gang", pods(3, gpu=8)) is False
    world.finish("next")
    assert world.do("resize", "gang", pods(3, gpu=8)) is True
    assert nodes_of(restarted(world), "gang") == ["node-1", "node-2", "node-0"]


def test_pods_grow_in_place_only_where_their_own_nodes_have_room(world):
    world.cluster(nodes=2, gpu=8, placement="nodes")
    world.running("a", "b", gpu=3)
    assert [world.do("resize", "a", gpus(count)) for count in (6, 5, 1)] == [False, True, True]
    assert (nodes_of(world, "a"), world.gpus_used(cluster="east")) == (["node-0"], 4)


def test_new_pods_keep_to_the_model_and_the_topology_of_the_others(world):
    racks = [group(name, 2, gpu="H100:4", labels={"rack": name}) for name in "ab"]
    world.cluster("east", *racks, group("c", 4, gpu="A100:4", labels={"rack": "c"}), placement="nodes")
    world.running("near", demand=pods(1, "A100:4", within="rack"))
    assert [world.do("resize", "near", pods(n, "A100:4", within="rack")) for n in (5, 4)] == [
        False,
        True,
    ]
    assert nodes_of(world, "near") == ["c-0", "c-1", "c-2", "c-3"]
    spread = {"gpu": "H100|A100:1", "spread_by": "rack", "spread_limit": 2}
    world.running("apart", demand=pods(1, **spread))
    world.finish("near")
    assert [world.do("resize", "apart", pods(count, **spread)) for count in (5, 4)] == [False, True]
    assert nodes_of(world, "apart") == ["a-0", "b-0", "a-0", "b-0"]


def test_a_pod_set_may_be_emptied_and_another_added(world):
    world.cluster(nodes=2, cpu=8, gpu="H100:8", placement="nodes")
    world.running("ray", demand=Demand(pod_set(cpu=2)))
    assert world.do("resize", "ray", Demand(pod_set(0, cpu=2), pod_set(2, gpu=8))) is True
    placement = world.do("status", "ray").placement
    assert (placement.gpu_models, placement.nodes) == ((None, "H100"), ("node-0", "node-1"))


def test_a_retry_and_the_end_have_the_submitted_demand_even_after_a_restart(world):
    world.cluster(gpu=8)
    world.running("a", demand=pods(2), retry=Retry(1))
    world.do("resize", "a", pods(4))
    world = restarted(world)
    assert world.do("submit", "a", pods(2), retry=Retry(1)) is False
    world.finish("a", outcome="failed")
    assert world.place("demand") == {"a": pods(2)}
    assert [world.do("resize", "a", pods(0), attempt=number) for number in (1, 2)] == [False, True]
    world = restarted(world)
    world.finish("a")
    assert (world.do("status", "a").demand, world.do("resize", "a", pods(1))) == (pods(2), False)


def test_an_update_outlasts_a_resize_and_a_placement_keeps_its_demand(world):
    world.cluster(gpu=8)
    world.running("a", demand=pods(2))
    placed = world.decisions.placed
    world.do("update", "a", demand=pods(3))
    world.do("resize", "a", pods(1))
    world.finish("a", outcome="lost")
    assert (placed[0].demand, world.place("demand")) == (pods(2), {"a": pods(3)})


@pytest.mark.parametrize(
    ("demand", "options", "words"),
    [
        (pods(1, selector={"zone": "a"}), {}, "pod set 0: resize changes counts and amounts"),
        (pods(1, gpu="A100:2"), {}, "other gpu models"),
        (Demand(*pods(1).pod_sets, within="rack"), {}, "cannot change a demand's `within`"),
        (pods(1), {"remove": [2]}, "remove names pod 2, and the attempt has 2"),
        (pods(1), {"remove": [-1]}, "a pod in remove"),
        (pods(1), {"remove": 1}, "remove must be a list"),
        (pods(1), {"attempt": "one"}, "attempt"),
        (3, {}, "demand must be a Demand"),
    ],
)
def test_bad_arguments_are_refused(world, demand, options, words):
    world.cluster(gpu=8)
    world.running("a", demand=pods(2))
    with world.refuses(InvalidInput, words):
        world.do("resize", "a", demand, **options)


def test_only_a_known_action_outside_environments_can_be_resized(world):
    world.cluster(gpu=8)
    world.running("warm", environment=Environment("e", gpus(1)))
    with world.refuses(InvalidInput, "runs in an environment"):
        world.do("resize", "warm", gpus(2))
    with world.refuses(UnknownAction):
        world.do("resize", "nobody", gpus(2))


def test_a_pod_is_charged_to_the_node_and_the_model_that_it_was_found_on(world):
    world.cluster("east", group("h", gpu="H100:8"), group("x", gpu="A100:8"), placement="nodes")
    world.running("a", demand=pods(1, "H100:1"))
    assert _internal.move_pods(world.scheduler, "a", ["unknown"]) is False
    assert _internal.move_pods(world.scheduler, "a", ["x-0"]) is True
    assert world.do("usage", cluster="east").accelerators == {"A100": 1}
    world.submit("b", gpu=8)
    assert world.place("nodes") == {"b": ("h-0",)}


def test_a_replicas_pod_is_charged_to_the_node_that_it_was_found_on(world):
    world.cluster(nodes=2, gpu=8, placement="nodes")
    environment = Environment("e", pods(2, gpu=1))
    world.running("warm", environment=environment)
    assert _internal.move_replica_pods(world.scheduler, environment, "east", 0, ["unknown", "node-1"]) is True
    world.submit("whole", gpu=8)
    assert (world.tick(), world.waits()) == ([], {"whole": "fragmented"})
    assert _internal.replicas_of(restarted(world).scheduler)[0].nodes == ("node-0", "node-1")


def test_a_node_takes_no_more_pods_than_it_has_room_for_even_after_a_restart():
    world = World(use_workers=True)
    world.cluster(nodes=2, gpu=8, placement="nodes")
    world.do("connect_worker", "w", "east", 100)
    for node, room in ("node-0", 1), ("node-1", 2):
        _internal.set_pod_room(world.scheduler, "east", node, room)
    world.do("set_external_usage", "east", {"gpu": 1}, node="node-0")
    records, world = world.scheduler.snapshot(), World(use_workers=True)
    world.do("restore", records)
    world.submit("gang", pods=3, gpu=1)
    world.submit("more", gpu=1)
    assert world.place("nodes") == {"gang": ("node-0", "node-1", "node-1")}
    assert world.waits() == {"more": "worker_slots"}
    assert world.explain("more").message.endswith("on east have as many pods as they allow")
    world.cluster(nodes=1, gpu=8, placement="nodes")
    world.finish("gang")
    world.cluster(nodes=2, gpu=8, placement="nodes")
    world.submit("wide", pods=8, gpu=1)
    assert world.tick() == ["more", "wide"]


@pytest.mark.parametrize("has_blocked_head", [False, True])
def test_a_burst_of_evictions_is_spread_over_ticks_that_follow_at_once(world, has_blocked_head):
    _internal.limit_evictors(world.scheduler, 2)
    world.cluster(nodes=5, gpu=1, cpu=1, placement="nodes")
    world.queue("urgent", priority="high", preempt=True, policy="greedy_capacity")
    world.running("fixed", cpu=1)
    world.running(*"abcde", gpu=1, preemptible=True)
    world.submit(*["head"] * has_blocked_head, pods=5, cpu=1, queue="urgent")
    world.submit(*"vwxyz", gpu=1, queue="urgent")
    ticks = [world.do("tick") for _ in range(3)]
    assert [(len(each.stops), each.next_wakeup) for each in ticks] == [(2, 0), (2, 0), (1, None)]
    assert [stop.eviction.action for each in ticks for stop in each.stops[::-1]] == list("vwxyz")
