"""What waiting work costs: a tick's time should not grow with it, and each action should be small."""

import mmap
import os
from functools import cache
from pathlib import Path

from vecsched import Cluster, Demand, NodeGroup, Queue, Resources, Scheduler

from .traffic import OneTickASample, Traffic

DEEP = 1_000_000
# The quick run builds the deep backlog once, for `Memory`, and not again for each policy.
BACKLOGS = [2000, 20_000 if os.environ.get("VECSCHED_QUICK") else DEEP]
STATM = Path("/proc/self/statm")


def jammed(policy):
    """A scheduler whose `training` queue holds 12 of 16 GPUs, and has a head that needs them all."""
    cluster = Cluster("east", [NodeGroup("gpu", 2, Resources(cpu=96, gpu=8))])
    queues = [Queue("serving", priority="high"), Queue("training", policy=policy)]
    scheduler = Scheduler([cluster], queues, clock=lambda: 0.0)
    scheduler.submit("running", Demand.pods(2, gpu=6), queue="training", max_runtime=3600)
    scheduler.submit("head", Demand.pods(2, gpu=8), queue="training", max_runtime=3600)
    scheduler.tick()
    return scheduler


def pile_up(scheduler, ids, gpus):
    shapes = [Demand.pods(1, cpu=cpu, gpu=gpus) for cpu in (2, 4, 8, 12, 16, 24)]
    for n, id in enumerate(ids):
        scheduler.submit(id, shapes[n % len(shapes)], queue="training", max_runtime=86_400)


@cache
def traffic(policy, waiting):
    scheduler = jammed(policy)
    # Only the policy holds the backlog back. Greedy never would, so there it is too big for the free GPUs.
    pile_up(scheduler, (f"waiting-{n}" for n in range(waiting)), gpus=6 if policy == "greedy_capacity" else 2)
    return Traffic(scheduler, [(Demand.pods(1, cpu=2), "serving")] * 5)


class BesideBacklog(OneTickASample):
    """A tick that places five actions while another queue cannot move."""

    params = [["strict_fifo", "greedy_capacity", "easy_backfill", "predictive_backfill"], BACKLOGS]
    param_names = ["policy", "waiting"]

    def setup(self, policy, waiting):
        self.traffic = traffic(policy, waiting)
        self.traffic.submit()

    def time_tick(self, policy, waiting):
        self.traffic.tick()


class Memory:
    """Growth in resident memory for each waiting action, not counting the caller's id strings."""

    unit = "bytes"

    def setup(self):
        if not STATM.exists():
            raise NotImplementedError("resident memory is read from Linux's /proc")

    def track_bytes_per_waiting_action(self):
        scheduler = jammed("strict_fifo")
        ids = [f"waiting-{n}" for n in range(DEEP)]
        before = resident_pages()
        pile_up(scheduler, ids, gpus=2)
        scheduler.tick()
        return (resident_pages() - before) * mmap.PAGESIZE / DEEP


def resident_pages():
    _size, resident, *_ = STATM.read_text().split()
    return int(resident)
