"""`vecsched simulate` as a whole process on a long synthetic CSV trace."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

JOBS = 20_000 if os.environ.get("VECSCHED_QUICK") else 2_000_000
FLEET = "clusters: [{name: east, capacity: {gpu: 1024}}]"


def write_trace(path, jobs):
    """Jobs of 1 to 64 GPUs in eight queues, which keep the fleet about 85% busy."""
    random = np.random.default_rng(jobs)
    runtime = random.exponential(3600, jobs).astype(int) + 1
    gpus = 2 ** np.minimum(random.geometric(0.5, jobs) - 1, 6)
    submit = np.cumsum(random.exponential((runtime * gpus).mean() / (0.85 * 1024), jobs)).astype(int)
    with open(path, "w") as file:
        file.write("id,submit,runtime,max_runtime,gpu,queue\n")
        for n, (at, length, size) in enumerate(zip(submit, runtime, gpus, strict=True)):
            file.write(f"job-{n},{at},{length},{3600 * (length // 3600 + 1)},{size},team-{n % 8}\n")


def simulate(folder, jobs, *options):
    """Return the seconds and the peak megabytes of one replay."""
    write_trace(Path(folder, "jobs.csv"), jobs)
    Path(folder, "fleet.yaml").write_text(FLEET)
    command = ["-m", "vecsched", "simulate", "jobs.csv", "--fleet", "fleet.yaml", "--policy", "easy_backfill"]
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *command, *options], cwd=folder, stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


class LongTrace:
    timeout = 600

    def setup_cache(self):
        with tempfile.TemporaryDirectory() as folder:
            tenth, _ = simulate(folder, JOBS // 10)
            seconds, megabytes = simulate(folder, JOBS)
            simulate(folder, JOBS // 2, "--report", "review.html")
            return seconds, seconds / tenth, megabytes, Path(folder, "review.html").stat().st_size / 1e3

    def track_seconds(self, figures):
        return figures[0]

    def track_against_a_tenth(self, figures):
        return figures[1]

    def track_peak_memory(self, figures):
        return figures[2]

    def track_report_of_half(self, figures):
        return figures[3]

    track_seconds.unit = "seconds"
    track_against_a_tenth.unit = "ratio"
    track_peak_memory.unit = "MB"
    track_report_of_half.unit = "kB"
