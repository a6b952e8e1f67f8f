"""The report, one job's waits, and scaled arrivals."""

import csv
import html
import json
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from vecsched.cli import main
from vecsched.sim import read_trace, simulate
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import summarise
from vecsched.sim.replay.scenario import prepare
from vecsched.sim.report import charts, review

SCRIPT = "<script>document.title='run'</script>"
JOBS = f"""id,submit,runtime,pods,gpu,max_runtime,queue
first,0,1000,1,6,1000,=cmd()
{SCRIPT},100,500,2,8,500,=cmd()
small,200,100,1,1,100,=cmd()
other,5000,100,1,1,100,<img src=x>
"""
FLEET = "clusters: [{name: east, placement: nodes, nodes: [{name: n, count: 2, resources: {gpu: 8}}]}]"
BOTH = ("--policy", "strict_fifo", "--policy", "easy_backfill")
BOXES = """selector => [...document.querySelectorAll(selector)]
    .map(each => each.getBoundingClientRect().toJSON()).filter(box => box.width)"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text(JOBS)
    (tmp_path / "fleet.yaml").write_text(FLEET)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, ["simulate", "jobs.csv", "--fleet", "fleet.yaml", *arguments])
        assert result.exit_code == code, (result.output, result.exception)
        return result

    return run


def test_the_report_draws_in_a_browser_offline_and_names_stay_text(run, tmp_path, chromium):
    run(*BOTH, "--report", "review.html", "--jobs-out", "out.csv")
    page, requests = chromium.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "review.html").as_uri())
    assert (len(requests), page.locator("script, img").count()) == (1, 0)
    assert (
        page.locator(".verdict")
        .inner_text()
        .startswith("Jobs wait least under easy_backfill: 3m45s on average, against 9m10s under strict_fifo.")
    )
    assert page.locator("h2").count() == 7
    assert all(text in page.inner_text("body") for text in (SCRIPT, "=cmd()", "<img src=x>"))
    lines = page.locator("polyline").all()
    assert [line.bounding_box()["width"] > 500 for line in lines] == [True] * 6
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with open(tmp_path / "out.csv") as file:
        assert next(csv.DictReader(file))["queue"] == "'=cmd()"


def test_the_report_can_be_read_on_a_phone(run, tmp_path, chromium):
    header, *rows = JOBS.splitlines()
    (tmp_path / "jobs.csv").write_text(f"{header},start\n" + "".join(f"{row},9000\n" for row in rows))
    run(*BOTH, "--order", "shortest", "--report", "review.html")
    page = chromium.new_page()
    page.goto((tmp_path / "review.html").as_uri())
    assert page.locator("#real-waits h3").all_inner_texts() == ["Overall", "By job size", "By queue"]
    for width in 320, 390, 768, 920:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert min(box["width"] for box in page.evaluate(BOXES, ".bars .track")) > 250
        assert max(box["height"] for box in page.evaluate(BOXES, ".bars b")) < 45
        marks = page.evaluate(BOXES, ".mark")
        assert not [(a, b) for a, b in pairwise(marks) if a["y"] == b["y"] and a["right"] > b["left"]]


def real_waits_in(run, tmp_path, starts, *arguments):
    """Return the section's text for two jobs that wait 0 and 1,000 seconds in a replay, and a third."""
    rows = zip(("a,0,1000,2,8,x", "b,0,60,1,1,y", "unlogged,5000,60,1,1,y"), (*starts, ""), strict=True)
    text = "".join(f"{row},{start}\n" for row, start in rows)
    (tmp_path / "jobs.csv").write_text(f"id,submit,runtime,pods,gpu,queue,start\n{text}")
    section = (
        run("--report", "-", *arguments).stdout.partition('id="real-waits">')[2].partition("</section>")[0]
    )
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


@pytest.mark.parametrize(
    ("starts", "sentence", "share", "cause"),
    [
        ((0, 1100), "agree well: jobs really waited 9m10s on average, and wait 8m20s", 100, "priorities"),
        ((7200, 0), "shorter than real ones: jobs really waited 1h on average", 0, "outages"),
        ((0, 0), "longer than real ones: jobs really waited 0s on average", 50, "larger"),
    ],
)
def test_real_waits_are_judged_against_replayed_ones(run, tmp_path, starts, sentence, share, cause):
    text = real_waits_in(run, tmp_path, starts)
    assert all(part in text for part in (sentence, f"For {share}% of jobs", cause, "leaves out 1 job ")), text


def test_real_waits_are_shown_by_size_and_queue_but_not_at_another_load(run, tmp_path):
    text = real_waits_in(run, tmp_path, (120, 1800), "--policy", "strict_fifo")
    assert "16 GPUs 1 job In the log 2m 2m 2m strict_fifo 0s 0s 0s" in text
    assert "y 1 job In the log 30m 30m 30m strict_fifo 16m40s 16m40s 16m40s" in text
    assert real_waits_in(run, tmp_path, (120, 1800), "--load", "2") == ""
    assert real_waits_in(run, tmp_path, ("", "")) == ""


