"""A real server, and what the service's benchmarks put on either side of it."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue


class Shard(ExitStack):
    """A new database. Leaving the block stops all that was started on it."""

    def __init__(self, store):
        super().__init__()
        # Not in the system's temporary folder, which may be memory, where a commit costs nothing.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="."))).resolve()
        self._db = ["--db", self._new_postgres()] if store == "postgres" else []
        self.url = self.process = None

    def _new_postgres(self):
        import psycopg

        url, name = os.environ["VECSCHED_BENCH_DB"], f"bench_{secrets.token_hex(4)}"
        admin = self.enter_context(psycopg.connect(url, autocommit=True))
        admin.execute(f"CREATE DATABASE {name}")
        self.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
        return f"{url.rpartition('/')[0]}/{name}"

    def serve(self, ready="leading"):
        port = self.url.rpartition(":")[2] if self.process and self.process.poll() is not None else "0"
        log = self.folder / secrets.token_hex(4)
        env = {name: value for name, value in os.environ.items() if not name.startswith("VECSCHED_")}
        with open(log, "w") as file:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "vecsched",
                    "serve",
                    "--state",
                    self.folder,
                    "--port",
                    port,
                    *self._db,
                ],
                env={**env, "XDG_STATE_HOME": str(self.folder)},
                stderr=file,
            )
        self.enter_context(self.process)
        self.callback(self.process.kill)
        while f'"{ready}"' not in (text := log.read_text()):
            assert self.process.poll() is None, text
            time.sleep(0.02)
        self.url = next(json.loads(line)["url"] for line in text.splitlines() if '"serving"' in line)
        self.token = (self.folder / "admin.token").read_text().strip()
        return self.process

    def client(self, urls=None):
        from vecsched.client import Client

        return self.enter_context(Client(urls or self.url, self.token, timeout=120))

    def worker(self):
        """Start the real agent, with an executor that runs nothing, and return the times of its receipts."""
        from vecsched.worker.agent import Agent
        from vecsched.worker.executor import Options
        from vecsched.worker.link import Link

        loop, stop = asyncio.new_event_loop(), asyncio.Event()
        agent = Agent(Link([self.url], self.token, None), "east", "process", Options(name="worker"))
        executor = agent._executor = Instant(agent._outbox)
        thread = threading.Thread(target=loop.run_until_complete, args=(agent.run(stop),))
        thread.start()
        self.callback(thread.join)
        self.callback(loop.call_soon_threadsafe, stop.set)
        return executor.receipts

    def process_worker(self, *options):
        """Start a real worker, and wait until it has joined."""
        env = {**os.environ, "VECSCHED_URL": self.url, "VECSCHED_TOKEN": self.token}
        command = [sys.executable, "-m", "vecsched", "worker", "--cluster", "east", *options]
        process = self.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))
        self.callback(process.terminate)
        while not list(self.client().items("workers")):
            assert process.poll() is None
            time.sleep(0.1)

    async def connect(self):
        """Return a function that makes requests on one connection, leaving the CPU to the server."""
        reader, writer = await asyncio.open_connection("127.0.0.1", int(self.url.rpartition(":")[2]))

        async def request(method, path, body):
            content = json.dumps(body)
            headers = f"Host: x\r\nAuthorization: Bearer {self.token}\r\nContent-Length: {len(content)}"
            writer.write(f"{method} /v1{path} HTTP/1.1\r\n{headers}\r\n\r\n{content}".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            assert head.startswith(b"HTTP/1.1 2"), answer
            return json.loads(answer)

        return request

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Instant:
    """An executor whose work succeeds at once, unless its command is `hold`."""

    slots = 64

    def __init__(self, events):
        from vecsched import Resources

        self.resources, self.receipts, self._events = Resources(cpu=64, gpu=8), SimpleQueue(), events

    async def open(self):
        pass

    close = open

    def renew(self, seconds, since):
        pass

    def start(self, order):
        self.receipts.put(time.perf_counter())
        self._events.started(order["key"])
        if order["command"] != ["hold"]:
            self._events.ended(order["key"], "succeeded", 0)

    def stop(self, key, grace):
        self._events.ended(key, "stopped")
