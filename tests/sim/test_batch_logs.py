"""Slurm's JSON and padded table, PBS's accounting logs, and what all logs of batch systems have in common."""

import json
from datetime import UTC, datetime

import pytest

from sim.test_formats import jobs
from vecsched import Cluster, Demand, Fleet, InvalidInput, NodeGroup, PodSet, Resources
from vecsched.sim import simulate
from vecsched.sim.traces.trace import at_load

T = 1_772_438_400
HOUR = 3600
GANG = Demand.pods(2, cpu=8, memory="32Gi", gpu="NVIDIA|AMD:2")
VERSIONS = ("21.08", "22.05", "23.02", "23.11", "24.05", "24.11")


def date(seconds):
    return f"{datetime.fromtimestamp(T + seconds, UTC):%Y-%m-%dT%H:%M:%S}"


def waits(trace):
    return [None if wait < 0 else wait / 1e6 for wait in trace.logged_wait_us]


def cpus(count):
    return Fleet([Cluster("c", capacity=Resources(cpu=count))])


def slurm_job(version, id=7, *, start=T + 90, state="COMPLETED", limit=120, task=None, part=None):
    """A job as that version of Slurm writes it, which was held for a minute and waited for 30 seconds."""

    def number(value):
        wrapped = {"set": value is not None, "infinite": False, "number": value or 0}
        return value if version < "23.02" else wrapped

    counts = (
        ("cpu", None, 16),
        ("mem", None, 65536),
        ("energy", None, -2),
        ("node", None, 2),
        ("gres", "gpu", 4),
    )
    tres = [{"type": kind, "name": name, "count": count} for kind, name, count in counts]
    per_node = {"memory_per_cpu": number(None), "memory_per_node": number(32768)}
    return {
        "account": "vision",
        "allocation_nodes": 2 if start else 0,
        "array": {"job_id": 0 if task is None else 5, "task_id": number(task)},
        "het": {"job_id": 0 if part is None else 6, "job_offset": number(part)},
        "job_id": id,
        "nodes": "n[1-2]" if start else "None assigned",
        "partition": "gpu",
        "qos": "high",
        "required": {"CPUs": 16, **({"memory": 32768} if version < "23.02" else per_node)},
        "state": {"current": state if version < "23.11" else [state]},
        "steps": [{"step": {"id": f"{id}.batch"}}],
        "time": {
            "submission": T,
            "eligible": T + 60,
            "start": T + 60 if version == "21.08" else start,
            "end": start + HOUR if state == "COMPLETED" else 0,
            "elapsed": HOUR if start else 0,
            "suspended": 0,
            "limit": number(limit),
        },
        "tres": {"allocated": tres if start else [], "requested": tres},
        "user": "ann",
    }


def document(*records, indent=None, errors=()):
    return json.dumps({"meta": {}, "errors": errors, "jobs": records}, indent=indent) + "\n"


def padded(widths, *rows):
    """The table as sacct prints it: padded by bytes, with text cut short and durations left whole."""

    def cell(text, width):
        cut = len(text.encode()) > width and ":" not in text
        return (text[: width - 1] + "+" if cut else text).encode().rjust(width).decode() + " "

    rule = "|".join("-" * width for width in widths.values())
    lines = ["|".join(widths), rule, *rows]
    return "".join("".join(map(cell, line.split("|"), widths.values())) + "\n" for line in lines)


def record(kind="E", id="7.head", asked="select=2:ncpus=8:ngpus=2:mem=32gb walltime=02:00:00", **changed):
    values = {"user": "ann", "account": '"vision"', "queue": "gpu", "ctime": T, "qtime": T, "etime": T + 60}
    values |= {"start": T + 90} | ({} if kind == "S" else {"end": T + 90 + HOUR}) | changed
    words = [f"{key}={value}" for key, value in values.items()]
    words += [f"Resource_List.{each}" for each in asked.split()]
    return f"03/02/2026 09:00:05;{kind};{id};{' '.join(words)}\n"


