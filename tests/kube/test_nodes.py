"""Taints, limits on pods, and a change to tracked nodes, against a real control plane."""

from kube.cluster import open_site, pods_of, submit, waits_as
from service.rig import until
from vecsched import Demand, PodSet

TRACKED = {"clusters": [{"name": "east", "placement": "nodes"}]}


def test_a_reported_taint_admits_only_the_pods_that_tolerate_it(site, plane):
    plane.add_node("theirs", taints=[{"key": "team", "value": "x", "effect": "NoSchedule"}])
    client = open_site(site, plane, "--taint", "team", fleet=TRACKED)
    submit(client, "gang", pods=2)
    assert "the taint team=x on 1 node" in waits_as(client, "gang", "infeasible")["message"]
    demand = Demand(PodSet(2, {"gpu": 8}, tolerates=["team=x"]))
    client.submit("ours", demand, image="trainer", command=["train"])
    assert {pod["spec"]["nodeName"] for pod in pods_of(plane, "ours", count=2)} == {"n0", "theirs"}


def test_gpus_under_their_models_name_are_counted_and_asked_for_by_that_name(site, plane):
    plane.add_node("renamed", gpus=4, model=None, device="nvidia.com/a100")
    client = open_site(site, plane, nodes=0)
    spec = {
        "containers": [{"name": "main", "image": "trainer", "resources": {"limits": {"nvidia.com/a100": 2}}}]
    }
    client.submit("manifest", workload={"apiVersion": "v1", "kind": "Pod", "spec": spec})
    submit(client, "command", gpu=2)
    for action in ("manifest", "command"):
        (pod,) = pods_of(plane, action)
        limits = pod["spec"]["containers"][0]["resources"]["limits"]
        assert (limits["nvidia.com/a100"], "nvidia.com/gpu" in limits) == ("2", False)
    submit(client, "third", gpu=1)
    waits_as(client, "third", "cluster_capacity")


def test_every_pod_of_a_gang_counts_against_what_the_nodes_take(site, plane):
    plane.add_node("small", pods=3)
    client = open_site(site, plane, nodes=0)
    submit(client, "gang", pods=3, gpu=1)
    pods_of(plane, "gang", count=3)
    until(lambda: (client.dry_run({"gpu": 1}, image="trainer")["wait"] or {}).get("reason") == "worker_slots")
    client.cancel("gang")
    until(lambda: client.dry_run({"gpu": 1}, image="trainer")["wait"] is None)


def test_after_a_change_to_tracked_nodes_no_pod_is_sent_to_a_node_that_earlier_work_has(site, plane):
    plane.add_node("n2", labels={"last": "yes"})
    client = open_site(site, plane, nodes=2)
    work = {"image": "trainer", "command": ["train"]}
    client.submit("old", Demand(PodSet(1, {"gpu": 8}, selector={"last": "yes"})), **work)
    pods_of(plane, "old")
    client.apply(TRACKED)
    submit(client, "a", pods=2)
    submit(client, "b")
    assert {pod["spec"]["nodeName"] for pod in pods_of(plane, "a", count=2)} == {"n0", "n1"}
    waits_as(client, "b", "cluster_capacity")
    client.cancel("old")
    pods_of(plane, "b")
