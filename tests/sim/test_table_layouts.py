"""Tables as sites keep them: totals, GPU models, units in names, and starts and ends."""

import csv
import io
import json

import attrs
import pytest

from sim.test_history import ENDED
from vecsched import Cluster, Demand, InvalidInput
from vecsched.config import Fleet, to_plain
from vecsched.sim import read_trace, simulate
from vecsched.sim.traces.history import PastAction, as_json_object

DAY = "2026-03-02"


@pytest.fixture(params=["csv", "jsonl"])
def read(request, tmp_path):
    """Read a table as it is, or as JSON Lines."""

    def read(text, **options):
        if request.param == "jsonl":
            text = "".join(f"{json.dumps(row)}\n" for row in csv.DictReader(io.StringIO(text)))
        (path := tmp_path / "log").write_text(text)
        return read_trace(path, **options)

    return read


def demand_of(read, columns, cells, **options):
    (demand,) = read(f"id,submit,runtime,{columns}\na,0,60,{cells}\n", **options).demands
    return demand


def waits_of(trace):
    return [None if wait < 0 else wait / 1e6 for wait in trace.logged_wait_us]


@pytest.mark.parametrize(
    ("columns", "cells", "demand"),
    [
        (
            "pods,total_cpus,total_memory,total_gpus",
            "2,64,1Ti,16",
            Demand.pods(2, cpu=32, memory="512Gi", gpu=8),
        ),
        ("pods,total_cpus,gpu", "3,10,1", Demand.pods(3, cpu="3333m", gpu=1)),
        ("total_cpus,total_gpus", "32,8", Demand.pods(8, cpu=4, gpu=1)),
        ("total_cpus,total_memory", "4,8Gi", Demand.pods(4, cpu=1, memory="2Gi")),
        ("total_cpus", "0.5", Demand.pods(1, cpu=0.5)),
        ("total_cpus,gpu", "32,8", Demand.pods(1, cpu=32, gpu=8)),
        ("pods,cpu,total_cpus", "2,4,many", Demand.pods(2, cpu=4)),
        ("gpu,gpu_model", "8,H800", Demand.pods(1, gpu="H800:8")),
        ("pods,total_gpus,GPU model", '2,4,"A100, V100"', Demand.pods(2, gpu="A100|V100:2")),
        ("gpu,gpu_model", "H100:8,A10", Demand.pods(1, gpu="H100:8")),
        ("gpu,gpu_model", "8,N/A", Demand.pods(1, gpu=8)),
        ("gpu,gpu_model", "8,nvidia.com/gpu", Demand.pods(1, gpu=8)),
        ("gpu,gpu_model", "0,A10", Demand.pods(1, gpu=0)),
    ],
)
def test_totals_and_models(read, columns, cells, demand):
    assert demand_of(read, columns, cells) == demand


@pytest.mark.parametrize(
    ("ours", "name", "cell", "amount"),
    [
        ("memory", "memory_gib", "64", {"memory": "64Gi"}),
        ("memory", "Memory (GB)", "1.5", {"memory": "1500M"}),
        ("memory", "requestedMiB", "512", {"memory": "512Mi"}),
        ("memory", "mem_mb_per_node", "512", {"memory": "512M"}),
        ("memory", "memory_gib", "512Mi", {"memory": "512Mi"}),
        ("memory", "memory_bytes", "2097152", {"memory": "2Mi"}),
        ("total_memory", "ram_gigabytes", "2", {"memory": "2G"}),
        ("cpu", "cpu_milli", "500", {"cpu": 0.5}),
        ("cpu", "cpu_num", "500", {"cpu": 500}),
    ],
)
def test_a_unit_in_the_name_of_a_size_counts(read, ours, name, cell, amount):
    assert demand_of(read, name, cell, map={ours: name}) == Demand.pods(1, **amount)


def test_a_start_and_an_end_give_the_runtime_and_the_real_wait(read):
    trace = read(
        "id,submit,start,end,cpu\n"
        f"a,{DAY} 08:00:00,{DAY} 08:05:00,{DAY} 09:05:00,4\n"
        f"b,{DAY} 08:10:00,{DAY} 09:05:00,{DAY} 09:35:00,4\n"
        f"waiting,{DAY} 08:10:00,None,None,4\nrunning,{DAY} 08:10:00,{DAY} 09:05:00,,4\n"
    )
    assert (trace.runtime_us.tolist(), waits_of(trace)) == ([3600e6, 1800e6], [300, 3300])
    assert (trace.skipped, trace.notes) == ({"no start time": 1, "no end time": 1}, ())
    assert simulate(trace, Fleet([Cluster("c", capacity={"cpu": 4})])).mean_wait == 1500


