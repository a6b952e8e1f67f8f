"""Work goes only where a worker runs its kind."""

import pytest

from engine.world import POLICIES, World, gpus, restarted
from vecsched import Demand, Environment, InvalidInput, Retry
from vecsched._engine.cold import short_cut_counts
from vecsched._internal import is_feasible, read_action, set_kind, set_kinds, why_not

OLD_KUBERNETES = {"*", "!command", "!environment"}


def runs(world, cluster, kinds, **by_node):
    by_node = {name.replace("_", "-"): each for name, each in by_node.items()}
    set_kinds(world.scheduler, cluster, kinds, by_node)
    world.scheduler.validate()


def with_node_workers(nodes=3, slots=4, **options):
    world = World(use_workers=True, **options)
    world.cluster(nodes=nodes, gpu=4, placement="nodes")
    for number in range(nodes):
        world.do("connect_worker", f"w{number}", "east", slots, node=f"node-{number}")
    return world


@pytest.mark.parametrize("gate", ["enforce", "shadow", "off"])
@pytest.mark.parametrize("demand", [gpus(1), Demand()], ids=["pods", "no pods"])
def test_each_kind_goes_to_the_cluster_that_runs_it(gate, demand):
    world = World(gate=gate)
    world.cluster("machines", gpu=4)
    world.cluster("kube", gpu=8)
    runs(world, "machines", {"command"})
    runs(world, "kube", OLD_KUBERNETES)
    world.do("submit_many", ["a", "b", "c"], demand, _kind=[None, "batch/Job", "command"])
    assert world.place() == {"a": "machines", "b": "kube", "c": "machines"}


@pytest.mark.parametrize(
    ("kind", "noun"),
    [
        (None, "a bare command"),
        ("image", "a container image"),
        ("environment", "a warm environment"),
        ("ray.io/RayCluster", 'the kind "ray.io/RayCluster"'),
    ],
)
def test_the_wait_and_the_dry_run_say_what_is_missing(world, kind, noun):
    world.cluster(gpu=4)
    runs(world, "east", {"batch/Job"})
    world.submit("a", gpu=1, _kind=kind)
    world.tick()
    for wait in world.explain("a"), why_not(world.scheduler, gpus(1), kind=kind):
        assert (wait.reason, wait.message) == ("no_worker", f"no connected worker runs {noun}")


@pytest.mark.parametrize("policy", POLICIES)
def test_work_without_a_worker_blocks_nobody_and_starts_when_one_comes(world, policy):
    world.cluster(gpu=4)
    world.queue(policy=policy, on_infeasible="fail", hold_after=0)
    runs(world, "east", {"command"})
    world.submit("image", gpu=4, _kind="image")
    world.submit("command", gpu=4)
    assert (world.tick(), world.waits()) == (["command"], {"image": "no_worker"})
    world.finish("command")
    runs(world, "east", {"command", "image"})
    assert world.tick() == ["image"]


def test_the_reason_is_that_of_the_clusters_that_can_run_it(world):
    world.cluster("machines", gpu=4)
    world.cluster("kube", gpu=8)
    runs(world, "kube", OLD_KUBERNETES)
    world.running("old", gpu=4)
    world.submit("a", gpu=4)
    world.submit("large", gpu=8)
    world.submit("bound", gpu=1, clusters=["kube"])
    world.tick()
    assert world.waits() == {"a": "cluster_capacity", "large": "no_worker", "bound": "no_worker"}
    assert world.explain("large").message == (
        "it fits only nodes of kube that have no connected worker that runs a bare command"
    )
    assert world.explain("bound").message == "no connected worker of kube runs a bare command"
    world.do("set_health", "machines", False)
    assert world.waits()["a"] == "no_cluster"


def test_work_that_no_worker_could_ever_hold_is_infeasible_and_says_both(world):
    world.cluster(gpu=4)
    runs(world, "east", {"command"})
    wait = why_not(world.scheduler, gpus(8), kind="image")
    assert (wait.reason, wait.message) == (
        "infeasible",
        "needs 8 GPUs; east has 4 in all; and no connected worker runs a container image",
    )


def test_with_no_worker_at_all_the_message_says_that():
    world = World(use_workers=True)
    world.cluster(gpu=4)
    runs(world, "east", ())
    wait = why_not(world.scheduler, gpus(1))
    assert (wait.reason, wait.message) == ("no_worker", "no worker with slots is connected to east")


def test_pods_go_only_to_nodes_that_run_their_kind_also_after_set_cluster():
    world = with_node_workers()
    runs(world, "east", {"command"}, node_1={"command", "image"})
    world.cluster(nodes=4, gpu=4, placement="nodes")
    world.submit("gang", pods=2, gpu=4, _kind="image")
    world.submit("a", "b", gpu=3, _kind="image")
    assert world.place("nodes") == {"a": ("node-1",)}
    assert world.waits() == {"gang": "no_worker", "b": "fragmented"}
    runs(world, "east", {"command"}, node_1=None, node_2=None)
    world.do("cancel", "gang")
    assert world.place("nodes") == {"b": ("node-2",)}


