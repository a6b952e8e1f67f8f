"""Owners, narrower tokens and the audit log, from the command line."""

import json

import pytest

from service.commands import answer, cells, crash, printed, refused
from service.rig import until
from vecsched.service.api.app import build

PARKED = {"command": ["true"], "hold": True}
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def new_token(site, name, *options):
    return printed(site, "create", "token", name, "--role", "submit", *options).strip()


def ids(site, *filters, token=None):
    return sorted(each["id"] for each in answer(site, "get", "actions", *filters, token=token))


def test_a_token_owns_what_it_submits_and_may_be_held_to_that_and_to_queues(quick):
    server, client = quick.server(), quick.client()
    client.apply({"queues": [{"name": "lab"}, {"name": "prod"}]})
    ada, bob = new_token(quick, "ada", "--own-only", "--queue", "lab"), new_token(quick, "bob")
    assert answer(quick, "submit", "--id", "ada-1", "--", "true", token=ada)["queue"] == "lab"
    quick.client(bob).submit_many(
        {"id": f"bob-{queue}", "queue": queue, **PARKED} for queue in ("lab", "prod")
    )
    crash(server)

    assert (ids(quick, "--owner", "bob"), ids(quick, token=ada)) == (
        ["bob-lab", "bob-prod"],
        ["ada-1", "bob-lab"],
    )
    assert refused(quick, "submit", "--queue", "prod", "--", "true", token=ada) == (
        77,
        'this token is for queue "lab", and not for queue "prod". `vecsched get queues` lists those it has.',
    )
    for change in (
        "cancel bob-lab",
        "hold ada-1 bob-lab",
        "update action bob-lab --priority 1",
        "cancel --owner bob",
    ):
        code, message = refused(quick, *change.split(), token=ada)
        assert code == 77 and "may change only its own" in message
    assert refused(quick, "update", "action", "ada-1", "--queue", "prod", token=ada)[0] == 77
    assert printed(quick, "cancel", "--queue", "lab", token=ada) == "Cancelled 1 action.\n"
    assert printed(quick, "cancel", "--owner", "bob", "--dry-run") == "Would cancel 2 actions.\n"
    printed(quick, "rerun", "ada-1", token=bob)
    assert client.status("ada-1.rerun1")["owner"] == "bob"
    assert ["ada", "submit", "-", "lab", "yes"] in [row[:5] for row in cells(printed(quick, "get", "tokens"))]


@on_sqlite
def test_a_token_does_not_get_a_later_queue_of_the_same_name(running):
    client = running.client()
    client.create_queue({"name": "reused"})
    token = new_token(running, "narrow", "--queue", "reused")
    client.delete("queues", "reused"), client.create_queue({"name": "reused"})
    assert refused(running, "submit", "--queue", "reused", "--", "true", token=token)[0] == 77
    assert answer(running, "get", "queues", token=token) == []


@on_sqlite
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--role admin --queue default", "cannot be held to queues"),
        ("--role read --own-only", "cannot be held to its own actions"),
        ("--role read --queue defualt", 'Did you mean "default"?'),
    ],
)
def test_a_token_that_makes_no_sense_is_refused(running, options, cause):
    assert cause in refused(running, "create", "token", "t", *options.split())[1]


def changed(**fields):
    return {key: {"from": before, "to": after} for key, (before, after) in fields.items()}


