"""Routing through a gateway, while every shard is up."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from service.commands import answer, cells, printed, refused
from service.rig import Sharded, held, output, reaches, until
from vecsched import Conflict, InvalidInput, Rejected
from vecsched.client import Client, NotFound
from vecsched.service.api.app import build
from vecsched.service.gateway.routes import ROUTES

TRUE = {"command": ["true"]}
HELD = {**TRUE, "hold": True}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Shards `a` and `b`, each with a queue, a cluster, a tenant and a worker, behind two gateways."""
    with Sharded(tmp_path_factory.mktemp("sharded")) as site:
        site.start().gateway()
        workers = [site.worker(f"w{name}", cluster=f"c{name}", ready=None) for name in "ab"]
        for name, shard in site.shards.items():
            shard.client().apply({"tenants": [{"name": f"t{name}"}, {"name": "both"}]})
        for worker in workers:
            worker.logged("joined")
        yield site
        assert site.faults() == []


@pytest.fixture(scope="module")
def client(site):
    return site.client()


def on_shards(site, id):
    return [name for name, shard in site.shards.items() if shard.http().get(f"/v1/actions/{id}").is_success]


def test_the_table_has_every_route_of_a_server_and_takes_its_bodies():
    served = {
        f"{method} {re.sub('{.*}', '*', route.path_format)}": handler.opt["rules"]
        for route in build().routes
        for method, (handler, _) in route.route_handler_map.items()
        if method != "OPTIONS"
    }
    assert sorted([*served, "GET /v1/shards"]) == sorted(ROUTES)
    assert [key for key, rules in served.items() if rules.body_bytes > ROUTES[key].body_bytes] == []


@pytest.mark.parametrize(
    "route",
    sorted(set(ROUTES) - {"GET /", "GET /console/*", "GET /healthz", "GET /metrics", "GET /v1/shards"}),
)
def test_a_route_refuses_a_bad_token_and_bad_input_as_a_server_does(site, route):
    method, path = route.replace("*", "unknown").split()
    path = f"/shards/a{path}" if path.endswith("lookups") else path
    cases = [("", b"{}", ""), ("vs_wrong", b"{}", ""), (site.token, b"[]", "?nonsense=1")]
    if method not in ("GET", "DELETE"):
        cases += [(site.token, body, "") for body in (b"", b"[1", b"[]", b"\xff", b'{"queue": 1, "name": 2}')]
    through, direct = site.http(), site.shards["a"].http()
    for token, body, query in cases:
        options = {"content": body, "headers": {"Authorization": f"Bearer {token}".strip()}}
        given = through.request(method, path + query, **options)
        usual = direct.request(method, path.removeprefix("/shards/a") + query, **options)
        assert given.status_code in (
            usual.status_code,
            404 if "unknown" in path and token == site.token else 0,
        ), given.text
        assert given.json().keys() >= {"error", "message"}


def test_the_shards_are_listed_and_their_addresses_need_a_token_that_is_not_scoped(site, client):
    leader = {"role": "leader", "epoch": 1, "lag": None, "leads": True, "problem": None}
    assert {each["name"]: each["servers"] for each in site.http().get("/v1/shards").json()["items"]} == {
        name: [{"url": shard.urls[0], **leader}] for name, shard in site.shards.items()
    }
    scoped = site.http(client.create_token("shard-viewer", "read", tenant="ta")).get("/v1/shards").json()
    client.delete("tokens", "shard-viewer")
    assert [(each["role"], each["servers"]) for each in scoped["items"]] == [("leader", None)] * 2
    assert [site.http(token).get("/v1/shards").status_code for token in ("", "vs_wrong")] == [401, 401]
    assert site.http().get("/v1/shards?nonsense=1").status_code == 400


def test_work_runs_on_the_shard_of_its_queue(site, client):
    ids = {name: client.submit(queue=f"q{name}", command=["echo", name]) for name in "ab"}
    for name, id in ids.items():
        assert "".join(each.text for each in client.logs(id, follow=True)) == f"{name}\n"
        status = client.wait(id)
        assert (status["shard"], status["state"], status["cluster"]) == (name, "succeeded", f"c{name}")
        assert on_shards(site, id) == [name]


def test_a_repeated_submit_is_recognised_on_another_gateway(site):
    body = {"id": "twice", "queue": "qb", **HELD}
    answers = [site.http(url=url).post("/v1/actions", json=body) for url in site.urls]
    assert [(each.status_code, each.json()["shard"]) for each in answers] == [(201, "b"), (200, "b")]


