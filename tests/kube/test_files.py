"""What becomes of a submitted file: its Job's policies, its namespace, and its ConfigMaps and Services."""

import json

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
)
from kube.control_plane import manifest as shipped
from kube.test_restarts import dies
from service.rig import reaches, until
from vecsched.worker.kubernetes.pod_status import Diagnosis, Precedence
from vecsched.worker.kubernetes.pod_tracker import PodTracker

CONFIG_MAPS, SERVICES = (f"/api/v1/namespaces/{NAMESPACE}/{each}" for each in ("configmaps", "services"))


def job(gpus=1, pod=(), **spec):
    return manifest("Job", {"template": {"spec": pod_spec(gpus, **dict(pod))}, **spec})


def config_map(name="conf", **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def service(name="peers", **spec):
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"clusterIP": "None", **spec},
    }


def mounting(name="conf"):
    return job(pod={"volumes": [{"name": "v", "configMap": {"name": name}}]})


def mounted(plane, id):
    name = pods_of(plane, id)[0]["spec"]["volumes"][0]["configMap"]["name"]
    return name, plane.get(f"{CONFIG_MAPS}/{name}")["data"]


def names(plane, path):
    return [each["metadata"]["name"] for each in plane.items(path)]


def finish(client, plane, id):
    plane.kubelet.finish(pods_of(plane, id)[0])
    reaches(client, id, "succeeded", 1)


def test_the_failure_that_used_the_last_retry_is_the_one_reported():
    pod_set = {"name": None, "count": 1}
    assignment = {"pod_sets": [pod_set], "nodes": [], "marks": {}}
    tracker = PodTracker(assignment, lambda name: False, has_failure_policy=True)
    exited = Diagnosis(Precedence.EXITED, "failed", 1, "it exited")
    evicted = Diagnosis(Precedence.DISRUPTED, "lost", None, "it was evicted")
    for uid, failure in (("first", exited), ("second", evicted), ("first", exited)):
        tracker.record_failure({"metadata": {"uid": uid, "labels": {"vecsched/pod-set": "0"}}}, failure)
    assert (tracker.tolerated_failure, tracker.failures) == (evicted, {})


def test_a_jobs_own_failure_policies_are_kept(site, plane):
    client, kubelet = open_site(site, plane), plane.kubelet
    indexed = {"completionMode": "Indexed", "completions": 2, "parallelism": 2}
    client.submit("indexes", workload=job(**indexed, backoffLimitPerIndex=0, maxFailedIndexes=1))
    bad, good = pods_of(plane, "indexes", count=2)
    kubelet.finish(bad, 3)
    until(lambda: plane.items(JOBS)[0]["status"].get("failedIndexes") == "0")

    def on_code(action, code):
        return {"rules": [{"action": action, "onExitCodes": {"operator": "In", "values": [code]}}]}

    for id, code, limit in (("fatal", 42, 6), ("spent", 1, 0)):
        client.submit(id, workload=job(podFailurePolicy=on_code("FailJob", 42), backoffLimit=limit))
        kubelet.finish(pods_of(plane, id)[0], code)
    for id, code, words in (("fatal", 42, "matching FailJob rule"), ("spent", 1, "has no retries left")):
        attempt = ended_attempt(client, id)
        assert (attempt["outcome"], attempt["exit_code"], words in attempt["reason"]) == (
            "failed",
            code,
            True,
        )

    assert (client.status("indexes")["state"], pods_of(plane, "indexes")[0]["metadata"]["uid"]) == (
        "running",
        good["metadata"]["uid"],
    )
    kubelet.finish(good)
    attempt = ended_attempt(client, "indexes")
    assert (attempt["outcome"], attempt["exit_code"]) == ("failed", 3)
    assert attempt["reason"].startswith("Job has failed indexes")


def test_a_namespace_is_used_only_if_the_queue_lists_it(site, plane, tmp_path):
    team = "files-team"
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
    for each in shipped("worker.yaml"):
        if each["kind"] in ("Role", "RoleBinding") and each["metadata"]["namespace"] == NAMESPACE:
            plane.apply({**each, "metadata": {**each["metadata"], "namespace": team}})
    until(lambda: plane.get(f"/api/v1/namespaces/{team}/serviceaccounts/default"))
    client = open_site(site, plane, fleet={"queues": [{"name": "default", "namespaces": [team]}]})
    team_pods, team_jobs, team_maps = (path.replace(NAMESPACE, team) for path in (PODS, JOBS, CONFIG_MAPS))

    def submit(id, namespace):
        workload = job()
        workload["metadata"]["namespace"] = namespace
        (tmp_path / "job.json").write_text(json.dumps([workload, config_map(a="b")]))
        warning = site.run("submit", "--id", id, "-f", tmp_path / "job.json").stderr
        reaches(client, id, "running")
        return warning

    assert 'queue "default" does not list namespace "kube-system"' in submit("moved", "kube-system")
    finish(client, plane, "moved")
    assert submit("kept", team) == ""
    assert (names(plane, JOBS), names(plane, team_maps)) == ([], ["conf"])

    # The next worker finds the attempt where it is, although the queue no longer says so.
    site.kube_worker.kill()
    client.apply({"queues": [{"name": "default", "namespaces": []}]})
    worker = start_worker(site, plane)
    (pod,) = plane.items(team_pods)
    plane.kubelet.write(pod, "hello\n")
    plane.kubelet.finish(pod)
    reaches(client, "kept", "succeeded", 1)
    assert site.run("logs", "kept").stdout == "hello\n"
    assert [names(plane, each) for each in (team_pods, team_jobs, team_maps, JOBS)] == [[]] * 4

    client.apply({"queues": [{"name": "default", "namespaces": [team]}]})
    submit("stale", team)
    worker.kill()
    until(lambda: client.get("workers", "east")["state"] == "gone")
    client.cancel("stale")
    site.run("delete", "worker", "east", "--lost")
    start_worker(site, plane)
    until(lambda: not any(names(plane, each) for each in (team_pods, team_jobs, team_maps)))


