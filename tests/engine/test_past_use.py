"""With a half-life, the share that orders equals remembers past use."""

from collections import Counter

import pytest

from engine.sharing_world import HOUR, every_kind, sharing_world  # noqa: F401
from engine.world import POLICIES

HALF_LIFE = 20 * HOUR


def time_on_one_machine(world, runtimes, hours=200):
    """Keep each queue backlogged with jobs that take the whole machine, and return each one's part of it."""
    spent, waiting = Counter(), {}
    for turn in range(10_000):
        for queue in runtimes:
            while list(waiting.values()).count(queue) < 2:
                id = f"{queue}-{turn}-{len(waiting)}"
                world.submit(id, queue=queue, **world.units(4))
                waiting[id] = queue
        (started,) = world.tick()
        queue = waiting.pop(started)
        world.now += runtimes[queue] * HOUR
        world.tick()
        world.finish(started)
        spent[queue] += runtimes[queue]
        if spent.total() >= hours:
            break
    return {queue: spent[queue] / spent.total() for queue in runtimes}


def share(world, **where):
    return world.do("usage", **where).share


@pytest.mark.parametrize(
    ("policy", "hold_after"), list(zip(POLICIES, ["auto", None, 0, "auto"], strict=True))
)
@pytest.mark.parametrize("runtimes", [(1, 1), (0.5, 3), (3, 0.5)], ids=str)
def test_weights_of_three_and_one_get_a_machine_three_to_one(world, policy, hold_after, runtimes):
    world.alike(1, size=4)
    for name, weight in ("heavy", 3), ("light", 1):
        world.queue(name, weight=weight, half_life=HALF_LIFE, policy=policy, hold_after=hold_after)
    parts = time_on_one_machine(world, dict(zip(("heavy", "light"), runtimes, strict=True)))
    assert parts["heavy"] == pytest.approx(0.75, abs=0.04)


@every_kind(layouts=["totals"])
def test_tenants_share_a_machine_by_weight_and_pass_their_half_life_down(world):
    world.alike(1, size=4)
    world.tenant("company", half_life=HALF_LIFE)
    world.tenant("research", parent="company", weight=3)
    world.tenant("product", parent="company", weight=1)
    world.queue("vision", tenant="research", weight=2)
    world.queue("speech", tenant="research")
    world.queue("search", tenant="product")
    parts = time_on_one_machine(world, {"vision": 2, "speech": 3, "search": 2}, hours=80)
    assert parts == pytest.approx({"vision": 0.5, "speech": 0.25, "search": 0.25}, abs=0.06)


@every_kind()
@pytest.mark.parametrize(("half_life", "first"), [(None, "again"), (HOUR, "fresh")])
def test_past_use_puts_a_queue_behind_one_that_has_had_nothing(world, half_life, first):
    world.alike(1, size=4)
    for name in "busy", "idle":
        world.queue(name, half_life=half_life)
    world.running("before", queue="busy", **world.units(4))
    world.now = HOUR
    world.finish("before")
    world.submit("again", queue="busy", **world.units(4))
    world.now += 1
    world.submit("fresh", queue="idle", **world.units(4))
    assert world.tick() == [first]


@every_kind()
def test_the_share_is_the_mean_of_present_use_and_of_past_use_that_halves(world):
    world.alike(2, size=4)
    world.queue(half_life=HOUR)
    world.running("long", **world.units(4))
    world.tick(at=30 * HOUR)
    assert share(world, queue="default") == pytest.approx(0.5, rel=0.01)
    world.finish("long")
    for hours, expected in (30, 0.25), (31, 0.125), (33, 0.03125):
        world.tick(at=hours * HOUR)
        assert share(world, queue="default") == pytest.approx(expected, rel=0.01)


@every_kind(["gpu"], ["totals"])
def test_the_nearest_half_life_is_inherited(world):
    world.cluster(gpu=8)
    world.tenant("top", half_life=HOUR)
    world.tenant("middle", parent="top")
    world.queue("inherits", tenant="middle")
    world.queue("overrides", tenant="middle", half_life=2 * HOUR)
    world.queue("forgets")
    queues = ["inherits", "overrides", "forgets"]
    for queue in queues:
        world.running(queue, queue=queue, gpu=2)
    world.now = 60 * HOUR
    world.finish(*queues)
    world.tick(at=62 * HOUR)
    assert [share(world, queue=queue) for queue in queues] == pytest.approx([1 / 32, 1 / 16, 0], rel=0.01)
    assert share(world, tenant="top") == pytest.approx(1 / 16, rel=0.01)


def test_past_use_survives_a_restart_from_changes_and_fades_while_the_scheduler_is_down(world):
    world.cluster(gpu=4)
    world.queue(half_life=HOUR)
    store = {record["key"]: record for record in world.scheduler.changes()}
    world.running("long", gpu=4)
    store |= {record["key"]: record for record in world.scheduler.changes()}
    world.now = 30 * HOUR
    world.finish("long")
    store |= {record["key"]: record for record in world.scheduler.changes()}

    restarted = type(world)()
    restarted.now = 31 * HOUR
    restarted.do("restore", store)
    restarted.tick()
    assert share(restarted, queue="default") == pytest.approx(0.25, rel=0.01)


def test_changing_a_queue_does_not_clear_its_past_use(world):
    world.cluster(gpu=4)
    world.queue(half_life=HOUR)
    world.running("long", gpu=4)
    world.now = 30 * HOUR
    world.finish("long")
    world.queue(half_life=HOUR, weight=2)
    assert share(world, queue="default") == pytest.approx(0.5, rel=0.01)
