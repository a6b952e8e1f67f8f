"""A fleet whose snapshot has every kind of record and every field, and a log of how its work then ends.

`full_fleet_v1.json` holds the snapshot of `build()` and the log of `run_to_the_end()`, as commit d86ae89
wrote them. It stands for what users have stored, so never write it again: for a new field or format, add
another fixture.
"""

from engine.world import World, gpus, group, pod_set
from vecsched import Demand, Environment, Resources, Retry

SAVED_AT = 100
SERVING = Environment("serving", gpus(1), replicas=(1, 3), idle_ttl=60, version="2")
NOTEBOOK = Environment("notebook", Demand.pods(1, cpu=2), concurrency=2, idle_ttl=500)


def build():
    world = World(use_workers=True)
    _configure(world)
    _end_some_work(world)
    _fill_the_clusters(world)
    _block_the_heads(world)
    _leave_loose_ends(world)
    return world


def _configure(world):
    racks = [group(rack, 3, labels={"rack": rack}, cpu=32, memory="256Gi", gpu="H100:4") for rack in "ab"]
    world.cluster("racks", *racks, placement="nodes", labels={"zone": "north"})
    world.cluster("mixed", group("new", 2, cpu=16, gpu="A100:4"), group("old", cpu=16, gpu="T4:4"))
    world.cluster("cpus", capacity={"cpu": 16, "disk": "1Ti", "custom": {"license": 2}})
    world.cluster("cloud")
    world.cluster("retired", cpu=4)
    for node in ("a-0", "a-1", "a-2", "b-0", "b-1", "b-2"):
        world.do("connect_worker", f"on-{node}", "racks", 4, node=node)
    for name, slots in ("mixed", 8), ("cpus", 8), ("cloud", 1), ("retired", 1):
        world.do("connect_worker", f"{name}-1", name, slots)
    world.do("set_health", "racks", False, node="b-2")
    world.do("set_external_usage", "racks", {"cpu": 4, "gpu": 1}, node="a-2")
    world.do("set_external_usage", "mixed", [Resources(gpu="A100:1"), Resources(cpu=1, gpu="T4:1")])

    limits = {"max_runs": 50, "max_actions": 100, "max_actions_per_run": 10, "submit_rate": 7.5}
    world.tenant("lab", max_resources={"gpu": 30}, max_accelerators={"H100": 24}, **limits)
    on_racks = {"clusters": ["racks"], "tenant": "lab"}
    world.queue("vision", guaranteed={"gpu": 4}, grace=45, weight=2, **on_racks)
    world.queue("speech", guaranteed={"gpu": "H100:8"}, preempt=True, **on_racks)
    world.queue("serve", priority="high", clusters=["racks"], action_concurrency=4)
    world.queue("batch", policy="predictive_backfill", clusters=["mixed"], backfill_depth=5, hold_after=400)
    world.queue("adhoc", policy="easy_backfill", priority="low", clusters=["mixed", "cpus"], depth=20)
    world.queue("etl", clusters=["cpus"], run_concurrency=6, per_run_concurrency=2, max_resources={"cpu": 12})
    world.queue("owner", clusters=["cpus"], guaranteed={"cpu": 2}, lend="none", on_infeasible="fail")
    world.queue("lender", clusters=["mixed"], guaranteed={"cpu": 4}, lend="preemptible")
    world.queue("default", policy="greedy_capacity", clusters=["cloud"], max_accelerators={"NVIDIA": 2})
    world.queue("closed", clusters=["retired"])


def _end_some_work(world):
    """Leave an action in each final state, a runtime history, an open run and an idle pool."""
    world.running("orphan", cpu=1, queue="closed")
    world.do("open_run", "nightly", queue="etl")
    world.running("extract", cpu=1, queue="etl", run="nightly", finalize=True, data={"table": "users"})
    world.running("broken", cpu=1, queue="etl")
    world.running("cell", queue="etl", environment=NOTEBOOK)
    world.running("tune-1", "tune-2", gpu="A100:1", queue="batch", task="tune", max_runtime=900)
    world.submit("too-big", cpu=64, queue="owner")
    world.submit("bored", gpu=3, max_queued_time=5)
    world.submit("withdrawn", gpu=3)
    world.do("cancel", "withdrawn")
    world.do("started", "extract")
    world.tick(at=20)
    world.finish("orphan", "extract", "cell", "tune-1")
    world.do("finish", "broken", "failed", reason="exit code 3")
    world.do("remove_queue", "closed")
    world.do("remove_cluster", "retired")
    world.tick(at=30)
    world.finish("tune-2")
    world.do("record_runtime", "report", 12.5)


