"""The process executor, through a real server and two workers."""

import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest

from service.node import Node
from service.rig import held, is_alive, output, pid_of, reaches, sh, until
from vecsched import Queue, Retry

PRINT_ENV = [sys.executable, "-Sc", "import json, os; os.write(1, json.dumps(dict(os.environ)).encode())"]


@pytest.fixture
def client(running):
    return running.client()


def run(client, command, demand=None, **fields):
    return client.wait(client.submit(demand=demand, command=command, **fields))


def environments(client, demand, **fields):
    status, texts = run(client, PRINT_ENV, demand, **fields), {}
    for piece in client.logs(status["id"]):
        texts[piece.pod] = texts.get(piece.pod, "") + piece.text
    return status, [json.loads(texts[pod]) for pod in sorted(texts)]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_command_runs_without_a_shell_in_a_group_of_its_own(client, tmp_path):
    words = ["$HOME", "*", "a b", "; touch made", "`id`"]
    assert output(client, run(client, ["printf", "%s\n", *words])["id"]).splitlines() == words
    pid = pid_of(client, client.submit(command=held("go"), cwd=tmp_path))
    assert os.getpgid(pid) == pid
    (tmp_path / "go").touch()
    until(lambda: not is_alive(pid))


def test_the_environment_has_the_jobs_variables_and_no_token(running, client):
    status, (env,) = environments(
        client, None, env={"MINE": "a=b c", "CUDA_VISIBLE_DEVICES": "0,1", "VECSCHED_INDEX": "7"}
    )
    assert (env["MINE"], env["VECSCHED_ACTION"], env["VECSCHED_ATTEMPT"]) == ("a=b c", status["id"], "1")
    assert (env["CUDA_VISIBLE_DEVICES"], env["VECSCHED_INDEX"]) == ("", "7")
    assert running.token not in json.dumps(env)


@pytest.mark.parametrize(("gpus", "processes"), [(0, "1"), (2, "2")])
def test_torchrun_in_a_single_pod_starts_a_process_for_each_gpu(client, gpus, processes):
    _, (env,) = environments(client, {"gpu": gpus})
    assert env["PET_NPROC_PER_NODE"] == processes
    assert "WORLD_SIZE" not in env


def test_actions_on_one_node_get_different_gpus(client, tmp_path):
    on_a = {"pod_sets": [{"count": 1, "resources": {"gpu": 1}, "selector": {"rack": "a"}}]}
    command = sh('echo "$CUDA_VISIBLE_DEVICES"; until [ -e "$1" ]; do sleep 0.02; done', tmp_path / "go")
    *ids, third = (client.submit(demand=on_a, command=command) for _ in range(3))
    assert [until(lambda id=id: output(client, id)) for id in ids] == ["0\n", "1\n"]
    assert client.status(third)["state"] == "pending"
    client.cancel(ids[1])
    assert until(lambda: output(client, third)) == "1\n"
    (tmp_path / "go").touch()
    assert [client.wait(id)["state"] for id in (*ids, third)] == ["succeeded", "cancelled", "succeeded"]


def test_a_gang_starts_on_its_nodes_with_the_rendezvous_set(client):
    status, (first, second) = environments(client, {"pods": 2, "gpu": 2})
    assert sorted(status["attempts"][0]["workers"]) == ["a", "b"]
    assert (first["PET_NODE_RANK"], second["PET_NODE_RANK"]) == ("0", "1")
    for env in (first, second):
        assert (env["PET_NNODES"], env["PET_NPROC_PER_NODE"], env["CUDA_VISIBLE_DEVICES"]) == (
            "2",
            "2",
            "0,1",
        )
        assert (env["MASTER_ADDR"], env["MASTER_PORT"]) == ("127.0.0.1", first["PET_MASTER_PORT"])


