"""Tokens, roles, scopes and TLS."""

import re

import pytest
import trustme

from service.rig import until
from vecsched import Conflict, InvalidInput
from vecsched.client import Forbidden, Unavailable
from vecsched.service.api.app import build

A, S, R, W = "admin", "submit", "read", "worker"
# HIDDEN is OWN, except that what is another's is answered as if it did not exist.
OWN, HIDDEN, FILTERED, NONE = "own", "hidden", "filtered", "none"
# Written out, not read from the routes: the roles let in, and what a token that is held to a tenant or
# to a queue gets.
EXPECTED = {
    "GET /v1/openapi.json": ({A, S, R}, FILTERED),
    "POST /v1/actions": ({A, S}, OWN),
    "POST /v1/batches": ({A, S}, OWN),
    "POST /v1/arrays": ({A, S}, OWN),
    "GET /v1/runs": ({A, S, R}, FILTERED),
    "POST /v1/runs": ({A, S}, OWN),
    "GET /v1/runs/{name}": ({A, S, R}, HIDDEN),
    "DELETE /v1/runs/{name}": ({A, S}, HIDDEN),
    "GET /v1/environments": ({A, S, R}, FILTERED),
    "POST /v1/environments": ({A, S}, OWN),
    "GET /v1/environments/{name}": ({A, S, R}, HIDDEN),
    "DELETE /v1/environments/{name}": ({A, S}, HIDDEN),
    "GET /v1/usage": ({A, S, R}, FILTERED),
    "GET /v1/audit": ({A}, NONE),
    "POST /v1/dry-runs": ({A, S, R}, OWN),
    "GET /v1/actions": ({A, S, R}, FILTERED),
    "GET /v1/actions/{id}": ({A, S, R}, OWN),
    "GET /v1/actions/{id}/log": ({A, S, R}, OWN),
    "POST /v1/actions/{id}/cancel": ({A, S}, OWN),
    "PATCH /v1/actions/{id}": ({A, S}, HIDDEN),
    "POST /v1/holds": ({A, S}, HIDDEN),
    "POST /v1/releases": ({A, S}, HIDDEN),
    "POST /v1/cancellations": ({A, S}, HIDDEN),
    "POST /v1/reruns": ({A, S}, HIDDEN),
    "GET /v1/watch": ({A, S, R}, FILTERED),
    "GET /metrics": ({A, S, R}, NONE),
    "GET /v1/me": ({A, S, R}, FILTERED),
    "GET /v1/gpu-hours": ({A, S, R}, FILTERED),
    "POST /v1/what-ifs": ({A}, NONE),
    "GET /v1/fleet": ({A, S, R}, NONE),
    "POST /v1/fleet": ({A}, NONE),
    "GET /v1/queues": ({A, S, R}, FILTERED),
    "POST /v1/queues": ({A}, NONE),
    "GET /v1/queues/{name}": ({A, S, R}, OWN),
    "PATCH /v1/queues/{name}": ({A}, NONE),
    "DELETE /v1/queues/{name}": ({A}, NONE),
    "GET /v1/clusters": ({A, S, R}, FILTERED),
    "GET /v1/clusters/{name}": ({A, S, R}, FILTERED),
    "GET /v1/clusters/{name}/nodes": ({A, S, R}, FILTERED),
    "DELETE /v1/clusters/{name}": ({A}, NONE),
    "GET /v1/tenants": ({A, S, R}, FILTERED),
    "GET /v1/tenants/{name}": ({A, S, R}, OWN),
    "DELETE /v1/tenants/{name}": ({A}, NONE),
    "GET /v1/tokens": ({A}, NONE),
    "POST /v1/tokens": ({A}, NONE),
    "GET /v1/tokens/{name}": ({A}, NONE),
    "DELETE /v1/tokens/{name}": ({A}, NONE),
    "GET /v1/workers": ({A, S, R}, NONE),
    "GET /v1/workers/{name}": ({A, S, R}, NONE),
    "PATCH /v1/workers/{name}": ({A}, NONE),
    "DELETE /v1/workers/{name}": ({A}, NONE),
    "PUT /v1/workers/{name}": ({A, W}, NONE),
    "POST /v1/workers/{name}/heartbeat": ({A, W}, NONE),
    "POST /v1/workers/{name}/admissions": ({A, W}, NONE),
    "POST /v1/workers/{name}/reports": ({A, W}, NONE),
    "POST /v1/workers/{name}/resizes": ({A, W}, NONE),
}
ROUTES = sorted(EXPECTED)
OPEN = ("GET /healthz", "GET /", "GET /console/{name}", "GET /console/{version}/{name}")
# Every token may call this one. test_gateway_tokens.py checks what each is told.
LOOKUPS = "POST /v1/lookups"


