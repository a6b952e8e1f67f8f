"""The call by which a cluster worker submits objects, and what it keeps a worker's token from."""

import pytest

from service.rig import Site
from vecsched import Demand
from vecsched.config import to_plain
from vecsched.worker.admission_protocol import action_id


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("admissions"), heartbeat=60) as site:
        site.server()
        queues = [
            {"name": "open", "admit_from": ["ml"], "action_concurrency": 0},
            {"name": "eastern", "admit_from": ["east/ml"], "action_concurrency": 0},
            {"name": "full", "admit_from": ["ml"], "depth": 0},
            {"name": "closed", "namespaces": ["ml"]},
        ]
        site.client().apply({"queues": queues})
        workers = {name: Worker(site, name, is_cluster=name != "node") for name in ("east", "west", "node")}
        yield site.client(), workers
        assert site.faults() == []


class Worker:
    def __init__(self, site, name, is_cluster):
        self._http = site.http(site.client().create_token(name, "worker", cluster=name))
        self._path, self._session = f"/v1/workers/{name}", {"session": name, "epoch": 0}
        join = {"cluster": name, "executor": "kubernetes", "resources": {}, "labels": {}, "slots": 9}
        join |= {"address": "h", **({"survey": {}} if is_cluster else {})}
        self._http.put(self._path, json=self._session | join).raise_for_status()

    def post(self, **body):
        return self._http.post(f"{self._path}/admissions", json=self._session | body)

    def send(self, **body):
        return self.post(**body).raise_for_status().json()["actions"]


def submission(name, queue="open", namespace="ml", gpu=1, **more):
    named = {"kind": "batch/Job", "namespace": namespace, "name": name, "uid": "1a2b"}
    return {"object": named, "queue": queue, "demand": to_plain(Demand.pods(1, gpu=gpu)), **more}


def id_of(name, namespace="ml"):
    return action_id(namespace, name, "1a2b", 1)


def test_a_repeat_changes_nothing_and_an_edit_updates_the_action(shared):
    client, workers = shared
    for _ in range(2):
        assert workers["east"].send(submit=[submission("a")]) == {id_of("a"): {"state": "pending"}}
    first = client.status(id_of("a"))
    assert (first["workload"], first["owner"]) == ("Job ml/a", "east/ml")
    workers["east"].send(submit=[submission("a", "eastern", gpu=4, priority=-2)])
    edited = client.status(id_of("a"))
    assert (edited["queue"], edited["total"]["gpus"], edited["priority"]) == ("eastern", 4, -2)
    assert edited["submitted_at"] == first["submitted_at"]
    assert "refusal" in workers["east"].send(submit=[submission("a", preemptible=True)])[id_of("a")]
    assert "message" in workers["east"].send(explain=[id_of("a")])[id_of("a")]
    workers["east"].send(withdraw=[id_of("a")])
    assert workers["east"].send(submit=[submission("a")])[id_of("a")]["state"] == "cancelled"


def test_each_object_is_refused_by_itself(shared):
    client, workers = shared
    batch = [
        submission("b1", "closed"),
        submission("b2", "eastern"),
        submission("b3", namespace="other"),
        submission("b4", "full"),
        submission("b5", demand={"pod_sets": []}),
        submission("b6", demand={"pods": 1}),
        submission("b7", max_runtime=-1),
        submission("b8"),
    ]
    answer = workers["west"].send(submit=batch)
    assert [list(each) for each in answer.values()] == [["refusal"]] * 7 + [["state"]]
    assert [each["id"] for each in client.items("actions", prefix="ml.b")] == [id_of("b8")]


def test_a_worker_reaches_only_what_was_admitted_from_its_cluster(shared):
    client, workers = shared
    workers["east"].send(submit=[submission("c")])
    client.submit(id_of("plain"), command=["true"], queue="open")
    ids = [id_of("c"), id_of("plain")]
    assert workers["west"].send(withdraw=ids, check=ids, explain=ids) == {id: {} for id in ids}
    taken = workers["west"].send(submit=[submission("c", gpu=2), submission("plain")])
    assert [list(each) for each in taken.values()] == [["refusal"]] * 2
    assert [client.status(id)["state"] for id in ids] == ["pending"] * 2
    assert [id_of("c") in workers[name].send(unfinished=True) for name in ("east", "west")] == [True, False]
    assert workers["node"].post(submit=[submission("d")]).status_code == 403


@pytest.mark.parametrize("change", [{"namespace": "east/ml"}, {"name": "a\n"}, {"round": 0}, {"other": 1}])
def test_a_malformed_object_is_refused(shared, change):
    item = submission("e")
    item["object"] |= change
    assert shared[1]["east"].post(submit=[item]).status_code == 400
