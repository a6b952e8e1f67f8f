"""Work goes only to workers that can run it, and comes back with more memory if that was asked for."""

import json

import pytest

from service.commands import answer, crash, printed, refused
from service.podman import IMAGE, for_a_fixture
from service.rig import output, reaches, sh, until

POD = {"containers": [{"name": "c", "image": "i", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}]}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "j"},
    "spec": {"template": {"spec": POD}},
}
RAY = {
    "apiVersion": "ray.io/v1",
    "kind": "RayCluster",
    "metadata": {"name": "r"},
    "spec": {"headGroupSpec": {"template": {"spec": POD}}},
}
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def podman():
    yield from for_a_fixture()


class ClusterWorker:
    """A Kubernetes worker's side of the protocol. It runs nothing."""

    def __init__(self, site, **fields):
        self._http, self._number = site.http(), 0
        nodes = {"names": ["n"], "resources": {"cpu": 8, "memory": "5Gi"}, "labels": {}}
        join = {"cluster": "west", "executor": "kubernetes", "resources": {}, "labels": {}, "slots": 9}
        self._call("PUT", "", **join | fields, address="h", survey={"groups": [nodes]})

    def _call(self, method, path, **body):
        body |= {"session": "s", "epoch": 0}
        return self._http.request(method, f"/v1/workers/k{path}", json=body).raise_for_status().json()

    def assignments(self):
        return self._call("POST", "/heartbeat", wait=False)["orders"]

    def report(self, assignment, **fields):
        self._call("POST", "/reports", reports=[{"key": assignment["key"], "number": 1, **fields}])


@pytest.mark.parametrize(
    ("work", "missing"), [(JOB, "batch/Job"), (RAY, "ray.io/RayCluster"), (None, "image")]
)
def test_what_no_worker_runs_waits_and_every_command_says_what_is_missing(running, tmp_path, work, missing):
    (path := tmp_path / "work.json").write_text(json.dumps(work))
    arguments = ["-f", path] if work else ["--image", "x", "--", "true"]
    dry_run, submitted = running.run("submit", "--dry-run", *arguments), running.run("submit", *arguments)
    why = running.run("why", submitted.stdout.strip())
    for text in (dry_run.stdout, submitted.stderr, why.stdout):
        assert "no_worker" in text and missing in text, text
    client = running.client()
    assert client.wait(client.submit(command=["true"]))["state"] == "succeeded"
    assert client.status(submitted.stdout.strip())["attempts"] == []


@on_sqlite
def test_a_gang_above_one_workers_slots_is_split_or_waits(site):
    site.server(), site.worker("a", "--slots", 16)
    client = site.client()
    assert answer(site, "submit", "--dry-run", "--pods", 20)["wait"]["reason"] == "infeasible"
    assert (
        answer(site, "submit", "--id", "wide", "--pods", 20, "--", "true")["wait"]["reason"] == "infeasible"
    )
    site.worker("b", "--slots", 16)
    (attempt,) = client.wait("wide")["attempts"]
    assert (attempt["outcome"], sorted(attempt["workers"])) == ("succeeded", ["a", "b"])


@on_sqlite
@pytest.mark.parametrize(
    ("says", "placed"),
    [
        ({"kinds": ["image", "batch/Job"]}, {"image", "job"}),
        ({}, {"image", "job", "ray"}),
        ({"executor": "from-a-plugin"}, {"command", "image", "job", "ray"}),
    ],
)
def test_a_cluster_worker_gets_the_kinds_that_it_runs(site, says, placed):
    site.server()
    worker, client = ClusterWorker(site, **says), site.client()
    client.create_environment("warm")
    work = {
        "command": {"command": ["true"]},
        "image": {"image": "i"},
        "job": {"workload": JOB},
        "ray": {"workload": RAY},
        "warm": {"command": ["true"], "environment": "warm"},
    }
    client.submit_many({"id": id, **fields} for id, fields in work.items())
    assert {each["action"] for each in worker.assignments()} == placed
    assert {client.status(id)["wait"]["reason"] for id in work.keys() - placed} == {"no_worker"}


