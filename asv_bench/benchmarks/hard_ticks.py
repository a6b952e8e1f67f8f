"""Single ticks that are costly on synthetic fleets: blocked rack gangs, all features at once, and lending."""

import os
import random
from statistics import mean, median

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Scheduler, Tenant

from .fleet_driver import timed_tick
from .scaling import expect, new_ids
from .synthetic_fleet import HOUR, MINUTE, Scenario, cluster_of

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
ENDS, ROUNDS = (2, 1) if QUICK else (200, 15)


def gpu_racks(nodes):
    racks = [
        NodeGroup(f"rack-{n}", 20, {"cpu": 112, "gpu": "H100:8"}, labels={"rack": str(n)})
        for n in range(nodes // 20)
    ]
    return Cluster("east", racks, placement="nodes")


def placing_ms(scheduler, placements):
    decisions, seconds = timed_tick(scheduler)
    if len(decisions.placed) != placements:
        raise RuntimeError(f"the tick placed {len(decisions.placed)} actions, not {placements}")
    return 1000 * seconds


class BlockedGangs:
    """A pod ends early on a full cluster. In each queue a rack gang waits, with single pods behind it."""

    params = ["100_gangs_500_nodes", "1_gang_10000_nodes"]
    param_names = ["case"]
    unit = "ms"
    timeout = 600

    def setup(self, case):
        gangs, nodes = (int(word) // (5 if QUICK else 1) or 1 for word in case.split("_")[::2])
        rng, share = random.Random(0), {"gpu": 8 * nodes // gangs}
        names = [f"team-{n}" for n in range(gangs)]
        queues = [Queue(name, policy="easy_backfill", guaranteed=share, preempt=True) for name in names]
        self.scheduler = scheduler = Scheduler([gpu_racks(nodes)], queues, clock=lambda: 0.0)

        def submit(number, demand, **options):
            limits = [rng.randrange(10 * MINUTE, 12 * HOUR) for _ in range(number)]
            teams = [names[n % gangs] for n in range(number)]
            scheduler.submit_many(ids := new_ids(number), demand, queue=teams, max_runtime=limits, **options)
            return ids

        running = submit(4 * nodes, Demand.pods(1, cpu=16, gpu=2), preemptible=True)
        expect(scheduler, len(running))
        submit(gangs, Demand(PodSet(5, {"cpu": 96, "gpu": 8}, within="rack")))
        for gpus in (8, 4, 2):
            submit(2 * gangs, Demand.pods(1, cpu=8 * gpus, gpu=gpus))
        expect(scheduler, 0)
        self.ending = rng.sample(running, ENDS)

    def track_mean_tick(self, case):
        ticks = []
        for action in self.ending:
            self.scheduler.finish(action)
            ticks.append(1000 * timed_tick(self.scheduler)[1])
        return mean(ticks)


class AllFeatures:
    """One tick places 1,000 rack gangs with tenants, caps, run limits, predictions and lending rules."""

    unit = "ms"
    timeout = 300

    def track_tick(self):
        tenants = [Tenant(f"division-{n}", max_resources={"gpu": 1000}) for n in range(5)]
        queues = [
            Queue(
                f"team-{n}",
                tenant=tenants[n % 5].name,
                policy="predictive_backfill",
                guaranteed={"gpu": 12},
                lend="preemptible",
                preempt=True,
                half_life="1d",
                max_resources={"gpu": 64},
                max_accelerators={"H100": 48},
                run_concurrency=8,
                per_run_concurrency=8,
            )
            for n in range(100)
        ]
        clusters = [cluster_of(Scenario(scale=0.4), name) for name in ("east", "west", "north")]
        now, ticks = 0.0, []
        scheduler = Scheduler(clusters, queues, tenants, clock=lambda: now)
        demands = [
            Demand(PodSet(2, {"cpu": 8, "memory": "32Gi", "gpu": gpu}, within="rack"))
            for gpu in (1, "H100:1", "A100|H100:1")
        ]
        # The first round is left out: it grows the tables and gives each task a history.
        for _ in range(1 + ROUNDS):
            ids, runs = new_ids(1000), new_ids(500)
            for n, id in enumerate(ids):
                scheduler.submit(
                    id,
                    demands[n % 3],
                    queue=queues[n % 100].name,
                    run=runs[n % 500],
                    task=f"task-{n % 30}",
                    max_runtime=2 * HOUR,
                    preemptible=n % 7 < 4,
                )
            ticks.append(placing_ms(scheduler, 1000))
            now += 10 * MINUTE
            scheduler.finish_many(ids)
        return median(ticks[1:])


class Lending:
    """5,000 pods that cannot be evicted fill a cluster, where 5,000 that can have borrowed a guarantee.

    Under `lend="none"` nothing may borrow it, so the cluster has as much again that stays idle.
    """

    params = [["any", "preemptible", "none"], ["cluster", "nodes"]]
    param_names = ["lend", "placement"]
    unit = "ms"
    timeout = 600

    def track_tick(self, lend, placement):
        return median(self.tick_ms(lend, placement) for _ in range(min(ROUNDS, 5)))

    def tick_ms(self, lend, placement):
        pods = 200 if QUICK else 5000
        nodes = NodeGroup("n", (3 if lend == "none" else 2) * pods // 8, {"gpu": 8})
        queues = [Queue("lender", guaranteed={"gpu": pods}, lend=lend), Queue("spot"), Queue("steady")]
        scheduler = Scheduler([Cluster("east", [nodes], placement=placement)], queues, clock=lambda: 0.0)
        pod = Demand.pods(1, gpu=1)
        scheduler.submit_many(new_ids(pods), pod, queue="spot", preemptible=True)
        expect(scheduler, pods)
        scheduler.submit_many(new_ids(pods), pod, queue="steady")
        return placing_ms(scheduler, pods)
