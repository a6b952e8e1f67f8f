"""Warm environments whose replicas are RayClusters. The tests create the pods that KubeRay would."""

import json

import pytest

from kube import definitions
from kube.cluster import (
    JOBS,
    NAMESPACE,
    PODS,
    ended_attempt,
    is_clean,
    manifest,
    open_site,
    pod_spec,
    pods_of,
    says,
    start_worker,
    waits_as,
)
from service.commands import crash, printed
from service.rig import output, reaches, until

CLUSTERS = f"/apis/ray.io/v1/namespaces/{NAMESPACE}/rayclusters"
RAY_JOBS = f"/apis/ray.io/v1/namespaces/{NAMESPACE}/rayjobs"
HEAD = {"containers": [{"name": "ray", "image": "ray:2.50", "resources": {"requests": {"cpu": "2"}}}]}
WORKERS = {"groupName": "gpu", "replicas": 2, "maxReplicas": 4, "template": {"spec": pod_spec(4)}}
RAY_CLUSTER = {
    "apiVersion": "ray.io/v1",
    "kind": "RayCluster",
    "metadata": {"name": "mine"},
    "spec": {"headGroupSpec": {"template": {"spec": HEAD}}, "workerGroupSpecs": [WORKERS]},
}


@pytest.fixture(scope="module")
def ray_kinds(shared_plane):
    with (
        definitions.defined(shared_plane, "ray.io/v1", "RayCluster", NAMESPACE),
        definitions.defined(shared_plane, "ray.io/v1", "RayJob", NAMESPACE),
    ):
        # The garbage collector must know the kinds to remove their pods.
        shared_plane.restart_controllers()
        yield


def add_pod(plane, cluster, group, suffix):
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster"}
    owner |= {key: cluster["metadata"][key] for key in ("name", "uid")}
    own = {"name": f"{owner['name']}-{suffix}", "ownerReferences": [owner]}
    return plane.post(PODS, {**group["template"], "metadata": group["template"]["metadata"] | own})


def bring_up(plane, *known):
    """Give the next RayCluster its pods. Return it, and its head and workers."""

    def new():
        names = [each["metadata"]["name"] for each in known]
        return [each for each in plane.items(CLUSTERS) if each["metadata"]["name"] not in names]

    cluster = until(new, "a new RayCluster")[0]
    (workers,) = cluster["spec"]["workerGroupSpecs"]
    head = add_pod(plane, cluster, cluster["spec"]["headGroupSpec"], "head")
    return cluster, [head, *(add_pod(plane, cluster, workers, f"worker-{n}") for n in range(2))]


def command(client, id):
    return client.submit(id, environment="ray", command=["python", "x.py"])


def finish(client, plane, id, attempt=1):
    (pod,) = pods_of(plane, id, attempt)
    plane.kubelet.finish(pod)
    reaches(client, id, "succeeded", attempt)
    return pod


def variables(pod):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}


def pool(client):
    return [(each["number"], each["state"]) for each in client.get("environments", "ray")["pool"]]


def east(client):
    return client.get("clusters", "east")


def is_released(client, plane):
    return is_clean(client, plane) and (pool(client), plane.items(CLUSTERS)) == ([], [])


def test_a_cluster_is_made_once_for_commands_and_ray_jobs_and_charged_once(site, plane, ray_kinds):
    client = open_site(site, plane, fleet={"clusters": [{"name": "east", "prices": {"H100": 3}}]})
    (site.folder / "cluster.json").write_text(json.dumps(RAY_CLUSTER))
    (site.folder / "job.json").write_text(json.dumps(manifest("RayJob", {"entrypoint": "python y.py"})))
    options = ["--concurrency", 2, "--idle-ttl", "1h", "-f", site.folder / "cluster.json"]
    printed(site, "create", "environment", "ray", *options)
    plane.kubelet.behave = lambda pod: "ignore" if pod["metadata"]["name"].endswith("head") else "run"
    command(client, "a")
    cluster, (head, *_) = bring_up(plane)
    name = cluster["metadata"]["name"]

    # Nothing is created for an action until every pod of the cluster is ready.
    plane.kubelet.run(head, is_ready=False)
    says(
        client, "a", f"replica 0 of environment ray is starting: pod {name}-head does not pass its readiness"
    )
    assert (plane.items(JOBS), pool(client)) == ([], [(0, "starting")])
    plane.kubelet.run(head)
    (pod,) = pods_of(plane, "a")
    assert (pod["spec"]["containers"][0]["image"], pool(client)) == ("ray:2.50", [(0, "running")])
    expected = {"RAY_ADDRESS": f"ray://{name}-head-svc:10001", "VECSCHED_ENVIRONMENT": "ray"}
    assert variables(pod).items() >= expected.items()
    until(lambda: east(client)["external"]["cpu_milli"] == 100, "the command's pod to count as another's")

    printed(site, "submit", "--id", "b", "--environment", "ray", "-f", site.folder / "job.json")
    (job,) = until(lambda: plane.items(RAY_JOBS))
    assert job["spec"]["clusterSelector"] == {"ray.io/cluster": name}
    assert job["spec"]["submitterPodTemplate"]["spec"]["containers"][0]["image"] == "ray:2.50"
    client.submit("c", environment="ray", image="own", command=["true"])
    waits_as(client, "c", "environment_full")
    assert east(client)["used"]["gpus"] == 8
    status = {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}
    plane.patch(f"{RAY_JOBS}/{job['metadata']['name']}/status", {"status": status})
    assert reaches(client, "b", "succeeded")["cost"] is None
    assert finish(client, plane, "c")["spec"]["containers"][0]["image"] == "own"

    # A command's own failure is not the cluster's.
    plane.kubelet.write(pod, "no\n")
    plane.kubelet.finish(pod, 3)
    assert (reaches(client, "a", "failed")["exit_code"], output(client, "a")) == (3, "no\n")
    assert [each["metadata"]["uid"] for each in plane.items(CLUSTERS)] == [cluster["metadata"]["uid"]]
    client.delete("environments", "ray")
    until(lambda: is_clean(client, plane) and not plane.items(CLUSTERS))
    (used,) = client.usage("queue", since="1d")["items"]
    assert used["cost"] == pytest.approx(3 * used["gpu_hours"]) and used["cost"] > 0


