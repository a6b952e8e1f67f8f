"""A synthetic fleet with racks and team guarantees, and an endless stream of jobs that keeps it busy.

Each job is a run of a recurring task, so that runtimes can be predicted. GPU jobs and CPU jobs arrive as two
Poisson streams, each at the rate that asks for `LOAD` of its kind of node.
"""

import heapq
import math
import random
from collections import Counter
from functools import cache
from itertools import accumulate, count

import attrs

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue

MINUTE, HOUR = 60, 3600
LOAD = 0.95
GPUS_PER_NODE, CPUS_PER_NODE = 8, 64
# Nodes are bought in batches. A batch has one GPU model, and is either all tainted or not at all.
BATCH = 20
# The runtimes of one task are lognormal, with this standard deviation of their logarithm.
RUNTIME_SIGMA = 0.3

# Each maps (pods, GPUs or CPUs for each pod) to the number of tasks in a hundred that have that size.
GPU_SIZES = {(1, 1): 46, (1, 2): 16, (1, 4): 12, (1, 8): 13, (2, 8): 6, (4, 8): 4, (8, 8): 2, (16, 8): 1}
CPU_SIZES = {(1, 2): 25, (1, 8): 30, (1, 32): 15, (3, 16): 15, (6, 32): 11, (12, 64): 4}


@attrs.frozen
class Scenario:
    """The defaults are the base case: 500 GPU nodes, 2,000 CPU nodes and 50 queues."""

    scale: float = 1
    placement: str = "nodes"
    rack_size: int = 20
    models: tuple[str, ...] = ("H100", "A100")
    # A GPU task names one of these numbers of models, chosen at random. With 0 it takes any model.
    models_named: tuple[int, ...] = (0, 0, 1)
    # Whether each gang task has a number of workers and an amount of memory of its own.
    distinct_gangs: bool = False
    # A gang keeps its "workers" in one rack, or its "whole_demand", or is "spread" with two workers a rack.
    topology: str = "workers"
    # Whether every fourth batch of nodes has a taint, which half of the tasks tolerate.
    taints: bool = False
    max_runtimes: bool = True
    # A queue's `max_resources`, as a multiple of an equal share of the fleet.
    cap: float | None = None
    lend: str = "any"

    @property
    def gpu_nodes(self):
        return round(500 * self.scale)

    @property
    def cpu_nodes(self):
        return round(2000 * self.scale)

    @property
    def gpus(self):
        return GPUS_PER_NODE * self.gpu_nodes

    @property
    def cpus(self):
        return CPUS_PER_NODE * self.cpu_nodes

    @property
    def teams(self):
        return round(50 * self.scale)


@attrs.frozen
class Task:
    name: str
    queue: str
    demand: Demand
    mean_seconds: float
    preemptible: bool


@attrs.define
class Job:
    id: str
    task: Task
    submitted: float
    seconds_left: float
    max_runtime: float | None
    first_started: float | None = None
    last_started: float | None = None


