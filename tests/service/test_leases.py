"""Workers that fall silent, and leaders that do."""

import asyncio
import contextlib
import http.client
import json

import httpx
import pytest

from service.rig import held, is_alive, output, pid_of, reaches, sh, until
from vecsched.worker.link import CallFailed, Link

TRUE = {"command": ["true"]}
# Attempt 1 ignores SIGTERM and runs for ever. A later one fails if that is still alive.
STUBBORN = sh("""trap '' TERM; if [ -e pid ]; then ! kill -0 $(cat pid) 2>&-; exit; fi
    echo $$ > pid; echo $$; while :; do sleep 0.05; done""")


def outcomes(status):
    return [(each["workers"], each["outcome"]) for each in status["attempts"]]


def worker_is(client, name, state):
    until(lambda: client.get("workers", name)["state"] == state, f"{name} to be {state}")


@pytest.mark.parametrize("silence", ["cut", "pause"])
def test_a_zombie_has_stopped_before_its_retry_starts_and_its_report_changes_nothing(site, tmp_path, silence):
    site.heartbeat = 1
    proxy, client = site.proxy(site.server()), site.client()
    first = site.worker("a", "--gpu", 1, urls=[proxy.url])
    pid_of(client, client.submit("job", {"gpu": 1}, command=STUBBORN, cwd=str(tmp_path)))
    site.worker("b", "--gpu", 1)
    first.pause() if silence == "pause" else proxy.modes.add("cut")

    status = client.wait("job")
    assert outcomes(status) == [(["a"], "lost"), (["b"], "succeeded")]
    assert status["attempts"][0]["failure"] == "infrastructure"

    first.resume(), proxy.modes.clear()
    first.logged("session_ended")
    worker_is(client, "a", "ready")
    assert client.status("job") == status
    assert client.get("clusters", "east")["in_flight"] == 0


def test_a_report_that_is_repeated_stale_or_anothers_changes_nothing(site):
    site.server()
    api, client = site.http(), site.client()
    node = {"cluster": "c", "executor": "e", "resources": {}, "labels": {}, "slots": 1, "address": "h"}

    def call(method, path, **body):
        return api.request(method, f"/v1/workers/{path}", json={"session": "s", "epoch": 1, **body}).json()

    def report(worker, key, number, event, **fields):
        call("POST", f"{worker}/reports", reports=[{"key": key, "number": number, "event": event, **fields}])

    call("PUT", "w", **node)
    client.submit("job", retry=1, **TRUE)
    (first,) = call("POST", "w/heartbeat")["orders"]
    for _ in range(2):
        report("w", first["key"], 1, "output", text="once")
        report("w", first["key"], 2, "failed")
    (second,) = call("POST", "w/heartbeat")["orders"]
    before = client.status("job")
    call("PUT", "other", **node)
    report("w", first["key"], 3, "succeeded")
    report("other", second["key"], 1, "succeeded")
    assert call("PUT", "w", **node, session="another")["error"] == "name_taken"
    assert client.status("job") == before
    assert (before["state"], before["attempt"], output(client, "job", attempt=1)) == ("assigned", 2, "once")


def test_a_short_cut_costs_nothing(site, tmp_path):
    site.heartbeat = 2
    proxy, client = site.proxy(site.server()), site.client()
    worker = site.worker("a", urls=[proxy.url])
    pid = pid_of(client, client.submit("job", command=held(tmp_path / "go")))
    proxy.modes.add("cut")
    until(lambda: proxy.hindered >= 10, "a heartbeat's worth of tries")
    proxy.modes.clear()
    worker.logged("reconnected")
    assert is_alive(pid)
    (tmp_path / "go").touch()
    assert outcomes(client.wait("job")) == [(["a"], "succeeded")]


def test_a_suspect_worker_gets_no_new_work(sqlite_site):
    site = sqlite_site
    site.heartbeat = 0.5
    _, worker, client = site.server(), site.worker("a"), site.client()
    worker.pause()
    until(lambda: (client.dry_run(**TRUE)["wait"] or {}).get("reason") == "no_worker")
    assert client.status(client.submit("job", **TRUE))["state"] == "pending"
    worker.resume()
    assert client.wait("job")["state"] == "succeeded"


def test_a_killed_worker_takes_its_work_and_its_gang_with_it(sqlite_site, tmp_path):
    site = sqlite_site
    site.heartbeat = 1
    _, client, (doomed, _) = site.server(), site.client(), [site.worker(name, "--gpu", 1) for name in "ab"]
    client.submit("gang", {"pods": 2, "gpu": 1}, command=held(tmp_path / "go"))
    until(lambda: len(output(client, "gang").split()) == 2)
    pids = output(client, "gang").split()
    doomed.kill()
    doomed.start()
    status = reaches(client, "gang", "running", attempt=2)
    assert not any(map(is_alive, pids))
    assert "worker a" in status["attempts"][0]["reason"]


