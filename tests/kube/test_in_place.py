"""Labelled Jobs and Pods, admitted in their owners' namespaces."""

import json
import os
import signal
import threading
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from kube import in_place
from kube.cluster import start_worker, waits_as
from kube.in_place import (
    GATE,
    QUEUE,
    TEAMS,
    action_of,
    admitting,
    events,
    job,
    jobs,
    open_queues,
    pod,
    pods,
    running,
    status,
    told,
)
from service.rig import PATIENCE, until
from test_docs import ROOT, blocks_of
from vecsched import InvalidInput

PREEMPTIBLE = {"vecsched/preemptible": "true"}


@pytest.fixture(scope="module")
def teams(shared_plane):
    shared_plane.reset()
    in_place.prepare(shared_plane, TEAMS)


@pytest.fixture(autouse=True)
def swept(teams, plane):
    yield
    in_place.sweep(plane, TEAMS)


def is_suspended(plane, obj):
    return plane.get(f"{jobs(obj['metadata']['namespace'])}/{obj['metadata']['name']}")["spec"]["suspend"]


def delete(plane, obj):
    path = f"{jobs(obj['metadata']['namespace'])}/{obj['metadata']['name']}"
    plane.delete(path, propagationPolicy="Background")


def gpus_in_use(client):
    found = client.get("clusters", "east")
    return found["used"]["gpus"], found["external"]["gpus"] or 0


@contextmanager
def history_of_jobs(plane):
    """Yield a list, which on exit has every version that a Job had meanwhile."""
    version = plane.get("/apis/batch/v1/jobs", limit=1)["metadata"]["resourceVersion"]
    seen, params = [], {"watch": "true", "resourceVersion": version}

    def read():
        with plane.http.stream("GET", "/apis/batch/v1/jobs", params=params, timeout=None) as response:
            for event in map(json.loads, response.iter_lines()):
                if event["object"]["metadata"]["name"] == "last":
                    return
                seen.append((event["type"], event["object"]))

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    yield seen
    plane.post(jobs(), {**job("last"), "metadata": {"name": "last"}})
    reader.join(PATIENCE)
    assert not reader.is_alive()


def releases(history):
    """Count the times that a Job went from suspended to not."""
    states = [obj["spec"]["suspend"] for _, obj in history]
    return sum(before and not after for before, after in pairwise(states))


def test_a_hundred_jobs_from_three_namespaces_never_have_more_than_two_released(site, plane):
    client = open_queues(site, plane, nodes=2, namespaces=TEAMS)
    with history_of_jobs(plane) as history:
        created = [plane.post(jobs(TEAMS[n % 3]), job(f"job-{n}")) for n in range(100)]
        until(lambda: client.get("queues", "q")["pending"] == 98, "all to be queued")
        first = until(
            lambda: len(found := [j for j in created[:20] if not is_suspended(plane, j)]) == 2 and found
        )
        (one,), _ = running(plane, first[0]), running(plane, first[1])
        assert gpus_in_use(client) == (16, 0)
        assert status(client, first[0], "running")["owner"] == f"east/{first[0]['metadata']['namespace']}"
        plane.kubelet.behave = lambda pod: "succeed" if len(plane.kubelet.seen) <= 8 else "run"
        plane.kubelet.finish(one)
        status(client, first[0], "succeeded")
        delete(plane, first[1])
        status(client, first[1], "cancelled")
        delete(plane, created[-1])
        assert status(client, created[-1], "cancelled")["attempts"] == []
        until(lambda: len(plane.kubelet.seen) == 10 and client.get("queues", "q")["pending"] == 89)
    released, most = set(), 0
    for change, obj in history:
        is_over = change == "DELETED" or obj["status"].get("completionTime")
        (released.discard if is_over or obj["spec"]["suspend"] else released.add)(obj["metadata"]["uid"])
        most = max(most, len(released))
    assert (most, plane.kubelet.unschedulable) == (2, {})
    # The object stays as its owner made it, and is not deleted when it ends.
    kept = plane.get(f"{jobs(first[0]['metadata']['namespace'])}/{first[0]['metadata']['name']}")
    assert (kept["spec"]["backoffLimit"], kept["status"]["succeeded"]) == (6, 1)


