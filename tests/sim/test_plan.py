"""The searches for a size and for settings, from Python."""

import random

import attrs
import numpy as np
import pytest

from vecsched import Cluster, Demand, InvalidInput, NodeGroup, Queue, load_fleet
from vecsched.config import Fleet
from vecsched.sim import Plan, TraceBuilder, plan, read_trace, simulate
from vecsched.sim.planning import sizes

HOUR = 3600


def log(*jobs):
    """Each job is (submit, runtime, pods of 8 GPUs), and then any options of `TraceBuilder.job`."""
    builder = TraceBuilder("synthetic")
    for number, (submit, runtime, pods, *options) in enumerate(jobs):
        options = dict(*options)
        demand = Demand.pods(pods, gpu=options.pop("gpu", 8))
        builder.job(number + 1, f"j{number}", submit, runtime, demand, **options)
    return builder.build()


def seeded_jobs(seed, count=60):
    rng = random.Random(seed)
    jobs = []
    for submit in sorted(rng.randrange(count * 500) for _ in range(count)):
        runtime = rng.choice([60, 600, HOUR, 3 * HOUR])
        options = {"queue": rng.choice("ab"), "max_runtime": 2 * runtime, "gpu": rng.choice([2, 8, 8])}
        jobs.append((submit, runtime, rng.choice([1, 1, 1, 2, 5]), options))
    return jobs


def east(count, *queues, **options):
    return Fleet([Cluster("east", [NodeGroup("n", count, {"gpu": 8})], **options)], queues)


def grow(trace, fleet, *targets, **options):
    return plan(trace, fleet, targets=targets, grow="east/n", **{"processes": 1, **options})


