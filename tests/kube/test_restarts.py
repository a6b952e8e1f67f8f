"""Pods outlive their worker, and the next one neither repeats nor leaks them."""

import os
import signal
from pathlib import Path

import pytest

from kube.cluster import (
    JOBS,
    PODS,
    ended_attempt,
    is_clean,
    manifest,
    open_site,
    pod_spec,
    pods_of,
    start_worker,
    submit,
    waits_as,
)
from service.rig import PATIENCE, output, reaches, until
from vecsched import Conflict


def dies(site, plane, step):
    folders = filter(None, (str(Path(__file__).parent / "dying"), os.environ.get("PYTHONPATH")))
    env = {"PYTHONPATH": os.pathsep.join(folders), "DIE_AT": step}
    worker = start_worker(site, plane, env=env, ready=False)
    assert worker.process.wait(PATIENCE) == -signal.SIGKILL, worker.log.read_text()


def test_a_worker_killed_at_each_step_runs_the_job_once(site, plane):
    plane.add_node("n0")
    site.server()
    client = site.client()
    submit(client, "a")
    for step in ("before Api.create", "after Api.create", "before Outbox.started"):
        dies(site, plane, step)
    (pod,) = pods_of(plane, "a")
    plane.kubelet.write(pod, "one\n")
    worker = start_worker(site, plane)
    until(lambda: output(client, "a"))
    worker.kill()
    plane.kubelet.write(pod, "two\n")
    plane.kubelet.finish(pod)
    for step in ("before Outbox.ending", "after Outbox.committed", "after Api.delete", "before Outbox.ended"):
        dies(site, plane, step)
        assert (client.status("a")["state"], client.get("clusters", "east")["used"]["gpus"]) == ("running", 8)
    start_worker(site, plane)
    assert reaches(client, "a", "succeeded")["attempt"] == 1
    assert (output(client, "a"), len(plane.kubelet.seen)) == ("one\ntwo\n", 1)
    assert is_clean(client, plane)


def test_a_worker_killed_at_each_step_of_a_stop_leaves_nothing(site, plane):
    client = open_site(site, plane, nodes=2)
    submit(client, "a", pods=2)
    reaches(client, "a", "running")
    site.kube_worker.kill()
    plane.kubelet.holds_deletions = True
    client.cancel("a")
    for step in ("before Api.delete", "after Api.delete"):
        dies(site, plane, step)
    start_worker(site, plane)
    assert (client.status("a")["state"], len(plane.items(PODS))) == ("stopping", 2)
    plane.kubelet.holds_deletions = False
    reaches(client, "a", "cancelled")
    assert is_clean(client, plane) and len(plane.kubelet.seen) == 2


def test_work_is_lost_only_on_the_word_of_a_worker_or_an_admin(site, plane):
    client = open_site(site, plane)
    for id in ("kept", "removed"):
        submit(client, id, gpu=1)
        reaches(client, id, "running")
    assert site.kube_worker.stop() == 0
    site.servers[0].kill()
    site.servers[0].start().logged("leading")
    (job,) = plane.items(JOBS, labelSelector="vecsched/action=removed")
    plane.delete(f"{JOBS}/{job['metadata']['name']}", propagationPolicy="Background")
    until(lambda: len(plane.items(PODS)) == 1)
    worker = start_worker(site, plane)
    assert ended_attempt(client, "removed")["reason"] == f"Job {job['metadata']['name']} was deleted"
    reaches(client, "removed", "running", 2)

    worker.kill()
    until(lambda: client.get("workers", "east")["state"] == "gone")
    assert (client.status("kept")["state"], client.status("kept")["attempt"]) == ("running", 1)
    with pytest.raises(Conflict, match=r"may still be running \(2 in flight\)"):
        client.delete("workers", "east")
    assert site.run("delete", "worker", "east", "--lost").returncode == 0
    assert "an admin declared" in ended_attempt(client, "kept")["reason"]

    # A copy has the labels of the Job that is now stale, and another shard's Job has all but one.
    (job,) = plane.items(JOBS, labelSelector="vecsched/action=kept")
    labels, theirs = job["metadata"]["labels"], {"vecsched/owner": "another", "vecsched/object": "theirs"}
    for name, own in (("copy", labels), ("theirs", labels | theirs)):
        template = {"metadata": {"labels": own}, "spec": pod_spec(1, restartPolicy="Never")}
        plane.post(JOBS, manifest("Job", {"template": template}, name=name, labels=own))
    start_worker(site, plane)
    reaches(client, "kept", "running", 2)
    until(lambda: plane.get(f"{JOBS}/{job['metadata']['name']}") is None and len(plane.items(PODS)) == 4)
    until(lambda: client.get("clusters", "east")["external"]["gpus"] == 2)
    assert {"copy", "theirs"} < {each["metadata"]["name"] for each in plane.items(JOBS)}


def test_a_worker_that_was_replaced_while_it_stalled_writes_nothing(site, plane):
    client = open_site(site, plane)
    submit(client, "a", gpu=1)
    reaches(client, "a", "running")
    standby = start_worker(site, plane, ready=False)
    assert "still holds its lease" in standby.logged("call_failed")["error"]
    site.kube_worker.pause()
    standby.logged("joined")
    submit(client, "b", gpu=1)
    reaches(client, "b", "running")
    site.kube_worker.resume()
    until(lambda: any("still holds" in each["error"] for each in site.kube_worker.events("call_failed")))
    for id in "ab":
        plane.kubelet.finish(pods_of(plane, id)[0])
        reaches(client, id, "succeeded", 1)
    assert len(plane.kubelet.seen) == 2


def test_a_cluster_has_workers_of_one_kind(site, plane):
    open_site(site, plane)
    done = site.run("worker", "--cluster", "east", "--name", "box")
    assert done.returncode == 1 and 'has worker "east", with executor kubernetes' in done.stderr


def test_a_worker_in_another_place_is_refused_while_there_is_work(site, plane):
    client = open_site(site, plane)
    reaches(client, submit(client, "a"), "running")
    site.kube_worker.stop()
    env = {**site.access(), "KUBECONFIG": str(plane.admin_kubeconfig)}
    for namespace, complaint in (
        ("default", "(1 in flight) in namespace vecsched-jobs"),
        ("typo", "no namespace"),
    ):
        done = site.run(
            "worker", "--cluster", "east", "--executor", "kubernetes", "--namespace", namespace, env=env
        )
        assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
    assert client.status("a")["state"] == "running"


def test_a_worker_whose_session_ran_out_adopts_its_own_work(site, plane):
    client = open_site(site, plane)
    reaches(client, submit(client, "a"), "running")
    site.kube_worker.pause()
    until(lambda: client.get("workers", "east")["state"] == "gone")
    waits_as(client, submit(client, "b"), "no_worker")
    plane.kubelet.finish(pods_of(plane, "a")[0])
    site.kube_worker.resume()
    reaches(client, "a", "succeeded", 1)
    reaches(client, "b", "running", 1)
    assert len(plane.kubelet.seen) == 2
