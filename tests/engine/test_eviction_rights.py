"""Evictions do not go round in rings, and reports say who took what and by which right."""

import attrs
import pytest

from engine.sharing_world import every_kind, sharing_world  # noqa: F401
from engine.world import group


def evictors_until_quiet(world):
    """Confirm every stop until none comes. Return each tick's evictors, one tick after another."""
    evictors = []
    for _ in range(20):
        if not (victims := world.evicted()):
            return evictors
        evictors += {stop.eviction.action for stop in world.decisions.stops}
        world.now += 30
        world.finish(*victims, outcome="stopped")
    pytest.fail(f"evictions do not stop: {evictors}")


@every_kind(["gpu"], ["totals", "nodes"])
def test_three_queues_that_each_borrow_anothers_guarantee_do_not_evict_in_a_ring(world):
    world.machines(group("box", gpu=4, cpu=4, memory="4Gi"))
    gpu, cpu, memory = {"gpu": 4}, {"cpu": 4}, {"memory": "4Gi"}
    # Any two of these conflict. Each is guaranteed one resource that it uses, and half of the other.
    for name, guaranteed, demand in [
        ("a", gpu | {"cpu": 2}, gpu | cpu),
        ("b", cpu | {"memory": "2Gi"}, cpu | memory),
        ("c", memory | {"gpu": 2}, memory | gpu),
    ]:
        world.queue(name, guaranteed=guaranteed, preempt=True)
        world.submit(name, queue=name, **demand, preemptible=True)
    evictors = evictors_until_quiet(world)
    assert len(evictors) == len(set(evictors))
    assert sorted(world.states().values()) == ["assigned", "pending", "pending"]


@every_kind()
def test_two_priorities_under_one_guarantee_and_a_third_queue_do_not_evict_in_a_ring(world):
    world.alike(2, size=4)
    world.tenant("team", guaranteed=world.units(4))
    world.queue("high", tenant="team", priority="high", preempt=True)
    world.queue("low", tenant="team", priority="low", preempt=True)
    world.queue("third", preempt=True)
    for queue in "third", "low", "high":
        world.submit_all(queue, 2 if queue != "high" else 1, queue=queue, **world.units(4), preemptible=True)
        evictors = evictors_until_quiet(world)
        assert len(evictors) == len(set(evictors))
    assert world.states()["high0"] == "assigned"
    assert world.reclaim() == ([], [])


@every_kind()
def test_higher_priority_does_not_take_back_what_a_guarantee_reclaimed(world):
    world.alike(1, size=4)
    world.queue("owner", priority="low", guaranteed=world.units(4), preempt=True)
    world.queue("urgent", priority="high", preempt=True)
    world.fill("borrowed", 1, queue="urgent", **world.units(4))
    world.submit("claim", queue="owner", **world.units(4), preemptible=True)
    assert evictors_until_quiet(world) == ["claim"]


@every_kind(["gpu"])
def test_an_action_may_evict_again_after_an_outside_event(world):
    world.machines(group("one", gpu="H100:4"), group("two", gpu="A100:4"))
    world.queue("low", priority="low")
    world.queue("middle", preempt=True)
    world.queue("high", priority="high", preempt=True)
    world.running("on_a100", queue="low", gpu="A100:4", preemptible=True)
    world.running("on_h100", queue="low", gpu="H100:4", preemptible=True)
    world.submit("flexible", queue="middle", gpu=4, preemptible=True)
    (victim,), _ = world.reclaim()
    (model,) = world.decisions.placed[0].gpu_models
    world.submit("picky", queue="high", gpu=f"{model}:4")
    # That submit is an outside event, so the displaced action may evict a second time.
    assert evictors_until_quiet(world) == ["picky", "flexible"]
    assert world.states()[victim] == "pending"


RIGHTS = {
    "queue": ({"guaranteed": {"gpu": 4}}, {}, ("guarantee", "vision"), "guarantee of vision"),
    "tenant": ({}, {"guaranteed": {"gpu": 4}}, ("guarantee", "research"), "guarantee of research"),
    "priority": ({"priority": "high"}, {}, ("priority", None), "higher priority"),
}


@every_kind(["gpu"], ["totals", "nodes"])
@pytest.mark.parametrize(("queue", "tenant", "right", "words"), RIGHTS.values(), ids=RIGHTS)
def test_a_stop_and_the_victims_wait_say_who_took_the_room_and_by_what_right(
    world, queue, tenant, right, words
):
    world.alike(1, size=4)
    world.tenant("research", **tenant)
    world.tenant("team", parent="research")
    world.queue("vision", tenant="team", preempt=True, **queue)
    world.running("victim", gpu=4, preemptible=True)
    world.submit("claim", queue="vision", gpu=4)
    assert world.evicted() == ["victim"]
    assert attrs.astuple(world.decisions.stops[0].eviction) == ("claim", "vision", *right)
    assert world.explain("claim").reason == "preempting"
    assert words in world.explain("claim").message

    world.finish("victim", outcome="stopped")
    assert world.tick() == ["claim"]
    message = world.explain("victim").message
    assert "attempt 1 was evicted for claim of queue vision" in message
    assert words in message