def test_the_job_and_the_fleet_of_the_manual(site, plane):
    blocks = {each.title: each.text for each in blocks_of(ROOT / "docs/admission.md")}
    client = open_queues(site, plane, *yaml.safe_load(blocks["fleet.yaml"])["queues"])
    mine = plane.post(jobs(), yaml.safe_load(blocks["job.yaml"]))
    assert (
        status(client, mine, "running")["id"]
        == f"vision.tune.{mine['metadata']['uid'].replace('-', '')[:12]}"
    )
    assert gpus_in_use(client) == (2, 0)


def test_quotas_and_priority_apply_and_an_event_says_why_a_job_waits(site, plane):
    client = open_queues(site, plane, {"name": "q", "max_resources": {"gpu": 8}}, nodes=2)
    first = plane.post(jobs(), job("first"))
    (its_pod,) = running(plane, first)
    low = plane.post(jobs(), job("low"))
    assert action_of(low) in told(plane, low, "Waiting", "queue_resources")
    high = plane.post(jobs(), job("high", labels={"vecsched/priority": "5"}))
    assert status(client, high, "pending")["priority"] == 5
    told(plane, high, "Waiting")
    plane.kubelet.finish(its_pod)
    running(plane, high)
    told(plane, high, "Admitted")
    assert is_suspended(plane, low) and events(plane, first) == []
    assert [each["reason"] for each in events(plane, high)] == ["Waiting", "Admitted"]
    with pytest.raises(InvalidInput, match="follows Job vision/low"):
        client.update(action_of(low), priority=9)


def test_reclaim_suspends_a_job_and_frees_its_room_only_when_its_pods_are_gone(site, plane):
    owner = {"name": "owner", "guaranteed": {"gpu": 8}, "preempt": True}
    client = open_queues(site, plane, {"name": "q"}, owner)
    borrower = plane.post(jobs(), job("borrower", labels=PREEMPTIBLE))
    running(plane, borrower)
    plane.kubelet.holds_deletions = True
    claimant = plane.post(jobs(), job("claimant", "owner"))
    told(plane, borrower, "Stopped", "needed for other work")
    until(lambda: "waiting for pod" in (status(client, borrower, "stopping")["reason"] or ""))
    assert is_suspended(plane, borrower) and is_suspended(plane, claimant)
    plane.kubelet.holds_deletions = False
    plane.kubelet.finish(running(plane, claimant)[0])
    plane.kubelet.finish(running(plane, borrower)[0], 0)
    assert status(client, borrower, "succeeded")["attempt"] == 2
    assert plane.kubelet.unschedulable == {}


def test_a_namespace_cannot_use_a_queue_that_does_not_list_it(site, plane):
    closed = {"name": "closed", "admit_from": ["speech", "west/vision"]}
    client = open_queues(site, plane, {"name": "q"}, closed)
    refused, unknown = (
        plane.post(jobs(), job("refused", "closed")),
        plane.post(jobs(), job("unknown", "nope")),
    )
    unreadable = plane.post(jobs(), job("unreadable", labels={"vecsched/priority": "top"}))
    told(plane, refused, "Refused", 'queue "closed" does not exist, or does not admit from namespace vision')
    told(plane, unknown, "Refused", 'queue "nope" does not exist')
    told(plane, unreadable, "Refused", "vecsched/priority")
    assert list(client.items("actions")) == []

    client.update_queue("closed", admit_from=["east/vision"])
    running(plane, refused)
    # A waiting Job can neither be moved to such a queue, nor stay in one that drops its namespace.
    moved, dropped = plane.post(jobs(), job("moved")), plane.post(jobs(), job("dropped", "closed"))
    status(client, moved, "pending"), status(client, dropped, "pending")
    client.update_queue("closed", admit_from=None)
    plane.patch(f"{jobs()}/moved", {"metadata": {"labels": {QUEUE: "closed"}}})
    for each in (moved, dropped):
        status(client, each, "cancelled")
        told(plane, each, "Refused")
    assert not is_suspended(plane, refused) and len(events(plane, unknown)) == 1


