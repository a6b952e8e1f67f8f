"""The Job that an image and a command become, and the kinds of work that the executor offers."""

import asyncio

import pytest

from kube.cluster import JOBS
from service.node import assignment
from vecsched import InvalidInput
from vecsched.worker.executor import Options
from vecsched.worker.kubernetes.commands import job_for
from vecsched.worker.kubernetes.executor import KubernetesExecutor
from vecsched.worker.outbox import Outbox

KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: u, user: {token: t}}]
"""


def job(gpus=0, **fields):
    pod_set = {"name": None, "count": 1, "resources": {"gpu": gpus}, "selector": {}, "model": None}
    return job_for(assignment("a", ["train"], **{"image": "trainer", "pod_sets": [pod_set], **fields}), "a")


@pytest.mark.parametrize(("gpus", "processes"), [(0, "1"), (4, "4")])
def test_a_single_pod_has_its_index_and_a_process_for_each_gpu(gpus, processes):
    spec = job(gpus, env={"VECSCHED_INDEX": "7"})["spec"]["template"]["spec"]
    env = {each["name"]: each["value"] for each in spec["containers"][0]["env"]}
    assert (env["PET_NPROC_PER_NODE"], env["VECSCHED_INDEX"]) == (processes, "7")
    assert "WORLD_SIZE" not in env


@pytest.mark.parametrize(("given", "size"), [({"shm_bytes": 2**30}, {"sizeLimit": "1073741824"}), ({}, {})])
def test_shared_memory_is_a_volume_that_the_api_server_accepts(plane, given, size):
    manifest = {**job(**given), "metadata": {"name": "a"}}
    manifest["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    created = plane.http.post(JOBS, json=manifest, params={"dryRun": "All", "fieldValidation": "Strict"})
    spec = created.raise_for_status().json()["spec"]["template"]["spec"]
    assert spec["volumes"] == [{"name": "shm", "emptyDir": {"medium": "Memory", **size}}]
    assert spec["containers"][0]["volumeMounts"] == [{"name": "shm", "mountPath": "/dev/shm"}]


def test_a_command_needs_an_image():
    with pytest.raises(InvalidInput, match="this command has no image"):
        job(image=None)


def test_it_offers_images_and_the_kinds_whose_adapters_load(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(KUBECONFIG)
    (info := tmp_path / "more-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: more\nVersion: 1\n")
    entries = "example.com/Good = vecsched.worker.kubernetes.kinds:Job\nexample.com/Broken = missing:Broken\n"
    (info / "entry_points.txt").write_text(f"[vecsched.kubernetes]\n{entries}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))

    async def kinds():
        executor = KubernetesExecutor(Options(), Outbox())
        await executor.close()
        return set(executor.kinds)

    offered = asyncio.run(kinds())
    assert offered >= {"image", "Pod", "batch/Job", "ray.io/RayJob", "example.com/Good"}
    assert not offered & {"command", "environment", "ray.io/RayService", "example.com/Broken"}
