"""A leader is killed and a standby takes over, on PostgreSQL and at the default heartbeat."""

import time
from pathlib import Path

import httpx

from .live import Shard
from .service import BACKLOG, BATCH, QUICK, STORES, action


def lag_of(url):
    return httpx.get(f"{url}/healthz", trust_env=False).json()["lag"]


def wait_until_current(url):
    """Return once a standby holds all that was committed before this call."""
    began = time.perf_counter()
    while (waited := time.perf_counter() - began) <= (lag_of(url) or waited):
        time.sleep(0.05)


def resident_mib(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def wait_for_state(client, id, state):
    while (status := client.status(id))["state"] != state:
        time.sleep(0.02)
    return status


def take_over_backlog():
    figures = {"lag": 0}
    with Shard("postgres") as shard:
        leader, leader_url = shard.serve(), shard.url
        standby, standby_url = shard.serve("standby_ready"), shard.url
        shard.url = f"{leader_url},{standby_url}"
        client = shard.client()
        shard.process_worker("--cpu", "64", "--gpu", "8")
        client.create_queue({"name": "small"})
        # All that follows waits for this one's GPUs.
        wait_for_state(client, client.submit("running", {"gpu": 8}, command=["sleep", "3600"]), "running")
        for first in range(0, BACKLOG, BATCH):
            client.submit_many(action(f"bulk-{number}", number) for number in range(first, first + BATCH))
            figures["lag"] = max(figures["lag"], lag_of(standby_url))
        wait_until_current(standby_url)
        figures["standby"], figures["leader"] = resident_mib(standby), resident_mib(leader)

        leader.kill()
        killed_at = time.time()
        id = client.submit(queue="small", demand={"cpu": 1}, command=["true"])
        figures["commit"] = time.time() - killed_at
        figures["placement"] = client.wait(id)["attempts"][0]["placed_at"] - killed_at
        running = client.status("running")
        assert (running["state"], running["attempt"]) == ("running", 1)
        assert client.get("queues", "default")["pending"] == BACKLOG

        began = time.perf_counter()
        shard.url = leader_url
        shard.serve("standby_ready")
        figures["load"] = time.perf_counter() - began
    return figures


class Failover:
    """From killing the leader to the standby's first commit, on an empty database: the worst of five."""

    timeout, unit = 600, "seconds"

    def setup(self):
        if "postgres" not in STORES:
            raise NotImplementedError("VECSCHED_BENCH_DB is not set")

    def track_takeover(self):
        times = []
        with Shard("postgres") as shard:
            leader = shard.serve()
            for turn in range(1 if QUICK else 5):
                urls, standby = [shard.url], shard.serve("standing_by")
                client = shard.client([*urls, shard.url])
                time.sleep(1 + turn / 5)
                leader.kill()
                began = time.perf_counter()
                client.submit(command=["true"])
                times.append(time.perf_counter() - began)
                leader = standby
        return max(times)


class FailoverWithBacklog:
    """A standby follows while a million are submitted in bulk, and takes over while a job runs."""

    timeout = 1800

    def setup_cache(self):
        return take_over_backlog() if "postgres" in STORES else {}

    def setup(self, figures):
        if not figures:
            raise NotImplementedError("VECSCHED_BENCH_DB is not set")

    def track_seconds_to_first_commit(self, figures):
        return figures["commit"]

    def track_seconds_to_first_placement(self, figures):
        return figures["placement"]

    def track_longest_lag_seconds(self, figures):
        return figures["lag"]

    def track_standby_mib(self, figures):
        return figures["standby"]

    def track_leader_mib(self, figures):
        return figures["leader"]

    def track_new_standby_seconds(self, figures):
        return figures["load"]
