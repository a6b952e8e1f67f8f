"""The service's questions take a bounded number of steps, and a tick does not repeat a failed packing."""

from functools import partial

import pytest

from engine.world import POLICIES, World, gpus, group, pod_set
from vecsched import Demand, Environment
from vecsched._engine import cold
from vecsched._internal import explain_within, tenant_counts, unfinished_in, waiting_by_reason, why_not
from vecsched._internal.queries import MAX_STEPS

GANG = Demand(pod_set(16, gpu=8, within="rack"))
# A question stops between two tests of fit, so it may pass its bound by one. These tests are of this size.
ONE_TEST = 2000


def racks(world, count, size, **resources):
    groups = [group(f"r{n}", size, labels={"rack": str(n)}, **resources) for n in range(count)]
    world.cluster("big", *groups, placement="nodes")
    world.cluster("lab", capacity={"cpu": 100})
    world.queue("lab", clusters=["lab"])


def blocked_gangs(rack_count, demands=(GANG,) * 900, policy="easy_backfill"):
    """Return a world in which `w0` and on wait for racks that are full of one-GPU actions."""
    world, flying = World(), 128 * rack_count
    racks(world, rack_count, 16, gpu=8)
    world.queue(clusters=["big"], policy=policy)
    limits = [3600 + i * 7919 % flying for i in range(flying)]
    world.scheduler.submit_many([f"a{i}" for i in range(flying)], gpus(1), max_runtime=limits)
    world.scheduler.tick()
    limits = [3600 - i * 37 % 3500 for i in range(len(demands))]
    world.scheduler.submit_many([f"w{i}" for i in range(len(demands))], list(demands), max_runtime=limits)
    world.scheduler.tick()
    return world


def steps_of(world, call):
    before = cold.steps_so_far(world.scheduler)
    return call(), cold.steps_so_far(world.scheduler) - before


def asked(world, id):
    return explain_within(world.scheduler, id, lambda queue: True)


def arrive_elsewhere(world, id):
    world.scheduler.submit(id, Demand.pods(1, cpu=1), queue="lab")
    assert [each.action for each in world.scheduler.tick().placed] == [id]


def test_on_a_large_fleet_the_reason_is_exact_and_the_estimate_is_left_out():
    world = blocked_gangs(100)
    wait, steps = steps_of(world, lambda: asked(world, "w899"))
    assert steps <= MAX_STEPS + ONE_TEST
    new, steps = steps_of(world, lambda: why_not(world.scheduler, GANG))
    assert steps <= MAX_STEPS + ONE_TEST
    whole, steps = steps_of(world, lambda: world.scheduler.explain("w899"))
    assert steps > MAX_STEPS + ONE_TEST
    assert (wait.reason, wait.message) == (new.reason, new.message) == (whole.reason, whole.message)
    assert wait.start_estimate is new.start_estimate is None
    assert whole.start_estimate > 3600


@pytest.mark.parametrize("policy", POLICIES)
def test_wherever_a_forecast_is_cut_short_it_is_undone_and_what_it_found_is_right(policy):
    demands = [GANG if i % 5 == 0 else gpus(1 + i % 8) for i in range(40)]
    ids, found = [f"w{i}" for i in range(40)], set()
    world = blocked_gangs(2, demands, policy)
    whole = [world.scheduler.explain(id).start_estimate for id in ids]
    for max_steps in [*range(0, 30_000, 701), 10**9]:
        world.now += 1
        arrive_elsewhere(world, f"x{max_steps}")
        _, steps = steps_of(world, partial(cold.facts_of_action, world.scheduler, "w0", max_steps))
        assert steps <= max_steps + ONE_TEST
        starts = [cold.facts_of_action(world.scheduler, id, max_steps).start for id in ids]
        assert all(start in (None, right) for start, right in zip(starts, whole, strict=True))
        found.add(len(ids) - starts.count(None))
        world.scheduler.validate()
    assert len(found) > 3
    assert max(found) == len(ids)


def test_a_head_that_the_forecast_does_not_reach_gets_its_shadow_time():
    world = blocked_gangs(2, [GANG, GANG])
    head, behind = (cold.facts_of_action(world.scheduler, id, 0).start for id in ("w0", "w1"))
    assert (head, behind) == (world.explain("w0").start_estimate, None)
    assert head > 3600


def test_a_costly_forecast_serves_the_service_for_a_second_but_not_the_library():
    world = blocked_gangs(8)
    before = asked(world, "w20").start_estimate
    for n in range(8):
        world.scheduler.cancel(f"w{n}")
    arrive_elsewhere(world, "x")
    world.now = 0.9
    wait, steps = steps_of(world, lambda: asked(world, "w20"))
    assert (wait.start_estimate, steps < ONE_TEST) == (before, True)
    world.now = 1
    after = asked(world, "w20").start_estimate
    assert after < before
    for n in range(8, 16):
        world.scheduler.cancel(f"w{n}")
    assert world.scheduler.explain("w20").start_estimate < after


def test_an_action_that_came_after_a_costly_forecast_gets_an_estimate_at_once():
    world = blocked_gangs(16, [GANG] * 100)
    asked(world, "w0")
    world.submit("late", demand=GANG, max_runtime=60)
    world.tick()
    assert asked(world, "late").start_estimate == world.explain("late").start_estimate > 3600


