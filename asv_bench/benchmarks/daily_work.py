"""Large arrays beside other work, and warm environments, on a real server."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from .live import Shard
from .service import QUICK, STORES

ARRAY, WARM_SAMPLES, LOAD_SECONDS = (1000, 3, 0.1) if QUICK else (100_000, 200, 5)


def beside(work, client, receipts):
    """Return the seconds that `work` takes, and the longest time meanwhile from a submit to its worker."""

    def timed():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    delays = []
    with ThreadPoolExecutor(1) as pool:
        seconds = pool.submit(timed)
        while not (delays and seconds.done()):
            began = time.perf_counter()
            client.submit(demand={"cpu": 1}, queue="small", command=["true"])
            delays.append(receipts.get(timeout=60) - began)
            time.sleep(0.02)
    return seconds.result(), max(delays) * 1000


def measure_array(store):
    with Shard(store) as shard:
        shard.serve()
        client, other, receipts = shard.client(), shard.client(), shard.worker()
        client.create_queue({"name": "small"})
        # The array waits for this one's GPUs.
        client.submit(demand={"gpu": 8}, command=["hold"]), receipts.get(timeout=60)
        command = ["python", "train.py"]
        submit = beside(
            lambda: client.submit_array(f"1-{ARRAY}", "sweep", {"gpu": 1}, command=command), other, receipts
        )
        cancel = beside(lambda: client.cancel_many(run="sweep"), other, receipts)
        assert client.get("runs", "sweep")["states"] == {"cancelled": ARRAY}
    return {"submit": submit, "cancel": cancel}


class Arrays:
    """An array of 100,000 is submitted and cancelled, while another client submits to another queue."""

    params, param_names, timeout = (STORES, ["submit", "cancel"]), ["store", "step"], 600

    def setup_cache(self):
        return {store: measure_array(store) for store in STORES}

    def track_seconds(self, figures, store, step):
        return figures[store][step][0]

    def track_longest_delay_of_other_work_ms(self, figures, store, step):
        return figures[store][step][1]


def warm_start_ms(store):
    with Shard(store) as shard:
        shard.serve(), shard.process_worker()
        client, delays = shard.client(), []
        load = ["sh", "-c", f"sleep {LOAD_SECONDS}; touch loaded; exec sleep 3600"]
        client.create_environment("model", {"cpu": 1}, command=load, idle_ttl="1h")
        ask = ["sh", "-c", "until [ -e loaded ]; do sleep 0.01; done; date +%s.%N"]
        for _ in range(1 + WARM_SAMPLES):
            began = time.time()
            id = client.wait(client.submit(environment="model", command=ask))["id"]
            delays.append((float(next(client.logs(id)).text) - began) * 1000)
    cold, *warm = delays
    return {"cold": cold, "median": median(warm), "longest": max(warm)}


class WarmStart:
    """From `Client.submit` until the action's process has found a replica whose command takes 5 s to load."""

    params, param_names, timeout = (STORES, ["cold", "median", "longest"]), ["store", "start"], 600

    def setup_cache(self):
        return {store: warm_start_ms(store) for store in STORES}

    def track_ms(self, figures, store, start):
        return figures[store][start]
