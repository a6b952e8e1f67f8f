"""Guarantees, lending and eviction."""

import pytest

from engine.world import POLICIES, World, group
from vecsched import InvalidInput, Queue, Scheduler


@pytest.fixture
def world():
    world = World()
    world.cluster(gpu=8)
    world.queue("high", priority="high", preempt=True)
    world.queue("low", priority="low", grace=7)
    return world


def settle(world):
    """Confirm every stop until there are none, and return who was evicted."""
    evicted = []
    for _ in range(50):
        world.tick()
        if not world.stops():
            return evicted
        evicted += world.stops()
        world.finish(*world.stops(), outcome="stopped")
    raise AssertionError(f"evictions do not stop: {evicted}")


def test_a_victim_gets_its_grace_spends_no_retry_and_keeps_its_age(world):
    world.running("victim", gpu=8, queue="low", preemptible=True)
    world.submit("later", gpu=8, queue="low")
    world.submit("urgent", gpu=8, queue="high")
    assert world.tick() == []
    assert [(s.action, s.cause, s.grace) for s in world.decisions.stops] == [("victim", "preemption", 7)]
    wait = world.explain("urgent")
    assert (wait.reason, wait.start_estimate, "victim" in wait.message) == ("preempting", 7, True)
    world.finish("victim", outcome="failed")
    assert (world.tick(), world.status("victim")) == (["urgent"], ("pending", 2))
    world.finish("urgent")
    assert (world.tick(), world.do("stats").queues["low"].counters["preempted"]) == (["victim"], 1)


@pytest.mark.parametrize(("preempt", "preemptible"), [(True, False), (False, True)])
def test_both_sides_must_agree(world, preempt, preemptible):
    world.queue("high", priority="high", preempt=preempt)
    world.running("a", gpu=8, queue="low", preemptible=preemptible)
    world.submit("urgent", gpu=8, queue="high")
    assert settle(world) == []


def test_victims_are_of_the_lowest_priority_then_the_youngest_and_few(world):
    world.running("mid", gpu=2, preemptible=True)
    for world.now, (id, size) in enumerate([("old", 1), ("wide", 4), ("young", 1)]):
        world.running(id, gpu=size, queue="low", preemptible=True)
    world.submit("urgent", gpu=4, queue="high")
    assert settle(world) == ["wide"]
    world.submit("next", gpu=1, queue="high")
    assert settle(world) == ["young"]


def test_a_head_that_is_short_of_quota_evicts_nobody(world):
    world.queue("high", priority="high", preempt=True, max_resources={"gpu": 4})
    world.running("mine", gpu=4, queue="high")
    world.running("a", gpu=4, queue="low", preemptible=True)
    world.submit("urgent", gpu=4, queue="high")
    assert settle(world) == []


def test_nothing_is_evicted_when_no_node_would_come_free(world):
    world.cluster("east", group("n", 4, gpu=8), placement="nodes")
    for node in range(4):
        world.running(f"high-{node}", pods=6, gpu=1, queue="high")
        world.running(f"x{node}", f"y{node}", gpu=1, queue="low", preemptible=True)
    world.submit("whole", gpu=8, queue="high")
    assert settle(world) == []


def test_the_node_that_takes_the_fewest_victims_is_cleared(world):
    world.cluster("east", group("n", 2, gpu=8), placement="nodes")
    world.running("one", gpu=8, queue="low", preemptible=True)
    world.running(*"abcd", gpu=2, queue="low", preemptible=True)
    world.submit("whole", gpu=8, queue="high")
    assert settle(world) == ["one"]


def test_two_guaranteed_queues_do_not_play_ping_pong():
    world = World()
    world.cluster(cpu=11)
    for name in "AB":
        world.queue(name, guaranteed={"cpu": 5}, preempt=True)
    world.running(*(f"a{n}" for n in range(5)), cpu=2, queue="A", preemptible=True)
    world.submit(*(f"b{n}" for n in range(5)), cpu=2, queue="B", preemptible=True)
    assert sorted(settle(world)) == ["a3", "a4"]
    assert [world.do("usage", queue=name).resources.cpu_milli for name in "AB"] == [6000, 4000]
    assert world.tick(at=10_000) == settle(world) == []


@pytest.mark.parametrize("policy", POLICIES)
def test_the_victim_does_not_get_back_in_first(policy):
    world = World()
    world.cluster(cpu=300)
    world.queue("A", guaranteed={"cpu": 150}, preempt=True, policy=policy)
    world.queue("E", priority="low")
    world.running("a", cpu=250, queue="A")
    world.running("e", cpu=50, queue="E", preemptible=True)
    world.submit("more", cpu=50, queue="A")
    assert settle(world) == ["e"]
    assert world.states() == {"a": "assigned", "e": "pending", "more": "assigned"}


