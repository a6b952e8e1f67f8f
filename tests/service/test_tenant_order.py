"""Any valid tree of tenants can be applied over any other, wholly or not at all."""

import random

import pytest

from vecsched import Cluster, Demand, InvalidInput, Queue, Scheduler, Tenant
from vecsched.config import Additions
from vecsched.service.fleet.configuration import Configuration
from vecsched.service.storage.rows import TrackedRows


def random_tree(rng, size):
    """Return tenants in any order, mostly in chains that are as deep as is allowed."""
    depths, tenants = {None: 0}, []
    for name in rng.sample([f"t{n}" for n in range(size)], size):
        possible = [each for each, depth in depths.items() if depth < 8]
        parent = possible[-1] if rng.random() < 0.8 else rng.choice(possible)
        depths[name] = depths[parent] + 1
        tenants.append(Tenant(name, parent=parent))
    return rng.sample(tenants, size)


def apply(scheduler, **parts):
    Configuration(scheduler, {}, TrackedRows({})).apply(Additions(**parts))


@pytest.mark.parametrize("seed", range(40))
def test_any_tree_replaces_any_other_and_a_refusal_changes_nothing(seed):
    rng = random.Random(seed)
    before, after = random_tree(rng, 12), random_tree(rng, 14)
    s = Scheduler([Cluster("east", capacity={"gpu": 8})], [Queue("q", tenant="t0")], before)
    s.submit("a", Demand.pods(1, gpu=3), queue="q")
    s.tick()

    # Only the engine refuses so many custom resources, and by then the tenants have been changed.
    too_many = [Queue(f"q{n}", max_resources={"custom": {f"r{n}": 1}}) for n in range(65)]
    with pytest.raises(InvalidInput, match="custom"):
        apply(s, tenants=after, queues=too_many)
    assert (set(s.tenants.values()), list(s.queues)) == (set(before), ["q"])
    s.validate()

    apply(s, tenants=after)
    assert set(s.tenants.values()) == set(after)
    s.validate()
    root = "t0"
    while s.tenants[root].parent is not None:
        root = s.tenants[root].parent
    assert s.usage(tenant=root).resources.gpus == 3


def test_a_state_that_apply_only_passes_through_gets_no_warning(caplog):
    def fleet(gpus):
        guaranteed = {"gpu": gpus}
        return {
            "queues": [Queue("q", tenant="t", guaranteed=guaranteed)],
            "tenants": [Tenant("t", guaranteed=guaranteed)],
        }

    apply(Scheduler(**fleet(8)), **fleet(4))
    assert caplog.messages == []


@pytest.mark.parametrize(("of_team", "of_queue"), [(100, None), (None, 100)])
def test_past_use_survives_a_half_life_that_moves_down_the_tree(of_team, of_queue):
    now = [0]
    tenants = [Tenant("top", half_life=100), Tenant("team", parent="top")]
    queues = [Queue("q", tenant="team")]
    s = Scheduler([Cluster("east", capacity={"gpu": 8})], queues, tenants, clock=lambda: now[0])
    s.submit("a", Demand.pods(1, gpu=8), queue="q")
    s.tick()
    now[0] = 100
    s.finish("a", "succeeded")
    tenants = [Tenant("top"), Tenant("team", parent="top", half_life=of_team)]
    apply(s, tenants=tenants, queues=[Queue("q", tenant="team", half_life=of_queue)])
    assert list(s.tenants.values()) == tenants
    assert s.usage(queue="q").share == pytest.approx(0.25, abs=0.01)
