"""Orders in a replay, and the columns priority, expected_runtime, deadline and after."""

import json
from pathlib import Path

import attrs
import numpy as np
import pytest
from click.testing import CliRunner

from sim.test_history import ENDED
from vecsched import Cluster, Demand, InvalidInput, Queue, Scheduler, _orders
from vecsched.cli import main
from vecsched.config import Fleet
from vecsched.sim import TraceBuilder, read_trace, simulate
from vecsched.sim.traces.history import PastAction, as_json_object, trace_of
from vecsched.sim.traces.ordering import Ordering

THREE = "id,submit,runtime,gpu,{}\nfirst,0,100,1,\nb,1,50,1,{}\nc,2,10,1,{}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fleet.yaml").write_text("clusters: [{name: east, capacity: {gpu: 1}}]")


def trace_from(text, **options):
    Path("jobs").write_text(text)
    return read_trace("jobs", **options)


def replay(text, queue=None, **options):
    fleet = Fleet([Cluster("east", capacity={"gpu": 1})], [queue or Queue("default")])
    return simulate(trace_from(text), fleet, **options)


def column(result, name):
    return dict(zip(result.columns["id"], result.columns[name].tolist(), strict=True))


def run(text, *arguments):
    Path("jobs").write_text(text)
    command = ["simulate", "jobs", "--fleet", "fleet.yaml", *arguments]
    return CliRunner().invoke(main, command, catch_exceptions=False, env={"COLUMNS": "80"})


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (("priority", -1, 5), "oldest"),
        (("expected_runtime", "1m", "10s"), "shortest"),
        (("max_runtime", "1m", "10s"), "shortest"),
        (("deadline", "2h", "1h"), "deadline"),
    ],
)
def test_a_column_moves_a_job_up(cells, order):
    assert column(replay(THREE.format(*cells), order=order), "start") == {"first": 0, "c": 100, "b": 110}


def test_shortest_learns_from_tasks_under_any_policy():
    text = "id,submit,runtime,gpu,task\ns0,0,1,1,short\nl0,0,100,1,long\nx,200,50,1,\n"
    starts = column(replay(text + "l1,201,100,1,long\ns1,202,1,1,short\n", order="shortest"), "start")
    assert (starts["s1"], starts["l1"]) == (250, 251)


def test_a_plugin_sees_no_data_and_its_failure_names_the_job(monkeypatch):
    orders = {"newest": lambda action: action.data or -action.submitted_at, "bad": lambda action: None}
    monkeypatch.setattr(_orders, "_registered", orders)
    assert column(replay(THREE.format("task", "", ""), order="newest"), "start")["c"] == 100
    with pytest.raises(InvalidInput, match='jobs: job first: the order "bad"'):
        replay(THREE.format("task", "", ""), order="bad")


def test_a_deadline_ends_a_job_that_waits_or_runs_but_not_one_that_finishes_then():
    result = replay("id,submit,runtime,gpu,deadline\nruns,0,100,1,60\nwaits,0,9,1,30\nexact,0,10,1,70\n")
    assert column(result, "state") == {"runs": "timed_out", "waits": "timed_out", "exact": "succeeded"}
    assert column(result, "end")["runs"] == 60
    assert (result.missed_deadlines, result.timed_out, result.never_started) == (2, 0, {"deadline": 1})


@pytest.mark.parametrize(("deadline", "started", "preemptions"), [(20, 2, 0), (50, 1, 1)])
def test_a_deadline_during_or_after_an_eviction_counts_once(deadline, started, preemptions):
    text = f"id,submit,runtime,gpu,deadline,priority\nlow,0,100,1,{deadline},0\nhigh,10,100,1,,1\n"
    result = replay(text, Queue("default", preempt=True, grace=30), preemptible=True)
    assert column(result, "state") == {"low": "timed_out", "high": "succeeded"}
    assert (result.missed_deadlines, result.started, result.preemptions) == (1, started, preemptions)


