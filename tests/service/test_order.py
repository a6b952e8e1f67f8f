"""Priorities, holds, dependencies and a queue's order, through real servers and workers."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from service.rig import held, reaches, until
from vecsched import Conflict, InvalidInput
from vecsched.client import NotFound

TRUE = {"command": ["true"]}


def reason_of(client, id):
    return client.status(id)["wait"]["reason"]


def in_order_of_start(client, ids):
    return sorted(ids, key=lambda id: client.wait(id)["placed_at"])


def add_to_path(site, files):
    """Have the site's programs find some Python files."""
    for name, text in files.items():
        (path := site.folder / "extra" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    paths = filter(None, [str(site.folder / "extra"), site.env.get("PYTHONPATH")])
    site.env["PYTHONPATH"] = os.pathsep.join(paths)


def test_actions_that_are_released_together_start_by_priority_and_order(running):
    client = running.client()
    client.create_queue({"name": "serial", "action_concurrency": 1, "order": "shortest"})
    own = {"long": {"expected_runtime": "1h"}, "short": {"expected_runtime": 1}, "high": {"priority": 1}}
    own["raised"] = {"priority": -1}
    actions = [{"id": id, "queue": "serial", "hold": True, **TRUE, **fields} for id, fields in own.items()]
    client.submit_many(actions)
    assert [client.update("raised", priority=2) for _ in range(2)] == [True, False]
    assert client.submit_many(actions) == list(own)
    with pytest.raises(NotFound, match="typo"):
        client.release_many([*own, "typo"])
    assert client.get("queues", "serial")["waiting"] == {"held": 4}
    assert 'vecsched_queue_deferred{queue="serial",reason="held"} 4.0' in running.http().get("/metrics").text
    assert all(each["changed"] for each in client.release_many(list(own)))
    assert in_order_of_start(client, own) == ["raised", "high", "short", "long"]
    assert not any([client.hold("high"), client.release("high"), client.update("high", priority=9)])
    assert (client.status("raised")["priority"], client.status("long")["expected_runtime"]) == (2, 3600)


def test_a_hold_in_flight_applies_to_the_retry(running, tmp_path):
    client = running.client()
    command = ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.02; done; exit 1', str(tmp_path / "gate")]
    reaches(client, client.submit("flaky", command=command, retry=1), "running")
    assert "goes on" in running.run("hold", "flaky").stdout
    (tmp_path / "gate").touch()
    assert reaches(client, "flaky", "pending", 2)["wait"]["reason"] == "held"
    assert json.loads(running.run("release", "flaky", "--json").stdout) == [
        {"id": "flaky", "changed": True, "state": "pending", "held": False}
    ]
    assert client.wait("flaky")["state"] == "failed"


def test_a_failed_dependency_reaches_history_watchers_and_wait(running):
    client = running.client()
    events = running.client().watch()
    next(events)
    client.submit_many(
        [
            {"id": "good", **TRUE},
            {"id": "bad", "command": ["false"], "hold": True},
            {"id": "child", "after": ["good", "bad"], **TRUE},
            {"id": "grandchild", "after": "child", **TRUE},
        ]
    )
    assert reason_of(client, "grandchild") == "dependency"
    client.release("bad")
    assert next(e for e in events if e.get("state") == "cancelled")["name"] in ("child", "grandchild")
    events.close()
    ends = [client.wait(id) for id in ("child", "grandchild")]
    assert [(each["reason"], each["failed_dependency"]) for each in ends] == [
        ("dependency_failed", "bad"),
        ("dependency_failed", "child"),
    ]
    done = running.run("submit", "--after", "bad", "--wait", "--", "true")
    assert done.returncode == 125 and "dependency_failed, since bad did not succeed" in done.stderr


def test_a_delay_counts_from_the_first_submit(running):
    client = running.client()
    action = {"id": "delayed", "not_before": timedelta(seconds=1), **TRUE}
    client.submit_many([action, action])
    client.submit(**action)
    with pytest.raises(Conflict, match="another not_before"):
        client.submit(**action | {"not_before": "2s"})
    status = client.wait("delayed")
    assert status["not_before"] == pytest.approx(status["submitted_at"] + 1, abs=0.5)
    assert status["placed_at"] >= status["not_before"] - 1e-5
    date = datetime(2131, 3, 1, 18, tzinfo=UTC)
    for form in (date, date.timestamp(), "2131-03-01T19:00+01:00"):
        wait = client.status(client.submit("dated", not_before=form, **TRUE))["wait"]
        assert (wait["reason"], wait["start_estimate"]) == ("not_before", date.timestamp())


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"not_before": "18:00"}, "not a date or a duration"),
        ({"not_before": "60"}, "not a date or a duration"),
        ({"not_before": "2031-02-30"}, "not a date or a duration"),
        ({"not_before": "2031-03-01T18:00"}, "no time zone"),
        ({"not_before": 1e300}, "out of range"),
        ({"priority": 2**31}, "priority"),
        ({"priority": "high"}, "priority"),
        ({"expected_runtime": "soon"}, "expected_runtime"),
        ({"after": ["nobody"]}, "never submitted"),
        ({"after": ["refused"]}, "names itself"),
    ],
)
def test_bad_conditions_are_refused(running, fields, words):
    client = running.client()
    for call in (client.submit, client.dry_run):
        with pytest.raises(InvalidInput, match=words):
            call(id="refused", **TRUE, **fields)


