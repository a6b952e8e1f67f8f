"""Common mistakes, and the hint that each error gives."""

import pytest

from engine.world import World
from vecsched import (
    Cluster,
    Demand,
    Fleet,
    NodeGroup,
    PodSet,
    Queue,
    Resources,
    Scheduler,
    Tenant,
    VecschedError,
)
from vecsched.config import from_plain


@pytest.mark.parametrize(
    ("mistake", "hint"),
    [
        (lambda: Resources(gpu={"H100": 8}), '"H100:8"'),
        (lambda: Demand.pods(1, gpu=1, selector={"zone": "a"}), "Give it to a PodSet"),
        (lambda: Demand.pods(1, gpu=1, within="rack"), "Give it to a PodSet"),
        (lambda: Demand.pods(1, gpu=1, tolerates=["spot"]), "Give it to a PodSet"),
        (lambda: Queue("a", guaranteed={"h100": 8}), 'Give it in gpu, as in "H100:8"'),
        (lambda: PodSet(1, {}, tolerates={"pool": "spot"}), "team=vision"),
        (lambda: NodeGroup("a", 1, {}, taints=[{"key": "pool", "value": "spot"}]), "team=vision"),
        (lambda: from_plain(Queue, {"name": "a", "parent": "b"}), 'with "tenant"'),
        (lambda: from_plain(Tenant, {"name": "a", "tenant": "b"}), 'with "parent"'),
        (lambda: from_plain(Tenant, {"name": "a", "preempt": True}), "on the queues"),
        (lambda: from_plain(Cluster, {"name": "a", "taints": ["spot"]}), "on the groups"),
        (lambda: Scheduler(Fleet()), "fleet.clusters, fleet.queues"),
        (lambda: Scheduler(queues=[Queue("prod")]).submit("a"), "Name the queue to use"),
    ],
)
def test_the_error_says_what_to_write(mistake, hint):
    with pytest.raises(VecschedError, match=hint):
        mistake()


def test_a_pod_larger_than_any_node_is_told_so():
    world = World()
    world.cluster(nodes=2, gpu=8)
    world.submit("wide", gpu=16)
    world.tick()
    assert world.explain("wide").message == "one pod needs 16 GPU, and no node of east has that much"
