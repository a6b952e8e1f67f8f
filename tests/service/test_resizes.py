"""Resizing and following pods, on a real server, with the test as a cluster's worker."""

import pytest

from service.rig import until
from vecsched import Demand, PodSet

NODE = {"cpu": 64, "memory": "64Gi", "gpu": "H100:8"}


class ClusterWorker:
    """Speaks the protocol for a cluster of 8-GPU nodes."""

    def __init__(self, site, session="first", nodes=3, pod_room=110):
        self.http, self.session, self.reports = site.http(url=site.servers[-1].url), session, 0
        join = {"cluster": "east", "executor": "kubernetes", "resources": {}, "labels": {}, "slots": 100}
        self.call("", "PUT", **join, address="here", survey=survey(nodes, pod_room))

    def send(self, path, method="POST", **body):
        body = {"session": self.session, "epoch": 0, **body}
        return self.http.request(method, f"/v1/workers/east{path}", json=body)

    def call(self, path, method="POST", **body):
        answer = self.send(path, method, **body)
        assert answer.is_success, answer.text
        return answer.json()

    def assignment(self, id, attempt=1):
        def found():
            orders = self.call("/heartbeat", wait=False)["orders"]
            return next((each for each in orders if (each["action"], each["attempt"]) == (id, attempt)), None)

        return until(found, id)

    def report(self, key, event, **fields):
        self.reports += 1
        self.call("/reports", reports=[{"key": key, "number": self.reports, "event": event, **fields}])

    def resize(self, key, number, counts, finished=()):
        answer = self.call("/resizes", key=key, number=number, counts=counts, finished=list(finished))
        return answer["granted"], answer["ranks"], answer["nodes"]


def survey(nodes, pod_room=110):
    names = [f"n{number}" for number in range(nodes)]
    report = {"groups": [{"names": names, "resources": NODE, "labels": {}}]}
    return report if pod_room is None else {**report, "pod_room": dict.fromkeys(names, pod_room)}


@pytest.fixture
def site(sqlite_site):
    return sqlite_site


@pytest.fixture
def client(site):
    site.server()
    return site.client()


def submit(client, id, demand, **options):
    client.submit(id, demand, image="trainer", command=["train"], **options)


def test_ranks_and_nodes_stay_as_a_gang_shrinks_and_grows_and_a_later_session_adopts_them(site, client):
    client.apply({"clusters": [{"name": "east", "placement": "nodes"}]})
    worker = ClusterWorker(site)
    submit(client, "a", Demand(PodSet(2, {"gpu": 8}, name="gpus"), PodSet(1, {"cpu": 1}, name="head")))
    key = worker.assignment("a")["key"]
    for _ in range(2):
        assert worker.resize(key, 1, [1, 1], [0]) == (True, [[1], [2]], ["", "n1", "n0"])
    grown = [[1, 3, 4], [2]], ["", "n1", "n0", "n0", "n2"]
    assert worker.resize(key, 3, [3, 1], [0]) == (True, *grown)
    assert worker.resize(key, 2, [1, 1]) == (False, *grown)  # it arrived late
    assert worker.resize(key, 4, [4, 1]) == (False, *grown)
    assert worker.resize(key, 5, [4, 0], [2]) == (False, [[1, 3, 4], []], ["", "n1", "", "n0", "n2"])
    assert client.get("clusters", "east")["used"]["gpus"] == 24

    worker.call("/reports", reports=[], state="gone")
    site.servers[0].stop()
    site.server()
    worker = ClusterWorker(site, "second")
    adopted = worker.assignment("a")
    assert (adopted["pod_count"], [each["count"] for each in adopted["pod_sets"]]) == (3, [3, 0])
    assert (adopted["ranks"], adopted["nodes"]) == ([[1, 3, 4], []], ["", "n1", "", "n0", "n2"])
    assert worker.resize(key, 1, [2, 0]) == (True, [[1, 3], []], ["", "n1", "", "n0", ""])

    worker.report(key, "lost")
    assert worker.resize(key, 2, [1, 0]) == (False, [], [])
    retry = worker.assignment("a", 2)
    assert ([each["count"] for each in retry["pod_sets"]], "ranks" in retry) == ([2, 1], False)


def test_usage_and_cost_follow_the_size(site, client):
    client.apply({"clusters": [{"name": "east", "prices": {"H100": 3600}}]})
    worker = ClusterWorker(site)
    submit(client, "a", {"pods": 2, "gpu": 8})
    key = worker.assignment("a")["key"]
    assert worker.resize(key, 1, [0], [0, 1]) == (True, [[]], [])
    cost = client.status("a")["attempts"][0]["cost"]
    assert client.status("a")["attempts"][0]["cost"] == cost > 0
    assert worker.resize(key, 2, [1]) == (True, [[2]], [])
    assert client.status("a")["attempts"][0]["cost"] > cost


def test_a_retry_for_lack_of_memory_has_the_submitted_number_of_pods(site, client):
    worker = ClusterWorker(site)
    submit(client, "a", {"pods": 3, "memory": "1Gi"}, retry_memory=2)
    key = worker.assignment("a")["key"]
    worker.resize(key, 1, [1], [0, 1])
    worker.report(key, "failed", exit_code=137)
    (pods,) = worker.assignment("a", 2)["pod_sets"]
    assert (pods["count"], pods["resources"]["memory"]) == (3, "2Gi")


def test_a_bad_request_changes_nothing(site, client):
    worker = ClusterWorker(site)
    submit(client, "a", {"pods": 2, "gpu": 8})
    key = worker.assignment("a")["key"]
    for counts, words in ([1, 1], "has 1 pod sets"), ([2**40], "pod count"), ([-1], ">= 0"):
        answer = worker.send("/resizes", key=key, number=1, counts=counts, finished=[0])
        assert (answer.status_code, words in answer.text) == (400, True)
    assert client.get("clusters", "east")["used"]["gpus"] == 16


def test_a_gang_waits_as_fragmented_once_the_cluster_has_scattered_earlier_pods(site, client):
    worker = ClusterWorker(site, nodes=2)
    submit(client, "small", {"pods": 2, "gpu": 1})
    small = worker.assignment("small")
    assert small["nodes"] == []
    assert (
        client.get("clusters", "east")["placement"] == client.fleet()["clusters"][0]["placement"] == "cluster"
    )
    worker.report(small["key"], "bound", pod=1, node="n1")
    submit(client, "whole", {"gpu": 8})
    assert client.status("whole")["wait"]["reason"] == "fragmented"
    assert worker.resize(small["key"], 1, [1], [1]) == (True, [[0]], [])
    worker.assignment("whole")


def test_a_pod_on_a_node_that_is_reported_later_is_charged_there_then(site, client):
    worker = ClusterWorker(site, nodes=1)
    submit(client, "small", {"pods": 2, "gpu": 1})
    worker.report(worker.assignment("small")["key"], "bound", pod=0, node="n1")
    submit(client, "whole", {"gpu": 8})
    worker.call("/reports", reports=[], survey=survey(2))
    assert client.status("whole")["wait"]["reason"] == "fragmented"


def test_the_cluster_of_a_worker_that_reports_no_bindings_goes_by_totals(site, client):
    worker = ClusterWorker(site, nodes=2, pod_room=None)
    for id in "abc":
        submit(client, id, {"gpu": 5})
    assert worker.assignment("c")["nodes"] == []