def test_a_cheap_forecast_is_never_stale():
    world = blocked_gangs(1, [GANG, GANG])
    before = asked(world, "w1").start_estimate
    world.do("cancel", "w0")
    assert asked(world, "w1").start_estimate == before - 3600


def hard_gang(cpu):
    """Return a gang that needs 17 nodes of 3 GPUs in one rack. Only a search shows that 16 are too few."""
    return Demand(pod_set(8, gpu=2, cpu=cpu), pod_set(9, gpu=3), within="rack")


@pytest.mark.parametrize("policy", ["greedy_capacity", "easy_backfill"])
def test_a_failed_packing_is_not_repeated_until_the_nodes_change(policy):
    world = World()
    racks(world, 4, 16, gpu=8, cpu=64)
    world.queue(clusters=["big"], policy=policy)
    world.scheduler.submit_many([f"a{n}" for n in range(64)], gpus(5), max_runtime=range(100, 164))
    world.tick()
    world.scheduler.submit_many([f"w{n}" for n in range(20)], [hard_gang(1 + n) for n in range(20)])
    placed, first = steps_of(world, world.tick)
    assert placed == []
    _, again = steps_of(world, lambda: arrive_elsewhere(world, "x"))
    assert again < first / 10
    world.finish("a0")
    assert world.tick() == ["w0"]


def test_a_head_does_not_repeat_the_packings_that_fail_before_its_shadow_time():
    world = World()
    racks(world, 4, 16, gpu=8)
    world.queue(clusters=["big"], policy="easy_backfill")
    world.scheduler.submit_many([f"a{n}" for n in range(64)], gpus(5), max_runtime=range(100, 164))
    world.tick()
    world.submit("head", demand=Demand(pod_set(40, gpu=2), pod_set(50, gpu=3)))
    _, first = steps_of(world, world.tick)
    _, again = steps_of(world, lambda: arrive_elsewhere(world, "x"))
    assert again < first / 3


def test_a_failed_packing_is_forgotten_when_a_worker_has_a_free_slot_again():
    world = World(use_workers=True)
    world.cluster(nodes=2, gpu=4, placement="nodes")
    for n in range(2):
        world.do("connect_worker", f"worker-{n}", "east", 2, node=f"node-{n}")
    world.running("a", "b", environment=Environment("pool", gpus(1), concurrency=2))
    world.submit("gang", demand=Demand(pod_set(gpu=3), pod_set(gpu=4)))
    assert (world.tick(), world.waits()) == ([], {"gang": "worker_slots"})
    world.finish("b")
    assert world.tick() == ["gang"]


def test_reasons_past_the_bound_are_those_that_a_tick_recorded():
    world = blocked_gangs(1, [gpus(1), gpus(2), gpus(2)], "greedy_capacity")
    world.queue(clusters=["big"], policy="greedy_capacity", action_concurrency=5)
    assert waiting_by_reason(world.scheduler, "default", 1000) == {"action_concurrency": 3}
    counts = cold.waiting_by_reason(world.scheduler, "default", 1000, 1)
    assert counts == {"action_concurrency": 1, "cluster_capacity": 2}


def test_an_action_with_an_update_waiting_counts_once_in_its_environment():
    world, environment = World(), Environment("pool", gpus(1))
    world.cluster(gpu=8)
    world.queue("other")
    world.running("a", environment=environment)
    world.submit("b", environment=environment)
    world.do("update", "a", queue="other")
    assert unfinished_in(world.scheduler, environment) == 2
    world.finish("a")
    world.do("cancel", "b")
    assert unfinished_in(world.scheduler, environment) == 0


def test_the_largest_run_is_summed_over_the_tenants_queues_only():
    world = World()
    world.tenant(max_actions_per_run=100)
    for name in "ab":
        world.queue(name, tenant="team")
    assert tenant_counts(world.scheduler, "team").largest_run == 0
    for queue, run, count in (
        ("default", "x", 9),
        ("a", "x", 2),
        ("b", "x", 2),
        ("a", "y", 3),
        ("default", "z", 7),
    ):
        world.submit(*(f"{queue}-{run}-{n}" for n in range(count)), queue=queue, run=run)
    assert tenant_counts(world.scheduler, "team").largest_run == 4
    world.do("cancel_run", "x")
    assert tenant_counts(world.scheduler, "team").largest_run == 3


def test_victims_in_queues_that_the_caller_may_not_see_are_not_named():
    world = World()
    world.cluster(gpu=6)
    world.queue("hidden")
    world.queue("urgent", guaranteed={"gpu": 6}, preempt=True)
    world.running("b", "a", gpu=1, preemptible=True)
    world.running("h0", "h1", "h2", "h3", gpu=1, preemptible=True, queue="hidden")
    world.submit("big", gpu=6, queue="urgent")
    world.tick()
    assert "where a, b, h0 and 3 more must stop" in asked(world, "big").message
    wait = explain_within(world.scheduler, "big", lambda queue: queue != "hidden")
    assert "where a, b and another tenant's work must stop" in wait.message
