"""Submit to dispatch beside a million pending actions, with ten consoles open and with none.

A console's own process is on its viewer's machine. So each here is the requests that a page makes, as often
as it makes them. Rounds with and without alternate, since the machine's speed drifts.
"""

import multiprocessing
import os
import time
from statistics import mean, median, quantiles
from threading import Thread

from .live import Shard
from .service import action

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
BACKLOG, ROUNDS, SECONDS = (1000, 1, 1) if QUICK else (1_000_000, 10, 4)
BATCH = min(BACKLOG, 10_000)
# Each request with the seconds between its answer and the next.
PAGES = [
    [("clusters?limit=24", 1), ("workers?limit=15", 1)],
    [("clusters/east", 1), ("clusters/east/nodes?by=rack&limit=3000", 1), ("clusters?limit=24", 30)],
    [("queues?limit=50", 1)],
    [("queues/default", 1)],
    [("actions?state=pending&queue=default&order=oldest&limit=50", 1)],
    [("actions?search=bulk-5&limit=50", 1)],
    [(f"actions/bulk-{BACKLOG - 1}", 1)],
    [("actions/busy", 1), ("actions/busy/log?attempt=1&offset=0&tail=200000", 1)],
    [("runs?limit=50", 1)],
    [("tenants?limit=1000", 2), ("queues?brief=true&limit=1000", 2), ("gpu-hours?days=30", 10)],
]


def view(url, token, are_open, answers):
    import httpx

    def ask(number, route, seconds):
        with httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
        ) as http:
            while True:
                if not are_open.is_set():
                    are_open.wait()
                    time.sleep(number / len(PAGES))  # they were not opened in one instant
                answers.put(http.get(f"/v1/{route}").raise_for_status().elapsed.total_seconds())
                time.sleep(seconds)

    for number, requests in enumerate(PAGES):
        for request in requests:
            Thread(target=ask, args=(number, *request)).start()


def delays_ms(client, receipts):
    delays, until = [], time.perf_counter() + SECONDS
    while (began := time.perf_counter()) < until:
        id = client.submit(demand={"cpu": 1}, queue="small", command=["true"])
        delays.append((receipts.get(timeout=60) - began) * 1000)
        client.wait(id)
    return delays


class Console:
    params = ["median", "mean", "99th percentile"]
    timeout = 900

    def setup_cache(self):
        fork = multiprocessing.get_context("fork")
        are_open, answers = fork.Event(), fork.Queue()
        with Shard("sqlite") as shard:
            shard.serve()
            viewers = fork.Process(target=view, args=(shard.url, shard.token, are_open, answers))
            viewers.start()
            shard.callback(viewers.kill)
            receipts, client = shard.worker(), shard.client()
            queues = [{"name": "default", "tenant": "all"}, {"name": "small", "priority": "high"}]
            client.apply({"tenants": [{"name": "all"}], "queues": queues})
            client.submit("busy", {"gpu": 8}, command=["hold"])
            receipts.get(timeout=60)
            for first in range(0, BACKLOG, BATCH):
                client.submit_many(action(f"bulk-{n}", n) for n in range(first, first + BATCH))
            are_open.set()
            seconds = [answers.get(timeout=60)]
            delays = {False: [], True: []}
            for _ in range(ROUNDS):
                for is_open in (False, True):
                    are_open.set() if is_open else are_open.clear()
                    time.sleep(0 if QUICK else 1)
                    delays[is_open] += delays_ms(client, receipts)
            while not answers.empty():
                seconds.append(answers.get())
        figures = (median, mean, lambda values: quantiles(values, n=100)[-1])
        return {
            name: (figure(delays[False]), figure(delays[True]), figure(seconds * 2) * 1000)
            for name, figure in zip(self.params, figures, strict=True)
        }

    def track_alone_ms(self, figures, name):
        return figures[name][0]

    def track_ratio(self, figures, name):
        return figures[name][1] / figures[name][0]

    def track_page_request_ms(self, figures, name):
        return figures[name][2]

    track_alone_ms.unit = track_page_request_ms.unit = "ms"
    track_ratio.unit = "ratio"
