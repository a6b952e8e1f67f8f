"""One run of the fault test, and `make faults`, which makes many side by side and adds them up."""

import argparse
import json
import multiprocessing
import shutil
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from service import books, journal, storm
from service.postgres import Postgres
from service.rig import Sharded, Site, until
from service.storm import HEARTBEAT, Storm
from service.workload import Workload, insist
from vecsched.client import PartialAnswer

KINDS = {
    "sqlite": storm.OF_ANY_SITE,
    "postgres": storm.OF_ANY_SITE + storm.OF_POSTGRES,
    "shards": storm.OF_ANY_SITE + storm.OF_POSTGRES + 3 * storm.OF_GATEWAYS,
}
_CLIENTS = 5  # for each shard


class Result(NamedTuple):
    faults: Counter
    work: Counter
    violations: list


def run(setup, folder, postgres, seed, kinds, turns):
    """Inject faults under a workload, and check what became of it.

    `turns` is a semaphore that counts the faults that are left.
    `shards` is one shard on SQLite and one on PostgreSQL, behind two gateways.
    """
    told, path, calm = books.Acknowledged(), folder / "journal", threading.Event()
    with ExitStack() as stack, warnings.catch_warnings(action="error", category=PartialAnswer):
        if setup == "shards":
            databases = iter([None, postgres.new_database()])
            front = stack.enter_context(Sharded(folder, "ab", lambda: next(databases), HEARTBEAT))
            shards = front.shards
        else:
            front = stack.enter_context(Site(folder, postgres and postgres.new_database(), HEARTBEAT))
            shards = {"a": front}
        weather = stack.enter_context(closing(Storm(front, shards, postgres, seed)))
        weather.start_servers()
        if setup == "shards":
            weather.start_gateways()
        client, direct = front.client(urls=weather.new_route()), front.client()
        workloads = []
        for name, site in shards.items():
            workers = [f"{name}-node{number}" for number in range(3)]
            workloads.append(Workload(name, workers, client, direct, path, told, seed))
            workloads[-1].configure(site.client())
            for worker in workers:
                weather.start_worker(worker, name)
        for worker in front.workers:
            worker.logged("joined")

        with ThreadPoolExecutor(_CLIENTS * len(shards)) as pool:
            clients = [pool.submit(each.work_until, calm) for each in workloads * _CLIENTS]
            try:
                # Until the calm, a client ends only if it has failed.
                faults = weather.blow(
                    kinds, lambda: not any(each.done() for each in clients) and turns.acquire(False)
                )
            finally:
                calm.set()
            for each in clients:
                each.result()
            list(pool.map(Workload.fill_each_quota, workloads))

        stored = insist(_stored, front.client(), shards.values())
        quotas = {queue: quota for each in workloads for queue, quota in each.quotas.items()}
        excused = {id: told.jobs[id]._replace(must_finish=False) for id in books.given_up(stored)}
        wrong = journal.violations(path.read_text(), told.jobs | excused, quotas) + books.violations(
            told, stored
        )
        return Result(faults, _work_done(told, stored), wrong + front.faults())


def _stored(client, sites):
    def is_idle(client):
        usages = [*client.items("queues"), *client.items("clusters")]
        return not any(each["pending"] or each["in_flight"] or each["used"]["gpus"] for each in usages)

    for each in [site.client() for site in sites]:
        until(lambda each=each: is_idle(each), "all work to end")
    events = [
        json.loads(line)
        for site in sites
        for server in site.servers
        for line in server.log.read_text().splitlines()
        if '"worker_gone"' in line
    ]
    return books.Stored(
        {each["id"]: each for each in client.items("actions")},
        sorted(client.items("audit"), key=lambda entry: entry["at"]),
        {each["queue"]: each["gpu_hours"] * 3600 for each in client.usage(since="1d")["items"]},
        sum(map(_replica_seconds, sites), Counter()),
        [(each["worker"], datetime.fromisoformat(each["timestamp"]).timestamp()) for each in events],
    )


def _replica_seconds(site):
    """Read the replicas that have ended from the database, since no route lists them."""
    url = (site.db or f"sqlite:///{site.folder}/state/vecsched.db").replace(
        "postgresql", "postgresql+psycopg"
    )
    seconds = Counter()
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        for replica in map(
            json.loads, connection.scalars(sa.text("SELECT body FROM attempts WHERE seq < 0"))
        ):
            seconds[replica["queue"]] += replica["ended_at"] - replica["placed_at"]
    return seconds


def _work_done(told, stored):
    attempts = [each for action in stored.actions.values() for each in action["attempts"]]
    return Counter(
        {
            "actions": len(stored.actions),
            "actions failed after ten lost retries": len(books.given_up(stored)),
            "in arrays": sum(job.array is not None for job in told.jobs.values()),
            "in replicas": sum(each["environment"] is not None for each in stored.actions.values()),
            **Counter(f"attempts {each['outcome']}" for each in attempts),
            "evictions": sum(each["eviction"] is not None for each in attempts),
            **Counter(f"{verb}s" for verb, _ in told.audited),
            "drains": sum(each.draining for each in told.drains),
            "logs whole": sum(not each.skipped for each in told.logs),
            "logs cut short with their worker": sum(bool(each.skipped) for each in told.logs),
        }
    )


def _run_apart(setup, seed, turns):
    """Make one run, and keep its folder only if it fails."""
    folder = Path(tempfile.mkdtemp(prefix=f"vecsched-faults-{setup}-{seed}-"))
    try:
        with ExitStack() as stack:
            postgres = None if setup == "sqlite" else stack.enter_context(closing(Postgres()))
            result = run(setup, folder, postgres, seed, KINDS[setup], turns)
    except Exception:
        result = Result(Counter(), Counter(), [traceback.format_exc()])
    failure = "\n  ".join([f"FAILED, see {folder}", *result.violations[:20]])
    verdict = failure if result.violations else f"passed, with {result.faults.total()} faults"
    print(f"{setup}, seed {seed}: {verdict}", flush=True)
    if not result.violations:
        shutil.rmtree(folder)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=2000, help="in all")
    parser.add_argument("--seed", type=int, default=1, help="of the first run; each next run has the next")
    setups = ["sqlite"] * 3 + ["postgres", "shards"]
    parser.add_argument("--setups", nargs="+", choices=KINDS, default=setups, help="one for each run")
    options, began = parser.parse_args(), time.monotonic()
    context, runs = multiprocessing.get_context("spawn"), len(options.setups)
    # The runs share the faults out as they go, so that all end together.
    with context.Manager() as manager, ProcessPoolExecutor(runs, context) as pool:
        turns, seeds = manager.Semaphore(options.faults), range(options.seed, options.seed + runs)
        results = list(pool.map(_run_apart, options.setups, seeds, [turns] * runs))
    faults, work = (sum((result[field] for result in results), Counter()) for field in (0, 1))
    for title, totals in (("Faults", faults), ("Work", work)):
        print(f"\n{title}", *(f"{count:8,}  {name}" for name, count in sorted(totals.items())), sep="\n")
    wrong = sum(len(result.violations) for result in results)
    print(f"\n{faults.total():,} faults in {time.monotonic() - began:.0f} s, and {wrong} violations.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
