"""Merged lists and the merged watch stream."""

import json
import random

import pytest

from service.rig import Sharded

HELD = {"command": ["true"], "hold": True}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two gateways, and 60 actions in single submits and batches. Their ids are in no order."""
    with Sharded(tmp_path_factory.mktemp("sharded")) as site:
        site.start().gateway()
        chance, client = random.Random(1), site.client()
        site.submitted = [f"job-{number}" for number in chance.sample(range(100, 999), 60)]
        left = list(site.submitted)
        while left:
            queue, count = chance.choice(["qa", "qb"]), chance.choice([1, 1, 2, 7])
            client.submit_many({"id": id, "queue": queue, "run": id[:5], **HELD} for id in left[:count])
            del left[:count]
        yield site
        assert site.faults() == []


def pages(site, kind, **query):
    """Yield a list's pages, each from another gateway than the last."""
    gateways = [site.http(url=url) for url in site.urls]
    while True:
        gateways.reverse()
        yield (page := gateways[0].get(f"/v1/{kind}", params=query).raise_for_status().json())
        if page["next"] is None:
            return
        query["after"] = page["next"]


def items(site, kind, **query):
    return [item for page in pages(site, kind, **query) for item in page["items"]]


@pytest.mark.parametrize("limit", [1, 4, 7, 1000])
def test_actions_come_once_each_and_in_order(site, limit):
    def ids(**query):
        return [each["id"] for each in items(site, "actions", limit=limit, **query) if each["id"] in known]

    known = site.submitted
    assert ids(order="oldest") == known
    assert ids() == known[::-1]
    assert ids(prefix="job-") == sorted(known)
    assert ids(run="job-5") == [id for id in known[::-1] if id.startswith("job-5")]
    on_b = [each["id"] for each in site.shards["b"].client().items("actions", run="job-5")]
    assert ids(queue="qb", run="job-5") == on_b != []


def test_actions_that_come_and_go_between_pages_move_no_others(site):
    client, seen = site.client(), []
    ids = [
        client.submit(queue=queue, run="churn", **HELD)
        for queue in ("qa", "qb", "qb", "qa", "qa", "qb", "qb", "qb")
    ]
    for page in pages(site, "actions", run="churn", state="pending", limit=2):
        seen += (each["id"] for each in page["items"])
        client.cancel_many(seen)
        for queue in ("qa", "qb"):
            client.submit(queue=queue, run="churn", **HELD)
    assert seen == ids[::-1]


@pytest.mark.parametrize("limit", [1, 3])
def test_named_things_and_the_audit_log_are_merged(site, limit):
    def names(kind):
        return [(each["name"], each["shard"]) for each in items(site, kind, limit=limit)]

    def direct(kind):
        return [
            {"shard": name, **each}
            for name, shard in site.shards.items()
            for each in shard.client().items(kind)
        ]

    assert names("queues") == [("default", "a"), ("default", "b"), ("qa", "a"), ("qb", "b")]
    assert names("clusters") == [("ca", "a"), ("cb", "b")]
    assert names("tokens") == [("admin", None), ("root", None)]
    assert names("workers") == []
    runs = items(site, "runs", limit=limit)
    assert [each["name"] for each in runs] == sorted({each["name"] for each in direct("runs")})
    assert sum(each["actions"] for each in runs) == sum(each["actions"] for each in direct("runs"))
    assert items(site, "audit", limit=limit) == sorted(direct("audit"), key=lambda each: -each["at"])


def test_a_page_ends_early_at_8_mib(site):
    client = site.client()
    ids = [client.submit(queue=queue, run="large", data="x" * 10**6, **HELD) for queue in ["qa", "qb"] * 6]
    found = list(pages(site, "actions", run="large", order="oldest"))
    assert [each["id"] for page in found for each in page["items"]] == ids
    assert [len(page["items"]) for page in found] == [8, 4]


def test_a_shards_empty_page_holds_back_the_others_items(site):
    """A search looks at only so many ids a page, and shard `a` has its match behind them."""
    client = site.client()
    client.submit_array("0-5999", "s-1", queue="qa", **HELD)
    ids = [
        client.submit(id, queue=queue, run="sought", **HELD) for id, queue in (("s-2", "qa"), ("s-3", "qb"))
    ]
    found = list(pages(site, "actions", prefix="s-", run="sought"))
    assert [[each["id"] for each in page["items"]] for page in found] == [[], ids]


@pytest.mark.parametrize("after", ["17", "", "é", "W3siYyI6MX0sW11d", "W3siYSI6IngifSxbXV0"])
def test_a_cursor_that_is_not_the_gateways_is_refused(site, after):
    answer = site.http().get("/v1/actions", params={"after": after})
    assert (answer.status_code, "after" in answer.json()["message"]) == (400, True)


def events_until(http, name, cursor=None, then=lambda: None):
    """Return the watch stream's events up to one about `name`, and the id that follows them."""
    events = []
    with http.stream("GET", "/v1/watch", headers={"Last-Event-ID": cursor} if cursor else {}) as stream:
        for line in stream.iter_lines():
            if line.startswith("data: "):
                events.append(json.loads(line.removeprefix("data: ")))
            elif line.startswith("id: ") and any(each.get("name") == name for each in events):
                return events, line.removeprefix("id: ")
            elif line.startswith("id: ") and len(events) == 1:
                then()


def test_the_watch_stream_has_every_shard_and_resumes_on_another_gateway(site):
    client, (first, second) = site.client(), (site.http(url=url) for url in site.urls)
    events, cursor = events_until(first, "seen", then=lambda: client.submit("seen", queue="qb", **HELD))
    assert [(each["kind"], each.get("shard")) for each in events] == [("reset", None), ("action", "b")]

    missed = []
    for name in "ab":
        client.submit(f"missed-{name}", queue=f"q{name}", **HELD)
        events, cursor = events_until(second, f"missed-{name}", cursor)
        missed += ((each["name"], each["shard"]) for each in events)
    assert missed == [("missed-a", "a"), ("missed-b", "b")]

    events, _ = events_until(first, "late", "nonsense", lambda: client.submit("late", queue="qa", **HELD))
    assert events[0] == {"kind": "reset"}
