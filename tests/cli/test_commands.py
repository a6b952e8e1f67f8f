"""The command line, as a user meets it."""

import contextlib
import importlib.metadata
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vecsched.cli import main

TRACE = "id,submit,runtime,gpu,max_runtime\na,0,100,4,100\ngang,1,10,8,10\nshort,3,50.5,2,60\n"
SIMULATE = ("simulate", "jobs.csv", "--fleet", "small.yaml")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.csv").write_text(TRACE)
    Path("small.yaml").write_text("clusters: [{name: east, capacity: {gpu: 8}}]\n")
    Path("big.yaml").write_text("clusters: [{name: east, capacity: {gpu: 16}}]\n")


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, env={"COLUMNS": "80"})


def test_the_module_prints_the_version():
    done = subprocess.run([sys.executable, "-m", "vecsched", "--version"], capture_output=True, text=True)
    installed = [each.version for each in importlib.metadata.distributions(name="vecsched")]
    assert done.stdout == f"vecsched {installed[0] if installed else '(run from source, not installed)'}\n"


def test_the_table_compares_policies():
    result = run(*SIMULATE, "--policy", "strict_fifo", "--policy", "EASY_BACKFILL")
    assert re.search(r"strict_fifo +3 +1m9s", result.stdout)
    assert re.search(r"easy_backfill +3 +33s", result.stdout)
    assert (result.exit_code, result.stderr) == (0, "")


def test_json_has_an_entry_for_each_fleet_and_policy():
    result = run(*SIMULATE, "--fleet=big.yaml", "--policy=strict_fifo", "--policy=easy_backfill", "--json")
    entries = json.loads(result.stdout)
    assert [(e["fleet"], e["policy"], e["jobs"], round(e["mean_wait"])) for e in entries] == [
        ("small.yaml", "strict_fifo", 3, 69),
        ("small.yaml", "easy_backfill", 3, 33),
        ("big.yaml", "strict_fifo", 3, 0),
        ("big.yaml", "easy_backfill", 3, 0),
    ]
    assert (entries[3]["mean_bounded_slowdown"], entries[3]["utilization"]) == (1, 581 / 1600)


def test_jobs_out_has_every_job_and_keeps_names_as_text():
    Path("jobs.csv").write_text(TRACE + "=cmd(),4,1,99,\n")
    run(*SIMULATE, "--policy", "easy_backfill", "--jobs-out", "out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        "id,queue,cluster,submit,start,end,state,policy,fleet",
        "a,default,east,0,0,100,succeeded,easy_backfill,small.yaml",
        "gang,default,east,1,100,110,succeeded,easy_backfill,small.yaml",
        "short,default,east,3,3,53.5,succeeded,easy_backfill,small.yaml",
        "'=cmd(),default,,4,,,pending,easy_backfill,small.yaml",
    ]


def test_what_did_not_run_is_reported_and_names_are_not_markup():
    Path("jobs.csv").write_text(TRACE + "[/b]:smile:,4,1,99,\nrunning,5,,1,\nover,6,9,1,5\n")
    output = run(*SIMULATE).stdout
    assert "Skipped 1 row with no runtime." in output
    assert "1 job never started (infeasible). The first is [/b]:smile:" in output
    assert "1 job timed out" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("simulate", "absent.csv"), "absent.csv: No such file"),
        (("simulate", "."), ".: Is a directory"),
        (("simulate", "jobs.csv"), "Give a fleet file (--fleet)"),
        (("simulate", "jobs.csv", "--fleet", "absent.yaml"), "absent.yaml"),
        ((*SIMULATE, "--policy", "easy"), 'Did you mean "easy_backfill"?'),
        ((*SIMULATE, "--format", "xls"), "not one of: alibaba, pbs, sacct, swf, jsonl, csv"),
        ((*SIMULATE, "--jobs-out", "absent/out.csv"), "absent/out.csv: No such file"),
        ((*SIMULATE, "--jobs-out", "./jobs.csv"), "one of the inputs"),
        (("simulat",), 'Did you mean "simulate"?'),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_exit(arguments, message):
    result = run(*arguments)
    assert message in result.stderr
    assert result.exit_code != 0
    assert result.stdout == ""
    assert Path("jobs.csv").read_text() == TRACE


def test_jobs_out_to_redirected_standard_output_loses_nothing():
    with open("log", "w") as log:
        command = [sys.executable, "-m", "vecsched", *SIMULATE, "--jobs-out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert re.match(r"(?s)id,queue,.*\nshort,.*Mean wait", Path("log").read_text())


def test_a_failed_run_leaves_the_old_output():
    Path("out.csv").write_text("earlier")
    Path("jobs.csv").write_text(TRACE + "cut,9")
    assert "jobs.csv:5: the trace is cut off" in run(*SIMULATE, "--jobs-out", "out.csv").stderr
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["big.yaml", "jobs.csv", "out.csv", "small.yaml"]


def test_the_progress_bar_goes_to_a_terminal_and_not_into_the_json():
    Path("jobs.csv").write_text("id,submit,runtime\n" + "".join(f"j{n},{n},1\n" for n in range(3000)))
    code = "from vecsched.cli import main, terminal; terminal._BAR_AFTER_SECONDS = 0; main()"
    command = [sys.executable, "-c", code, *SIMULATE, "--json"]
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        # Linux reports a closed terminal as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.load(process.stdout)[0]["jobs"] == 3000
    assert b"/3000" in shown
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def test_the_demo_compares_and_explains_in_80_columns_and_repeats():
    output = run("demo").stdout
    assert len(re.findall(r"(?m)^ +(strict_fifo|greedy_capacity|easy_backfill) +\d", output)) == 3
    assert re.search(r"(?m)^ +easy_backfill/shortest +\d", output)
    assert len(set(re.findall(r"waiting \w+: (\w+)", output))) >= 2
    assert max(map(len, output.splitlines())) <= 80
    assert run("demo").stdout == output