def test_a_start_and_an_end_are_in_the_unit_of_the_submit_time(read):
    text = "id,submit,start,end\na,1000,3000,7000\nnever,1000,0,9000\nTotal,1000,3000,7000\n"
    trace = read(text, time_unit={"submit": "ms"})
    assert (trace.runtime_us.tolist(), waits_of(trace), sum(trace.skipped.values())) == ([4e6], [2], 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,submit,start,end\na,0,9,5\n", 'end "5" is before start "9"'),
        ("id,submit,start,end\na,0,soon,5\n", 'start "soon" is not'),
        (f"id,submit,start,end\na,{DAY},5,9\n", "is in seconds, but submit has dates"),
        ("id,submit,start\na,0,5\n", "start and end together will do"),
        ("job_id,submit_time,start_time,end_time\na,0,1,2\n", "--map start=start_time --map end=end_time"),
        ("id,submit,runtime,cpu_num\na,0,1,2\n", "--map total_cpus=cpu_num for the job's"),
        ("id,submit,runtime,gpu_model\na,0,1,A10\n", "no column with the number of GPUs"),
    ],
)
def test_what_cannot_be_read_says_why(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


@pytest.mark.parametrize("cell", ["cold", "3", DAY, "1e99", '"1,5"'])
def test_a_start_or_end_beside_a_runtime_may_hold_anything(read, cell):
    trace = read(f"id,submit,runtime,start,end\na,10,1.500,{cell},{cell}\nb,10,,20,30\nc,10,5,{cell},\n")
    assert (trace.runtime_us.tolist(), trace.skipped) == ([1.5e6, 5e6], {"no runtime": 1})
    assert waits_of(trace) == [None, None]
    assert "Real waits were not taken" in trace.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        "id,submit,runtime,start,start,end,end\na,0,5,1,2,3,4\n",
        '{"id": "a", "submit": 0, "runtime": 5, "start": {"node": 1}, "end": [2]}\n',
    ],
)
def test_a_start_beside_a_runtime_may_be_repeated_or_nested(tmp_path, text):
    (path := tmp_path / "log").write_text(text)
    assert waits_of(read_trace(path)) == [None]


def test_one_odd_start_among_many_costs_only_its_own_wait(read):
    trace = read("id,submit,runtime,start\n" + "".join(f"{n},10,5,{9 + n}\n" for n in range(12)))
    assert waits_of(trace) == [None, *range(11)]
    assert "no real wait: 1." in trace.notes[0]


def test_unused_starts_and_models_are_pointed_out(read):
    notes = read("id,submit,runtime,gpu,start_time,gpu_type\na,0,5,1,2,A10\n").notes
    assert [note.partition("give ")[2] for note in notes[1:]] == [
        "--map start=start_time",
        "--map gpu_model=gpu_type",
    ]


def test_an_exported_action_starts_with_its_first_attempt_that_ran():
    attempts = [
        {"placed_at": placed, "started_at": started, "ended_at": placed + 3}
        for placed, started in ((6, None), (10, 11), (20, 21))
    ]
    action = dict.fromkeys(("max_runtime", "task", "run", "preemptible")) | {
        "id": "a",
        "queue": "q",
        "demand": to_plain(ENDED.demand),
        "submitted_at": 5,
        "ended_at": 23,
        "attempts": attempts,
    }
    assert as_json_object(PastAction.from_api(action))["start"] == 10


def test_an_export_and_a_pod_list_have_real_waits(tmp_path):
    (path := tmp_path / "log").write_text(json.dumps(as_json_object(attrs.evolve(ENDED, start=7.5))))
    assert waits_of(read_trace(path)) == [2.5]
    path.write_text(
        "name,cpu_milli,memory_mib,num_gpu,creation_time,deletion_time,scheduled_time\na,1,1,0,10,100,40\n"
    )
    assert waits_of(read_trace(path)) == [30]