def test_a_name_may_hold_a_slash_or_dots(client):
    for id in ("x/y/log", "..", "é %2F?#"):
        client.submit(id, queue="qb", **HELD)
        assert (client.status(id)["id"], output(client, id), client.cancel(id)) == (id, "", True)


def test_a_run_an_environment_and_an_array_lead_to_their_queue(site, client):
    assert client.create_run("sweep", queue="qb")["shard"] == "b"
    assert client.create_environment("warm", {"cpu": 1}, queue="qa")["shard"] == "a"
    assert on_shards(site, client.submit(run="sweep", **HELD)) == ["b"]
    assert client.wait(client.submit(environment="warm", **TRUE))["shard"] == "a"
    assert client.submit_array("0-2", "sweep", **HELD)["shard"] == "b"
    assert client.dry_run(environment="warm")["shard"] == client.get("environments", "warm")["shard"] == "a"
    with pytest.raises(Conflict, match='shard "b" has run "sweep" already'):
        client.create_run("sweep", queue="qa")

    client.submit(run="sweep", queue="qa", **HELD)
    run = client.get("runs", "sweep")
    assert (run["queue"], run["queues"], run["actions"], run["shards"]) == ("qb", ["qa", "qb"], 5, ["a", "b"])
    client.delete("runs", "sweep"), client.delete("environments", "warm")
    assert client.get("runs", "sweep")["open"] is False


def test_a_repeat_follows_the_first_submit_after_its_run_is_deleted(site, client):
    client.create_run("brief", queue="qb")
    client.submit("of-brief", run="brief", **HELD)
    client.delete("runs", "brief")
    # A server would now take the queue to be `default`, and so finds the two submits to differ.
    with pytest.raises(Conflict, match='action "of-brief"'):
        client.submit("of-brief", run="brief", **HELD)
    assert on_shards(site, "of-brief") == ["b"]


def test_a_queue_that_several_shards_have_needs_its_shard(site, client):
    with pytest.raises(Conflict, match='queue "default" is ambiguous: shards "a" and "b" .* Every new shard'):
        client.submit(**HELD)
    with pytest.raises(Conflict, match="ambiguous"):
        list(client.items("actions", queue="default"))
    assert on_shards(site, site.client(shard="b").submit(**HELD)) == ["b"]
    assert answer(site, "submit", "--shard", "a", "--hold", "--", "true")["shard"] == "a"
    named = site.run("get", "queues", "default", "--json", env=site.access() | {"VECSCHED_SHARD": "b"})
    assert json.loads(named.stdout)["shard"] == "b"


def test_an_id_that_several_shards_have_needs_its_shard(site, client):
    for name in "ab":
        client.submit("twin", queue=f"q{name}", **HELD)
    calls = [client.status, client.cancel, client.release, client.wait, lambda id: output(client, id)]
    for call in [*calls, lambda id: client.update(id, priority=1)]:
        with pytest.raises(Conflict, match='action "twin" is ambiguous.*--shard'):
            call("twin")
    assert site.client(shard="b").cancel("twin")
    assert [each.client().status("twin")["state"] for each in site.shards.values()] == [
        "pending",
        "cancelled",
    ]


def test_submit_says_that_it_has_made_an_id_ambiguous(site):
    printed(site, "submit", "--id", "again", "--queue", "qa", "--hold", "--", "true")
    _, message = refused(site, "submit", "--id", "again", "--queue", "qb", "--hold", "--", "true")
    assert message.startswith('"again" was submitted, but another shard had that id.')


def test_an_empty_shard_overrides_the_variable(site, monkeypatch):
    monkeypatch.setenv("VECSCHED_SHARD", "a")
    assert [site.client(shard=each).me()["shards"] for each in (None, "b", "")] == [["a"], ["b"], ["a", "b"]]


def test_a_queue_that_moves_to_another_shard_is_followed_at_once(site, client):
    first, second = (each.client() for each in site.shards.values())
    first.create_queue({"name": "nomad"})
    assert client.dry_run(queue="nomad")["shard"] == "a"
    first.delete("queues", "nomad"), second.create_queue({"name": "nomad"})
    assert client.dry_run(queue="nomad")["shard"] == "b"
    client.delete("queues", "nomad")
    with pytest.raises(Rejected, match='there is no queue "nomad"'):
        client.submit(queue="nomad", **TRUE)


