"""Actions with an image on a process worker, through a real server and a real podman."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from service.node import Node
from service.podman import IMAGE, for_a_fixture
from service.rig import Site, is_alive, output, sh, until
from vecsched import InvalidInput, Queue
from vecsched.worker.containers import ContainerRuntime

STUBBORN = sh("trap 'echo term' TERM; echo up; while :; do sleep 0.05; done")


@pytest.fixture(scope="module")
def podman():
    yield from for_a_fixture()


def start_worker(site, podman):
    return site.worker("a", "--container-runtime", "podman", env={**podman.env, "WORKERS_OWN": "1"})


@pytest.fixture(scope="module")
def shared_site(podman, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.server()
        start_worker(site, podman)
        site.client().apply({"queues": [Queue("patient", grace=600), Queue("curt", grace=0.2)]})
        yield site
        assert [line for line in site.faults() if "keeper_died" not in line] == []


@pytest.fixture
def client(shared_site):
    return shared_site.client()


def run(client, command, demand=None, image=IMAGE, **fields):
    """Return the last attempt and its output."""
    status = client.wait(client.submit(demand=demand, command=command, image=image, **fields))
    return status["attempts"][-1], output(client, status["id"])


def start(client, podman, command, **fields):
    """Return an action's id, once it has printed something, and the pid of its container's init."""
    id = client.submit(command=command, image=IMAGE, **fields)
    until(lambda: "up\n" in output(client, id))
    (container,) = podman.containers()
    return id, container["Pid"]


def supervisor_of(worker):
    pid = worker.process.pid
    (child,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def test_a_container_has_the_pods_limits(shared_site, podman):
    script = """cd /sys/fs/cgroup
        cat cpu.max memory.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us memory/memory.limit_in_bytes 2>&-
        set -- $(df -k /dev/shm); echo $9"""
    limits = ["--cpu", "1500m", "--memory", "128Mi"]
    done = shared_site.run("submit", "--wait", "--image", IMAGE, *limits, "--", *sh(script))
    assert (done.returncode, done.stdout.split()) == (0, ["150000", "100000", str(2**27), str(2**17)])
    assert podman.containers() == []


def test_a_container_has_the_shared_memory_and_the_index_that_it_is_given(podman, monkeypatch):
    for name, value in podman.env.items():
        monkeypatch.setenv(name, value)
    command, env = sh("set -- $(df -k /dev/shm); echo $9 $VECSCHED_INDEX"), {"VECSCHED_INDEX": "7"}
    with closing(Node(container_runtime="podman")) as node:
        assert (
            node.run("a", command, image=IMAGE, env=env, memory_bytes=2**27, shm_bytes=2**24) == "16384 7\n"
        )


def test_words_and_variables_arrive_unchanged_and_do_not_configure_podman(client):
    env = {"PLAIN": ' "a" $b #c ', "LINES": "a\nb=c", "CONTAINERS_CONF": "/none", "CUDA_VISIBLE_DEVICES": "0"}
    names = [*env, "VECSCHED_ATTEMPT", "WORKERS_OWN", "VECSCHED_TOKEN", "PWD"]
    script = "printf '%s|' " + " ".join(f'"${name}"' for name in names) + ' "$@" >&2; exit 3'
    attempt, text = run(client, sh(script, "--rm", "$HOME *"), env=env, cwd="/bin")
    assert text.split("|") == [
        ' "a" $b #c ',
        "a\nb=c",
        "/none",
        "",
        "1",
        "",
        "",
        "/bin",
        "--rm",
        "$HOME *",
        "",
    ]
    assert (attempt["outcome"], attempt["exit_code"], attempt["reason"]) == ("failed", 3, "exit code 3")


def test_an_image_alone_runs_its_own_command_and_a_command_alone_runs_as_a_process(client):
    assert run(client, None)[1] == "default\n"
    assert run(client, ["printenv", "WORKERS_OWN"], image=None)[1] == "1\n"


def test_an_image_is_never_read_as_a_flag(client):
    attempt, text = run(client, ["true"], image="--help")
    assert (attempt["outcome"], attempt["exit_code"]) == ("failed", 125)
    assert "cannot run the container" in attempt["reason"]
    assert "invalid reference format" in text


def test_a_container_that_exceeds_its_memory_is_killed(client):
    attempt, _ = run(client, ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"], {"memory": "32Mi"})
    assert (attempt["outcome"], attempt["exit_code"], attempt["failure"]) == ("failed", 137, "application")
    assert "out of memory" in attempt["reason"]


def test_if_one_pod_of_a_gang_fails_all_containers_go(client, podman):
    attempt, _ = run(client, sh('[ "$RANK" = 0 ] && exec sleep 600; exit 4'), {"pods": 2}, queue="curt")
    assert (attempt["exit_code"], attempt["reason"], podman.containers()) == (4, "pod 1: exit code 4", [])


@pytest.mark.parametrize(
    ("command", "queue", "code"),
    [
        (sh("echo up; exec sleep 600"), "patient", 143),
        (sh("trap 'sleep 0.2; exit 7' TERM; echo up; while :; do sleep 0.05; done"), "patient", 7),
        (STUBBORN, "curt", 137),
    ],
    ids=["no handler", "uses its grace", "outstays its grace"],
)
def test_a_cancel_is_sigterm_then_grace_then_sigkill(client, podman, command, queue, code):
    id, pid = start(client, podman, command, queue=queue)
    client.cancel(id)
    status = client.wait(id)
    assert (status["state"], status["attempts"][0]["exit_code"]) == ("cancelled", code)
    assert (is_alive(pid), podman.containers()) == (False, [])


def test_a_dead_supervisors_container_is_gone_before_its_attempt_is_lost(shared_site, client, podman):
    id, pid = start(client, podman, sh('[ "$VECSCHED_ATTEMPT" = 2 ] && exit; echo up; exec sleep 600'))
    os.kill(supervisor_of(shared_site.workers[0]), signal.SIGKILL)
    until(lambda: client.status(id)["attempts"][0]["outcome"] == "lost")
    assert not is_alive(pid)
    assert (client.wait(id)["state"], podman.containers()) == ("succeeded", [])


@pytest.mark.parametrize("victims", ["worker", "worker and supervisor"])
def test_a_killed_worker_leaves_no_container(sqlite_site, podman, victims):
    sqlite_site.server()
    worker = start_worker(sqlite_site, podman)
    _, pid = start(sqlite_site.client(), podman, STUBBORN)
    if victims == "worker and supervisor":
        # The worker is paused so that it cannot clean up after the supervisor.
        worker.pause()
        os.kill(supervisor_of(worker), signal.SIGKILL)
    worker.kill()
    until(lambda: not is_alive(pid) and not podman.containers(), "the container to go")


def test_a_stalled_workers_container_ends_with_the_lease(sqlite_site, podman):
    sqlite_site.heartbeat = 1
    sqlite_site.server()
    worker = start_worker(sqlite_site, podman)
    _, pid = start(sqlite_site.client(), podman, STUBBORN)
    worker.pause()
    until(lambda: not is_alive(pid) and not podman.containers(), "the container to go")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Return a runtime whose program is a script. No real one is on the PATH."""

    def install(name, script=""):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
        return ContainerRuntime(name, None)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


