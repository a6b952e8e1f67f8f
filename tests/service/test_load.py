"""No question and no connection costs more than its bound. The benchmark `CostlyReads` has the times."""

import asyncio
import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from service.rig import PATIENCE, held, reaches, until
from vecsched.service.errors import Refused, TooSlow
from vecsched.service.leader import pacing
from vecsched.service.storage import database as databases
from vecsched.service.storage import history, scans
from vecsched.service.storage.database import Database

PARKED = {"command": ["true"], "hold": True}


def pages(http, path, **query):
    while True:
        answer = http.get(f"/v1/{path}", params=query).raise_for_status()
        yield len(answer.content), (page := answer.json())["items"]
        if page["next"] is None:
            return
        query["after"] = page["next"]


@pytest.mark.parametrize("query", [{}, {"order": "oldest"}, {"prefix": "large-"}])
def test_a_page_of_large_actions_ends_at_8_mib_and_the_next_goes_on(running, query):
    client, ids = running.client(), [f"large-{number:02}" for number in range(20)]
    client.submit_many({"id": id, "run": "large", "data": "x" * 950_000, **PARKED} for id in ids)
    sizes, items = zip(*pages(running.http(), "actions", run="large", **query), strict=True)
    assert (max(sizes) <= 8 * 2**20, [len(each) for each in items]) == (True, [8, 8, 4])
    assert [each["id"] for page in items for each in page] == (ids if query else ids[::-1])


def test_a_page_of_named_things_ends_at_8_mib_too(sqlite_site):
    sqlite_site.server()
    client, names = sqlite_site.client(), [f"e{number:02}" for number in range(12)]
    for name in names:
        client.create_environment(name, command=["x" * 950_000])
    sizes, items = zip(*pages(sqlite_site.http(), "environments"), strict=True)
    assert (max(sizes) <= 8 * 2**20, [each["name"] for page in items for each in page]) == (True, names)
    assert len(items) == 2


@contextlib.contextmanager
def database_of(site):
    """Yield a site's database, once its server has stopped."""
    site.servers[0].stop()
    with contextlib.closing(Database(site.db, site.folder / "state")) as database:
        yield database


@pytest.mark.parametrize("oldest_first", [True, False])
def test_a_search_that_is_out_of_time_ends_its_page_and_loses_nothing(site, monkeypatch, oldest_first):
    site.server()
    runs = ["rare" if number % 17 in (0, 1, 2, 3) else None for number in range(100)]
    site.client().submit_many({"id": str(number), "run": run, **PARKED} for number, run in enumerate(runs))
    wanted = [str(number) for number, run in enumerate(runs) if run][:: 1 if oldest_first else -1]
    monkeypatch.setattr(scans, "KEYS_AT_ONCE", 7)
    with database_of(site) as database:
        for seconds, limit in (-1, 2), (-1, 50), (PATIENCE, 4), (PATIENCE, 50):
            monkeypatch.setattr(scans, "SCAN_SECONDS", seconds)
            found, after = [], None
            while not found or after is not None:
                page, after = history.page(
                    database, history.Filters(run="rare"), after, limit, oldest_first=oldest_first
                )
                found.append([each.record.id for each in page])
            assert ([id for page in found for id in page], max(map(len, found)) <= limit) == (wanted, True)
            assert ([] in found[:-1]) == (seconds < 0)


def test_a_query_that_would_never_end_is_refused_and_the_connection_is_good_afterwards(site, monkeypatch):
    monkeypatch.setattr(databases, "SEARCH_SECONDS", 0.05)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT 1 FROM n {}) SELECT count(*) FROM {}"
    with contextlib.closing(Database(site.db, site.folder)) as database:
        with pytest.raises(TooSlow), database.search() as connection:
            connection.execute(sa.text(endless.format("", "n")))
        with database.begin() as connection:
            many = endless.format("", "(SELECT i FROM n LIMIT 500000) AS head")
            assert connection.scalar(sa.text(many)) == 500_000


def test_only_the_latest_attempts_of_an_action_are_read(site, monkeypatch):
    site.server(), site.worker("a")
    client = site.client()
    client.wait(client.submit("flaky", command=["false"], retry=4))
    monkeypatch.setattr(history, "ATTEMPTS_SHOWN", 2)
    with database_of(site) as database:
        assert [each.number for each in history.action(database, "flaky").attempts] == [4, 5]


def test_long_questions_take_turns_with_each_other_and_with_the_rest_of_the_loop(monkeypatch):
    order = []
    # On this clock each step takes 3 ms, which is a whole turn.
    monkeypatch.setattr(pacing, "boottime", lambda: 0.003 * (len(order) - order.count("loop")))

    def question(name):
        for _ in range(3):
            order.append(name)
            yield
        return name

    async def between_passes(step):
        asyncio.get_running_loop().call_soon(order.append, "loop")
        return step()

    async def main():
        turns = pacing.LoopTurns()
        return await asyncio.gather(*(turns.run(question(name), between_passes) for name in "ab"))

    assert asyncio.run(main()) == ["a", "b"]
    assert "".join(order).replace("loop", ".").rstrip(".").replace("..", ".") == "a.a.b.a.b.b"


