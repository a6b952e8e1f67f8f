"""A real scheduler on a fake clock, with one-line steps that each end in `validate()`."""

from contextlib import contextmanager

import pytest

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Resources, Scheduler, Tenant

POLICIES = ["strict_fifo", "greedy_capacity", "easy_backfill", "predictive_backfill"]
RESERVING = ["strict_fifo", "easy_backfill", "predictive_backfill"]
SUBMIT_OPTIONS = (
    *("queue", "run", "parent", "task", "environment", "clusters", "prefer"),
    *("max_runtime", "max_queued_time", "deadline", "retry", "preemptible", "finalize", "data"),
    *("priority", "expected_runtime", "after", "not_before", "hold", "_kind"),
)


def group(name, count=1, *, labels=None, **resources):
    return NodeGroup(name, count, Resources(**resources), labels=labels)


def pod_set(count=1, *, selector=None, spread_by=None, within=None, **resources):
    return PodSet(count, Resources(**resources), selector=selector, spread_by=spread_by, within=within)


def gpus(count):
    return Demand.pods(1, gpu=count)


class World:
    """Starts at time 0 with no cluster and the queue `default`. Set `now` to move the clock."""

    def __init__(self, **options):
        self.now = 0
        self.scheduler = Scheduler(clock=lambda: self.now, **options)
        self.decisions = None

    def do(self, call, *args, **options):
        """Make any call on the scheduler."""
        result = getattr(self.scheduler, call)(*args, **options)
        self.scheduler.validate()
        return result

    def cluster(
        self, name="east", *groups, nodes=1, capacity=None, labels=None, placement="cluster", **resources
    ):
        """Set a cluster of `groups`, or of `nodes` nodes with `resources` each."""
        groups = [group("node", nodes, **resources)] if resources else groups
        self.do("set_cluster", Cluster(name, groups, capacity=capacity, labels=labels, placement=placement))

    def queue(self, name="default", **fields):
        self.do("set_queue", Queue(name, **fields))

    def tenant(self, name="team", **fields):
        self.do("set_tenant", Tenant(name, **fields))

    def submit(self, *ids, pods=1, demand=None, **rest):
        """Submit each id. Keywords that `submit` does not take describe one pod."""
        options = {key: rest.pop(key) for key in SUBMIT_OPTIONS if key in rest}
        for id in ids:
            assert self.do("submit", id, demand or Demand(pod_set(pods, **rest)), **options) is True

    def running(self, *ids, **arguments):
        self.submit(*ids, **arguments)
        assert self.tick() == list(ids)

    def finish(self, *ids, outcome="succeeded"):
        for id in ids:
            assert self.do("finish", id, outcome) is True

    def tick(self, at=None):
        """Return the ids placed, in order. The whole result stays in `decisions`."""
        if at is not None:
            self.now = at
        self.decisions = self.do("tick")
        return [placement.action for placement in self.decisions.placed]

    def place(self, field="cluster", at=None):
        """Tick, and return one field of each placement by id."""
        self.tick(at)
        return {placement.action: getattr(placement, field) for placement in self.decisions.placed}

    def stops(self):
        """Return the cause of each of the last tick's stops by id."""
        return {stop.action: stop.cause for stop in self.decisions.stops}

    def ended(self):
        return [(end.action, end.state, end.reason) for end in self.decisions.ended]

    def status(self, id):
        """Return an action's state and attempt."""
        status = self.do("status", id)
        return status.state, status.attempt

    def gpus_used(self, **where):
        return self.do("usage", **where).resources.gpus

    def explain(self, id):
        return self.do("explain", id)

    def waits(self, field="reason"):
        """Return one field of each pending action's `Wait` by id."""
        pending = self.scheduler.actions(state="pending")
        return {status.action: getattr(self.explain(status.action), field) for status in pending}

    def states(self):
        return {status.action: status.state for status in self.scheduler.actions()}

    def picture(self):
        """Return all that a user can see, counters aside."""
        scheduler = self.scheduler
        return (
            dict(scheduler.queues),
            dict(scheduler.clusters),
            dict(scheduler.tenants),
            [(status, scheduler.explain(status.action)) for status in scheduler.actions()],
            [scheduler.usage(queue=name) for name in scheduler.queues],
            [scheduler.usage(cluster=name) for name in scheduler.clusters],
            [scheduler.usage(tenant=name) for name in scheduler.tenants],
        )

    @contextmanager
    def refuses(self, error, match=None):
        """Expect the block to raise `error` and to change nothing."""
        before = self.picture()
        with pytest.raises(error, match=match) as caught:
            yield caught
        self.scheduler.validate()
        assert self.picture() == before


def one_by_one(world):
    """Return the order in which the pending actions start, where each needs the whole cluster."""
    order = []
    while placed := world.tick():
        order += placed
        world.finish(*placed)
    return order


def restarted(world):
    other = World()
    other.now = world.now
    other.do("restore", world.scheduler.snapshot())
    return other
