"""Tenants nest: limits, order, protection and entitlement follow the tree."""

from collections import Counter

import pytest

from engine.sharing_world import every_kind, sharing_world  # noqa: F401
from engine.world import group
from vecsched import Conflict, InvalidInput, Rejected, Scheduler, Tenant


def department(world, **fields):
    """Add the tenant `research`, with the queues `vision` and `speech` each in a team's tenant under it."""
    world.tenant("research", **fields)
    for team in "vision", "speech":
        world.tenant(f"{team}-team", parent="research")
        world.queue(team, tenant=f"{team}-team", preempt=True)


def compete(world, *queues):
    """Give each queue more small work than fits, and return how much each starts."""
    for queue in queues:
        world.submit_all(queue, 12, queue=queue, **world.units(1))
    world.tick()
    return Counter(placement.queue for placement in world.decisions.placed)


@every_kind()
def test_the_budget_of_every_ancestor_applies(world):
    world.alike(2, size=6)
    department(world, max_resources=world.units(5))
    world.tenant("vision-team", parent="research", max_resources=world.units(1))
    assert compete(world, "vision", "speech") == {"vision": 1, "speech": 4}


def test_a_wait_names_the_ancestor_whose_cap_is_full(world):
    world.cluster(gpu="H100:8")
    department(world, max_accelerators={"H100": 4})
    world.running("v", queue="vision", gpu=4)
    world.submit("s", queue="speech", gpu=1)
    world.submit("huge", queue="vision", gpu=5)
    assert world.tick() == []
    assert world.waits() == {"s": "queue_resources", "huge": "infeasible"}
    assert all("tenant research" in message for message in world.waits("message").values())


@every_kind(["gpu"], ["totals"])
@pytest.mark.parametrize("limit", ["max_actions", "max_runs"])
def test_an_ancestors_limit_on_submits_covers_its_subtree(world, limit):
    world.cluster(gpu=8)
    department(world, **{limit: 2})
    world.submit("v", queue="vision", gpu=1)
    world.submit("s", queue="speech", gpu=1)
    with pytest.raises(Rejected, match="research"):
        world.submit("more", queue="speech", gpu=1)
    world.do("cancel", "v")
    world.submit("more", queue="speech", gpu=1)


@every_kind()
def test_tenants_share_by_weight_however_many_queues_they_have(world):
    world.alike(2, size=6)
    department(world, weight=1)
    world.tenant("product", weight=2)
    world.queue("search", tenant="product")
    assert compete(world, "vision", "speech", "search") == {"vision": 2, "speech": 2, "search": 8}


@every_kind()
def test_a_tenant_with_no_guarantee_weight_or_half_life_takes_no_part_in_the_order(world):
    world.alike(2, size=6)
    department(world)
    world.queue("search")
    assert compete(world, "vision", "speech", "search") == {"vision": 4, "speech": 4, "search": 4}


@every_kind()
def test_idle_quota_goes_to_a_sibling_first(world):
    world.alike(2, size=6)
    world.tenant("research", guaranteed=world.units(8))
    world.tenant("product", guaranteed=world.units(4))
    for queue, tenant in ("vision", "research"), ("speech", "research"), ("search", "product"):
        world.queue(queue, tenant=tenant, guaranteed=world.units(4))
    assert compete(world, "search", "vision") == {"vision": 8, "search": 4}


@every_kind()
def test_priority_comes_before_the_tree(world):
    world.alike(2, size=6)
    department(world, guaranteed=world.units(12), weight=100)
    world.queue("urgent", priority="high")
    assert compete(world, "vision", "urgent") == {"urgent": 12}


@every_kind()
def test_a_tenants_guarantee_protects_all_the_work_under_it(world):
    world.alike(3, size=2)
    department(world, guaranteed=world.units(4))
    world.queue("urgent", priority="high", preempt=True)
    world.fill("v", 2, queue="vision", **world.units(2))
    world.fill("s", 1, queue="speech", **world.units(2))
    world.submit_all("claim", 3, queue="urgent", **world.units(2))
    victims, started = world.reclaim()
    assert (len(victims), started) == (1, ["claim0"])


@every_kind()
def test_a_tenants_guarantee_entitles_its_queues_jointly(world):
    world.alike(2, size=4)
    department(world, guaranteed=world.units(4))
    world.queue("guest")
    world.fill("borrowed", 8, queue="guest", **world.units(1))
    world.submit_all("v", 3, queue="vision", **world.units(1))
    world.submit_all("s", 3, queue="speech", **world.units(1))
    victims, started = world.reclaim()
    assert (len(victims), len(started)) == (4, 4)


@every_kind()
def test_a_tenants_guarantee_gives_no_right_against_its_own_queues(world):
    world.alike(2, size=2)
    department(world, guaranteed=world.units(8))
    world.fill("v", 2, queue="vision", **world.units(2))
    world.submit("s", queue="speech", **world.units(2))
    assert world.evicted() == []


