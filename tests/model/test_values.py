import copy
import inspect
import json
import os
import pickle
import subprocess
import sys

import attrs
import pytest

from vecsched import model
from vecsched.config import Fleet, from_plain, to_plain
from vecsched.model import (
    Cluster,
    Conflict,
    Demand,
    Environment,
    InvalidInput,
    NodeGroup,
    PodSet,
    Policy,
    Queue,
    Rejected,
    RejectReason,
    Resources,
    Tenant,
    UnknownAction,
    Workload,
)

RESOURCES = Resources(cpu=0.5, memory="1.2Gi", disk="10G", gpu="h200|H100:8", custom={"seats": 2})
PODS = PodSet(2, RESOURCES, name="workers", selector={"zone": "a"})
GROUP = NodeGroup("g", 2, {"gpu": "H100:8"}, labels={"spot": True}, node_names=["x", "y"])
CLUSTER = Cluster("east", [GROUP], capacity={"gpu": 12}, labels={"tier": 1})
QUEUE = Queue(
    "q", priority=-3, policy="Easy-Backfill", clusters="east", max_resources={"cpu": 0}, depth=0,
    max_accelerators={"h100": 8}, weight=0.1, hold_after=None, grace="2m", backfill_depth=None,
)  # fmt: skip
TENANT = Tenant(
    "t", max_runs=0, max_actions=9, max_actions_per_run=3, submit_rate=0.5, max_resources={"gpu": 8},
    max_accelerators={"h100": 4},
)  # fmt: skip
ENVIRONMENT = Environment("e", Demand(PODS), replicas=(0, 4), concurrency=2, idle_ttl="2m", version="1.10")
VALUES = [
    Resources(), RESOURCES, PODS, Demand(), Demand(PODS, PodSet(0, {})), GROUP, CLUSTER, Cluster("c"), QUEUE,
    Queue("q"), Queue("q", clusters=[]), Fleet([CLUSTER], [QUEUE]), Policy.EASY_BACKFILL,
    TENANT, Tenant("t"), Fleet([], [Queue("q", tenant="t")], [TENANT]), ENVIRONMENT,
    Environment("e", Demand()), Workload(Demand(PODS), environment=ENVIRONMENT),
]  # fmt: skip


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_survives_every_kind_of_copy(value):
    plain = json.loads(json.dumps(to_plain(value)))
    assert repr(plain) == repr(to_plain(value))
    for twin in pickle.loads(pickle.dumps(value)), copy.deepcopy(value), from_plain(type(value), plain):
        assert twin == value
        assert hash(twin) == hash(value)


@pytest.mark.parametrize("value", [RESOURCES, PODS, Demand(PODS), CLUSTER])
def test_repr_evaluates_back(value):
    assert eval(repr(value), vars(model).copy()) == value


def test_values_read_back_in_base_units_and_canonical_names():
    assert attrs.astuple(RESOURCES) == (500, 1288490189, 10**10, 8, ("H200", "H100"), {"seats": 2})
    assert attrs.astuple(Resources()) == (None, None, None, None, (), {})
    assert str(RESOURCES) == "0.5 CPU, 1.2Gi memory, 10G disk, 8 H200|H100, 2 seats"
    assert (GROUP.labels, CLUSTER.labels) == ({"spot": "true"}, {"tier": "1"})
    assert (QUEUE.clusters, QUEUE.max_accelerators, QUEUE.grace) == (("east",), {"H100": 8}, 120)
    assert [Queue("q", priority=p).priority for p in ("low", "Medium", "HIGH", "-7")] == [1, 50, 100, -7]
    assert Queue("q", clusters={"c", "a", "b"}).clusters == ("a", "b", "c")


def test_a_value_does_not_follow_the_mapping_it_was_built_from():
    custom = {"seats": 1}
    resources = Resources(custom=custom)
    custom["seats"] = 2
    assert resources.custom == {"seats": 1}
    with pytest.raises(TypeError):
        resources.custom["seats"] = 3


def test_evolve_keeps_the_rest_and_checks_the_change():
    for value in GROUP, CLUSTER, QUEUE, TENANT, ENVIRONMENT:
        assert to_plain(attrs.evolve(value, name="new")) == to_plain(value) | {"name": "new"}
    with pytest.raises(InvalidInput, match="depth -1 is negative"):
        attrs.evolve(QUEUE, depth=-1)


