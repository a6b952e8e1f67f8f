"""A snapshot that an earlier vecsched wrote restores whole, and leads to the decisions that it made."""

import json
from pathlib import Path

import pytest

from engine import full_fleet
from engine.world import World

STORED = json.loads(Path(__file__).with_name("full_fleet_v1.json").read_text())


def as_text(records):
    """Return each record by key as a store would write it, so that the order of its fields counts too."""
    return {record["key"]: json.dumps(record) for record in records}


def visible(world):
    queues, clusters, tenants, _, *usage = world.picture()
    waits = [world.waits(field) for field in ("reason", "message", "blocked_by", "since")]
    return queues, clusters, tenants, usage, list(world.scheduler.actions()), waits


@pytest.fixture
def restored():
    world = World(use_workers=True)
    world.now = full_fleet.SAVED_AT
    world.do("restore", STORED["records"])
    return world


def test_it_restores_what_a_user_could_see(restored):
    # Start estimates are left out: they depend on the last tick's reservations, which are not stored.
    assert visible(restored) == visible(full_fleet.build())


def test_it_is_saved_again_as_the_same_records(restored):
    assert as_text(restored.scheduler.snapshot()) == as_text(STORED["records"])


def test_the_same_calls_still_write_the_same_records():
    assert as_text(full_fleet.build().scheduler.snapshot()) == as_text(STORED["records"])


def test_the_restored_scheduler_decides_as_the_one_that_wrote_it_did(restored):
    assert json.loads(json.dumps(full_fleet.run_to_the_end(restored))) == STORED["log"]