def model_of(scenario, node):
    return scenario.models[node // BATCH * BATCH * len(scenario.models) // scenario.gpu_nodes]


@cache
def batch_models(scenario):
    """Return the GPU model of each batch. A small fleet may have fewer batches than there are models."""
    return [model_of(scenario, node) for node in range(0, scenario.gpu_nodes, BATCH)]


def cluster_of(scenario, name="east"):
    """Return a cluster with a node group for each kind of node in each rack."""
    groups = Counter()
    for pool, nodes in (("gpu", scenario.gpu_nodes), ("cpu", scenario.cpu_nodes)):
        for node in range(nodes):
            model = model_of(scenario, node) if pool == "gpu" else None
            tainted = scenario.taints and node // BATCH % 4 == 3
            groups[f"{pool}-rack-{node // scenario.rack_size}", model, tainted] += 1

    def group(number, rack, model, tainted):
        if model:
            resources = {"cpu": 112, "memory": "2Ti", "gpu": f"{model}:{GPUS_PER_NODE}"}
        else:
            resources = {"cpu": CPUS_PER_NODE, "memory": "512Gi"}
        size, taints = groups[rack, model, tainted], ["pool=spot"] if tainted else None
        return NodeGroup(f"group-{number}", size, resources, labels={"rack": rack}, taints=taints)

    return Cluster(name, [group(n, *key) for n, key in enumerate(groups)], placement=scenario.placement)


def queues_of(scenario):
    """Return queues that all preempt, and whose equal guarantees cover three quarters of the fleet."""

    def shares(multiple):
        part = multiple / scenario.teams
        return {"gpu": int(part * scenario.gpus), "cpu": int(part * scenario.cpus)}

    return [
        Queue(
            f"team-{n}",
            priority="high" if n % 7 == 6 else "medium",
            policy="predictive_backfill" if n % 2 else "easy_backfill",
            guaranteed=shares(0.75),
            max_resources=shares(scenario.cap) if scenario.cap else None,
            lend=scenario.lend,
            preempt=True,
        )
        for n in range(scenario.teams)
    ]


def gpu_demand(scenario, rng, pods, gpus, tolerates):
    # A model is named as often as it has nodes, or the rarer ones would be overloaded.
    models, named = batch_models(scenario), set()
    wanted = min(rng.choice(scenario.models_named), len(set(models)))
    while len(named) < wanted:
        named.add(rng.choice(models))
    gpu = f"{'|'.join(sorted(named))}:{gpus}" if named else gpus
    resources = {"cpu": 12 * gpus, "memory": f"{96 * gpus}Gi", "gpu": gpu}
    if pods == 1:
        return Demand(PodSet(1, resources, tolerates=tolerates))
    if scenario.distinct_gangs:
        pods = rng.randint(max(2, pods * 3 // 4), pods * 5 // 4)
        resources["memory"] = f"{rng.randrange(512, 1536)}Gi"
    # A gang that is larger than a rack could never start.
    pods = min(pods, scenario.rack_size)
    where = {
        "workers": {"within": "rack"},
        "whole_demand": {},
        "spread": {"spread_by": "rack", "spread_limit": 2},
    }[scenario.topology]
    return Demand(
        PodSet(1, {"cpu": 4, "memory": "16Gi"}, name="driver", tolerates=tolerates),
        PodSet(pods, resources, name="workers", tolerates=tolerates, **where),
        within="rack" if scenario.topology == "whole_demand" else None,
    )


def cpu_demand(scenario, rng, pods, cpus, tolerates):
    return Demand(PodSet(pods, {"cpu": cpus, "memory": f"{4 * cpus}Gi"}, tolerates=tolerates))


def tasks_of(scenario, seed, pool):
    """Return the recurring tasks of the "gpu" or the "cpu" nodes."""
    sizes, demand_of, hours = (GPU_SIZES, gpu_demand, 2) if pool == "gpu" else (CPU_SIZES, cpu_demand, 4)
    # Demands have a generator of their own, so that all scenarios share the same teams and runtimes.
    rng, demand_rng = random.Random(f"{seed} {pool} tasks"), random.Random(f"{seed} {pool} demands")
    # The busiest team submits four times as much as the quietest, so some teams borrow and others lend.
    activity = list(accumulate(4 ** (-n / scenario.teams) for n in range(scenario.teams)))
    tasks = []
    for pods, amount in list(Counter(sizes).elements()) * max(1, round(30 * scenario.scale)):
        (team,) = rng.choices(range(scenario.teams), cum_weights=activity)
        tolerates = ["pool"] if rng.random() < 0.5 and scenario.taints else None
        demand = demand_of(scenario, demand_rng, pods, amount, tolerates)
        seconds = min(hours * HOUR * rng.lognormvariate(0, 0.9), 24 * HOUR)
        tasks.append(Task(f"{pool}-{len(tasks)}", f"team-{team}", demand, seconds, rng.random() < 0.6))
    return tasks


def stream(scenario, seed, pool):
    """Yield the jobs of the "gpu" or the "cpu" nodes, in order of submission and without end."""
    rng, tasks, serial = random.Random(f"{seed} {pool} jobs"), tasks_of(scenario, seed, pool), count()
    offered = LOAD * (scenario.gpus if pool == "gpu" else scenario.cpus)

    def size(task):
        return task.demand.total.gpus if pool == "gpu" else task.demand.total.cpu_milli / 1000

    def job(task, submitted, part_left=1.0):
        seconds = part_left * task.mean_seconds * rng.lognormvariate(-(RUNTIME_SIGMA**2) / 2, RUNTIME_SIGMA)
        limit = 10 * MINUTE * math.ceil(seconds * rng.uniform(1.2, 2.5) / (10 * MINUTE))
        return Job(
            f"{pool}-job-{next(serial)}", task, submitted, seconds, limit if scenario.max_runtimes else None
        )

    # The fleet starts full. At any moment, a task is as likely to be running as its runs are long.
    lengths, used = list(accumulate(task.mean_seconds for task in tasks)), 0
    while used < offered:
        (task,) = rng.choices(tasks, cum_weights=lengths)
        used += size(task)
        yield job(task, 0.0, rng.uniform(0.01, 1))

    per_second, now = offered * len(tasks) / sum(size(task) * task.mean_seconds for task in tasks), 0.0
    while True:
        now += rng.expovariate(per_second)
        yield job(rng.choice(tasks), now)


def jobs_of(scenario, seed):
    streams = (stream(scenario, seed, pool) for pool in ("gpu", "cpu"))
    return heapq.merge(*streams, key=lambda job: job.submitted)
