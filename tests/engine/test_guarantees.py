"""A guarantee protects and entitles work resource by resource, and comes back in one grace period."""

import pytest

from engine.sharing_world import HOUR, every_kind, sharing_world  # noqa: F401
from engine.world import POLICIES, group

NOT_GPUS = ["cpu", "memory", "custom"]


@every_kind(["gpu"])
def test_a_guarantee_of_one_model_protects_that_model_only(world):
    world.machines(group("new", gpu="H100:4"), group("old", gpu="A100:4"))
    world.queue("vision", guaranteed={"gpu": "H100:4"})
    world.queue("speech", guaranteed={"gpu": "A100:4"}, preempt=True)
    world.running("borrowed", queue="vision", gpu="A100:4", preemptible=True)
    world.running("own", queue="vision", gpu="H100:4", preemptible=True)
    world.submit("claim", queue="speech", gpu="A100:4")
    assert world.reclaim() == (["borrowed"], ["claim"])


@every_kind(NOT_GPUS)
def test_an_idle_guarantee_of_gpus_does_not_protect_work_without_gpus(world):
    world.machines(group("gpus", gpu=4, cpu=0, memory=0), group("plain", **world.units(4)))
    world.queue("vision", guaranteed={"gpu": 4})
    world.queue("etl", guaranteed=world.units(4), preempt=True)
    world.running("borrowed", queue="vision", **world.units(4), preemptible=True)
    world.submit("claim", queue="etl", **world.units(4))
    assert world.reclaim() == (["borrowed"], ["claim"])


@every_kind(NOT_GPUS, ["totals", "nodes"])
def test_what_comes_with_guaranteed_gpus_is_safe_until_the_queue_borrows_gpus(world):
    world.machines(group("box", gpu=8, **world.units(4)))
    world.queue("vision", guaranteed={"gpu": 4})
    world.queue("etl", guaranteed=world.units(4), preempt=True)
    world.running("train", queue="vision", gpu=4, **world.units(4), preemptible=True)
    world.submit("claim", queue="etl", **world.units(4))
    assert world.evicted() == []

    world.running("extra", queue="vision", gpu=1)
    assert world.reclaim() == (["train"], ["claim"])


@every_kind(NOT_GPUS, ["totals", "nodes"])
def test_borrowing_one_resource_does_not_expose_guaranteed_gpus(world):
    world.machines(group("box", gpu=4, **world.units(8)))
    world.queue("vision", guaranteed={"gpu": 4, **world.units(1)})
    world.queue("urgent", priority="high", preempt=True)
    world.running("train", queue="vision", gpu=4, **world.units(4), preemptible=True)
    world.submit("claim", queue="urgent", gpu=4)
    assert world.evicted() == []


@every_kind(layouts=["totals", "nodes"])
@pytest.mark.parametrize("policy", POLICIES)
def test_an_overdue_borrower_does_not_reserve_an_owners_idle_guarantee(world, policy):
    world.machines(group("box", **world.units(6)))
    world.queue("owner", guaranteed=world.units(3), preempt=True)
    world.queue("guest", policy=policy, hold_after=60)
    world.running("forever", queue="guest", **world.units(3))
    world.submit("wide", queue="guest", **world.units(6))
    assert world.tick() == world.tick(at=HOUR) == []
    world.submit("claim", queue="owner", **world.units(3))
    assert world.tick() == ["claim"]


@every_kind()
def test_a_small_claim_evicts_a_small_borrower_and_not_the_younger_gang(world):
    world.machines(group("large", 4, **world.units(4)), group("little", **world.units(2)))
    world.queue("owner", guaranteed=world.units(2), preempt=True)
    world.queue("guest", guaranteed=world.units(16))
    # The placeholder keeps the large nodes free for the gang.
    world.running("placeholder", queue="guest", pods=4, **world.units(4))
    world.fill("small", 2, queue="guest", **world.units(1))
    world.finish("placeholder")
    world.now = 100
    world.running("gang", queue="guest", pods=4, **world.units(4), preemptible=True)
    world.submit("claim", queue="owner", **world.units(1))
    assert world.reclaim() == (["small1"], ["claim"])


@every_kind()
@pytest.mark.parametrize("policy", POLICIES)
def test_many_small_actions_reclaim_a_whole_guarantee_at_once_and_no_more(world, policy):
    world.alike(3, size=6)
    world.queue("owner", policy=policy, guaranteed=world.units(10), preempt=True)
    world.queue("guest", grace=45)
    world.fill("borrowed", 18, queue="guest", **world.units(1))
    claims = world.submit_all("claim", 14, queue="owner", **world.units(1))
    victims, started = world.reclaim()
    assert (len(victims), started, world.now) == (10, claims[:10], 45)
    assert world.reclaim() == ([], [])