def test_freed_capacity_is_kept_even_from_higher_priority_and_across_a_restart(world):
    world.queue("top", priority=1000)
    world.running("a", "b", gpu=4, queue="low", preemptible=True)
    world.submit("urgent", gpu=8, queue="high")
    world.tick()
    world.finish("a", outcome="stopped")
    world.submit("thief", gpu=4, queue="top")
    records, world.scheduler = world.scheduler.snapshot(), Scheduler(clock=lambda: world.now)
    world.do("restore", records)
    assert (world.tick(), world.stops()) == ([], {})
    assert (world.explain("thief").reason, world.explain("thief").blocked_by) == ("reserved", "urgent")
    world.finish("b", outcome="stopped")
    assert world.tick() == ["urgent"]


@pytest.mark.parametrize("change", ["cancel", "external"])
def test_a_nomination_lapses(world, change):
    world.queue("top", priority=1000)
    world.running("a", gpu=8, queue="low", preemptible=True)
    world.submit("urgent", gpu=8, queue="high")
    world.tick()
    if change == "cancel":
        world.do("cancel", "urgent")
    else:
        world.do("set_external_usage", "east", {"gpu": 1})
    world.finish("a", outcome="stopped")
    world.submit("other", gpu=4, queue="top")
    assert world.tick() == ["other"]


def test_a_guarantee_protects_from_priority_and_reclaims_from_it(world):
    world.queue("low", priority="low", guaranteed={"gpu": "NVIDIA:4"}, preempt=True)
    world.running("h1", "h2", gpu=4, queue="high", preemptible=True)
    world.submit("mine", gpu=4, queue="low", preemptible=True)
    assert settle(world) == ["h2"]
    assert world.states() == {"h1": "assigned", "h2": "pending", "mine": "assigned"}


def test_a_queue_below_its_guarantee_is_served_first(world):
    world.queue("owner", guaranteed={"gpu": 8})
    world.running("a", gpu=4, queue="owner")
    world.submit("older", gpu=4)
    world.submit("b", gpu=4, queue="owner")
    assert world.tick() == ["b"]


@pytest.mark.parametrize(
    ("lend", "preemptible", "starts"),
    [("any", False, True), ("preemptible", True, True), ("preemptible", False, False), ("none", True, False)],
)
def test_lend_says_who_may_use_an_idle_guarantee(world, lend, preemptible, starts):
    world.queue("owner", priority="low", guaranteed={"gpu": 4}, lend=lend)
    world.submit("a", "b", gpu=4, preemptible=preemptible)
    assert world.tick() == ["a", "b"][: 1 + starts]
    if not starts:
        assert world.explain("b").reason == "reserved"
        assert "guarantee of queue owner" in world.explain("b").message
        world.running("own", gpu=4, queue="owner")


def test_what_needs_an_unlent_guarantee_is_infeasible(world):
    world.queue("owner", guaranteed={"gpu": 4}, lend="none")
    world.submit("big", gpu=5)
    assert (world.tick(), world.waits()) == ([], {"big": "infeasible"})
    assert "lends to nobody" in world.explain("big").message


def test_the_fields_are_checked():
    assert Queue("q", preempt="True").preempt is True
    for fields in {"preempt": "maybe"}, {"lend": "all"}, {"guaranteed": {"gpu": "H100|A100:8"}}:
        with pytest.raises(InvalidInput, match=next(iter(fields))):
            Queue("q", **fields)


def test_a_guarantee_of_one_model_keeps_no_other_idle(world):
    world.queue("owner", guaranteed={"gpu": "A100:8"}, lend="none")
    world.running("a", gpu=8)


def test_preemptible_work_occupies_the_lent_part_whenever_it_came(world):
    world.queue("owner", guaranteed={"gpu": 4}, lend="preemptible")
    world.running("borrower", gpu=4, queue="low", preemptible=True)
    world.submit("firm", gpu=4, queue="high")
    assert (world.tick(), world.stops()) == (["firm"], {})


@pytest.mark.parametrize("guaranteed", [{"gpu": "H100:8"}, {"cpu": 8}])
def test_a_guarantee_reclaims_nothing_for_a_head_that_does_not_draw_on_it(world, guaranteed):
    world.queue("low", priority="low", guaranteed=guaranteed, preempt=True)
    world.running("a", gpu=8, queue="high", preemptible=True)
    world.submit("b", gpu=8, queue="low")
    assert settle(world) == []


def test_a_head_does_not_wait_for_a_victim_on_a_dead_node(world):
    world.cluster("east", group("n", 2, gpu=8), placement="nodes")
    world.running("a", "b", gpu=8, queue="low", preemptible=True)
    world.submit("urgent", gpu=8, queue="high")
    assert (world.tick(), list(world.stops())) == ([], ["b"])
    world.do("set_health", "east", False, node="n-1")
    assert (settle(world), world.status("urgent")) == (["a"], ("assigned", 1))