def test_parallel_evictions_each_name_their_own_action(world):
    world.alike(1, size=3)
    world.queue("owner", guaranteed={"gpu": 3}, preempt=True)
    world.fill("borrowed", 3, gpu=1)
    claims = world.submit_all("claim", 3, queue="owner", gpu=1)
    world.tick()
    assert sorted(stop.eviction.action for stop in world.decisions.stops) == claims


def test_other_stops_name_no_eviction(world):
    world.cluster(gpu=2)
    world.running("cancelled", "slow", gpu=1, max_runtime=10)
    world.do("cancel", "cancelled")
    world.tick(at=20)
    assert [stop.eviction for stop in world.decisions.stops] == [None, None]


@every_kind(["gpu"], ["totals"])
def test_a_later_attempt_that_was_lost_is_not_reported_as_evicted(world):
    world.cluster(gpu=4)
    world.queue("owner", guaranteed={"gpu": 4}, preempt=True)
    world.running("victim", gpu=4, preemptible=True)
    world.submit("claim", queue="owner", gpu=4)
    world.reclaim()
    world.finish("claim")
    assert world.tick() == ["victim"]
    world.finish("victim", outcome="lost")
    assert "evicted" not in world.explain("victim").message


def test_a_reservation_of_room_is_not_blamed_on_a_tenant_without_a_quota(world):
    world.cluster(gpu=8)
    world.tenant("lab")
    world.queue("gangs", tenant="lab", hold_after=0)
    world.queue("other", tenant="lab")
    world.running("busy", queue="gangs", gpu=4)
    world.submit("gang", queue="gangs", gpu=8)
    world.tick()
    world.submit("small", queue="other", gpu=2)
    assert world.tick(at=1) == []
    assert "the room on east is reserved for gang" in world.explain("small").message


@every_kind(["gpu"])
def test_usage_shows_the_guarantee_what_is_borrowed_and_the_share(world):
    world.machines(group("new", gpu="H100:8", cpu=16), group("old", gpu="A100:8", cpu=16))
    world.tenant("company")
    world.tenant("research", parent="company", guaranteed={"gpu": 7})
    world.queue("vision", tenant="research", guaranteed={"gpu": "H100:4", "cpu": 2}, weight=5)
    world.running("new", queue="vision", gpu="H100:6", cpu=3)
    world.running("old", queue="vision", gpu="A100:2")

    queue = world.do("usage", queue="vision")
    assert (queue.parent, queue.guaranteed) == ("research", world.scheduler.queues["vision"].guaranteed)
    assert (queue.borrowed.gpus, queue.borrowed.cpu_milli, queue.share) == (4, 1000, 0.5)
    assert queue.borrowed_accelerators == {"H100": 2, "A100": 2}
    tenant = world.do("usage", tenant="research")
    assert (tenant.parent, tenant.guaranteed.gpus, tenant.borrowed.gpus, tenant.share) == (
        "company",
        7,
        1,
        0.5,
    )
    cluster = world.do("usage", cluster=next(iter(world.scheduler.clusters)))
    assert (cluster.guaranteed, cluster.borrowed, cluster.share) == (None, None, None)


def test_nothing_is_borrowed_within_a_guarantee_and_everything_without_one(world):
    world.cluster(gpu=8, cpu=8)
    world.queue("owner", guaranteed={"gpu": 4})
    world.running("own", queue="owner", gpu=3, cpu=1)
    world.running("loan", gpu=2, cpu=4)
    owner, guest = world.do("usage", queue="owner"), world.do("usage", queue="default")
    assert not (owner.borrowed.gpus or owner.borrowed.cpu_milli or any(owner.borrowed_accelerators.values()))
    assert (guest.guaranteed, guest.borrowed.gpus, guest.borrowed.cpu_milli) == (None, 2, 4000)


def test_stats_have_a_tally_and_a_usage_for_each_subtree(world):
    world.cluster(gpu=4)
    world.tenant("research", guaranteed={"gpu": 1})
    world.tenant("team", parent="research")
    world.queue("vision", tenant="team")
    world.queue("speech", tenant="research")
    world.running("v", queue="vision", gpu=2)
    world.running("s", queue="speech", gpu=1)
    world.submit("waiting", queue="vision", gpu=4)
    stats = world.do("stats")
    assert {name: (t.in_flight, t.pending) for name, t in stats.tenants.items()} == {
        "research": (2, 1),
        "team": (1, 1),
    }
    for kind, tallies in ("tenant", stats.tenants), ("queue", stats.queues):
        for name, tally in tallies.items():
            assert attrs.asdict(tally.usage) == attrs.asdict(world.do("usage", **{kind: name}))
