"""Slurm's and Alibaba's logs, JSON Lines, other tables through `map`, and readers as plugins."""

import gzip
import io
import json
import tarfile

import pytest

from vecsched import Demand, InvalidInput, PodSet, Resources
from vecsched.sim import Source, read_trace, simulate

XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
    "exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
HEADER = "JobID|User|Partition|Submit|Start|End|Elapsed|Timelimit|State|ReqTRES|AllocTRES|JobName"
T0, T1 = "2024-03-01T10:00:00", "2024-03-01T11:00:00"
SACCT = f"""{HEADER}
7|ann|gpu|{T0}|{T0}|{T1}|01:00:00|1-00:00:00|COMPLETED|cpu=6,gres/gpu:a100=3,node=2|cpu=8,mem=64G,gres/gpu=3,node=2|a|"b
7.batch|||{T0}|{T0}|{T1}|01:00:00||COMPLETED||cpu=4,node=1|batch
8_1|bob|cpu,gpu|{T0}|{T1}|Unknown|05:30|Partition_Limit|RUNNING|cpu=1,gres/gpu=1|cpu=1,gres/gpu:v100=1,node=1|x
8_[2-9]|bob|cpu|{T0}|Unknown|Unknown|00:00:00|UNLIMITED|PENDING|cpu=1||x
9|bob|cpu|{T0}|None|{T1}|00:00:00|10:00|CANCELLED by 5|cpu=1||x
7|ann|gpu|{T1}|{T1}|{T1}|00:00:07|10:00|CANCELLED by 5|cpu=1|cpu=1|again
"""


def jobs(trace):
    """Each job's id, submit, runtime and limit in seconds, queue and demand."""
    times = (trace.submit_us / 1e6, trace.runtime_us / 1e6, trace.max_runtime_us)
    return [
        (id, submit, runtime, None if limit < 0 else limit / 1e6, trace.queues[queue], trace.demands[demand])
        for id, submit, runtime, limit, queue, demand in zip(
            trace.ids, *times, trace.queue, trace.demand, strict=True
        )
    ]


@pytest.mark.parametrize("form", ["parsable2", "parsable", "headless"])
def test_sacct(read, form):
    text = {"parsable": SACCT.replace("\n", "|\n"), "headless": SACCT.partition("\n")[2]}.get(form, SACCT)
    trace = read(text, columns=HEADER.split("|") if form == "headless" else None)
    gang = Demand(*(PodSet(1, Resources(cpu=4, memory="32Gi", gpu=f"A100:{n}")) for n in (2, 1)))
    assert jobs(trace)[:2] == [
        ("7", 1709287200, 3600, 86400, "gpu", gang),
        ("8_1", 1709287200, 330, None, "cpu", Demand.pods(1, cpu=1, gpu="NVIDIA|AMD:1")),
    ]
    assert (trace.ids[2][:7], trace.runs[trace.run[1]]) == ("7 (line", "8")
    assert trace.skipped == {"a job step": 1, "a job that never started": 2}
    assert len(trace.notes) == 3
    assert simulate(trace).started == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SACCT.partition("\n")[2], "without a header"),
        ("JobID    JobName  State\n-------- -------- -----\n7 a COMPLETED\n", "--parsable2"),
        ("JobID|State|Elapsed|NCPUS\n7|FAILED|01:00|1\n", "no Submit"),
        (SACCT.replace("01:00:00|1-", "1 hour|1-"), 'log:2: Elapsed "1 hour"'),
        (SACCT.replace("mem=64G", "mem=lots"), 'log:2: memory "lots"'),
    ],
)
def test_sacct_output_that_cannot_be_read_says_why(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("fields", "cells", "demand"),
    [
        ("NCPUS|ReqTRES", "12|cpu=1,node=1", Demand.pods(1, cpu=12)),
        ("NNodes|NCPUS|ReqTRES", "2|0|cpu=4,node=1", Demand.pods(2, cpu=2)),
        ("NNodes|NCPUS|AllocGRES|ReqGRES", "2|2|gpu:v100:8|gpu:4", Demand.pods(2, cpu=1, gpu="NVIDIA|AMD:4")),
        ("NNodes|NCPUS|ReqGRES", "2|2|nic:1,gpu:a100:4", Demand.pods(2, cpu=1, gpu="A100:4")),
        (
            "ReqTRES|AllocTRES",
            "cpu=1,gres/gpu=1|cpu=1,gres/gpu:t4=4",
            Demand.pods(1, cpu=1, gpu="NVIDIA|AMD:4"),
        ),
    ],
)
def test_a_slurm_job_holds_what_it_was_given(read, fields, cells, demand):
    assert read(f"JobID|Submit|Elapsed|{fields}\n1|{T0}|01:00|{cells}\n").demands == (demand,)


