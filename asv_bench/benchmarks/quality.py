"""How well it schedules real work. These figures do not depend on the machine."""

import csv
import gzip
import itertools
import os
import random
from statistics import mean

import attrs
import numpy as np

from vecsched import Cluster, Demand, NodeGroup, Queue, Resources, Scheduler, kernels, load_fleet
from vecsched.sim import read_trace, simulate

from .shared import shared

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
SHUFFLES = 1 if QUICK else 5
LOGS = ["KTH-SP2"] if QUICK else ["KTH-SP2", "CTC-SP2", "SDSC-BLUE"]


def rows_of(name):
    with gzip.open(shared(f"raw/{name}.csv.gz"), "rt") as file:
        return list(csv.DictReader(file))


def resources_of(row, gpus, models):
    gpu = f"{models}:{gpus}" if models and gpus else gpus
    return Resources(cpu=f"{row['cpu_milli']}m", memory=f"{row['memory_mib']}Mi", gpu=gpu)


class Packing:
    """Alibaba's pods, shuffled and repeated to 130% of its nodes' GPUs. The mean of five shuffles."""

    params = ["best_fit", "pack", "spread", "least_fragmentation"]
    param_names = ["scorer"]
    unit = "share of GPUs"

    def setup(self, scorer):
        self.nodes = [
            NodeGroup(row["sn"], 1, resources_of(row, int(row["gpu"]), row["model"]))
            for row in rows_of("openb_node_list_all_node")
        ]
        self.pods = [
            Demand.pods(
                1, cpu=f"{row['cpu_milli']}m", memory=f"{row['memory_mib']}Mi", gpu=int(row["num_gpu"])
            )
            for row in rows_of("openb_pod_list_default")
        ]

    def track_allocated(self, scorer):
        return mean(self.allocated(getattr(kernels, scorer, None), seed) for seed in range(SHUFFLES))

    def allocated(self, scorer, seed):
        queue = Queue("default", policy="greedy_capacity")
        scheduler = Scheduler([Cluster("openb", self.nodes, placement="nodes")], [queue], node_scorer=scorer)
        gpus, asked = sum(group.resources.gpus for group in self.nodes), 0
        for id, pod in enumerate(itertools.cycle(random.Random(seed).sample(self.pods, len(self.pods)))):
            if (asked := asked + pod.total.gpus) > 1.3 * gpus:
                break
            scheduler.submit(str(id), pod)
        scheduler.tick()
        return scheduler.usage(cluster="openb").resources.gpus / gpus


class Sharing:
    """Ten teams of the ITP log, each with a tenth of the fleet. Jobs save their work every 30 minutes."""

    params = ["past_use"] if QUICK else ["strict_quotas", "borrowing", "reclaim", "past_use"]
    param_names = ["rule"]

    def setup(self, rule):
        trace, fleet = read_trace(shared("gpu/itp.csv.gz")), load_fleet(shared("gpu/itp.fleet.yaml"))
        gpus = sum(
            group.count * group.resources.gpus for cluster in fleet.clusters for group in cluster.nodes
        )
        share = {"gpu": gpus // len(trace.queues)}
        quota = share if rule == "strict_quotas" else None
        queues = [
            Queue(
                team,
                guaranteed=share,
                max_resources=quota,
                preempt=rule in ("reclaim", "past_use"),
                half_life="7d" if rule == "past_use" else None,
            )
            for team in trace.queues
        ]
        self.result = simulate(trace, attrs.evolve(fleet, queues=queues), preemptible=True, checkpoint="30m")

    def waits(self):
        columns = self.result.columns
        return {
            team: np.nanmean(columns["wait"][columns["queue"] == team])
            for team in sorted(set(columns["queue"]))
        }

    def track_utilization(self, rule):
        return self.result.utilization

    def track_median_teams_wait(self, rule):
        return float(np.median(list(self.waits().values())))

    track_utilization.unit, track_median_teams_wait.unit = "share of GPUs", "seconds"


class Backfill:
    params = [LOGS, ["easy_backfill", "predictive_backfill"]]
    param_names = ["log", "policy"]
    unit = "slowdown"

    def setup(self, log, policy):
        self.path = shared(f"swf/{log}.swf.gz")

    def track_mean_bounded_slowdown(self, log, policy):
        return simulate(self.path, policy=policy).mean_bounded_slowdown


class Order:
    """Shortest first, beside EASY. A wide job needs a quarter of the machine or more."""

    params = [LOGS, ["easy_backfill/oldest", "predictive_backfill/shortest"]]
    param_names = ["log", "rule"]

    def setup(self, log, rule):
        trace, (policy, order) = read_trace(shared(f"swf/{log}.swf.gz")), rule.split("/")
        pods = np.array([demand.pod_count for demand in trace.demands])[trace.demand]
        self.is_wide = 4 * 1000 * pods >= trace.clusters[0].capacity.cpu_milli
        self.result = simulate(trace, policy=policy, order=order)

    def track_mean_bounded_slowdown(self, log, rule):
        return self.result.mean_bounded_slowdown

    def track_wide_jobs_mean_wait(self, log, rule):
        return float(np.nanmean(self.result.columns["wait"][self.is_wide]))

    def track_longest_wait(self, log, rule):
        return self.result.max_wait

    track_mean_bounded_slowdown.unit = "slowdown"
    track_wide_jobs_mean_wait.unit = track_longest_wait.unit = "seconds"