def test_total_sums_every_pod():
    demand = Demand(PODS, PodSet(1, {"cpu": 2, "gpu": 1}), PodSet(0, {"gpu": "T4:1"}))
    assert demand.pod_count == 3
    assert demand.total == Resources(3, 2576980378, "20G", "H200|H100|NVIDIA:17", {"seats": 4})
    assert Demand().total == Resources(0, 0, 0, 0)


def test_demands_are_equal_when_they_ask_the_same():
    spelt_twice = {Demand.pods(2, cpu=0.5, gpu="h100:1"), Demand(PodSet(2, {"cpu": "500m", "gpu": "H100:1"}))}
    assert len(spelt_twice) == 1
    changes = [{"count": 3}, {"name": "w"}, {"selector": {"zone": "b"}}]
    changes += ({"resources": to_plain(RESOURCES) | {key: None}} for key in to_plain(RESOURCES))
    changes += [{"resources": to_plain(RESOURCES) | {"gpu": 8}}]
    assert all(Demand(attrs.evolve(PODS, **change)) != Demand(PODS) for change in changes)


def test_a_remembered_demand_does_not_excuse_a_bool():
    assert Demand.pods(1, cpu=1).total.cpu_milli == 1000
    with pytest.raises(InvalidInput, match="cpu True"):
        Demand.pods(1, cpu=True)


def test_a_pickled_demand_hashes_right_in_another_process():
    code = (
        "import pickle, sys; from vecsched.model import Demand\n"
        "assert pickle.load(sys.stdin.buffer) in {Demand.pods(1, gpu='H100:8')}"
    )
    data = pickle.dumps(Demand.pods(1, gpu="H100:8"))
    subprocess.run(
        [sys.executable, "-c", code], input=data, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True
    )


def test_an_environment_is_known_by_every_field():
    changes = {
        "name": "f", "demand": Demand(), "replicas": 4, "concurrency": 3, "idle_ttl": 1, "version": "1.1",
    }  # fmt: skip
    others = [attrs.evolve(ENVIRONMENT, **{key: value}) for key, value in changes.items()]
    assert len({each.identity for each in [ENVIRONMENT, *others]}) == 7
    assert attrs.evolve(ENVIRONMENT, idle_ttl=120, replicas=["0", 4.0]).identity == ENVIRONMENT.identity


def test_an_environment_has_the_same_identity_in_another_process():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).identity)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        input=pickle.dumps(ENVIRONMENT),
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert printed.decode().strip() == ENVIRONMENT.identity


def test_errors_pickle():
    for error in InvalidInput("m"), UnknownAction("m"), Conflict("m"), Rejected("depth", "m"):
        twin = pickle.loads(pickle.dumps(error))
        assert (type(twin), str(twin)) == (type(error), "m")
    assert twin.reason is RejectReason.DEPTH