def test_slurm_rows_that_did_not_run_are_skipped_and_what_is_lost_is_noted(read):
    trace = read(
        f"JobID|Submit|Elapsed|State|NCPUS\n1+0|{T0}|01:00|COMPLETED|1\n"
        f"2|{T0}|00:00|DEADLINE|4000\n3|{T0}|INVALID|FAILED|1\n"
    )
    assert trace.skipped == {"a job that never started": 1, "an Elapsed of INVALID": 1}
    assert all(word in " ".join(trace.notes) for word in ("lacked Timelimit", "heterogeneous"))


def test_jobs_that_ran_together_do_not_wait_on_the_logs_own_peak(read):
    types = ("", ":a100", ":a100", ":v100", ":a100_80gb")
    rows = (f"{n}|{T0}|{T0}|01:00|cpu=1,gres/gpu{each}=1\n" for n, each in enumerate(types))
    result = simulate(read("JobID|Submit|Start|Elapsed|ReqTRES\n" + "".join(rows)))
    assert (result.started, result.mean_wait, result.utilization) == (5, 0, 1)


def test_sacct_output_and_other_tables_are_not_taken_for_each_other(read):
    assert len(read("id,submit,runtime,ncpus,cpu\na,0,60,4,1\n")) == 1
    with pytest.raises(InvalidInput, match="Leave out --map"):
        read(SACCT, map={"id": "JobID", "runtime": "Elapsed"})


def test_a_spreadsheets_day_numbers_are_refused(read):
    text = "id,submit,runtime\na,45296.5,1\n"
    with pytest.raises(InvalidInput, match="--time-unit submit=d"):
        read(text)
    assert jobs(read(text, time_unit={"submit": "s"}))[0][1] == 45296.5
    with pytest.raises(InvalidInput, match="day numbers"):
        read(SACCT.replace(T0, "45352.416667").replace(T1, "45352.458333"))


def test_json_lines_with_a_comment_and_iso_durations(read):
    assert jobs(read('// jobs\n{"id": 1, "submit": 0, "runtime": "P1DT1H2M3.5S"}\n'))[0][2] == 90123.5


def test_an_alibaba_pod_list_runs_on_its_node_list(read, tmp_path):
    trace = read(
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,deletion_time,scheduled_time\n"
        "a,500,1024,1,250,T4|P100,BE,10,100,40\nb,500,1024,1,1000,,LS,10,100,10\nc,1,1,0,0,,LS,5,9,\n"
        "Total,1001,2049,2,1250,,,25,209,50\n"
    )
    assert jobs(trace)[0] == ("a", 10, 60, None, "BE", Demand.pods(1, cpu=0.5, memory="1Gi", gpu="T4|P100:1"))
    assert (trace.preemptible.tolist(), sum(trace.skipped.values())) == ([True, False], 2)
    assert "rounded up to a whole one: 1." in trace.notes[0]
    (nodes := tmp_path / "nodes.csv").write_text(
        "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,4096,1,T4\nTotal,8000,4096,1,\n"
    )
    assert simulate(trace, nodes).columns["start"].tolist() == [10, 70]
    with pytest.raises(InvalidInput, match="Give it as --fleet"):
        read_trace(nodes)


def test_json_lines_read_like_the_table(read):
    rows = [{"id": n, "Submit": 1.234, "runtime": "2h", "gpu": None} for n in range(1500)]
    rows[-1] |= {"gpu": "H100:2", "queue": "late", "colour": "red"}
    trace = read("\n".join(map(json.dumps, rows)))
    assert jobs(trace)[-1] == ("1499", 1.234, 7200, None, "late", Demand.pods(1, gpu="H100:2"))
    assert trace.notes == ('Keys not used: "colour".',)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "b", "sub', "whole JSON"),
        ("[1]", "not an object"),
        ('{"id": 1, "id": 2}', "twice"),
        ('{"id": {}}', "id"),
    ],
)
def test_a_bad_json_line_is_named(read, line, cause):
    with pytest.raises(InvalidInput, match=f"log:2: .*{cause}"):
        read(f'{{"id": "a", "submit": 0, "runtime": 1}}\n{line}\n')


def test_another_table_is_told_its_map_and_read_by_it(read):
    text = "job_id,created,duration_ms,num_gpus,nodes\nj,7000000000000,1500,16,2\n"
    with pytest.raises(
        InvalidInput, match="Try: --map id=job_id --map submit=created --map runtime=duration_ms"
    ):
        read(text)
    names = {"id": "job_id", "submit": "created", "runtime": "duration_ms", "pods": "nodes"}
    with pytest.raises(InvalidInput, match="--map total_gpus=num_gpus"):
        read(text, map=names)
    names["total_gpus"] = "num_gpus"
    with pytest.raises(InvalidInput, match="--time-unit submit=ms"):
        read(text, map=names)
    assert jobs(read(text, map=names, time_unit={"submit": "us"})) == [
        ("j", 7e6, 1.5, None, None, Demand.pods(2, gpu=8))
    ]
    with pytest.raises(InvalidInput, match='no column "crated"'):
        read(text, map=names | {"submit": "crated"})


