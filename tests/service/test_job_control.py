"""Submitting, changing, cancelling and rerunning actions from the command line, with real workers."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

from service.rig import VECSCHED, held, output, reaches, sh
from vecsched import Demand, InvalidInput, PodSet, Retry
from vecsched.cli import main
from vecsched.client import Forbidden, NotFound
from vecsched.service.api.selections import PAGE, SLICE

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
    """Run a command in this process, which is quicker than starting one."""
    done = CliRunner().invoke(main, list(map(str, arguments)), env=site.access(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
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


def test_an_update_moves_and_resizes_a_waiting_action(running):
    client = running.client()
    client.create_queue({"name": "moved"})
    client.submit("big", Demand.pods(2, cpu=1, memory="1Gi", gpu=64), command=["true"])
    assert running.run("update", "action", "big", "--gpu", 1, "--queue", "typo").returncode == 66
    assert client.status("big")["total"]["gpus"] == 128
    said = printed(running, "update", "action", "big", "--queue", "moved", "--gpu", "H100:1", "--priority", 3)
    assert said.startswith("Updated action big; its queue is moved, its gpu is H100:1, its priority is 3.")
    status = client.wait("big")
    assert (status["state"], status["queue"], status["priority"]) == ("succeeded", "moved", 3)
    assert status["total"] == {
        "pods": 2,
        "cpu_milli": 2000,
        "memory_bytes": 2**31,
        "disk_bytes": 0,
        "gpus": 2,
    }
    assert not client.update("big", cpu=2)


@on_sqlite
def test_updates_in_flight_add_up_and_apply_to_the_retry(running, tmp_path):
    client = running.client()
    command = sh('until [ -e "$1" ]; do sleep 0.02; done; [ $VECSCHED_ATTEMPT = 2 ]', tmp_path / "gate")
    reaches(client, client.submit("growing", {"cpu": 1}, command=command, retry=1), "running")
    assert "keeps its queue and resources" in printed(running, "update", "action", "growing", "--cpu", 2)
    assert [client.update("growing", memory="1Gi") for _ in range(2)] == [True, False]
    assert client.status("growing")["total"]["cpu_milli"] == 1000
    (tmp_path / "gate").touch()
    total = client.wait("growing")["total"]
    assert (total["cpu_milli"], total["memory_bytes"]) == (2000, 2**30)


@on_sqlite
def test_an_update_that_is_refused_changes_nothing(running):
    client = running.client()
    client.apply({"tenants": [{"name": "t"}], "queues": [{"name": "of-t", "tenant": "t"}]})
    client.submit("own", queue="of-t", **PARKED)
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "c", "image": "i"}]}}
    client.submit("manifest", workload=pod, hold=True)
    tenant = running.client(client.create_token("t", "submit", tenant="t"))
    with pytest.raises(Forbidden):
        tenant.update("own", queue="default", priority=1)
    with pytest.raises(InvalidInput, match="lots"):
        tenant.update("own", memory="lots", priority=1)
    with pytest.raises(NotFound):
        tenant.update("manifest", cpu=1)
    with pytest.raises(InvalidInput, match="from its workload"):
        client.update("manifest", cpu=1, priority=1)
    assert [client.status(id)["priority"] for id in ("own", "manifest")] == [0, 0]


def test_selectors_hold_release_and_cancel_a_run(running, tmp_path):
    client = running.client()
    client.create_queue({"name": "sweeps", "action_concurrency": 1})
    action = {"queue": "sweeps", "run": "sweep", "command": held(tmp_path / "never")}
    client.submit_many({"id": f"s{n}", **action} for n in range(3))
    client.submit("bystander", queue="sweeps", **PARKED)
    reaches(client, "s0", "running")
    assert printed(running, "hold", "--run", "sweep", "--state", "pending") == "Held 2 actions.\n"
    assert [each["id"] for each in client.release_many(queue="sweeps", dry_run=True)] == [
        "s1",
        "s2",
        "bystander",
    ]
    assert printed(running, "cancel", "--run", "sweep", "--dry-run") == "Would cancel 3 actions.\n"
    assert client.get("queues", "sweeps")["waiting"] == {"held": 3}
    assert printed(running, "release", "--run", "sweep") == "Released 2 actions.\n"
    cancelled = json.loads(printed(running, "cancel", "--run", "sweep", "--json"))
    assert [(each["id"], each["state"]) for each in cancelled] == [
        ("s2", "cancelled"),
        ("s1", "cancelled"),
        ("s0", "stopping"),
    ]
    assert client.wait("s0")["state"] == "cancelled"
    assert printed(running, "cancel", "s0", "bystander").splitlines() == [
        "Nothing to cancel: the state of s0 is cancelled.",
        "Cancelled bystander.",
        "Cancelled 1 action.",
    ]


@on_sqlite
def test_a_bad_selection_is_refused(running):
    assert running.run("cancel").returncode == running.run("hold", "a", "--run", "r").returncode == 2
    client = running.client()
    with pytest.raises(InvalidInput, match="either ids"):
        client.cancel_many()
    with pytest.raises(InvalidInput, match="not for failed actions"):
        client.cancel_many(state="failed")
    with pytest.raises(NotFound, match="typo"):
        client.cancel_many(queue="typo")


@on_sqlite
def test_selectors_keep_to_the_tenant_of_the_token(running):
    client = running.client()
    client.apply({"tenants": [{"name": "u"}], "queues": [{"name": "of-u", "tenant": "u"}]})
    client.submit_many(
        {"id": f"in-{queue}", "queue": queue, "run": "shared", **PARKED} for queue in ("of-u", "default")
    )
    tenant = running.client(client.create_token("u", "submit", tenant="u"))
    assert [each["id"] for each in tenant.cancel_many(run="shared")] == ["in-of-u"]
    with pytest.raises(Forbidden):
        tenant.cancel_many(queue="default")
    assert client.status("in-default")["state"] == "pending"


@on_sqlite
def test_a_large_change_is_made_in_slices_and_pages(running):
    client, count = running.client(), PAGE + 1
    ids = client.submit_many({"run": "large", "not_before": "1h", **PARKED} for _ in range(count))
    with pytest.raises(NotFound, match="typo"):
        client.cancel_many([*ids[: SLICE + 1], "typo"])
    assert [each["id"] for each in client.release_many(run="large")] == ids
    assert [each["id"] for each in client.cancel_many(run="large")] == ids[::-1]
    # A pass gives all of its changes one commit, so the number of commits is at least that of slices.
    with closing(sqlite3.connect(next(running.folder.glob("state/*.db")))) as database:
        before = database.execute("SELECT revision FROM shard").fetchall()[0][0]
        more = client.submit_many(PARKED for _ in range(4 * SLICE))
        assert len(client.cancel_many(more)) == 4 * SLICE
        assert database.execute("SELECT revision FROM shard").fetchall()[0][0] >= before + 5


def test_a_pipeline_is_rerun_from_its_failure(running, tmp_path):
    client, fixed = running.client(), tmp_path / "fixed"
    options = {"env": {"A": "b"}, "cwd": str(tmp_path), "retry": Retry(1), "priority": 4, "data": {"k": 1}}
    options |= {"max_runtime": 600, "deadline": 900, "task": "t", "clusters": ["east"], "demand": {"gpu": 1}}
    client.submit_many(
        [
            {"id": "fetch", "run": "pipeline", "command": ["true"]},
            {
                "id": "fit",
                "run": "pipeline",
                "command": sh("echo $A; cat fixed"),
                "after": ["fetch"],
                **options,
            },
            {"id": "plot", "run": "pipeline", "command": ["true"], "after": ["fit"]},
        ]
    )
    assert client.wait("plot")["reason"] == "dependency_failed"
    assert printed(running, "rerun", "--run", "pipeline", "--dry-run") == "Would rerun 3 actions.\n"
    assert printed(running, "rerun", "fit") == "Reran fit as fit.rerun1.\n"
    again = client.wait("fit.rerun1")
    same = (
        "state",
        "attempt",
        "run",
        "task",
        "demand",
        "priority",
        "data",
        "max_runtime",
        "deadline",
        "after",
    )
    assert {key: again[key] for key in same} == {key: client.status("fit")[key] for key in same}
    assert printed(running, "rerun", "fit") == "Nothing to rerun: fit was rerun already, as fit.rerun1.\n"
    assert [each["id"] for each in client.rerun_many(run="pipeline", state="failed", dry_run=True)] == [
        "fit.rerun1"
    ]
    fixed.write_text("fixed")
    assert [each["rerun"] for each in client.rerun_many(["plot", "fit.rerun1"])] == [
        "fit.rerun2",
        "plot.rerun1",
    ]
    plot = client.wait("plot.rerun1")
    assert (plot["state"], plot["after"]) == ("succeeded", ["fit.rerun2"])
    assert output(client, "fit.rerun2") == "b\nfixed"


@on_sqlite
def test_only_an_ended_action_is_rerun(running):
    client = running.client()
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "c", "image": "i"}]}}
    client.submit("pod", workload=pod, hold=True)
    assert printed(running, "rerun", "pod") == "Nothing to rerun: pod has not ended; its state is pending.\n"
    client.cancel("pod")
    with pytest.raises(NotFound, match="typo"):
        client.rerun_many(["pod", "typo"])
    assert printed(running, "rerun", "pod") == "Reran pod as pod.rerun1.\n"
    assert client.status("pod.rerun1")["workload"] == "Pod"


def test_actions_are_listed_by_where_they_ran_and_when_they_ended(running):
    client = running.client()
    for rack in "ab":
        demand = Demand(PodSet(1, {"cpu": 1}, selector={"rack": rack}))
        client.wait(client.submit(f"on-{rack}", demand, run="listed", command=["true"]))
    client.submit("on-none", run="listed", **PARKED)

    def listed(*options):
        return [
            each["id"]
            for each in json.loads(printed(running, "get", "actions", "--run", "listed", "--json", *options))
        ]

    assert listed("--cluster", "east") == listed("--ended-since", "1h") == ["on-b", "on-a"]
    assert listed("--worker", "a", "--cluster", "east") == ["on-a"]
    assert listed("--worker", "A") == listed("--worker", "%") == listed("--cluster", "eas") == []
    assert listed("--ended-since", "0s") == []
    assert [each["id"] for each in client.items("actions", prefix="on-", worker="b")] == ["on-b"]
    with pytest.raises(InvalidInput, match="yesterday"):
        next(client.items("actions", ended_since="yesterday"))


@on_sqlite
def test_changes_survive_a_killed_server(running):
    client, (server,) = running.client(), running.servers
    client.create_queue({"name": "after-kill"})
    client.submit_many(
        {"id": id, "run": id, "command": ["true"], "demand": {"gpu": 64}} for id in ("kept", "gone")
    )
    printed(running, "hold", "--run", "kept")
    printed(running, "update", "action", "kept", "--queue", "after-kill", "--gpu", 1)
    printed(running, "cancel", "--run", "gone")
    printed(running, "rerun", "--run", "gone")
    server.kill()
    server.start().logged("leading")
    assert printed(running, "rerun", "--run", "gone") == "Reran 0 actions.\n"
    assert [each["state"] for each in client.items("actions", run="gone")] == ["pending", "cancelled"]
    assert printed(running, "release", "--queue", "after-kill") == "Released 1 action.\n"
    assert client.wait("kept")["state"] == "succeeded"