@pytest.mark.parametrize(
    ("build", "most", "limit"),
    [
        (lambda n: Demand.pods(n), 10**6, "1,000,000"),
        (lambda n: Demand(PodSet(n - 1, {}), PodSet(1, {})), 10**6, "1,000,000"),
        (lambda n: Demand(*[PodSet(1, {})] * n), 64, "64"),
        (lambda n: Demand.pods(2, memory=n), 2**52, r"2\^53"),
        (lambda n: Demand.pods(2, custom={"x": n}), 2**52, r"2\^53"),
        (lambda n: Resources(custom={f"r{i}": 1 for i in range(n)}), 64, "64"),
        (lambda n: Resources(gpu="|".join(f"z{i}" for i in range(n)) + ":1"), 256, "256"),
        (lambda n: NodeGroup("g", n, {"memory": 2**53}), 512, r"2\^62"),
        (lambda n: Cluster("c", [NodeGroup(g, n, {"memory": 2**53}) for g in "ab"]), 256, r"2\^62"),
        (lambda n: Fleet([Cluster(str(i), capacity={"disk": 2**53}) for i in range(n)]), 512, r"2\^62"),
        (lambda n: Queue("q" * n), 512, "512"),
        (lambda n: Queue("q", priority=n), 2**31 - 1, "2,147,483,647"),
    ],
)
def test_limits_are_inclusive_and_named(build, most, limit):
    build(most)
    with pytest.raises(InvalidInput, match=f"above the limit of {limit}"):
        build(most + 1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Resources(gpus=1), 'Did you mean "gpu"'),
        (lambda: Demand.pods(1, mem="1Gi"), 'Did you mean "memory"'),
        (lambda: Demand.pods(1, cpu=[1]), r"cpu \[1\] is not a number"),
        (lambda: Resources(gpu="H100"), '"H100:8"'),
        (lambda: Resources(gpu="8:H100"), "model first"),
        (lambda: Resources(gpu="H100:0.5"), "not a whole number"),
        (lambda: Resources(gpu=":8"), "is empty"),
        (lambda: Resources(custom={"gpu": 1}), "not a custom resource"),
        (lambda: Demand([PODS]), r"Demand\(\*pod_sets\)"),
        (lambda: PodSet(-1, {}, name="w"), 'pod set "w": pod count -1 is negative'),
        (lambda: NodeGroup("g", 1, {"gpu": "H100|H200:8"}), "a node group for each model"),
        (lambda: NodeGroup("g", 2, {}, node_names=["a"]), "one name a node"),
        (lambda: NodeGroup("g", 2, {}, node_names=["a", "a"]), 'two nodes are named "a"'),
        (lambda: Cluster("c", [GROUP, GROUP]), 'two node groups are named "g"'),
        (lambda: Cluster("c", [GROUP, attrs.evolve(GROUP, name="h")]), 'two nodes are named "x"'),
        (
            lambda: Cluster("c", [NodeGroup("a", 10**9, {}), NodeGroup("b", 1, {}, node_names=["a-7"])]),
            'two nodes are named "a-7"',
        ),
        (lambda: Cluster("c", labels=["a"]), "labels must be a mapping"),
        (lambda: Queue(" "), "is empty"),
        (lambda: Queue("a\x1b[0m"), r'"a\\x1b\[0m" holds a control character'),
        (lambda: Queue("q", policy="easy_backfil"), 'Did you mean "easy_backfill"'),
        (lambda: Queue("q", priority="hihg"), 'Did you mean "high"'),
        (lambda: Queue("q", max_resources={"gpu": "H100:8"}), 'max_accelerators to {"H100": 8}'),
        (lambda: Queue("q", max_accelerators={"H100": 1, "h100": 2}), "are both H100"),
        (lambda: Queue("q", weight=0), "weight 0 is out of range"),
        (lambda: Queue("q", hold_after="never"), "None .* for never"),
        (lambda: from_plain(Queue, {"name": "q", "depth": 1.5}), "not a whole number"),
        (lambda: from_plain(Demand, {"pod_set": []}), 'Did you mean "pod_sets"'),
        (lambda: Tenant("t", max_runs=-1), 'tenant "t": max_runs -1 is negative'),
        (lambda: Tenant("t", max_resources={"gpu": "H100:8"}), "set max_accelerators"),
        (lambda: Fleet(tenants=["t"]), "must hold Tenant values"),
        (lambda: Environment("e", {"cpu": 1}), "must be a Demand"),
        (lambda: Environment("e", Demand(), replicas=(3, 2)), "minimum of 3 above its maximum of 2"),
        (lambda: Environment("e", Demand(), replicas=(1, 2, 3)), "not a count or a pair"),
        (lambda: Environment("e", Demand(), replicas=0), "replicas 0"),
        (lambda: Environment("e", Demand(), concurrency=0), "concurrency 0"),
        (lambda: Workload(Demand(), environment="e"), "must be an Environment"),
        (lambda: from_plain(Environment, "e"), "an environment must be a mapping"),
        (lambda: to_plain(object()), "no plain form"),
    ],
)
def test_a_bad_value_says_what_to_write(build, message):
    with pytest.raises(InvalidInput, match=message):
        build()


@pytest.mark.parametrize("cls", [Queue, Tenant])
def test_every_argument_of_a_queue_or_tenant_has_a_field_to_be_stored_in(cls):
    assert list(inspect.signature(cls).parameters) == list(attrs.fields_dict(cls))
