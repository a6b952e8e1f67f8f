"""A bad argument to any call gets an error that names it, and changes nothing."""

import enum
from datetime import timedelta

import numpy as np
import pytest

from engine.world import World, gpus, pod_set
from vecsched import (
    Cluster,
    Environment,
    InvalidInput,
    Queue,
    Resources,
    Retry,
    Scheduler,
    Tenant,
    VecschedError,
)

NAN, INF = float("nan"), float("inf")
NOT_TEXT = [7, 1.5, b"live", ["live"], {}]
NOT_NAMES = [*NOT_TEXT, "", " ", "a\nb", "a\0b", "\ud800", "x" * 513]
NOT_COUNTS = [-1, 1.5, NAN, INF, 2**63, 10**400, True, "many", [1]]
NOT_DURATIONS = [-1, -1e-9, NAN, INF, 1e13, 2**63, 10**400, True, "soon", [1], timedelta(seconds=-1)]
NOT_DEMANDS = [8, "gpu=8", {"gpu": 8}, Resources(gpu=8), pod_set(gpu=8), [gpus(8)]]
NOT_CLUSTERS = [7, b"east", [7], [None], [""], [["east"]], [Cluster("east")], ["nowhere"]]
NOT_RESOURCES = [8, "8", gpus(1), {"gpu": -1}, {"cpu": NAN}, {"gpus": 1}, {"gpu": "H100|A100:1"}]

# Each call with good arguments in order; then, by the argument's name, what to put in its place.
CALLS = {
    "submit": (
        {"id": "new", "demand": gpus(1), "queue": "default", "run": "r", "max_runtime": 1},
        {
            "id": [None, *NOT_NAMES],
            "demand": NOT_DEMANDS,
            "queue": [None, *NOT_TEXT],
            "run": NOT_NAMES,
            "parent": NOT_NAMES,
            "task": NOT_NAMES,
            "environment": ["warm", 7, gpus(1), {"name": "warm"}, Environment],
            "clusters": NOT_CLUSTERS,
            "prefer": NOT_CLUSTERS,
            "max_runtime": NOT_DURATIONS,
            "max_queued_time": NOT_DURATIONS,
            "deadline": NOT_DURATIONS,
            "retry": ["3", -1, 1.5, True, {"count": 3}, Retry],
            "finalize": ["no", NAN, [], 2],
        },
    ),
    "finish": (
        {"id": "live", "outcome": "failed", "attempt": 1, "reason": "why"},
        {
            "id": [None, *NOT_TEXT],
            "outcome": [None, True, 0, "suceeded", "pending", ["failed"]],
            "attempt": [0, *NOT_COUNTS],
            "reason": NOT_TEXT,
        },
    ),
    "started": ({"id": "live", "attempt": 1}, {"id": NOT_TEXT, "attempt": [0, *NOT_COUNTS]}),
    "rollback": ({"id": "live", "attempt": 1}, {"id": [None, *NOT_TEXT], "attempt": [0, *NOT_COUNTS]}),
    "finalized": ({"id": "live", "attempt": 1}, {"id": [None, *NOT_TEXT], "attempt": [0, *NOT_COUNTS]}),
    "update": (
        {"id": "waiting", "demand": gpus(1), "queue": "default"},
        {"id": [None, *NOT_TEXT], "demand": NOT_DEMANDS, "queue": NOT_TEXT},
    ),
    "open_run": ({"run": "r", "queue": "default"}, {"run": [None, *NOT_NAMES], "queue": [None, *NOT_TEXT]}),
    "close_run": ({}, {"run": [None, *NOT_TEXT]}),
    "cancel_run": ({}, {"run": [None, *NOT_TEXT]}),
    "record_runtime": (
        {"task": "t", "seconds": 1},
        {"task": [None, *NOT_NAMES], "seconds": [None, *NOT_DURATIONS]},
    ),
    "set_tenant": ({}, {"tenant": [None, "team", {"name": "t"}, Queue("q"), Tenant]}),
    "cancel": ({"id": "live"}, {"id": [None, *NOT_TEXT]}),
    "status": ({"id": "live"}, {"id": [None, *NOT_TEXT]}),
    "explain": ({"id": "waiting"}, {"id": [None, *NOT_TEXT]}),
    "why_not": ({"demand": gpus(1), "queue": "default"}, {"demand": NOT_DEMANDS, "queue": NOT_TEXT}),
    "actions": ({}, {"queue": NOT_TEXT, "run": NOT_TEXT, "state": [1, "runing", ["pending"]]}),
    "usage": ({}, {name: ["nowhere", *NOT_TEXT] for name in ("queue", "cluster", "tenant")}),
    "set_queue": ({}, {"queue": [None, "default", {"name": "q"}, Cluster("c"), Queue]}),
    "set_cluster": ({}, {"cluster": [None, "east", {"name": "c"}, Queue("q"), Cluster]}),
    "drain": ({}, {"queue": [None, "nowhere", *NOT_TEXT]}),
    "resume": ({}, {"queue": [None, "nowhere", *NOT_TEXT]}),
    "set_health": (
        {"cluster": "east", "healthy": False},
        {"cluster": [None, "nowhere", *NOT_TEXT], "healthy": [None, "false", NAN, []]},
    ),
    "set_external_usage": (
        {"cluster": "east", "resources": Resources(gpu=1)},
        {"cluster": [None, "nowhere", *NOT_TEXT], "resources": NOT_RESOURCES},
    ),
    "connect_worker": (
        {"id": "new", "cluster": "east", "slots": 1},
        {"id": [None, *NOT_NAMES], "cluster": [None, "nowhere", *NOT_TEXT], "slots": NOT_COUNTS},
    ),
    "disconnect_worker": ({}, {"id": [None, *NOT_TEXT]}),
}


