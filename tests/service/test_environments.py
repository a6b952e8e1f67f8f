"""Warm environments, from the command line and on real process workers."""

from pathlib import Path

import pytest

from service.commands import answer, cells, crash, printed, refused
from service.rig import held, is_alive, output, reaches, sh, until

SERVE = sh("echo $$ > pid; exec sleep 600")
ASK = sh("until [ -s pid ]; do sleep 0.02; done; echo $(cat pid) $CUDA_VISIBLE_DEVICES $PWD")
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def pool(client, name="model"):
    return {each["number"]: each for each in client.get("environments", name)["pool"]}


def gpus_used(client):
    return client.get("clusters", "east")["used"]["gpus"]


def ask(site):
    """Return the pid, the GPUs and the folder of the replica that an action runs in."""
    pid, gpus, folder = printed(site, "submit", "--environment", "model", "--wait", "--", *ASK).split()
    return int(pid), gpus, Path(folder)


def test_a_replica_is_counted_once_reused_over_a_crash_and_stopped_with_its_environment(quick, tmp_path):
    server, _, client = quick.server(), quick.worker("a", "--gpu", "H100:4"), quick.client()
    client.apply({"queues": [{"name": "serve"}], "clusters": [{"name": "east", "prices": {"H100": 3}}]})
    options = ["--queue", "serve", "--gpu", 2, "--concurrency", 3, "--idle-ttl", "1h"]
    printed(quick, "create", "environment", "model", *options, "--", *SERVE)
    assert (pool(client), gpus_used(client)) == ({}, 0)

    pid, gpus, folder = first = ask(quick)
    assert (is_alive(pid), gpus, folder.is_dir()) == (True, "0,1", True)
    busy = [client.submit(environment="model", command=held(tmp_path / "go")) for _ in range(2)]
    assert {reaches(client, id, "running")["queue"] for id in busy} == {"serve"}
    crash(server)
    assert ask(quick) == first
    assert (gpus_used(client), pool(client)[0]["in_flight"]) == (2, 2)
    assert cells(printed(quick, "get", "environments"))[0][:9] == [
        "model",
        "serve",
        "admin",
        "1",
        "of",
        "1",
        "3",
        "0",
        "2",
    ]

    assert refused(quick, "delete", "environment", "model")[1].startswith(
        'environment "model" has 2 unfinished'
    )
    (tmp_path / "go").touch()
    assert [client.wait(id)["cost"] for id in busy] == [None, None]
    printed(quick, "delete", "environment", "model")
    until(lambda: gpus_used(client) == 0)
    assert (is_alive(pid), folder.exists()) == (False, False)
    (used,) = client.usage("queue", since="1d")["items"]
    assert (used["queue"], used["cost"]) == ("serve", pytest.approx(3 * used["gpu_hours"])) and used[
        "cost"
    ] > 0


def test_a_pool_grows_shrinks_to_its_minimum_and_is_released(quick, tmp_path):
    server, client = quick.server(), quick.client()
    quick.worker("a", "--gpu", 2), quick.worker("b", "--gpu", 1)
    printed(quick, "create", "environment", "model", "--gpu", 1, "--replicas", "1-3", "--idle-ttl", "0.2s")
    for number in range(4):
        client.submit(f"n{number}", environment="model", command=held(tmp_path / str(number)))
    until(lambda: [each["state"] for each in pool(client).values()] == ["running"] * 3)
    assert sorted(each["worker"] for each in pool(client).values()) == ["a", "a", "b"]
    assert (client.status("n3")["wait"]["reason"], gpus_used(client)) == ("environment_full", 3)
    crash(server)

    for number in (1, 2, 3):
        (tmp_path / str(number)).touch()
    until(lambda: list(pool(client)) == [0])
    assert (client.status("n3")["state"], client.status("n0")["state"], gpus_used(client)) == (
        "succeeded",
        "running",
        1,
    )
    (tmp_path / "0").touch()
    until(lambda: pool(client) == {})
    assert gpus_used(client) == 0
    assert client.wait(client.submit(environment="model", command=["true"]))["state"] == "succeeded"


@on_sqlite
def test_a_replica_keeps_its_room_until_its_command_has_died(site, tmp_path):
    site.server(), site.worker("a", "--gpu", 1)
    client = site.client()
    client.update_queue("default", grace=600)
    stubborn = sh('trap "" TERM; echo $$ > pid; until [ -e "$1" ]; do sleep 0.02; done', tmp_path / "go")
    client.create_environment("model", {"gpu": 1}, command=stubborn, idle_ttl=0.1)
    pid, _, _ = ask(site)
    until(lambda: pool(client)[0]["state"] == "stopping")
    client.submit("next", {"gpu": 1}, command=["true"])
    assert (client.status("next")["state"], is_alive(pid)) == ("pending", True)
    (tmp_path / "go").touch()
    assert client.wait("next")["state"] == "succeeded"


