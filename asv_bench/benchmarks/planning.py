"""How long `vecsched plan` takes to size a fleet, and what tuning gains on jobs that it did not search."""

import os
import subprocess
import sys

from vecsched import Queue, sim
from vecsched.config import Fleet

from .shared import shared

QUICK = bool(os.environ.get("VECSCHED_QUICK"))


class Grow:
    """The whole process, on the Helios log."""

    params = ["overall", "each_queue"]
    param_names = ["scope"]
    number = 1

    def setup(self, scope):
        self.command = [
            *(sys.executable, "-m", "vecsched", "plan", shared("gpu/helios.csv")),
            *("--fleet", shared("gpu/helios.fleet.yaml"), "--grow", "large/v100", "--target", "p95_wait=1h"),
            *(["--each-queue"] if scope == "each_queue" else []),
        ]

    def time_search(self, scope):
        subprocess.run(self.command, check=True, stdout=subprocess.DEVNULL)


class Tune:
    """The mean wait on the last third after tuning, over that of the fleet as given."""

    params = [
        "KTH-SP2/easy_backfill",
        *([] if QUICK else ["KTH-SP2/strict_fifo", "CTC-SP2/easy_backfill", "CTC-SP2/strict_fifo", "ITP"]),
        *([] if QUICK else ["CTC-SP2/easy_backfill/max_wait=4d"]),
    ]
    param_names = ["given"]
    unit = "ratio"
    timeout = 600

    def setup(self, given):
        self.targets = ["mean_wait=1m", *given.split("/")[2:]]
        if given == "ITP":
            self.path, self.fleet = shared("gpu/itp.csv.gz"), shared("gpu/itp.fleet.yaml")
        else:
            log, policy = given.split("/")[:2]
            self.path, self.fleet = shared(f"swf/{log}.swf.gz"), Fleet(queues=[Queue("all", policy=policy)])

    def track_mean_wait(self, given):
        found = sim.plan(self.path, self.fleet, targets=self.targets, tune=True)
        return found.planned.overall.mean_wait / found.given.overall.mean_wait
