"""Replays in the console, up to their limits."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from console.browsing import button, card, sign_in
from service.rig import reaches, until
from vecsched import InvalidInput
from vecsched.service.api.routes import planning

TRUE = {"command": ["true"]}


def replays_of(pid):
    """Return the replay processes that a process has started."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return [int(each) for each in children if b"what_if" in Path(f"/proc/{each}/cmdline").read_bytes()]


def test_a_replay_has_what_never_ran_and_is_out_of_date_once_saved(site, page):
    client, replay = site.client(), card(page, "What if")
    client.create_queue({"name": "w", "action_concurrency": 0})
    sign_in(page, site, at="#/queue?name=w")
    button(page, "Replay").click()
    expect(replay.get_by_role("alert")).to_contain_text("No action ran or waited in the last 24 hours")

    client.submit("late", queue="w", max_queued_time=0.2, **TRUE)
    client.submit("first", queue="w", **TRUE)
    client.submit("second", queue="w", after=["first"], **TRUE)
    client.cancel("first")
    reaches(client, "late", "timed_out")
    page.get_by_label("Actions in flight", exact=True).fill("5")
    button(page, "Replay").click()
    expect(replay.locator("td[data-title='Never start']")).to_have_text("2 → 0")
    expect(replay).to_contain_text("The runtime is a guess for 2 ")
    expect(replay).to_contain_text("Left out, as a dependency failed or their queue is gone: 1.")
    expect(replay.get_by_role("status")).to_be_empty()
    button(page, "Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    expect(replay.get_by_role("status")).to_contain_text("Out of date")


def test_replays_take_the_newest_20000_actions_and_run_one_at_a_time(sqlite_site, page):
    server, client, replay = sqlite_site.server(), sqlite_site.client(), card(page, "What if")
    client.apply({"clusters": [{"name": "east", "capacity": {"gpu": 8}}]})
    client.submit_many(TRUE for _ in range(20_000))
    sign_in(page, sqlite_site, at="#/queue?name=default")
    with ThreadPoolExecutor() as pool:
        other = pool.submit(sqlite_site.http().post, "/v1/what-ifs", json={"queue": {"name": "default"}})
        (pid,) = until(lambda: replays_of(server.process.pid))
        os.kill(pid, signal.SIGSTOP)
        try:
            button(page, "Replay").click()
            expect(replay.get_by_role("alert")).to_contain_text("Another replay is running")
        finally:
            os.kill(pid, signal.SIGCONT)
    assert [other.result().json()[key] for key in ("jobs", "is_cut")] == [20_000, False]

    client.submit(**TRUE)
    button(page, "Replay").click()
    expect(replay).to_contain_text("20,000 actions since")
    expect(replay).to_contain_text("older ones are past the replay's limit")
    expect(replay.get_by_role("alert")).to_have_count(0)


def test_a_replay_that_runs_out_of_time_is_killed(monkeypatch, tmp_path):
    (tmp_path / "endless_what_if.py").write_text("import signal; signal.pause()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(planning, "REPLAY_MODULE", "endless_what_if")
    monkeypatch.setattr(planning, "_REPLAY_SECONDS", 0.2)
    # Playwright has this thread's event loop.
    with (
        ThreadPoolExecutor() as pool,
        pytest.raises(InvalidInput, match=r"more than 0\.2 s\. Give fewer hours"),
    ):
        pool.submit(asyncio.run, planning._replay(b"{}")).result()
    assert replays_of(os.getpid()) == []
