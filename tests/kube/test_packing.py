"""Where Kubernetes picks the nodes, a gang is sent only if the nodes can take it."""

import pytest

from kube.cluster import JOBS, open_site, pod_spec, pods_of, submit, waits_as
from service.rig import until

OTHERS = "/api/v1/namespaces/default/pods"


def add_other_pod(plane, name, node, gpus):
    spec = pod_spec(gpus, nodeName=node)
    plane.post(OTHERS, {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def reason_for(client, demand):
    return (client.dry_run(demand, image="trainer")["wait"] or {}).get("reason")


def test_a_pod_waits_as_fragmented_while_kubernetes_has_scattered_earlier_ones(site, plane):
    client = open_site(site, plane, nodes=2)
    # Best fit would put both on one node. Kubernetes prefers the emptier one.
    nodes = []
    for id in ("first", "second"):
        client.submit(id, {"gpu": 1, "cpu": 40}, image="trainer", command=["train"])
        nodes += [pod["spec"]["nodeName"] for pod in pods_of(plane, id)]
    assert sorted(nodes) == ["n0", "n1"]
    until(lambda: reason_for(client, {"gpu": 8}) == "fragmented")
    submit(client, "whole")
    waits_as(client, "whole", "fragmented")
    assert len(plane.items(JOBS)) == 2
    client.cancel("first")
    (pod,) = pods_of(plane, "whole")
    assert (pod["spec"]["nodeName"], "affinity" in pod["spec"]) == (nodes[0], False)


def test_the_pods_of_others_fragment_the_nodes_unless_an_autoscaler_can_add_one(site, plane):
    client = open_site(site, plane, nodes=2)
    for node in ("n0", "n1"):
        add_other_pod(plane, f"on-{node}", node, 1)
    until(lambda: client.get("clusters", "east")["external"]["gpus"] == 2)
    submit(client, "whole")
    waits_as(client, "whole", "fragmented")
    group = {"name": "more", "count": 3, "resources": {"cpu": 96, "memory": "1Ti", "gpu": "H100:8"}}
    client.apply({"clusters": [{"name": "east", "nodes": [group]}]})
    pods_of(plane, "whole", phase="Pending")
    plane.add_node("n2")
    pods_of(plane, "whole")
    until(lambda: reason_for(client, {"gpu": 8}) == "fragmented")
    assert reason_for(client, {"pods": 2, "gpu": 7}) is None


@pytest.mark.parametrize("placement", ["cluster", "nodes"])
def test_a_node_that_has_as_many_pods_as_it_allows_gets_no_more(site, plane, placement):
    plane.add_node("full", gpus=4, pods=1)
    plane.add_node("small", pods=2)
    plane.add_node("no-gpus", gpus=0)
    add_other_pod(plane, "other", "full", 1)
    client = open_site(site, plane, nodes=0, fleet={"clusters": [{"name": "east", "placement": placement}]})
    until(lambda: client.get("clusters", "east")["external"]["gpus"] == 1)
    assert reason_for(client, {"pods": 3, "gpu": 1}) == "worker_slots"
    submit(client, "gang", pods=2, gpu=1)
    assert [pod["spec"]["nodeName"] for pod in pods_of(plane, "gang", count=2)] == ["small", "small"]
    assert reason_for(client, {"gpu": 1}) == "worker_slots"