@pytest.fixture(scope="module")
def tokens(running):
    """Tenants `ours` and `theirs`, each with a queue, an action, a run and an environment of that name."""
    client, names = running.client(), ("ours", "theirs")
    queues = [{"name": name, "tenant": name, "clusters": []} for name in names]
    client.apply({"tenants": [{"name": name} for name in names], "queues": queues})
    client.submit_many({"id": name, "queue": name, "command": ["true"]} for name in names)
    for name in names:
        client.create_run(name, queue=name), client.create_environment(name, queue=name)
    deleted = client.create_token("deleted", A)
    client.delete("tokens", "deleted")
    return {
        "deleted": deleted,
        **{role: client.create_token(f"any-{role}", role) for role in (A, S, R, W)},
        "ours": client.create_token("ours", S, tenant="ours"),
        "ours-read": client.create_token("ours-read", R, tenant="ours"),
        "queue": client.create_token("queue", S, queues="ours"),
        "queue-read": client.create_token("queue-read", R, queues="ours"),
        "own-only": client.create_token("own-only", S, own_only=True),
        "west": client.create_token("west", W, cluster="west"),
    }


def status_of(http, route, name="unknown", body=None):
    method, path = route.split()
    with http.stream(method, re.sub("{.*}", name, path), json=body) as answer:
        return answer.status_code


def test_the_table_covers_every_route():
    # A mounted application or a WebSocket has no methods. The framework adds OPTIONS to every path.
    served = [
        f"{method} {route.path_format}"
        for route in build().routes
        for method in set(route.methods) - {"OPTIONS"} or ["OTHER"]
    ]
    assert sorted(served) == sorted([*EXPECTED, *OPEN, LOOKUPS])


@pytest.mark.parametrize("route", OPEN)
def test_an_open_route_answers_everyone_alike(running, tokens, route):
    path = route.split()[1].format(name="index.html", version="any")
    answers = [running.http(token).get(path) for token in ("", "vs_wrong", *tokens.values())]
    assert {(each.status_code, each.text) for each in answers} == {(200, answers[0].text)}


