"""The counterparts of Union's published figures, other than the tick, on the headline's workload."""

import time
from statistics import median

from vecsched import Queue, Scheduler

from . import headline
from .traffic import Traffic

TURNS = 300


def connect_workers(scheduler):
    for cluster in headline.CLUSTERS:
        for n in range(headline.WORKERS_PER_CLUSTER):
            scheduler.connect_worker(f"{cluster.name}-{n}", cluster.name, headline.ACTIONS)


def traffic(gate="enforce", capped=True):
    queues = list(headline.traffic().scheduler.queues.values())
    if not capped:
        queues = [Queue(queue.name, priority=queue.priority) for queue in queues]
    scheduler = Scheduler(headline.CLUSTERS, queues, use_workers=True, gate=gate)
    connect_workers(scheduler)
    return Traffic(scheduler, headline.traffic().requests)


def tick_seconds(traffic):
    traffic.submit()
    began = time.perf_counter()
    traffic.tick()
    seconds = time.perf_counter() - began
    traffic.scheduler.finish_many(traffic.ids)
    return seconds


def added_seconds(first, second):
    """How much longer the first's tick takes: the median over pairs, whose order alternates."""
    differences = []
    for turn in range(TURNS):
        seconds = {each: tick_seconds(each) for each in ((first, second) if turn % 2 else (second, first))}
        differences.append(seconds[first] - seconds[second])
    return median(differences)


class Gate:
    """What `gate="enforce"` adds to a tick of 1,000 actions, against `"off"`. Union publishes 0.17 ms."""

    unit = "ms"

    def track_added_per_1000(self):
        return added_seconds(traffic(), traffic(gate="off")) * 1e3 * 1000 / headline.ACTIONS


class Admission:
    """What setting caps on its queue adds to placing one action. Union publishes 3.7 ns for its check alone.

    The check is compiled into the tick and cannot be called alone, so this is a difference of two ticks.
    A queue without caps goes through the same comparison, against no limit, and that cost cancels out.
    `track_noise` is the same difference between two equal schedulers: a figure no larger says nothing.
    """

    unit = "ns"

    def track_added_per_action(self):
        return added_seconds(traffic(), traffic(capped=False)) * 1e9 / headline.ACTIONS

    def track_noise(self):
        return abs(added_seconds(traffic(), traffic())) * 1e9 / headline.ACTIONS


class EnqueueToScheduled:
    """`submit_many` of 1,000 actions and the tick that places them. Union publishes under 1 us an action."""

    unit = "ns"

    def track_per_action(self):
        bulk, samples = traffic(), []
        demands, queues = map(list, zip(*bulk.requests, strict=True))
        for turn in range(TURNS):
            ids = [f"bulk-{turn}-{n}" for n in range(len(demands))]
            began = time.perf_counter()
            bulk.scheduler.submit_many(ids, demands, queue=queues)
            bulk.tick()
            samples.append(time.perf_counter() - began)
            bulk.scheduler.finish_many(ids)
        return median(samples) * 1e9 / len(demands)