def test_a_wrong_shard_is_named_with_the_fix(site):
    with pytest.raises(InvalidInput, match='no shard "c". This gateway has shards "a" and "b"'):
        site.client(shard="c").fleet()
    with pytest.raises(InvalidInput, match="is a server and not a gateway"):
        site.shards["a"].client(shard="a").fleet()
    with pytest.raises(InvalidInput, match="is not the name of a shard"):
        Client(site.urls, site.token, shard="../a")
    with pytest.raises(InvalidInput, match='queue "qb" is on shard "b", and this request names shard "a"'):
        site.client(shard="a").submit(queue="qb", **TRUE)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"after": ["on-a"]}, 'action "on-a" is on shard "a".* Dependencies and parents do not cross'),
        ({"parent": "on-a"}, 'action "on-a" is on shard "a".* Dependencies and parents do not cross'),
        ({"clusters": ["ca"]}, 'cluster "ca" is on shard "a"'),
        ({"prefer": ["ca"]}, 'cluster "ca" is on shard "a"'),
    ],
)
def test_a_submit_that_names_another_shards_things_is_refused(site, client, fields, cause):
    client.submit("on-a", queue="qa", **HELD)
    with pytest.raises(InvalidInput, match=cause):
        client.submit("crossing", queue="qb", **TRUE, **fields)
    assert on_shards(site, "crossing") == []
    assert on_shards(site, client.submit(queue="qa", **TRUE, **fields)) == ["a"]


def test_a_batch_is_for_one_shard(site, client):
    with pytest.raises(InvalidInput, match='"qa" is on shard "a" and queue "qb" is on .* one batch for each'):
        client.submit_many({"id": f"half-{name}", "queue": f"q{name}", **HELD} for name in "ab")
    assert on_shards(site, "half-a") == on_shards(site, "half-b") == []
    batch = [
        {"id": "first", "queue": "qb", **HELD},
        {"id": "second", "queue": "qb", "after": ["first"], **HELD},
    ]
    assert client.submit_many(batch) == ["first", "second"]
    assert client.submit_many([]) == []


def test_an_action_does_not_move_to_another_shard(client):
    id = client.submit(queue="qa", **HELD)
    with pytest.raises(InvalidInput, match="cannot move to another shard"):
        client.update(id, queue="qb", priority=3)
    assert client.status(id)["priority"] == 0
    assert client.update(id, queue="default")


def test_configuration_goes_to_the_shard_of_its_names(site, client):
    assert client.create_queue({"name": "by-tenant", "tenant": "tb"})["shard"] == "b"
    assert client.create_queue({"name": "by-cluster", "tenant": "both", "clusters": ["ca"]})["shard"] == "a"
    assert client.update_queue("by-tenant", priority=5)["shard"] == "b"
    fleet = {"tenants": [{"name": "child", "parent": "ta"}], "queues": [{"name": "leaf", "tenant": "child"}]}
    assert client.apply_with_changes(fleet, dry_run=True)["shard"] == "a"
    client.apply(fleet)
    assert client.get("queues", "leaf")["shard"] == client.get("tenants", "child")["shard"] == "a"
    assert {"qa", "qb", "leaf"} < {each["name"] for each in client.fleet()["queues"]}
    with pytest.raises(Conflict, match='there is a queue "qa" already, on shard "a"'):
        client.create_queue({"name": "qa", "tenant": "tb"})
    with pytest.raises(InvalidInput, match='queue "free" could be for any of shards "a" and "b"'):
        client.create_queue({"name": "free", "tenant": "both"})
    assert printed(site, "create", "queue", "free", "--shard", "b") == "Created queue free.\n"


def test_configuration_that_spans_shards_is_refused_whole(site, client):
    before, named = [each.client().fleet() for each in site.shards.values()], site.client(shard="a")
    for change in (
        lambda: client.apply({"queues": [{"name": "qa", "priority": 9}, {"name": "qb", "priority": 9}]}),
        lambda: client.apply({"queues": [{"name": "qa", "tenant": "tb"}]}),
        lambda: client.create_queue({"name": "new", "tenant": "ta", "clusters": ["cb"]}),
        lambda: client.update_queue("qa", tenant="tb"),
        lambda: client.update_queue("qa", clusters=["ca", "cb"]),
        lambda: named.apply({"tenants": [{"name": "new", "parent": "tb"}]}),
        lambda: named.apply({"clusters": [{"name": "new"}, {"name": "cb"}]}),
    ):
        with pytest.raises(InvalidInput, match='is on shard "b".* (do not cross shards|its own shard)'):
            change()
    assert [each.client().fleet() for each in site.shards.values()] == before