def test_a_job_that_reaches_its_max_runtime_while_it_is_evicted_does_not_run_again():
    text = "id,submit,runtime,gpu,max_runtime,priority\nlow,0,100,1,20,0\nhigh,10,5,1,,1\n"
    result = replay(text, Queue("default", preempt=True, grace=30), preemptible=True)
    assert (column(result, "end"), result.timed_out) == ({"low": 20, "high": 25}, 1)


def test_a_job_waits_for_others_in_any_row_and_however_long_ago_they_ended():
    result = replay("id,submit,runtime,after\nc,0,5,a b\nb,0,20,a\na,0,10,\nlate,9999,1,a\n")
    assert column(result, "start") == column(result, "eligible") == {"a": 0, "b": 10, "c": 30, "late": 9999}
    assert column(result, "wait")["c"] == 30


def test_dependents_of_a_job_that_did_not_succeed_never_start():
    result = replay(
        "id,submit,runtime,gpu,max_runtime,after\nover,0,100,,10,\nb,1,1,,,over\nc,1,1,,,b\nlate,500,1,,,over\n"
        "huge,0,1,9,,\nstuck,1,1,,,huge\n"
    )
    assert result.never_started == {"dependency_failed": 3, "infeasible": 1, "dependency": 1}
    assert result.never_started_examples["dependency_failed"] == "b: over did not succeed"
    assert np.isnan(column(result, "eligible")["c"])


def test_dependents_of_a_rejected_job_are_cancelled():
    result = replay(
        "id,submit,runtime,after\na,0,9,\nb,1,1,\nc,20,1,b\nd,21,1,c\n", Queue("default", depth=1)
    )
    assert list(result.columns["state"]) == ["succeeded", "rejected", "cancelled", "cancelled"]


def test_a_long_chain_in_reverse_is_replayed():
    builder = TraceBuilder("chain")
    for n in reversed(range(20_000)):
        builder.job(n, str(n), 0, 1, Demand(), after=[str(n - 1)] if n else None)
    assert simulate(builder.build(), "fleet.yaml").makespan == 20_000


def test_a_dependency_on_an_unknown_or_skipped_job_counts_as_met_with_a_note():
    trace = trace_from("id,submit,runtime,after\nbuild,0,1,\nskipped,0,,\nb,1,1,biuld skipped build\n")
    assert trace.orderings["b"].after == ("build",)
    assert 'count as met: 2. The first is "biuld", on line 4. Did you mean "build"?' in trace.notes[0]


@pytest.mark.parametrize("cell", ["1 2", '"1, 2"', "1;2", "\"['1', '2']\"", '"[1,2]"', "1.0 2.0"])
def test_spellings_of_after(cell):
    assert trace_from(f"id,submit,runtime,after\n1,0,1,\n2,0,1,\nc,0,1,{cell}\n").orderings["c"].after == (
        "1",
        "2",
    )


@pytest.mark.parametrize(("deadline", "note"), [(0, "A deadline of 0"), (1_700_003_600, "like Unix times")])
def test_a_deadline_that_is_likely_a_mistake_gets_a_note(deadline, note):
    assert note in trace_from(f"id,submit,runtime,deadline\na,1700000000,1,{deadline}\n").notes[0]


def test_an_id_with_a_space_and_a_deadline_as_a_date():
    trace = trace_from(
        "id,submit,runtime,after,deadline\nget data,2024-01-31 10:00,1,,\n"
        "b,2024-01-31 10:00,1,get data,2024-01-31 12:00\n"
    )
    assert trace.orderings == {"b": Ordering(deadline=7200, after=("get data",))}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("after\na,0,1,b\nb,5,1,", 'jobs:2: job "a" is after "b" .line 3., which is submitted later'),
        ("after\na,0,1,a", 'jobs:2: .*cycle.*"a" after "a"'),
        ("after\na,0,1,b\nb,0,1,a", 'jobs:3: .*cycle.*"a" after "b" after "a"'),
        ("priority\na,0,1,1.5", "(?s)jobs:2: priority .* not a whole number.*--map priority="),
        ("deadline\na,0,1,2024-01-31", "jobs:2: deadline .* is a date, but submit is in seconds"),
        ("deadline\na,2024-02-01,1,2024-01-31", "jobs:2: deadline .* before the job's submit"),
        ("expected_runtime\na,0,1,soon", "jobs:2: expected_runtime"),
    ],
)
def test_a_mistake_has_its_line(rows, message):
    with pytest.raises(InvalidInput, match=message):
        trace_from(f"id,submit,runtime,{rows}\n")


