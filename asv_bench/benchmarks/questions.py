"""What one question costs the thread that schedules, and what blocked gangs cost other work."""

import time
from statistics import median

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Scheduler
from vecsched._internal import explain_within, waiting_by_reason, why_not

from .hard_ticks import QUICK
from .scaling import expect, new_ids

GANG = Demand(PodSet(16, {"gpu": 8}, within="rack"))
SMALL = Demand.pods(1, cpu=1)
ROUNDS = 1 if QUICK else 9


def cpu_ms(call):
    began = time.thread_time()
    call()
    return 1000 * (time.thread_time() - began)


class Questions:
    """900 rack gangs wait under `easy_backfill`, on nodes of 8 GPUs that are full of one-GPU actions."""

    params = [512] if QUICK else [512, 2496]
    param_names = ["nodes"]
    unit = "ms"

    def setup(self, nodes):
        racks = [NodeGroup(f"rack-{n}", 16, {"gpu": 8}, labels={"rack": str(n)}) for n in range(nodes // 16)]
        clusters = [Cluster("big", racks, placement="nodes"), Cluster("lab", capacity={"cpu": 1000})]
        queues = [Queue("gangs", clusters=["big"], policy="easy_backfill"), Queue("lab", clusters=["lab"])]
        self.now, gpus = 0.0, 8 * nodes
        self.scheduler = scheduler = Scheduler(clusters, queues, clock=lambda: self.now)
        limits = [3600 + i * 7919 % gpus for i in range(gpus)]
        scheduler.submit_many(new_ids(gpus), Demand.pods(1, gpu=1), queue="gangs", max_runtime=limits)
        expect(scheduler, gpus)
        self.gangs = new_ids(900)
        scheduler.submit_many(self.gangs, GANG, queue="gangs", max_runtime=range(3600, 4500))
        expect(scheduler, 0)

    def small_arrival_ms(self):
        self.now += 2  # so that no earlier estimate is used again
        self.scheduler.submit_many(new_ids(1), SMALL, queue="lab")
        return cpu_ms(lambda: expect(self.scheduler, 1))

    def first_after_a_change_ms(self, question):
        self.small_arrival_ms()
        return cpu_ms(question)

    def track_costliest_question(self, nodes):
        scheduler = self.scheduler
        questions = [
            lambda: explain_within(scheduler, self.gangs[-1], lambda queue: True),
            lambda: why_not(scheduler, GANG, queue="gangs", max_runtime=3600),
            lambda: waiting_by_reason(scheduler, "gangs", 1000),
        ]
        return max(median(self.first_after_a_change_ms(each) for _ in range(ROUNDS)) for each in questions)

    def track_tick_for_another_cluster(self, nodes):
        return median(self.small_arrival_ms() for _ in range(ROUNDS))
