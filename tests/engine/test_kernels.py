"""Scorers, and the bulk fit matrix."""

import random

import numpy as np
import pytest

from engine.world import World, gpus, group
from properties import values
from properties.seeds import seeds
from vecsched import Cluster, Demand, InvalidInput, Scheduler, VecschedError
from vecsched.kernels import CPU, GPU, least_fragmentation, pack, scorer, spread


@scorer
def per_gpu(free, capacity, need):
    return free[CPU] // free[GPU]


def nodes(*groups, **options):
    world = World(**options)
    world.cluster("east", *groups, placement="nodes")
    return world


@pytest.mark.parametrize(("chosen", "expected"), [(pack, "0001"), (spread, "0120")])
def test_a_node_scorer_is_asked_again_for_each_pod(chosen, expected):
    world = nodes(group("n", 3, gpu=6), node_scorer=chosen)
    world.submit("a", pods=4, gpu=2)
    assert "".join(node[-1] for node in world.place("nodes")["a"]) == expected


def test_least_fragmentation_does_not_strand_gpus():
    groups = group("lean", gpu=4, cpu=16), group("rich", gpu=8, cpu=128)
    for chosen, node in (None, "lean-0"), (least_fragmentation, "rich-0"):
        world = nodes(*groups, node_scorer=chosen)
        world.submit("a", gpu=1, cpu=16)
        assert world.place("nodes") == {"a": (node,)}


def test_a_cluster_scorer_ranks_the_known_clusters_that_pass():
    world = World(cluster_scorer=per_gpu)
    world.cluster("unknown")
    world.cluster("no-gpus", cpu=999)
    world.cluster("most", gpu=8, cpu=8)
    world.cluster("best", gpu=2, cpu=64)
    world.submit("a", gpu=1)
    world.submit("b", gpu=1, prefer=["most"])
    assert world.place() == {"a": "best", "b": "most"}


@pytest.mark.parametrize("kind", ["node", "cluster"])
def test_a_scorer_that_raises_undoes_the_tick_and_loses_nothing(kind):
    world = nodes(group("n", gpu=1, cpu=8), **{f"{kind}_scorer": per_gpu})
    world.submit("late", deadline=0)
    world.submit("first", gpu=1)
    world.submit("second", cpu=1)
    with pytest.raises(VecschedError, match=f'{kind} scorer "per_gpu" raised .* cluster "east"'):
        world.tick()
    assert world.states() == {"late": "timed_out", "first": "pending", "second": "pending"}
    world.do("cancel", "second")
    assert (world.tick(), world.ended()) == (["first"], [("late", "timed_out", "deadline")])


@pytest.mark.parametrize(
    "function", [lambda free, capacity, need: np.nan, lambda free, capacity, need: free[9]]
)
def test_nan_and_a_bad_index_are_failures(function):
    world = nodes(group("n", gpu=1), node_scorer=scorer(function))
    world.submit("a", gpu=1)
    with pytest.raises(VecschedError, match='node "n-0"'):
        world.tick()


def writes(free, capacity, need):
    free[0] = 0
    return 0.0


@pytest.mark.parametrize("wrong", [lambda free: 0.0, lambda free, capacity, need: "text", writes, 7])
def test_what_cannot_be_a_scorer_is_refused_at_once(wrong):
    with pytest.raises(InvalidInput, match="scorer"):
        scorer(wrong)
    with pytest.raises(InvalidInput, match=r"vecsched\.kernels\.scorer"):
        Scheduler(node_scorer=wrong)


def test_fits_has_a_row_a_demand_and_a_column_a_cluster():
    world = World()
    assert world.do("fits", [gpus(1)]).shape == (1, 0)
    world.cluster("small", gpu=2)
    world.cluster("big", gpu=8)
    assert world.do("fits", [gpus(1), gpus(8), gpus(9)]).tolist() == [
        [True, True],
        [False, True],
        [False, False],
    ]
    assert world.do("fits", []).shape == (0, 2)
    with world.refuses(InvalidInput, "demand must be"):
        world.do("fits", [Demand(), 7])


def test_fits_agrees_with_the_tick_on_random_fleets():
    answers = set()
    for seed in seeds(150):
        pick = random.Random(seed).choice
        tracked, use_workers = pick([False, True]), pick([False, False, True])
        clusters = [values.cluster(pick, name, True, tracked) for name in values.CLUSTERS]
        engine = Scheduler(clusters, use_workers=use_workers)
        for name in values.CLUSTERS:
            engine.set_health(name, pick([True] * 7 + [False]))
            engine.set_external_usage(name, values.external_usage(pick))
            if use_workers:
                engine.connect_worker(name, name, pick([0, 2, 9]))
        demands = [values.demand(pick, True, tracked) for _ in range(8)]
        for row, demand in enumerate(demands):
            expected = engine.fits(demands)[row]
            for name, fits in zip(values.CLUSTERS, expected, strict=True):
                id = f"{row}-{name}"
                engine.submit(id, demand, clusters=[name])
                assert len(engine.tick().placed) == fits, f"seed {seed}: {demand} on {name}"
                answers.add(bool(fits))
                if not fits:
                    engine.cancel(id)
    assert answers == {True, False}


def test_values_that_a_scorer_captures_are_frozen_when_it_is_compiled():
    weights = np.array([1.0])

    def weighted(free, capacity, need):
        return weights[0] * free[GPU]

    def choice_of(compiled):
        clusters = [Cluster("small", capacity={"gpu": 4}), Cluster("large", capacity={"gpu": 8})]
        s = Scheduler(clusters, cluster_scorer=compiled)
        s.submit("a", Demand.pods(1, gpu=1))
        return s.tick().placed[0].cluster

    before = scorer(weighted)
    weights[0] = -1
    assert (choice_of(before), choice_of(scorer(weighted))) == ("large", "small")