@pytest.mark.parametrize("gpus", [0, 2], ids=["on one node", "on two"])
@pytest.mark.parametrize("failing", [0, 1])
def test_if_one_pod_fails_all_stop(client, tmp_path, gpus, failing):
    script = f"""if [ $RANK != {failing} ]; then echo $$ > pid.new; mv pid.new pid; exec sleep 600; fi
        until [ -e pid ]; do sleep 0.02; done; exit 3"""
    status = run(client, sh(script), {"pods": 2, "gpu": gpus}, cwd=str(tmp_path))
    assert (status["state"], status["exit_code"]) == ("failed", 3)
    assert status["reason"] == f"pod {failing}: exit code 3"
    assert not is_alive(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(
    ("command", "fields", "code", "reason"),
    [
        (sh("exit 7"), {}, 7, "exit code 7"),
        (sh("kill -SEGV $$"), {}, 139, "signal 11"),
        (sh("kill -KILL $$"), {}, 137, "signal 9"),
        (["no-such-program"], {}, 127, "no-such-program"),
        (["/"], {}, 126, "cannot start"),
        (["true"], {"cwd": "/no/such/folder"}, 127, "/no/such/folder"),
    ],
)
def test_an_application_failure_is_final_without_retries(client, command, fields, code, reason):
    status = run(client, command, **fields)
    assert (status["state"], status["exit_code"]) == ("failed", code)
    assert reason in status["reason"]
    assert [each["failure"] for each in status["attempts"]] == ["application"]


def test_work_of_a_kind_that_it_does_not_offer_fails():
    with closing(Node()) as node:
        assert "no image" in node.end(node.start("image", ["true"], image="busybox"))[2]
        assert "no workload" in node.end(node.start("manifest", None, workload={}))[2]
        assert [outcome for outcome, _, _ in node.ends.values()] == ["failed", "failed"]


def test_a_killed_pod_is_the_cause_of_its_gangs_failure_even_if_it_is_seen_last(tmp_path):
    script = "echo $$ > $RANK; until [ -e go ]; do sleep 0.02; done; [ $RANK = 0 ] && exit 1; kill -KILL $$"
    with closing(Node()) as node:
        node.start("gang", sh(script), pods=2, cwd=str(tmp_path))
        files = [tmp_path / "0", tmp_path / "1"]
        node.until(lambda: all(file.exists() and file.read_text() for file in files))
        # The supervisor is paused so that it finds both ends at once, and reports them by rank.
        node.executor._supervisor.send_signal(signal.SIGSTOP)
        (tmp_path / "go").touch()
        until(lambda: not any(is_alive(int(file.read_text())) for file in files))
        node.executor._supervisor.send_signal(signal.SIGCONT)
        assert node.end("gang")[:2] == ("failed", 137)


def test_each_retry_has_its_own_record_and_log(client):
    status = run(client, sh("echo try $VECSCHED_ATTEMPT; [ $VECSCHED_ATTEMPT = 3 ]"), retry=Retry(5))
    assert [each["exit_code"] for each in status["attempts"]] == [1, 1, 0]
    assert (output(client, status["id"]), output(client, status["id"], attempt=1)) == ("try 3\n", "try 1\n")
    assert output(client, status["id"], attempt=1, follow=True) == "try 1\ntry 2\ntry 3\n"


def test_a_stop_is_a_signal_then_the_grace_then_a_kill(client, tmp_path):
    client.apply({"queues": [Queue("patient", grace=600), Queue("curt", grace=0.2)]})
    script = 'trap "echo signalled" TERM; echo $$; until [ -e "$1" ]; do sleep 0.02; done 2>&-; echo saved'
    patient, curt = (client.submit(command=sh(script, tmp_path / "go"), queue=q) for q in ("patient", "curt"))
    for id in (patient, curt):
        pid_of(client, id)
        client.cancel(id)
    assert client.wait(curt)["exit_code"] == 128 + signal.SIGKILL
    until(lambda: "signalled" in output(client, patient))
    assert client.status(patient)["state"] == "stopping"
    (tmp_path / "go").touch()
    assert client.wait(patient)["state"] == "cancelled"
    assert output(client, patient).endswith("saved\n")


def test_max_runtime_stops_it(client):
    assert run(client, ["sleep", "600"], max_runtime=0.2)["state"] == "timed_out"


def test_nothing_outlives_its_pod(client, tmp_path):
    script = """sleep 600 & echo $!
        setsid sh -c 'touch left; exec sleep 600' & echo $!; until [ -e left ]; do sleep 0.02; done"""
    pids = output(client, run(client, sh(script), cwd=str(tmp_path))["id"]).split()
    assert [is_alive(pid) for pid in pids] == [False, False]


def test_output_that_is_not_text_is_kept_readable(client):
    assert output(client, run(client, sh(r"printf 'a\377\000b'; printf é >&2"))["id"]) == "a\ufffd\0bé"


def test_of_a_flood_the_end_is_kept(client):
    id = run(client, sh("head -c 12000000 /dev/zero | tr '\\0' x; echo end"))["id"]
    # A reader that keeps up with the upload gets more than is kept.
    assert output(client, id).endswith("xend\n")
    pieces = list(client.logs(id))
    kept = sum(len(piece.text) for piece in pieces)
    assert 7 * 2**20 < kept <= 8 * 2**20
    assert kept + sum(piece.skipped for piece in pieces) == 12_000_004


def test_work_dies_with_its_supervisor_and_is_retried(sqlite_site, tmp_path):
    site = sqlite_site
    site.server(), site.worker("a")
    client = site.client()
    pid = pid_of(client, client.submit("job", command=held(tmp_path / "go")))
    os.kill(parent_of(pid), signal.SIGKILL)
    status = reaches(client, "job", "running", attempt=2)
    assert not is_alive(pid)
    assert status["attempts"][0]["failure"] == "infrastructure"
    assert len(site.faults()) == 1
    site.workers.pop().kill()


def test_work_dies_when_the_worker_and_its_supervisor_are_killed_at_once(sqlite_site, tmp_path):
    site = sqlite_site
    _, worker, client = site.server(), site.worker("a"), site.client()
    pid = pid_of(client, client.submit(command=held(tmp_path / "go")))
    worker.pause()
    os.kill(parent_of(pid), signal.SIGKILL)
    worker.kill()
    until(lambda: not is_alive(pid))