def _fill_the_clusters(world):
    world.running("ask-1", "ask-2", queue="serve", environment=SERVING)
    spread = Demand(pod_set(2, gpu=4, spread_by="rack"), pod_set(cpu=2, selector={"rack": "b"}))
    world.running("train", demand=spread, queue="vision", preemptible=True, max_runtime=600)
    world.running("sweep-1", "sweep-2", gpu=3, queue="vision", preemptible=True, run="sweep")
    world.running("driver", gpu="A100:4", queue="batch", max_runtime=300, data=["any", {"json": 1}])
    world.do("started", "driver")
    world.running("flaky", "unlucky", cpu=1, queue="etl", retry=Retry(2, backoff=90, factor=3, cap=200))
    world.running("licensed", cpu=1, disk="100Gi", custom={"license": 2}, queue="etl", max_runtime=65)
    world.submit("was-head", custom={"license": 1}, queue="adhoc", clusters=["cpus"])
    world.running("remote", gpu=1, finalize=True)
    world.tick(at=60)
    world.finish("flaky", outcome="failed")
    world.finish("unlucky", outcome="lost")
    world.do("connect_worker", "cpus-2", "cpus", 9)
    assert world.tick(at=95) == ["unlucky"]
    world.finish("licensed", outcome="stopped")
    assert world.tick() == ["was-head"]


def _block_the_heads(world):
    """Leave a preemption in progress, and heads with and without a shadow time."""
    world.running("tune-3", gpu="A100:1", queue="batch", task="tune", max_runtime=900)
    world.submit("wide", pods=2, gpu="A100:3", queue="batch", max_runtime=100, deadline=5000)
    world.submit("long", gpu="A100:2", queue="batch", max_runtime=2000, max_queued_time=4000)
    world.submit("child", gpu="A100:3", queue="adhoc", parent="driver", prefer=["mixed"])
    world.submit("reclaim", pods=2, gpu=4, within="rack", queue="speech")
    world.submit("next-sweep", gpu=4, queue="vision", run="sweep", preemptible=True)
    assert world.tick(at=SAVED_AT) == []


def _leave_loose_ends(world):
    """Make the changes that no tick has yet acted on."""
    world.do("update", "unlucky", demand=Demand.pods(1, cpu=3), queue="adhoc")
    world.do("update", "long", demand=Demand.pods(1, gpu="A100:1"))
    world.do("cancel", "was-head")
    world.do("disconnect_worker", "cpus-2")
    world.finish("remote")
    world.do("set_health", "cloud", False)
    world.submit("load", cpu=2, queue="etl", run="nightly")
    world.submit("ask-3", "ask-4", queue="serve", environment=SERVING)
    world.do("drain", "etl")


def run_to_the_end(world):
    world.do("finish", "unlucky", "lost")
    world.do("finalized", "extract")
    return run_until_idle(world)


def run_until_idle(world):
    """Tick every 25 seconds and end the work a little at a time. Return all that each tick decided."""
    log = []
    for at in range(SAVED_AT, SAVED_AT + 450, 25):
        world.tick(at)
        log.append(_describe(world))
        for finalizer in world.decisions.finalizers:
            world.do("finalized", finalizer.action, attempt=finalizer.attempt)
        for status in world.scheduler.actions():
            if status.state == "stopping":
                world.finish(status.action, outcome="stopped")
            elif status.state in ("assigned", "running") and at >= status.placed_at + 150:
                world.finish(status.action)
    return [*log, {"states": world.states()}]


def _describe(world):
    decisions = world.decisions
    waits = {
        status.action: world.explain(status.action) for status in world.scheduler.actions(state="pending")
    }
    parts = {
        "at": world.now,
        "placed": [
            (p.action, p.attempt, p.queue, p.cluster, p.worker, p.gpu_models, p.nodes, p.demand.pod_count)
            for p in decisions.placed
        ],
        "stops": [(s.action, s.attempt, s.worker, s.cause, s.grace) for s in decisions.stops],
        "finalizers": [(f.action, f.attempt, f.worker) for f in decisions.finalizers],
        "ended": world.ended(),
        "released": [(r.environment.name, r.cluster) for r in decisions.released],
        "next_wakeup": decisions.next_wakeup,
        "waits": {id: (wait.reason, wait.blocked_by, wait.start_estimate) for id, wait in waits.items()},
    }
    return {name: part for name, part in parts.items() if part}
