"""Each kind of failure reaches its action, with its class and its reason."""

from kube.cluster import (
    JOBS,
    NAMESPACE,
    PODS,
    ended_attempt,
    manifest,
    open_site,
    pod_spec,
    pods_of,
    says,
    start_worker,
    submit,
    waits_as,
)
from service.rig import output, reaches, until


def test_faults_of_the_work_fail_it(site, plane):
    client, kubelet = open_site(site, plane), plane.kubelet
    kubelet.behave = lambda pod: (
        "ignore" if pod["metadata"]["labels"]["vecsched/action"] == "image" else "run"
    )
    for id in ("oom", "code", "image", "bystander"):
        submit(client, id, gpu=1)
    submit(client, "gang", pods=2, gpu=1, retry=1)
    client.submit("account", workload=manifest("Pod", pod_spec(0, serviceAccountName="nope")))
    client.submit("labels", workload=manifest("Job", {"template": {"spec": pod_spec(0)}}, labels=["a=b"]))
    client.submit(
        "typo", workload=manifest("Job", {"template": {"spec": pod_spec(1, restartpolicy="Never")}})
    )
    client.submit("host", workload=manifest("Job", {"template": {"spec": pod_spec(0, hostNetwork=True)}}))

    kubelet.write(pod := pods_of(plane, "oom")[0], "allocating\n")
    kubelet.finish(pod, 137, "OOMKilled")
    kubelet.finish(pods_of(plane, "code")[0], 3)
    kubelet.finish(pods_of(plane, "gang", count=2)[1], 9)
    kubelet.waiting(pods_of(plane, "image", phase=None)[0], "ErrImagePull", 'pull "timeout:1": not found')
    for id, code, words in (
        ("oom", 137, "ran out of memory (OOMKilled)"),
        ("code", 3, "exited with code 3"),
        ("gang", 9, "exited with code 9"),
        ("image", None, 'cannot start: ErrImagePull: pull "timeout:1": not found'),
        ("account", None, 'serviceaccount "nope" not found'),
        ("labels", None, "metadata.labels is not a mapping"),
        ("typo", None, 'unknown field "spec.template.spec.restartpolicy"'),
        ("host", None, "violates PodSecurity"),
    ):
        attempt = ended_attempt(client, id)
        assert (id, attempt["failure"], attempt["exit_code"]) == (id, "application", code)
        assert words in attempt["reason"]
    assert output(client, "oom") == "allocating\n"
    assert (client.status("oom")["state"], client.status("oom")["attempt"]) == ("failed", 1)
    reaches(client, "gang", "running", 2)
    reaches(client, "bystander", "running", 1)