# In order: a route, the name in its path, its body, and the entry that it leaves.
CHANGES = [
    (
        "POST /v1/fleet",
        "",
        {"tenants": [{"name": "t", "max_runs": 9}]},
        "create tenant t",
        changed(max_runs=(None, 9)),
    ),
    (
        "POST /v1/fleet",
        "",
        {"clusters": [{"name": "east", "prices": {"cpu": 1}}]},
        "update cluster east",
        changed(prices=({}, {"cpu": 1})),
    ),
    ("POST /v1/queues", "", {"name": "q", "depth": 5}, "create queue q", changed(depth=(None, 5))),
    ("PATCH /v1/queues/{name}", "q", {"depth": 6}, "update queue q", changed(depth=(5, 6))),
    (
        "POST /v1/tokens",
        "",
        {"name": "k", "role": "read"},
        "create token k",
        changed(role=(None, "read"), own_only=(None, False)),
    ),
    (
        "DELETE /v1/tokens/{name}",
        "k",
        None,
        "delete token k",
        changed(role=("read", None), own_only=(False, None)),
    ),
    ("POST /v1/runs", "", {"name": "r", "queue": "q"}, "create run r", changed(queue=(None, "q"))),
    ("DELETE /v1/runs/{name}", "r", None, "delete run r", changed(queue=("q", None))),
    (
        "POST /v1/environments",
        "",
        {"name": "e", "command": ["s3cret"], "env": {"K": "s3cret"}},
        "create environment e",
        None,
    ),
    ("DELETE /v1/environments/{name}", "e", None, "delete environment e", None),
    (
        "PATCH /v1/actions/{id}",
        "a",
        {"priority": 3, "queue": "q"},
        "update action a",
        changed(priority=(0, 3), queue=("default", "q")),
    ),
    ("POST /v1/holds", "", {"ids": ["a"]}, "hold action a", changed(held=(False, True))),
    ("POST /v1/releases", "", {"queue": "q"}, "release action a", changed(held=(True, False))),
    ("POST /v1/actions/{id}/cancel", "a", None, "cancel action a", changed(state=("pending", "cancelled"))),
    ("POST /v1/reruns", "", {"ids": ["a"]}, "rerun action a", changed(rerun=(None, "a.rerun1"))),
    (
        "POST /v1/cancellations",
        "",
        {"queue": "q"},
        "cancel action a.rerun1",
        changed(state=("pending", "cancelled")),
    ),
    ("PATCH /v1/workers/{name}", "w", {"draining": True}, "update worker w", changed(draining=(False, True))),
    (
        "DELETE /v1/workers/{name}",
        "w",
        None,
        "delete worker w",
        changed(cluster=("east", None), in_flight=(0, None)),
    ),
    ("DELETE /v1/clusters/{name}", "east", None, "delete cluster east", changed(prices=({"cpu": 1}, None))),
    ("DELETE /v1/queues/{name}", "q", None, "delete queue q", changed(depth=(6, None))),
    ("DELETE /v1/tenants/{name}", "t", None, "delete tenant t", changed(max_runs=(9, None))),
]
# A submit is recorded as its action's owner. The others change nothing, or come from workers.
NOT_AUDITED = {
    *("POST /v1/actions", "POST /v1/batches", "POST /v1/arrays", "POST /v1/dry-runs", "POST /v1/what-ifs"),
    *("PUT /v1/workers/{name}", "POST /v1/workers/{name}/heartbeat", "POST /v1/workers/{name}/reports"),
    "POST /v1/workers/{name}/resizes",
    "POST /v1/workers/{name}/admissions",
    "POST /v1/lookups",
}


def test_every_route_that_changes_something_is_listed():
    routes = {
        f"{method} {each.path_format}"
        for each in build().routes
        for method in set(each.methods) - {"GET", "OPTIONS"}
    }
    assert routes == {route for route, *_ in CHANGES} | NOT_AUDITED


def test_each_change_leaves_one_entry_without_secrets_and_a_crash_loses_none(quick):
    server, client = quick.server(), quick.client()
    quick.worker("w").stop()
    client.submit("a", command=["login", "s3cret"], env={"KEY": "s3cret"}, data="s3cret")
    ops = client.create_token("ops", "admin")
    http, secrets = quick.http(ops), [ops, "s3cret"]
    for route, name, body, _, _ in CHANGES:
        method, path = route.split()
        done = http.request(method, path.format(name=name, id=name), json=body).raise_for_status()
        secrets += [done.json()["token"]] if route == "POST /v1/tokens" else []
    # Neither a refusal, a dry run nor a change to the same value leaves an entry.
    assert http.post("/v1/queues", json={"name": "default"}).status_code == 409
    http.post("/v1/fleet?dry_run=true", json={"queues": [{"name": "new"}]}).raise_for_status()
    http.patch("/v1/queues/default", json={"draining": False}).raise_for_status()
    crash(server)

    entries = answer(quick, "get", "audit", "--owner", "ops")[::-1]
    assert ["{verb} {kind} {name}".format(**each) for each in entries] == [each[3] for each in CHANGES]
    for entry, (*_, fields) in zip(entries, CHANGES, strict=True):
        assert fields in (None, entry["fields"])
    assert not any(secret in json.dumps(answer(quick, "get", "audit")) for secret in secrets)
    assert [row[2:] for row in cells(printed(quick, "get", "audit", "q"))][1] == [
        "ops",
        "update",
        "queue",
        "q",
        "depth:",
        "5",
        "->",
        "6",
    ]
    assert list(client.items("audit", limit=2, actor="ops")) == entries[::-1]
    assert (
        answer(quick, "get", "audit", "--until", "1h"),
        len(answer(quick, "get", "audit", "--since", "1h")),
    ) == ([], len(CHANGES) + 1)


def test_entries_about_actions_and_ended_replicas_go_with_the_retention_and_the_others_stay(site):
    site.heartbeat = 1
    site.server("--retention", "1s"), site.worker("a")
    client = site.client()
    client.create_environment("e", command=["false"])
    client.cancel(client.submit(**PARKED))
    client.submit(environment="e", command=["sleep", "600"], max_runtime=5)
    until(lambda: client.get("environments", "e")["last_failure"])
    until(lambda: [each["kind"] for each in client.items("audit")] == ["environment"])
    until(lambda: client.get("environments", "e")["last_failure"] is None)