@every_kind()
def test_a_tenants_guarantee_gives_no_protection_against_its_own_queues(world):
    world.alike(2, size=2)
    department(world, guaranteed=world.units(4))
    world.tenant("speech-team", parent="research", guaranteed=world.units(2))
    world.fill("v", 2, queue="vision", **world.units(2))
    world.submit("claim", queue="speech", **world.units(2))
    victims, started = world.reclaim()
    assert (len(victims), started) == (1, ["claim"])


@every_kind()
def test_a_team_reclaims_under_the_full_cap_of_a_higher_tenant(world):
    world.alike(3, size=4)
    department(world, max_resources=world.units(4))
    world.tenant("speech-team", parent="research", guaranteed=world.units(2))
    world.fill("v", 4, queue="vision", **world.units(1))
    claims = world.submit_all("claim", 3, queue="speech", **world.units(1))
    victims, started = world.reclaim()
    assert (sorted(victims), started) == (["v2", "v3"], claims[:2])


@every_kind(["gpu"], ["totals"])
def test_a_tenants_usage_covers_its_subtree(world):
    world.machines(group("new", gpu="H100:4", cpu=8), group("old", gpu="A100:4", cpu=8))
    department(world)
    world.queue("direct", tenant="research")
    world.running("v", queue="vision", gpu="H100:4", cpu=1)
    world.running("s", queue="speech", gpu="A100:1", cpu=2)
    world.running("d", queue="direct", gpu="A100:2")
    world.running("outside", gpu="A100:1")
    world.submit("waiting", queue="vision", gpu=4)
    usage = world.do("usage", tenant="research")
    assert (usage.in_flight, usage.pending, usage.resources.cpu_milli) == (3, 1, 3000)
    assert usage.accelerators == {"H100": 4, "A100": 3}
    assert world.gpus_used(tenant="speech-team") == 1


@every_kind(["gpu"])
def test_a_moved_subtree_takes_its_charges_along(world):
    world.alike(2, size=8)
    department(world)
    for name in "old", "new":
        world.tenant(name, max_resources={"gpu": 4})
        world.queue(f"in-{name}", tenant=name)
    world.tenant("research", parent="old")
    world.running("v", queue="vision", gpu=4)

    world.tenant("research", parent="new")
    assert [world.gpus_used(tenant=name) or 0 for name in ("old", "new", "research")] == [0, 4, 4]
    world.submit("blocked", queue="in-new", gpu=4)
    world.running("freed", queue="in-old", gpu=4)
    world.finish("v")
    assert world.tick() == ["blocked"]


@every_kind(["gpu"], ["totals"])
def test_a_moved_subtree_takes_its_count_of_actions_along(world):
    world.cluster(gpu=8)
    department(world)
    world.tenant("company", max_actions=1)
    world.submit("v", queue="vision", gpu=1)
    world.tenant("research", parent="company")
    with pytest.raises(Rejected, match="company"):
        world.submit("s", queue="speech", gpu=1)
    world.tenant("research")
    world.submit("s", queue="speech", gpu=1)


@every_kind(["gpu"])
def test_a_subtree_may_move_while_it_evicts(world):
    world.alike(2, size=2)
    department(world, guaranteed={"gpu": 2})
    world.tenant("company", guaranteed={"gpu": 2})
    world.queue("guest")
    world.fill("borrowed", 2, queue="guest", gpu=2)
    world.submit("claim", queue="vision", gpu=2)
    (victim,) = world.evicted()
    world.tenant("vision-team", parent="company")
    assert world.evicted() == []
    world.finish(victim, outcome="stopped")
    assert world.tick() == ["claim"]


@pytest.mark.parametrize(
    ("parent", "message"), [("research", "cycle"), ("vision-team", "cycle"), ("nobody", "does not exist")]
)
def test_a_cycle_or_an_unknown_parent_is_refused(world, parent, message):
    department(world)
    with world.refuses(InvalidInput, message):
        world.tenant("research", parent=parent)


def test_a_new_scheduler_takes_tenants_in_any_order_but_no_cycle():
    assert Scheduler(tenants=[Tenant("team", parent="top"), Tenant("top")]).tenants["team"].parent == "top"
    with pytest.raises(InvalidInput, match="cycle"):
        Scheduler(tenants=[Tenant("a", parent="b"), Tenant("b", parent="a")])


@every_kind(["gpu"], ["totals"])
def test_a_tree_may_be_eight_deep_and_no_deeper(world):
    world.cluster(gpu=8)
    world.tenant("level1", max_resources={"gpu": 2})
    for depth in range(2, 9):
        world.tenant(f"level{depth}", parent=f"level{depth - 1}", weight=1)
    world.queue(tenant="level8")
    world.submit("a", "b", gpu=2)
    assert world.tick() == ["a"]
    world.tenant("other")
    with pytest.raises(InvalidInput, match="deep"):
        world.tenant("level9", parent="level8")
    with pytest.raises(InvalidInput, match="deep"):
        world.tenant("level1", parent="other")
    assert world.scheduler.tenants["level1"].parent is None


def test_a_parent_cannot_be_removed(world):
    department(world)
    with world.refuses(Conflict, "parent"):
        world.do("remove_tenant", "research")
