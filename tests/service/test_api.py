"""The HTTP API and its client. The tests share a server, so each uses names of its own."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.rig import held, output, reaches, sh
from vecsched import Conflict, Demand, InvalidInput, Queue, Rejected
from vecsched.client import NotFound

TRUE = {"command": ["true"]}


@pytest.fixture
def client(running):
    return running.client()


@pytest.fixture
def http(running):
    return running.http()


def parked(client, name, **fields):
    """Create a queue in which nothing starts."""
    client.create_queue(Queue(name, clusters=[], **fields))
    return name


def test_an_action_runs_and_keeps_its_history(client):
    client.submit("plain", Demand.pods(1, cpu=2, gpu=1), command=["echo", "hi"], data={"n": [1]}, task="t")
    status = client.wait("plain")
    assert (status["state"], status["exit_code"], status["cluster"]) == ("succeeded", 0, "east")
    assert (status["data"], status["task"], status["wait"]) == ({"n": [1]}, "t", None)
    assert status["total"] == {"pods": 1, "cpu_milli": 2000, "memory_bytes": 0, "disk_bytes": 0, "gpus": 1}
    (attempt,) = status["attempts"]
    assert (attempt["outcome"], attempt["gpu_models"]) == ("succeeded", ["H100"])
    assert status["submitted_at"] <= attempt["placed_at"] <= attempt["started_at"] <= attempt["ended_at"]
    assert output(client, "plain") == "hi\n"


def test_the_same_submit_again_changes_nothing_and_another_conflicts(http):
    body = {"id": "twice", "demand": {"cpu": 1}, **TRUE}
    assert [http.post("/v1/actions", json=body).status_code for _ in range(2)] == [201, 200]
    assert http.post("/v1/actions", json={**body, "data": "never compared"}).status_code == 200
    for other in ({"demand": {"cpu": 2}}, {"command": ["false"]}, {"env": {"A": "b"}}):
        assert http.post("/v1/actions", json={**body, **other}).status_code == 409
    assert len(http.get("/v1/actions/twice?wait=60").json()["attempts"]) == 1


def test_of_racing_submits_of_one_id_one_creates_it(running):
    def submit(_):
        return running.http().post("/v1/actions", json={"id": "raced", **TRUE}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(submit, range(8))) == [*[200] * 7, 201]


def test_a_waiting_action_says_why(client):
    client.submit("huge", {"gpu": 3}, **TRUE)
    wait = client.status("huge")["wait"]
    assert wait["reason"] == "infeasible"
    assert "3 GPU" in wait["message"]
    assert client.dry_run({"gpu": 3}, **TRUE)["wait"]["reason"] == "infeasible"
    assert client.dry_run({"cpu": 1})["wait"] is None
    with pytest.raises(TimeoutError):
        client.wait("huge", timeout=0)
    assert (client.cancel("huge"), client.cancel("huge")) == (True, False)
    assert client.status("huge")["state"] == "cancelled"


@pytest.mark.parametrize(
    "id", ["a/b", "..", ".", "100%25", "x?y=1#z", "'; DROP TABLE actions; --", "名 前", "a\\b", "x" * 512]
)
def test_an_id_stays_text_in_paths_and_sql(client, id):
    client.submit(id, command=sh('printf %s "$VECSCHED_ACTION"'), run=id)
    assert client.wait(id)["id"] == output(client, id) == id
    assert [each["id"] for each in client.items("actions", run=id)] == [id]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"comand": ["true"]}, 'Did you mean "command"'),
        ({**TRUE, "demand": {"gpus": 1}}, 'Did you mean "gpu"'),
        ({**TRUE, "demand": {"memory": "16 gigs"}}, "16 gigs"),
        ({**TRUE, "demand": {"pods": 0}}, "no pods"),
        ({**TRUE, "demand": {"pods": 10**7}}, "1,000,000"),
        ({**TRUE, "demand": {"cpu": 1, "pod_sets": []}}, "stands alone"),
        ({**TRUE, "id": "x" * 513}, "512"),
        ({**TRUE, "id": "nul\0"}, "id"),
        ({**TRUE, "run": "nul\0"}, "run"),
        ({**TRUE, "queue": "defualt"}, "default"),
        ({**TRUE, "max_runtime": -1}, "max_runtime"),
        ({**TRUE, "retry": {"cuont": 1}}, "count"),
        ({**TRUE, "env": {"A=B": "c"}}, "env"),
        ({**TRUE, "data": json.loads("[" * 70 + "]" * 70)}, "nested"),
        ({"command": "echo hello"}, "command"),
        ({"command": ["a\0"]}, "NUL"),
        ({}, "nothing to run"),
        ({"workload": {"kind": "Nothing", "apiVersion": "v1"}}, "workload"),
        ([], "object"),
    ],
)
def test_a_bad_submit_is_refused_with_its_cause(http, body, complaint):
    before = http.get("/v1/actions?limit=1").json()["items"]
    answer = http.post("/v1/actions", json=body)
    assert answer.status_code == 400
    assert complaint in answer.json()["message"]
    assert [a["id"] for a in http.get("/v1/actions?limit=1").json()["items"]] == [a["id"] for a in before]


@pytest.mark.parametrize("content", [b"", b"{", b'{"id": "\xff"}', b'{"data": ' + b"[" * 100_000])
def test_a_body_that_is_not_json_is_refused(http, content):
    answer = http.post("/v1/actions", content=content)
    assert (answer.status_code, answer.json()["error"]) == (400, "invalid")


def test_an_oversized_body_is_refused_whether_or_not_it_declares_its_size(http):
    for content in (b" " * 3 * 2**20, iter([b" " * 2**20] * 3)):
        answer = http.post("/v1/actions", content=content)
        assert answer.status_code == 413
        assert "2 MiB" in answer.json()["message"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/actions?limit=1001", 400),
        ("/v1/actions?stat=pending", 400),
        ("/v1/actions?state=asleep", 400),
        ("/v1/actions?run=%00", 400),
        ("/v1/actions?after=99999999999999999999999", 400),
        ("/v1/actions/x/log?attempt=-1", 400),
        ("/v1/actions/x?wait=nan", 400),
        ("/v1/actions/%FF", 400),
        ("/v1/actions/%00", 400),
        ("/v1/actions/never", 404),
        ("/v1/actions?queue=never", 404),
        ("/v1/nothing", 404),
    ],
)
def test_a_bad_question_is_refused(http, path, status):
    answer = http.get(path)
    assert (answer.status_code, set(answer.json()) - {"field"}) == (status, {"error", "message"})


def test_a_full_queue_and_a_rate_limit_answer_429(client, http):
    client.apply({"tenants": [{"name": "slow", "submit_rate": 0}]})
    client.submit(queue=parked(client, "short", depth=1), **TRUE)
    for queue, error in (("short", "depth"), (parked(client, "limited", tenant="slow"), "rate")):
        answer = http.post("/v1/actions", json={"queue": queue, **TRUE})
        assert (answer.status_code, answer.json()["error"]) == (429, error)
        assert int(answer.headers["Retry-After"]) > 0
    with pytest.raises(Rejected) as raised:
        client.submit(queue="short", **TRUE)
    assert raised.value.reason == "depth"


def test_a_batch_is_all_or_nothing(client):
    good = [{"id": f"batch-{n}", "queue": "batched", **TRUE} for n in range(50)]
    parked(client, "batched", depth=50)
    for bad, error in (({"demand": {"cpu": "x"}}, InvalidInput), ({}, Rejected)):
        with pytest.raises(error):
            client.submit_many([*good, {"queue": "batched", **TRUE, **bad}])
    with pytest.raises(Conflict):
        client.submit_many([good[0], {**good[0], "command": ["false"]}])
    assert list(client.items("actions", queue="batched")) == []
    for _ in range(2):
        assert client.submit_many(good) == [each["id"] for each in good]
    assert client.get("queues", "batched")["pending"] == 50
    assert client.submit_many([]) == []


def test_lists_come_in_pages(client, http):
    ids = client.submit_many([{"queue": parked(client, "paged"), **TRUE}] * 7)
    client.cancel(ids[3])

    def listed(**filters):
        return [each["id"] for each in client.items("actions", queue="paged", limit=2, **filters)]

    assert (listed(), listed(order="oldest"), listed(state="Cancelled")) == (ids[::-1], ids, [ids[3]])
    assert len(http.get("/v1/actions?queue=paged&limit=2").json()["items"]) == 2
    assert [each["name"] for each in client.items("workers", limit=1)] == ["a", "b"]


def test_watch_streams_each_state_and_resumes_from_a_cursor(client, http, tmp_path):
    events = client.watch()
    assert next(events) == {"kind": "reset"}
    client.submit("watched", command=held(tmp_path / "go"))
    reaches(client, "watched", "running")
    (tmp_path / "go").touch()
    states = (event["state"] for event in events if event["name"] == "watched")
    assert list(itertools.islice(states, 3)) == ["assigned", "running", "succeeded"]
    events.close()

    with http.stream("GET", "/v1/watch") as stream:
        cursor = next(line for line in stream.iter_lines() if line.startswith("id: "))[4:]
    parked(client, "missed")
    with http.stream("GET", "/v1/watch", headers={"Last-Event-ID": cursor}) as stream:
        lines = list(itertools.takewhile(lambda line: not line.startswith("id: "), stream.iter_lines()))
    assert 'data: {"kind":"queue","name":"missed"}' in lines


def test_a_queue_changes_live(client):
    id = client.submit(queue=parked(client, "live"), **TRUE)
    with pytest.raises(Conflict):
        client.delete("queues", "live")
    stale = client.get("queues", "live")["version"]
    assert client.update_queue("live", clusters=None, version=stale)["clusters"] is None
    assert client.wait(id)["state"] == "succeeded"
    with pytest.raises(Conflict, match="someone else"):
        client.update_queue("live", depth=1, version=stale)
    client.update_queue("live", draining=True)
    with pytest.raises(Rejected, match="drain"):
        client.submit(queue="live", **TRUE)
    client.delete("queues", "live")
    with pytest.raises(NotFound):
        client.get("queues", "live")
    assert client.status(id)["queue"] == "live"


def test_a_fleet_is_applied_whole_or_not_at_all(client):
    before = client.fleet()
    queues = [{"name": "default", "depth": 1}, {"name": "orphan", "tenant": "nobody"}]
    with pytest.raises(InvalidInput, match="nobody"):
        client.apply({"clusters": [{"name": "west"}], "queues": queues})
    assert client.fleet() == before


def test_what_is_in_use_cannot_be_deleted(client):
    for kind, name in (("clusters", "east"), ("workers", "a"), ("tokens", "admin")):
        with pytest.raises(Conflict):
            client.delete(kind, name)


def test_openapi_describes_bodies_and_resolves(http):
    answer = http.get("/v1/openapi.json")
    description, submit = answer.json(), answer.json()["paths"]["/v1/actions"]["post"]
    assert submit["security"] == [{"token": ["admin", "submit"]}]
    schemas = description["components"]["schemas"]
    assert {"demand", "command", "workload"} <= set(schemas["Submit"]["properties"])
    assert {part.partition('"')[0] for part in answer.text.split("#/components/schemas/")[1:]} <= set(schemas)


def test_openapi_keeps_the_worker_schemas_that_clients_were_generated_from(http):
    schemas = http.get("/v1/openapi.json").json()["components"]["schemas"]
    assert {"Survey", "Orders", "Joined", "Taken"} <= set(schemas)
    assert schemas["Orders"]["properties"]["orders"]["items"] == {
        "type": "object",
        "additionalProperties": {},
    }
