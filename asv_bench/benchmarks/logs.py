"""Jobs that write a great deal, on a real server and a real worker."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from .live import Shard
from .service import QUICK, STORES

ACTIONS, BYTES, ROUNDS = (8, 100_000, 1) if QUICK else (8, 8_000_000, 5)
# The file's time of change is when the command exited.
SCRIPT = f'yes | head -c {BYTES}; : > "$VECSCHED_ACTION"'


def flood(shard, client, name):
    """Return the longest time from an exit to its GPU being free, and the rate of the upload."""
    ids, began = [f"{name}-{index}" for index in range(ACTIONS)], time.perf_counter()
    fields = {"demand": {"gpu": 1}, "command": ["sh", "-c", SCRIPT], "cwd": str(shard.folder)}
    client.submit_many({"id": id, "clusters": ["loud"], **fields} for id in ids)
    delays = [client.wait(id)["ended_at"] - (shard.folder / id).stat().st_mtime for id in ids]
    for id in ids:
        query = {"offset": BYTES, "wait": 5}
        while not client._call("GET", f"/actions/{id}/log", query=query)["ended"]:
            pass
    return max(delays) * 1000, ACTIONS * BYTES / 1e6 / (time.perf_counter() - began)


def measure(store):
    with Shard(store) as shard, ThreadPoolExecutor(1) as pool:
        shard.serve(), shard.process_worker("--cluster", "loud", "--name", "loud", "--cpu", "8", "--gpu", "8")
        client, other, receipts, delays = shard.client(), shard.client(), shard.worker(), []
        while len(list(client.items("workers"))) < 2:
            time.sleep(0.02)
        rounds = pool.submit(lambda: [flood(shard, client, number) for number in range(ROUNDS)])
        while not (delays and rounds.done()):
            began = time.perf_counter()
            other.submit(clusters=["east"], command=["true"])
            delays.append((receipts.get(timeout=60) - began) * 1000)
            time.sleep(0.02)
        freed, rates = zip(*rounds.result(), strict=True)
        assert sum(len(piece.text) for piece in client.logs("0-0")) == BYTES
    return {"freed": median(freed), "rate": median(rates), "delay": sorted(delays)[len(delays) * 99 // 100]}


class Flood:
    """Eight actions each write 8 MB at once, while another client's actions go to another worker."""

    params, param_names, timeout = STORES, ["store"], 600

    def setup_cache(self):
        return {store: measure(store) for store in STORES}

    def track_exit_to_freed_gpu_ms(self, figures, store):
        return figures[store]["freed"]

    def track_upload_mb_a_second(self, figures, store):
        return figures[store]["rate"]

    def track_submit_to_worker_p99_ms(self, figures, store):
        return figures[store]["delay"]
