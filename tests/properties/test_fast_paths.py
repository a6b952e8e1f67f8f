"""The tick's short cuts change no decision, and the random scenarios do reach them."""

import random
from collections import Counter

import pytest

from properties import values
from properties.moves import MOVES, Scenario
from properties.promises import Clock
from properties.seeds import seeds
from vecsched import Cluster, Demand, NodeGroup, Queue, Scheduler, Tenant
from vecsched._engine import cold


def plain_fleet(pick):
    """Mostly what the express path serves, with a few queues that it does not."""
    clusters = [
        Cluster(name, capacity=values.node(pick, True)) for name in values.CLUSTERS[: pick([1, 2, 3])]
    ]
    names = [cluster.name for cluster in clusters]
    plain = {"run_concurrency": None, "per_run_concurrency": None, "depth": None, "prefer": None}
    queues = [
        values.queue(
            pick, name, names, guaranteed=pick([None, *values.GUARANTEES]), **pick([plain] * 5 + [{}])
        )
        for name in values.QUEUES
    ]
    return {"clusters": clusters, "queues": queues, "use_workers": pick([False, True])}


def history_of(seed, *, express):
    """Return all that a seed's ticks decide and record, and how many turns were express."""
    pick, clock = random.Random(seed).choice, Clock()
    fleet = plain_fleet(pick)
    scheduler = Scheduler(**fleet, clock=clock)
    if not express:
        cold.forbid_express(scheduler)
    for number in range(6 if fleet["use_workers"] else 0):
        scheduler.connect_worker(f"w{number}", pick(fleet["clusters"]).name, pick([1, 2, 5]))
    demands = [values.demand(pick, True) for _ in range(6)]
    history, in_flight = [], []
    for step in range(40):
        for number in range(pick([0, 1, 2, 6])):
            options = pick([{}] * 6 + [{"task": "t"}, {"run": "r"}, {"preemptible": True}, {"deadline": 50}])
            queue = pick([queue.name for queue in fleet["queues"] if queue.depth is None] or [None])
            if queue:
                runtime = pick(values.RUNTIMES)
                scheduler.submit(
                    f"a{step}-{number}", pick(demands), queue=queue, max_runtime=runtime, **options
                )
        decisions = scheduler._tick_up_to(pick([1, 2, 1000, 1000]))
        scheduler.validate()
        history += [list(decisions.placed), decisions.stops, decisions.next_wakeup, scheduler.stats()]
        history.append(sorted(scheduler.changes(), key=lambda record: record["key"]))
        in_flight += [placement.action for placement in decisions.placed]
        clock.now += pick([0, 1, 10])
        for _ in range(min(pick([0, 2, 9]), len(in_flight))):
            scheduler.finish(in_flight.pop(pick(range(len(in_flight)))))
    return history, cold.short_cut_counts(scheduler)["express_turns"]


def test_the_express_path_decides_and_records_as_the_general_one_does():
    express_turns = 0
    for seed in seeds(100):
        with_express, turns = history_of(seed, express=True)
        assert history_of(seed, express=False) == (with_express, 0), f"seed {seed}"
        express_turns += turns
    assert express_turns > 5 * len(seeds(100))


@pytest.mark.parametrize(
    ("queue", "cluster", "options", "is_express"),
    [
        ({}, {}, {}, True),
        ({"max_resources": {"gpu": 4}, "priority": 7}, {}, {"max_runtime": 60, "run": "r"}, True),
        ({"tenant": "t"}, {}, {}, False),
        ({"run_concurrency": 5}, {}, {}, False),
        ({"guaranteed": {"gpu": 1}, "lend": "none"}, {}, {}, False),
        ({}, {"placement": "nodes"}, {}, False),
        ({}, {}, {"preemptible": True}, False),
        ({}, {}, {"deadline": 60}, False),
    ],
)
def test_only_what_is_listed_as_plain_takes_the_express_path(queue, cluster, options, is_express):

    groups = [NodeGroup("n", 1, {"gpu": 8})]
    scheduler = Scheduler([Cluster("c", groups, **cluster)], [Queue("default", **queue)], [Tenant("t")])
    scheduler.submit("a", Demand.pods(1, gpu=1), **options)
    assert len(scheduler.tick().placed) == 1
    assert cold.short_cut_counts(scheduler)["express_turns"] == is_express


def test_the_comparison_with_the_model_reaches_every_short_cut():
    taken = Counter()
    # These are the seeds of the comparison. Two that are known to suffice go first, to save time.
    for seed in (0, 56, *range(100)):
        pick = random.Random(seed).choice
        scenario = Scenario(pick)
        scenario.open()
        for _ in range(120):
            getattr(scenario, pick(MOVES))()
            taken |= Counter(cold.short_cut_counts(scenario.pair.engine))
        del taken["resumed_passes"]  # test_resumed_passes.py has scenarios of its own for this one
        if len(taken) == 4:
            break
    assert set(taken) == {"express_turns", "shadow_cache_hits", "fast_forwards", "soonest_plans"}
