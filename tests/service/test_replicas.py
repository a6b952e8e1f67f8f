"""Replicas of warm environments on the process executor: as processes, and in a real podman's containers."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from service.node import Node, assignment
from service.podman import IMAGE, for_a_fixture
from service.rig import is_alive, sh, until
from test_docs import ROOT, blocks_of
from vecsched import Resources
from vecsched._boottime import boottime
from vecsched.worker.agent import Agent
from vecsched.worker.executor import Options

REPLICA = {"environment": "warm", "number": 3}
TITLE = "replica 3 of environment warm"
UP = sh("echo up; exec sleep 600")
STUBBORN = sh("trap '' TERM; echo up; while :; do sleep 0.05; done")
WAIT_FOR_GO = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture(scope="module")
def podman():
    yield from for_a_fixture()


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Where the replicas that have no image get their folders."""
    (folder := tmp_path / "folders").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def processes(folders, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    monkeypatch.setattr("vecsched.worker.machine._whole_gpus", list)
    node = Node(resources=Resources(gpu="H100:3"), slots=1)
    node.image, node.leftovers = None, lambda: list(folders.iterdir())
    yield node
    node.close()
    assert node.leftovers() == []


@pytest.fixture
def containers(podman, monkeypatch):
    for name, value in podman.env.items():
        monkeypatch.setenv(name, value)
    node = Node(container_runtime="podman")
    node.image, node.leftovers = IMAGE, podman.containers
    assert set(node.executor.kinds) == {"command", "environment", "image", "environment-image"}
    yield node
    node.close()
    assert node.leftovers() == []


@pytest.fixture(params=["processes", "containers"])
def node(request):
    return request.getfixturevalue(request.param)


def start_replica(node, command=None, key="r", **fields):
    return node.start(key, command, replica=REPLICA, image=node.image, **fields)


def test_actions_share_the_replicas_folder_and_variables_and_what_its_set_up_left_running(node):
    setup = sh(f"echo set up; ({WAIT_FOR_GO}; echo served; echo $VECSCHED_ACTION > answer) &")
    start_replica(node, setup, env={"A": "replica", "B": "replica"})
    script = """echo > go; until [ -s answer ]; do sleep 0.02; done; [ "$VECSCHED_REPLICA_DIR" -ef . ] &&
        echo $(cat answer) $VECSCHED_ENVIRONMENT $VECSCHED_REPLICA $VECSCHED_ACTION $A $B $(stat -c %a .)"""
    text = node.run("a", sh(script + "; mkdir sub"), in_replica="r", env={"B": "own"})
    assert text == "r warm 3 a replica own 700\n"
    assert node.run("b", sh("cat ../answer"), in_replica="r", cwd="sub") == "r\n"
    assert node.end(node.start("c", sh("exit 4"), in_replica="r")) == ("failed", 4, "exit code 4")
    assert (node.starts, node.texts["r"], "r" in node.ends) == (
        ["r", "a", "b", "c"],
        "set up\nserved\n",
        False,
    )
    node.executor.stop("r", 600)
    assert (node.end("r")[0], node.leftovers()) == ("stopped", [])


def test_the_manuals_action_waits_for_its_set_up_script(processes):
    setup, action = (each.text for each in blocks_of(ROOT / "docs/workers.md") if each.language == "sh")
    start_replica(processes, sh(setup))
    assert processes.run("a", sh(action), in_replica="r") == "weights\n"


def test_a_replica_holds_its_gpus_for_its_actions_until_it_ends(processes):
    node, show = processes, sh("echo $CUDA_VISIBLE_DEVICES $PET_NPROC_PER_NODE")
    start_replica(node, gpus=1, key="first"), start_replica(node, gpus=2)
    assert node.run("a", show, in_replica="r") == node.run("b", show, in_replica="r") == "1,2 2\n"
    assert node.end(node.start("outside", show, gpus=1))[0] == "lost"
    assert len(node.leftovers()) == 2
    node.executor.stop("r", 600)
    node.end("r")
    assert node.run("later", show, gpus=2) == "1,2 2\n"


def test_a_replica_with_a_working_directory_still_has_a_folder(node):
    start_replica(node, sh("pwd -P"), cwd="/proc")
    assert node.run("a", sh('pwd -P; [ -d "$VECSCHED_REPLICA_DIR" ]'), in_replica="r") == "/proc\n"
    assert node.line("r") == "/proc"


def test_when_the_command_fails_the_actions_are_lost_first(node):
    start_replica(node, sh(f"{WAIT_FOR_GO}; exit 3"))
    node.line(node.start("a", STUBBORN, in_replica="r"))
    node.start("b", sh("echo > go; exec sleep 600"), in_replica="r")
    node.end("r")
    lost = "lost", None, f"{TITLE} ended: exit code 3"
    assert list(node.ends.items()) == [("a", lost), ("b", lost), ("r", ("failed", 3, "exit code 3"))]
    assert node.leftovers() == []
    assert node.end(node.start("late", UP, in_replica="r")) == (
        *("lost", None, "its replica has ended, or was never on this worker"),
    )


def test_a_replica_that_cannot_start_loses_the_actions_that_came_with_it(node):
    start_replica(node, UP, cwd="/no/such/folder"), node.start("a", UP, in_replica="r")
    assert node.end("r")[0] == "failed"
    assert "/no/such/folder" in node.ends["r"][2] + node.texts["r"]
    assert (list(node.ends), node.ends["a"][0], node.starts, node.leftovers()) == (["a", "r"], "lost", [], [])


def test_a_stopped_replica_serves_its_actions_through_their_grace(node):
    serve = (
        f"trap 'echo bye; exit 5' TERM; echo up; {WAIT_FOR_GO}; echo > answer; while :; do sleep 0.05; done"
    )
    save = "echo > go; until [ -e answer ]; do sleep 0.02; done; echo saved; exit"
    node.line(start_replica(node, sh(f"exec 2>&-; {serve}")))
    node.line(
        node.start("a", sh(f"exec 2>&-; trap '{save}' TERM; echo up; sleep 600 & wait"), in_replica="r")
    )
    node.line(node.start("cancelled", UP, in_replica="r"))
    node.executor.stop("r", 600), node.executor.stop("cancelled", 600)
    node.start("late", UP, in_replica="r")
    assert node.end("r") == ("stopped", 5, None)
    assert node.ends["a"] == node.ends["late"] == ("lost", None, f"{TITLE} was stopped")
    assert (node.ends["cancelled"][0], list(node.ends)[-1]) == ("stopped", "r")
    assert (node.texts["a"], node.texts["late"], node.texts["r"]) == ("up\nsaved\n", "", "up\nbye\n")


def test_nothing_of_an_action_outlives_it_and_the_replica_goes_on(node):
    start_replica(node, sh("setsid sleep 600 & echo $! > daemon"))
    leave = """env -i sleep 600 & echo $! >> pids; echo $$ >> pids; rm -f left
        setsid sh -c 'echo $$ >> pids; echo > left; exec sleep 600' &
        until [ -e left ]; do sleep 0.02; done"""
    node.run("a", sh(leave), in_replica="r")
    node.line(node.start("b", sh(f"trap '' TERM; {leave}; echo up; exec sleep 600"), in_replica="r"))
    node.executor.stop("b", 0.1)
    assert node.end("b") == ("stopped", 137, None)
    node.executor.stop(node.start("c", sh("echo $$ >> pids; exec sleep 600"), in_replica="r"), 0)
    assert node.end("c")[0] == "stopped"
    alive = 'for pid in $(cat pids daemon); do grep -qs "^State:.[^Z]" /proc/$pid/status && echo $pid; done'
    first, daemon = node.run("d", sh(f"{alive}; cat daemon"), in_replica="r").split()
    assert first == daemon


def test_a_replica_and_its_actions_end_with_the_lease(node):
    start_replica(node)
    node.line(node.start("a", STUBBORN, in_replica="r"))
    node.executor.renew(0.2, boottime())
    node.end("r")
    lost = "lost", None, "the worker could not renew its lease"
    assert (list(node.ends.items()), node.leftovers()) == ([("a", lost), ("r", lost)], [])


def test_a_dead_supervisors_replica_is_gone_before_it_is_lost(node):
    start_replica(node)
    node.line(node.start("a", STUBBORN, in_replica="r"))
    node.executor._supervisor.kill()
    node.end("r")
    lost = "lost", None, "the worker's supervisor process died"
    assert (list(node.ends.items()), node.leftovers()) == ([("a", lost), ("r", lost)], [])


@pytest.mark.parametrize(
    ("command", "fields", "complaint"),
    [
        (None, {}, "one pod with a command"),
        (UP, {"pods": 2}, "one pod"),
        (UP, {"image": "x"}, "image of its own"),
    ],
)
def test_an_action_that_does_not_suit_a_replica_fails(processes, command, fields, complaint):
    start_replica(processes)
    outcome, _, reason = processes.end(processes.start("a", command, in_replica="r", **fields))
    assert outcome == "failed" and complaint in reason


def test_an_action_is_held_to_its_replicas_memory(containers):
    start_replica(containers, memory_bytes=2**26, shm_bytes=2**23)
    # One that is stopped while its replica's container is being made never starts.
    containers.executor.stop(containers.start("early", UP, in_replica="r"), 600)
    assert containers.ends == {"early": ("stopped", None, None)}
    containers.start("a", ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"], in_replica="r")
    assert containers.end("a")[:2] == ("failed", 137)
    assert containers.run("b", sh("set -- $(df -k /dev/shm); echo $9"), in_replica="r") == "8192\n"
    assert containers.starts == ["r", "a", "b"]


def test_an_action_that_cannot_be_killed_in_its_container_ends_its_replica(podman, tmp_path, monkeypatch):
    tries, wrapper = tmp_path / "tries", tmp_path / "podman"
    refuse_kills = f'for last; do :; done; [ "$last" = KILL ] && echo >> {tries} && exit 125'
    wrapper.write_text(f'#!/bin/sh\n{refuse_kills}\nexec {shutil.which("podman")} "$@"\n')
    wrapper.chmod(0o755)
    for name, value in {**podman.env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}.items():
        monkeypatch.setenv(name, value)
    with closing(Node(container_runtime="podman")) as node:
        node.start("r", None, replica=REPLICA, image=IMAGE)
        node.line(node.start("a", STUBBORN, in_replica="r"))
        node.executor.stop("a", 0)
        assert node.end("a")[0] == "stopped" and podman.containers() == []
        assert node.end("r") == (
            "lost",
            None,
            "the container runtime could no longer run commands in its container",
        )
        assert tries.read_text() == "\n" * 3


KILLED_WORKER = """
from service.node import Node
from service.rig import sh
node = Node()
node.start("r", sh("sleep 600 & echo $!"), replica={"environment": "warm", "number": 0})
node.start("a", sh("mkdir -p a/b; chmod 0 a; echo $$; exec sleep 600"), in_replica="r")
print(node.executor._supervisor.pid, node.line("r"), node.line("a"), flush=True)
input()
"""


@pytest.mark.parametrize("victims", ["worker", "worker and supervisor"])
def test_a_killed_worker_leaves_no_folder_and_no_process(folders, victims):
    command, pipe = [sys.executable, "-c", KILLED_WORKER], subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=pipe, stdout=pipe) as worker:
        supervisor, *pids = map(int, worker.stdout.readline().split())
        assert len(list(folders.iterdir())) == 1 and all(map(is_alive, pids))
        if victims == "worker and supervisor":
            os.kill(supervisor, signal.SIGKILL)
        worker.kill()
    until(lambda: not any(map(is_alive, pids)) and not list(folders.iterdir()), "the replica to go")


class OneReply:
    """Stands in for the link to a server that has these assignments, and keeps what it is told."""

    def __init__(self, *assignments):
        self.assignments, self.reports, self.has_success = assignments, [], asyncio.Event()

    async def call(self, method, path, body, seconds):
        if method == "PUT":
            self.join = body
        elif body.get("wait"):
            await asyncio.Event().wait()
        self.reports += [(each["key"], each["event"]) for each in body.get("reports", ())]
        if ("a", "succeeded") in self.reports:
            self.has_success.set()
        return {
            "epoch": 1,
            "heartbeat": 60,
            "lease": 360,
            "cursor": "",
            "whole": True,
            "orders": self.assignments,
        }

    async def close(self): ...


def test_an_action_may_be_listed_before_its_replica(folders):
    link = OneReply(assignment("a", ["true"], in_replica="r"), assignment("r", None, replica=REPLICA))
    agent = Agent(link, "east", "process", Options(name="a", address="127.0.0.1", resources=Resources(gpu=0)))
    asyncio.run(asyncio.wait_for(agent.run(link.has_success), 90))
    assert (link.reports[0], link.reports[-1]) == (("r", "started"), ("r", "lost"))
    assert link.join["kinds"] == ["command", "environment"]