def test_images_go_to_the_node_with_a_runtime_also_after_a_crash(quick, podman):
    server, _, client = quick.server(), quick.worker("a"), quick.client()
    shm = ["--image", IMAGE, "--shm", "96Mi", "--", "df", "-m", "/dev/shm"]
    assert answer(quick, "submit", "--id", "boxed", *shm)["wait"]["reason"] == "no_worker"
    crash(server)
    boxed = quick.worker("b", "--container-runtime", "podman", env=podman.env)
    assert [(each["outcome"], each["workers"]) for each in client.wait("boxed")["attempts"]] == [
        ("succeeded", ["b"])
    ]
    assert output(client, "boxed").splitlines()[1].split()[1] == "96"
    client.update_worker("b", draining=True)
    assert answer(quick, "submit", "--dry-run", *shm)["wait"]["reason"] == "no_cluster"
    boxed.stop()
    assert answer(quick, "submit", "--dry-run", *shm)["wait"]["reason"] == "no_worker"


def test_a_container_that_runs_out_of_memory_is_retried_with_more(quick, podman):
    server, client = quick.server(), quick.client()
    quick.worker("a", "--container-runtime", "podman", env=podman.env)
    hungry = ["dd", "if=/dev/zero", "of=/dev/null", "bs=48M", "count=1"]
    options = ["--image", IMAGE, "--memory", "16Mi", "--retry-memory", 2, "--retries", 5, "--backoff", "0.5s"]
    printed(quick, "submit", "--id", "hungry", *options, "--", *hungry)
    until(lambda: client.status("hungry")["attempt"] > 1)
    crash(server)
    status = client.wait("hungry")
    assert [each["exit_code"] for each in status["attempts"]] == [137, 137, 0]
    assert status["total"]["memory_bytes"] == 64 * 2**20
    assert "out of memory with 32Mi" in printed(quick, "why", "hungry")


@on_sqlite
def test_memory_grows_up_to_a_node_and_no_other_failure_is_retried(running):
    client, fields = running.client(), {"demand": {"memory": "3Gi"}, "retry_memory": 2}
    killed = client.wait(client.submit("killed", command=sh("kill -9 $$"), **fields))
    sizes = [each["reason"].partition("out of memory with ")[2] for each in killed["attempts"]]
    assert sizes == ["3Gi", "6Gi", "8Gi, and no node or quota has room for more"]
    failed = client.wait(client.submit(command=["false"], **fields))
    assert (len(failed["attempts"]), failed["total"]["memory_bytes"]) == (1, 3 * 2**30)
    retried = client.wait(client.submit(command=["false"], retry=1, **fields))
    assert (len(retried["attempts"]), retried["total"]["memory_bytes"]) == (2, 3 * 2**30)
    client.rerun_many(["killed"])
    assert len(client.wait("killed.rerun1")["attempts"]) == 1


@on_sqlite
def test_a_jobs_manifest_gets_the_memory_that_it_is_charged_for(site):
    site.server()
    worker, client, limits = ClusterWorker(site), site.client(), []
    client.submit("job", workload=JOB, retry_memory=3)
    for attempt in (1, 2, 3):
        reaches(client, "job", "assigned", attempt)
        (assignment,) = worker.assignments()
        limits.append(client.dry_run(workload=assignment["workload"])["total"]["memory_bytes"] / 2**30)
        worker.report(assignment, event="failed", reason="container c: OOMKilled")
    assert (limits, client.status("job")["state"]) == ([1, 3, 5], "failed")


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--retry-memory 2", "multiplies the memory that is asked for"),
        ("--retry-memory 1 --memory 1Gi", "Give a factor above 1"),
        ("--retry-memory 2 --memory 1Gi --retries 0", "needs a retry"),
        ("--shm 1Gi", "Give an image"),
        ("--shm lots --image i", '--shm "lots"'),
    ],
)
def test_a_mistake_is_refused_with_its_cause(running, arguments, cause):
    assert cause in refused(running, "submit", *arguments.split(), "--", "true")[1]
