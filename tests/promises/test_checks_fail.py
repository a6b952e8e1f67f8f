"""Each check fails on a scheduler that breaks its rule. Otherwise its passing would prove nothing."""

from types import SimpleNamespace

import attrs
import pytest

from promises import checks
from promises.driver import Driver, honest
from promises.fleets import CUSTOM, GIB
from vecsched import NodeGroup

MOST_SEEDS = 600
NO_CAPS = {"max_resources": None, "max_accelerators": None}


def secretly(part, change):
    """Return a builder that changes each queue, tenant or cluster without telling the checks."""

    def build(fleet, **options):
        values = [attrs.evolve(value, **change(value, fleet)) for value in getattr(fleet, part)]
        return honest(attrs.evolve(fleet, **{part: tuple(values)}), **options)

    return build


def queues_with(**fields):
    return secretly("queues", lambda *_: fields)


def tenants_with(**fields):
    return secretly("tenants", lambda *_: fields)


def larger_nodes(placement):
    def change(cluster, _):
        groups = []
        for group in cluster.nodes:
            node = group.resources
            gpu = f"{node.gpu_models[0]}:{node.gpus}" if node.gpus else None
            resources = {"cpu": 64, "memory": 512 * GIB, "gpu": gpu, "custom": {CUSTOM: 64}}
            groups.append(NodeGroup(group.name, group.count, resources))
        return {"nodes": groups} if cluster.placement == placement else {}

    return secretly("clusters", change)


def without_caps_on_parents(tenant, fleet):
    return NO_CAPS if all(queue.tenant != tenant.name for queue in fleet.queues) else {}


class Wrapped:
    """Passes every call on to a real scheduler. A subclass misbehaves in one of them."""

    def __init__(self, fleet, **options):
        self.fleet, self.clock = fleet, options["clock"]
        self.real = honest(fleet, **options)

    def __getattr__(self, name):
        return getattr(self.real, name)


class DropsAPod(Wrapped):
    def tick(self):
        decisions = self.real.tick()
        fields = ("action", "cluster", "demand", "gpu_models")
        placed = [
            SimpleNamespace(**{name: getattr(p, name) for name in fields}, nodes=p.nodes[:1])
            for p in decisions.placed
        ]
        return SimpleNamespace(placed=placed, stops=decisions.stops, ended=decisions.ended)


class RotatesPriorities(Wrapped):
    """Gives another queue the highest priority at each tick, so that they evict each other in a ring."""

    ticks = 0

    def tick(self):
        self.ticks += 1
        for index, queue in enumerate(self.fleet.queues):
            priority = (index + self.ticks) % len(self.fleet.queues)
            self.real.set_queue(attrs.evolve(queue, priority=priority, guaranteed=None, preempt=True))
        return self.real.tick()


class ReclaimsLate(Wrapped):
    """Evicts in one tick out of four only."""

    def tick(self):
        for queue in self.fleet.queues:
            self.real.set_queue(attrs.evolve(queue, preempt=queue.preempt and self.clock() % 40 == 0))
        return self.real.tick()


class SleepsWhenIdle(Wrapped):
    def tick(self):
        if self.real.stats().in_flight or self.clock() < 100:
            return self.real.tick()
        return SimpleNamespace(placed=[], stops=[], ended=[])


class EvictsAnything(Wrapped):
    def submit(self, *args, **options):
        return self.real.submit(*args, **options | {"preemptible": True})


FAULTS = {
    "a larger cluster": (checks.NothingOvershoots, larger_nodes("cluster"), "of cluster"),
    "larger nodes": (checks.NothingOvershoots, larger_nodes("nodes"), "of node"),
    "no cap on queues": (checks.NothingOvershoots, queues_with(**NO_CAPS), "of queue"),
    "no cap on tenants": (checks.NothingOvershoots, tenants_with(**NO_CAPS), "of tenant"),
    "no cap on parents": (
        checks.NothingOvershoots,
        secretly("tenants", without_caps_on_parents),
        "of higher tenant",
    ),
    "part of a gang": (checks.NothingOvershoots, DropsAPod, "did not start whole"),
    "a ring of evictions": (checks.EvictionsStop, RotatesPriorities, "evicts again"),
    "no reservations": (
        checks.HeadsStart,
        queues_with(policy="greedy_capacity", hold_after=None),
        "still waits",
    ),
    "heads never overdue": (checks.HeadsStart, queues_with(hold_after=None), "still waits"),
    "no preemption": (checks.GuaranteesComeBack, queues_with(preempt=False), "owed its room"),
    "no guarantees of tenants": (checks.GuaranteesComeBack, tenants_with(guaranteed=None), "owed its room"),
    "late reclaim": (checks.GuaranteesComeBack, ReclaimsLate, "owed its room"),
    "a longer grace": (checks.GuaranteesComeBack, queues_with(grace=60), "owed its room"),
    "no ticks when idle": (checks.IdleFleetsTakeWork, SleepsWhenIdle, "is idle"),
    "a hidden cap": (checks.IdleFleetsTakeWork, queues_with(max_resources={"gpu": 4}), "is idle"),
    "evicting any work": (checks.OnlyBorrowersAreEvicted, EvictsAnything, "may not be evicted"),
    "no protection": (checks.OnlyBorrowersAreEvicted, queues_with(guaranteed=None), "within the guarantee"),
}


@pytest.mark.parametrize(("check", "build", "message"), FAULTS.values(), ids=FAULTS)
def test_a_check_notices(check, build, message):
    for seed in range(MOST_SEEDS):
        try:
            Driver(seed, build=build, checks=[check]).run()
        except checks.BrokenPromise as error:
            if message in str(error):
                # The fault must be what broke it: the real scheduler passes on the same seed.
                Driver(seed, checks=[check]).run()
                return
    pytest.fail(f"{check.__name__} noticed nothing in {MOST_SEEDS} seeds")
