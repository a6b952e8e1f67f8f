"""Heads start, and start on time. These tests run the engine without the reference model."""

import random

import attrs
import pytest

from properties import values
from properties.promises import Audit, Clock
from properties.seeds import seeds
from vecsched import Demand, Scheduler

RUNTIMES = [10, 30, 50, 70, 110]
STEP = 10
USUAL_SEEDS = 50
SMALL = [Demand.pods(1, cpu=1), Demand.pods(1, cpu=1, gpu=1)]
NO_QUOTA = {"max_resources": None, "max_accelerators": None, "action_concurrency": None}


class Traffic:
    """A random fleet under a stream of work that ends. The head goes to the queue called `mine`."""

    def __init__(self, seed, *, limits, mine, others, nodes=False):
        self.pick = pick = random.Random(seed).choice
        self.limits = limits
        rich, use_workers = pick([False, True]), pick([False, False, True])
        names = values.CLUSTERS[: pick([1, 1, 2, 3])]
        common = {"depth": None, "on_infeasible": "fail"}
        queues = [values.queue(pick, "mine", names, priority=50, **common, **mine(pick))]
        queues += [values.queue(pick, n, names, **common, **others(pick)) for n in "pqr"[: pick(range(4))]]
        self.clock = Clock()
        clusters = [values.cluster(pick, name, rich, nodes) for name in names]
        self.engine = Scheduler(clusters, queues, clock=self.clock, use_workers=use_workers)
        self.audit = Audit(self.engine, use_workers, "enforce")
        for name in names if use_workers else ():
            worker = (f"{name}-worker", name, pick([2, 4, 8]))
            self.engine.connect_worker(*worker)
            self.audit.record("connect_worker", *worker)
        self.demands = [values.demand(pick, rich, nodes) for _ in range(3)]
        self.demands += [Demand.pods(pick([4, 8, 16]), cpu=1), Demand.pods(pick([4, 8]), gpu=1)]
        self.runtimes = {}
        self.ends = {}

    def submit(self, queue, demand):
        id, runtime = f"a{len(self.runtimes)}", self.pick(RUNTIMES)
        self.runtimes[id] = runtime
        limit = self.pick(self.limits)
        self.engine.submit(
            id,
            demand,
            queue=queue,
            # A run that never stops growing would never end, so each lasts a short while.
            run=self.pick([None, None, f"run{len(self.runtimes) // 8}"]),
            max_runtime=None if limit is None else runtime + limit,
        )

    def step(self):
        """Let time pass, end what is due, top up every queue and tick."""
        self.clock.now += STEP
        for id in [id for id, end in self.ends.items() if end <= self.clock.now]:
            self.engine.finish(id)
            del self.ends[id]
        for queue in self.engine.queues:
            # Each demand is topped up by itself, so that stuck large work does not dry up the small.
            waiting = [status.demand for status in self.engine.actions(queue=queue, state="pending")]
            for demand in [self.pick(self.demands), self.pick(self.demands), *SMALL, *SMALL]:
                if waiting.count(demand) < 2:
                    self.submit(queue, demand)
        decisions = self.engine.tick()
        self.audit.check(decisions)
        self.ends |= {p.action: self.clock.now + self.runtimes[p.action] for p in decisions.placed}

    def head(self):
        """Return the oldest pending action of `mine`, or None if ticks skip it."""
        pending = [status.action for status in self.engine.actions(queue="mine", state="pending")]
        oldest = min(pending, key=lambda id: int(id[1:]), default=None)
        if oldest and self.engine.explain(oldest).reason not in ("run_concurrency", "per_run_concurrency"):
            return oldest if self.engine.explain(oldest).reason != "no_cluster" else None
        return None

    def steps_until_placed(self, id, most):
        for steps in range(most):
            if self.engine.status(id).state != "pending":
                return steps
            self.step()
        return None


def starvation(seed, policy, hold_afters):
    """Follow three heads in turn, and describe the first that never starts."""
    traffic = Traffic(
        seed,
        limits=[[None], [0, 20], [None, 0, 20]][seed % 3],
        mine=lambda pick: {"policy": policy, "hold_after": pick(hold_afters)},
        others=lambda pick: {"priority": pick([50, 50, 1])},
        nodes=seed % 2,
    )
    for _ in range(3):
        for _ in range(4):
            traffic.step()
        head = traffic.head()
        if head and traffic.steps_until_placed(head, 300) is None:
            return f"seed {seed}: {head} starves: {traffic.engine.explain(head)}"
    return None


@pytest.mark.parametrize("policy", values.POLICIES)
def test_a_reserving_head_starts_under_endless_work_of_no_higher_priority(policy):
    for seed in seeds(USUAL_SEEDS):
        # A greedy head reserves only once it is overdue.
        assert starvation(seed, policy, [0, 40, 100]) is None


def test_the_same_traffic_starves_a_head_that_does_not_reserve():
    """Otherwise the test above would prove nothing."""
    assert any(starvation(seed, "greedy_capacity", [None]) for seed in range(USUAL_SEEDS))


def test_backfill_never_starts_a_head_later_than_its_first_estimate():
    estimated = 0
    for seed in seeds(60):
        traffic = Traffic(
            seed,
            limits=[0, 0, 10, 40],
            mine=lambda _: {"policy": "easy_backfill"},
            others=lambda _: {"priority": 1},
            nodes=seed % 2,
        )
        if len(traffic.engine.queues) > 1:
            # A head that is short of quota does not share its reservation, so other queues may delay it.
            traffic.engine.set_queue(attrs.evolve(traffic.engine.queues["mine"], **NO_QUOTA))
        for _ in range(6):
            traffic.step()
            if head := traffic.head():
                estimate = traffic.engine.explain(head).start_estimate
                assert estimate is not None, f"seed {seed}: {head} has no estimate, though all ends are known"
                traffic.steps_until_placed(head, 40)
                placed_at = traffic.engine.status(head).placed_at
                assert placed_at is not None and placed_at <= estimate, (
                    f"seed {seed}: {head} was to start by {estimate}, and started at {placed_at}"
                )
                estimated += 1
    assert estimated > 0


def test_evictions_stop_and_each_lets_a_head_start():
    evictions = 0
    for seed in seeds(200):
        pick = random.Random(seed).choice
        nodes, names = pick([False, True]), values.CLUSTERS[: pick([1, 2])]
        queues = [
            values.open_queue(pick, n, **values.sharing(pick, ["preemption", "guarantees"])) for n in "pqr"
        ]
        engine = Scheduler([values.cluster(pick, n, False, nodes) for n in names], queues, clock=Clock())
        for id in range(30):
            engine.submit(
                str(id), values.demand(pick, False, nodes), queue=pick("pqr"), preemptible=id % 5 > 0
            )
            decisions = engine.tick()
            for _ in range(40):
                if not decisions.stops:
                    break
                evictions += len(decisions.stops)
                pending = [status.action for status in engine.actions(state="pending")]
                heads = {id for id in pending if engine.explain(id).reason == "preempting"}
                engine.finish_many([stop.action for stop in decisions.stops], "stopped")
                decisions = engine.tick()
                assert heads, f"seed {seed}: evicted for nobody"
                assert heads <= {p.action for p in decisions.placed}, (
                    f"seed {seed}: evicted in vain for {heads}"
                )
            assert not decisions.stops, f"seed {seed}: evictions do not stop"
    assert evictions > 0
