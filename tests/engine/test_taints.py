"""Taints on nodes, and the pods that tolerate them."""

import pickle

import pytest

from engine.world import World, group
from vecsched import Demand, Environment, InvalidInput, NodeGroup, PodSet, Scheduler
from vecsched.config import from_plain, to_plain

either_placement = pytest.mark.parametrize("placement", ["cluster", "nodes"])


def tainted(*taints, count=1, gpu=8, **options):
    return NodeGroup("tainted", count, {"gpu": gpu}, taints=taints, **options)


def tolerating(*tolerates, pods=1, gpu=8, **options):
    return Demand(PodSet(pods, {"gpu": gpu}, tolerates=tolerates, **options))


@either_placement
@pytest.mark.parametrize(
    ("taints", "tolerates", "starts"),
    [
        (["spot"], [], False),
        (["spot"], ["spot"], True),
        (["spot"], ["spot="], True),
        (["spot"], ["spot=yes"], False),
        (["team=a"], ["team"], True),
        (["team=a"], ["team=a"], True),
        (["team=a"], ["team=b"], False),
        (["team=a"], ["team="], False),
        (["spot", "team=a"], ["team"], False),
        (["spot", "team=a"], ["other", "team", "spot"], True),
        ([], ["spot"], True),
    ],
)
def test_a_pod_must_tolerate_each_taint_as_in_kubernetes(placement, taints, tolerates, starts):
    world = World()
    world.cluster("east", tainted(*taints), placement=placement)
    world.submit("a", demand=tolerating(*tolerates))
    assert (world.tick(), world.waits()) == ((["a"], {}) if starts else ([], {"a": "infeasible"}))


def test_tainted_nodes_stay_free_for_those_who_tolerate_them():
    world = World()
    world.cluster("east", tainted("spot"), group("plain", gpu=8), placement="nodes")
    world.queue(policy="greedy_capacity")
    world.submit("a", "b", gpu=8)
    assert world.place("nodes") == {"a": ("plain-0",)}
    assert world.explain("b").message.endswith("it does not tolerate the taint spot on 1 node of east")
    world.submit("c", demand=tolerating("spot"))
    assert world.place("nodes") == {"c": ("tainted-0",)}


@either_placement
@pytest.mark.parametrize(
    ("demand", "message"),
    [
        (tolerating("spot", gpu="H100:1"), "it does not tolerate the taint team=a on 2 nodes of east"),
        (
            tolerating(gpu=1, selector={"rack": "a"}),
            "it does not tolerate the taints spot, team=a on 2 nodes of east",
        ),
        (
            tolerating("team"),
            "one pod needs 8 GPU; it does not tolerate the taint spot on 2 nodes of east, "
            "and no other node has that much",
        ),
        (
            tolerating("team", pods=2, gpu=4),
            "1 of 2 pods (4 GPU each) fit the nodes of east, even when it is empty, "
            "and it does not tolerate the taint spot on 2 nodes of east",
        ),
        (tolerating(gpu=1, selector={"rack": "b"}), "east has no node labelled rack=b"),
        (tolerating(gpu="B200:1"), "east has no B200"),
    ],
)
def test_the_message_names_a_taint_only_where_it_is_in_the_way(placement, demand, message):
    world = World()
    large = tainted("team=a", "spot", count=2, gpu="H100:8", labels={"rack": "a"})
    world.cluster("east", large, group("small", gpu="A100:4"), placement=placement)
    world.submit("a", demand=demand)
    world.tick()
    assert (world.explain("a").reason, world.explain("a").message) == ("infeasible", message)


def test_a_new_taint_stops_no_work_and_survives_a_restore():
    world = World()
    world.cluster("east", tainted(count=2), placement="nodes")
    world.running("old", gpu=8)
    world.cluster("east", tainted("spot", count=2), placement="nodes")
    world.submit("plain", gpu=8)
    world.submit("tolerant", demand=tolerating("spot"))
    records, world.scheduler = world.do("snapshot"), Scheduler(clock=lambda: 0)
    world.do("restore", records)
    assert (world.place("nodes"), world.stops()) == ({"tolerant": ("tainted-1",)}, {})
    assert world.waits() == {"plain": "infeasible"}


def test_the_new_fields_are_written_only_where_they_are_set():
    pods = PodSet(2, {"cpu": 1}, spread_by="host", spread_limit=1, tolerates=["b", "a=1", "b"])
    demand, plain = Demand(pods, within="rack"), Demand(PodSet(2, {"cpu": 1}, spread_by="host"))
    assert to_plain(demand) == {
        "pod_sets": [to_plain(plain)["pod_sets"][0] | {"spread_limit": 1, "tolerates": ["a=1", "b"]}],
        "within": "rack",
    }
    assert list(to_plain(plain)) == ["pod_sets"]
    assert not {"spread_limit", "tolerates"} & set(to_plain(plain)["pod_sets"][0])
    assert "taints" not in to_plain(tainted())
    assert from_plain(Demand, to_plain(demand)) == pickle.loads(pickle.dumps(demand)) == demand
    different = (demand, Demand(pods), plain, Demand(*plain.pod_sets, within="rack"))
    assert len(set(different)) == len({Environment("e", each).identity for each in different}) == 4


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("spot:NoSchedule", "names an effect"),
        ("=a", "not a key or key=value"),
        ("a=b=c", "not a key or key=value"),
        ("a, b", "not a key or key=value"),
        (7, "must be text"),
    ],
)
def test_a_malformed_taint_or_toleration_is_refused(text, error):
    with pytest.raises(InvalidInput, match=f'node group "tainted".*{error}'):
        tainted(text)
    with pytest.raises(InvalidInput, match=error):
        tolerating(text)


def test_a_spread_limit_needs_a_label():
    with pytest.raises(InvalidInput, match="spread_limit needs spread_by"):
        PodSet(2, {"cpu": 1}, spread_limit=1)
