"""A restart changes no decision, and records that cannot be trusted are refused whole."""

import copy
import json
from pathlib import Path

import pytest

from engine.world import World, gpus
from vecsched import (
    Cluster,
    Conflict,
    Demand,
    Environment,
    InvalidInput,
    Queue,
    Rejected,
    Retry,
    Scheduler,
    Tenant,
)

FIXTURE = Path(__file__).with_name("snapshot_v1.json")
WARM = Environment("warm", gpus(1), replicas=(1, 2), idle_ttl=60)


def stored(records):
    return json.loads(json.dumps(records, allow_nan=False))


def by_key(records):
    return {record["key"]: record for record in records if record["value"] is not None}


class Restartable(World):
    """Keeps a store up to date after every call. `restart` carries on from it in a new scheduler."""

    def __init__(self, source="snapshot", **options):
        super().__init__(**options)
        self.source, self.options, self.log = source, options, []

    def do(self, call, *args, **options):
        result = super().do(call, *args, **options)
        if self.source != "snapshot":
            self.log += stored(self.scheduler.changes())
        return result

    def restart(self):
        if self.source == "snapshot":
            records = stored(self.scheduler.snapshot())
        elif self.source == "log":
            records = iter(list(self.log))
        else:
            latest = {record["key"]: record for record in self.log}
            records = by_key(latest[key] for key in sorted(latest, reverse=True))
        before = self.picture()
        self.scheduler = Scheduler(clock=lambda: self.now, **self.options)
        self.do("restore", records)
        assert self.picture() == before


@pytest.fixture(params=["snapshot", "log", "table"])
def source(request):
    return request.param


@pytest.fixture
def world(source):
    world = Restartable(source)
    world.cluster(gpu=8)
    return world


def test_work_in_flight_stays_charged_and_waiting_work_keeps_its_order(world):
    world.running("a", gpu=8, data={"image": ["x", 1]})
    world.submit("z", "b", gpu=8)
    world.restart()
    assert world.tick() == []
    assert world.scheduler.status("a").data == {"image": ["x", 1]}
    world.finish("a")
    world.restart()
    assert world.tick() == ["z"]


def test_restore_places_nothing_and_bypasses_the_gate(world):
    world.running("big", gpu=8)
    world.cluster(gpu=4)
    world.submit("free")
    world.restart()
    assert world.states() == {"big": "assigned", "free": "pending"}
    assert world.scheduler.usage(cluster="east").resources.gpus == 8


def test_a_submit_or_a_report_may_repeat_across_a_restart(world):
    world.running("done", "busy", gpu=1)
    world.finish("done")
    world.restart()
    assert [world.do("submit", id, gpus(1)) for id in ("done", "busy")] == [False, False]
    assert world.do("finish", "done") is False
    with world.refuses(Conflict):
        world.do("submit", "busy", gpus(2))


def test_timers_run_on_from_where_they_were(world):
    world.running("slow", gpu=8, max_runtime=100)
    world.do("submit", "bored", gpus(8), max_queued_time=50)
    world.do("submit", "late", gpus(8), deadline=70)
    world.now = 40
    world.restart()
    assert (world.tick(), world.decisions.next_wakeup) == ([], 50)
    world.tick(at=100)
    assert [(e.action, e.reason) for e in world.decisions.ended] == [
        ("bored", "max_queued_time"),
        ("late", "deadline"),
    ]
    assert [(stop.action, stop.cause) for stop in world.decisions.stops] == [("slow", "max_runtime")]


def test_a_stop_is_sent_once_wherever_the_restart_falls(world):
    world.running("a", gpu=8)
    world.do("cancel", "a")
    sent = []
    for _ in range(2):
        world.restart()
        world.tick()
        sent.append([stop.action for stop in world.decisions.stops])
    assert sent == [["a"], []]
    world.finish("a")
    assert world.states() == {"a": "cancelled"}


def test_a_backoff_and_the_retries_spent_are_kept(world):
    world.do("submit", "a", gpus(1), retry=Retry(1, backoff=30))
    first = world.place("attempt")["a"]
    world.finish("a", outcome="failed")
    world.restart()
    assert (world.tick(at=29), world.waits()) == ([], {"a": "backoff"})
    assert world.place("attempt", at=30) == {"a": first + 1}
    world.restart()
    assert world.do("finish", "a", "failed", attempt=first) is False
    world.finish("a", outcome="failed")
    assert world.states() == {"a": "failed"}