def test_a_what_if_is_replayed_by_the_shard_of_its_queue(site):
    replayed = site.http().post("/v1/what-ifs", json={"queue": {"name": "qb", "tenant": "nobody"}})
    assert (replayed.status_code, "nobody" in replayed.text) == (400, True)
    crossing = site.http().post("/v1/what-ifs", json={"queue": {"name": "qb", "tenant": "ta"}})
    assert crossing.json()["error"] == "cross_shard"


def test_ids_on_several_shards_are_changed_all_or_none(client):
    ids = [client.submit(queue=queue, **HELD) for queue in ("qb", "qa", "qb")]
    with pytest.raises(NotFound, match='no action "absent"'):
        client.cancel_many([*ids, "absent"])
    assert [client.status(id)["state"] for id in ids] == ["pending"] * 3
    assert [(each["id"], each["shard"]) for each in client.cancel_many(ids)] == list(
        zip(ids, "bab", strict=True)
    )
    assert [each["rerun"] for each in client.rerun_many(ids)] == [f"{id}.rerun1" for id in ids]


def test_selectors_go_on_through_every_shards_pages(site, client):
    client.submit_array("0-10004", "wide", queue="qa", **HELD)
    client.submit_array("0-2", "narrow", queue="qb", run="wide", **HELD)
    body, pages = {"run": "wide", "dry_run": True}, []
    while not pages or body["after"]:
        pages.append(site.http(url=site.urls[len(pages) % 2]).post("/v1/cancellations", json=body).json())
        body["after"] = pages[-1]["next"]
    ids = [each["id"] for page in pages for each in page["items"]]
    assert len(pages) > 1
    assert len(ids) == len(set(ids)) == sum(page["count"] for page in pages) == 10_008
    assert len(client.cancel_many(run="wide", queue="qb")) == 3


def test_a_worker_of_a_new_cluster_names_its_shard(site, client):
    lost = site.run("worker", "--cluster", "fresh", "--name", "lost")
    assert lost.returncode == 1
    assert 'the new cluster "fresh" could be for any of shards "a" and "b"' in lost.stderr
    worker = site.worker("found", "--shard", "b", cluster="fresh")
    assert (
        client.update_worker("found", draining=True)["shard"]
        == client.get("clusters", "fresh")["shard"]
        == "b"
    )
    assert worker.stop() == 0
    client.delete("workers", "found"), client.delete("clusters", "fresh")


def test_a_workers_calls_name_no_cluster_and_find_its_shard_on_any_gateway(site):
    """Two workers have one name, and the second has seen a later epoch than the first one's shard has."""
    first, second = (site.http(url=url) for url in site.urls)
    node = {"executor": "process", "resources": {}, "labels": {}, "slots": 1, "address": "h", "epoch": 0}
    for name, shard in site.shards.items():
        body = {**node, "session": name, "cluster": f"c{name}"}
        joined = first.put("/v1/workers/same", json=body).json()
        assert joined == shard.http().put("/v1/workers/same", json=body).json()
    for name in "ab":
        beat = {"session": name, "epoch": 1}
        assert second.post("/v1/workers/same/heartbeat", json={**beat, "wait": False}).json()["whole"]
        assert second.post(
            "/v1/workers/same/reports", json={**beat, "reports": [], "state": "gone"}
        ).is_success
        assert second.post("/v1/workers/same/heartbeat", json=beat).json()["error"] == "session_ended"
        site.client(shard=name).delete("workers", "same")
    unknown = second.post("/v1/workers/same/heartbeat", json={"session": "c", "epoch": 9})
    assert unknown.json()["error"] == "session_ended"


def test_usage_is_summed_over_the_shards(site, client):
    for name in "ab":
        client.wait(client.submit(queue=f"q{name}", demand={"cpu": 2}, **TRUE))
    parts = [each.client().usage("owner")["total"]["cpu_hours"] for each in site.shards.values()]
    (row,) = (report := client.usage("owner"))["items"]
    assert (row["owner"], row["shards"], row["cpu_hours"]) == (
        "root",
        ["a", "b"],
        pytest.approx(sum(parts), 0.2),
    )
    assert report["total"]["cpu_hours"] == row["cpu_hours"] > max(parts)
    assert {("qa", "a"), ("qb", "b")} <= {(each["queue"], each["shard"]) for each in client.usage()["items"]}
    assert site.http().get("/v1/gpu-hours").json()["items"] == []