def test_a_replica_whose_command_fails_takes_its_actions_along_and_says_why(running):
    client = running.client()
    client.create_environment("broken", command=sh("echo no such model; exit 3"))
    status = client.wait(client.submit(environment="broken", command=held("never")))
    assert (status["state"], {each["outcome"] for each in status["attempts"]}) == ("failed", {"lost"})
    assert "replica" in status["attempts"][0]["reason"]
    until(lambda: pool(client, "broken") == {})
    assert printed(running, "get", "environment", "broken").endswith("exit code 3\n  no such model\n")


@on_sqlite
def test_replicas_leave_a_worker_that_drains_or_dies(site, tmp_path):
    site.heartbeat = 0.5
    site.server()
    workers, client = {name: site.worker(name, "--gpu", 1) for name in "ab"}, site.client()
    client.create_environment("model", {"gpu": 1}, command=SERVE, idle_ttl="1h")
    reaches(client, client.submit("last", environment="model", command=held(tmp_path / "go")), "running")
    (first,) = (each["worker"] for each in pool(client).values())
    assert client.update_worker(first, draining=True)["state"] == "draining"
    (tmp_path / "go").touch()
    until(lambda: client.get("workers", first)["state"] == "drained")
    assert (client.status("last")["state"], pool(client)) == ("succeeded", {})

    pid, _, _ = ask(site)
    reaches(client, client.submit("moved", environment="model", command=held(tmp_path / "on")), "running")
    workers["b" if first == "a" else "a"].kill()
    client.update_worker(first, draining=False)
    assert reaches(client, "moved", "running", 2)["attempts"][1]["workers"] == [first]
    assert (is_alive(pid), gpus_used(client)) == (False, 1)


@on_sqlite
def test_an_environment_made_again_under_its_name_has_new_replicas(running):
    client = running.client()
    for text in ("old", "new"):
        client.create_environment("again", env={"WHICH": text}, idle_ttl="1h")
        id = client.wait(client.submit(environment="again", command=sh("echo $WHICH")))["id"]
        assert output(client, id) == f"{text}\n"
        client.delete("environments", "again")


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("submit --environment kep -- true", 66, 'there is no environment "kep". Did you mean "kept"?'),
        ("submit --environment kept --queue default -- true", 1, 'belongs to queue "keeper"'),
        ("submit --environment kept --gpu 1 -- true", 1, "Leave out its own resources."),
        ("submit --environment kept --image i -- true", 1, "Leave out image."),
        ("update action in-kept --queue default", 1, "takes its queue and resources from environment"),
        ("update action in-kept --cpu 1", 1, "takes its queue and resources from environment"),
        ("create environment kept", 1, 'there is an environment "kept" already'),
        ("create environment e --replicas 4-1", 1, "minimum of 4 above its maximum of 1"),
        ("create environment e --replicas many", 2, "Write 4, or 1-4."),
        ("create environment e --queue nowhere", 66, 'there is no queue "nowhere"'),
        ("create environment e serve.py", 2, "write -- before it"),
        ("delete queue keeper", 1, 'has environment "kept"'),
    ],
)
def test_a_mistake_is_refused_with_its_cause(running, arguments, code, cause):
    client = running.client()
    if not any(each["name"] == "kept" for each in client.items("environments")):
        client.create_queue({"name": "keeper"}), client.create_environment("kept", queue="keeper")
        client.submit("in-kept", environment="kept", command=["true"], hold=True)
    found, message = refused(running, *arguments.split())
    assert found == code and cause in message, message


@on_sqlite
def test_a_dry_run_and_a_rerun_keep_to_the_environment(running):
    client = running.client()
    client.create_environment("small"), client.create_environment("large", {"gpu": 64})
    assert answer(running, "submit", "--environment", "small", "--dry-run")["wait"] is None
    assert answer(running, "submit", "--environment", "large", "--dry-run")["wait"]["reason"] == "infeasible"
    client.wait(client.submit("once", environment="small", command=sh("echo $VECSCHED_ENVIRONMENT")))
    client.rerun_many(["once"])
    assert (client.wait("once.rerun1")["environment"], output(client, "once.rerun1")) == ("small", "small\n")


@on_sqlite
def test_an_action_of_a_deleted_environment_does_not_keep_others_from_being_rerun(running):
    client = running.client()
    client.create_environment("brief")
    for id, environment in ("orphan", "brief"), ("plain", None):
        client.wait(client.submit(id, run="mixed", environment=environment, command=["false"]))
    client.delete("environments", "brief")
    assert printed(running, "rerun", "--run", "mixed").splitlines() == [
        'Cannot rerun orphan: its environment "brief" has been deleted.',
        "Reran 1 action.",
    ]


@on_sqlite
def test_a_queue_is_in_use_until_the_replicas_of_its_deleted_environment_have_ended(running, tmp_path):
    client = running.client()
    client.create_queue({"name": "closing", "grace": 600})
    stubborn = sh('trap "" TERM; echo $$ > pid; until [ -e "$1" ]; do sleep 0.02; done', tmp_path / "go")
    client.create_environment("last", queue="closing", command=stubborn)
    client.wait(client.submit(environment="last", command=ASK))
    client.delete("environments", "last")
    assert refused(running, "delete", "queue", "closing")[0] == 1
    (tmp_path / "go").touch()
    until(lambda: running.run("delete", "queue", "closing").returncode == 0)
