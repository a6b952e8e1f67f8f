"""Mistakes that a new user makes get a note or a hint, and never a silently wrong figure."""

import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vecsched.cli import demo, main

NODES = '{name: h, count: 2, resources: {gpu: "H100:8"}}'
BARE = "{name: h, count: 2, resources: {gpu: 8}}"
TRACE = "id,submit,runtime,gpu,max_runtime\na,0,100,8,100\n"


def fleet(nodes=NODES, more="", queues=""):
    return f"clusters: [{{name: east, nodes: [{nodes}]{more}}}]\nqueues: [{queues}]\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*options, trace=TRACE, on=None):
        Path("t.csv").write_text(trace)
        Path("f.yaml").write_text(on or fleet())
        arguments = ["simulate", "t.csv", "--fleet", "f.yaml", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False, env={"COLUMNS": "400"})

    return run


def test_utilization_is_of_the_room_that_the_scheduler_allows(run):
    nodes = NODES + ', {name: a, count: 2, resources: {gpu: "A100:8"}}'
    trace = "id,submit,runtime,gpu\na,0,10,H100:8\nb,0,10,A100:8\nc,0,10,A100:8\n"
    result = run("--json", trace=trace, on=fleet(nodes, ', capacity: {gpu: "H100:8"}'))
    assert json.loads(result.stdout)[0]["utilization"] == 1
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("on", "note"),
    [
        (fleet(queues="{name: q, max_accelerators: {H1OO: 8}}"), '"q" names "H1OO", which matches no'),
        (fleet(BARE, queues="{name: q, max_accelerators: {H100: 8}}"), "NVIDIA of no stated model"),
        (fleet(more=', capacity: {gpu: "H1OO:8"}'), '"east" names "H1OO", which matches no'),
        (fleet(BARE, ', capacity: {gpu: "H100:8"}'), '"east" names "H100", which matches no'),
        ("clusters: [{name: east}]", "its room is unlimited"),
    ],
)
def test_a_doubtful_fleet_gets_one_note(run, on, note):
    assert run("--policy=strict_fifo", "--policy=easy_backfill", on=on).stdout.count(note) == 1
    assert note in run("--json", on=on).stderr


def test_caps_that_match_get_no_note(run):
    result = run("--json", on=fleet(queues="{name: q, max_accelerators: {h100: 8, NVIDIA: 8}}"))
    assert (result.exit_code, result.stderr) == (0, "")


def test_backfill_without_limits_gets_a_note(run):
    trace, note = "id,submit,runtime\na,0,1\n", "No job has a max_runtime"
    assert note in run("--policy=easy_backfill", trace=trace).stdout
    assert note not in run("--policy=strict_fifo", trace=trace).stdout
    assert note not in run("--policy=easy_backfill").stdout


def test_a_limit_of_zero_gets_a_note(run):
    assert 'the first "b". For no limit, leave the cell empty' in run(trace=TRACE + "b,1,5,1,0\n").stdout


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (
            "id,submit,runtime\na,20240131,1\nb,,1\nc,20240201,1\n",
            't.csv:2: submit "20240131" looks like a date',
        ),
        ("id,submit,runtime\na,20240131140500,1\n", "looks like a date"),
        ("id,submit,runtime\na,202401311405,1\n", "looks like a date"),
        *(
            (f"id,submit,runtime,{name}\na,0,1,1\n", 'Did you mean "max_runtime"?')
            for name in ("time_limit", "Timelimit", "walltime", "Wall Time")
        ),
        (TRACE + "b,0,1,1,UNLIMITED\n", "leave the cell empty"),
        (TRACE + "b,0,1,1,Partition_Limit\n", "leave the cell empty"),
    ],
)
def test_a_doubtful_trace_is_refused(run, trace, message):
    result = run(trace=trace)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize("times", [("20240131s", "20240201s"), ("20240131", "20240199")])
def test_seconds_that_resemble_dates_can_be_read(run, times):
    output = run("--jobs-out=-", trace="id,submit,runtime\na,{},1\nb,{},1\n".format(*times)).stdout
    assert [row["submit"] for row in csv.DictReader(output.splitlines())] == [time[:8] for time in times]


def test_jobs_out_dash_gives_standard_output_to_the_rows_alone(run):
    result = run("--jobs-out", "-")
    assert [line.split(",")[0] for line in result.stdout.splitlines()] == ["id", "a"]
    assert "Mean wait" in result.stderr
    assert "Give --jobs-out a file name" in run("--jobs-out", "-", "--json").stderr
    assert sorted(os.listdir()) == ["f.yaml", "t.csv"]


def test_hints_say_what_to_change(run):
    assert "Add a queue column" in run(on=fleet(queues="{name: a}, {name: b}")).stderr
    hint = "Repeat the option: --policy strict_fifo --policy easy_backfill"
    assert hint in run("--policy", "strict_fifo,easy_backfill").stderr


def test_a_log_of_partitions_on_a_fleet_of_accounts_is_told_to_map_the_queue(run):
    log = (
        "JobID|Account|Partition|Submit|Elapsed|AllocTRES\n1|physics|gpu|2026-11-01T00:00:00|01:00:00|cpu=1\n"
    )
    accounts = fleet(queues="{name: physics}, {name: biology}")
    assert "Slurm's Account, give --map queue=NAME" in run(trace=log, on=accounts).stderr
    assert "--map queue=NAME" in run("--map", "queue=", trace=log, on=accounts).stderr
    assert run("--map", "queue=Account", trace=log, on=accounts).exit_code == 0


@pytest.mark.parametrize(
    ("option", "name", "similar"),
    [("--order", "dailies", "deadline"), ("--node-scorer", "rack", "pack"), ("--format", "lsv", "csv")],
)
def test_a_missing_plugin_is_not_taken_only_for_a_misspelling(run, option, name, similar):
    assert f'Did you mean "{similar}"? If it is a plugin, install its package.' in run(option, name).stderr


def test_the_demo_names_the_program_as_the_shell_finds_it(tmp_path, monkeypatch):
    script = tmp_path / "project/.venv/bin/vecsched"
    script.parent.mkdir(parents=True)
    script.touch(mode=0o755)
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.setenv("PATH", str(script.parent))
    monkeypatch.chdir(tmp_path / "project")
    assert demo._program() == ".venv/bin/vecsched"
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    assert demo._program() == "vecsched"
    monkeypatch.setenv("PATH", "")
    assert demo._program() == shlex.quote(str(script))


def test_the_last_line_of_the_demo_runs(run):
    Path("jobs.csv").write_text(TRACE)
    Path("fleet.yaml").write_text(fleet())
    shown = subprocess.check_output([sys.executable, "-m", "vecsched", "demo"], text=True)
    assert "1 job submitted" in subprocess.check_output(shlex.split(shown.splitlines()[-1]), text=True)
