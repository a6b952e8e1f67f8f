"""A small orchestrator whose scheduler is kept in a SQLite file.

    python examples/orchestrator.py jobs.db

Kill it at any moment and run it again: it carries on. With no file it uses a temporary one.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from vecsched import AsyncRunner, Cluster, Demand, NodeGroup, Placement, Resources, Scheduler, VecschedError


async def run(file: Path, jobs: int, seconds: float) -> None:
    async def work(placement: Placement) -> None:
        await asyncio.sleep(placement.data)
        await runner.finish(placement.action, attempt=placement.attempt)

    def dispatch(placement: Placement) -> None:
        print(f"start {placement.action} {placement.attempt}", flush=True)
        tasks.create_task(work(placement))

    scheduler = Scheduler([Cluster("lab", [NodeGroup("h100", 2, Resources(gpu="H100:8"))])])
    runner = AsyncRunner(scheduler, dispatch=dispatch, store=file)
    # These jobs ran inside the process, so they died with it. With remote work, ask its executor instead.
    for status in await runner.actions():
        if status.placement:
            await runner.finish(status.action, "lost")
            print(f"lost {status.action} {status.attempt}", flush=True)

    async with runner, asyncio.TaskGroup() as tasks:
        for n in range(jobs):
            # After a restart this repeats submits that the scheduler knows, which is harmless.
            await runner.submit(f"job-{n}", Demand.pods(1, gpu=2 ** (n % 4)), data=seconds)
        await runner.join()
    print("done", len(scheduler.actions(state="succeeded")))


def main() -> None:
    parser = argparse.ArgumentParser(description="Run synthetic jobs, and carry on after being killed.")
    parser.add_argument("file", nargs="?", type=Path, help="the SQLite file (default: a temporary one)")
    parser.add_argument("--jobs", type=int, default=24, help="how many jobs to run")
    parser.add_argument("--seconds", type=float, default=0.02, help="how long each new job takes")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(run(args.file or Path(folder, "jobs.db"), args.jobs, args.seconds))
    except VecschedError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