def test_the_longest_waits_are_of_any_size_and_gangs_keep_a_place(run, tmp_path):
    singles = "".join(f"single{n},2,60,1,8\n" for n in range(14))
    (tmp_path / "jobs.csv").write_text(
        f"id,submit,runtime,pods,gpu\nfirst,0,60,1,8\ngang,1,36000,2,8\n{singles}"
    )
    trace = read_trace("jobs.csv")
    replay = Replay(trace, prepare(trace, "fleet.yaml", "strict_fifo"))
    replay.run()
    listed = [trace.ids[each.job] for each in review(replay, summarise(replay)).blocked]
    assert listed == [*(f"single{n}" for n in (12, 13, 10, 11, 8)), "gang"]


@pytest.mark.parametrize(
    ("limits", "options", "note"),
    [
        ([600] * 10, BOTH, "Every max_runtime equals its job&#39;s runtime, which flatters backfill"),
        ([601] * 9 + [900], ("--policy", "predictive_backfill"), "Nearly every max_runtime"),
        ([600, ""], ("--policy", "strict_fifo", "--order", "shortest"), "flatters the order shortest"),
        ([600, 900], BOTH, None),
        ([600], ("--policy", "strict_fifo"), None),
    ],
)
def test_exact_limits_get_a_note_where_they_help(run, tmp_path, limits, options, note):
    rows = "".join(f"{n},0,600,{limit}\n" for n, limit in enumerate(limits))
    (tmp_path / "jobs.csv").write_text(f"id,submit,runtime,max_runtime\n{rows}")
    page = run(*options, "--report", "-").stdout
    assert note in page if note else "flatters" not in page


def test_the_time_in_each_reason_is_estimated_closely(run):
    trace = read_trace("jobs.csv")
    replay = Replay(trace, prepare(trace, "fleet.yaml", "strict_fifo"))
    replay.run()
    found = review(replay, summarise(replay))
    assert found.shares_by_reason == pytest.approx(
        {"cluster_capacity": 1400 / 2200, "behind_head": 800 / 2200}, abs=0.001
    )
    assert [(each.job, each.reason) for each in found.blocked] == [
        (2, "behind_head"),
        (1, "cluster_capacity"),
    ]
    assert found.fragmentation[1].max() == 7


def test_a_level_is_the_mean_over_each_stretch():
    spans = np.array([100.0, 115]), np.array([115.0, 140]), np.array([2.0, 4])
    assert charts.mean_level(*spans, np.array([100.0, 110, 120, 130])).tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    "rows",
    [
        "a,0,0,1,1,,q",
        "a,0,5,9,9,,q",
        "a,1700000000,5,1,0,,q",
        "\n".join(f"{n},0,5,1,8,,q{n}" for n in range(40)),
    ],
)
def test_odd_traces_have_a_report_too(run, tmp_path, rows):
    (tmp_path / "jobs.csv").write_text(f"{JOBS.splitlines()[0]}\n{rows}\n")
    (tmp_path / "more.yaml").write_text("clusters: [{name: unknown}]")
    for fleets in (), ("--fleet", "more.yaml"):
        page = run(*fleets, "--report", "-").stdout
        assert page.strip().endswith("</html>")
        assert "nan" not in page


def test_why_follows_a_job_through_its_reasons(run):
    strict, easy = json.loads(run(*BOTH, "--why", "small", "--json").stdout)
    assert [(s["start"], s["end"], s["reason"], s["blocked_by"]) for s in strict["why"]] == [
        (200, 1000, "behind_head", SCRIPT),
        (1000, 1500, "cluster_capacity", None),
        (1500, 1600, "running", None),
    ]
    assert [spell["reason"] for spell in easy["why"]] == ["running"]
    assert "13m20s" in run("--why", "small").stdout
    assert 'Did you mean "small"' in run("--why", "smal", code=1).stderr


def test_load_scales_arrivals_and_the_columns_make_a_data_frame(run):
    frame = pd.DataFrame(simulate("jobs.csv", "fleet.yaml", load=2).columns)
    assert frame["submit"].tolist() == [0, 50, 100, 2500]
    assert frame.groupby("queue")["wait"].max().to_dict() == {"<img src=x>": 0, "=cmd()": 1400}
    assert "--load" in run("--load", "0", code=1).stderr


def test_a_failed_run_leaves_the_old_report(run, tmp_path):
    (tmp_path / "review.html").write_text("old")
    run("--report", "review.html", "--jobs-out", "review.html", code=1)
    run("--report", "review.html", "--why", "nobody", code=1)
    assert (tmp_path / "review.html").read_text() == "old"
