"""Metrics and the example alerts."""

import json
import math
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from service.rig import held, reaches, sh, until
from test_docs import ROOT
from vecsched import Cluster, Queue, Scheduler, Tenant
from vecsched.service.api.prometheus import MAX_NAMED, OTHERS, read

ALERTS = ROOT / "deploy/alerts.yaml"
ODD = 'a"b\\n} 1 #'


@pytest.fixture
def promtool():
    if not (
        program := shutil.which("promtool", path=ROOT / "build/prometheus/usr/bin")
        or shutil.which("promtool")
    ):
        pytest.skip("needs promtool: run `make promtool`")

    def run(*arguments, text=None):
        done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def samples(text):
    return {
        (
            each.name.removeprefix("vecsched_"),
            *(value for _, value in sorted(each.labels.items())),
        ): each.value
        for family in text_string_to_metric_families(text)
        for each in family.samples
    }


def test_metrics_follow_the_work_and_are_all_in_the_manual(sqlite_site, promtool):
    site = sqlite_site
    site.server()
    workers = [site.worker(name, "--gpu", "H100:4") for name in "ab"]
    client, http = site.client(), site.http()
    client.create_queue({"name": ODD, "max_resources": {"gpu": 4}})
    client.wait(client.submit(command=sh("exit 3")))
    reaches(
        client, client.submit("first", {"gpu": 1}, queue=ODD, command=held(site.folder / "gate")), "running"
    )
    client.submit("gang", {"pods": 2, "gpu": 2}, queue=ODD, command=held(site.folder / "never"))
    blocked = {
        ("leader",): 1,
        ("queue_blocked_gangs", ODD): 1,
        ("queue_blocked_gangs", "default"): 0,
        ("queue_waits_total", ODD, "queue_resources"): 1,
        ("attempts_ended_total", "application", "failed", "default"): 1,
        ("attempts_ended_total", "infrastructure", "lost", ODD): 0,
        ("cluster_utilization", "east", "H100", "gpu"): 1 / 8,
        ("cluster_capacity", "east", "", "cpu"): 16,
        ("cluster_fragmented_gpus", "east"): 3,
        ("cluster_workers", "east", "ready"): 2,
        ("dispatch_seconds_count",): 2,
    }
    found = samples(http.get("/metrics").text)
    assert {key: found.get(key) for key in blocked} == blocked
    assert found["queue_head_seconds", ODD] > 0 == found["queue_head_seconds", "default"]

    (site.folder / "gate").touch()
    reaches(client, "gang", "running")
    for worker in workers:
        worker.stop()
    found = samples(text := http.get("/metrics").text)
    assert found["queue_wait_seconds_count", ODD, "queue_resources"] == 1
    assert found["cluster_wait_seconds_bucket", "east", "+Inf", "queue_resources"] == 1
    assert found["attempts_ended_total", "infrastructure", "lost", ODD] >= 1
    promtool("check", "metrics", text=text)
    names = {
        name for name in re.findall(r"^# TYPE vecsched_(\w+)", text, re.M) if not name.endswith("_created")
    }
    assert names == set(
        re.findall(
            r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", (ROOT / "docs/metrics.md").read_text(), re.M))
        )
    )
    assert {
        name.removesuffix("_bucket") for name in re.findall(r"vecsched_(\w+)", ALERTS.read_text())
    } < names


def test_labels_are_bounded_and_totals_stay_whole(sqlite_site):
    sqlite_site.server()
    client, names = sqlite_site.client(), [f"q{number}" for number in range(MAX_NAMED + 50)]
    client.apply({"queues": [{"name": name} for name in names]})
    client.submit_many({"queue": name, "command": ["true"]} for name in names)
    found = samples(sqlite_site.http().get("/metrics").text)
    pending = {key[1]: value for key, value in found.items() if key[0] == "queue_pending"}
    assert (len(pending), sum(pending.values()), pending[OTHERS]) == (MAX_NAMED + 1, len(names), 51)


def test_what_is_removed_between_the_steps_of_a_reading_is_left_out():
    scheduler = Scheduler(
        [Cluster("kept"), Cluster("gone")], [Queue("kept"), Queue("gone")], [Tenant("kept"), Tenant("gone")]
    )
    steps = read(SimpleNamespace(scheduler=scheduler, registry=SimpleNamespace(by_cluster=dict)))
    next(steps)
    scheduler.remove_queue("gone")
    next(steps), next(steps)
    scheduler.remove_tenant("gone")
    next(steps), next(steps)
    scheduler.remove_cluster("gone")
    with pytest.raises(StopIteration) as done:
        while True:
            next(steps)
    sample = done.value.value
    assert list(sample.queues) == list(sample.tenants) == list(sample.clusters) == ["kept"]


def test_a_standby_gives_only_its_role_and_its_lag(postgres_site):
    leader, standby = postgres_site.server(), postgres_site.server(ready="standby_ready")
    http = postgres_site.http("", standby.url)
    found = samples(http.get("/metrics").text)
    assert 0 <= found.pop(("standby_lag_seconds",)) < math.inf
    assert found == {("leader",): 0, ("terms_total",): 0}
    leader.stop()
    until(lambda: http.get("/metrics").status_code == 401)


def test_each_alert_fires_for_its_trouble_and_not_without(promtool, tmp_path):
    troubles = {
        "NoLeader": {"leader": ("1+0x30", "0+0x30")},
        "DiskFull": {"store_writable": ("1+0x30", "0+0x30")},
        "ClusterTakesNoWork": {'cluster_workers{cluster="c",state="ready"}': ("1+0x30", "0+0x30")},
        "GangBlocked": {
            "queue_head_seconds": ("4000+60x30",) * 2,
            "queue_blocked_gangs": ("0+0x30", "1+0x30"),
        },
        "UnknownCapacity": {"unknown_admissions_total": ("5+0x30", "5+1x30")},
        "InfrastructureFailures": {'attempts_ended_total{failure="infrastructure"}': ("9+0x30", "9+2x30")},
        "SlowDispatch": {
            'dispatch_seconds_bucket{le="0.1"}': ("0+9x30", "0+0x30"),
            'dispatch_seconds_bucket{le="1"}': ("0+9x30",) * 2,
            'dispatch_seconds_bucket{le="+Inf"}': ("0+9x30",) * 2,
        },
    }
    assert re.findall(r"alert: Vecsched(\w+)", ALERTS.read_text()) == list(troubles)
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f"vecsched_{name}", "values": both[fires]} for name, both in series.items()
            ],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="Vecsched{alert}",alertstate="firing"}})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": "{}", "value": 1}] * fires,
                }
            ],
        }
        for alert, series in troubles.items()
        for fires in (0, 1)
    ]
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", tmp_path / "test.yaml")
