"""A real server on loopback, with every commit synced to disk."""

import asyncio
import os
import resource
import time
from statistics import median

from .live import Shard

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
STORES = ["sqlite", "postgres"] if os.environ.get("VECSCHED_BENCH_DB") else ["sqlite"]
SAMPLES, SINGLES, BACKLOG, WORKERS = (5, 100, 1000, 20) if QUICK else (300, 20_000, 1_000_000, 2500)
CONNECTIONS = 32
BATCH = min(BACKLOG, 10_000)


def action(id, number):
    return {
        "id": id,
        "demand": {"gpu": 4 + number % 4, "cpu": 1 + number % 7},
        "command": ["python", "train.py", "--seed", str(number)],
    }


def receipt_ms(client, receipts):
    """From the call of `Client.submit` to the agent's call of its executor."""
    delays = []
    for _ in range(SAMPLES):
        began = time.perf_counter()
        id = client.submit(demand={"cpu": 1}, command=["true"])
        delays.append(receipts.get(timeout=60) - began)
        client.wait(id)
    return median(delays) * 1000


def run_ms(client):
    """From submitting five actions to knowing that all have ended."""
    times = []
    for _ in range(SAMPLES // 3):
        began = time.perf_counter()
        for id in client.submit_many([{"queue": "small", "demand": {"cpu": 1}, "command": ["true"]}] * 5):
            client.wait(id)
        times.append(time.perf_counter() - began)
    return median(times) * 1000


def singles_a_second(shard):
    async def submit(numbers):
        request = await shard.connect()
        for number in numbers:
            await request("POST", "/actions", action(f"single-{number}", number))

    async def all_at_once():
        await asyncio.gather(*(submit(range(first, SINGLES, CONNECTIONS)) for first in range(CONNECTIONS)))

    began = time.perf_counter()
    asyncio.run(all_at_once())
    return SINGLES / (time.perf_counter() - began)


def measure_backlog(store):
    figures = {}
    with Shard(store) as shard:
        server, client, receipts = shard.serve(), shard.client(), shard.worker()
        client.create_queue({"name": "small"})
        figures["receipt"], alone = receipt_ms(client, receipts), run_ms(client)
        # All that follows waits for this one's GPUs.
        client.submit(demand={"gpu": 8}, command=["hold"])
        began = time.perf_counter()
        for first in range(0, BACKLOG, BATCH):
            client.submit_many(action(f"bulk-{number}", number) for number in range(first, first + BATCH))
        figures["bulk"] = BACKLOG / (time.perf_counter() - began)
        figures["beside"] = run_ms(client) / alone
        figures["singles"] = singles_a_second(shard)
        server.kill(), server.wait()
        began = time.perf_counter()
        shard.serve()
        assert client.get("queues", "default")["pending"] == BACKLOG + SINGLES
        figures["restart"] = time.perf_counter() - began
    return figures


class Service:
    """One server's life: latency when idle, a million submitted in bulk, more one by one, and a crash."""

    params, param_names, timeout = STORES, ["store"], 1800

    def setup_cache(self):
        return {store: measure_backlog(store) for store in STORES}

    def track_submit_to_receipt_ms(self, figures, store):
        return figures[store]["receipt"]

    def track_bulk_actions_a_second(self, figures, store):
        return figures[store]["bulk"]

    def track_single_submits_a_second(self, figures, store):
        return figures[store]["singles"]

    def track_run_beside_backlog_to_alone(self, figures, store):
        return figures[store]["beside"]

    def track_restart_seconds(self, figures, store):
        return figures[store]["restart"]


class ManyWorkers:
    """The share of one core that the server spends on simulated workers. None may turn suspect."""

    params, param_names, timeout, unit = STORES, ["store"], 600, "%"

    def track_server_cpu(self, store):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * WORKERS + 256), most))
        with Shard(store) as shard:
            shard.serve()
            return asyncio.run(self._measure(shard, 0.2 if QUICK else 30))

    async def _measure(self, shard, seconds):
        joined, gaps = asyncio.Semaphore(0), [0]

        async def work(number):
            await asyncio.sleep(number / 500)
            request, path, body = await shard.connect(), f"/workers/w{number}", {"session": "s", "epoch": 0}
            node = {"cluster": "east", "executor": "process", "resources": {"gpu": 8}, "labels": {}}
            await request("PUT", path, {**body, **node, "slots": 8, "address": "127.0.0.1"})
            joined.release()
            while True:
                sent = time.perf_counter()
                body["cursor"] = (await request("POST", f"{path}/heartbeat", body))["cursor"]
                gaps.append(time.perf_counter() - sent)

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work(number)) for number in range(WORKERS)]
            for _ in tasks:
                await joined.acquire()
            before = shard.cpu_seconds()
            await asyncio.sleep(seconds)
            share = (shard.cpu_seconds() - before) / seconds
            states = await asyncio.to_thread(
                lambda: [each["state"] for each in shard.client().items("workers")]
            )
            for task in tasks:
                task.cancel()
        assert states == ["ready"] * WORKERS and max(gaps) < 15, max(gaps)
        return 100 * share