def meets(result, targets, each_queue):
    """Judge a plain replay, with none of the planner's code."""
    wait, queue = result.columns["wait"], result.columns["queue"]
    groups = [wait[queue == name] for name in set(queue)] if each_queue else [wait]
    measures = {"mean_wait": np.mean, "p95_wait": lambda own: np.percentile(own, 95), "max_wait": np.max}
    return result.started == result.jobs and all(
        result.utilization >= bound if name == "utilization" else max(map(measures[name], groups)) <= bound
        for name, bound in targets.items()
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_fewest_nodes_are_those_of_a_scan_of_every_size(seed, monkeypatch):
    rng, trace = random.Random(seed), log(*seeded_jobs(seed))
    queues = [
        Queue(name, policy=rng.choice(["strict_fifo", "greedy_capacity", "easy_backfill"])) for name in "ab"
    ]
    placement, today = rng.choice(["cluster", "nodes"]), rng.choice([0, 3, 10, 70])
    scan = [simulate(trace, east(size, *queues, placement=placement)) for size in range(50)]
    assert scan[-1].max_wait == 0
    if seed % 2:
        # As for a log that is too long to scan.
        monkeypatch.setattr(sizes, "_SCAN_JOBS", 0)
    for targets in (
        {"p95_wait": HOUR},
        {"mean_wait": 300, "max_wait": 2 * HOUR},
        {"max_wait": 0},
        {"utilization": 0.6},
        {"mean_wait": HOUR, "utilization": 0.55},
    ):
        each_queue = rng.random() < 0.5
        fleet = east(today, *queues, placement=placement)
        found = plan(trace, fleet, targets=targets, grow="east/n", each_queue=each_queue, processes=1)
        expected = next((size for size, each in enumerate(scan) if meets(each, targets, each_queue)), None)
        assert (found.nodes, found.met, bool(found.causes)) == (
            expected,
            expected is not None,
            expected is None,
        )


@pytest.mark.parametrize("each_queue, nodes", [(False, 22), (True, 24)])
def test_helios_needs_what_a_scan_finds(shared, each_queue, nodes):
    trace, fleet = (
        read_trace(shared / "traces/gpu/helios.csv"),
        load_fleet(shared / "traces/gpu/helios.fleet.yaml"),
    )
    large, small = fleet.clusters

    def is_enough(size):
        resized = attrs.evolve(large, nodes=[attrs.evolve(large.nodes[0], count=size)])
        return meets(simulate(trace, Fleet([resized, small], fleet.queues)), {"p95_wait": HOUR}, each_queue)

    found = plan(trace, fleet, targets="p95_wait=1h", grow="large/v100", each_queue=each_queue, processes=1)
    assert found.nodes == next(filter(is_enough, range(40))) == nodes


def test_a_size_is_found_below_a_larger_one_that_misses(monkeypatch):
    monkeypatch.setattr(sizes, "_SCAN_JOBS", 0)
    # With 4 or 5 nodes the gang starts at once and holds up the short jobs. With 3 they pass it.
    trace = log((0, HOUR, 1), (1, 10 * HOUR, 3), *((10 + 100 * n, 50, 2) for n in range(30)))
    found = grow(trace, east(8, Queue("q", policy="greedy_capacity")), "mean_wait=10m")
    assert (found.nodes, found.sizes[4].met, found.sizes[6].met) == (3, False, True)
    assert "These larger sizes miss a target: 4, 5." in " ".join(found.notes)


def test_jobs_that_never_start_do_not_make_a_small_fleet_look_good():
    found = grow(log((0, 60, 1), (100, 60, 6)), east(1), "max_wait=1h")
    assert isinstance(found, Plan)
    assert (found.nodes, found.given.overall.max_wait, found.given.met) == (6, 0, False)


def test_a_group_shrinks_to_nothing_if_another_suffices():
    groups = [NodeGroup("n", 5, {"gpu": 8}), NodeGroup("other", 2, {"gpu": 8})]
    found = grow(log((0, 60, 2)), Fleet([Cluster("east", groups)]), "max_wait=0")
    assert [group.count for group in found.fleet.clusters[0].nodes] == [0, 2]
    assert found.summary == "east/n needs 0 nodes for max_wait at most 0s: 5 fewer than the 5 it has."


def test_a_size_far_above_today_is_found():
    assert grow(log((0, 60, 700), (1, 60, 1)), east(1), "max_wait=0").nodes == 701


@pytest.mark.parametrize("pods, names", [(1, ("x",)), (4, ("x", "n-2", "n-3", "n-4"))])
def test_named_nodes_keep_their_names(pods, names):
    fleet = Fleet(
        [Cluster("east", [NodeGroup("n", 2, {"gpu": 8}, node_names=["x", "n-2"])], placement="nodes")]
    )
    assert grow(log((0, 60, pods)), fleet, "max_wait=0").fleet.clusters[0].nodes[0].node_names == names


THREE_AT_ONCE = ((0, HOUR, 1), (0, HOUR, 1), (0, HOUR, 1))


@pytest.mark.parametrize(
    "jobs, fleet, reason, words",
    [
        (THREE_AT_ONCE, east(1, Queue("q", max_resources={"gpu": 8})), "queue_resources", "max_wait is 2h"),
        (THREE_AT_ONCE, east(1, Queue("q", action_concurrency=1)), "action_concurrency", 'in queue "q"'),
        (THREE_AT_ONCE, east(1, capacity={"gpu": 8}), "cluster_capacity", "which more nodes do not raise"),
        (THREE_AT_ONCE, east(1, Queue("q", depth=1)), "depth", "2 jobs of queue"),
        (THREE_AT_ONCE, east(1, Queue("q", clusters=[])), "no_cluster", 'may not use cluster "east"'),
        ([(0, 60, 1, {"gpu": 16})], east(4), "infeasible", "The first is j0"),
        ([(0, HOUR, 1), (1, 60, 1, {"after": ["j0"]})], east(4), "dependency", "as with job j1"),
    ],
)
def test_a_target_that_no_size_meets_has_the_schedulers_reason(jobs, fleet, reason, words):
    found = grow(log(*jobs), fleet, "max_wait=1m")
    assert (found.met, found.nodes, found.fleet, found.planned) == (False, None, None, None)
    assert [cause.reason for cause in found.causes] == [reason]
    assert words in found.causes[0].message


def test_waits_and_utilization_can_exclude_each_other():
    found = grow(log((0, 10 * HOUR, 1), (0, HOUR, 1)), east(1), "max_wait=0", "utilization=90%")
    assert found.nodes is None
    assert "at least 2 nodes, and from there utilization is at most 55.0%" in found.causes[0].message


def test_a_queue_that_the_group_cannot_help_is_named_and_the_others_get_their_size():
    west = Cluster("west", capacity={"gpu": 8})
    fleet = Fleet([*east(1).clusters, west], [Queue("a", clusters=["east"]), Queue("b", clusters=["west"])])
    trace = log(*((0, HOUR, 1, {"queue": queue}) for queue in "aaabb"))
    found = grow(trace, fleet, "max_wait=1m", each_queue=True)
    assert (found.met, found.nodes, found.nodes_for_other_queues) == (False, None, 3)
    assert [(cause.queue, cause.reason) for cause in found.causes] == [("b", "cluster_capacity")]
    assert 'may not use cluster "east"' in found.causes[0].message


def test_each_week_has_its_own_need_and_idle_nodes_cost_too():
    week = 7 * 24 * HOUR
    trace = log(*((100 * n, 60, 1) for n in range(60)), *((2 * week, HOUR, 1) for _ in range(3)))
    found = grow(trace, east(2, prices={"gpu": 2}), "mean_wait=1m")
    assert (found.nodes, found.nodes_by_week()) == (2, {1: 1, 3: 3})
    assert [week.met for week in found.planned.weeks] == [True, False]
    assert (found.hourly_costs[2], found.hourly_costs[3], found.planned.cost) == (32, 48, pytest.approx(64))


def tune(trace, fleet, *targets, **options):
    return plan(trace, fleet, targets=targets or "mean_wait=1m", tune=True, **{"processes": 1, **options})


def test_tuned_settings_are_measured_on_the_last_third_of_a_whole_replay():
    trace = log(*seeded_jobs(1, 300))
    found = tune(trace, east(10))
    assert found.improved and found.changes
    for fleet, outcome in (east(10), found.given), (found.fleet, found.planned):
        assert outcome.overall.mean_wait == pytest.approx(simulate(trace, fleet).columns["wait"][200:].mean())
    assert found.planned.overall.mean_wait < found.given.overall.mean_wait
    assert sum(queue.guaranteed.gpus for queue in found.fleet.queues if queue.guaranteed) <= 80


@pytest.mark.parametrize("window_start_us", [None, 5 * HOUR * 10**6])
def test_utilization_on_the_last_third_is_of_its_own_jobs(window_start_us):
    trace = log((0, 12 * HOUR, 1), (HOUR, HOUR, 1), (10 * HOUR, 4 * HOUR, 1))
    found = tune(attrs.evolve(trace, window_start_us=window_start_us), east(4), "utilization=50%")
    assert found.given.utilization == pytest.approx(0.25)
    assert [cause.reason for cause in found.causes] == ["utilization"]


def test_the_last_third_does_not_sway_the_search():
    jobs = seeded_jobs(1, 150)
    other = [*jobs[:100], *((submit, 5 * runtime, 1, {"queue": "a"}) for submit, runtime, *_ in jobs[100:])]
    assert tune(log(*jobs), east(10)).searched == tune(log(*other), east(10)).searched


def test_settings_that_win_only_on_the_searched_part_are_not_taken():
    early = [(0, HOUR, 1), (1, 60, 2), *((2 + n, 1, 1) for n in range(4))]
    # Here the job that may pass the gang runs for long, and holds it up.
    late = [(10 * HOUR, 60, 1), (10 * HOUR + 1, 60, 2), (10 * HOUR + 2, HOUR, 1)]
    found = tune(log(*early, *late), fleet := east(2, Queue("q")), order="oldest")
    given, best = found.searched
    assert best.overall.mean_wait < given.overall.mean_wait
    assert (found.improved, found.fleet, found.changes, found.planned) == (False, fleet, (), found.given)
    assert found.summary.startswith("The search found nothing better")


def test_a_target_that_is_met_is_not_given_up_to_come_nearer_to_another():
    # Short jobs that pass the gang wait far less, and the last of them delays it.
    burst = [(0, HOUR, 1), (1, 60, 2), *((2 + n, 1, 1) for n in range(20)), (30, 1.1 * HOUR, 1)]
    trace = log(*((day * 24 * HOUR + submit, *rest) for day in range(3) for submit, *rest in burst))
    assert tune(trace, east(2), "mean_wait=1s", order="oldest").planned.overall.max_wait > 65 * 60
    assert (
        tune(trace, east(2), "mean_wait=1s", "max_wait=65m", order="oldest").planned.overall.max_wait
        <= 65 * 60
    )


def test_the_seed_fixes_the_answer_whatever_the_number_of_processes():
    trace = log(*seeded_jobs(2, 200))
    alone, parallel = (tune(trace, east(10), seed=5, each_queue=True, processes=count) for count in (1, 2))
    assert (alone.figures(), alone.fleet) == (parallel.figures(), parallel.fleet)
    assert tune(trace, east(10), seed=6, each_queue=True).searched != alone.searched


def test_a_given_policy_is_not_searched():
    found = tune(log(*seeded_jobs(1, 150)), east(10), policy="easy_backfill")
    assert {queue.policy for queue in found.fleet.queues} == {"easy_backfill"}


def interrupt_at(share):
    pending = [KeyboardInterrupt]

    def progress(done):
        if done >= share and pending:
            raise pending.pop()

    return progress


def test_an_interrupt_gives_the_best_so_far():
    trace = log(*seeded_jobs(1, 300))
    tuned = tune(trace, east(10), progress=interrupt_at(0.1))
    assert (tuned.interrupted, tuned.improved, tuned.replays < 12) == (True, True, True)
    grown = grow(trace, east(100), "p95_wait=1h", progress=interrupt_at(0.12))
    assert (grown.interrupted, grown.planned.met) == (True, True)
    assert grow(trace, east(100), "p95_wait=1h").nodes < grown.nodes < 100


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"targets": "p95=1h"}, "is not one of: mean_wait"),
        ({"targets": "p95_wait"}, "has no equals sign"),
        ({"targets": "p95_wait=soon"}, 'target p95_wait "soon"'),
        ({"targets": "utilization<=80%"}, "the least for utilization"),
        ({"targets": {"utilization": 80}}, "Write it as 70% or 0.7"),
        ({"targets": ["max_wait=1h", "max_wait=2h"]}, "two targets for max_wait"),
        ({"targets": []}, "needs a target"),
        ({"targets": 5}, "must be a mapping"),
        ({"grow": "east/m"}, "one of: east/n"),
        ({"grow": None}, "Give one of --grow"),
        ({"tune": True}, "Give one of --grow"),
        ({"grow": None, "tune": True}, "submitted at one instant"),
        ({"processes": 0}, "processes"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(arguments, words):
    with pytest.raises(InvalidInput, match=words):
        plan(log(*THREE_AT_ONCE), east(1), **{"targets": "max_wait=1h", "grow": "east/n", **arguments})
