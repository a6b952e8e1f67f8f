"""An action evicts work of lower priority in its own queue."""

import pytest

from engine.world import World


@pytest.fixture(params=["cluster", "nodes"])
def world(request):
    world = World()
    world.cluster(nodes=2, gpu=4, placement=request.param)
    world.queue(preempt=True)
    return world


def test_it_evicts_the_lowest_priority_and_the_victim_waits_again(world):
    world.running("lowest", gpu=4, preemptible=True, priority=-1)
    world.running("younger", gpu=4, preemptible=True)
    world.submit("urgent", gpu=4, priority=1)
    assert (world.tick(), world.stops()) == ([], {"lowest": "preemption"})
    eviction = world.decisions.stops[0].eviction
    assert (eviction.action, eviction.queue, eviction.right) == ("urgent", "default", "priority")
    world.finish("lowest", outcome="stopped")
    assert (world.tick(), world.stops(), world.status("lowest")) == (["urgent"], {}, ("pending", 2))


@pytest.mark.parametrize(
    ("preempt", "preemptible", "priority"), [(False, True, 1), (True, False, 1), (True, True, 0)]
)
def test_it_needs_preempt_a_preemptible_victim_and_a_higher_priority(world, preempt, preemptible, priority):
    world.queue(preempt=preempt)
    world.running("a", "b", gpu=4, preemptible=preemptible)
    world.submit("urgent", gpu=4, priority=priority)
    assert (world.tick(), world.stops()) == ([], {})


def test_lowering_the_priority_of_work_in_flight_makes_it_a_victim(world):
    world.running("a", "b", gpu=4, preemptible=True)
    world.submit("waiting", gpu=4)
    world.tick()
    world.do("update", "a", priority=-1)
    assert (world.tick(), world.stops()) == ([], {"a": "preemption"})


@pytest.mark.parametrize("limit", [{"max_resources": {"gpu": 4}}, {"action_concurrency": 1}])
def test_it_evicts_for_its_own_quota(world, limit):
    world.queue(preempt=True, **limit)
    world.running("low", gpu=4, preemptible=True)
    world.submit("urgent", gpu=4, priority=1)
    assert (world.tick(), world.stops()) == ([], {"low": "preemption"})


def test_it_reclaims_from_borrowers_before_it_evicts_its_own(world):
    world.queue(preempt=True, guaranteed={"gpu": 8})
    world.queue("other")
    world.running("borrower", gpu=4, preemptible=True, queue="other")
    world.running("own", gpu=4, preemptible=True)
    world.submit("urgent", gpu=4, priority=1)
    assert (world.tick(), world.stops()) == ([], {"borrower": "preemption"})


def test_its_priority_gives_no_right_against_another_queue(world):
    world.queue("other")
    world.running("a", "b", gpu=4, preemptible=True, queue="other")
    world.submit("urgent", gpu=4, priority=1000)
    assert (world.tick(), world.stops()) == ([], {})


@pytest.mark.parametrize(("guaranteed", "stops"), [(None, {}), ({"gpu": 8}, {"low": "preemption"})])
def test_it_takes_what_another_queues_head_reserves_only_within_its_guarantee(world, guaranteed, stops):
    world.queue(preempt=True, guaranteed=guaranteed)
    world.queue("other", hold_after=0)
    world.running("low", gpu=4, preemptible=True)
    world.submit("gang", pods=2, gpu=4, queue="other")
    world.tick()
    world.submit("urgent", pods=2, gpu=4, priority=1)
    assert (world.tick(), world.stops()) == ([], stops)