def test_reads_beyond_those_that_wait_are_refused():
    async def main():
        reader, gate = pacing.ReaderThread(), threading.Event()
        waiting = [asyncio.create_task(reader.run(gate.wait)) for _ in range(200)]
        await asyncio.sleep(0)
        with pytest.raises(Refused, match="too many questions"):
            await reader.run(gate.wait)
        gate.set()
        return await asyncio.gather(
            *waiting, reader.run(gate.wait), return_exceptions=True
        ), await reader.run(int)

    answers, afterwards = asyncio.run(main())
    assert (answers[:200], afterwards) == ([True] * 200, 0)


def test_listing_900_waiting_gangs_costs_no_worker_its_lease(sqlite_site, tmp_path):
    """The fleet has one worker for its 512 nodes, which the test keeps alive."""
    site = sqlite_site
    site.heartbeat = 1
    site.server(), site.worker("a", cluster="lab")
    client, http, done = site.client(), site.http(), threading.Event()
    client.apply({"clusters": [{"name": "big", "placement": "nodes"}]})
    client.create_queue({"name": "gangs", "clusters": ["big"], "policy": "easy_backfill"})
    racks = [
        {
            "names": [f"n{rack}-{node}" for node in range(16)],
            "resources": {"gpu": 8},
            "labels": {"rack": str(rack)},
        }
        for rack in range(32)
    ]
    session = {"session": "s", "epoch": 0}
    join = {
        "cluster": "big",
        "executor": "stand-in",
        "resources": {},
        "labels": {},
        "slots": 9999,
        "address": "h",
    }
    http.put("/v1/workers/big", json={**session, **join, "survey": {"groups": racks}}).raise_for_status()

    def heartbeat():
        cursor = None
        while not done.is_set():
            answer = http.post("/v1/workers/big/heartbeat", json={**session, "cursor": cursor})
            cursor = answer.raise_for_status().json()["cursor"]

    with ThreadPoolExecutor(1) as pool:
        beating = pool.submit(heartbeat)
        try:
            work = {"queue": "gangs", "command": ["true"]}
            client.submit_many(
                {"demand": {"gpu": 1}, "max_runtime": 3600 + n * 7919 % 4096, **work} for n in range(4096)
            )
            gang = {"pod_sets": [{"count": 16, "resources": {"gpu": 8}, "within": "rack"}]}
            client.submit_many({"demand": gang, "max_runtime": 3600 + n, **work} for n in range(900))
            reaches(
                client, client.submit("bystander", clusters=["lab"], command=held(tmp_path / "go")), "running"
            )
            waits = [
                each["wait"]
                for _, items in pages(http, "actions", state="pending", limit=1000)
                for each in items
            ]
        finally:
            done.set()
    beating.result()
    assert len(waits) == 900 and {each["reason"] for each in waits} <= {"behind_head", "cluster_capacity"}
    (tmp_path / "go").touch()
    assert [each["outcome"] for each in client.wait("bystander")["attempts"]] == ["succeeded"]


def test_a_connection_on_which_no_whole_request_arrives_is_closed(sqlite_site):
    site = sqlite_site
    site.heartbeat = 0.1
    address = "127.0.0.1", int(site.server().url.rpartition(":")[2])
    whole = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
    post = f"POST /v1/actions HTTP/1.1\r\nAuthorization: Bearer {site.token}\r\nContent-Length: 100\r\n\r\n{{"
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(6)]
        for connection, text in zip(
            connections, ["", whole[:-2], post, whole + whole[:5], "\r\n", whole], strict=True
        ):
            connection.sendall(text.encode())
        *stalled, idle = connections
        for connection in stalled:
            until(lambda each=connection: each.recv(2**16) == b"")
        # One that is idle after a whole request is kept, and so is one whose answer is held.
        idle.sendall(whole.encode())
        received = b""
        while received.count(b"200 OK") < 2:
            data = idle.recv(2**16)
            assert data
            received += data
    client = site.client()
    answer = site.http().get(f"/v1/actions/{client.submit(**PARKED)}?wait=1.5")
    assert json.loads(answer.text)["state"] == "pending"


def test_a_watcher_that_is_far_behind_gets_every_event_in_order(sqlite_site):
    sqlite_site.server()
    http, ids = sqlite_site.http(), [f"n{number}" for number in range(2500)]
    with http.stream("GET", "/v1/watch") as answer:
        cursor = next(line for line in answer.iter_lines() if line.startswith("id: "))[4:]
    sqlite_site.client().submit_many({"id": id, **PARKED} for id in ids)
    with http.stream("GET", "/v1/watch", headers={"Last-Event-ID": cursor}) as answer:
        events = (json.loads(line[6:]) for line in answer.iter_lines() if line.startswith("data: "))
        names = (each["name"] for each in events if each["kind"] == "action")
        assert [next(names) for _ in ids] == ids
