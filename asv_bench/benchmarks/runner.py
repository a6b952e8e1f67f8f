"""How long an idle runner takes from the call of `submit` to the start of the dispatch handler."""

import asyncio
import time
from queue import SimpleQueue
from statistics import median

from vecsched import AsyncRunner, Cluster, Demand, Runner, Scheduler

SAMPLES = 1000
# Long enough for every thread to be asleep again.
IDLE_S = 0.002
DEMAND = Demand.pods(1, gpu=1)


def scheduler():
    return Scheduler([Cluster("east", capacity={"gpu": 8})])


def track_submit_to_handler():
    arrivals, delays = SimpleQueue(), []
    with Runner(scheduler(), dispatch=lambda _: arrivals.put(time.perf_counter())) as runner:
        for id in map(str, range(SAMPLES)):
            time.sleep(IDLE_S)
            began = time.perf_counter()
            runner.submit(id, DEMAND)
            delays.append(arrivals.get(timeout=10) - began)
            runner.finish(id)
    return median(delays) * 1000


def track_submit_to_async_handler():
    async def measure():
        arrivals, delays = asyncio.Queue(), []
        async with AsyncRunner(scheduler(), dispatch=lambda _: arrivals.put(time.perf_counter())) as runner:
            for id in map(str, range(SAMPLES)):
                await asyncio.sleep(IDLE_S)
                began = time.perf_counter()
                await runner.submit(id, DEMAND)
                delays.append(await arrivals.get() - began)
                await runner.finish(id)
        return median(delays) * 1000

    return asyncio.run(measure())


track_submit_to_handler.unit = track_submit_to_async_handler.unit = "ms"
