"""Whole processes, each against a plain Python one that is run in turn with it."""

import os
import subprocess
import sys
import time

from .shared import shared

TURNS = 1 if os.environ.get("VECSCHED_QUICK") else 5
READ_FLOATS = """
import gzip, sys
with gzip.open(sys.argv[1], "rt") as file:
    jobs = [[float(field) for field in line.split()] for line in file if not line.startswith(";")]
"""


def seconds(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def ratio(ours, plain):
    pairs = [(seconds(ours), seconds(plain)) for _ in range(TURNS)]
    return min(first for first, _ in pairs) / min(second for _, second in pairs)


def track_import_against_numpy():
    return ratio(["-c", "from vecsched import Scheduler"], ["-c", "import numpy"])


class Simulate:
    """SDSC-BLUE under `easy_backfill`, against only turning its lines into lists of floats."""

    unit = "ratio"

    def setup(self):
        self.log = str(shared("swf/SDSC-BLUE.swf.gz"))

    def track_against_reading(self):
        return ratio(
            ["-m", "vecsched", "simulate", self.log, "--policy", "easy_backfill"],
            ["-c", READ_FLOATS, self.log],
        )


track_import_against_numpy.unit = "ratio"
