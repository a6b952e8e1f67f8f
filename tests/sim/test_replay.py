"""The event loop, on the real scheduler."""

import numpy as np
import pytest

from vecsched import Cluster, InvalidInput, NodeGroup, Queue, Resources
from vecsched.config import Fleet
from vecsched.sim import read_trace, simulate
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import p95_of
from vecsched.sim.replay.scenario import prepare
from vecsched.sim.traces import synthetic

EAST = Cluster("east", [NodeGroup("n", 1, Resources(cpu=16, gpu=8))])


@pytest.fixture
def run(tmp_path):
    def run(*rows, header="id,submit,runtime,gpu,max_runtime", queues=(), clusters=(EAST,), policy=None):
        (tmp_path / "t.csv").write_text("\n".join([header, *rows, ""]))
        return simulate(tmp_path / "t.csv", Fleet(clusters, queues), policy=policy)

    return run


def column(result, name):
    return dict(zip(result.columns["id"], result.columns[name].tolist(), strict=True))


def test_policies_differ_in_what_passes_the_head(run):
    rows = ("a,0,100,4,100", "gang,1,10,8,10", "long,2,500,2,500", "short,3,50,2,50")
    starts = {
        policy: column(run(*rows, policy=policy), "start")
        for policy in ("strict_fifo", "greedy_capacity", "easy_backfill")
    }
    assert starts == {
        "strict_fifo": {"a": 0, "gang": 100, "long": 110, "short": 110},
        "greedy_capacity": {"a": 0, "gang": 502, "long": 2, "short": 3},
        "easy_backfill": {"a": 0, "gang": 100, "long": 110, "short": 3},
    }


def test_figures(run):
    result = run("a,100,60,8,", "b,110,5,4,", "c,120,35,4,")
    assert (result.jobs, result.started, result.mean_wait, result.max_wait) == (3, 3, 30, 50)
    assert result.mean_bounded_slowdown == pytest.approx((1 + 55 / 10 + 75 / 35) / 3)
    assert result.makespan == 95
    assert result.utilization == pytest.approx((8 * 60 + 4 * 5 + 4 * 35) / (8 * 95))


def test_utilization_counts_the_capacity_that_lowers_the_nodes(run):
    capped = Cluster("east", EAST.nodes, capacity=Resources(gpu=4))
    result = run("a,0,10,2,4", header="id,submit,runtime,gpu,cpu", clusters=[capped])
    assert result.utilization_by_resource == {"gpu": 0.5, "cpu": 0.25}
    assert run("a,0,10,2,", clusters=[Cluster("unknown")]).utilization is None


def test_all_finishes_of_an_instant_come_before_its_tick(run):
    result = run("a,0,10,4,", "b,0,10,4,", "gang,1,10,8,", "small,2,10,4,", policy="greedy_capacity")
    assert column(result, "start") == {"a": 0, "b": 0, "gang": 10, "small": 20}


def test_a_job_of_no_length_gives_its_room_back_at_once(run):
    result = run("a,5,0,8,", "b,5,0,8,0", "c,5,7,8,", "d,5,0,8,")
    assert column(result, "start") == {"a": 5, "b": 5, "c": 5, "d": 12}
    assert set(result.columns["state"]) == {"succeeded"}


def test_a_job_ends_at_its_limit(run):
    result = run("over,0,100,8,30", "exact,0,30,8,30")
    assert column(result, "end") == {"over": 30, "exact": 60}
    assert column(result, "state") == {"over": "timed_out", "exact": "succeeded"}
    assert result.timed_out == 1


def test_fractions_of_a_second_add_up_exactly(run):
    result = run("a,1700000000.1,0.2,8,", "b,1700000000.3,1,8,")
    assert result.max_wait == 0


def test_a_head_becomes_overdue_between_events(tmp_path):
    (tmp_path / "t.csv").write_text("id,submit,runtime,gpu\na,0,500,8\nb,10,1,8\n")
    trace = read_trace(tmp_path / "t.csv")
    replay = Replay(trace, prepare(trace, Fleet([EAST], [Queue("q", hold_after=60)]), None))
    replay.run_until(10_000_000)
    assert replay._next_instant_us() == 70_000_000


def test_jobs_that_never_start_are_counted_with_the_reason(run):
    result = run("huge,0,1,9,", "a,1,10,8,", "late,2,1,1,", queues=[Queue("q", depth=2)])
    assert column(result, "state") == {"huge": "pending", "a": "succeeded", "late": "rejected"}
    assert result.never_started == {"infeasible": 1, "depth": 1}
    assert result.never_started_examples["infeasible"].startswith("huge: ")
    assert np.isnan(result.columns["start"]).tolist() == [True, False, True]
    assert (result.started, result.mean_wait) == (1, 0)


def test_a_queue_may_fail_infeasible_jobs(run):
    result = run("huge,0,1,9,", queues=[Queue("q", on_infeasible="fail")])
    assert column(result, "state") == {"huge": "failed"}
    assert result.never_started == {"infeasible": 1}
    assert (result.mean_wait, result.utilization) == (None, None)


def test_runs_reach_the_scheduler(run):
    queues = [Queue("q", per_run_concurrency=1)]
    result = run("a,0,10,r", "b,0,10,r", "c,0,10,s", header="id,submit,runtime,run", queues=queues)
    assert column(result, "start") == {"a": 0, "b": 10, "c": 0}


def test_queues_are_made_only_when_the_fleet_lists_none(run):
    rows, header = ("a,0,1,prod", "b,0,1,bacth"), "id,submit,runtime,queue"
    assert column(run(*rows, header=header), "queue") == {"a": "prod", "b": "bacth"}
    with pytest.raises(InvalidInput, match=r't.csv:3: queue "bacth" is not in .* Did you mean "batch"'):
        run(*rows, header=header, queues=[Queue("prod"), Queue("batch")])


def test_queues_keep_their_own_policies_unless_one_is_given(run):
    options = {
        "header": "id,submit,runtime,queue",
        "queues": [Queue("p"), Queue("q", policy="easy_backfill")],
    }
    assert run("a,0,1,p", "b,0,1,q", **options).policy == "mixed"
    assert run("a,0,1,p", "b,0,1,q", **options, policy="Greedy_Capacity").policy == "greedy_capacity"


def test_time_past_the_clock_is_refused(run):
    with pytest.raises(InvalidInput, match="job c would end past the limit"):
        run(*(f"{id},0,4000000000,8," for id in "abc"))


def test_the_scheduler_stays_consistent_through_the_synthetic_week():
    trace = synthetic.week(3)
    replay = Replay(trace, prepare(trace, synthetic.fleet(), "easy_backfill"))
    for hour in range(0, 7 * 24, 6):
        replay.run_until(hour * 3600 * 10**6)
        replay.scheduler.validate()
    replay.run()
    assert (replay.start_us >= trace.submit_us).all()


@pytest.mark.parametrize("count", [1, 2, 3, 20, 21, 1000])
def test_the_95th_percentile_is_numpys(count):
    waits = np.random.default_rng(count).exponential(1000, count)
    assert p95_of(waits) == pytest.approx(np.percentile(waits, 95), rel=1e-12)
