"""Taints, limits on pods, and nodes that only workers report, through the commands and the client."""

import json

from service.rig import reaches, until
from vecsched import Demand, PodSet

FLEET = "clusters:\n  - {name: east, placement: nodes}\nqueues:\n  - {name: default, on_infeasible: fail}\n"


def wait_of(client, id):
    return until(lambda: (wait := client.status(id)["wait"]) and wait["reason"] != "new" and wait)


def test_workers_report_the_nodes_and_a_gang_keeps_to_their_slots(sqlite_site):
    site = sqlite_site
    site.server()
    client = site.client()
    (site.folder / "fleet.yaml").write_text(FLEET)
    assert site.run("apply", "fleet.yaml").returncode == 0
    client.submit("first", {"cpu": 1}, command=["true"])
    assert wait_of(client, "first")["reason"] == "no_worker"
    assert "no nodes" in site.run("get", "clusters").stdout
    site.worker("one", "--slots", 2)
    reaches(client, "first", "succeeded")
    site.worker("two", "--slots", 2)
    client.submit("gang", {"pods": 3}, command=["true"])
    reaches(client, "gang", "succeeded")


def test_taints_hold_from_the_worker_to_the_export(sqlite_site):
    site = sqlite_site
    site.server()
    client = site.client()
    (site.folder / "fleet.yaml").write_text(
        "clusters:\n  - name: east\n    nodes:\n"
        "      - {name: n, count: 1, node_names: [one], resources: {cpu: 8}, taints: [team=a]}\n"
    )
    assert site.run("apply", "fleet.yaml").returncode == 0
    site.worker("one", "--taint", "spot", "--label", "rack=a")
    assert client.get("workers", "one")["taints"] == ["spot"]
    assert site.run("get", "workers").stdout.split()[-2:] == ["rack=a", "spot"]
    assert "give --selector" in site.run("submit", "--within", "rack=a", "--", "true").stderr
    assert client.get("clusters", "east")["nodes"][0]["taints"] == ["spot", "team=a"]

    client.submit("kept off", Demand(PodSet(1, {"cpu": 1}, tolerates=["spot"])), command=["true"])
    assert wait_of(client, "kept off")["message"] == "it does not tolerate the taint team=a on 1 node of east"
    flags = ("--tolerate", "spot", "--tolerate", "team", "--spread-by", "rack", "--spread-limit", 1)
    assert site.run("submit", "--id", "a", "--wait", *flags, "--", "true").returncode == 0
    (pods,) = client.status("a")["demand"]["pod_sets"]
    assert (pods["tolerates"], pods["spread_limit"]) == (["spot", "team"], 1)

    assert site.run("export", "history").returncode == 0
    job = json.loads((site.folder / "history/jobs.jsonl").read_text())
    assert (job["tolerates"], job["spread_by"], job["spread_limit"]) == ("spot team", "rack", 1)
    assert "team=a" in (site.folder / "history/fleet.yaml").read_text()
    replay = site.run(
        "simulate", "history/jobs.jsonl", "--fleet", "history/fleet.yaml", "--jobs-out", "jobs.csv"
    )
    assert replay.returncode == 0, replay.stderr
    assert "succeeded" in (site.folder / "jobs.csv").read_text()


def test_within_is_taken_beside_either_form_of_a_demand(sqlite_site):
    sqlite_site.server()
    client = sqlite_site.client()
    for demand in (Demand(PodSet(2, {"cpu": 1}), within="rack"), {"pods": 2, "cpu": 1, "within": "rack"}):
        assert client.status(client.submit(demand=demand, command=["true"]))["demand"]["within"] == "rack"
