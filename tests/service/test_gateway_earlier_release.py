"""Programs of an earlier release, through a gateway. `make test-released` installs it and runs this."""

import subprocess

import pytest

from service.rig import Sharded
from service.test_earlier_release import python  # noqa: F401

pytestmark = pytest.mark.slow

CLIENT = """
from vecsched.client import Client
with Client() as client:
    ids = [client.submit(queue=queue, command=["echo", "hi"]) for queue in ("qa", "qb", "qb", "qa")]
    listed = [each["id"] for each in client.items("actions", limit=1)]
    print({client.wait(id)["state"] for id in ids}, listed == ids[::-1])
    print(len(client.create_token("old", "read")), next(client.watch()))
"""


def test_its_client_commands_and_workers_work_through_a_gateway(tmp_path, python):  # noqa: F811
    with Sharded(tmp_path) as site:
        site.start().env.pop("PYTHONPATH", None)
        site.worker("a", cluster="ca", python=python)
        site.worker("b", cluster="new", urls=[f"{site.urls[0]}/shards/b"], python=python)
        done = subprocess.run(
            [python, "-c", CLIENT], env=site.access(), cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == ("{'succeeded'} True\n46 {'kind': 'reset'}\n", "")
        assert (
            site.run("submit", "--queue", "qb", "--wait", "--", "echo", "hi", python=python).stdout == "hi\n"
        )
        assert site.run("get", "queues", python=python).returncode == 0
        assert site.faults() == []