def test_a_node_whose_worker_has_left_does_not_count_as_running_a_kind():
    world = with_node_workers(nodes=2)
    runs(world, "east", None, node_0={"command"})
    world.do("disconnect_worker", "w1")
    assert why_not(world.scheduler, gpus(1), kind="image").message == (
        "no connected worker runs a container image"
    )


@pytest.mark.parametrize(("gate", "demand"), [("enforce", Demand()), ("off", gpus(1))])
def test_work_that_is_given_no_nodes_still_gets_a_worker_of_its_kind(gate, demand):
    world = with_node_workers(slots=1, gate=gate)
    runs(world, "east", {"command"}, node_2={"image"})
    world.submit("a", "b", demand=demand, _kind="image")
    assert (world.place("worker"), world.waits()) == ({"a": "w2"}, {"b": "worker_slots"})


def test_eviction_frees_only_nodes_that_run_the_kind():
    world = with_node_workers(nodes=2)
    world.queue("urgent", priority="high", preempt=True)
    runs(world, "east", {"command"}, node_0={"command", "image"})
    world.running("on-0", "on-1", gpu=4, preemptible=True)
    world.submit("image", gpu=4, queue="urgent", _kind="image")
    world.tick()
    assert world.stops() == {"on-0": "preemption"}


def test_a_pool_starts_and_grows_only_on_nodes_that_run_its_actions():
    world = with_node_workers()
    model = Environment("model", gpus(4), replicas=(1, 3))
    runs(world, "east", {"command"})
    assert why_not(world.scheduler, None, kind="environment", environment=model).reason == "no_worker"
    runs(world, "east", {"environment"}, node_0={"command"})
    world.submit("a", "b", "c", environment=model, _kind="environment")
    assert world.place("nodes") == {"a": ("node-1",), "b": ("node-2",)}
    assert why_not(world.scheduler, None, kind="environment", environment=model).reason == "environment_full"


def test_the_kind_outlasts_an_update_and_a_restart_and_is_not_compared(world):
    world.cluster(gpu=4)
    world.submit("a", gpu=1, _kind="image")
    assert world.do("submit", "a", gpus(1)) is False
    world.do("update", "a", demand=gpus(2))
    [record] = [each for each in world.scheduler.snapshot() if each["key"] == "action/a"]
    assert read_action(record).kind == "image"
    world = restarted(world)
    runs(world, "east", {"command"})
    assert (world.tick(), world.waits()) == ([], {"a": "no_worker"})


def test_a_kind_can_be_set_in_every_state(world):
    world.cluster(gpu=4)
    world.running("flying", "backing-off", "ended", gpu=1, retry=Retry(1, backoff=5))
    world.finish("ended")
    world.finish("backing-off", outcome="failed")
    world.submit("head", gpu=4)
    world.submit("held", gpu=1, hold=True)
    world.tick()
    before = world.picture(), world.decisions.next_wakeup
    for id in world.states():
        set_kind(world.scheduler, id, "image")
    assert (world.tick(), world.picture(), world.decisions.next_wakeup) == ([], *before)
    runs(world, "east", {"command"})
    world.finish("flying", outcome="lost")
    world.do("release", "held")
    world.tick(at=5)
    assert world.waits() == dict.fromkeys(["flying", "backing-off", "head", "held"], "no_worker")


def test_kinds_keep_the_express_path(world):
    world.cluster(gpu=4)
    world.cluster("kube", gpu=8)
    runs(world, "kube", OLD_KUBERNETES)
    world.submit("a", gpu=1)
    world.submit("b", gpu=1, _kind="batch/Job")
    assert world.place() == {"a": "east", "b": "kube"}
    assert short_cut_counts(world.scheduler)["express_turns"] == 2


def test_a_larger_demand_must_fit_a_node_that_runs_the_kind(world):
    world.cluster(gpu=4)
    world.cluster("kube", gpu=8)
    runs(world, "kube", OLD_KUBERNETES)
    world.running("a", gpu=2)
    assert [is_feasible(world.scheduler, "a", gpus(count)) for count in (4, 8)] == [True, False]


def test_bad_kinds_are_refused(world):
    world.cluster(gpu=4)
    with world.refuses(InvalidInput, "kind"):
        world.submit("a", _kind=3)
    with world.refuses(InvalidInput, "list of names"):
        runs(world, "east", "image")
    with world.refuses(InvalidInput, "no cluster"):
        runs(world, "west", None)