def test_tables_show_the_shard_and_export_needs_one(site):
    assert [row[:2] for row in cells(printed(site, "get", "workers"))] == [["wa", "a"], ["wb", "b"]]
    assert "Shard" in printed(site, "get", "usage")
    assert "Shard" not in printed(site.shards["a"], "get", "queues")
    assert refused(site, "export")[1].endswith("Export each with --shard.")
    assert printed(site, "export", "--shard", "b").startswith("Wrote")


def test_a_held_answer_comes_when_the_action_ends(site, client, tmp_path):
    id = client.submit(queue="qb", command=held(tmp_path / "gate"))
    reaches(client, id, "running")
    with site.http().stream("GET", f"/v1/actions/{id}/log?wait=30") as log:
        assert json.loads(log.read())["chunks"]
    (tmp_path / "gate").touch()
    assert site.http().get(f"/v1/actions/{id}?wait=30").json()["state"] == "succeeded"


def test_the_gateway_describes_itself(site):
    http = site.http("")
    health = http.get("/healthz?leader=true").json()
    assert (health["role"], health["shards"]["b"]) == (
        "gateway",
        {"role": "leader", "epoch": 1, "writable": True},
    )
    assert 'vecsched_gateway_shard_up{shard="a"} 1.0' in http.get("/metrics").text
    assert http.get("/shards/a/metrics").status_code == 401
    assert "vecsched_leader 1.0" in site.http().get("/shards/a/metrics").text
    description = site.http().get("/v1/openapi.json").json()
    assert {"type": "string"} in description["components"]["schemas"]["ActionPage"]["properties"]["next"][
        "oneOf"
    ]
    page = http.get("/shards/a", follow_redirects=True)
    assert (page.url.path, "default-src 'none'" in page.headers["content-security-policy"]) == (
        "/shards/a/",
        True,
    )
    assert [http.get("/v1/nothing").status_code, http.put("/v1/me").status_code] == [404, 405]


def test_a_large_body_is_refused_before_it_is_read(site):
    def status(path, length, sent):
        with socket.create_connection(("127.0.0.1", int(site.urls[0].rpartition(":")[2]))) as connection:
            connection.sendall(
                f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()
            )
            connection.sendall(b" " * sent)
            return int(connection.recv(100).split()[1])

    assert status("/v1/actions", 3 * 2**20, 0) == 413
    assert status("/v1/batches", 30 * 2**20, 3 * 2**20) == 401


def test_a_caller_that_leaves_frees_its_connection_to_the_shard(site, client):
    def connections():
        return len(list(Path(f"/proc/{site.servers[0].process.pid}/fd").iterdir()))

    id, before = client.submit(queue="qa", **HELD), connections()
    callers = [
        socket.create_connection(("127.0.0.1", int(site.urls[0].rpartition(":")[2]))) for _ in range(100)
    ]
    for number, caller in enumerate(callers):
        path = f"/shards/a/v1/actions/{id}?wait=60" if number % 2 else "/shards/a/v1/watch"
        caller.sendall(
            f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.token}\r\n\r\n".encode()
        )
    until(lambda: connections() > before + 170)
    for caller in callers:
        caller.close()
    until(lambda: connections() < before + 50)
    assert client.status(id)["state"] == "pending"


def test_a_gateway_that_is_stopped_ends_what_it_holds_cleanly(site, client):
    gateway, id = site.gateway(), client.submit(queue="qa", **HELD)
    http = site.http(url=gateway.url)
    with ThreadPoolExecutor() as pool, http.stream("GET", "/v1/watch") as stream:
        waiting = pool.submit(http.get, f"/shards/a/v1/actions/{id}?wait=60")
        until(lambda: 'requests_total{shard="a"} 3.0' in http.get("/metrics").text)
        assert gateway.stop() == 0
        assert (b"reset" in stream.read(), waiting.result().status_code) == (True, 503)
    assert {each["level"] for each in site.servers.pop().events()} == {"info"}


@pytest.mark.parametrize(
    ("shards", "message"),
    [
        (["a"], "is not a name and its URLs"),
        (["=http://127.0.0.1:1"], "is not the name of a shard"),
        (["a=ftp://127.0.0.1:1"], "is not a server's URL"),
        (["a=127.0.0.1:1", "a=127.0.0.1:2"], "--shard a is given twice"),
        (["a=127.0.0.1:1", "b=http://127.0.0.1:1/"], "shards a and b both have http://127.0.0.1:1"),
    ],
)
def test_bad_shards_are_refused_at_the_start(site, shards, message):
    assert message in refused(site, "gateway", *(f"--shard={each}" for each in shards))[1]