def test_replicas_go_to_their_nodes_and_are_released_when_idle(site, plane, ray_kinds):
    client = open_site(site, plane, nodes=2, fleet={"clusters": [{"name": "east", "placement": "nodes"}]})
    client.create_environment("ray", workload=RAY_CLUSTER, replicas=(1, 2), idle_ttl="0.2s")
    command(client, "a")
    first, _ = bring_up(plane)
    reaches(client, "a", "running")
    command(client, "b")
    second, _ = bring_up(plane, first)
    assert second["metadata"]["name"] in variables(pods_of(plane, "b")[0])["RAY_ADDRESS"]
    for pod in pods_of(plane, "ray", 1, 3) + pods_of(plane, "ray", 2, 3):
        required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        assert required["nodeSelectorTerms"][0]["matchFields"][0]["values"] == [pod["spec"]["nodeName"]]
    assert (east(client)["used"]["gpus"], east(client)["external"]["gpus"]) == (16, 0)

    finish(client, plane, "b")
    until(lambda: pool(client) == [(0, "running")])
    assert (east(client)["used"]["gpus"], len(plane.items(CLUSTERS))) == (8, 1)
    finish(client, plane, "a")
    until(lambda: is_released(client, plane))
    assert plane.kubelet.unschedulable == {}


def test_the_actions_of_a_failed_cluster_are_lost_once_and_end_before_it(site, plane, ray_kinds):
    client = open_site(site, plane, nodes=2)
    client.create_environment("ray", workload=RAY_CLUSTER, concurrency=2, idle_ttl="1h")
    command(client, "a"), command(client, "b")
    first, (head, *_) = bring_up(plane)
    (pod,), _ = pods_of(plane, "a"), reaches(client, "b", "running")
    plane.kubelet.holds_deletions = True
    plane.kubelet.write(head, "GCS died\n")
    plane.kubelet.finish(head, 137, "OOMKilled")
    # This one notices, and fails by itself.
    plane.kubelet.finish(pod, 1)
    lost = ended_attempt(client, "a")
    assert (
        lost["outcome"] == "lost" and "its replica ended" in lost["reason"] and "OOMKilled" in lost["reason"]
    )

    # While the other's pod is there the replica stays charged, and the retry goes to a new one.
    second, _ = bring_up(plane, first)
    assert second["metadata"]["name"] in variables(finish(client, plane, "a", 2))["RAY_ADDRESS"]
    assert (len(plane.items(CLUSTERS)), east(client)["used"]["gpus"]) == (2, 16)
    plane.kubelet.holds_deletions = False
    assert ended_attempt(client, "b")["reason"] == lost["reason"]
    finish(client, plane, "b", 2)
    until(lambda: pool(client) == [(1, "running")])
    failure = client.get("environments", "ray")["last_failure"]
    assert (failure["exit_code"], failure["output"], east(client)["used"]["gpus"]) == (137, "GCS died\n", 8)


def test_an_action_is_never_created_for_a_cluster_that_goes_before_it_is_ready(site, plane, ray_kinds):
    client = open_site(site, plane)
    client.create_environment("ray", workload=RAY_CLUSTER, idle_ttl="0.2s")
    says(client, command(client, "a"), "replica 0 of environment ray is starting")
    (cluster,) = until(lambda: plane.items(CLUSTERS))
    plane.delete(f"{CLUSTERS}/{cluster['metadata']['name']}")
    assert ended_attempt(client, "a")["reason"].endswith(f"{cluster['metadata']['name']} was deleted")
    reaches(client, "a", "assigned", 2)
    client.cancel("a")
    reaches(client, "a", "cancelled")
    until(lambda: is_released(client, plane))
    assert plane.kubelet.seen == {}


def test_a_cluster_outlives_its_worker_and_the_server(site, plane, ray_kinds):
    client = open_site(site, plane)
    client.create_environment("ray", workload=RAY_CLUSTER, idle_ttl="1h")
    command(client, "a")
    until(lambda: plane.items(CLUSTERS))
    site.kube_worker.kill()
    cluster, (head, *_) = bring_up(plane)
    worker = start_worker(site, plane)
    reaches(client, "a", "running", 1)
    crash(site.servers[0])
    # A worker that shuts down in good order leaves its replicas too.
    assert worker.stop() == 0
    worker = start_worker(site, plane)
    finish(client, plane, "a")
    command(client, "b")
    assert cluster["metadata"]["name"] in variables(pods_of(plane, "b")[0])["RAY_ADDRESS"]
    assert (pool(client), east(client)["used"]["gpus"], len(plane.kubelet.seen)) == ([(0, "running")], 8, 5)

    # The next worker finds a cluster that failed while there was none.
    worker.kill()
    plane.kubelet.finish(head, 1)
    start_worker(site, plane)
    assert "its replica ended" in ended_attempt(client, "b")["reason"]
    bring_up(plane, cluster)
    finish(client, plane, "b", 2)
    assert len(plane.items(CLUSTERS)) == 1