def test_companions_are_shared_or_copied_and_go_with_their_last_user(site, plane):
    client = open_site(site, plane)
    theirs = [plane.post(CONFIG_MAPS, config_map("theirs", x="0")), plane.post(SERVICES, service("theirs"))]
    for id, value in (("a", "1"), ("same", "1"), ("other", "2")):
        client.submit(id, workload=[config_map(x=value), service(), mounting()])
        reaches(client, id, "running")
    client.submit("equal", workload=[config_map("theirs", x="0"), service("theirs"), mounting("theirs")])
    client.submit("unequal", workload=[config_map("theirs", x="3"), mounting("theirs")])
    assert mounted(plane, "a") == mounted(plane, "same") == ("conf", {"x": "1"})
    assert mounted(plane, "equal") == ("theirs", {"x": "0"})
    assert (mounted(plane, "other")[1], mounted(plane, "unequal")[1]) == ({"x": "2"}, {"x": "3"})

    client.submit("waits", workload=[service(selector={"app": "x"}), job()])
    says(client, "waits", "Service peers is in use by other work")
    for id in ("a", "other", "equal", "unequal"):
        finish(client, plane, id)
    assert (names(plane, CONFIG_MAPS), names(plane, SERVICES)) == (["conf", "theirs"], ["peers", "theirs"])
    finish(client, plane, "same")
    finish(client, plane, "waits")

    for id, bad, words in (
        ("ips", service(externalIPs=["192.0.2.1"]), "Service peers has externalIPs"),
        ("name", config_map("Not A Name"), "ConfigMap Not A Name cannot be created"),
        ("nameless", {**config_map(), "metadata": None}, "a ConfigMap in the file"),
    ):
        client.submit(id, workload=[config_map(x="1"), bad, job()])
        assert words in reaches(client, id, "failed")["reason"]
    left = [*plane.items(CONFIG_MAPS), *plane.items(SERVICES)]
    assert [each["metadata"] for each in left] == [each["metadata"] for each in theirs]


def test_a_killed_worker_leaves_no_companion_behind(site, plane):
    plane.add_node("n0")
    site.server()
    client = site.client()
    client.submit("a", workload=[config_map(x="1"), mounting()])
    dies(site, plane, "after Api.create")
    assert (names(plane, CONFIG_MAPS), names(plane, JOBS)) == (["conf"], [])
    worker = start_worker(site, plane)
    assert mounted(plane, "a") == ("conf", {"x": "1"})
    worker.kill()
    plane.kubelet.finish(pods_of(plane, "a")[0])
    dies(site, plane, "after Api.delete")
    worker = start_worker(site, plane)
    reaches(client, "a", "succeeded", 1)
    assert names(plane, CONFIG_MAPS) == []

    worker.kill()
    client.submit("c", workload=[config_map(x="1"), mounting()])
    dies(site, plane, "after Api.create")
    until(lambda: client.get("workers", "east")["state"] == "gone")
    client.cancel("c")
    site.run("delete", "worker", "east", "--lost")
    assert names(plane, CONFIG_MAPS) == ["conf"]
    start_worker(site, plane)
    until(lambda: names(plane, CONFIG_MAPS) == [])


def test_an_indexed_jobs_hosts_and_selectors_follow_its_name(site, plane):
    client = open_site(site, plane)
    workload = job(pod={"subdomain": "peers"}, completionMode="Indexed", completions=1)
    workload["spec"]["template"]["spec"]["containers"][0]["args"] = ["--master=mine-0.peers:29500"]
    client.submit("a", workload=[service(selector={"job-name": "mine"}), workload])
    (pod,) = pods_of(plane, "a")
    spec = pod["spec"]
    assert spec["containers"][0]["args"] == [f"--master={spec['hostname']}.{spec['subdomain']}:29500"]
    assert plane.get(f"{SERVICES}/peers")["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
