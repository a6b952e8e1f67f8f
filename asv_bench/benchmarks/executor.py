"""What `Executor` adds to a call that does nothing, beside the bare pool, with many calls queued."""

import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from statistics import median

from vecsched import Cluster, Demand, Executor, Scheduler

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
CALLS = {"threads": 200 if QUICK else 20_000, "processes": 200 if QUICK else 3_000}
REPEATS = 1 if QUICK else 5
POOLS = {"threads": ThreadPoolExecutor, "processes": ProcessPoolExecutor}
# CPU time is that of the submitting process, in all its threads.
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def nothing():
    pass


def microseconds_a_call(pool, calls, clock):
    began = clock()
    for future in [pool.submit(nothing) for _ in range(calls)]:
        future.result()
    return (clock() - began) / calls * 1e6


class Overhead:
    """All the calls are submitted at once, and the scheduler admits eight at a time to four workers."""

    params = (list(POOLS), list(CLOCKS))
    param_names = ["pool", "clock"]
    unit = "microseconds"
    timeout = 300

    def setup(self, pool, clock):
        self.pool = POOLS[pool](4)
        microseconds_a_call(self.pool, 100, CLOCKS[clock])

    def teardown(self, pool, clock):
        self.pool.shutdown()

    def track_bare(self, pool, clock):
        return median(self.bare(pool, clock) for _ in range(REPEATS))

    def track_added(self, pool, clock):
        return median(self.scheduled(pool, clock) - self.bare(pool, clock) for _ in range(REPEATS))

    def bare(self, pool, clock):
        return microseconds_a_call(self.pool, CALLS[pool], CLOCKS[clock])

    def scheduled(self, pool, clock):
        with Executor(Scheduler([Cluster("box", capacity={"gpu": 8})]), self.pool) as executor:
            return microseconds_a_call(executor.options(Demand.pods(1, gpu=1)), CALLS[pool], CLOCKS[clock])
