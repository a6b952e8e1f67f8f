"""Output that is still on its way when its attempt ends."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from service.rig import output, reaches, sh, until

LINES = 100_000
COUNT = ["seq", str(LINES)]
COUNTED = "".join(f"{number}\n" for number in range(1, LINES + 1))


def worker_whose_output_is_held(site, *options):
    """Start worker `a`, and return it with a function that lets its requests of output through."""
    proxies = [site.proxy(server) for server in site.servers]
    for proxy in proxies:
        proxy.refuses = lambda request: b'"reports":[]' in request and b'"output"' in request

    def release():
        for proxy in proxies:
            proxy.refuses = lambda request: False

    return site.worker("a", "--gpu", 1, *options, urls=[proxy.url for proxy in proxies]), release


def gpu_seconds(client):
    return client.usage(since="1d")["total"]["gpu_hours"] * 3600


def test_resources_are_free_at_exit_and_the_output_follows_after_a_retry_and_a_change_of_leader(quick):
    site = quick
    leader = site.server()
    successor = site.server(ready="standing_by") if site.db else leader
    (_, release), client = worker_whose_output_is_held(site), site.client()
    client.submit("job", {"gpu": 1}, command=sh(f"seq {LINES}; [ $VECSCHED_ATTEMPT = 2 ]"), retry=1)
    attempts = client.wait("job")["attempts"]
    assert [each["outcome"] for each in attempts] == ["failed", "succeeded"]
    assert client.get("clusters", "east")["used"]["gpus"] == 0
    used = pytest.approx(sum(each["ended_at"] - each["placed_at"] for each in attempts))
    assert gpu_seconds(client) == used
    assert client.update_worker("a", draining=True)["state"] == "draining"

    leader.stop() if site.db else (leader.kill(), leader.start())
    successor.logged("leading")
    with ThreadPoolExecutor(2) as pool:
        latest = pool.submit(output, site.client(), "job")
        both = pool.submit(output, site.client(), "job", attempt=1, follow=True)
        page = site.http(url=successor.url).get("/v1/actions/job/log", params={"tail": 9}).json()
        assert (page["chunks"], page["ended"]) == ([], False)
        release()
        assert latest.result() == COUNTED and both.result() == 2 * COUNTED
    assert gpu_seconds(client) == used
    assert client.get("workers", "a")["state"] == "drained"


def test_a_reader_goes_on_while_the_worker_lives_and_is_told_what_was_lost_with_it(sqlite_site):
    site = sqlite_site
    site.heartbeat = 0.5
    site.server()
    (worker, _), client = worker_whose_output_is_held(site), site.client()
    pieces = client.logs(client.wait(client.submit("job", command=COUNT))["id"])
    assert next(pieces) == (1, 0, "", 0)
    worker.kill()
    assert sum(piece.skipped for piece in pieces) == len(COUNTED)
    assert [piece.skipped for piece in client.logs("job", follow=True)] == [len(COUNTED)]
    assert client.status("job")["state"] == "succeeded"


def test_a_worker_that_shuts_down_sends_the_rest_first_though_the_server_restarts(sqlite_site):
    site = sqlite_site
    server = site.server()
    (worker, release), client = worker_whose_output_is_held(site), site.client()
    client.wait(client.submit("job", command=COUNT))
    worker.process.terminate()
    until(lambda: client.get("workers", "a")["state"] == "leaving")
    server.kill(), release(), server.start()
    assert worker.process.wait(90) == 0
    assert output(client, "job") == COUNTED
    assert client.get("workers", "a")["state"] == "gone"


def test_the_retention_waits_for_the_output(sqlite_site):
    site = sqlite_site
    site.heartbeat = 1
    site.server("--retention", "1s")
    (_, release), client = worker_whose_output_is_held(site), site.client()
    client.wait(client.submit("loud", {"gpu": 1}, command=COUNT))
    client.wait(client.submit("quiet", command=["true"]))
    until(lambda: [each["id"] for each in client.items("actions")] == ["loud"])
    release()
    until(lambda: not list(client.items("actions")))
    assert gpu_seconds(client) > 0


def test_a_replicas_failure_is_shown_with_the_end_of_its_output(sqlite_site):
    site = sqlite_site
    site.server()
    (_, release), client = worker_whose_output_is_held(site), site.client()
    client.create_environment("warm", {"gpu": 1}, command=sh(f"seq {LINES}; exit 3"))
    client.submit("job", environment="warm", command=["sleep", "600"])
    until(lambda: client.status("job")["attempt"] > 1)
    client.cancel("job"), release()
    failure = until(lambda: client.get("environments", "warm")["last_failure"])
    assert failure["exit_code"] == 3 and failure["output"].endswith(f"\n{LINES}\n")


def test_output_gets_through_a_link_too_slow_for_a_whole_request(sqlite_site):
    site = sqlite_site
    site.heartbeat = 1
    proxy, client = site.proxy(site.server(), bytes_a_second=80_000), site.client()
    site.worker("a", urls=[proxy.url])
    proxy.modes.add("slow")
    assert len(client.wait(client.submit("job", command=COUNT))["attempts"]) == 1
    until(lambda: site.http().get("/v1/actions/job/log").json()["next"])
    proxy.modes.clear()
    assert output(client, "job") == COUNTED


def test_output_that_overlaps_repeats_or_comes_late_is_kept_once(sqlite_site):
    site = sqlite_site
    site.server()
    api, client = site.http(), site.client()
    node = {"cluster": "c", "executor": "e", "resources": {}, "labels": {}, "slots": 1, "address": "h"}

    def call(method, path, **body):
        answer = api.request(method, f"/v1/workers/{path}", json={"session": "s", "epoch": 1, **body})
        return answer.raise_for_status().json()

    def write(offset, text, worker="w"):
        call(
            "POST",
            f"{worker}/reports",
            reports=[],
            output=[{"key": key, "pod": 0, "offset": offset, "text": text}],
        )

    call("PUT", "w", **node)
    client.submit("job", command=["true"])
    key = call("POST", "w/heartbeat")["orders"][0]["key"]
    call("PUT", "other", **node)
    write(0, "ab"), write(0, "abcé"), write(0, "a"), write(2, "cée")
    call("POST", "w/reports", reports=[{"key": key, "number": 1, "event": "succeeded", "offset": 12}])
    reaches(client, "job", "succeeded")
    # The second of these begins inside a character, and the worker dropped the byte before the third.
    write(6, "other", "other"), write(5, "éf"), write(9, "ghi"), write(12, "too late")
    pieces = list(client.logs("job"))
    assert ("".join(each.text for each in pieces), sum(each.skipped for each in pieces)) == ("abcéefghi", 2)