@pytest.mark.parametrize(
    "text",
    [
        "id,submit,runtime,Priority,Deadline\na,0,1,normal,Unknown\n",
        "id,submit,runtime,priority_class,retry_after,deadlines\na,0,1,5,6,7\n",
        "JobID|Submit|Elapsed|NCPUS|Priority|State\n1|2024-01-31T10:00:00|00:01:00|4|4294901759|COMPLETED\n",
    ],
)
def test_columns_that_mean_something_else_are_left_out(text):
    assert trace_from(text).orderings == {}


def test_each_order_runs_under_each_policy_in_every_output():
    text = THREE.format("max_runtime", 60, 10)
    flags = ["--policy=strict_fifo", "--policy=predictive_backfill", "--order=oldest", "--order=Shortest"]
    pairs = [(p, o) for p in ("strict_fifo", "predictive_backfill") for o in ("oldest", "shortest")]
    assert [(e["policy"], e["order"]) for e in json.loads(run(text, *flags, "--json").stdout)] == pairs
    table = run(text, *flags, "--report=r.html", "--jobs-out=out.csv", "--why=c").stdout
    for policy, order in pairs:
        assert [policy, order, "3"] in [line.split()[:3] for line in table.splitlines()]
        assert f"c under {policy}/{order}" in table
        assert f">{policy}/{order}<" in Path("r.html").read_text()
        assert f",{policy},fleet.yaml,{order}\n" in Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ("shortst", 'Did you mean "shortest"?'),
        ("oldest,shortest", "--order oldest --order shortest"),
        ("shortest", "Nothing tells how long a job will run"),
        ("deadline", "No job has a deadline"),
    ],
)
def test_an_order_that_cannot_work_is_explained(order, message):
    assert message in run(THREE.format("run", "", ""), "--order", order).output


def test_why_and_the_review_explain_dependencies():
    text = "id,submit,runtime,max_runtime,after\na,0,10,,\nb,0,10,5,a\nc,0,1,,b\n"
    for id, reasons in ("b", ["dependency", "running"]), ("c", ["dependency", "dependency_failed"]):
        (entry,) = json.loads(run(text, "--why", id, "--json", "--report=r.html").stdout)
        assert [period["reason"] for period in entry["why"]] == reasons
    assert "A job that it depends on" in Path("r.html").read_text()


def test_an_exported_action_keeps_its_ordering():
    ordering = Ordering(-3, 90.5, 3600, ("a, b", "c d"))
    actions = [attrs.evolve(ENDED, id=id) for id in ordering.after]
    actions.append(attrs.evolve(ENDED, **ordering._asdict()))
    trace = trace_from("".join(f"{json.dumps(as_json_object(each))}\n" for each in actions))
    assert trace.orderings == {"ended": ordering}


def test_stored_actions_keep_their_ordering_and_drop_what_is_outside_the_history():
    scheduler = Scheduler(clock=lambda: 0)
    scheduler.submit_many(["old", "a"])
    scheduler.submit("b", after=["old", "a"], expected_runtime=90, deadline="1h")
    scheduler.update("b", priority=4)
    values = {record["key"]: record["value"] for record in scheduler.snapshot()}
    trace, _ = trace_of([PastAction.from_record(values[f"action/{id}"], 0) for id in "ab"], {"default"})
    assert trace.orderings == {trace.ids[1]: Ordering(4, 90, 3600, (trace.ids[0],))}
    assert trace.runtime_us[1] == 90e6
