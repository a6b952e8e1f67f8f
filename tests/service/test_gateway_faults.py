"""A gateway with a shard that is down, stalled or failing over, and gateways that are killed."""

import json
from contextlib import closing

import pytest

from service.commands import cells
from service.rig import Sharded, held, is_alive, pid_of, reaches, until
from vecsched import Conflict, InvalidInput
from vecsched.client import NotFound, PartialAnswer, Unavailable

TRUE = {"command": ["true"]}
HELD = {**TRUE, "hold": True}


@pytest.fixture(scope="module", params=["kill", "pause"])
def site(request, tmp_path_factory):
    """Shard `b` is killed or paused. The first gateway has seen it, and the second was started afterwards."""
    with Sharded(tmp_path_factory.mktemp("sharded")) as site:
        client = site.start().client()
        site.worker("wa", cluster="ca")
        for name, shard in site.shards.items():
            client.submit_many(
                {"id": f"{name}{n}", "queue": f"q{name}", "run": "old", **HELD} for n in range(3)
            )
            shard.client().create_queue({"name": "twin"})
        client.create_run("on-b", queue="qb")
        site.secret = client.create_token("spare", "submit", queues=["qa", "qb"])
        assert site.http().get("/v1/queues/twin").status_code == 409
        site.first_page = site.http().get("/v1/actions?order=oldest&limit=4").json()
        getattr(site.shards["b"].servers[0], request.param)()
        # This is answered before the gateway can know that `b` has stalled.
        assert client.status("a0")["shard"] == "a"
        site.gateway()
        site.servers[0].logged("shard_down")
        yield site
        assert site.faults() == []


@pytest.fixture(params=[0, 1], ids=["seen", "never seen"])
def client(site, request):
    """A client that gives up at the first 503."""
    return site.client(urls=[site.urls[request.param]], timeout=0)


def test_the_other_shards_work_goes_on(site, client):
    id = client.submit(queue="qa", command=["echo", "hi"])
    assert [each.text for each in client.logs(id, follow=True)] == ["hi\n"]
    assert client.wait(id)["state"] == "succeeded"
    child = client.submit(queue="qa", after=[id], parent="a0", clusters=["ca"], **HELD)
    assert client.update(child, priority=1) and client.release(child)
    assert client.update_queue("qa", priority=1)["shard"] == "a"
    assert len(client.hold_many(queue="qa", run="old")) == 0
    assert len(list(client.items("actions", queue="qa", run="old"))) == 3


def test_a_worker_joins_and_a_command_submits(site):
    site.worker("late", cluster="ca", urls=site.urls[1:])
    done = site.run("submit", "--id", "named", "--queue", "qa", "--wait", "--", "echo", "hi")
    assert (done.returncode, done.stdout) == (0, "hi\n")


def test_nothing_is_called_absent(client):
    for call in (
        lambda: client.status("b0"),
        lambda: client.status("absent"),
        lambda: client.cancel("b0"),
        lambda: client.cancel_many(["a0", "b0"]),
        lambda: client.submit(queue="qb", **TRUE),
        lambda: client.submit(queue="absent", **TRUE),
        lambda: client.submit(environment="absent", **TRUE),
        lambda: client.create_queue({"name": "qb2", "clusters": ["ca"]}),
        *(lambda kind=kind: client.get(kind, "absent") for kind in ("queues", "runs", "tokens", "workers")),
    ):
        with pytest.raises(Unavailable, match='no leader of shard "b" answers'):
            call()
    with pytest.raises(InvalidInput, match='no leader of shard "b" answers. Dependencies and parents do not'):
        client.submit(queue="qa", after=["b0"], **TRUE)
    assert client.status("a0")["state"] == "pending"


def test_a_submit_that_might_be_the_missing_shards_goes_to_no_other(site, client):
    for fields in ({}, {"queue": "default"}, {"run": "on-b"}):
        with pytest.raises(Unavailable, match='no leader of shard "b" answers'):
            client.submit("stray", **TRUE, **fields)
    with pytest.raises(Unavailable, match="this token may have a queue there. Name the queue"):
        site.client(site.secret, timeout=0).submit("stray", **TRUE)
    with pytest.raises(Conflict, match="ambiguous"):
        site.client(urls=site.urls[:1]).submit("stray", queue="twin", **TRUE)
    with pytest.raises(NotFound):
        site.client(shard="a").status("stray")


