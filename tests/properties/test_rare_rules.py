"""The engine agrees with the reference model on the rules that random scenarios seldom reach."""

from properties.pair import Pair
from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Retry, Tenant


def pair_of(cluster, *queues, tenants=()):
    return Pair(clusters=[cluster], queues=queues, tenants=tenants, use_workers=False, gate="enforce")


def submit(pair, id, gpus, queue, **options):
    pair.call("submit", id, Demand.pods(1, gpu=gpus), queue=queue, **options)
    pair.call("tick")


def test_a_limit_is_ignored_past_backfill_depth():
    queues = (
        Queue("high", priority="high", policy="easy_backfill"),
        Queue("low", policy="greedy_capacity", backfill_depth=0),
    )
    pair = pair_of(Cluster("east", capacity={"gpu": 8}), *queues)
    submit(pair, "running", 4, "high", max_runtime=100)
    submit(pair, "gang", 8, "high")
    submit(pair, "long", 2, "low")
    submit(pair, "short", 2, "low", max_runtime=10)
    assert pair.world.fired["limit ignored past backfill_depth"]


def test_parents_that_fragment_the_nodes_are_a_deadlock():
    pair = pair_of(Cluster("east", [NodeGroup("n", 2, {"gpu": 8})], placement="nodes"), Queue("q"))
    for parent in "ab":
        submit(pair, parent, 5, "q")
    for parent in "ab":
        submit(pair, f"child-of-{parent}", 4, "q", parent=parent)
    assert pair.world.fired["deadlock for fragmented"]


def test_an_overdue_head_reserves_the_quota_of_a_higher_tenant():
    tenants = Tenant("lab", max_resources={"gpu": 8}), Tenant("team", parent="lab")
    queues = Queue("a", tenant="team", hold_after=0), Queue("b", tenant="lab")
    pair = pair_of(Cluster("east", capacity={"gpu": 32}), *queues, tenants=tenants)
    submit(pair, "running", 4, "a")
    submit(pair, "gang", 8, "a")
    submit(pair, "small", 1, "b")
    assert pair.world.fired["tenant's quota is reserved"]


def test_an_action_evicts_once_between_outside_events():
    queues = [Queue(name, priority=name, preempt=True) for name in ("high", "medium", "low")]
    pair = pair_of(Cluster("east", capacity={"gpu": 8}), *queues)
    for id in "ab":
        submit(pair, id, 4, "low", preemptible=True)
    submit(pair, "wanted", 4, "medium", max_queued_time=10, retry=Retry(1, backoff=5))
    pair.call("finish", "b", "stopped")
    # It times out before a tick starts it, so its victim gets the room back.
    for seconds in (10, 5):
        pair.call("wait", seconds)
        pair.call("tick")
    assert pair.world.fired["has evicted since the last outside event"]


def test_the_search_places_pod_sets_that_must_share_nodes():
    pair = pair_of(Cluster("east", [NodeGroup("n", 2, {"cpu": 10})], placement="nodes"), Queue("q"))
    for id in ("first", "blocked"):
        pair.call("submit", id, Demand(PodSet(2, {"cpu": 4}), PodSet(4, {"cpu": 3})), queue="q")
        pair.call("tick")
    assert pair.world.fired["the search places a gang"]


def test_a_guarantee_passes_no_reservation_that_stops_its_own_head():
    team = Queue("team", policy="easy_backfill", guaranteed={"gpu": 4}, preempt=True, hold_after=0)
    pair = pair_of(Cluster("east", capacity={"gpu": 8}), Queue("gangs", hold_after=0), team)
    submit(pair, "first", 1, "team")
    submit(pair, "gang", 8, "gangs")
    submit(pair, "head", 4, "team")
    submit(pair, "second", 1, "team")
    assert pair.world.fired["a guarantee passes no reservation that stops its own head"]