WIDTHS = {"JobID": 12, "JobName": 10, "User": 9, "Account": 10, "Partition": 10, "Submit": 19, "Eligible": 19}
WIDTHS |= {"Start": 19, "Elapsed": 10, "Timelimit": 10, "AllocTRES": 40, "State": 10}
TIMES = f"{date(0)}|{date(60)}|{date(90)}"
ROW = f"7|a b|ann|vision|gpu|{TIMES}|01:00:00|02:00:00|cpu=16,mem=64G,node=2,gres/gpu=4|COMPLETED"
SAME_JOB = {
    "parsable": f"{'|'.join(WIDTHS)}\n{ROW}\n",
    "padded": padded(WIDTHS, ROW),
    "pbs": record(id="7"),
    **{version: document(slurm_job(version), indent=1) for version in VERSIONS},
}


@pytest.mark.parametrize("form", SAME_JOB)
def test_every_form_gives_the_same_job(read, form):
    trace = read(SAME_JOB[form])
    assert jobs(trace) == [("7", T + 60, HOUR, 2 * HOUR, "gpu", GANG)]
    assert (waits(trace), trace.skipped) == ([30], {})
    assert trace.notes == (
        "Jobs that were held or waited for others, and arrive when they became eligible to run: 1.",
    )


@pytest.mark.parametrize("form", ["parsable", "padded", "pbs", "24.11"])
def test_queues_may_be_another_field(read, form):
    for field, queue in (("Account", "vision"), ("user", "ann"), ("", None)):
        trace = read(SAME_JOB[form], map={"queue": field})
        assert (trace.queues, trace.tasks) == ((queue,), ("ann/7200000000",))
    with pytest.raises(InvalidInput, match=r'--map queue: .*"Acount"'):
        read(SAME_JOB[form], map={"queue": "Acount"})
    with pytest.raises(InvalidInput, match="except for the queue"):
        read(SAME_JOB[form], format="pbs" if form == "pbs" else "sacct", map={"id": "User"})


def test_a_held_job_does_not_wait_for_room(read):
    rows = (f"1|{date(0)}|Unknown|{date(0)}|01:00:00|4", f"2|{date(10)}|{date(HOUR)}|{date(HOUR)}|30:00|4")
    trace = read("JobID|Submit|Eligible|Start|Elapsed|NCPUS\n" + "\n".join(rows))
    result = simulate(trace, cpus(4))
    assert (waits(trace), result.max_wait, result.makespan) == ([0, 0], 0, 1.5 * HOUR)


def test_gpus_of_no_type_may_be_amds(read):
    nodes = [NodeGroup("n", 2, Resources(cpu=8, memory="32Gi", gpu="MI300X:2"))]
    assert simulate(read(SAME_JOB["parsable"]), Fleet([Cluster("c", nodes)])).started == 1


@pytest.mark.parametrize(
    ("tres", "note"),
    [
        ("cpu=1", "AccountingStorageTRES"),
        ("cpu=1,gres/shard=2", "share of a GPU"),
        ("gres/mps:a100=9", "share"),
    ],
)
def test_gpus_that_the_log_may_hide_get_a_note(read, tres, note):
    (only,) = read(f"JobID|Submit|Elapsed|Timelimit|AllocTRES\n1|{date(0)}|01:00|02:00|{tres}\n").notes
    assert note in only


def test_measuring_starts_where_the_logs_window_does(read):
    # One CPU is held from 10 days before the window to its end, and the other by a job each hour.
    early = f"0|{date(-240 * HOUR)}|{date(-240 * HOUR)}|{250 * HOUR}|1\n"
    hourly = "".join(f"{n + 1}|{date(n * HOUR)}|{date(n * HOUR)}|{HOUR}|1\n" for n in range(10))
    header = "JobID|Submit|Start|ElapsedRaw|NCPUS\n"
    trace = read(header + early + hourly)
    result = simulate(trace, cpus(4))
    assert (result.makespan, result.utilization) == (10 * HOUR, 0.5)
    assert "begin at 2026-03-02 08:00:00 UTC" in trace.notes[-1]
    assert at_load(trace, 2).window_start_us == (T - 120 * HOUR) * 10**6


