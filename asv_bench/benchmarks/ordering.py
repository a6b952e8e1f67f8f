"""Orders, priorities and deferred actions at two sizes, on synthetic backlogs."""

import os
import random
from itertools import count
from time import thread_time

from vecsched import Cluster, Demand, Queue, Scheduler, register_order

from .scaling import expect

QUICK = bool(os.environ.get("VECSCHED_QUICK"))
SIZES = [100, 200] if QUICK else [10_000, 1_000_000]
ROUNDS = 10 if QUICK else 2000
POD = Demand.pods(1, gpu=1)

register_order("by_limit", lambda action: action.submitted_at + action.max_runtime)


def one_gpu(**queue):
    return Scheduler([Cluster("east", capacity={"gpu": 1})], [Queue("default", **queue)], clock=lambda: 0.0)


def microseconds_each(step):
    began = thread_time()
    for _ in range(ROUNDS):
        step()
    return 1e6 * (thread_time() - began) / ROUNDS


class OrderedBacklog:
    """One GPU, and a backlog with random limits. `priorities` is `oldest` with 1,000 random priorities."""

    params = [["oldest", "shortest", "deadline", "by_limit", "priorities"], SIZES]
    param_names = ["order", "waiting"]
    unit = "µs"
    timeout = 300

    def options(self):
        return {
            "max_runtime": self.rng.randrange(1, 10_000),
            "deadline": self.rng.randrange(10_000, 100_000),
            "priority": self.rng.randrange(self.priorities),
        }

    def setup(self, order, waiting):
        self.rng, self.priorities = random.Random(0), 1000 if order == "priorities" else 1
        self.scheduler = one_gpu(order="oldest" if order == "priorities" else order, policy="easy_backfill")
        self.ids = map(str, count())
        for _ in range(waiting):
            self.scheduler.submit(next(self.ids), POD, **self.options())
        self.running = self.scheduler.tick().placed[0].action

    def track_submit_finish_and_tick(self, order, waiting):
        def step():
            self.scheduler.submit(next(self.ids), POD, **self.options())
            self.scheduler.finish(self.running)
            self.running = self.scheduler.tick().placed[0].action

        return microseconds_each(step)

    def track_update_priority_and_tick(self, order, waiting):
        def step():
            self.scheduler.update(str(self.rng.randrange(waiting)), priority=self.rng.randrange(2))
            self.scheduler.tick()

        return microseconds_each(step)


class HeldBacklog:
    """One action passes through a queue in which many are held."""

    params = SIZES
    param_names = ["held"]
    unit = "µs"

    def track_submit_tick_and_finish(self, held):
        scheduler, ids = one_gpu(), map(str, count())
        scheduler.submit_many([next(ids) for _ in range(held)], POD, hold=True)
        expect(scheduler, 0)

        def step():
            scheduler.submit(next(ids), POD)
            scheduler.finish(scheduler.tick().placed[0].action)

        return microseconds_each(step)


class Dependencies:
    """The time per action from the submit of a chain, or of one action's dependents, to the last end."""

    params = [["chain", "fan_out"], ["succeeded", "failed"], [size // 10 for size in SIZES]]
    param_names = ["shape", "outcome", "actions"]
    unit = "µs"

    def track_each_action(self, shape, outcome, actions):
        scheduler, ids = one_gpu(), [str(n) for n in range(actions)]
        began = thread_time()
        scheduler.submit_many(ids, after=[None, *([id if shape == "chain" else "0"] for id in ids[:-1])])
        while placed := scheduler.tick().placed:
            scheduler.finish_many([each.action for each in placed], outcome)
        seconds = thread_time() - began
        if scheduler.usage(queue="default").pending:
            raise RuntimeError("some dependents never ended")
        return 1e6 * seconds / actions
