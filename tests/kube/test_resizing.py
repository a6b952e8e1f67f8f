"""A workload is charged for the pods that it has."""

from kube.cluster import PODS, is_clean, manifest, open_site, pod_spec, pods_of, says, start_worker, submit
from kube.test_operators_pods import TRACKED, KubeRay, charged_gpus, ray, remove, running  # noqa: F401
from service.rig import output, reaches, until


def gated(plane):
    return [pod["metadata"]["name"] for pod in plane.items(PODS) if pod["spec"].get("schedulingGates")]


def test_added_pods_wait_for_their_queue_and_removed_ones_give_room_back(site, plane, ray):  # noqa: F811
    fleet = {"queues": [{"name": "default", "max_resources": {"gpu": 8}}]}
    client = open_site(site, plane, "--start-timeout", "4s", nodes=2, fleet=fleet)
    reaches(client, submit(client, "other", gpu=2), "running")
    operator = KubeRay(client, plane, gpus=2)
    operator.start(client)
    # The first of these sorts before the running worker, so a new session hears of it first.
    for number in (1, 2, 3, "-4"):
        operator.add("worker", number)
    says(client, "ray", "2 more pods will start when the queue and the cluster have room")
    for name in ("worker-1", "worker-2"):
        running(plane, name)
    assert (gated(plane), charged_gpus(client)) == (["worker--4", "worker-3"], 8)
    assert client.get("clusters", "east")["external"]["gpus"] == 0

    site.kube_worker.kill()
    start_worker(site, plane, "--start-timeout", "4s")
    plane.kubelet.finish(pods_of(plane, "other")[0])
    says(client, "ray", "1 more pod will start")
    until(lambda: len(gated(plane)) == 1)
    assert charged_gpus(client) == 8

    for name in (*gated(plane), "worker-1", "worker-2"):
        remove(plane, name)
    until(lambda: charged_gpus(client) == 4)
    assert (client.status("ray")["attempt"], client.status("ray")["reason"]) == (1, None)


def test_a_group_grows_from_nothing_on_the_nodes_that_are_charged(site, plane, ray):  # noqa: F811
    client = open_site(site, plane, nodes=2, fleet=TRACKED)
    operator = KubeRay(client, plane, workers=0, gpus=4)
    operator.start(client)
    running(plane, "worker-0")
    operator.add("worker", 1)
    # Kubernetes itself would take the empty node.
    pod = running(plane, "worker-1")
    assert pod["spec"]["nodeName"] == running(plane, "worker-0")["spec"]["nodeName"]
    plane.kubelet.write(pod, "from the new pod\n")
    assert until(lambda: output(client, "ray")) == "from the new pod\n"
    reaches(client, submit(client, "whole"), "running", 1)
    assert plane.kubelet.unschedulable == {}


def test_a_finished_pod_gives_its_share_back_unless_another_follows_it(site, plane):
    client, kubelet = open_site(site, plane), plane.kubelet
    spec = {"completions": 3, "parallelism": 2, "template": {"spec": pod_spec(4)}}
    client.submit("job", workload=manifest("Job", spec))
    submit(client, "next", gpu=4)
    first, second = pods_of(plane, "job", count=2)
    kubelet.finish(first)
    until(lambda: len(kubelet.seen) == 3)
    pods_of(plane, "job", count=2)
    assert client.status("next")["state"] == "pending"

    kubelet.finish(second)
    reaches(client, "next", "running")
    site.kube_worker.kill()
    start_worker(site, plane)
    for id in ("job", "next"):
        kubelet.finish(pods_of(plane, id)[0])
        reaches(client, id, "succeeded", 1)
    assert is_clean(client, plane) and kubelet.unschedulable == {}
