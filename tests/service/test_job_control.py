"""Submitting, changing, cancelling and rerunning actions from the command line, with real workers."""

import json
import subprocess

import pytest

from service.rig import VECSCHED, held, output, reaches, sh
from vecsched import Demand, InvalidInput, Retry
from vecsched.client import Forbidden, NotFound

PARKED = {"command": ["true"], "hold": True}
JOB = """
apiVersion: batch/v1
kind: Job
metadata: {name: café}
spec: {template: {spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 3}}}]}}}
"""
# What does not depend on the database is tested on one kind.
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def printed(site, *arguments):
    done = site.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@on_sqlite
def test_submit_reads_a_manifest_from_standard_input(running):
    def submit(text):
        command = [*VECSCHED, "submit", "--id", "piped", "--hold", "-f", "-"]
        return subprocess.run(command, env=running.access(), input=text.encode(), capture_output=True)

    assert submit(JOB).stdout == b"piped\n"
    status = running.client().status("piped")
    assert (status["workload"], status["total"]["cpu_milli"]) == ("Job café", 3000)
    assert submit("a: [").stderr.startswith(b"Error: standard input:")


@on_sqlite
def test_submitting_an_id_that_has_ended_says_so(running):
    first, again = (running.run("submit", "--id", "f", "--wait", "--", "false") for _ in range(2))
    assert "Note" not in first.stderr
    assert "Note: f has already ended (failed), and was not run again." in again.stderr
    assert (again.returncode, len(running.client().status("f")["attempts"])) == (1, 1)


@on_sqlite
def test_submit_warns_of_a_cluster_that_the_queue_does_not_use(running):
    queues = [{"name": "e", "clusters": ["east"]}]
    running.client().apply({"clusters": [{"name": "other", "capacity": {"cpu": 4}}], "queues": queues})
    done = running.run("submit", "--queue", "e", "--cluster", "other", "--", "true")
    assert done.returncode == 0
    assert 'Warning: queue "e" does not use cluster "other", so the action cannot start.' in done.stderr
    assert running.run("submit", "--queue", "e", "--cluster", "east", "--", "true").stderr == ""


@on_sqlite
def test_the_limit_on_data_counts_bytes(running):
    client = running.client()
    client.submit(data="é" * 500_000, **PARKED)
    with pytest.raises(InvalidInput, match="1 MiB"):
        client.submit(data="é" * 600_000, **PARKED)
    with pytest.raises(InvalidInput, match="1 MiB"):
        client.submit_many([{"data": "😀" * 300_000, **PARKED}])
