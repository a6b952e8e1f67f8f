"""What a node's worker and its health allow: a pod for each slot, and no change in what is feasible."""

from engine.world import World, group
from vecsched import Demand


def fleet(*slots):
    world = World(use_workers=True)
    world.cluster("east", group("n", len(slots), cpu=64), placement="nodes")
    for number, each in enumerate(slots):
        world.do("connect_worker", f"w{number}", "east", each, node=f"n-{number}")
    return world


def test_every_pod_of_a_gang_takes_a_slot_of_its_node():
    world = fleet(2, 2)
    world.submit("gang", pods=3, cpu=1)
    world.submit("a", "b", cpu=1)
    assert world.place("nodes") == {"gang": ("n-0", "n-0", "n-1"), "a": ("n-1",)}
    assert world.waits() == {"b": "worker_slots"}
    world.finish("gang")
    assert world.tick() == ["b"]


def test_a_gang_with_more_pods_than_slots_is_infeasible_until_there_are_more():
    world = fleet(2, 2)
    world.submit("gang", pods=5)
    assert (world.tick(), world.waits()) == ([], {"gang": "infeasible"})
    assert world.explain("gang").message == "needs 5 slots, one for each pod; the workers of east have 4"
    world.do("connect_worker", "w1", "east", 3, node="n-1")
    assert world.place("nodes") == {"gang": ("n-0",) * 2 + ("n-1",) * 3}


def test_a_gang_that_lacks_only_the_slots_of_nodes_waits_for_worker_slots():
    world = fleet(2, 2)
    world.submit("first", "second", pods=3, cpu=1)
    assert (world.tick(), world.waits()) == (["first"], {"second": "worker_slots"})


def test_a_node_out_of_service_does_not_make_a_gang_infeasible():
    world = fleet(2, 2)
    world.queue(on_infeasible="fail")
    world.submit("gang", pods=4)
    world.do("set_health", "east", False, node="n-1")
    assert (world.tick(), world.waits()) == ([], {"gang": "no_cluster"})
    world.do("set_health", "east", True, node="n-1")
    world.do("disconnect_worker", "w1")
    assert (world.tick(), world.waits()) == ([], {"gang": "no_worker"})


def test_whether_a_demand_is_infeasible_does_not_depend_on_the_health_of_nodes():
    world = World()
    world.cluster("east", group("gpu", 2, cpu=4, gpu=4), group("cpu", cpu=8), placement="nodes")
    world.queue("lender", guaranteed={"cpu": 8}, lend="none")

    def is_infeasible():
        wait = world.do("why_not", Demand.pods(1, cpu=1))
        return wait is not None and wait.reason == "infeasible"

    before = is_infeasible()
    for node in ("cpu-0", "gpu-0", "gpu-1"):
        world.do("set_health", "east", False, node=node)
        assert is_infeasible() == before