def test_options_gives_no_data_to_a_caller_without_a_token(running):
    http = running.http("")
    for route in ROUTES:
        answer = http.options(re.sub("{.*}", "unknown", route.split()[1]))
        assert answer.status_code == 401 or (answer.status_code, answer.text) == (204, ""), route


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_refuses_a_missing_wrong_or_out_of_scope_token(running, tokens, route):
    roles, for_tenants = EXPECTED[route]
    for token in ("", "vs_wrong", tokens[A][:-1], tokens["deleted"]):
        assert status_of(running.http(token), route) == 401
    for role in (A, S, R, W):
        assert status_of(running.http(tokens[role]), route) in ((200, 400, 404) if role in roles else (403,))

    def as_tenant(token, name):
        action = {"queue": name, "command": ["true"]}
        body = {"actions": [action]} if route.endswith("batches") else action
        if route.endswith("arrays"):
            body = {**action, "array": "0"}
        elif route.endswith(("/runs", "/environments")):
            body = {"name": f"{name}-{token}", "queue": name}
        if for_tenants == HIDDEN:
            body = {"priority": 1} if route.startswith("PATCH") else {"ids": [name], "dry_run": True}
        status = status_of(running.http(tokens[token]), route, name, body)
        if status == 204:
            # Put back what was deleted, for the next token.
            running.http().post(route.split()[1].removesuffix("/{name}"), json={"name": name, "queue": name})
        return 200 if status == 204 else status

    # A token that may change only its own is refused wherever another's is changed, and nowhere else.
    changes_another = S in roles and R not in roles and (for_tenants == HIDDEN or route.endswith("cancel"))
    assert (as_tenant("own-only", "theirs") == 403) == (changes_another or S not in roles)

    for token, role in ("ours", S), ("ours-read", R), ("queue", S), ("queue-read", R):
        if role not in roles or for_tenants == NONE or ("queue" in token and "tenants/" in route):
            assert (as_tenant(token, "theirs"), as_tenant(token, "ours")) == (403, 403)
        elif for_tenants == FILTERED:
            assert as_tenant(token, "east") == 200
        elif for_tenants == HIDDEN:
            assert (as_tenant(token, "theirs"), as_tenant(token, "ours")) == (404, 200)
        else:
            assert as_tenant(token, "theirs") == 403
            assert as_tenant(token, "ours") in (200, 201)

    if W not in roles:
        assert status_of(running.http(tokens["west"]), route) == 403
    else:
        body = {"session": "s", "epoch": 0}
        if route.startswith("PUT"):
            body |= {"executor": "process", "resources": {}, "labels": {}, "slots": 1, "address": "h"}
            assert status_of(running.http(tokens["west"]), route, "new", body | {"cluster": "east"}) == 403
            body["cluster"] = "west"
        elif route.endswith("reports"):
            body["reports"] = []
        elif route.endswith("resizes"):
            body |= {"key": "0.1", "number": 1, "counts": [1]}
        assert status_of(running.http(tokens["west"]), route, "a", body) == 403


@pytest.mark.parametrize("token", ["ours", "ours-read", "queue", "queue-read"])
def test_no_filtered_answer_names_another_tenant(running, tokens, token):
    http = running.http(tokens[token])
    for route, (_, for_tenants) in EXPECTED.items():
        # The stream of changes never ends, and is read by another test.
        if for_tenants == FILTERED and route != "GET /v1/watch":
            answer = http.get(route.split()[1].format(name="east")).raise_for_status()
            assert '"theirs"' not in answer.text, route


@pytest.mark.parametrize("kind", ["queues", "tenants"])
def test_a_tenant_cannot_tell_anothers_queue_or_tenant_from_none(running, tokens, kind):
    http = running.http(tokens["ours-read"])
    real, unknown = (http.get(f"/v1/{kind}/{name}") for name in ("theirs", "their"))
    assert (real.status_code, real.text.replace("theirs", "their")) == (unknown.status_code, unknown.text)


def test_health_is_open(running):
    assert running.http("").get("/healthz").json() == {"role": "leader", "epoch": 1, "writable": True}


def test_a_tenant_sees_only_its_own(running, tokens):
    ours, admin = running.client(tokens["ours"]), running.client()
    assert {each["queue"] for each in ours.items("actions")} == {"ours"}
    for kind in ("queues", "tenants"):
        assert [each["name"] for each in ours.items(kind)] == ["ours"]
    with pytest.raises(Forbidden):
        list(ours.items("actions", queue="theirs"))
    with pytest.raises(Forbidden):
        ours.submit(queue="ours", parent="theirs", command=["true"])
    with pytest.raises(Conflict):
        ours.submit("theirs", queue="ours", command=["true"])

    events = ours.watch()
    next(events)
    ids = [admin.submit(queue=queue, command=["true"]) for queue in ("theirs", "ours")]
    assert next(event for event in events if event["kind"] == "action")["name"] == ids[1]
    events.close()


