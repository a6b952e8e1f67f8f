"""Servers and workers as processes of their own, on loopback."""

import json
import os
import random
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import httpx

from service import launch
from service.proxy import Proxy
from vecsched.client import Client

VECSCHED = [sys.executable, "-m", "vecsched"]
# Only a test that fails waits this long.
PATIENCE = 90


def until(condition, what=None):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def free_port():
    """Return a port below those that the kernel hands out, so that it stays free over a restart."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 20_000)))
            return probe.getsockname()[1]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Program:
    """A vecsched command that runs until it is stopped, and can be started again.

    It is forked, unless `python` names an interpreter or `env` needs a fresh one, as a PYTHONPATH does.
    """

    def __init__(self, arguments, env, log, python=None):
        self.arguments, self.env, self.log, self.python = list(map(str, arguments)), env, log, python
        self.start()

    def start(self):
        with open(self.log, "ab") as log:
            self._offset = log.tell()
            self.process = launch.start(
                self.arguments, env=self.env, cwd=self.log.parent, stdout=log, stderr=log, python=self.python
            )
        return self

    def events(self, name=None):
        """Return what it has logged since its latest start. Every line must be JSON."""
        lines = self.log.read_bytes()[self._offset :].split(b"\n")[:-1]
        assert all(line.startswith(b"{") for line in lines), b"\n".join(lines).decode()
        return [event for event in map(json.loads, lines) if name in (None, event["event"])]

    def logged(self, name):
        return until(lambda: self.events(name), f"{name} in {self.log}")[-1]

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)


class Server(Program):
    url = None

    def role(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", timeout=1, verify=False, trust_env=False).json()["role"]


class Site:
    """One database, with its servers and workers. Nothing of it is in the user's own state folder."""

    def __init__(self, folder, db=None, heartbeat=5):
        self.folder, self.db, self.heartbeat = Path(folder), db, heartbeat
        self.servers, self.workers, self._clients = [], [], []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VECSCHED_")}
        self.env = {**inherited, "XDG_STATE_HOME": str(self.folder / "home"), "COLUMNS": "200"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for program in (*self.workers, *self.servers):
            program.kill()

    @property
    def token(self):
        return (self.folder / "state/admin.token").read_text().strip()

    @property
    def urls(self):
        return [server.url for server in self.servers]

    def server(self, *options, ready="leading", python=None):
        port = free_port()
        arguments = ["serve", "--state", self.folder / "state", "--port", port, "--heartbeat", self.heartbeat]
        arguments += ["--db", self.db] if self.db else []
        log = self.folder / f"server-{len(self.servers)}.log"
        server = Server([*arguments, *options], self.env, log, python)
        self.servers.append(server)
        server.url = server.logged("serving")["url"]
        server.logged(ready)
        return server

    def worker(
        self, name, *options, cluster="east", urls=None, token=None, env=(), ready="joined", python=None
    ):
        env = {**self.access(urls, token), **dict(env)}
        arguments = [
            "worker",
            "--cluster",
            cluster,
            "--name",
            name,
            "--cpu",
            8,
            "--memory",
            "8Gi",
            "--gpu",
            0,
        ]
        worker = Program([*arguments, *options], env, self.folder / f"worker-{len(self.workers)}.log", python)
        self.workers.append(worker)
        if ready:
            worker.logged(ready)
        return worker

    def proxy(self, server, **options):
        self._clients.append(Proxy(server.url, **options))
        return self._clients[-1]

    def access(self, urls=None, token=None):
        return {
            **self.env,
            "VECSCHED_URL": ",".join(urls or self.urls),
            "VECSCHED_TOKEN": token or self.token,
        }

    def client(self, token=None, urls=None, timeout=PATIENCE, **options):
        self._clients.append(Client(urls or self.urls, token or self.token, timeout=timeout, **options))
        return self._clients[-1]

    def http(self, token=None, url=None):
        headers = {"Authorization": f"Bearer {token or self.token}"} if token != "" else {}
        base_url = url or self.urls[0]
        self._clients.append(
            httpx.Client(base_url=base_url, headers=headers, timeout=PATIENCE, verify=False, trust_env=False)
        )
        return self._clients[-1]

    def run(self, *arguments, env=None, python=None):
        """Run a command to its end."""
        done = launch.run(
            arguments, env=env or self.access(), cwd=self.folder, timeout=PATIENCE, python=python
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def faults(self):
        """Return the errors that any program has logged. A clean run has none."""
        logs = (program.log.read_text() for program in (*self.servers, *self.workers))
        return [
            line for log in logs for line in log.splitlines() if '"error", "t' in line or "Traceback" in line
        ]


class Sharded(Site):
    """Several sites, each a shard, and gateways in front of them.

    It is a `Site` whose servers are its gateways, so its `client`, `http`, `worker`, `run` and `proxy` go
    through those. `shards` has each shard's own `Site`. Start their servers, and then a `gateway`.
    """

    def __init__(self, folder, names=("a", "b"), new_database=lambda: None, heartbeat=5):
        super().__init__(folder, heartbeat=heartbeat)
        self.shards = {}
        for name in names:
            (self.folder / name).mkdir()
            self.shards[name] = Site(self.folder / name, new_database(), heartbeat)

    def __exit__(self, *_):
        super().__exit__()
        for site in self.shards.values():
            site.__exit__()

    @cached_property
    def token(self):
        """An admin's token that every shard knows."""
        secret = None
        for site in self.shards.values():
            secret = site.client().create_token("root", "admin", secret=secret)
        return secret

    def start(self):
        """Start each shard's server, and a gateway. Shard `a` gets queue `qa` and cluster `ca`."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(Site.server, self.shards.values()))
        for name, site in self.shards.items():
            site.client().apply({"clusters": [{"name": f"c{name}"}], "queues": [{"name": f"q{name}"}]})
        self.gateway()
        return self

    def gateway(self, *options, urls=(), env=()):
        """Start a gateway. `urls` may map a shard to other URLs than its servers', such as a proxy's."""
        assert self.token
        shards = {name: site.urls for name, site in self.shards.items()} | dict(urls)
        arguments = ["gateway", "--port", free_port(), *options]
        arguments += [f"--shard={name}={','.join(each)}" for name, each in shards.items()]
        gateway = Server(arguments, self.env | dict(env), self.folder / f"gateway-{len(self.servers)}.log")
        self.servers.append(gateway)
        gateway.url = gateway.logged("serving")["url"]
        until(lambda: set(shards) == {each["shard"] for each in gateway.events() if "shard" in each})
        return gateway

    def faults(self):
        return [*super().faults(), *(line for site in self.shards.values() for line in site.faults())]


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *map(str, arguments)]


def held(gate):
    """A command that prints its pid, and ends when the file `gate` exists."""
    return sh('echo $$; until [ -e "$1" ]; do sleep 0.02; done', gate)


def reaches(client, id, state, attempt=None):
    def status():
        found = client.status(id)
        return found if found["state"] == state and attempt in (None, found["attempt"]) else None

    return until(status, f"{id} to be {state}")


def output(client, id, **options):
    return "".join(piece.text for piece in client.logs(id, **options))


def pid_of(client, id, **options):
    """Return the pid that a `held` command printed."""
    return int(until(lambda: output(client, id, **options)).split()[0])
