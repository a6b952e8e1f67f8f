"""A tenant's limits at submit, and the quota its queues share."""

import pytest

from engine.world import World, gpus
from vecsched import Cluster, Conflict, InvalidInput, Queue, Rejected, Scheduler, Tenant


@pytest.fixture
def world():
    world = World()
    world.cluster(gpu="H100:16")
    world.tenant()
    world.queue("a", tenant="team")
    world.queue("b", tenant="team")
    return world


def refusal(world, id="refused", *, naming="team", **options):
    with world.refuses(Rejected, naming) as caught:
        world.submit(id, **options)
    return caught.value.reason


def test_max_actions_counts_the_unfinished_of_every_queue(world):
    world.tenant(max_actions=2)
    world.running("x", queue="a")
    world.submit("y", queue="b")
    assert refusal(world, queue="a", naming="team.*max_actions") == "tenant_limit"
    world.submit("outsider")
    world.finish("x")
    world.submit("z", queue="a")


def test_max_runs_counts_a_name_once_and_each_action_without_one(world):
    world.tenant(max_runs=2)
    world.submit("r1", run="r", queue="a")
    world.submit("alone", queue="a")
    world.submit("r2", run="r", queue="b")
    assert refusal(world, queue="b", naming="max_runs") == "tenant_limit"
    world.do("cancel", "r1")
    assert refusal(world, queue="b", run="s") == "tenant_limit"
    world.do("cancel", "r2")
    world.submit("s1", run="s", queue="b")


def test_an_open_run_counts_and_is_checked(world):
    world.tenant(max_runs=1)
    world.do("open_run", "r", queue="a")
    assert refusal(world, queue="a", run="s") == "tenant_limit"
    with world.refuses(Rejected, "max_runs"):
        world.do("open_run", "s", queue="b")
    world.do("close_run", "r")
    world.do("open_run", "s", queue="b")


def test_max_actions_per_run_spans_the_queues(world):
    world.tenant(max_actions_per_run=1)
    world.submit("r1", run="r", queue="a")
    assert refusal(world, run="r", queue="b", naming="max_actions_per_run") == "tenant_limit"
    world.submit("x", "y", queue="b")


@pytest.mark.parametrize("limit", ["max_actions", "max_runs", "max_actions_per_run", "submit_rate"])
def test_a_limit_of_zero_allows_none(world, limit):
    world.tenant(**{limit: 0})
    assert refusal(world, queue="a", naming=limit) == ("rate" if limit == "submit_rate" else "tenant_limit")


def test_the_rate_allows_a_seconds_worth_at_once(world):
    world.tenant(submit_rate=2)
    world.submit("x", "y", queue="a")
    assert refusal(world, queue="b") == "rate"
    world.now = 0.5
    world.submit("z", queue="b")
    assert refusal(world, queue="b") == "rate"
    world.now = 1000
    world.submit("v", "w", queue="a")
    assert refusal(world, queue="b") == "rate"


def test_a_slow_rate_allows_one(world):
    world.tenant(submit_rate=0.1)
    world.submit("x", queue="a")
    for world.now in range(10):
        assert refusal(world, queue="a") == "rate"
    world.now = 10
    world.submit("y", queue="a")


def test_only_a_stored_submit_takes_from_the_rate(world):
    world.tenant(submit_rate=2)
    world.do("submit", "x", queue="a")
    assert world.do("submit", "x", queue="a") is False
    world.do("why_not", gpus(1), queue="a")
    with world.refuses(Rejected):
        world.do("submit_many", ["y", "z"], None, queue="a")
    world.submit("y", queue="a")


def test_setting_a_tenant_again_does_not_refill_its_rate(world):
    world.tenant(submit_rate=1)
    world.submit("x", queue="a")
    world.tenant(submit_rate=1, max_actions=9)
    assert refusal(world, queue="a") == "rate"