def test_an_unknown_session_is_not_ended(site):
    answer = site.http().post("/v1/workers/wb/heartbeat", json={"session": "s", "epoch": 1})
    assert answer.status_code == 503


@pytest.mark.parametrize(
    "path", ["actions", "queues", "audit", "usage", "gpu-hours", "fleet", "me", "runs/old"]
)
def test_a_partial_answer_says_so(site, path):
    answer = site.http().get(f"/v1/{path}").json()
    assert (answer["partial"], answer["missing_shards"]) == (True, ["b"])


def test_a_list_that_loses_a_shard_on_the_way_says_so_and_ends(site):
    page = site.http().get("/v1/actions", params={"order": "oldest", "after": site.first_page["next"]}).json()
    assert (site.first_page["partial"], page["partial"], page["next"]) == (False, True, None)


def test_the_client_and_the_commands_warn_of_a_partial_answer(site):
    with pytest.warns(PartialAnswer, match='shard "b"'):
        assert [each["name"] for each in site.client().items("clusters")] == ["ca"]
    warning = 'Warning: this is partial: no leader of shard "b" answers.\n'
    listed = site.run("get", "clusters")
    assert (listed.returncode, listed.stderr, cells(listed.stdout)[0][:2]) == (0, warning, ["ca", "a"])
    changed = site.run("cancel", "--run", "old", "--dry-run")
    assert (changed.returncode, changed.stderr, changed.stdout) == (69, warning, "Would cancel 3 actions.\n")
    with closing(site.client().watch()) as events:
        assert [next(events), next(events)] == [
            {"kind": "reset"},
            {"kind": "partial", "partial": True, "missing_shards": ["b"]},
        ]


def test_no_token_is_made_or_revoked(site, client):
    with pytest.raises(Unavailable, match='shard "b" answers, so token "new" was not made'):
        client.create_token("new", "read")
    with pytest.raises(Unavailable, match='shard "b" answers, so token "spare" was not revoked anywhere'):
        client.delete("tokens", "spare")
    assert [each["name"] for each in site.shards["a"].client().items("tokens")] == ["admin", "root", "spare"]


def test_health_names_the_shard_that_is_down(site):
    http = site.http("")
    assert http.get("/healthz?leader=true").raise_for_status().json()["shards"]["b"]["role"] == "down"
    assert [http.get(f"/shards/{name}/healthz?leader=true").status_code for name in "ab"] == [200, 503]
    assert 'vecsched_gateway_shard_up{shard="b"} 0.0' in http.get("/metrics").text
    assert http.get("/").status_code == 200


def test_work_survives_a_stalled_leader_and_a_killed_gateway(shared_postgres, tmp_path):
    with Sharded(tmp_path, new_database=shared_postgres.new_database, heartbeat=2) as site:
        shard = site.shards["b"]
        site.shards["a"].server(), shard.server(), shard.server(ready="standing_by")
        gateways = site.gateway(), site.gateway()
        site.worker("w", "--shard", "b", urls=site.urls[:1]).stop()
        site.worker("w")
        client = site.client()
        client.create_queue({"name": "q", "clusters": ["east"]})
        pid = pid_of(client, client.submit("long", queue="q", command=held(tmp_path / "gate")))

        with site.http(url=site.urls[1]).stream("GET", "/v1/watch") as stream:
            events = (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))
            assert next(events) == {"kind": "reset"}
            shard.servers[0].pause()
            assert client.wait(client.submit(queue="q", **TRUE))["state"] == "succeeded"
            until(lambda: next(events) == {"shard": "b", "kind": "reset"})
        shard.servers[0].resume()
        for gateway in gateways:
            gateway.kill()
            assert client.wait(client.submit(queue="q", **TRUE))["state"] == "succeeded"
            gateway.start().logged("serving")

        assert is_alive(pid)
        (tmp_path / "gate").touch()
        assert len(reaches(client, "long", "succeeded")["attempts"]) == 1
        assert site.faults() == []
