"""`vecsched plan`: its files, its page and its processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vecsched import load_fleet
from vecsched.cli import main

SCRIPT = "<script>document.title='run'</script>"
JOBS = "id,submit,runtime,pods,gpu,queue\n" + "".join(
    f"j{n},{n // 3 * 200_000},1h,1,8,{SCRIPT if n % 2 else '007'}\n" for n in range(18)
)
FLEET = f"""
clusters:
  - name: east
    placement: nodes
    labels: {{version: 1.10, empty: "null"}}
    prices: {{H100: 2.5}}
    nodes:
      - {{name: n, count: 1, resources: {{cpu: 500m, memory: 1.5Ti, gpu: "H100:8"}}, labels: {{rack: r1}}}}
      - {{name: kept, count: 1, resources: {{cpu: 4}}, taints: [a=b], node_names: [box]}}
  - {{name: cloud, capacity: {{cpu: 64}}}}
queues:
  - {{name: 007, tenant: team, hold_after: null, backfill_depth: null, guaranteed: {{gpu: "H100:4"}}}}
  - {{name: "{SCRIPT}", priority: high, grace: 2m, admit_from: [ml]}}
  - {{name: closed, clusters: [], depth: 0}}
tenants: [{{name: team, half_life: 7d}}]
"""
GROW = ("--grow", "east/n", "--target", "max_wait=1m")
SWF = "; MaxProcs: 4\n" + "".join(f"{n} {n} 0 100 2 -1 -1 2 100 -1 1 1 1 1 1 1 -1 -1\n" for n in range(1, 7))
SACCT = "JobID|Partition|Submit|Start|Elapsed|AllocCPUS|State\n" + "".join(
    f"{n}|batch|2026-03-02T0{n}:00:00|2026-03-02T0{n}:00:00|00:30:00|4|COMPLETED\n" for n in range(1, 4)
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.csv").write_text(JOBS)
    Path("fleet.yaml").write_text(FLEET)

    def run(*arguments, code=0, log=("jobs.csv", "--fleet", "fleet.yaml")):
        result = CliRunner().invoke(main, ["plan", *log, "--processes", "1", *arguments])
        assert result.exit_code == code, (result.output, result.exception)
        return result

    return run


@pytest.mark.parametrize("name", ["out.yaml", "out.json"])
def test_the_planned_fleet_differs_only_in_the_count(run, name):
    answer = json.loads(run(*GROW, "--json", "--fleet-out", name).stdout)
    assert (answer["nodes"], answer["met"], answer["nodes_given"]) == (3, True, 1)
    assert {each["nodes"]: each["hourly_cost"] for each in answer["sizes"]}[3] == 60
    Path("expected.yaml").write_text(FLEET.replace("name: n, count: 1", "name: n, count: 3"))
    assert load_fleet(name) == load_fleet("expected.yaml")


def test_queues_that_the_replay_made_up_stay_out_of_the_fleet(run):
    Path("fleet.yaml").write_text(FLEET.partition("queues:")[0])
    run(*GROW, "--fleet-out", "out.yaml")
    assert load_fleet("out.yaml").queues == ()


def test_with_nothing_better_the_fleet_is_written_as_given(run):
    assert (
        "found nothing better" in run("--tune", "--target", "max_wait=1m", "--fleet-out", "out.yaml").stdout
    )
    assert load_fleet("out.yaml") == load_fleet("fleet.yaml")


def test_without_an_answer_the_fleet_file_stays_and_the_report_has_the_cause(run):
    Path("fleet.yaml").write_text(
        FLEET.replace("priority: high", "action_concurrency: 1").replace("placement: nodes", "")
    )
    Path("out.yaml").write_text("earlier")
    assert json.loads(run(*GROW, "--json").stdout)["met"] is False
    result = run(*GROW, "--fleet-out", "out.yaml", "--report", "plan.html", code=1)
    assert "out.yaml was not written" in result.stderr
    assert Path("out.yaml").read_text() == "earlier"
    assert "action_concurrency" in Path("plan.html").read_text()
    assert sorted(os.listdir()) == ["fleet.yaml", "jobs.csv", "out.yaml", "plan.html"]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("--fleet-out", "fleet.yaml"), "one of the inputs"),
        (("--fleet-out", "a", "--report", "a"), "both write to a"),
        (("--fleet-out", "-", "--json"), "both write to standard output"),
        (("--seed", "x"), "--seed"),
        (("--report", "a", "--grow", "east/kept"), "plan takes one --grow"),
        (("--fleet", "fleet.yaml"), "plan takes one --fleet"),
        (("--policy", "strict_fifo", "--policy", "easy_backfill"), "plan takes one --policy"),
        (("--order", "oldest,shortest"), "plan takes one --order"),
    ],
)
def test_a_mistake_writes_nothing(run, arguments, words):
    assert words in run(*GROW, *arguments, code=1).stderr
    assert sorted(os.listdir()) == ["fleet.yaml", "jobs.csv"]


def test_an_unknown_group_writes_nothing(run):
    result = run("--grow", "west/n", "--target", "max_wait=1m", "--report", "a", code=1)
    assert "is not a node group" in result.stderr
    assert sorted(os.listdir()) == ["fleet.yaml", "jobs.csv"]


def test_the_cluster_made_up_for_a_batch_log_is_neither_grown_nor_written(run):
    Path("log.sacct").write_text(SACCT)
    refused = run("--grow", "peak/cpu", "--target", "max_wait=0", log=["log.sacct"], code=1)
    assert "a fleet file (--fleet) that lists your nodes" in refused.stderr
    run("--tune", "--target", "max_wait=0", "--fleet-out", "out.yaml", log=["log.sacct"])
    planned = load_fleet("out.yaml")
    assert (planned.clusters, [queue.name for queue in planned.queues]) == ((), ["batch"])


def test_utilization_names_its_resource(run):
    Path("log.swf").write_text(SWF)
    assert "GPU use" in run(*GROW).stdout
    tune = "--tune", "--target", "max_wait=0"
    assert "CPU use" in run(*tune, "--report", "plan.html", log=["log.swf"]).stdout
    assert "CPU use" in Path("plan.html").read_text()
    assert json.loads(run(*tune, "--json", log=["log.swf"]).stdout)["given"]["utilization_of"] == "cpu"


def test_a_size_that_misses_only_by_leaving_a_job_out_shows_it(run):
    Path("jobs.csv").write_text("id,submit,runtime,pods,gpu,queue\na,0,1h,1,8,007\nb,2h,1h,2,8,007\n")
    assert "1 (given) missed 1 of 2 0s" in " ".join(run(*GROW).stdout.split())


def test_an_swf_log_needs_no_fleet(run):
    Path("log.swf").write_text(SWF)
    grown = run("--grow", "machine/cpu", "--target", "max_wait=0", "--json", log=["log.swf"])
    assert json.loads(grown.stdout)["nodes"] == 12
    run("--tune", "--target", "max_wait=0", "--fleet-out", "out.yaml", log=["log.swf"])
    assert load_fleet("out.yaml").clusters[0].capacity.cpu_milli == 4000


def test_the_page_draws_offline_on_a_phone_and_names_stay_text(run, tmp_path, chromium):
    run(*GROW, "--each-queue", "--report", "grow.html")
    run("--tune", "--target", "max_wait=1m", "--report", "tune.html")
    page = chromium.new_page(offline=True, viewport={"width": 390, "height": 800})
    for name in "tune.html", "grow.html":
        page.goto((tmp_path / name).as_uri())
        assert (page.locator("script").count(), SCRIPT in page.inner_text("#queues")) == (0, True)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.inner_text(".verdict").startswith("east/n needs 3 nodes")
    assert page.locator("#sizes th").count() == page.locator(".chosen td").count() == 10
    assert page.inner_text(".chosen").split()[-2:] == ["60.00", "+40.00"]
    assert [line.bounding_box()["width"] > 200 for line in page.locator("polyline").all()] == [True] * 6
    assert page.locator(".weeks tbody tr").count() == 2


# It has no `__main__` guard. Once its processes are at work, it prints their ids and waits for a signal.
SEARCH = """
import os, pathlib, sys, time
from vecsched.cli import main, plan

def pause_once(share, is_first=[True]):
    children = pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text()
    if children and is_first:
        is_first.clear()
        print(children, file=sys.stderr, flush=True)
        time.sleep(60)

plan._in_percent = lambda bar: pause_once
main("plan jobs.csv --fleet fleet.yaml --tune --target max_wait=1m --processes 2 --json".split())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_search_that_is_interrupted_or_killed(run, number):
    Path("search.py").write_text(SEARCH)
    with subprocess.Popen(
        [sys.executable, "search.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as search:
        assert len(search.stderr.readline().split()) == 2
        os.killpg(search.pid, number)
        # The workers hold these pipes too, so this returns only when all of them have ended.
        out, errors = search.communicate(timeout=60)
    assert errors == ""
    if number == signal.SIGINT:
        assert (search.returncode, json.loads(out)["interrupted"]) == (130, True)
