"""Searching and sorting queues, a page at a time, over two shards."""

import pytest

from service.conftest import checked
from service.rig import Sharded
from vecsched import Conflict, InvalidInput

PRIORITIES = {"a": {"x": 5, "x é": -3, "xy": 100}, "b": {"X2": 5, "x y": 20}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for site in checked(Sharded(tmp_path_factory.mktemp("site"))):
        site.start()
        for shard, queues in PRIORITIES.items():
            site.client(shard=shard).apply(
                {"queues": [{"name": n, "priority": p} for n, p in queues.items()]}
            )
        yield site


@pytest.mark.parametrize(
    ("sort", "names"),
    [
        ("name", ["X2", "x", "x y", "x é", "xy"]),
        ("-name", ["xy", "x é", "x y", "x", "X2"]),
        ("priority", ["x é", "X2", "x", "x y", "xy"]),
        ("-priority", ["xy", "x y", "X2", "x", "x é"]),
        ("-head_since", ["X2", "x", "x y", "x é", "xy"]),
    ],
)
def test_pages_of_two_keep_the_order_across_shards(site, sort, names):
    http, found, params = site.http(), [], {"search": "x", "sort": sort, "limit": 2, "brief": True}
    while params.get("after", "") is not None:
        page = http.get("/v1/queues", params=params).json()
        found += page["items"]
        params["after"] = page["next"]
    assert [each["name"] for each in found] == names
    assert not {"head", "waiting", "causes", "waits"} & found[0].keys()


def test_an_unknown_sort_is_refused(site):
    with pytest.raises(InvalidInput, match="sort"):
        list(site.client().items("queues", sort="size"))


def test_an_old_version_is_accepted_only_for_a_change_that_is_in_place(site):
    client = site.client()
    old = client.get("queues", "qa")["version"]
    new = client.update_queue("qa", priority="high", version=old)["version"]
    assert client.update_queue("qa", priority=100, version=old)["version"] == new
    for fields in {"priority": 1}, {"priority": "bad"}, {"priority": 100, "draining": True}, {}:
        with pytest.raises(Conflict):
            client.update_queue("qa", **fields, version=old)
