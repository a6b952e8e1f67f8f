"""`store=`: what is on the disk when, what a restart keeps, and which files are refused."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest

from test_runner import GPU, PATIENCE_S, scheduler
from test_runner_waiting import until
from vecsched import (
    AsyncRunner,
    Cluster,
    Conflict,
    InvalidInput,
    Queue,
    Runner,
    Scheduler,
    Tenant,
    VecschedError,
)
from vecsched.runner._store_file import StoreFile


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.db"


def stored(path, **options):
    s = Scheduler(**options)
    Runner(s, store=path).close()
    return s


def states(s):
    return {status.action: status.state for status in s.actions()}


def limit_pages(runner, pages):
    """Have SQLite report a full disk once the file would grow beyond this."""
    runner._driver.store._file._db.execute(f"PRAGMA max_page_count = {pages}")


def test_a_restart_keeps_the_work_and_takes_the_programs_own_fleet(path, caplog):
    placed, ends = SimpleQueue(), []
    with Runner(scheduler(1), dispatch=placed.put, store=path) as runner:
        runner.set_queue(Queue("extra"))
        runner.submit_many(["done", "flying", "waiting"], GPU, data=({"n": 1}, None, [2.5]))
        runner.finish(placed.get(timeout=PATIENCE_S).action)
        assert placed.get(timeout=PATIENCE_S).action == "flying"

    tenants = [Tenant("team", parent="lab"), Tenant("lab")]
    s = scheduler(2, queues=[Queue("default", tenant="team")], tenants=tenants)
    with Runner(s, dispatch=placed.put, on_end=ends.append, store=path) as runner:
        assert placed.get(timeout=PATIENCE_S).data == [2.5]
    assert (placed.empty(), ends) == (True, [])
    assert states(s) == {"done": "succeeded", "flying": "assigned", "waiting": "assigned"}
    assert (list(s.queues), s.queues["default"].tenant) == (["default", "extra"], "team")
    assert "restored_in_flight" in caplog.text
    assert stored(path).clusters["east"].capacity.gpus == 2


def test_a_file_of_format_1_opens(path):
    # A runner wrote this file. Keep it as it is, and add another for a later format.
    shutil.copy(Path(__file__).with_name("runner_store_v1.db"), path)
    s = stored(path)
    s.validate()
    assert states(s) == {"done": "succeeded", "flying": "assigned", "waiting": "pending"}
    assert (s.status("flying").placement.nodes, s.status("waiting").data) == (("h100-0",), {"shard": 3})


def test_a_new_file_gets_what_the_scheduler_had_and_a_used_scheduler_is_refused_an_old_one(path):
    s = scheduler()
    s.submit("early")
    s.changes()
    Runner(s, store=path).close()
    with pytest.raises(Conflict, match="already has actions"):
        Runner(s, store=path)
    assert states(stored(path)) == {"early": "pending"}


def test_forgotten_actions_leave_the_file(path):
    with Runner(scheduler(), store=path) as runner:
        runner.submit_many(["a", "b"], hold=True)
        runner.cancel("a")
    with Runner(scheduler(remember=0), store=path) as runner:
        runner.cancel("b")
    assert states(stored(path)) == {}


def test_blocks_of_an_earlier_process_are_ended(path):
    with Runner(scheduler(1), store=path) as runner, runner.admitted(GPU) as placement:
        runner.close()
    status = stored(path).status(placement.action)
    assert (status.state, status.reason) == ("failed", "lost")


def test_nothing_returns_or_starts_before_its_commit_and_callers_share_one(path, monkeypatch):
    write, batches, gate, placed = StoreFile.write, [], threading.Event(), SimpleQueue()

    def held_write(self, rows):
        batches.append([key for key in rows if key.startswith("action/")])
        assert not batches[-1] or gate.wait(PATIENCE_S)
        write(self, rows)

    runner = Runner(scheduler(), dispatch=placed.put, store=path)
    monkeypatch.setattr(StoreFile, "write", held_write)
    with runner, ThreadPoolExecutor(9) as threads:
        submits = [threads.submit(runner.submit, "first")]
        until(lambda: any(batches))
        submits += [threads.submit(runner.submit, str(n)) for n in range(8)]
        until(lambda: runner._mailbox.qsize() == 8)
        assert placed.empty() and not any(submit.done() for submit in submits)
        gate.set()
    assert [len(batch) for batch in batches if batch] == [1, 8]


def test_tasks_share_commits(path, monkeypatch):
    write, batches = StoreFile.write, []
    runner = AsyncRunner(scheduler(), store=path)
    monkeypatch.setattr(StoreFile, "write", lambda self, rows: (batches.append(rows), write(self, rows)))

    async def main():
        async with runner:
            await asyncio.gather(*(runner.submit(str(n), hold=True) for n in range(100)))
            assert len({key for rows in batches for key in rows if key.startswith("action/")}) == 100
            assert len(batches) <= 4

    asyncio.run(main())


def test_a_full_disk_is_reported_starts_nothing_and_loses_nothing(path):
    placed, errors = SimpleQueue(), SimpleQueue()
    runner = Runner(
        scheduler(),
        dispatch=placed.put,
        on_error=lambda error, _: errors.put(error),
        store=path,
        backstop=0.01,
    )
    runner.submit("safe", hold=True)
    limit_pages(runner, 1)
    with runner:
        with pytest.raises(VecschedError, match="disk is full"):
            runner.submit("large", data="x" * 100_000)
        assert "disk is full" in str(errors.get(timeout=PATIENCE_S))
        assert placed.empty()
        runner._on_owner(lambda: limit_pages(runner, 10**6))
        assert not runner.submit("large", data="x" * 100_000)
        assert placed.get(timeout=PATIENCE_S).attempt == 1
    assert states(stored(path)) == {"safe": "pending", "large": "assigned"}


def test_a_disk_that_stays_full_leaves_the_last_commit(path, caplog):
    async def main():
        runner = AsyncRunner(scheduler(), store=path)
        await runner.submit("safe", hold=True)
        limit_pages(runner, 1)
        async with runner:
            with pytest.raises(VecschedError, match="disk is full"):
                await runner.submit("large", data="x" * 100_000)

    asyncio.run(main())
    assert "not_stored" in caplog.text
    assert states(stored(path)) == {"safe": "pending"}


@pytest.mark.parametrize(
    "data", [object(), {1, 2}, (1, 2), {1: 2}, b"x", [np.int64(1)]], ids=lambda data: type(data).__name__
)
def test_data_that_would_not_come_back_is_refused(path, data):
    with Runner(scheduler(), store=path) as runner:
        with pytest.raises(InvalidInput, match="cannot be stored"):
            runner.submit("a", data=data)
        with pytest.raises(InvalidInput, match="cannot be stored"):
            runner.submit_many(["a", "b"], data=[1, data])
        assert runner.actions() == []


def test_data_that_is_spoilt_later_keeps_its_stored_value(path, caplog):
    data = {"n": 1}
    with Runner(scheduler(), store=path) as runner:
        runner.submit("a", hold=True, data=data)
        data["process"] = object()
        runner.cancel("a")
    status = stored(path).status("a")
    assert (status.state, status.data) == ("cancelled", {"n": 1})
    assert "data_not_stored" in caplog.text


def test_a_file_has_one_runner_at_a_time(path):
    code = "import sys, vecsched as v; v.Runner(v.Scheduler(), store=sys.argv[1])"
    for _ in "new", "reopened":
        with Runner(scheduler(), store=path) as runner:
            with pytest.raises(Conflict, match="in use"):
                Runner(scheduler(), store=path)
            other = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
            assert "is in use" in other.stderr
            with pytest.raises(Conflict, match="has a store"):
                runner.changes()


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


SPOILERS = {
    "text": (lambda path: path.write_text("words " * 1000), "not a runner's store"),
    "one byte": (lambda path: path.write_text("x"), "not a runner's store"),
    "another database": (lambda path: (path.unlink(), run_sql(path, "CREATE TABLE t (x)")), "not a runner's"),
    "later format": (lambda path: run_sql(path, "PRAGMA user_version = 2"), "format version 2"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    "changed data": (lambda path: path.write_bytes(path.read_bytes().replace(b"apple", b"ample")), "damaged"),
    "missing row": (lambda path: run_sql(path, "DELETE FROM records WHERE key = 'action/a'"), "missing"),
    "no rows": (lambda path: run_sql(path, "DELETE FROM records"), "no records"),
}


@pytest.mark.parametrize("case", SPOILERS)
def test_a_bad_file_is_named_and_left_alone(path, case):
    spoil, message = SPOILERS[case]
    with Runner(scheduler(), store=path) as runner:
        runner.submit("a", hold=True, data="apple")
    spoil(path)
    before, s = path.read_bytes(), Scheduler([Cluster("mine")])
    with pytest.raises(InvalidInput, match=f"jobs.db.*{message}"):
        Runner(s, store=path)
    assert (path.read_bytes(), list(s.clusters)) == (before, ["mine"])


def test_a_path_that_cannot_be_a_file_is_named(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "jobs.db":
        with pytest.raises(InvalidInput, match="cannot be opened"):
            Runner(scheduler(), store=path)
