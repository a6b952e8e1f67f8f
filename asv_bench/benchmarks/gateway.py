"""A gateway before two real servers: what it adds, what a lost shard costs the other, and many workers."""

import asyncio
import json
import os
import resource
import signal
import subprocess
import sys
import time
from statistics import median, quantiles

from . import service
from .live import Shard

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
SAMPLES = 5 if QUICK else 400
CALLS = ["submit", "status", "submit to worker"]


class Sharded(Shard):
    """A gateway, in the place of a `Shard`'s server. Shard `a` has queue `work` and cluster `east`."""

    def __init__(self):
        super().__init__("sqlite")
        self.shards, self.token = {name: self.enter_context(Shard("sqlite")) for name in "ab"}, None
        for shard in self.shards.values():
            shard.serve()
            self.token = shard.token = shard.client().create_token("root", "admin", secret=self.token)
        self.shards["a"].client().apply({"clusters": [{"name": "east"}], "queues": [{"name": "work"}]})
        command = [sys.executable, "-m", "vecsched", "gateway", "--port", "0"]
        command += [f"--shard={name}={shard.url}" for name, shard in self.shards.items()]
        with open(log := self.folder / "log", "w") as file:
            self.process = self.enter_context(subprocess.Popen(command, stderr=file))
        self.callback(self.process.kill)
        while '"serving"' not in (text := log.read_text()):
            assert self.process.poll() is None, text
            time.sleep(0.02)
        self.url = next(json.loads(line)["url"] for line in text.splitlines() if '"serving"' in line)


def sample(client, receipts):
    """Return the milliseconds of each of the `CALLS`, for one action."""
    began = time.perf_counter()
    id = client.submit(demand={"cpu": 1}, queue="work", command=["true"])
    submitted, received = time.perf_counter(), receipts.get(timeout=60)
    client.wait(id)
    asked = time.perf_counter()
    client.status(id)
    return [1000 * each for each in (submitted - began, time.perf_counter() - asked, received - began)]


def medians(samples):
    return dict(zip(CALLS, map(median, zip(*samples, strict=True)), strict=True))


class Gateway:
    """The median through a gateway, less the median without. Clients and workers take turns at each way."""

    params, param_names, timeout, unit = CALLS, ["call"], 600, "ms"

    def setup_cache(self):
        with Sharded() as sharded, Shard("sqlite") as alone:
            alone.serve()
            alone.client().create_queue({"name": "work"})
            ways = [(each.client(), each.worker()) for each in (sharded, alone)]
            through, direct = zip(*([sample(*way) for way in ways] for _ in range(SAMPLES)), strict=True)
        return medians(through), medians(direct)

    def track_added_ms(self, figures, call):
        return figures[0][call] - figures[1][call]

    def track_direct_ms(self, figures, call):
        return figures[1][call]


class LostShard:
    """Shard `a` through a gateway, from the moment that `b` is killed or paused."""

    params, param_names, timeout = ["killed", "paused"], ["fault"], 600

    def setup_cache(self):
        figures = {}
        for fault, number in ("killed", signal.SIGKILL), ("paused", signal.SIGSTOP):
            with Sharded() as sharded:
                way = sharded.client(), sharded.worker()
                before = [sample(*way) for _ in range(SAMPLES)]
                sharded.shards["b"].process.send_signal(number)
                after, longest = [], 0
                for _ in range(SAMPLES):
                    began = time.perf_counter()
                    after.append(sample(*way))
                    longest = max(longest, time.perf_counter() - began)
            figures[fault] = before, after, 1000 * longest
        return figures

    def track_submit_to_worker_after_to_before(self, figures, fault):
        before, after, _ = figures[fault]
        return medians(after)[CALLS[2]] / medians(before)[CALLS[2]]

    def track_status_after_to_before(self, figures, fault):
        before, after, _ = figures[fault]
        return medians(after)["status"] / medians(before)["status"]

    def track_submit_to_worker_p99_ms(self, figures, fault):
        return quantiles([each[2] for each in figures[fault][1]], n=100, method="inclusive")[-1]

    def track_slowest_action_ms(self, figures, fault):
        """From a submit until its end has been seen, and its status read."""
        return figures[fault][2]


class GatewayWorkers:
    """The share of one core that a gateway spends on simulated workers. None may turn suspect."""

    timeout, unit = 600, "%"

    def track_gateway_cpu(self):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * service.WORKERS + 256), most))
        with Sharded() as sharded:
            return asyncio.run(service.ManyWorkers()._measure(sharded, 0.2 if QUICK else 30))