@every_kind()
def test_reclaim_stops_when_the_borrower_is_down_to_its_own_guarantee(world):
    world.alike(2, size=4)
    world.queue("owner", guaranteed=world.units(8), preempt=True)
    world.queue("guest", guaranteed=world.units(5))
    world.fill("borrowed", 8, queue="guest", **world.units(1))
    claims = world.submit_all("claim", 8, queue="owner", **world.units(1))
    victims, started = world.reclaim()
    assert (len(victims), started) == (3, claims[:3])


@every_kind()
@pytest.mark.parametrize("policy", ["greedy_capacity", "strict_fifo"])
def test_an_action_behind_an_oversized_head_reclaims_if_the_policy_lets_it_pass(world, policy):
    world.alike(2, size=6)
    world.queue("owner", policy=policy, guaranteed=world.units(3), preempt=True)
    world.queue("guest")
    world.fill("borrowed", 4, queue="guest", **world.units(3))
    world.submit("oversized", queue="owner", **world.units(6))
    world.submit("claim", queue="owner", **world.units(3))
    victims, started = world.reclaim()
    assert (len(victims), started) == ((1, ["claim"]) if policy == "greedy_capacity" else (0, []))


@every_kind(layouts=["nodes", "clusters_of_nodes"])
@pytest.mark.parametrize("lend", ["none", "preemptible"])
def test_what_is_not_lent_stays_in_one_piece(world, lend):
    world.alike(4, size=6)
    world.queue("owner", guaranteed=world.units(6), lend=lend)
    world.queue("guest")
    guests = world.submit_all("guest", 4, queue="guest", **world.units(4))
    assert world.tick() == guests[:3]
    world.submit("whole", queue="owner", **world.units(6))
    assert world.tick() == ["whole"]


@every_kind(NOT_GPUS, ["totals", "nodes"])
@pytest.mark.parametrize("lend", ["none", "preemptible"])
def test_unlent_gpus_let_only_work_that_uses_them_pass_a_reservation(world, lend):
    world.machines(group("box", gpu=4, **world.units(6)))
    world.queue("urgent", priority="high")
    world.queue("keeper", priority="low", policy="greedy_capacity", guaranteed={"gpu": 2}, lend=lend)
    world.running("first", "second", queue="keeper", **world.units(3))
    world.submit("wide", queue="urgent", **world.units(6))
    world.submit("third", queue="keeper", **world.units(3))
    world.finish("first")
    assert world.tick() == []
    world.running("on_gpus", queue="keeper", gpu=2)
    world.finish("second")
    assert world.tick() == ["wide"]


@every_kind()
def test_a_team_reclaims_its_guarantee_under_a_full_tenant_cap(world):
    world.alike(3, size=6)
    world.tenant("lab", max_resources=world.units(6))
    for team in "vision", "speech":
        world.queue(team, tenant="lab", guaranteed=world.units(3), preempt=True)
    world.queue("outside")
    world.fill("v", 2, queue="vision", **world.units(3))
    world.fill("unrelated", 1, queue="outside", **world.units(3))
    world.submit("claim", queue="speech", **world.units(3))
    assert world.reclaim() == (["v1"], ["claim"])


@every_kind()
def test_an_action_over_its_own_queues_budget_evicts_nobody(world):
    world.alike(2, size=2)
    world.queue("owner", guaranteed=world.units(4), action_concurrency=1, preempt=True)
    world.queue("guest")
    world.running("first", queue="owner", **world.units(2))
    world.fill("borrowed", 1, queue="guest", **world.units(2))
    world.submit("second", queue="owner", **world.units(2))
    assert world.evicted() == []


@every_kind()
def test_victims_go_by_queue_priority_and_then_youngest_first(world):
    world.alike(3, size=2)
    world.queue("owner", guaranteed=world.units(2), preempt=True)
    world.queue("low", priority="low")
    world.queue("high", priority="high")
    for world.now, (id, queue) in enumerate([("old", "low"), ("young", "low"), ("youngest", "high")]):
        world.running(id, queue=queue, **world.units(2), preemptible=True)
    world.submit("claim", queue="owner", **world.units(2))
    assert world.reclaim() == (["young"], ["claim"])