def test_a_head_becomes_overdue_at_the_same_moment(world):
    world.queue(policy="greedy_capacity", hold_after=100)
    world.running("a", gpu=4)
    world.submit("wide", gpu=8)
    world.tick(at=10)
    world.now = 60
    world.restart()
    assert (world.tick(), world.decisions.next_wakeup) == ([], 110)


def test_a_pool_is_charged_once_and_released_on_time(world):
    world.do("submit", "first", environment=WARM)
    world.tick()
    world.finish("first")
    world.restart()
    world.do("submit", "second", environment=WARM)
    assert world.place("demand", at=10)["second"].pod_count == 0
    world.finish("second")
    world.restart()
    assert world.scheduler.usage(cluster="east").resources.gpus == 1
    assert (world.tick(at=69), list(world.decisions.released)) == ([], [])
    world.tick(at=70)
    assert [(each.environment, each.cluster) for each in world.decisions.released] == [(WARM, "east")]
    world.restart()
    assert world.scheduler.usage(cluster="east").resources.gpus == 0


def test_an_open_run_keeps_its_place(world):
    world.queue(run_concurrency=1)
    world.do("open_run", "r1")
    world.running("a", run="r1")
    world.finish("a")
    world.submit("b", run="r2")
    world.restart()
    assert (world.tick(), world.waits()) == ([], {"b": "run_concurrency"})
    world.do("close_run", "r1")
    world.restart()
    assert world.tick() == ["b"]


def test_a_parent_is_still_a_parent(world):
    world.running("parent", gpu=8)
    world.do("submit", "child", gpus(1), parent="parent")
    world.restart()
    assert (world.tick(), world.waits()) == ([], {"child": "deadlock"})


def test_a_tenant_does_not_get_a_fresh_allowance(world):
    world.do("set_tenant", Tenant("lab", submit_rate=1))
    world.queue(tenant="lab")
    world.submit("a")
    world.restart()
    with pytest.raises(Rejected) as caught:
        world.submit("b")
    assert caught.value.reason == "rate"
    world.now = 1
    world.submit("b")


def test_a_finalizer_keeps_its_worker_slot(source):
    world = Restartable(source, use_workers=True)
    world.cluster(gpu=8)
    world.do("connect_worker", "w", "east", 1)
    world.do("submit", "a", gpus(1), finalize=True)
    world.tick()
    world.finish("a")
    world.submit("b")
    world.restart()
    assert (world.tick(), [finalizer.worker for finalizer in world.decisions.finalizers]) == ([], ["w"])
    world.restart()
    assert (world.tick(), list(world.decisions.finalizers)) == ([], [])
    assert world.do("finalized", "a") is True
    assert world.place("worker") == {"b": "w"}


def test_runtime_history_is_kept(world):
    world.queue(policy="predictive_backfill")
    for n in range(6):
        world.do("submit", f"past-{n}", gpus(8), task="t", max_runtime=10_000)
        world.tick()
        world.now += 100
        world.finish(f"past-{n}")
    world.restart()
    world.do("submit", "now", gpus(8), task="t", max_runtime=10_000)
    world.submit("next", gpu=8)
    world.tick()
    assert world.now < world.explain("next").start_estimate < world.now + 5000


def test_live_changes_and_removals_are_kept(world):
    for name in "west", "gone":
        world.cluster(name, gpu=8)
        world.queue(name)
    world.do("remove_cluster", "gone")
    world.do("remove_queue", "gone")
    world.do("drain", "west")
    world.do("set_health", "west", False)
    world.do("set_external_usage", "east", {"gpu": 6})
    world.restart()
    world.submit("a", gpu=4)
    assert world.tick() == []
    world.do("set_external_usage", "east", None)
    assert world.place() == {"a": "east"}


def test_the_store_does_not_grow_with_forgotten_actions():
    world = Restartable("table", remember=2)
    world.cluster(gpu=8)
    sizes = []
    for n in range(30):
        world.running(f"a{n}", run=f"r{n}", gpu=1)
        world.finish(f"a{n}")
        sizes.append(len(by_key({record["key"]: record for record in world.log}.values())))
    world.restart()
    assert (sizes[10], list(world.states())) == (sizes[-1], ["a28", "a29"])


