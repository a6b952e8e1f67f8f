"""`vecsched demand` and `vecsched plugins`, as a user meets them."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from vecsched.cli import main

JOB = """\
apiVersion: batch/v1
kind: Job
metadata: {name: "[bold]train"}
spec:
  parallelism: 2
  activeDeadlineSeconds: 3600
  template:
    spec:
      nodeSelector: {nvidia.com/gpu.product: H100, zone: a}
      containers:
        - name: main
          resources:
            requests: {cpu: 1500m, memory: 2Gi}
            limits: {nvidia.com/gpu: 8, example.com/fpga: 1}
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n"
FLEET = """\
clusters:
  - name: east
    labels: {zone: a}
    nodes: [{name: n, count: 2, resources: {gpu: "H100:8", custom: {example.com/fpga: 1}}}]
  - name: west
    labels: {zone: a}
    nodes: [{name: n, count: 8, resources: {gpu: "H100:4", custom: {example.com/fpga: 1}}}]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, env={"COLUMNS": "80"})


def demand(text, *options, fleet=None):
    Path("job.yaml").write_text(text)
    if fleet is not None:
        Path("fleet.yaml").write_text(fleet)
        options += ("--fleet", "fleet.yaml")
    return run("demand", "job.yaml", *options)


def test_json_has_an_entry_for_each_workload():
    each = {"cpu_milli": 1500, "memory_bytes": 2**31, "disk_bytes": 0, "gpus": 8, "gpu_models": ["H100"]}
    rules = {"custom": {"example.com/fpga": 1}, "selector": {"zone": "a"}}
    rules |= {"within": None, "spread_by": None, "tolerates": []}
    entry = {
        "kind": "Job",
        "name": "[bold]train",
        "pod_sets": [{"name": "main", "count": 2, **each, **rules}],
        "total": {"pods": 2, "cpu_milli": 3000, "memory_bytes": 2**32, "disk_bytes": 0, "gpus": 16},
        "interruptible": None,
        "notes": [],
    }
    assert json.loads(demand("---\n".join([JOB, SERVICE, JOB]), "--json").stdout) == [entry, entry]


def test_the_table_shows_pods_totals_and_rules():
    lines = [" ".join(line.split()) for line in demand(JOB).stdout.splitlines()]
    assert lines[:2] == ["Job [bold]train", "Each pod of Pods CPU Memory GPUs Other"]
    assert lines[3:] == [
        "main 2 1.5 2Gi 8 H100 1 example.com/fpga",
        "Total 2 3 4Gi 16 H100 2 example.com/fpga",
        "Limits: max_runtime 1h",
        "main needs nodes with zone=a",
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (JOB.replace("2Gi", "512"), "main requests 512 bytes of memory"),
        (JOB.partition("          resources:")[0], "main requests no resources"),
    ],
)
def test_a_likely_mistake_is_noted_outside_the_json(text, note):
    assert note in demand(text).stdout
    result = demand(text, "--json")
    assert note in result.stderr
    assert json.loads(result.stdout)[0]["total"]["pods"] == 2


def test_a_fleet_says_where_it_fits_and_why_not_elsewhere():
    queues = "queues: [{name: prod}, {name: small, max_resources: {gpu: 8}}, {name: far, clusters: [west]}]"
    shown = demand(JOB, fleet=FLEET + queues).stdout
    assert "Fits on: east. Queues that can run it: prod\n" in shown
    fit = json.loads(demand(JOB, "--json", fleet=FLEET + queues).stdout)[0]["fleet"]
    assert fit["fits"] is True
    assert [(each["name"], each["reason"]) for each in fit["clusters"] + fit["queues"]] == [
        ("east", None),
        ("west", "infeasible"),
        ("prod", None),
        ("small", "infeasible"),
        ("far", "infeasible"),
    ]
    assert f"not on west: {fit['clusters'][1]['message']}" in shown
    assert f"not in queue small: {fit['queues'][1]['message']}" in shown


@pytest.mark.parametrize(
    ("fleet", "verdict"),
    [
        (FLEET.replace("H100", "A100"), "no cluster can hold it"),
        (FLEET.replace("zone: a", "zone: b"), "no cluster can hold it"),
        (FLEET + "queues: [{name: q, max_accelerators: {H100: 8}}]", "there is room on east, but no queue"),
        (FLEET + "queues: [{name: q, depth: 0}]", "there is room on east, but no queue"),
    ],
)
def test_what_never_fits_is_an_answer_not_an_error(fleet, verdict):
    result = demand(JOB, fleet=fleet)
    assert result.exit_code == 0
    assert f"Never fits: {verdict}" in result.stdout


def test_a_cluster_of_unknown_size_is_pointed_out():
    assert "room is not checked" in demand(JOB, fleet="clusters: [{name: east}]").stderr


@pytest.mark.parametrize(
    ("text", "fleet", "complaint"),
    [
        (JOB.replace("2Gi", "2GB"), None, "job.yaml:13:"),
        (SERVICE, None, "the file has no workload"),
        (JOB, "queues: [{name: q}]", "fleet.yaml: the fleet has no cluster"),
        (JOB, JOB, "fleet.yaml:1:"),
    ],
)
def test_bad_input_prints_only_the_error(text, fleet, complaint):
    result = demand(text, "--json", fleet=fleet)
    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_a_dash_points_to_the_way_to_read_a_pipe():
    assert "write /dev/stdin" in run("demand", "-").stderr


def test_plugins_lists_what_ships():
    result = run("plugins")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    for key in ("batch/Job", "flyte/spark", "kubeflow.org/PyTorchJob", "kubernetes.dask.org/DaskJob"):
        assert [key, "vecsched", "ok"] in rows