def test_a_log_that_is_whole_from_its_first_job_has_no_window(read):
    rows = "".join(f"{n}|{date(n * 60)}|{date(n * 60)}|{HOUR}|1\n" for n in range(200))
    assert read("JobID|Submit|Start|ElapsedRaw|NCPUS\n" + rows).window_start_us is None


@pytest.mark.parametrize("version", VERSIONS)
def test_json_ids_limits_and_jobs_that_did_not_end(read, version):
    trace = read(
        document(
            slurm_job(version, task=0, limit=None),
            slurm_job(version, part=1),
            slurm_job(version, 8, state="RUNNING"),
            slurm_job(version, 9, start=0, state="PENDING"),
            slurm_job(version, 10, start=0, state="CANCELLED"),
        ),
        map={"queue": "QOS"},
    )
    assert [(job[0], job[3], job[4]) for job in jobs(trace)] == [
        ("5_0", None, "high"),
        ("6+1", 7200, "high"),
        ("8", 7200, "high"),
    ]
    assert trace.skipped == {"a job that never started": 2}
    # Slurm 21.08 does not write the start, and a running job has no end to work it out from.
    assert waits(trace) == [30, 30, None if version == "21.08" else 30]


def test_json_may_be_one_long_line_or_several_documents(read):
    text = document(*[slurm_job("24.11")] * 100)
    assert len(text) > 65_536
    assert len(read(text)) == 100
    trace = read("sacct: error: odd\n" + text + document(errors=[{"description": "timed out"}]))
    assert (len(trace), trace.notes[-1]) == (
        100,
        'Jobs may be missing, since sacct gave an error: "timed out".',
    )