def busy():
    """A world with one of most things. The committed fixture is its snapshot, in format version 1."""
    world = World()
    world.cluster(gpu=8)
    world.do("set_tenant", Tenant("lab", submit_rate=100))
    world.queue(policy="predictive_backfill", tenant="lab")
    world.do("open_run", "nightly")
    world.do("submit", "done", gpus(1), task="load", run="nightly", finalize=True)
    world.do("submit", "flaky", gpus(1), retry=Retry(2, backoff=30))
    world.do("submit", "warm", environment=WARM)
    world.do("submit", "train", gpus(4), max_runtime=500, data={"image": "trainer:3"})
    world.tick()
    world.now = 10
    world.finish("done")
    world.finish("flaky", outcome="failed")
    world.do("submit", "wide", gpus(7), parent="warm", deadline=900, clusters=["east"], prefer=["east"])
    world.tick()
    return world


def test_changes_give_everything_first_and_then_only_what_changed():
    world = busy()
    everything = by_key(world.scheduler.changes())
    assert all(set(record) == {"key", "version", "value", "check"} for record in everything.values())
    assert world.scheduler.changes() == []
    assert by_key(world.scheduler.snapshot()).keys() == everything.keys()
    for n in range(200):
        world.now += 1
        world.submit(f"more-{n}", gpu=8)
    assert len(world.scheduler.changes()) > 200
    world.scheduler.snapshot()
    world.do("cancel", "more-7")
    assert 0 < len(world.scheduler.changes()) < 10


def test_data_is_passed_through_unchecked():
    world, own = World(), object()
    world.submit("a", data=own)
    twin = World()
    twin.do("restore", world.scheduler.snapshot())
    assert twin.scheduler.status("a").data is own


def test_restore_replaces_the_configuration_and_restarts_the_counters():
    world = World()
    world.do("set_cluster", Cluster("old"))
    world.do("set_queue", Queue("old"))
    world.now = 10
    world.do("restore", busy().scheduler.snapshot())
    assert (list(world.scheduler.clusters), list(world.scheduler.queues)) == (["east"], ["default"])
    stats = world.scheduler.stats()
    assert (stats.counters["submitted"], stats.pending, stats.in_flight) == (0, 2, 2)


def test_a_scheduler_that_has_actions_is_not_overwritten():
    world = World()
    world.submit("mine", demand=Demand())
    with world.refuses(Conflict):
        world.do("restore", busy().scheduler.snapshot())


def test_format_version_1_still_restores():
    records = json.loads(FIXTURE.read_text())
    assert {record["version"] for record in records} == {1}
    world = World()
    world.now = 10
    world.do("restore", records)
    assert world.picture() == busy().picture()
    assert world.do("finalized", "done") is True
    world.finish("train")
    assert world.tick(at=40) == ["flaky"]


@pytest.fixture
def records():
    return stored(busy().scheduler.snapshot())


@pytest.fixture
def target():
    world = World()
    world.cluster("old", gpu=1)
    world.now = 10
    return world


def refuse(target, records, match=None):
    with target.refuses(InvalidInput, match):
        target.scheduler.restore(records)


def places(value, path=()):
    """Yield the path of every part of a value, the caller's own `data` aside."""
    yield path
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "data":
                yield from places(item, (*path, key))


REMOVED = object()


def altered(record, path, new):
    record = part = copy.deepcopy(record)
    for key in path[:-1]:
        part = part[key]
    if new is REMOVED:
        del part[path[-1]]
    else:
        part[path[-1]] = new
    return record


def test_any_changed_field_is_refused_and_the_sound_records_then_restore(target, records):
    for index, record in enumerate(records):
        for path in filter(None, places(record)):
            for new in REMOVED, "other", 12345:
                refuse(target, [*records[:index], altered(record, path, new), *records[index + 1 :]])
    target.do("restore", records)
    assert target.picture() == busy().picture()


def test_a_missing_record_or_a_list_cut_short_is_refused(target, records):
    for index in range(len(records)):
        refuse(target, records[:index] + records[index + 1 :])
        refuse(target, records[:index])


def test_changes_that_were_stored_in_part_are_refused(target):
    world = busy()
    base = world.scheduler.changes()
    world.finish("train", "warm")
    later = world.scheduler.changes()
    known = by_key(base)
    for index, record in enumerate(later):
        if record != known.get(record["key"]):
            refuse(target, base + later[:index] + later[index + 1 :])


@pytest.mark.parametrize("wrong", [None, 7, "text", b"bytes", [None], [[]], [{}], {"key": "k"}], ids=repr)
def test_what_is_not_records_is_refused(target, wrong):
    refuse(target, wrong)


def test_a_newer_format_is_refused_by_name(target, records):
    refuse(target, [record | {"version": 3} for record in records], "version 3")
    refuse(target, [*records, {"key": "novel", "version": 3, "body": []}], "version 3")