def test_a_worker_that_shuts_down_hands_its_work_back_and_can_be_removed(sqlite_site, tmp_path):
    site = sqlite_site
    _, worker, client = site.server(), site.worker("a"), site.client()
    pid = pid_of(client, client.submit("job", command=held(tmp_path / "go")))
    assert worker.stop() == 0
    status = client.status("job")
    assert (outcomes(status), status["wait"]["reason"]) == ([(["a"], "lost")], "no_worker")
    assert not is_alive(pid)
    client.delete("workers", "a")
    site.worker("b", cluster="west")
    assert reaches(client, "job", "running")["cluster"] == "west"
    client.delete("clusters", "east")
    assert [each["name"] for each in client.items("clusters")] == ["west"]


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_standby_takes_over_and_work_goes_on(postgres_site, tmp_path, how):
    site = postgres_site
    site.heartbeat = 2
    leader, standby = site.server(), site.server(ready="standing_by")
    _, client = site.worker("a", "--gpu", 1), site.client()
    assert site.http(url=standby.url).get("/v1/fleet").json()["error"] == "not_leader"
    pid = pid_of(client, client.submit("running", {"gpu": 1}, command=held(tmp_path / "go")))
    client.submit("waiting", {"gpu": 1}, **TRUE)
    getattr(leader, how)()
    assert standby.logged("leading")["epoch"] == 2
    assert (
        client.wait(client.submit(**TRUE, queue=client.create_queue({"name": "new"})["name"]))["exit_code"]
        == 0
    )
    assert is_alive(pid) and client.status("waiting")["state"] == "pending"
    (tmp_path / "go").touch()
    assert [outcomes(client.wait(id)) for id in ("running", "waiting")] == [[(["a"], "succeeded")]] * 2


def test_a_deposed_leader_that_wakes_changes_nothing(postgres_site, tmp_path):
    site = postgres_site
    site.heartbeat = 2
    old, new = site.server(), site.server(ready="standing_by")
    _, client = site.worker("a"), site.client()
    pid = pid_of(client, client.submit("running", command=held(tmp_path / "go")))
    old.pause()
    new.logged("leading")
    client = site.client(urls=[new.url])
    client.submit("after", {"gpu": 9}, **TRUE)
    before = [{**each, "wait": None} for each in client.items("actions")]

    # These wait in its socket, and are the first things it sees.
    stale = [http.client.HTTPConnection(old.url.removeprefix("http://")) for _ in range(2)]
    headers = {"Authorization": f"Bearer {site.token}"}
    stale[0].request("POST", "/v1/actions/running/cancel", headers=headers)
    stale[1].request("POST", "/v1/actions", json.dumps(TRUE), headers)
    old.resume()
    for connection in stale:
        with contextlib.closing(connection):
            assert connection.getresponse().status == 503
    old.logged("standing_by")
    assert [{**each, "wait": None} for each in client.items("actions")] == before
    assert is_alive(pid) and (old.role(), new.role()) == ("standby", "leader")


def test_a_worker_takes_no_orders_from_an_older_epoch(sqlite_site):
    site = sqlite_site
    server = site.server()

    async def join(epoch):
        link = Link([server.url], site.token, None)
        link.epoch = epoch
        node = {"cluster": "c", "executor": "e", "resources": {}, "labels": {}, "slots": 1, "address": "h"}
        try:
            return await link.call("PUT", "/workers/w", {"session": "s", **node}, 60)
        finally:
            await link.close()

    with pytest.raises(CallFailed, match="the worker has seen 2"):
        asyncio.run(join(2))
    assert list(site.client().items("workers")) == []
    assert asyncio.run(join(1))["epoch"] == 1


def test_a_worker_finds_a_leader_whose_answer_outlasts_the_call_that_asked():
    async def check():
        may_answer, asked = asyncio.Event(), []

        async def serve(request):
            asked.append(f"{request.url.host}{request.url.path}")
            await (may_answer if request.url.host == "leader" else asyncio.Event()).wait()
            return httpx.Response(200, json={"epoch": 1})

        link = Link(["http://stalled", "http://leader"], "token", None, httpx.MockTransport(serve))
        with pytest.raises(CallFailed, match="answers as the leader"):
            await link.call("POST", "/x", {}, 4)
        may_answer.set()
        await link.call("POST", "/x", {}, 60)
        await link.close()
        assert asked == ["stalled/healthz", "leader/healthz", "leader/v1/x"]

    asyncio.run(check())