@pytest.mark.parametrize("limit", ["max_actions", "max_runs"])
def test_a_batch_over_a_limit_stores_nothing(world, limit):
    world.tenant(**{limit: 2})
    with world.refuses(Rejected, limit):
        world.do("submit_many", ["x", "y", "z"], None, queue=["a", "b", "a"])
    assert world.do("submit_many", ["x", "y", "x"], None, queue="a").tolist() == [True, True, False]


def test_the_queues_own_checks_come_first(world):
    world.tenant(max_actions=0)
    world.queue("a", tenant="team", depth=0)
    assert refusal(world, queue="a", naming="depth") == "depth"


@pytest.mark.parametrize("quota", [{"max_resources": {"gpu": 6}}, {"max_accelerators": {"H100": 6}}])
def test_the_queues_share_one_quota(world, quota):
    world.tenant(**quota)
    world.running("x", queue="a", gpu=4)
    world.submit("never", queue="b", gpu=8)
    world.submit("y", queue="b", gpu=4)
    world.running("outsider", gpu=4)
    assert world.waits() == {"never": "infeasible", "y": "queue_resources"}
    assert all("team" in message for message in world.waits("message").values())
    usage = world.do("usage", tenant="team")
    assert (usage.pending, usage.in_flight, usage.resources.gpus) == (2, 1, 4)
    assert usage.accelerators == {"H100": 4}
    world.finish("x")
    assert world.tick() == ["y"]
    world.tenant()
    assert world.tick() == ["never"]


def test_one_tick_does_not_overshoot_the_quota(world):
    world.tenant(max_resources={"gpu": 6})
    world.submit("x1", "x2", queue="a", gpu=2)
    world.submit("y1", "y2", queue="b", gpu=2)
    assert world.tick() == ["x1", "y1", "x2"]


def test_a_queue_that_changes_tenant_takes_its_charges_along(world):
    world.tenant("new", max_resources={"gpu": 2}, max_runs=1)
    world.running("x", queue="a", gpu=4, run="r")
    world.queue("a", tenant="new")
    assert [world.gpus_used(tenant=name) for name in ("team", "new")] == [0, 4]
    assert refusal(world, queue="a", naming="max_runs") == "tenant_limit"
    world.finish("x")
    assert world.gpus_used(tenant="new") == 0


@pytest.mark.parametrize(("at", "placed"), [(99, ["small"]), (100, [])])
def test_an_overdue_head_reserves_the_tenants_quota(world, at, placed):
    world.tenant(max_resources={"gpu": 8})
    world.queue("a", tenant="team", hold_after=100)
    world.running("x", queue="b", gpu=4)
    world.submit("head", queue="a", gpu=8)
    world.tick()
    world.submit("small", queue="b", gpu=2)
    assert world.tick(at=at) == placed


def test_the_message_names_the_tenant_whose_quota_is_reserved(world):
    world.tenant(max_resources={"gpu": 8})
    world.queue("a", tenant="team", hold_after=100)
    world.running("x", queue="b", gpu=4)
    world.submit("head", queue="a", gpu=8)
    world.tick()
    world.submit("small", queue="b", gpu=2)
    world.tick(at=100)
    assert "the quota of tenant team is reserved for head" in world.explain("small").message


def test_a_tenant_that_a_queue_names_cannot_be_removed(world):
    with world.refuses(Conflict, "team"):
        world.do("remove_tenant", "team")
    world.queue("a")
    world.do("remove_queue", "b")
    world.do("remove_tenant", "team")
    assert dict(world.scheduler.tenants) == {}


def test_a_queue_may_name_only_a_tenant_that_exists(world):
    with world.refuses(InvalidInput, '"taem".*Did you mean "team"'):
        world.queue("c", tenant="taem")
    with pytest.raises(InvalidInput, match="team"):
        Scheduler([], [Queue("a", tenant="team")])


def test_tenants_are_the_third_argument():
    scheduler = Scheduler([Cluster("east")], [Queue("a", tenant="team")], [Tenant("team", max_runs=1)])
    assert dict(scheduler.tenants) == {"team": Tenant("team", max_runs=1)}
