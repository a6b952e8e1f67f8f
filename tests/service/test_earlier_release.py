"""Programs of an earlier release beside this one. `make test-released` installs it and runs these."""

import os
import subprocess

import pytest

from service.commands import answer
from service.rig import held, output, pid_of, sh

pytestmark = pytest.mark.slow

CLIENT = """
import sys, vecsched
from vecsched import Demand, Queue
from vecsched.client import Client
assert vecsched.__file__.startswith(sys.prefix)
with Client() as client:
    client.create_queue(Queue("old", priority=5))
    client.create_token("old", "read")
    id = client.submit(demand=Demand.pods(2, cpu=1), queue="old", command=["echo", "hi"])
    print(client.wait(id)["state"], len(list(client.logs(id))), client.dry_run(command=["true"])["wait"])
"""


@pytest.fixture(scope="module")
def python():
    if (path := os.environ.get("VECSCHED_RELEASED_PYTHON")) is None:
        pytest.skip("needs an earlier release: run make test-released")
    return path


@pytest.fixture(autouse=True)
def _installed_packages_only(site):
    site.env.pop("PYTHONPATH", None)


def test_its_client_commands_and_worker_work_with_this_server(site, python):
    site.server(), site.worker("a", python=python)
    env, client = site.access(), site.client()
    done = subprocess.run([python, "-c", CLIENT], env=env, cwd=site.folder, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("succeeded 2 None\n", "")

    # Actions with this release's options run on the earlier worker, or wait for a newer one.
    client.submit_array("7", "array", command=sh("echo $VECSCHED_INDEX"))
    assert (client.wait("array-7")["state"], output(client, "array-7")) == ("succeeded", "7\n")
    client.create_environment("warm")
    for work in (["--environment", "warm"], ["--image", "x"]):
        assert answer(site, "submit", *work, "--", "true")["wait"]["reason"] == "no_worker"

    (site.folder / "fleet.yaml").write_text("queues: [{name: applied}]")
    commands = [
        *(f"get {kind}" for kind in ("actions", "queues", "clusters", "workers", "tenants", "tokens")),
        *("submit --id old --wait -- true", "why old", "logs old", "cancel old", "apply fleet.yaml"),
        *("update queue applied --priority 3", "delete queue applied", "export history"),
    ]
    for command in commands:
        done = site.run(*command.split(), env=env, python=python)
        assert done.returncode == 0, (command, done.stderr)


def test_work_that_runs_under_its_server_goes_on_under_this_one(site, python, tmp_path):
    server, worker, client = (
        site.server(python=python),
        site.worker("a", "--gpu", 1, python=python),
        site.client(),
    )
    pid = pid_of(client, client.submit("running", {"gpu": 1}, command=held(tmp_path / "go")))
    client.submit("waiting", {"gpu": 1}, command=["true"])
    client.submit("boxed", {"gpu": 1}, image="x")
    server.kill()
    server.python = None
    server.start().logged("leading")

    (tmp_path / "go").touch()
    (attempt,) = client.wait("running")["attempts"]
    assert (attempt["outcome"], int(output(client, "running"))) == ("succeeded", pid)
    assert client.wait("waiting")["state"] == "succeeded"
    assert (client.status("boxed")["wait"]["reason"], len(worker.events("joined"))) == ("no_worker", 1)
    used = client.usage(since="1d")["total"]["gpu_hours"] * 3600
    assert used > attempt["ended_at"] - attempt["placed_at"]


def test_its_client_gets_the_output_that_follows_an_end(site, python):
    proxy = site.proxy(site.server())
    proxy.refuses = lambda request: b'"reports":[]' in request
    site.worker("a", urls=[proxy.url])
    site.client().wait(site.client().submit("job", command=sh("yes | head -c 500000")))
    reader = "from vecsched.client import Client\nfor each in Client().logs('job'): print(len(each.text))"
    command = [python, "-u", "-c", reader]
    with subprocess.Popen(command, env=site.access(), cwd=site.folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0\n"
        proxy.refuses = lambda request: False
        assert sum(map(int, process.stdout)) == 500_000