@pytest.fixture
def busy():
    world = World(use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 4)
    world.submit("live", "waiting", gpu=8)
    world.tick()
    return world


@pytest.mark.parametrize(("call", "name"), [(call, name) for call, (_, bad) in CALLS.items() for name in bad])
def test_a_bad_argument_is_named_and_changes_nothing(busy, subtests, call, name):
    good, bad = CALLS[call]
    named = "resource|gpu|cpu" if name == "resources" else name
    for index, value in enumerate(bad[name]):
        with subtests.test(index=index), busy.refuses(InvalidInput, f"(?i){named}"):
            busy.do(call, **good | {name: value})
    busy.finish("live")
    assert busy.tick() == ["waiting"]


@pytest.mark.parametrize("call", ["remove_queue", "remove_cluster", "remove_tenant"])
@pytest.mark.parametrize("name", [None, "nowhere", *NOT_TEXT])
def test_only_what_is_there_can_be_removed(busy, call, name):
    with busy.refuses(InvalidInput, call.removeprefix("remove_")):
        busy.do(call, name)


@pytest.mark.parametrize(
    ("call", "typo", "meant"),
    [
        ("drain", "defualt", "default"),
        ("remove_queue", "Default", "default"),
        ("remove_cluster", "eats", "east"),
    ],
)
def test_a_misspelt_name_gets_the_nearest_one(busy, call, typo, meant):
    with busy.refuses(InvalidInput, f'"{typo}".*Did you mean "{meant}"'):
        busy.do(call, typo)


def test_a_misspelt_keyword_is_named(busy):
    with busy.refuses(TypeError, "max_runtme"):
        busy.do("submit", "new", max_runtme=1)


@pytest.mark.parametrize(
    "arguments", [{}, {"queue": "default", "cluster": "east"}, {"queue": "default", "tenant": "t"}]
)
def test_usage_is_of_one_queue_cluster_or_tenant(busy, arguments):
    with busy.refuses(InvalidInput, "queue.*cluster"):
        busy.do("usage", **arguments)


def test_a_worker_needs_use_workers(world):
    world.cluster(gpu=8)
    with world.refuses(VecschedError, "use_workers"):
        world.do("connect_worker", "w", "east", 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("clusters", [7, "east", {"east": 1}, ["east"], [Queue("q")], [Cluster("c"), Cluster("c")]]),
        ("queues", [7, "batch", [None], [Cluster("c")], [Queue("q"), Queue("q")]]),
        ("tenants", [7, "team", [None], [Queue("q")], [Tenant("t"), Tenant("t")]]),
        ("clock", [None, 0, "time"]),
        ("use_workers", ["no", None, []]),
        ("gate", [None, True, "enforced", 0]),
        ("remember", NOT_COUNTS),
    ],
)
def test_a_bad_argument_to_the_constructor_is_named(subtests, name, values):
    for index, value in enumerate(values):
        with subtests.test(index=index), pytest.raises(InvalidInput, match=name.removesuffix("s")):
            Scheduler(**{name: value})


def test_numpy_values_and_enum_members_are_read_as_what_they_stand_for(busy):
    class Name(str, enum.Enum):  # noqa: UP042
        JOB = "job"
        QUEUE = "default"

    busy.do("submit", Name.JOB, queue=Name.QUEUE, run=np.str_("r"), max_runtime=np.float32(1.5))
    assert busy.do("submit", np.str_("job"), run="r", max_runtime=np.timedelta64(1500, "ms")) is False
    busy.do("set_health", np.str_("east"), np.True_)
    busy.do("connect_worker", "w", "east", np.int8(2))
    assert busy.do("finish", np.str_("live"), np.str_("failed"), attempt=np.int64(1)) is True
    assert [(type(id), id) for id in busy.tick()] == [(str, "waiting"), (str, "job")]