def test_faults_of_the_cluster_lose_the_attempt(site, plane):
    client = open_site(site, plane, nodes=3)
    submit(client, "a", pods=2)
    pod = pods_of(plane, "a", count=2)[1]["metadata"]["name"]
    plane.post(
        f"{PODS}/{pod}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    )
    evicted = ended_attempt(client, "a", 1)
    assert evicted["reason"].startswith(f"pod {pod} was evicted: EvictionByEvictionAPI")

    peer, pod = pods_of(plane, "a", 2, count=2)
    node = pod["spec"]["nodeName"]
    plane.patch(
        f"/api/v1/nodes/{node}/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    )
    assert says(client, "a", f"node {node} is not ready")["state"] == "running"
    plane.delete(f"/api/v1/nodes/{node}")
    plane.kubelet.finish(peer, 1)
    stranded = ended_attempt(client, "a", 2)
    assert stranded["reason"] == f"node {node} was deleted under pod {pod['metadata']['name']}"

    plane.delete(f"{PODS}/{pods_of(plane, 'a', 3, count=2)[0]['metadata']['name']}")
    deleted = ended_attempt(client, "a", 3)
    assert deleted["reason"].endswith("was deleted")
    assert {(each["outcome"], each["failure"]) for each in (evicted, stranded, deleted)} == {
        ("lost", "infrastructure")
    }
    reaches(client, "a", "running", 4)
    assert plane.kubelet.unschedulable == {}


def test_a_gang_that_does_not_come_up_is_removed_and_requeued(site, plane):
    client = open_site(site, plane, "--start-timeout", "4s", nodes=2)
    # There is room, and only Kubernetes knows that each pod needs a node of its own.
    apart = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    spec = pod_spec(
        1, affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    )
    client.submit("gang", workload=manifest("Job", {"parallelism": 3, "template": {"spec": spec}}))
    assert says(client, "gang", "anti-affinity")["state"] == "assigned"
    attempt = ended_attempt(client, "gang")
    assert attempt["outcome"] == "lost"
    assert attempt["reason"].startswith("2 of 3 pods came up within 4s: pod gang-1-e1-")
    assert "0/2 nodes are available: 2 node(s) didn't match pod anti-affinity rules" in attempt["reason"]
    assert plane.items(PODS, labelSelector="vecsched/attempt=1") == []
    plane.add_node("n2")
    reaches(client, "gang", "running")


def test_a_quota_refusal_is_shown_and_then_loses_the_attempt(site, plane):
    client, quotas = (
        open_site(site, plane, "--start-timeout", "4s"),
        f"/api/v1/namespaces/{NAMESPACE}/resourcequotas",
    )
    plane.post(quotas, {"metadata": {"name": "gpus"}, "spec": {"hard": {"requests.nvidia.com/gpu": 2}}})
    until(lambda: plane.get(f"{quotas}/gpus")["status"].get("used"))
    submit(client, "job", gpu=4)
    client.submit("pod", workload=manifest("Pod", pod_spec(4)))
    for id in ("job", "pod"):
        assert says(client, id, "exceeded quota: gpus")["state"] == "assigned"
    for id in ("job", "pod"):
        attempt = ended_attempt(client, id)
        assert (attempt["outcome"], "exceeded quota: gpus" in attempt["reason"]) == ("lost", True)
    plane.delete(f"{quotas}/gpus")
    for id in ("job", "pod"):
        reaches(client, id, "running")


def test_room_is_released_only_when_the_pods_are_gone(site, plane):
    client = open_site(site, plane, fleet={"queues": [{"name": "default", "grace": 7}]})
    submit(client, "first", finalize=True)
    submit(client, "second")
    reaches(client, "first", "running")
    plane.kubelet.holds_deletions = True
    client.cancel("first")
    until(lambda: pods_of(plane, "first")[0]["metadata"].get("deletionGracePeriodSeconds") == 7)
    assert (plane.items(JOBS), client.status("first")["state"]) == ([], "stopping")
    waits_as(client, "second", "cluster_capacity")
    plane.kubelet.holds_deletions = False
    reaches(client, "first", "cancelled")
    reaches(client, "second", "running")
    assert plane.kubelet.unschedulable == {}


def test_evicted_work_that_exits_with_0_has_not_succeeded(site, plane):
    client = open_site(site, plane)
    client.submit("pod", workload=manifest("Pod", pod_spec(1)))
    spec = {"podReplacementPolicy": "Failed", "template": {"spec": pod_spec(1)}}
    client.submit("job", workload=manifest("Job", spec))
    pods = [pods_of(plane, id)[0] for id in ("pod", "job")]
    site.kube_worker.kill()
    plane.kubelet.holds_deletions = True
    for pod in pods:
        name = pod["metadata"]["name"]
        plane.post(
            f"{PODS}/{name}/eviction",
            {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}},
        )
        plane.kubelet.finish(pod)
    start_worker(site, plane)
    for id in ("pod", "job"):
        says(client, id, "was evicted")
    plane.kubelet.holds_deletions = False
    for id in ("pod", "job"):
        reaches(client, id, "running", 2)


def test_a_pod_that_will_not_go_is_named(site, plane):
    client = open_site(site, plane)
    template = {"metadata": {"finalizers": ["example.com/keep"]}, "spec": pod_spec()}
    client.submit("a", workload=manifest("Job", {"template": template}))
    plane.kubelet.finish(pod := pods_of(plane, "a")[0])
    assert says(client, "a", "which has the finalizer example.com/keep")["state"] == "running"
    plane.patch(f"{PODS}/{pod['metadata']['name']}", {"metadata": {"finalizers": None}})
    assert reaches(client, "a", "succeeded")["reason"] is None
