"""Jobs on a real control plane: through a server and a worker, and created directly with the same library.

Each way gets a new control plane. The direct one keeps no logs, and has a TTL of 0 delete its Jobs.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from .live import Shard

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
JOBS, NODES, ROUNDS = (10, 2, 1) if QUICK else (1000, 100, 5)
NAMESPACE = "vecsched-jobs"
AT_ONCE = 12


def job(number):
    container = {"name": "main", "image": "trainer", "resources": {"requests": {"cpu": 1, "memory": "1Gi"}}}
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    spec["ttlSecondsAfterFinished"] = 0
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": f"job-{number}"}, "spec": spec}


def directly(plane, stack, make=job, then=None):
    from lightkube import AsyncClient, KubeConfig
    from lightkube.resources.batch_v1 import Job
    from lightkube.types import PatchType

    async def create_all():
        client = AsyncClient(KubeConfig.from_file(plane.worker_kubeconfig), NAMESPACE)

        async def create(numbers):
            for number in numbers:
                created = await client.create(Job.from_dict(make(number)))
                if then is not None:
                    await client.patch(Job, created.metadata.name, then, patch_type=PatchType.MERGE)

        await asyncio.gather(*(create(range(first, JOBS, AT_ONCE)) for first in range(AT_ONCE)))
        await client.close()

    return lambda: asyncio.run(create_all())


def start(plane, stack, *more):
    """Start a server and a worker, and return a client."""
    shard = stack.enter_context(Shard("sqlite"))
    shard.serve()
    env = {
        "VECSCHED_URL": shard.url,
        "VECSCHED_TOKEN": shard.token,
        "KUBECONFIG": str(plane.worker_kubeconfig),
    }
    options = ["--cluster", "east", "--executor", "kubernetes", "--namespace", NAMESPACE]
    worker = subprocess.Popen(
        [sys.executable, "-m", "vecsched", "worker", *options, *more],
        env=os.environ | env,
        stderr=subprocess.DEVNULL,
    )
    stack.enter_context(worker)
    stack.callback(worker.kill)
    client = shard.client()
    while [each["state"] for each in client.items("clusters")] != ["healthy"]:
        assert worker.poll() is None
        time.sleep(0.1)
    return client


def through_vecsched(plane, stack):
    client = start(plane, stack)
    return lambda: client.submit_many({"workload": job(number)} for number in range(JOBS))


def labelled_job(number):
    made = job(number)
    made["metadata"]["labels"], made["spec"]["suspend"] = {"vecsched/queue": "default"}, True
    return made


def admitted_in_place(plane, stack):
    from kube.in_place import prepare

    prepare(plane, [NAMESPACE])
    start(plane, stack, "--admit-namespace", NAMESPACE).update_queue("default", admit_from=[NAMESPACE])
    return directly(plane, stack, labelled_job)


def resumed_at_once(plane, stack):
    """The least that admission costs Kubernetes: the client resumes each Job as soon as it has made it."""
    from kube.in_place import prepare

    prepare(plane, [NAMESPACE])
    return directly(plane, stack, labelled_job, then={"spec": {"suspend": False}})


def seconds(way, phase):
    """From the first request until every pod runs, or until every one has succeeded and is gone."""
    from kube.control_plane import ControlPlane
    from kube.kubelet import Kubelet

    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        kubelet = stack.enter_context(Kubelet(plane))
        kubelet.behave = lambda pod: "run" if phase == "Running" else "succeed"
        for number in range(NODES):
            plane.add_node(f"n{number}")
        send = way(plane, stack)
        began = time.perf_counter()
        send()
        while sum(pod["status"]["phase"] == phase for pod in kubelet.seen.values()) < JOBS:
            time.sleep(0.1)
        while phase == "Succeeded" and plane.items(f"/api/v1/namespaces/{NAMESPACE}/pods", limit=1):
            time.sleep(0.1)
        return time.perf_counter() - began


class Kubernetes:
    params = ["Running"] if QUICK else ["Running", "Succeeded"]
    timeout = 1800

    def setup(self, phase):
        sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
        from kube.control_plane import programs

        if programs() is None:
            raise NotImplementedError("needs `make kubernetes`")

    def track_ratio(self, phase):
        pairs = [(seconds(through_vecsched, phase), seconds(directly, phase)) for _ in range(ROUNDS)]
        print("seconds through vecsched and directly:", pairs, file=sys.stderr)
        return median(ours / direct for ours, direct in pairs)

    track_ratio.unit = "ratio"


class AdmissionInPlace:
    """The same client creates the Jobs both ways: labelled and suspended, and as they are."""

    params = ["admitted_in_place"] if QUICK else ["admitted_in_place", "resumed_at_once"]
    timeout = 1800

    def setup(self, way):
        Kubernetes().setup("Running")

    def track_ratio(self, way):
        admit = globals()[way]
        pairs = [(seconds(admit, "Running"), seconds(directly, "Running")) for _ in range(ROUNDS)]
        print(f"seconds {way} and directly:", pairs, file=sys.stderr)
        return median(ours / direct for ours, direct in pairs)

    track_ratio.unit = "ratio"
