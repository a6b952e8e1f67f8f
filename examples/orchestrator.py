"""A small orchestrator that keeps vecsched's records in its own SQLite file.

    python examples/orchestrator.py jobs.db

Kill it at any moment and run it again: it carries on. With no file it uses a temporary one.
"""

import argparse
import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from vecsched import (
    AsyncRunner,
    Cluster,
    Demand,
    Ended,
    NodeGroup,
    Placement,
    Released,
    Resources,
    Scheduler,
    Stop,
)

SCHEMA = """
    CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS results (job TEXT PRIMARY KEY, attempt INTEGER, outcome TEXT);
"""


def recover(db: sqlite3.Connection) -> Scheduler:
    """Return the scheduler as it was at the last commit, or a new one."""
    scheduler = Scheduler([Cluster("lab", [NodeGroup("h100", 2, Resources(gpu="H100:8"))])])
    if rows := db.execute("SELECT record FROM records").fetchall():
        scheduler.restore(json.loads(record) for (record,) in rows)
    # These jobs ran inside the process, so they died with it. With remote work, ask its executor instead.
    for state in ("assigned", "running", "stopping"):
        for status in scheduler.actions(state=state):
            scheduler.finish(status.action, "lost", attempt=status.attempt)
            print(f"lost {status.action} {status.attempt}", flush=True)
            if (after := scheduler.status(status.action).state) != "pending":
                # Lost too often. The next commit stores this with the scheduler's changes.
                db.execute(
                    "INSERT INTO results VALUES (?, ?, ?)", (status.action, status.attempt, after.value)
                )
    return scheduler


class Orchestrator:
    """Runs each job as a task, and commits its results together with the scheduler's changes."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.scheduler = recover(db)
        self.runner = AsyncRunner(
            self.scheduler, dispatch=self.dispatch, stop=self.stop, on_tick=self.commit, on_error=self.give_up
        )
        self.tasks: dict[str, asyncio.Task[None]] = {}
        self.results: list[tuple[str, int, str]] = []
        self.failure: BaseException | None = None

    async def run(self, jobs: int, seconds: float) -> None:
        async with self.runner:
            for n in range(jobs):
                # After a restart this repeats submits that the scheduler knows, which is harmless.
                await self.runner.submit(f"job-{n}", Demand.pods(1, gpu=2 ** (n % 4)), data=seconds)
            while not self.failure and ((stats := await self.runner.stats()).pending or stats.in_flight):
                await asyncio.sleep(0.05)
        if self.failure:
            raise self.failure

    async def dispatch(self, placement: Placement) -> None:
        print(f"start {placement.action} {placement.attempt}", flush=True)
        self.tasks[placement.action] = asyncio.create_task(self.work(placement))

    async def work(self, placement: Placement) -> None:
        await self.runner.started(placement.action, attempt=placement.attempt)
        await asyncio.sleep(placement.data)
        await self.finish(placement.action, placement.attempt, "succeeded")

    async def stop(self, stop: Stop) -> None:
        if task := self.tasks.get(stop.action):
            task.cancel()
            await self.finish(stop.action, stop.attempt, "stopped")

    async def finish(self, job: str, attempt: int, outcome: str) -> None:
        if await self.runner.finish(job, outcome, attempt=attempt):
            self.results.append((job, attempt, outcome))
            del self.tasks[job]

    async def commit(self, ended: list[Ended], released: list[Released]) -> None:
        """Store a tick before its placements start. One transaction, so results and records always agree."""
        if self.failure:
            # Later changes must not be stored on top of a gap.
            raise self.failure
        records = await self.runner.changes()
        results, self.results = self.results + [(end.action, 0, end.state.value) for end in ended], []
        with self.db:
            self.db.executemany("INSERT INTO results VALUES (?, ?, ?)", results)
            for record in records:
                if record["value"] is None:
                    self.db.execute("DELETE FROM records WHERE key = ?", (record["key"],))
                else:
                    self.db.execute("REPLACE INTO records VALUES (?, ?)", (record["key"], json.dumps(record)))

    async def give_up(self, error: BaseException, decision: object) -> None:
        self.failure = error


def main() -> None:
    parser = argparse.ArgumentParser(description="Run synthetic jobs, and carry on after being killed.")
    parser.add_argument("file", nargs="?", type=Path, help="the SQLite file (default: a temporary one)")
    parser.add_argument("--jobs", type=int, default=24, help="how many jobs to run")
    parser.add_argument("--seconds", type=float, default=0.02, help="how long each new job takes")
    args = parser.parse_args()
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(sqlite3.connect(args.file or Path(folder, "jobs.db"))) as db,
        ):
            db.executescript(SCHEMA)
            asyncio.run(Orchestrator(db).run(args.jobs, args.seconds))
            print("done", *db.execute("SELECT count(*) FROM results").fetchone())
    except (sqlite3.Error, ValueError) as error:
        parser.exit(1, f"{args.file}: {error}\n")


if __name__ == "__main__":
    main()
