"""What the API and `get clusters` say of nodes: what is free, what runs, and what is held for whom."""

import pytest

from service.reported import nodes, report_cluster
from service.rig import Site, reaches, until


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), heartbeat=60) as site:
        site.server()
        yield site
        assert site.faults() == []


def cluster_of(site, name, *groups, **declared):
    """Add a cluster with tracked nodes and a queue of that name. Return a function that lists its nodes."""
    cluster = {"name": name, "placement": "nodes", **declared}
    site.client().apply({"clusters": [cluster], "queues": [{"name": name, "clusters": [name]}]})
    report_cluster(site, name, {"groups": groups, "pod_room": {}})

    def listed(token=None, **query):
        return site.http(token).get(f"/v1/clusters/{name}/nodes", params=query).raise_for_status().json()

    return listed


def names(page):
    return [each["name"] for each in page["items"]]


def row_of(site, cluster):
    return " ".join(site.run("get", "clusters", cluster).stdout.splitlines()[2].split())


def test_room_is_free_only_where_any_work_could_start(site):
    cluster_of(site, "mixed", nodes("a"), nodes("b", taints=["team"]), nodes("c", fault="cordoned"))
    client = site.client()

    def gpus():
        cluster = client.get("clusters", "mixed")
        free = [cluster[key]["accelerators"]["H100"] for key in ("free", "free_if_tolerated")]
        return free, {each["cause"]: each["gpus"] for each in cluster["outages"]}

    client.submit("some", {"gpu": 3}, queue="mixed", image="x")
    assert reaches(client, "some", "assigned") and gpus() == ([5, 8], {"cordoned": 8})
    assert client.get("clusters", "mixed")["free"]["disk_bytes"] is None
    assert row_of(site, "mixed").endswith(
        "3 GPUs 64 CPU, 512Gi, 5 GPUs 128 CPU, 1Ti, 16 GPUs "
        "1 node cordoned; 8 GPUs out of service; 8 GPUs only for work that tolerates a taint"
    )
    client.update_worker("mixed", draining=True)
    assert gpus() == ([0, 0], {"worker draining": 16, "cordoned": 8})


def test_no_more_is_free_than_a_clusters_own_capacity(site):
    cluster_of(site, "capped", nodes("a", "b"), capacity={"gpu": 10})
    assert site.client().get("clusters", "capped")["free"]["gpus"] == 10


def test_a_cluster_with_no_worker_has_nothing_free(site):
    site.client().apply({"clusters": [{"name": "bare", "capacity": {"gpu": 4}}]})
    cluster = site.client().get("clusters", "bare")
    assert (cluster["free"]["gpus"], cluster["outages"][0]["cause"]) == (0, "no worker")
    assert site.http().get("/v1/clusters/bare/nodes").json()["items"] == []


def test_a_nomination_and_a_reservation_name_their_nodes_but_not_to_another_tenant(site):
    listed, client = cluster_of(site, "busy", nodes("a", "b")), site.client()
    urgent = {"name": "urgent", "clusters": ["busy"], "priority": 100, "preempt": True}
    client.apply({"tenants": [{"name": "t"}], "queues": [urgent, {"name": "other", "tenant": "t"}]})
    for id, preemptible in ("victim", True), ("safe", False):
        client.submit(id, {"gpu": 8}, queue="busy", image="x", preemptible=preemptible)
        reaches(client, id, "assigned")
    (node,) = names(listed(action="victim"))
    client.submit("nominee", {"gpu": 8}, queue="urgent", image="x")
    client.submit("head", {"pods": 2, "gpu": 8}, queue="busy", image="x")
    until(lambda: listed()["hold_count"] == 2)

    detail = listed(node=node)["items"][0]["detail"]
    assert [(each["action"], each["state"], each["used"]) for each in detail["work"]] == [
        ("victim", "stopping", {"gpus": 8})
    ]
    assert [(each["kind"], each["action"], each["nodes"]) for each in detail["holds"]] == [
        ("nomination", "nominee", 1),
        ("reservation", "head", 2),
    ]
    assert (names(listed(action="nominee")), names(listed(action="head"))) == ([node], ["a", "b"])

    token = client.create_token("t", "read", tenant="t")
    assert not any(word in str(listed(token, node=node)) for word in ("victim", "nominee", "urgent", "head"))
    assert names(listed(token, action="victim")) == names(listed(token, action="nominee")) == []

    client.cancel("nominee"), client.cancel("head")
    assert (listed()["holds"], names(listed(only="held"))) == ([], [])


def test_nodes_are_paged_in_the_order_of_their_racks_and_filtered(site):
    groups = (
        nodes("n10", "n9", rack="r10"),
        nodes("x", rack="r2"),
        nodes("down", rack="r2", fault="not ready"),
    )
    listed = cluster_of(site, "paged", *groups)
    first = listed(limit=3)
    second = listed(limit=3, after=first["next"])
    assert (names(first), names(second), second["next"]) == (["down", "x", "n9"], ["n10"], None)
    assert (first["states"], first["labels"]) == ({"ready": 3, "not ready": 1}, ["rack"])
    assert (names(listed(only="out_of_service")), names(listed(only="idle", search="R2"))) == (
        ["down"],
        ["x"],
    )
    for query in "only=broken", "after=x", "limit=3001", "rack=r2":
        assert site.http().get(f"/v1/clusters/paged/nodes?{query}").status_code == 400
