"""Nested tenants and past use in a replay."""

import subprocess
import sys

from vecsched import Cluster, Fleet, Queue, Tenant
from vecsched.sim import simulate

EAST = Cluster("east", capacity={"gpu": 8})


def trace(tmp_path, *rows):
    (path := tmp_path / "jobs.csv").write_text("\n".join(["id,submit,runtime,gpu,queue", *rows, ""]))
    return path


def test_an_inherited_half_life_gives_one_machine_out_by_weight(tmp_path):
    jobs = trace(tmp_path, *(f"{queue}{n},0,600,8,{queue}" for queue in "ab" for n in range(100)))
    tenants = [Tenant("x", parent="lab", weight=3), Tenant("y", parent="lab"), Tenant("lab", half_life="1d")]
    columns = simulate(jobs, Fleet([EAST], [Queue("a", tenant="x"), Queue("b", tenant="y")], tenants)).columns
    first = list(columns["queue"][columns["wait"] < 80 * 600])
    assert (first.count("a"), first.count("b")) == (60, 20)


def test_a_departments_guarantee_reclaims_for_its_team(tmp_path):
    jobs = trace(tmp_path, "borrower,0,1000,8,other", "owner,100,50,8,train")
    queues = [Queue("train", tenant="team", preempt=True), Queue("other", grace=10)]
    tenants = [Tenant("team", parent="lab"), Tenant("lab", guaranteed={"gpu": 8})]
    result = simulate(jobs, Fleet([EAST], queues, tenants), preemptible=True)
    assert (result.preemptions, result.columns["wait"][1]) == (1, 10)


def test_simulate_and_demand_warn_of_guarantees_above_the_fleet(tmp_path):
    (tmp_path / "fleet.yaml").write_text(
        "clusters: [{name: east, capacity: {gpu: 8}}]\nqueues: [{name: q, guaranteed: {gpu: 9}}]\n"
    )
    (tmp_path / "pod.yaml").write_text("apiVersion: v1\nkind: Pod\nspec: {containers: [{name: main}]}\n")
    for arguments in (["simulate", trace(tmp_path, "a,0,1,1,q")], ["demand", "pod.yaml"]):
        command = [sys.executable, "-m", "vecsched", *arguments, "--fleet", "fleet.yaml", "--json"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert "add up to 9 GPUs, but the fleet has 8 GPUs" in done.stderr
