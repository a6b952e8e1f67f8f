"""Memory while actions pass through. Nothing may be kept for a run, a task or a demand that has gone."""

import mmap
import os

from vecsched import Cluster, Demand, Queue, Scheduler, Tenant

from .backlog import STATM, resident_pages

QUICK = os.environ.get("VECSCHED_QUICK") == "1"
BATCH = 1000
# Enough to fill what is bounded: the ended actions that are remembered, runtime history and the caches.
WARM_UP = BATCH if QUICK else 300_000


class Churn:
    """Growth in resident memory over `count` actions, each with a run, a task and a demand of its own.

    For a longer run, set VECSCHED_CHURN to the count: the figure should not grow with it.
    """

    params = [int(os.environ.get("VECSCHED_CHURN", 10_000 if QUICK else 500_000))]
    param_names = ["count"]
    unit = "bytes"
    timeout = 3600

    def setup(self, count):
        if not STATM.exists():
            raise NotImplementedError("resident memory is read from Linux's /proc")
        self.now = 0.0
        self.scheduler = Scheduler(
            [Cluster("east", capacity={"cpu": BATCH, "memory": "1Pi"})],
            [Queue("batch", policy="predictive_backfill", per_run_concurrency=1, tenant="lab")],
            [Tenant("lab", max_runs=BATCH)],
            clock=lambda: self.now,
        )
        self.pass_through(0, WARM_UP)

    def track_resident_growth(self, count):
        before = resident_pages()
        self.pass_through(WARM_UP, WARM_UP + count)
        return (resident_pages() - before) * mmap.PAGESIZE

    def pass_through(self, first, end):
        for start in range(first, end, BATCH):
            serials = range(start, min(start + BATCH, end))
            for n in serials:
                demand = Demand.pods(1, cpu=1, memory=2**20 + n)
                self.scheduler.submit(
                    f"action-{n}", demand, queue="batch", run=f"run-{n}", task=f"task-{n}", max_runtime=60
                )
            placed = self.scheduler.tick().placed
            if len(placed) != len(serials):
                raise RuntimeError(f"the tick placed {len(placed)} actions, not {len(serials)}")
            self.now += 10
            self.scheduler.finish_many(placed.columns()["action"])