def test_a_table_without_a_header_takes_columns(read):
    assert jobs(read("a;5;2\n", columns="id,submit,runtime", time_unit="min"))[0][:3] == ("a", 300, 120)
    with pytest.raises(InvalidInput, match="4 names, and this row has 3"):
        read("a;5;2\n", columns="id,submit,runtime,gpu")


@pytest.mark.parametrize(
    ("row", "option", "answers"),
    [
        ("a;01/02/1970;1", "dates", {"day-first": (31 * 86400, 1), "month-first": (86400, 1)}),
        ("a;0;1,500", "decimal", {"comma": (0, 1.5), "point": (0, 1500)}),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_flag_that_settles_it(read, row, option, answers):
    text = f"id;submit;runtime\n{row}\n"
    with pytest.raises(InvalidInput, match=f"--{option} "):
        read(text)
    assert {value: jobs(read(text, **{option: value}))[0][1:3] for value in answers} == answers


PLUGIN = """
from vecsched import Demand
from vecsched.sim import TraceBuilder

def recognises(source):
    return source.head[0].startswith("tally")

def read(source):
    builder = TraceBuilder(source.name)
    for number, line in enumerate(source.lines(), 1):
        builder.job(number, line.strip(), number, 60, Demand.pods(1, gpu=1))
    return builder.build()
"""


def test_a_reader_is_a_plugin_and_a_broken_one_spoils_only_its_format(read, tmp_path, monkeypatch):
    (info := tmp_path / "tally-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: tally\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[vecsched.traces]\ntally = tally_reader\nbroken = absent_reader\n"
    )
    (tmp_path / "tally_reader.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    assert jobs(read("tally\n")) == [("tally", 1, 60, None, None, Demand.pods(1, gpu=1))]
    assert len(read("id,submit,runtime\na,0,1\n")) == 1
    with pytest.raises(InvalidInput, match='"broken" is broken: absent_reader, from the package tally'):
        read("tally\n", format="broken")


@pytest.mark.parametrize("keyword", ["hint", "mend"])
def test_a_reader_may_pass_its_hint_by_either_keyword(keyword):
    error = Source("t", io.BytesIO(b"a")).error(3, "it is odd.", **{keyword: "Make it even."})
    assert str(error) == "t:3: it is odd.\nMake it even."


@pytest.mark.parametrize("method", ["with_note", "noting"])
def test_a_reader_may_add_a_note_by_either_name(read, method):
    trace = read("id,submit,runtime\na,0,1\n")
    assert getattr(trace, method)("It is odd.").notes == (*trace.notes, "It is odd.")


HELIOS = {"id": "job_id", "submit": "submit_time", "runtime": "duration_s", "max_runtime": "walltime_limit_s"}
HELIOS |= {"pods": "num_nodes", "total_gpus": "num_chips", "queue": "tenant"}
NODES = "raw/openb_node_list_all_node.csv.gz"


@pytest.mark.parametrize(
    ("name", "fleet", "options", "headers"),
    [
        ("KTH-SP2-1996-2.1-cln.swf.gz", None, {}, 0),
        ("NASA-iPSC-1993-3.1-cln.swf.gz", None, {}, 0),
        ("xdmod_phillips.log.gz", None, {"columns": XDMOD}, 0),
        ("openb_pod_list_default.csv.gz", NODES, {}, 1),
        ("openb_pod_list_gpuspec33.csv.gz", NODES, {}, 1),
        (
            "helios_venus_2vc_sept.csv.gz",
            "gpu/helios.fleet.yaml",
            {"map": HELIOS, "time_unit": {"submit": "us"}},
            1,
        ),
    ],
)
def test_published_logs_run_and_every_row_is_accounted_for(shared, name, fleet, options, headers):
    path = shared / "traces/raw" / name
    lines = gzip.decompress(path.read_bytes()).decode("latin-1").splitlines()
    result = simulate(read_trace(path, **options), fleet and shared / "traces" / fleet)
    assert (
        result.jobs + sum(result.skipped.values())
        == sum(line.strip()[:1] not in ";#" for line in lines) - headers
    )
    assert result.started >= result.jobs - 1
    assert "helios" not in name or round(result.mean_wait) == 10_878


def test_the_itp_archives_tables_run(shared, tmp_path):
    names = {"id": "job_id", "submit": "submission_time", "runtime": "duration", "total_gpus": "num_gpu"}
    rows = started = 0
    with tarfile.open(shared / "traces/raw/itp-raw-traces.tar.gz") as archive:
        for member in [member for member in archive if member.name.endswith(".csv")]:
            (path := tmp_path / "table.csv").write_bytes(archive.extractfile(member).read())
            rows += len(path.read_text().splitlines()) - 1
            started += simulate(read_trace(path, map=names), shared / "traces/gpu/itp.fleet.yaml").started
    assert started == rows == 69_351
