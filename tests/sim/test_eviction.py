"""Eviction in a replay: grace, and the work that is lost or kept."""

import pytest

from vecsched import Cluster, Fleet, Queue
from vecsched.sim import simulate

FLEET = Fleet(
    [Cluster("east", capacity={"gpu": 8})], [Queue("high", priority=99, preempt=True), Queue("low", grace=10)]
)


def replay(tmp_path, runtime=1000, marked="true", **options):
    path = tmp_path / "jobs.csv"
    path.write_text(
        f"id,submit,runtime,queue,gpu,preemptible\nv,0,{runtime},low,8,{marked}\nu,250,100,high,8,false\n"
    )
    return simulate(path, FLEET, **options)


@pytest.mark.parametrize(("checkpoint", "kept"), [(None, 0), (100, 200), (0, 250), ("1h", 0)])
def test_a_victim_holds_its_room_for_the_grace_and_resumes_from_its_checkpoint(tmp_path, checkpoint, kept):
    result = replay(tmp_path, checkpoint=checkpoint)
    found = {name: result.columns[name].tolist() for name in ("start", "end", "wait", "preemptions")}
    assert found == {"start": [0, 260], "end": [1360 - kept, 360], "wait": [100, 10], "preemptions": [1, 0]}
    assert (result.preemptions, result.lost_seconds, result.utilization) == (1, 260 - kept, 1)


def test_a_victim_that_ends_within_its_grace_is_done(tmp_path):
    result = replay(tmp_path, runtime=255)
    assert (result.columns["end"].tolist(), result.preemptions) == ([255, 355], 0)


def test_every_job_can_be_made_preemptible(tmp_path):
    assert [replay(tmp_path, marked="false", preemptible=on).preemptions for on in (False, True)] == [0, 1]
