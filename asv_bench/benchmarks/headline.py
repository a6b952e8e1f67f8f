"""One tick that places 1,000 actions from 100 capped queues on 3 clusters with 30 workers."""

import random
from functools import cache

from vecsched import Cluster, Demand, NodeGroup, Queue, Resources, Scheduler

from .traffic import OneTickASample, Traffic

ACTIONS = 1000
QUEUES = 100
WORKERS_PER_CLUSTER = 10

H100 = NodeGroup("h100", 128, Resources(cpu=112, memory="2Ti", gpu="H100:8"))
A100 = NodeGroup("a100", 128, Resources(cpu=96, memory="1Ti", gpu="A100:8"))
PLAIN = NodeGroup("plain", 512, Resources(cpu=48, memory="192Gi"))
CLUSTERS = [
    Cluster("east", [H100, PLAIN]),
    Cluster("west", [A100, PLAIN]),
    Cluster("north", [H100, A100, PLAIN]),
]


def demands():
    """Mostly CPU tasks, with single-pod GPU jobs and some gangs."""
    tasks = [
        Demand.pods(1, cpu=cpu, memory=f"{gib}Gi") for cpu in range(1, 9) for gib in (1, 2, 4, 8, 16, 32)
    ]
    on_gpus = [
        Demand.pods(pods, cpu=cpu, memory="48Gi", gpu=gpu)
        for pods in (1, 4)
        for cpu in (4, 12)
        for gpu in (1, 2, "H100:2", "A100:1")
    ]
    return tasks + on_gpus


@cache
def traffic():
    # Every cap is checked for every action, and is high enough that none has to wait.
    caps = {"max_resources": Resources(cpu=2000, memory="16Ti", gpu=256), "action_concurrency": 100}
    queues = [Queue(f"team-{n}", priority=25 * (1 + n % 4), **caps) for n in range(QUEUES)]
    scheduler = Scheduler(CLUSTERS, queues, use_workers=True)
    for cluster in CLUSTERS:
        for n in range(WORKERS_PER_CLUSTER):
            scheduler.connect_worker(f"{cluster.name}-{n}", cluster.name, ACTIONS)
    chosen = random.Random(0).choices(demands(), k=ACTIONS)
    return Traffic(scheduler, [(demand, queues[n % QUEUES].name) for n, demand in enumerate(chosen)])


class Headline(OneTickASample):
    def setup(self):
        self.traffic = traffic()
        self.traffic.submit()

    def time_tick(self):
        self.traffic.tick()
