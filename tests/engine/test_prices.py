"""Prices have no effect on scheduling."""

import attrs

from vecsched import Cluster, Demand, Queue, Scheduler
from vecsched._engine.arrays.plain import is_plain_cluster

EAST = Cluster("east", capacity={"gpu": 8})
PRICED = attrs.evolve(EAST, prices={"gpu": 2})


def test_a_cluster_with_prices_takes_the_express_path():
    assert is_plain_cluster(PRICED)


def test_what_an_eviction_frees_is_still_kept_after_a_change_of_prices():
    queues = [Queue("low", priority=1), Queue("high", priority=99, preempt=True), Queue("top", priority=1000)]
    s = Scheduler([EAST], queues, clock=lambda: 0)
    for id in "ab":
        s.submit(id, Demand.pods(1, gpu=4), queue="low", preemptible=True)
    s.tick()
    s.submit("urgent", Demand.pods(1, gpu=8), queue="high")
    assert len(s.tick().stops) == 2
    s.finish("a", "stopped")
    s.submit("thief", Demand.pods(1, gpu=4), queue="top")
    s.set_cluster(PRICED)
    assert (list(s.tick().placed), s.clusters["east"]) == ([], PRICED)
    s.finish("b", "stopped")
    assert [each.action for each in s.tick().placed] == ["urgent"]
