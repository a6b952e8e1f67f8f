"""Worlds that run one sharing scenario on several resources and layouts, with and without restarts."""

import json
from itertools import cycle, product

import pytest

from engine.world import World, group
from vecsched import Scheduler

HOUR = 3600
RESOURCES = ("gpu", "cpu", "memory", "custom")
LAYOUTS = ("totals", "nodes", "clusters", "clusters_of_nodes")


class SharingWorld(World):
    """Counts in units of one resource. With `restarts`, a new scheduler takes over after every call."""

    def __init__(self, resource="gpu", layout="totals", restarts=False):
        super().__init__()
        self.resource, self.layout, self.restarts = resource, layout, restarts
        self.placement = "nodes" if layout.endswith("nodes") else "cluster"

    def do(self, call, *args, **options):
        result = super().do(call, *args, **options)
        if self.restarts:
            self.restart()
        return result

    def restart(self):
        records = json.loads(json.dumps(self.scheduler.snapshot()))
        self.scheduler = Scheduler(clock=lambda: self.now)
        self.scheduler.restore(records)
        self.scheduler.validate()

    def units(self, count):
        """Return that much of this world's resource, as the keywords of a pod, a node or a quota."""
        amount = {"memory": f"{count}Gi", "custom": {"licenses": count}}.get(self.resource, count)
        return {self.resource: amount}

    def machines(self, *groups):
        """Add node groups: each as a cluster if the layout has several, or else all in one."""
        if self.layout.startswith("clusters"):
            for each in groups:
                self.cluster(each.name, each, placement=self.placement)
        else:
            self.cluster("east", *groups, placement=self.placement)

    def alike(self, count, size):
        self.machines(*(group(f"m{index}", **self.units(size)) for index in range(count)))

    def submit_all(self, prefix, count, **arguments):
        """Submit numbered actions as one step, and return their ids."""
        ids = [f"{prefix}{index}" for index in range(count)]
        restarts, self.restarts = self.restarts, False
        self.submit(*ids[:-1], **arguments)
        self.restarts = restarts
        self.submit(ids[-1], **arguments)
        return ids

    def fill(self, prefix, count, **arguments):
        """Start numbered preemptible actions, and return their ids."""
        ids = self.submit_all(prefix, count, preemptible=True, **arguments)
        assert self.tick() == ids
        return ids

    def evicted(self):
        """Tick, and return whom that evicts."""
        self.tick()
        return [stop.action for stop in self.decisions.stops if stop.cause == "preemption"]

    def reclaim(self):
        """Tick, let the victims use all their grace, and tick again. Return the victims and who starts."""
        victims = self.evicted()
        started = [placement.action for placement in self.decisions.placed]
        self.now += max((stop.grace for stop in self.decisions.stops), default=0)
        self.finish(*victims, outcome="stopped")
        started += self.tick()
        assert self.stops() == {}
        return victims, started


def every_kind(resources=RESOURCES, layouts=LAYOUTS):
    """Run a test on each resource in each layout. It needs the `world` fixture below.

    The first resource runs with and without restarts. Restarts are slow, so the others have them in one
    layout each.
    """
    kinds = [(resource, layout, False) for resource, layout in product(resources, layouts)]
    kinds += [(resources[0], layout, True) for layout in layouts]
    kinds += [(resource, layout, True) for resource, layout in zip(resources[1:], cycle(layouts))]
    ids = [f"{resource}-{layout}{'-restarts' * restarts}" for resource, layout, restarts in kinds]
    return pytest.mark.parametrize("world", kinds, ids=ids, indirect=True)


@pytest.fixture(name="world")
def sharing_world(request):
    return SharingWorld(*getattr(request, "param", ()))
