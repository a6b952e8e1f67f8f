"""A program with a stored runner, killed at random moments. `make kills` kills it 100 times."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

from vecsched import Runner, Scheduler

KILLS = int(os.environ.get("VECSCHED_KILLS", "4"))

# Each line is one write, made after the submit has returned or as the dispatch begins.
PROGRAM = """
import asyncio, os, sys, threading
from vecsched import AsyncRunner, Cluster, Demand, Runner, Scheduler

path, life, kind = sys.argv[1:]
GPU = Demand.pods(1, gpu=1)
scheduler = Scheduler([Cluster("east", capacity={"gpu": 6})], remember=None)

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def dispatch(placement):
    say("dispatch", placement.action, placement.attempt)
    return runner.finish(placement.action, attempt=placement.attempt)

def submit(caller):
    for n in range(10**9):
        runner.submit(id := f"{life}-{caller}-{n}", GPU, data={"id": id})
        say("submitted", id)

async def submit_async(caller):
    for n in range(10**9):
        await runner.submit(id := f"{life}-{caller}-{n}", GPU, data={"id": id})
        say("submitted", id)

async def main():
    async with runner:
        await asyncio.gather(*map(submit_async, range(3)))

say("opening")
runner = (Runner if kind == "threads" else AsyncRunner)(scheduler, dispatch=dispatch, store=path)
for status in scheduler.actions(state="assigned"):
    scheduler.finish(status.action, "lost")
if kind == "asyncio":
    asyncio.run(main())
with runner:
    for caller in range(2):
        threading.Thread(target=submit, args=[caller], daemon=True).start()
    submit(2)
"""


def test_no_acknowledged_submit_is_lost_and_no_attempt_is_dispatched_twice(tmp_path):
    seed = random.randrange(2**32)
    print("seed", seed)
    chance, path = random.Random(seed), tmp_path / "jobs.db"
    said = []
    for life in range(KILLS):
        command = [sys.executable, "-c", PROGRAM, path, str(life), ("threads", "asyncio")[life % 2]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            # Some kills come while the file is being opened. The pause only moves a kill within a commit.
            is_early = life % 5 == 2
            lines = [process.stdout.readline() for _ in range(1 if is_early else chance.randint(20, 80))]
            time.sleep(chance.uniform(0, 0.05 if is_early else 0.003))
            process.kill()
            lines += process.stdout
        assert process.returncode == -signal.SIGKILL
        said += map(str.split, lines)

    scheduler = Scheduler(remember=None)
    Runner(scheduler, store=path).close()
    scheduler.validate()
    submitted = [words[1] for words in said if words[0] == "submitted"]
    dispatched = Counter((words[1], int(words[2])) for words in said if words[0] == "dispatch")
    print(len(submitted), "submits and", len(dispatched), "dispatches")
    assert submitted and set(dispatched.values()) == {1}
    assert [scheduler.status(id).data for id in submitted] == [{"id": id} for id in submitted]
    for id, attempt in dispatched:
        status = scheduler.status(id)
        assert status.attempt > attempt or (status.attempt == attempt and status.state != "pending")