JSON = document(slurm_job("24.11"), slurm_job("24.11", 8, limit=77), indent=1)
SECOND_JOB = JSON[: JSON.rindex('"account"')].count("\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JSON.replace(": 77", ': "long"'), f'log:{SECOND_JOB}: job 8: time.limit "long"'),
        (JSON.replace('"submission"', '"submit_time"'), "log:5: job 7: it has no time.submission"),
        (JSON.replace('"account": ', '"account" '), "log:6: the JSON is damaged at column 14"),
        (JSON[: JSON.rindex('"account"') + 3], f"log:{SECOND_JOB + 1}: the JSON is cut off"),
        ('{"jobs": [{"job_id": 1, "time": [3]}]}', "log:1: job 1: .* object with submission"),
        ('{"jobs": [{"a": ' + "[" * 100_000 + "}]}", "nested too deeply"),
        (document(errors=[{"error": "Access denied"}]), 'an error and no jobs: "Access denied"'),
        (padded(WIDTHS | {"AllocTRES": 10}, ROW), r'log:3: sacct cut AllocTRES short, to "cpu=16,me\+"'),
        (padded(WIDTHS, ROW.replace("|gpu|", "|gpu-preemptible|")), "log:3: sacct cut Partition short"),
        (padded(WIDTHS, "1234567890_123" + ROW[1:]), "log:3: sacct cut JobID short"),
        (padded(WIDTHS, ROW)[:-30], "log:3: the trace is cut off"),
        (record() + record(start="soon"), 'log:2: start "soon"'),
        (record(asked="select=1:mem=lots"), 'log:1: mem "lots"'),
        (record(asked="select=99999999999:ncpus=1"), "log:1: the number of chunks"),
        (record(asked="walltime=2h"), 'log:1: Resource_List.walltime "2h"'),
        (record() + record().partition(" end=")[0], "log:2: the end record .* is cut off"),
        (record() + record().partition(" Resource")[0][:-3], "log:2: the end record .* is cut off"),
        (record() + "03/02/2026 09", "log:2: .* is not a record"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_names_its_line_and_cause(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


def test_a_padded_table_may_cut_or_overflow_what_is_not_needed(read):
    text = padded(
        WIDTHS,
        f"12345678_10|größe|a-long-user-name|a-long-account|gpu|{TIMES}|10-00:00:00|Partition_Limit|cpu=2|TIMEOUT",
        f"12345678_10.batch|batch||vision||{TIMES}|10-00:00:00||cpu=2|OUT_OF_MEMORY",
        f"12345678_[11-99]|x|ann|vision|gpu|{date(0)}|Unknown|Unknown|00:00:00|10:00||PENDING",
        f"9|x|ann|vision|gpu|{TIMES}|00:00:00|10:00|cpu=1|CANCELLED by 5",
    )
    trace = read(f"March\n\n{text}")
    assert jobs(trace) == [("12345678_10", T + 60, 240 * HOUR, None, "gpu", Demand.pods(1, cpu=2))]
    assert trace.skipped == {"a job step": 1, "a job that never started": 2}
    with pytest.raises(InvalidInput, match="sacct cut Account short"):
        read(text, map={"queue": "Account"})


def test_a_cut_request_is_needed_only_for_the_type_of_gpu(read):
    text = padded(WIDTHS | {"ReqTRES": 10}, ROW + "|billing=16,cpu=16")
    assert read(text).demands == (GANG,)
    with pytest.raises(InvalidInput, match="sacct cut ReqTRES short"):
        read(text.replace("node=2,gres/gpu=4", "gres/gpu:a100=4  "))


@pytest.mark.parametrize(
    ("asked", "demand"),
    [
        ("select=2:ncpus=8 ncpus=16 mem=64gb ngpus=4", GANG),
        ("nodes=2:ppn=8:gpus=2:exclusive_process ncpus=1 mem=64gb", GANG),
        ("nodes=n1:ppn=8:gpu=2:gpu+n2:ppn=8:gpus=2#excl pmem=4gb", GANG),
        ("select=ngpus=1:gpu_type=a100:mem=1024mw", Demand.pods(1, cpu=1, memory="8Gi", gpu="A100:1")),
        ("procs=12", Demand.pods(12, cpu=1)),
        ("ncpus=12 nodect=2", Demand.pods(2, cpu=6)),
        ("", Demand.pods(1, cpu=1)),
        (
            "select=1:ncpus=2+3:ncpus=4:ngpus=1:gpu_model=T4 ngpus=3",
            Demand(PodSet(1, Resources(cpu=2)), PodSet(3, Resources(cpu=4, gpu="T4:1"))),
        ),
    ],
)
def test_a_pbs_job_has_a_pod_for_each_chunk_or_node(read, asked, demand):
    trace = read(record(asked=asked))
    assert trace.demands == (demand,)
    assert any("no select, nodes" in note for note in trace.notes) == (not asked)
    assert simulate(trace).started == 1


def test_a_torque_job_without_a_list_of_nodes_holds_its_slots(read):
    text = record(asked="", unique_node_count=2, total_execution_slots=6)
    assert read(text).demands == (Demand.pods(2, cpu=3),)


def test_every_pbs_record_is_a_job_or_is_counted(read):
    lines = [
        "03/02/2026 08:00:00;Q;1.head;queue=gpu\n",
        record("S", "1.head"),
        record("R", "1.head", end=T + 100),
        record("S", "1.head", start=T + 150),
        record("E", "1.head", start=T + 150, **{"resources_used.walltime": "00:10:00"}),
        record("E", "2[].head"),
        record("E", "2[0].head", exec_host="+".join(["node/0"] * 20_000)),
        record("E", "3.head", start=0),
        record("S", "4.head"),
        record("S", "5.head", asked="walltime=60"),
    ]
    trace = read("".join(lines))
    assert [(*job[:3], wait) for job, wait in zip(jobs(trace), waits(trace), strict=True)] == [
        ("1.head", T + 60, 10, 30),
        ("2[0].head", T + 60, HOUR, 30),
        ("4.head", T + 60, HOUR, 30),
        ("1.head (line 5)", T + 100, 600, 50),
    ]
    assert trace.runs[trace.run[1]] == "2"
    assert trace.skipped == {
        "a record other than a job's end": 3,
        "a whole array, whose tasks have their own records": 1,
        "a job that never started": 1,
        "a start, and no end": 1,
    }