def test_a_cancelled_job_stays_suspended_until_its_owner_queues_it_again(site, plane):
    client = open_queues(site, plane)
    active, waiting = plane.post(jobs(), job("active")), plane.post(jobs(), job("waiting"))
    running(plane, active), status(client, waiting, "pending")
    for each in (waiting, active):
        client.cancel(action_of(each))
        told(plane, each, "Inactive", f"{action_of(each)} was cancelled")
        assert is_suspended(plane, each)
    assert "only its owner" in client.rerun_many([action_of(active)])[0]["problem"]
    site.kube_worker.stop()
    start_worker(site, plane, *admitting(TEAMS[:1]))
    plane.patch(f"{jobs()}/waiting", {"metadata": {"annotations": {"vecsched/inactive": None}}})
    status(client, waiting, "running", round=2)
    assert is_suspended(plane, active) and len(list(client.items("actions"))) == 3


def test_an_edited_or_recreated_job_gets_only_what_it_is_charged_for(site, plane):
    client = open_queues(site, plane, {"name": "q", "max_resources": {"gpu": 8}}, nodes=2)
    client.update_queue("q", action_concurrency=0)
    edited, recreated = (
        plane.post(jobs(), job("edited", gpus=2, completions=9)),
        plane.post(jobs(), job("again", gpus=2)),
    )
    status(client, edited, "pending"), status(client, recreated, "pending")
    # Both are placed as they were, while the worker cannot see them change.
    site.kube_worker.pause()
    client.update_queue("q", action_concurrency=None)
    status(client, edited, "assigned"), status(client, recreated, "assigned")
    site.kube_worker.kill()
    plane.patch(f"{jobs()}/edited", {"spec": {"parallelism": 3}})
    delete(plane, recreated)
    larger = until(lambda: not plane.get(f"{jobs()}/again") and plane.post(jobs(), job("again")))
    start_worker(site, plane, *admitting(TEAMS[:1]))
    status(client, recreated, "cancelled")
    until(lambda: [a["total"]["gpus"] for a in (status(client, edited), status(client, larger))] == [6, 8])
    started = until(lambda: [each for each in (edited, larger) if not is_suspended(plane, each)])
    (only,) = started
    running(plane, only, 3 if only is edited else 1)
    assert gpus_in_use(client) == (6 if only is edited else 8, 0)


def test_a_job_that_grows_is_charged_and_finished_pods_give_their_share_back(site, plane):
    client = open_queues(site, plane, {"name": "q", "max_resources": {"gpu": 6}})
    growing = plane.post(jobs(), job("growing", gpus=2, parallelism=1, completions=4))
    running(plane, growing)
    plane.patch(f"{jobs()}/growing", {"spec": {"parallelism": 4}})
    first, second, _ = running(plane, growing, 3)
    told(plane, growing, "Waiting", "wait for room")
    assert gpus_in_use(client) == (6, 0)
    plane.kubelet.finish(first)
    until(lambda: sum(each["status"]["phase"] == "Running" for each in plane.items(pods())) == 3)
    plane.kubelet.finish(second)
    until(lambda: gpus_in_use(client) == (4, 0), "a share to be given back")
    assert status(client, growing)["attempt"] == 1


