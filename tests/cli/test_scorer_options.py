"""`--node-scorer` and `--cluster-scorer`."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vecsched import Cluster, Demand
from vecsched.cli import main
from vecsched.service import server
from vecsched.service.leader.state import new_scheduler

SIMULATE = ("simulate", "jobs.csv", "--fleet", "fleet.yaml", "--jobs-out", "-")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.csv").write_text("id,submit,runtime,gpu\na,0,100,1\nb,1,100,1\nwhole,2,10,8\n")
    Path("fleet.yaml").write_text(
        "clusters: [{name: east, placement: nodes, nodes: [{name: n, count: 2, resources: {gpu: 8}}]}]"
    )


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_a_node_scorer_changes_where_pods_go():
    assert "whole,default,east,2,2,12," in run(*SIMULATE).stdout
    assert "whole,default,east,2,100,110," in run(*SIMULATE, "--node-scorer", "Spread").stdout


def test_a_cluster_scorer_chooses_the_cluster_and_an_idle_node_scorer_gets_a_note():
    Path("fleet.yaml").write_text("clusters: [{name: x, capacity: {gpu: 8}}, {name: y, capacity: {gpu: 8}}]")
    assert "b,default,x," in run(*SIMULATE, "--cluster-scorer", "pack").stdout
    assert "b,default,y," in run(*SIMULATE, "--cluster-scorer", "spread").stdout
    assert "--node-scorer has no effect" in run(*SIMULATE, "--node-scorer", "pack").stderr


@pytest.mark.parametrize(("name", "cluster"), [("pack", "small"), ("spread", "large")])
def test_the_servers_engine_gets_the_scorer(monkeypatch, name, cluster):
    served = []
    monkeypatch.setattr(server, "serve", served.append)
    monkeypatch.setattr("vecsched.cli.serve.log_to_stderr", lambda: None)
    run("serve", "--state", "state", "--cluster-scorer", name)
    scheduler = new_scheduler(served[0])
    for each, gpus in ("small", 2), ("large", 8):
        scheduler.set_cluster(Cluster(each, capacity={"gpu": gpus}))
        scheduler.connect_worker(each, each, 4)
    scheduler.submit("a", Demand.pods(1, gpu=1))
    assert scheduler.tick().placed[0].cluster == cluster


@pytest.mark.parametrize("command", [SIMULATE, ("serve", "--state", "state", "--port", "0")])
def test_an_unknown_scorer_is_refused(command):
    message = run(*command, "--node-scorer", "pak").stderr
    assert '--node-scorer: scorer "pak" is not one of: least_fragmentation, pack, spread.' in message


def test_numba_is_not_loaded_unless_a_scorer_is_named():
    code = (
        "import sys, vecsched.cli.serve, vecsched.service.server; from vecsched.cli import main; "
        f"main({list(SIMULATE)}, standalone_mode=False); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