def test_a_batch_cannot_wait_for_its_own_later_actions(running):
    with pytest.raises(InvalidInput, match="comes before"):
        running.client().submit_many([{"id": "x", "after": ["y"], **TRUE}, {"id": "y", **TRUE}])


def test_a_dry_run_reports_conditions_and_what_would_follow(running):
    client = running.client()
    client.submit("parked", hold=True, **TRUE)
    cases = {"held": {"hold": True}, "dependency": {"after": ["parked"]}, "not_before": {"not_before": "1h"}}
    for reason, fields in cases.items():
        answer = client.dry_run({"gpu": 64}, **fields)
        assert (answer["wait"]["reason"], answer["wait_if_eligible"]["reason"]) == (reason, "infeasible")
    assert client.dry_run(not_before=time.time() - 5, priority=3)["wait"] is None


def test_a_queues_order_and_preference_from_the_command_line(running):
    client = running.client()
    client.apply({"clusters": [{"name": "spare"}]})
    running.run("create", "queue", "picky", "--order", "deadline", "--prefer", "spare", "--prefer", "east")
    running.run("update", "queue", "picky", "--depth", 5)
    row = running.run("get", "queues", "picky").stdout
    assert "deadline" in row and "spare, east" in row
    with pytest.raises(Conflict, match='preferred by queue "picky"'):
        client.delete("clusters", "spare")
    running.run("update", "queue", "picky", "--prefer", "none")
    client.delete("clusters", "spare")


def test_a_kill_keeps_priorities_holds_and_dependencies(site):
    server, client = site.server(), site.client()
    site.worker("a")
    client.update_queue("default", action_concurrency=1)
    reaches(client, client.submit("busy", command=held(site.folder / "gate")), "running")
    own = {"low": {}, "raised": {}, "paused": {}, "next": {"after": ["busy"], "priority": 9}}
    own |= {"doomed": {"after": ["paused"]}, "later": {"not_before": "1h"}}
    actions = [{"id": id, **TRUE, **fields} for id, fields in own.items()]
    client.submit_many(actions)
    client.update("raised", priority=5), client.hold("paused")
    server.kill()
    server.start().logged("leading")
    client.submit_many(actions)
    (site.folder / "gate").touch()
    assert in_order_of_start(client, ["low", "raised", "next"]) == ["next", "raised", "low"]
    assert [reason_of(client, id) for id in ("paused", "doomed", "later")] == [
        "held",
        "dependency",
        "not_before",
    ]
    client.cancel("paused")
    assert client.wait("doomed")["reason"] == "dependency_failed"


def test_after_finds_an_action_that_only_the_database_has(site):
    site.heartbeat = 1
    forgetful = "import vecsched.service.leader.loop as loop\nloop.REMEMBERED = 0\n"
    env = dict(site.env)
    add_to_path(site, {"sitecustomize.py": forgetful})
    server, client = site.server(), site.client()
    site.env = env
    site.worker("a")
    client.wait(client.submit("good", **TRUE))
    repeated = {"id": "early", "after": ["good"], "hold": True, **TRUE}
    client.submit(**repeated)
    client.wait(client.submit("bad", command=["false"]))
    until(lambda: site.http().post("/v1/dry-runs", json={"after": ["bad"]}).status_code == 409)
    with pytest.raises(Conflict, match='"bad", which ended as failed'):
        client.submit(after=["good", "bad"], **TRUE)
    assert client.hold_many(["bad"]) == [{"id": "bad", "changed": False, "state": "failed", "held": False}]
    late = {"id": "late", "after": ["good", "early"], **TRUE}
    client.submit(**late)
    server.kill()
    server.start().logged("leading")
    client.submit_many([repeated, late])
    client.release("early")
    status = client.wait("late")
    assert (status["state"], status["after"]) == ("succeeded", ["good", "early"])


def test_an_order_plugin_sees_the_submitters_data_and_its_failure_refuses_one_submit(site):
    add_to_path(
        site,
        {
            "ticket.py": "def rank(action):\n    return action.data['ticket']\n",
            "ticket-1.dist-info/METADATA": "Name: ticket\nVersion: 1\n",
            "ticket-1.dist-info/entry_points.txt": "[vecsched.orders]\nticket = ticket:rank\n",
        },
    )
    site.server()
    client = site.client()
    client.update_queue("default", order="ticket", action_concurrency=1)
    client.submit("second", data={"ticket": 2000}, **TRUE)
    for data in (None, {"ticket": "one"}):
        answer = site.http().post("/v1/actions", json={"data": data, **TRUE})
        assert answer.status_code == 400 and 'the order "ticket"' in answer.json()["message"]
    client.dry_run(data={"ticket": 1})
    client.submit_many([{"id": "first", "data": {"ticket": 1000}, **TRUE}])
    site.worker("a")
    assert in_order_of_start(client, [each["id"] for each in client.items("actions")]) == ["first", "second"]