@pytest.mark.parametrize(
    ("name", "devices", "flags", "for_hook"),
    [
        ("podman", ["2", "3"], ["--device", "nvidia.com/gpu=2", "--device", "nvidia.com/gpu=3"], "void"),
        ("docker", ["2", "3"], ["--gpus", '"device=2,3"'], "2,3"),
        ("docker", [], [], "void"),
    ],
)
def test_a_container_is_given_only_its_own_gpus(stand_in, name, devices, flags, for_hook):
    assignment = {"image": "image", "command": None, "cwd": None}
    env = {"NVIDIA_VISIBLE_DEVICES": "all", "SECRET": "hidden"}
    container = stand_in(name).container("id", assignment, {"cpu_milli": 0, "memory_bytes": 0}, env, devices)
    assert container.run[6:] == [*flags, "--env-file=/dev/stdin", "--", "image"]
    assert container.env_file.splitlines() == [
        f"NVIDIA_VISIBLE_DEVICES={for_hook}",
        "SECRET=hidden",
        f"CUDA_VISIBLE_DEVICES={'0,1' if devices else ''}",
    ]


@pytest.mark.parametrize(
    ("name", "script", "message"),
    [
        ("podman", "echo 'Error: no storage' >&2; exit 125", "`podman info` failed: Error: no storage"),
        ("podman", """echo '{"host": {"cgroupControllers": ["memory"]}}'""", "cannot limit CPU and memory"),
        ("docker", """echo '{"ServerErrors": ["Cannot connect"]}'""", "`docker info` failed: Cannot connect"),
        ("docker", """echo '{"CpuCfsQuota": true, "MemoryLimit": false}'""", "cannot limit CPU and memory"),
    ],
)
def test_a_runtime_that_cannot_enforce_limits_is_refused(stand_in, name, script, message):
    with pytest.raises(InvalidInput, match=message):
        stand_in(name, script).check()


def test_a_missing_runtime_is_refused(stand_in):
    with pytest.raises(InvalidInput, match="podman is not on the PATH"):
        ContainerRuntime("podman", None)
