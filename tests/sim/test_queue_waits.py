"""Waits by queue, queues that are really waits, and the encoding of standard output."""

import json

import pytest
from click.testing import CliRunner

from vecsched import Cluster, InvalidInput, Queue
from vecsched.cli import main
from vecsched.config import Fleet
from vecsched.sim import simulate

FLEET = "clusters: [{name: c, capacity: {gpu: 8}}]\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(queues, *arguments, fleet=FLEET, charset="utf-8"):
        """Replay a job of a minute for each of `queues`. They run one after another."""
        rows = "".join(f"café{n},0,60,{9 if name == 'huge' else 8},{name}\n" for n, name in enumerate(queues))
        (tmp_path / "jobs.csv").write_text(f"id,submit,runtime,gpu,queue\n{rows}", encoding="utf-8")
        (tmp_path / "fleet.yaml").write_text(fleet)
        command = ["simulate", "jobs.csv", "--fleet", "fleet.yaml", *arguments]
        result = CliRunner(charset=charset).invoke(main, command)
        assert result.exit_code == 0, (result.output, result.exception)
        return result

    return run


def queue_rows(output):
    return [line.split() for line in output.partition("\nQueue ")[2].splitlines()[2:]]


def test_each_queue_has_its_waits_in_the_table_in_json_and_in_python(run):
    assert queue_rows(run("ab").stdout) == [["b", "1", "1m", "1m", "1m"], ["a", "1", "0s", "0s", "0s"]]
    (figures,) = json.loads(run(["", "default", "", "huge"], "--json").stdout)
    assert figures["waits_by_queue"] == {
        "default": {
            "jobs": 3,
            "started": 3,
            "mean_wait": 60,
            "p95_wait": pytest.approx(114),
            "max_wait": 120,
        },
        "huge": {"jobs": 1, "started": 0, "mean_wait": None, "p95_wait": None, "max_wait": None},
    }
    assert simulate("jobs.csv", "fleet.yaml").waits_by_queue == figures["waits_by_queue"]


def test_one_queue_has_no_table_of_its_own(run):
    assert "Queue" not in run("aa").stdout
    assert simulate("jobs.csv", "fleet.yaml").waits_by_queue["a"]["mean_wait"] == 30


def test_of_many_queues_the_table_has_those_that_fare_worst(run):
    queues = [*(f"q{n}" for n in range(300)), "huge"]
    output = run(queues, "--policy", "strict_fifo", "--policy", "greedy_capacity").stdout
    assert [row[:2] for row in queue_rows(output)[:2]] == [["huge", "strict_fifo"], ["greedy_capacity", "0"]]
    assert queue_rows(output)[2][2:] == ["1", "4h59m", "4h59m", "4h59m"]
    assert " ".join(queue_rows(output)[12]).startswith("These 6 of the 301 queues")


def test_queues_named_by_numbers_get_a_note_unless_the_fleet_lists_them(run):
    waits = ["0", "3540", "4080.5"]
    assert "--map queue=" in run(waits, "--json").stderr
    assert "--map queue=" not in run(waits, "--json", "--map", "queue=").stderr
    assert "--map queue=" not in run(["0", "prod"], "--json").stderr
    assert "--map queue=" not in run("1", "--json", fleet=f"{FLEET}queues: [{{name: '1'}}]").stderr
    run(waits)
    with pytest.raises(InvalidInput, match="--map queue="):
        simulate("jobs.csv", Fleet([Cluster("c")], [Queue("prod")]))


@pytest.mark.parametrize("flag", ["--jobs-out", "--report"])
def test_standard_output_gets_utf8_whatever_the_locale(run, flag):
    assert "café1".encode() in run("ab", flag, "-", charset="ascii").stdout_bytes
