"""What the console asks of the API: searches, waits by reason, tenants' counts, GPU-hours and replays."""

import pytest

from service.rig import held, reaches, sh

TRUE = {"command": ["true"]}


def test_a_search_pages_by_id_and_takes_its_text_literally(site):
    site.server()
    client, http = site.client(), site.http()
    ids = ["a%", "a_b", "ab", "aé", "a\U0001f600", "b", "A", *(f"n-{number:04}" for number in range(5100))]
    client.submit_many({"id": id, **TRUE} for id in reversed(ids))
    client.cancel("n-5099")

    def found(**filters):
        return [each["id"] for each in client.items("actions", **filters)]

    assert (found(prefix="a"), found(prefix="a%"), found(prefix="a_")) == (ids[:5], ["a%"], ["a_b"])
    assert found(prefix="n-") == ids[7:]
    assert found(prefix="n-", state="cancelled") == ["n-5099"]
    first = http.get("/v1/actions", params={"prefix": "n-", "state": "cancelled"}).json()
    assert first["items"] == [] and first["next"] is not None


def test_a_queue_counts_its_waits_by_reason_and_a_tenant_what_it_limits(site):
    site.server(), site.worker("a", "--gpu", "H100:4")
    client = site.client()
    queue = {"name": "q", "tenant": "t", "max_accelerators": {"NVIDIA": 4}}
    client.apply({"tenants": [{"name": "t", "max_actions_per_run": 9}], "queues": [queue]})
    client.submit("retried", queue="q", command=sh("exit 1"), retry={"count": 1, "backoff": 600})
    reaches(client, "retried", "pending", 2)
    reaches(client, client.submit("busy", {"gpu": 3}, queue="q", command=held("never")), "running")
    client.submit_many(
        {"id": f"two-{n}", "demand": {"gpu": 2}, "queue": "q", "run": "r", **TRUE} for n in range(4)
    )
    client.submit_many({"demand": {"gpu": 99}, "queue": "q", **TRUE} for _ in range(2))

    found = client.get("queues", "q")
    assert found["waiting"] == {"queue_resources": 1, "behind_head": 3, "infeasible": 2, "backoff": 1}
    (cause,) = found["causes"]
    assert (cause["reason"], cause["message"]) == (
        "infeasible",
        client.status(cause["action"])["wait"]["message"],
    )
    assert (found["head"]["action"], found["head"]["wait"]["reason"]) == ("two-0", "queue_resources")
    assert (found["used_of_models"], found["waits"]["new"]["buckets"][-1]) == ({"NVIDIA": 3}, [None, 2])
    tenant = client.get("tenants", "t")
    assert [tenant[key] for key in ("runs", "actions", "largest_run", "submitted")] == [5, 8, 4, 8]


def test_gpu_hours_sum_the_attempts_and_keep_to_a_tenant(site):
    server = site.server()
    site.worker("a", "--gpu", 4)
    client = site.client()
    client.apply({"tenants": [{"name": "t"}], "queues": [{"name": "q", "tenant": "t"}]})
    ended = client.wait(client.submit(demand={"gpu": 2}, queue="q", command=sh("exit 1"), retry=2))
    reaches(client, client.submit(demand={"gpu": 1}, command=held("never")), "running")
    server.stop()
    server.start().logged("leading")
    hours = 2 * sum(each["ended_at"] - each["placed_at"] for each in ended["attempts"]) / 3600
    own = {"tenant": "t", "queue": "q", "gpu_hours": pytest.approx(hours)}
    in_flight, of_tenant = site.http().get("/v1/gpu-hours").json()["items"]
    assert (in_flight["tenant"], in_flight["gpu_hours"] > 0, of_tenant) == (None, True, own)
    assert site.http(client.create_token("t", "read", tenant="t")).get("/v1/gpu-hours").json()["items"] == [
        own
    ]


def test_a_replay_compares_two_settings_and_changes_nothing(sqlite_site):
    sqlite_site.server()
    client, http = sqlite_site.client(), sqlite_site.http()

    def what_if(**fields):
        return http.post("/v1/what-ifs", json={"queue": {"name": "default", **fields}}).json()

    assert "no action ran or waited in the last 24 hours" in what_if()["message"]
    queue = {"name": "default", "max_resources": {"gpu": 4}}
    client.apply({"clusters": [{"name": "east", "capacity": {"gpu": 8}}], "queues": [queue]})
    client.submit_many({"demand": {"gpu": 4}, "max_runtime": 100, **TRUE} for _ in range(4))
    client.create_queue({"name": "gone"})
    client.cancel(client.submit(queue="gone", **TRUE))
    client.delete("queues", "gone")
    answer = what_if(max_resources={"gpu": 8})
    assert [answer[key] for key in ("jobs", "guessed", "left_out", "is_cut")] == [4, 4, 1, False]
    figures = [
        (answer[key]["queues"]["default"]["mean_wait"], answer[key]["utilization"])
        for key in ("before", "after")
    ]
    assert figures == [(150, 0.5), (50, 1)]
    assert what_if(max_resources={"gpu": 1})["after"]["queues"]["default"]["never_started"] == 4
    assert (what_if(weight="x")["field"], what_if(clusters=["west"])["field"]) == (["weight"], ["clusters"])
    assert client.get("queues", "default")["max_resources"] == {"gpu": 4}


def test_a_logs_tail_skips_its_beginning(sqlite_site):
    sqlite_site.server(), sqlite_site.worker("a")
    client = sqlite_site.client()
    client.wait(client.submit("a", command=sh("seq 200000")))
    assert list(sqlite_site.client().logs("a"))[-1].text.endswith("\n")
    page = sqlite_site.http().get("/v1/actions/a/log", params={"tail": 10}).json()
    assert page["skipped"] > 10**6 and page["ended"] and page["chunks"][-1]["text"].endswith("200000\n")