def test_a_tenant_cannot_tell_anothers_action_from_none(running, tokens):
    http, admin = running.http(tokens["ours"]), running.client()

    def answers(id):
        action = {"id": "asking", "queue": "ours", "command": ["true"], "after": [id]}
        return [
            (answer.status_code, answer.text)
            for answer in (
                http.post("/v1/actions", json=action),
                http.post("/v1/batches", json={"actions": [action]}),
                http.post("/v1/dry-runs", json=action),
                http.post("/v1/holds", json={"ids": ["ours", id]}),
                http.post("/v1/releases", json={"ids": [id]}),
                http.patch(f"/v1/actions/{id}", json={"priority": 1}),
            )
        ]

    before = answers("secret")
    assert [status for status, _ in before] == [400, 400, 400, 404, 404, 404]
    admin.submit("secret", queue="theirs", command=["true"], hold=True)
    assert answers("secret") == before
    assert admin.status("secret")["held"] and not admin.status("ours")["held"]


def test_a_prerequisite_that_an_admin_chose_from_another_tenant_is_not_named(running, tokens):
    http, admin = running.http(tokens["ours"]), running.client()
    admin.submit("private", queue="theirs", command=["true"])
    action = {"queue": "ours", "command": ["true"]}
    for id, after in ("only", ["private"]), ("mixed", ["ours", "private"]):
        admin.submit(id, after=after, **action)
        assert "private" not in http.post("/v1/actions", json={"id": id, **action}).text
    assert http.get("/v1/actions/only").json()["wait"]["message"] == "waits for another tenant's action"
    assert http.get("/v1/actions/mixed").json()["after"] == ["ours"]
    assert "private" not in http.get("/v1/actions").text
    admin.cancel("private")
    assert admin.wait("only")["failed_dependency"] == "private"
    assert "private" not in http.get("/v1/actions").text


def test_a_deleted_token_stops_working_and_its_stream_ends(running):
    admin = running.client()
    reader = running.client(admin.create_token("brief", R))
    events = reader.watch()
    next(events)
    admin.delete("tokens", "brief")
    admin.submit(command=["true"])
    with pytest.raises(Forbidden):
        list(events)


@pytest.mark.parametrize(
    ("role", "scope"),
    [
        *((role, {"tenant": "ours"}) for role in (A, W)),
        *((role, {"cluster": "east"}) for role in (A, S, R)),
        ("root", {}),
    ],
)
def test_a_scope_must_suit_its_role(running, tokens, role, scope):
    with pytest.raises(InvalidInput):
        running.client().create_token("unsuited", role, **scope)


def test_no_secret_is_stored_logged_or_listed(sqlite_site):
    site = sqlite_site
    site.server()
    secret = site.client().create_token("some-name", R)
    stored = b"".join(path.read_bytes() for path in site.folder.glob("state/vecsched.db*"))
    assert b"some-name" in stored
    for text in (
        stored.decode("latin-1"),
        site.servers[0].log.read_text(),
        site.http().get("/v1/tokens").text,
    ):
        assert secret not in text and site.token not in text
    for name in ("admin.token", "vecsched.db"):
        assert (site.folder / "state" / name).stat().st_mode & 0o077 == 0


def test_a_lost_admin_token_can_be_replaced(sqlite_site):
    site = sqlite_site
    site.server().stop()
    lost = site.token
    url = site.server("--reset-admin-token").url
    assert [site.http(token, url).get("/v1/tokens").status_code for token in (lost, site.token)] == [401, 200]


def test_tls(sqlite_site):
    site, authority = sqlite_site, trustme.CA()
    ca, pem = site.folder / "ca.pem", site.folder / "server.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    assert "cannot be used" in site.run("serve", "--tls-cert", ca, env=site.env).stderr
    assert site.server("--tls-cert", pem).url.startswith("https://")

    with pytest.raises(Unavailable, match="VECSCHED_CA"):
        site.client().fleet()
    doubter = site.worker("doubter", ready=None)
    site.worker("a", env={"VECSCHED_CA": str(ca)})
    client = site.client(ca=ca)
    assert client.wait(client.submit(command=["true"]))["state"] == "succeeded"
    assert "CERTIFICATE_VERIFY_FAILED" in until(lambda: doubter.events("call_failed"))[0]["error"]
    assert [worker["name"] for worker in client.items("workers")] == ["a"]