def test_a_job_without_gates_that_outgrows_its_queue_or_skips_it_is_suspended(site, plane):
    client = open_queues(site, plane, {"name": "q", "max_resources": {"cpu": 2}})
    small = job("small", suspend=False, parallelism=2, completions=9)
    small["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 1}}
    site.kube_worker.stop()
    small = plane.post(jobs(), small)
    until(lambda: plane.get(f"{jobs()}/small")["status"].get("active") == 2)
    start_worker(site, plane, *admitting(TEAMS[:1]))
    told(plane, small, "Stopped", "without having been admitted")
    assert all("schedulingGates" not in each["spec"] for each in running(plane, small, 2))
    plane.patch(f"{jobs()}/small", {"spec": {"parallelism": 3}})
    told(plane, small, "Stopped", "more pods than its queue has room for")
    assert status(client, small, "pending", attempt=2)["total"]["cpu_milli"] == 3000
    assert is_suspended(plane, small) and running(plane, small, 0)


def test_pods_go_to_the_chosen_model_on_every_attempt(site, plane):
    taint = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
    plane.add_node("a100", model="NVIDIA-A100-SXM4-80GB", taints=[taint])
    client = open_queues(site, plane, {"name": "q", "max_accelerators": {"H100": 0}})
    any_gpu = plane.post(jobs(), job("any"))
    assert running(plane, any_gpu)[0]["spec"]["nodeName"] == "a100"
    client.update_queue("q", max_accelerators={"A100": 0})
    plane.patch(f"{jobs()}/any", {"spec": {"suspend": True}})
    status(client, any_gpu, "running", attempt=2)
    assert running(plane, any_gpu)[0]["spec"]["nodeName"] == "n0"
    assert gpus_in_use(client) == (8, 0)


def test_pods_go_to_the_chosen_nodes_and_count_once(site, plane):
    client = open_queues(site, plane, nodes=3, clusters=[{"name": "east", "placement": "nodes"}])
    gang = plane.post(jobs(), job("gang", gpus=4, parallelism=2))
    # Kubernetes would spread them, and vecsched packs them.
    assert len({each["spec"]["nodeName"] for each in running(plane, gang, 2)}) == 1
    site.kube_worker.stop()
    start_worker(site, plane, *admitting(TEAMS[:1]))
    wide = plane.post(jobs(), job("wide", parallelism=2))
    running(plane, wide, 2)
    until(lambda: gpus_in_use(client) == (24, 0))
    assert plane.kubelet.unschedulable == {}


def test_pods_are_admitted_by_their_gate_and_evicted(site, plane):
    urgent = {"name": "urgent", "priority": "high", "preempt": True}
    client = open_queues(site, plane, {"name": "q"}, urgent, options=["--queue-label", "example.com/queue"])
    # A controller makes these, from a template that has the label and the gate.
    owner = job("owner", suspend=False, parallelism=2, completions=2)
    owner["metadata"]["labels"] = {}
    owner["spec"]["template"]["metadata"] = {"labels": {"example.com/queue": "q", **PREEMPTIBLE}}
    owner["spec"]["template"]["spec"]["schedulingGates"] = [GATE]
    plane.post(jobs(), owner)
    until(lambda: sorted(each["state"] for each in client.items("actions")) == ["pending", "running"])
    (victim,) = (each for each in plane.items(pods()) if each["spec"].get("nodeName"))
    assert gpus_in_use(client) == (8, 0)
    mine = plane.post(pods(), pod("mine", labels={"example.com/queue": "urgent"}))
    status(client, mine, "running")
    status(client, victim, "cancelled")
    # The Job's controller may not yet have taken its finalizer off the pod, which has ended.
    left = plane.get(path := f"{pods()}/{victim['metadata']['name']}")
    assert left is None or left["status"]["phase"] in ("Succeeded", "Failed")
    until(lambda: plane.get(path) is None)
    plane.kubelet.finish(mine, 3)
    status(client, mine, "failed")
    assert plane.get(f"{pods()}/mine") and plane.kubelet.unschedulable == {}


def test_a_job_whose_pods_find_no_node_is_suspended_and_queued_again(site, plane):
    client = open_queues(site, plane, options=["--start-timeout", "1s"])
    stuck = job("stuck")
    stuck["spec"]["template"]["spec"]["schedulerName"] = "absent"
    stuck = plane.post(jobs(), stuck)
    told(plane, stuck, "Stopped", "not scheduled in time")
    assert until(lambda: status(client, stuck)["attempts"][0]["outcome"]) == "lost"


def test_the_devices_of_a_claim_are_counted(site, plane):
    client = open_queues(site, plane, {"name": "q", "max_resources": {"gpu": 1}})
    claiming = job("claiming", gpus=0)
    claiming["spec"]["template"]["spec"]["resourceClaims"] = [
        {"name": "gpus", "resourceClaimTemplateName": "two"}
    ]
    claiming["spec"]["template"]["spec"]["containers"][0]["resources"] = {"claims": [{"name": "gpus"}]}
    claiming = plane.post(jobs(), claiming)
    told(plane, claiming, "Refused", "there is no ResourceClaimTemplate two")
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
    template = {"metadata": {"name": "two"}, "spec": {"spec": {"devices": {"requests": [request]}}}}
    plane.post("/apis/resource.k8s.io/v1/namespaces/vision/resourceclaimtemplates", template)
    assert status(client, claiming, "pending")["total"]["gpus"] == 2


def dies(site, plane, step):
    paths = filter(None, (str(Path(__file__).parent / "dying"), os.environ.get("PYTHONPATH")))
    env = {"PYTHONPATH": os.pathsep.join(paths), "DIE_AT": step}
    worker = start_worker(site, plane, *admitting(TEAMS[:1]), env=env, ready=False)
    assert worker.process.wait(PATIENCE) == -signal.SIGKILL, worker.log.read_text()


def test_a_worker_killed_at_each_step_releases_a_job_once_for_each_attempt(site, plane):
    client = open_queues(site, plane, {"name": "q", "preempt": True}, worker=False)
    with history_of_jobs(plane) as history:
        mine = plane.post(jobs(), job("mine", labels=PREEMPTIBLE))
        # The first write releases the Job, and the second removes its pod's gate.
        for step in ("after Intake._exchange", "before Api.patch", "after Api.patch", "after Api.patch"):
            dies(site, plane, step)
        running(plane, mine)
        worker = start_worker(site, plane, *admitting(TEAMS[:1]))
        status(client, mine, "running", attempt=1)
        client.hold(action_of(mine))
        worker.pause()
        client.submit("urgent", {"gpu": 8}, image="trainer", queue="q", priority=1)
        status(client, mine, "stopping")
        worker.kill()
        for step in ("before Api.patch", "after Api.patch", "before Outbox.ended"):
            dies(site, plane, step)
            assert gpus_in_use(client)[0] == 8
        start_worker(site, plane, *admitting(TEAMS[:1]))
        waits_as(client, action_of(mine), "held")
        client.cancel("urgent")
        client.release(action_of(mine))
        plane.kubelet.finish(running(plane, mine)[0])
        assert status(client, mine, "succeeded")["attempt"] == 2
    assert releases([each for each in history if each[1]["metadata"]["name"] == "mine"]) == 2


def test_a_server_killed_at_each_step_strands_nothing(site, plane):
    client = open_queues(site, plane)
    (server,) = site.servers

    @contextmanager
    def killed():
        server.kill()
        yield
        server.start()
        until(lambda: server.role() == "leader")

    with history_of_jobs(plane) as history:
        with killed():
            first = plane.post(jobs(), job("first"))
        (its_pod,) = running(plane, first)
        second, gone = plane.post(jobs(), job("second")), plane.post(jobs(), job("gone"))
        status(client, gone, "pending")
        with killed():
            plane.kubelet.finish(its_pod)
            delete(plane, gone)
        until(lambda: not is_suspended(plane, second))
        with killed():
            pass
        plane.kubelet.finish(running(plane, second)[0])
        ended = [
            status(client, *each)
            for each in ((first, "succeeded"), (second, "succeeded"), (gone, "cancelled"))
        ]
    assert [each["attempt"] for each in ended[:2]] == [1, 1]
    for name in ("first", "second"):
        assert releases([each for each in history if each[1]["metadata"]["name"] == name]) == 1
