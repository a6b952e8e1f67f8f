"""Damaged input gives `InvalidInput`, never another error."""

import random
from contextlib import suppress

import pytest

from properties.seeds import seeds
from sim.test_batch_logs import SAME_JOB, record
from sim.test_formats import SACCT
from vecsched import Cluster, Fleet, InvalidInput, Resources, Retry, load_fleet
from vecsched.sim import read_trace, simulate

PIECES = [
    *(
        "",
        "0",
        "-1",
        "9" * 30,
        "9" * 5000,
        "1e999",
        "nan",
        "inf",
        "1e-999",
        "²",
        "٣",
        "\u00a0",
        "\ufeff",
        "\0",
    ),
    *(",", ";", "|", "\t", "\n", "\r", '"', ".", ":", "-", "/", "=", "#", "{", "[", "]", "}", "null", "true"),
    *("Gi", "m", "h", "H100", "2024-02-30", "None", "gres/gpu:=1", "node=0", "1,5", "a" * 600),
]
SAMPLES = {
    "csv": "id,submit,runtime,pods,cpu,memory,gpu,max_runtime\n"
    "a,2024-01-31 10:00,1:30:00,2,0.5,1Gi,H100:1,2h\n",
    "totals": "id;submit;runtime;pods;total_gpus;preemptible\na;1,5;20;2;3;yes\nb;2;30;;4;no\n",
    "order": "id,submit,runtime,priority,expected_runtime,deadline,after\na,0,9,1,5,1h,\nb,0,5,-2,,20,a\n",
    "jsonl": '{"id": "a", "submit": 0, "runtime": "2h", "gpu": 1, "preemptible": true}\n',
    "swf": "; MaxProcs: 8\n" + "".join(f"{n} 0 1 50 2 -1 -1 2 60 -1 1 7 1 1 1 1 -1 -1\n" for n in range(3)),
    "sacct": SACCT,
    "sacct padded": SAME_JOB["padded"],
    "sacct json": SAME_JOB["24.11"],
    "pbs": record("S", "6[1].head") + record("R") + record(asked="nodes=2:ppn=8:gpus=1+n1 pmem=1gb"),
    "alibaba": "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,"
    "creation_time,deletion_time,scheduled_time\n"
    "a,500,1024,1,250,T4|P100,10,100,40\n",
}
FLEETS = [
    "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,4096,1,T4\nn1,8000,4096,0,\n",
    'clusters: [{name: e, placement: nodes, nodes: [{name: n, count: 2, resources: {gpu: "H100:8"}}]}]\n'
    "queues: [{name: default, guaranteed: {gpu: 4}, lend: none, preempt: true, grace: 1m}]\n",
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 2, 5]) :]
    return text


@pytest.mark.parametrize("kind", SAMPLES)
def test_traces(tmp_path, kind):
    path, replayed = tmp_path / "log", 0
    for seed in seeds(150):
        path.write_text(damaged(SAMPLES[kind], random.Random(seed)))
        with suppress(InvalidInput):
            replayed += simulate(read_trace(path), Fleet([Cluster("any")])).jobs
    assert replayed > 0


@pytest.mark.parametrize("text", FLEETS)
def test_fleets(tmp_path, text):
    (tmp_path / "log").write_text(SAMPLES["jsonl"])
    trace, path, replayed = read_trace(tmp_path / "log"), tmp_path / "fleet", 0
    for seed in seeds(150):
        path.write_text(damaged(text, random.Random(seed)))
        with suppress(InvalidInput):
            replayed += simulate(trace, path).jobs
        with suppress(InvalidInput):
            load_fleet(path)
    assert replayed > 0


def test_quantities_and_durations():
    parsed = 0
    for seed in seeds(3000):
        rng = random.Random(seed)
        text = damaged(rng.choice(["64Gi", "1.5", "500m", "H100|A100:8", "1h30m", "2-01:00:00", "1e3"]), rng)
        for make, field in (Resources, "cpu"), (Resources, "memory"), (Resources, "gpu"), (Retry, "backoff"):
            with suppress(InvalidInput):
                parsed += make(**{field: text}) is not None
    assert parsed > 0
