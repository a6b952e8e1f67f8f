"""Submit to worker, while ten clients ask a server with a million waiting the costliest questions."""

import asyncio
import multiprocessing
import time
from contextlib import suppress
from statistics import median, quantiles

from .live import Shard
from .service import QUICK, STORES

BACKLOG, NODES, GANGS, LARGE, SECONDS = (2000, 32, 20, 4, 1) if QUICK else (1_000_000, 512, 900, 100, 60)
# Each client asks one of these again and again.
QUESTIONS = {
    "waiting gangs": "/v1/actions?queue=gangs&state=pending&limit=1000",
    "the backlog": "/v1/actions?queue=default&order=oldest&limit=1000",
    "large actions": "/v1/actions?run=large",
    "a filter that matches nothing": "/v1/actions?worker=none",
    "a search": "/v1/actions?prefix=bulk&state=failed",
    "runs": "/v1/runs",
    "queues": "/v1/queues",
    "clusters": "/v1/clusters",
    "usage": "/v1/usage?by=owner,model",
    "metrics": "/metrics",
}


async def stand_in(shard, number, joined, lapses):
    """Be one node of a rack, which takes its assignments and never ends them."""
    request, path, body = await shard.connect(), f"/workers/w{number}", {"session": "s", "epoch": 0}
    node = {
        "cluster": "big",
        "executor": "process",
        "resources": {"gpu": 8},
        "labels": {"rack": str(number // 16)},
    }
    await request("PUT", path, {**body, **node, "slots": 8, "address": "127.0.0.1"})
    joined.release()
    while True:
        sent = time.perf_counter()
        answer = await request("POST", f"{path}/heartbeat", body)
        body["cursor"] = answer["cursor"]
        lapses.value = max(lapses.value, time.perf_counter() - sent)


async def ask(shard, path, seconds):
    """Ask without pause. Answers are dropped unread, which leaves the processor to the server."""
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", int(shard.url.rpartition(":")[2]), limit=2**22
    )
    until, times = time.perf_counter() + seconds, []
    while (began := time.perf_counter()) < until:
        writer.write(
            f"GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {shard.token}\r\n\r\n".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        assert head.startswith(b"HTTP/1.1 200") and len(answer) <= 8 * 2**20, answer[:500]
        times.append(time.perf_counter() - began)
    return max(times)


def in_background(shard, work):
    """Run a coroutine in another process, so that it does not slow the one that measures."""
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(work()), daemon=True)
    process.start()
    shard.callback(process.kill)
    return process


def fill(client):
    client.create_queue({"name": "gangs", "clusters": ["big"], "policy": "easy_backfill"})
    client.update_queue("default", clusters=["big"])
    work = {"queue": "gangs", "command": ["true"]}
    client.submit_many(
        {"demand": {"gpu": 1}, "max_runtime": 3600 + n * 7919 % 4096, **work} for n in range(8 * NODES)
    )
    gang = {"pod_sets": [{"count": 16, "resources": {"gpu": 8}, "within": "rack"}]}
    client.submit_many({"demand": gang, "max_runtime": 3600 + n, **work} for n in range(GANGS))
    for _ in range(LARGE):
        client.submit(demand={"gpu": 1}, run="large", command=["true"], data="x" * 950_000)
    for part in range(10):
        client.submit_array(
            f"1-{BACKLOG // 10}", f"bulk{part}", {"gpu": 1 + part % 8}, command=["python", "train.py"]
        )


def measure(store):
    with Shard(store) as shard:
        shard.serve()
        joined, longest_heartbeat = multiprocessing.Semaphore(0), multiprocessing.Value("d")
        slowest, start = multiprocessing.Array("d", len(QUESTIONS)), multiprocessing.Event()

        async def nodes():
            with suppress(EOFError, OSError):
                await asyncio.gather(*(stand_in(shard, n, joined, longest_heartbeat) for n in range(NODES)))

        async def readers():
            start.wait()
            slowest[:] = await asyncio.gather(*(ask(shard, path, SECONDS) for path in QUESTIONS.values()))

        in_background(shard, nodes)
        asking = in_background(shard, readers)
        assert all(joined.acquire(timeout=120) for _ in range(NODES))
        client, receipts = shard.client(), shard.worker()
        fill(client)
        client.create_queue({"name": "small", "clusters": ["east"]})
        longest_heartbeat.value, delays = 0, []
        start.set()
        while asking.is_alive():
            began = time.perf_counter()
            client.submit(demand={"cpu": 1}, queue="small", command=["true"])
            delays.append((receipts.get(timeout=60) - began) * 1000)
            time.sleep(0.02)
        assert asking.exitcode == 0
        assert {each["state"] for each in client.items("workers")} == {"ready"}
        assert client.get("queues", "gangs")["in_flight"] == 8 * NODES
        return {
            "median": median(delays),
            "p99": quantiles(delays, n=100, method="inclusive")[-1],
            "longest": max(delays),
            "heartbeat": longest_heartbeat.value,
            "answers": dict(zip(QUESTIONS, slowest, strict=True)),
        }


class CostlyReads:
    """512 workers run 4,096 actions, and 900 rack gangs and a million others wait. No lease may lapse."""

    params, param_names, timeout = STORES, ["store"], 1800

    def setup_cache(self):
        return {store: measure(store) for store in STORES}

    def track_submit_to_receipt_median_ms(self, figures, store):
        return figures[store]["median"]

    def track_submit_to_receipt_p99_ms(self, figures, store):
        return figures[store]["p99"]

    def track_longest_heartbeat_seconds(self, figures, store):
        """The server holds each for up to 5 s, and a lease is 30 s."""
        return figures[store]["heartbeat"]

    def track_slowest_answer_seconds(self, figures, store):
        return max(figures[store]["answers"].values())
