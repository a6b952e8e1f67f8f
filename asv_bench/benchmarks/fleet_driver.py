"""Plays a synthetic fleet's jobs through a scheduler on a virtual clock, and times the ticks alone."""

import heapq
import math
from time import thread_time

from vecsched import Scheduler

from .synthetic_fleet import cluster_of, jobs_of, queues_of


def timed_tick(scheduler):
    """Return a tick's decisions and its CPU time in seconds."""
    before = thread_time()
    decisions = scheduler.tick()
    return decisions, thread_time() - before


class FleetDriver:
    """A job that is told to stop uses all of its grace period, and later resumes from where it was told."""

    def __init__(self, scenario, seed):
        self.now = 0.0
        self.scheduler = Scheduler([cluster_of(scenario)], queues_of(scenario), clock=lambda: self.now)
        self.upcoming = jobs_of(scenario, seed)
        self.next_job = next(self.upcoming)
        self.jobs = {}
        # A heap of (time, action, attempt, outcome). The scheduler ignores an attempt's second end.
        self.ends = []
        self.wakeup = None
        self.busy_gpus = 0
        self.busy_gpu_seconds = 0.0

    def next_event(self):
        end = self.ends[0][0] if self.ends else math.inf
        return min(self.next_job.submitted, end, math.inf if self.wakeup is None else self.wakeup)

    def tick_at(self, now):
        """Report everything that has happened by `now`, then tick. Return the tick's CPU time in seconds."""
        self.busy_gpu_seconds += self.busy_gpus * (now - self.now)
        self.now = now
        self._report_ends()
        self._submit_arrivals()
        decisions, seconds = timed_tick(self.scheduler)
        self._carry_out(decisions)
        return seconds

    def tick_every(self, interval, until, most_seconds=math.inf):
        """Tick at a fixed interval up to a time, or until the ticks have taken `most_seconds` of CPU."""
        while self.now < until and most_seconds > 0:
            most_seconds -= self.tick_at(self.now + interval)

    def tick_at_events(self, number, most_seconds):
        """Tick at each of the next events, within `most_seconds` of CPU. Return each tick's CPU time."""
        ticks = []
        while len(ticks) < number and most_seconds > 0:
            ticks.append(self.tick_at(max(self.now, self.next_event())))
            most_seconds -= ticks[-1]
        return ticks

    def _report_ends(self):
        while self.ends and self.ends[0][0] <= self.now:
            _, action, attempt, outcome = heapq.heappop(self.ends)
            if self.scheduler.finish(action, outcome, attempt=attempt):
                self.busy_gpus -= self.jobs[action].task.demand.total.gpus

    def _submit_arrivals(self):
        while (job := self.next_job).submitted <= self.now:
            self.jobs[job.id] = job
            self.scheduler.submit(
                job.id,
                job.task.demand,
                queue=job.task.queue,
                # The jobs of time 0 are partly done, so their runtimes would mislead the predictor.
                task=job.task.name if job.submitted else None,
                max_runtime=job.max_runtime,
                preemptible=job.task.preemptible,
            )
            self.next_job = next(self.upcoming)

    def _carry_out(self, decisions):
        self.wakeup = decisions.next_wakeup
        for placement in decisions.placed:
            job = self.jobs[placement.action]
            job.last_started = self.now
            if job.first_started is None:
                job.first_started = self.now
            self.busy_gpus += job.task.demand.total.gpus
            heapq.heappush(self.ends, (self.now + job.seconds_left, job.id, placement.attempt, "succeeded"))
        for stop in decisions.stops:
            job = self.jobs[stop.action]
            job.seconds_left = max(1.0, job.seconds_left - (self.now - job.last_started))
            heapq.heappush(self.ends, (self.now + stop.grace, job.id, stop.attempt, "stopped"))
