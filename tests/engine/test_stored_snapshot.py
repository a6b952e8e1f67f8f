"""A snapshot that an earlier vecsched wrote restores whole, and leads to the decisions that it made."""

import json
from pathlib import Path

import pytest

from engine import full_fleet, sharing_fleet
from engine.world import World, one_by_one
from vecsched import Queue
from vecsched._internal import replicas_of, restore_and_track
from vecsched.config import from_plain

FLEETS = {1: (full_fleet, "full_fleet_v1.json"), 2: (sharing_fleet, "sharing_fleet_v2.json")}
each_version = pytest.mark.parametrize("version", FLEETS)


def stored(version):
    return json.loads(Path(__file__).with_name(FLEETS[version][1]).read_text())


def stored_log(version):
    """Version 1 gave a warm action the freest worker. It now gets that of its replica's node."""
    log = stored(version)["log"]
    for placement in (each for step in log for each in step.get("placed", ())):
        if (version, placement[0]) == (1, "ask-4"):
            placement[4] = "on-a-2"
    return log


def restored(records):
    world = World(use_workers=True)
    world.now = full_fleet.SAVED_AT
    world.do("restore", records)
    return world


def as_text(records):
    """Return each record by key as a store would write it, so that the order of its fields counts too.

    A queue may gain settings, which changes its text and the checksums, so those are compared by value.
    """
    texts = {}
    for record in records:
        value = {
            name: item for name, item in record["value"].items() if (record["key"], name) != ("meta", "sum")
        }
        if record["key"].startswith("queue/"):
            value["config"] = repr(from_plain(Queue, json.loads(value["config"])))
        texts[record["key"]] = json.dumps([record["version"], value])
    return texts


def visible(world, version):
    # Start estimates are left out: they depend on the last tick's reservations, which are not stored.
    queues, clusters, tenants, _, *usage = world.picture()
    waits = [world.waits(field) for field in ("reason", "blocked_by", "since")]
    messages = world.waits("message")
    if version == 1:
        del messages["reclaim"]  # Version 1 did not store by what right an action evicted.
    return queues, clusters, tenants, usage, list(world.scheduler.actions()), waits, messages


@each_version
def test_it_restores_what_a_user_could_see(version):
    records = stored(version)["records"]
    assert {record["version"] for record in records} == {version}
    assert visible(restored(records), version) == visible(FLEETS[version][0].build(), version)


@each_version
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_the_restored_scheduler_decides_as_the_one_that_wrote_it_did(version, is_saved_again):
    world = restored(stored(version)["records"])
    if is_saved_again:
        world = restored(list(world.scheduler.snapshot()))
    assert json.loads(json.dumps(FLEETS[version][0].run_to_the_end(world))) == stored_log(version)


def test_changes_on_top_of_records_of_version_1_restore():
    records = {record["key"]: record for record in stored(1)["records"]}
    world = restored(list(records.values()))
    world.finish("unlucky", outcome="lost")
    world.tick()
    records |= {record["key"]: record for record in world.scheduler.changes()}
    assert restored(list(records.values())).states() == world.states()


def test_a_pool_of_version_1_gets_numbered_replicas_which_the_next_changes_store():
    records = {record["key"]: record for record in stored(1)["records"]}
    world = World(use_workers=True)
    world.now = full_fleet.SAVED_AT
    restore_and_track(world.scheduler, records.values())
    assert replicas_of(world.scheduler) == replicas_of(full_fleet.build().scheduler) != []
    changes = {record["key"]: record for record in world.scheduler.changes()}
    in_pools = {f"action/{each.action}" for each in world.scheduler.actions() if is_in_a_replica(each)}
    assert in_pools <= changes.keys()
    assert replicas_of(restored(list((records | changes).values())).scheduler) == replicas_of(world.scheduler)


def is_in_a_replica(status):
    return status.placement is not None and status.placement.replica is not None


def test_the_present_version_is_saved_again_as_the_same_records():
    records = stored(2)["records"]
    assert as_text(restored(records).scheduler.snapshot()) == as_text(records)


def test_the_same_calls_still_write_the_same_records():
    assert as_text(sharing_fleet.build().scheduler.snapshot()) == as_text(stored(2)["records"])


def test_stored_priorities_ranks_and_deferrals_restore():
    world = World()
    world.now = 100
    world.do("restore", json.loads(Path(__file__).with_name("ordered_queue_v2.json").read_text()))
    assert (world.tick(), world.ended()) == ([], [("doomed", "cancelled", "dependency_failed")])
    assert [world.explain(id).reason for id in ("held", "timed", "dependent")] == [
        "held",
        "not_before",
        "dependency",
    ]
    world.now = 200
    world.do("release", "held")
    world.finish("running")
    assert one_by_one(world) == ["urgent", "short", "released", "timed", "held", "dependent", "long"]
