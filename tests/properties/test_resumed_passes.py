"""A tick that resumes the last pass decides and explains as the reference model, and a new pass, do.

The other random scenarios seldom leave one head waiting for long in a fleet with a single busy queue.
"""

import random

import pytest

from properties import values
from properties.moves import MOVES, Scenario
from properties.promises import Clock
from properties.seeds import seeds
from properties.shrink import report
from vecsched import Cluster, Demand, NodeGroup, Queue, Scheduler, _internal
from vecsched._engine import cold

STEPS = 40
SEEDS = seeds(10)
SEEDS_PER_TEST = 10
HARDWARE = [
    [{"cpu": 32}],
    [{"cpu": 32}],
    [{"cpu": 32, "memory": 64}],
    [{"cpu": 64, "gpu": "H100:32"}],
    [{"cpu": 32, "gpu": "H100:16"}, {"cpu": 32, "gpu": "A100:16"}],
]
FEATURES = ["limits", "retries", "parents", "environments", "tasks", "priorities", "deferral", "preemption"]


class OneBusyQueue(Scenario):
    def __init__(self, pick):
        super().__init__(pick)
        self.rich = self.nodes = False
        self.features = [name for name in FEATURES if values.sometimes(pick, 10, [True])]
        self.hardware = pick(HARDWARE)
        groups = [NodeGroup(f"g{number}", 1, node) for number, node in enumerate(self.hardware)]
        busy = Queue(
            "p",
            policy=pick(["easy_backfill", "easy_backfill", "predictive_backfill"]),
            order=pick(["oldest", "oldest", "shortest"]),
            hold_after=pick(["auto", "auto", 15]),
            backfill_depth=pick([1000, 1000, 1000, 6, 2]),
            max_resources=values.sometimes(pick, 10, [{"cpu": 30}]),
            max_accelerators=values.sometimes(pick, 8, [{"H100": 12}]),
        )
        self.pair = self.pair_type(
            clusters=[Cluster(name, groups) for name in values.CLUSTERS[: pick([1, 1, 1, 1, 1, 2])]],
            queues=[busy, Queue("q", policy="easy_backfill", hold_after=pick(["auto", 0]))],
            tenants=[],
            use_workers=False,
            gate="enforce",
        )
        self.call, self.world = self.pair.call, self.pair.world
        self.demands = [self.sized(size) for size in (1, 1, 2, 2, 3, 5, 8, 13, 16)]
        self.environments = [values.environment(pick, "e", self.demands[1])]
        self.runs = pick([[None], [None, "x"]])
        self.runtimes = [20, 40, 60, 100, 200, 200, 400, 800, *values.sometimes(pick, 4, [[None]], [])]

    def sized(self, size):
        """A demand that is large on one resource: mostly the same one, or many would be later heads."""
        resource = self.pick([*self.hardware[0], *[list(self.hardware[0])[-1]] * 10])
        amount = {"cpu": size, "memory": 2 * size, "gpu": self.pick([size, size, f"H100:{size}"])}[resource]
        return Demand.pods(1, **{"cpu": 1, resource: amount})

    def queue_name(self):
        return values.sometimes(self.pick, 80, ["q"], "p")

    def wait(self):
        self.call("wait", self.pick([0, 1, 1, 2, 5]))

    def step(self):
        for _ in range(self.pick([1, 1, 1, 2])):
            getattr(self, self.pick(["submit"] * 6 + ["finish"] * 3 + [self.pick(MOVES)]))()
        self.wait()
        self.tick()


def resumed_passes_of(seed):
    scenario, count = OneBusyQueue(random.Random(seed).choice), 0
    try:
        scenario.open()
        for _ in range(10):
            scenario.submit()
        for _ in range(STEPS):
            scenario.step()
            count = max(count, cold.short_cut_counts(scenario.pair.engine)["resumed_passes"])
    except Exception:
        print(f"VECSCHED_SEEDS={seed}:{seed + 1} fails, and comes down to:")
        print(report(scenario.pair.fleet, scenario.pair.calls))
        raise
    return count


