"""A warm environment whose replica is a DaskCluster, made by Dask's own operator."""

from kube import test_dask_operator
from kube.cluster import PODS, ended_attempt, is_clean, open_site, pods_of
from kube.samples import sample
from kube.test_environments import finish, variables
from service.rig import until

plane = test_dask_operator.plane


def scheduler_of(plane, pod):
    """Return the one pod that a command reaches through its address."""
    name = variables(pod)["DASK_SCHEDULER_ADDRESS"].removeprefix("tcp://").removesuffix(":8786")
    selector = plane.get(f"{test_dask_operator.SERVICES}/{name}")["spec"]["selector"]
    (found,) = plane.items(PODS, labelSelector=",".join(f"{key}={value}" for key, value in selector.items()))
    assert (found["metadata"]["labels"]["dask.org/component"], found["status"]["phase"]) == (
        "scheduler",
        "Running",
    )
    return found["metadata"]["name"]


def test_a_cluster_is_reused_replaced_when_its_scheduler_goes_and_removed(site, plane):
    client = open_site(site, plane, nodes=2, fleet={"clusters": [{"name": "east", "placement": "nodes"}]})
    cluster = sample("DaskCluster")
    for role, gpus in ("scheduler", "0"), ("worker", "1"):
        # Dask's definition takes quantities only as strings.
        cluster["spec"][role]["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
    client.create_environment("dask", workload=cluster, idle_ttl="1h")
    for id in "ab":
        client.submit(id, environment="dask", command=["python", "x.py"])
    first = scheduler_of(plane, finish(client, plane, "a"))
    assert scheduler_of(plane, pods_of(plane, "b")[0]) == first
    # Its pods take no gate, and still went where they are charged.
    found = client.get("clusters", "east")
    assert (found["used"]["gpus"], found["external"]["gpus"]) == (2, 0)

    plane.delete(f"{PODS}/{first}")
    assert ended_attempt(client, "b")["reason"] == f"its replica ended: pod {first} was deleted"
    assert scheduler_of(plane, finish(client, plane, "b", 2)) != first
    client.delete("environments", "dask")
    until(lambda: not any(map(plane.items, plane.made_by_operator)), "the operator's objects to go")
    until(lambda: is_clean(client, plane), "the room to be released")
