"""Drives one seed's fleet on a fake clock: mixed traffic, a quiet phase, an endless stream, and a drain."""

import random
from collections import Counter
from math import inf

from promises.books import Books, Job
from promises.checks import CHECKS, EvictionsStop, HeadsStart
from promises.fleets import demand_within, large_gang, random_demand, random_fleet, with_orders
from vecsched import Demand, Scheduler

STEP = 10
SMALL = (Demand.pods(1, cpu=3), Demand.pods(1, gpu=2))
MOST_QUIET_ROUNDS = 60
MOST_STREAM_STEPS = 200


def honest(fleet, **options):
    return Scheduler(fleet.clusters, fleet.queues, fleet.tenants, **options)


class Driver:
    """`build` makes the scheduler under test. The checks always judge it by the fleet as declared."""

    def __init__(self, seed, seen=None, *, build=honest, checks=CHECKS):
        self.rng = rng = random.Random(seed)
        self.fleet = random_fleet(rng)
        # Every other seed has orders, priorities and deferred jobs, which come from a generator of their own.
        self.ordering_rng = random.Random(-seed) if seed % 2 else None
        if self.ordering_rng:
            self.fleet = with_orders(self.ordering_rng, self.fleet)
        self.books = Books(self.fleet)
        self.seen = Counter() if seen is None else seen
        self.checks = {check: check(self.books, self.seen) for check in checks}
        self.build = build
        self.demands = [random_demand(rng, self.fleet.models) for _ in range(6)]
        self.submits = 0
        self.scheduler = self._new_scheduler()
        self._connect_workers()

    def run(self):
        restart_at = self.rng.randrange(16)
        for step in range(8):
            # A burst goes to one queue, which then borrows what the others will want back.
            queue = self.rng.choice(self.fleet.queues).name
            for _ in range(self.rng.choice([0, 1, 1, 2, 4]) if step else 8):
                self.submit(queue, self._demand(queue, 0.5 * bool(step)), self.rng.choice([20, 50, 200, 200]))
            self.step()
            if step == restart_at:
                self.restart()
        for queue in self.fleet.queues:
            self.submit(queue.name, self._demand(queue.name, 1), 200)
        self.stay_quiet()
        self.release_all()
        self.stream()
        self.drain()

    def _demand(self, queue, chance):
        """Return a demand that, with that chance, draws on a guarantee of the queue or of a tenant above."""
        guarantees = [each for owner in self.books.paths[queue] if (each := self.books.guarantees[owner])]
        if guarantees and self.rng.random() < chance:
            return demand_within(self.rng, self.rng.choice(guarantees))
        return self.rng.choice(self.demands)

    def _new_scheduler(self):
        return self.build(self.fleet, clock=lambda: self.books.now, use_workers=bool(self.fleet.slots))

    def _connect_workers(self):
        for cluster in self.fleet.clusters if self.fleet.slots else ():
            self.scheduler.connect_worker(f"{cluster.name}-worker", cluster.name, self.fleet.slots)
            self.books.outside_event()

    def restart(self):
        records = self.scheduler.snapshot()
        self.scheduler = self._new_scheduler()
        self.scheduler.restore(records)
        self._connect_workers()
        self.seen["a restart"] += 1
        self.seen["a restart during an eviction"] += any(job.is_evicted for job in self.books.flying)

    def submit(self, queue, demand, runtime, *, is_plain=False):
        job = Job(f"a{self.submits}", queue, demand, self.rng.random() < 0.85, runtime)
        self.submits += 1
        limit = self.rng.choice([None, runtime + 2 * STEP, runtime + 200])
        options = self._ordering_options(job, is_plain) if self.ordering_rng else {}
        job.rank = self.books.now
        if self.books.queues[queue].order == "shortest":
            job.rank += 10 * min(options["expected_runtime"], limit or inf)
        self.scheduler.submit(
            job.id, demand, queue=queue, preemptible=job.preemptible, max_runtime=limit, **options
        )
        self.books.submitted(job)
        return job

    def _ordering_options(self, job, is_plain):
        pick = self.ordering_rng.choice
        if not is_plain:
            job.priority, job.held = pick([0, 0, 0, 1, 2, -1]), pick([False] * 9 + [True])
            job.after = pick([()] * 5 + [(pick(list(self.books.jobs)),)]) if self.books.jobs else ()
            job.not_before = pick([0] * 5 + [self.books.now + 2 * STEP])
        return {
            "priority": job.priority,
            "hold": job.held,
            "after": job.after,
            "not_before": job.not_before,
            "expected_runtime": pick([5, 20, 50]),
        }

    def release_all(self):
        for job in self.books.jobs.values():
            if job.held:
                job.held = not self.scheduler.release(job.id)
                self.books.outside_event()

    def tick(self):
        books = self.books
        for check in self.checks.values():
            check.before_tick()
        decisions = self.scheduler.tick()
        self.scheduler.validate()
        books.decided(decisions)
        for check in self.checks.values():
            check.after_tick(decisions)
        books.evictors.update(stop.eviction.action for stop in decisions.stops if stop.eviction)
        return decisions

    def step(self, seconds=STEP, *, work_ends=True):
        """Let time pass, end what is due, and tick. A victim takes the whole of its grace to stop."""
        books = self.books
        books.age_deferred_jobs(seconds)
        for job in list(books.flying):
            if work_ends and job.placed_at + job.runtime <= books.now:
                self.end(job, "succeeded")
            elif job.stops_at is not None and job.stops_at <= books.now:
                self.end(job, "stopped")
        return self.tick()

    def end(self, job, outcome):
        assert self.scheduler.finish(job.id, outcome)
        # A victim saves its progress, so that all work ends however often it is evicted.
        job.runtime = max(STEP, job.runtime - (self.books.now - job.placed_at))
        self.books.left(job, outcome)

    def stay_quiet(self):
        """Submit and finish nothing, and confirm stops until a tick decides nothing more."""
        had_evictions = False
        restart_at = self.rng.randrange(8)
        for round in range(MOST_QUIET_ROUNDS):
            had_evictions |= any(job.is_evicted for job in self.books.flying)
            if round == restart_at:
                self.restart()
            decisions = self.step(2 * STEP, work_ends=False)
            if not (decisions.placed or decisions.stops):
                break
        if check := self.checks.get(EvictionsStop):
            check.after_quiet(had_evictions)

    def stream(self):
        """Submit a large gang, and keep small work waiting in the queues until the gang starts."""
        books, pick = self.books, self.rng.choice
        check = HeadsStart(books, self.seen)
        if not (holding := [queue for queue in self.fleet.queues if check.holds(queue)]):
            return
        for job in books.jobs.values():
            job.runtime = min(job.runtime, pick([10, 20, 30]))
        gang = self.submit(pick(holding).name, large_gang(self.rng, self.fleet), STEP, is_plain=True)
        if not books.is_feasible(gang):
            return
        streams = [
            (queue.name, demand)
            for queue in self.fleet.queues
            for demand in SMALL
            if not check.is_excused(gang, queue, demand)
        ]
        streams = self.rng.sample(streams, min(len(streams), 3))
        # The gang may wait behind older work, so patience starts again whenever some of that has ended.
        older, steps, deadline = list(books.jobs), 0, MOST_STREAM_STEPS
        while gang.placement is None and steps < deadline:
            waiting = {(job.queue, job.demand) for job in books.pending()}
            for stream in streams:
                if stream not in waiting:
                    self.submit(*stream, pick([20, 30, 50]), is_plain=True)
            self.step()
            steps += 1
            if (left := [id for id in older if id in books.jobs]) != older:
                older, deadline = left, steps + MOST_STREAM_STEPS
        if HeadsStart in self.checks:
            check.after_stream(gang, steps, gang.placement is not None)

    def drain(self):
        """End all that is in flight after each tick, until a tick starts nothing."""
        while True:
            for job in list(self.books.flying):
                self.end(job, "succeeded")
            if not self.step().placed:
                break
