"""Real job logs, against start times from an independent simulator."""

import functools

import numpy as np
import pytest

from vecsched.sim import read_trace, simulate

read_once = functools.lru_cache(maxsize=1)(read_trace)


@pytest.mark.parametrize("policy", ["strict_fifo", "easy_backfill"])
@pytest.mark.parametrize("log", ["KTH-SP2", "CTC-SP2", "SDSC-BLUE"])
def test_every_job_starts_at_the_reference_second(shared, log, policy):
    result = simulate(read_once(shared / f"traces/swf/{log}.swf.gz"), policy=policy)
    expected = np.loadtxt(shared / f"traces/reference/{log}.{policy}.csv.gz", delimiter=",", skiprows=1)
    found = np.column_stack([result.columns["id"].astype(float), result.columns["start"]])
    np.testing.assert_array_equal(found[found[:, 0].argsort()], expected[expected[:, 0].argsort()])


@pytest.mark.parametrize(("policy", "mean_wait"), [("strict_fifo", 10_878), ("easy_backfill", 451)])
def test_helios_mean_wait(shared, policy, mean_wait):
    gpu = shared / "traces/gpu"
    result = simulate(gpu / "helios.csv", gpu / "helios.fleet.yaml", policy=policy)
    assert (result.started, round(result.mean_wait)) == (1867, mean_wait)


def test_itp_runs_on_its_three_clusters_and_never_overfills_one(shared):
    trace = read_trace(shared / "traces/gpu/itp.csv.gz")
    result = simulate(trace, shared / "traces/gpu/itp.fleet.yaml")
    assert result.started == 69_351
    gpus = np.array([demand.total.gpus for demand in trace.demands])[trace.demand]
    for cluster, size in {"east": 768, "west": 512, "north": 256}.items():
        here = result.columns["cluster"] == cluster
        times = np.concatenate([result.columns["start"][here], result.columns["end"][here]])
        changes = np.concatenate([gpus[here], -gpus[here]])
        assert 0 < changes[np.lexsort((changes, times))].cumsum().max() <= size


@pytest.mark.parametrize(
    ("name", "started", "timed_out"),
    [("KTH-SP2-1996-2.1-cln", 28_475, 475), ("NASA-iPSC-1993-3.1-cln", 18_239, 0)],
)
def test_logs_run_as_the_archive_publishes_them(shared, name, started, timed_out):
    result = simulate(shared / f"traces/raw/{name}.swf.gz", policy="easy_backfill")
    assert (result.started, result.timed_out) == (started, timed_out)


def test_prediction_cuts_the_slowdown_at_little_cost_to_wide_jobs(shared):
    ratios = []
    for log, cpus in ("KTH-SP2", 100), ("CTC-SP2", 338), ("SDSC-BLUE", 1152):
        trace = read_once(shared / f"traces/swf/{log}.swf.gz")
        wide = 4 * np.array([demand.pod_count for demand in trace.demands])[trace.demand] >= cpus
        easy, predictive = (
            np.array([r.mean_bounded_slowdown, (r.columns["start"] - r.columns["submit"])[wide].mean()])
            for r in (simulate(trace, policy=f"{kind}_backfill") for kind in ("easy", "predictive"))
        )
        ratios.append(predictive / easy)
    assert np.exp(np.log(ratios).mean(axis=0)).round(2).tolist() == [0.55, 1.08]


def test_shortest_first_cuts_the_slowdown_further_and_wide_jobs_gain_too(shared):
    ratios = []
    for log, cpus in ("KTH-SP2", 100), ("CTC-SP2", 338), ("SDSC-BLUE", 1152):
        trace = read_once(shared / f"traces/swf/{log}.swf.gz")
        wide = 4 * np.array([demand.pod_count for demand in trace.demands])[trace.demand] >= cpus
        easy, shortest = (
            np.array([r.mean_bounded_slowdown, r.columns["wait"][wide].mean(), r.max_wait])
            for r in (
                simulate(trace, policy="easy_backfill"),
                simulate(trace, policy="predictive_backfill", order="shortest"),
            )
        )
        ratios.append(shortest / easy)
    slowdown, wide_wait, longest_wait = np.exp(np.log(ratios).mean(axis=0))
    assert slowdown <= 0.43
    assert wide_wait <= 0.97
    assert longest_wait <= 1.4