@every_kind(layouts=["totals", "nodes"])
@pytest.mark.parametrize("stopping_queue", ["guest", "owner"])
def test_room_that_is_already_being_freed_goes_to_the_entitled_action(world, stopping_queue):
    world.machines(group("box", **world.units(4)))
    world.queue("owner", guaranteed=world.units(4), preempt=True)
    world.queue("guest", hold_after=0)
    world.running("cancelled", queue=stopping_queue, **world.units(4), preemptible=True)
    world.submit("next", queue="guest", **world.units(4), preemptible=True)
    assert world.tick() == []
    world.do("cancel", "cancelled")
    world.submit("claim", queue="owner", **world.units(4))
    assert world.evicted() == []
    world.finish("cancelled", outcome="stopped")
    assert (world.tick(at=30), world.stops()) == (["claim"], {})


@every_kind(["gpu"])
@pytest.mark.parametrize("gpu", [4, "A100|H100:4"])
def test_a_choice_of_models_reclaims_the_guaranteed_one_while_the_other_is_reserved(world, gpu):
    world.machines(group("new", gpu="H100:8"), group("old", gpu="A100:4"))
    world.queue("owner", guaranteed={"gpu": "A100:4"}, preempt=True)
    world.queue("guest", hold_after=0)
    world.running("forever", queue="guest", gpu="H100:4")
    world.running("borrowed", queue="guest", gpu="A100:4", preemptible=True)
    world.submit("gang", queue="guest", gpu="H100:8")
    assert world.tick() == []
    world.submit("claim", queue="owner", gpu=gpu)
    assert world.reclaim() == (["borrowed"], ["claim"])


@every_kind(["gpu", "cpu"], ["clusters", "clusters_of_nodes"])
@pytest.mark.parametrize("policy", POLICIES)
def test_an_overdue_head_beside_an_unlent_guarantee_is_not_starved_from_another_cluster(world, policy):
    world.machines(group("large", **world.units(8)), group("little", **world.units(4)))
    world.queue("keeper", guaranteed=world.units(4), lend="none")
    world.queue("gangs", policy=policy, hold_after=0)
    world.queue("stream", clusters=["little"])
    world.running("first", queue="stream", **world.units(1))
    world.submit("gang", queue="gangs", **world.units(8))
    assert world.tick() == []
    # The gang and the unlent guarantee need the whole fleet, so even work elsewhere would delay the gang.
    world.submit("second", queue="stream", **world.units(1))
    assert world.tick(at=10) == []
    world.finish("first")
    assert world.tick() == ["gang"]


@every_kind(["gpu"], ["totals", "nodes"])
def test_a_head_beside_an_unlent_guarantee_is_not_starved_by_backfill_on_another_model(world):
    world.machines(group("new", gpu="H100:4"), group("old", gpu="A100:4"))
    world.queue("keeper", guaranteed={"gpu": 4}, lend="none")
    world.queue(policy="easy_backfill", hold_after=0)
    world.running("first", gpu="A100:1")
    world.submit("gang", gpu="H100:4")
    assert world.tick() == []
    world.submit("second", gpu="A100:1")
    assert world.tick(at=10) == []
    world.finish("first")
    assert world.tick() == ["gang"]


@every_kind(["gpu"], ["totals", "nodes"])
def test_work_within_a_guarantee_does_not_starve_its_own_head_behind_anothers_reservation(world):
    world.machines(group("box", gpu=8))
    world.queue("gangs", hold_after=0)
    world.queue("team", policy="easy_backfill", guaranteed={"gpu": 4}, preempt=True, hold_after=5)
    world.running("first", queue="team", gpu=1)
    world.submit("gang", queue="gangs", gpu=8)
    assert world.tick() == []
    world.submit("head", queue="team", gpu=4)
    world.submit("second", queue="team", gpu=1)
    assert world.tick(at=1) == ["second"]
    world.finish("first")
    world.submit("third", queue="team", gpu=1)
    assert world.tick(at=10) == []
    world.finish("second")
    assert world.tick() == ["gang"]


@every_kind(NOT_GPUS, ["totals"])
@pytest.mark.parametrize("lend", ["any", "none"])
def test_work_within_a_tenants_lent_guarantee_does_not_pass_a_reservation(world, lend):
    world.machines(group("box", gpu=4, **world.units(8)))
    world.tenant("lab", guaranteed=world.units(8))
    world.queue("keeper", tenant="lab", guaranteed={"gpu": 1}, lend=lend)
    world.queue("gangs", hold_after=0)
    world.running("first", queue="keeper", **world.units(4))
    world.submit("gang", queue="gangs", **world.units(8))
    assert world.tick() == []
    world.submit("second", queue="keeper", **world.units(4))
    assert world.tick(at=10) == []