@pytest.mark.parametrize(
    "chunk",
    [SEEDS[start : start + SEEDS_PER_TEST] for start in range(0, len(SEEDS), SEEDS_PER_TEST)],
    ids=lambda chunk: f"{chunk.start}:{chunk.stop}",
)
def test_a_busy_backfill_queue_agrees_with_the_model(chunk):
    resumed = sum(map(resumed_passes_of, chunk))
    if chunk == range(SEEDS_PER_TEST):
        assert resumed > 20, "The usual seeds no longer reach the short cut."


def disturb(pick, scheduler, id, in_flight):
    """Make one of the rarer calls, on an action that may be in any state."""
    match pick(range(7)):
        case 0:
            scheduler.cancel(id)
        case 1:
            scheduler.update(id, priority=pick([1, -1]))
        case 2:
            scheduler.update(id, demand=Demand.pods(pick([1, 9]), cpu=1))
        case 3:
            scheduler.hold(id)
            scheduler.release(id)
        case 4 if in_flight:
            scheduler.rollback(in_flight.pop())
        case 5:
            _internal.limit_run(scheduler, "r", "p", pick([1, 2, None]))
        case 6:
            scheduler.set_external_usage("east", {"cpu": pick([0, 2])})


def history_of(seed, *, resumes):
    """Return all that a seed's ticks decide, record and explain, and how many of them resumed a pass.

    Without the model this is fast enough for many more ticks.
    """
    pick, clock = random.Random(seed).choice, Clock()
    scenario = OneBusyQueue(pick)
    fleet = scenario.pair.fleet | {"use_workers": pick([False, False, True])}
    scheduler = Scheduler(**fleet, clock=clock)
    if not resumes:
        cold.forbid_express(scheduler)
    for cluster in fleet["clusters"] if fleet["use_workers"] else ():
        scheduler.connect_worker(cluster.name, cluster.name, pick([5, 12]))
    history, in_flight = [], []
    for step in range(150):
        waiting = [status.action for status in scheduler.actions(state="pending")]
        for number in range(pick([0, 1, 1, 1, 2]) if len(waiting) < 10 else 0):
            rare = [
                {"priority": 1},
                {"expected_runtime": 10},
                {"run": "r"},
                {"not_before": clock.now + 2},
                {"parent": pick([None, *in_flight])},
            ]
            options = {"queue": scenario.queue_name(), "max_runtime": pick(scenario.runtimes), "task": "t"}
            options |= values.sometimes(pick, 8, rare, {})
            scheduler.submit(f"a{step}-{number}", pick(scenario.demands), **options)
        if in_flight and pick([True, False]):
            scheduler.finish(in_flight.pop(pick(range(len(in_flight)))))
        if waiting and values.sometimes(pick, 12, [True]):
            disturb(pick, scheduler, pick(waiting), in_flight)
        clock.now += pick([0, 1, 2])
        decisions = scheduler._tick_up_to(values.sometimes(pick, 10, [1], 1000))
        scheduler.validate()
        in_flight += [placement.action for placement in decisions.placed]
        history += [list(decisions.placed), decisions.stops, decisions.next_wakeup, scheduler.stats()]
        history += [scheduler.explain(status.action) for status in scheduler.actions(state="pending")]
        history.append(sorted(scheduler.changes(), key=lambda record: record["key"]))
    return history, cold.short_cut_counts(scheduler)["resumed_passes"]


def test_a_resumed_pass_decides_records_and_explains_as_a_new_one_does():
    resumed = 0
    for seed in seeds(20):
        history, count = history_of(seed, resumes=True)
        assert history_of(seed, resumes=False) == (history, 0), f"seed {seed}"
        resumed += count
    assert resumed > 10 * len(seeds(20))
