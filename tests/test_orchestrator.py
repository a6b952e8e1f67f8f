"""The example orchestrator, killed for real and started again."""

import signal
import subprocess
import sys

from test_docs import ROOT
from vecsched import Runner, Scheduler

COMMAND = [sys.executable, "-W", "error", ROOT / "examples" / "orchestrator.py"]


def stored(path):
    """Return the scheduler that the file holds, and the final state of each job that has ended."""
    scheduler = Scheduler()
    Runner(scheduler, store=path).close()
    return scheduler, {each.action: each.state for each in scheduler.actions() if each.ended_at is not None}


def starts(lines):
    return [(words[1], int(words[2])) for words in map(str.split, lines) if words[0] == "start"]


def test_it_carries_on_after_each_kill(tmp_path):
    path = tmp_path / "jobs.db"
    command = [*COMMAND, path, "--jobs", "60"]
    started, finished = [], set()
    for kill_after in (1, 9, 14):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            lines = []
            while len(starts(lines)) < kill_after:
                lines.append(process.stdout.readline())
                assert lines[-1], "it ended before it could be killed"
            process.send_signal(signal.SIGKILL)
            lines += process.stdout
        assert process.returncode == -signal.SIGKILL
        assert not finished & {job for job, _ in starts(lines)}
        started += starts(lines)

        scheduler, results = stored(path)
        scheduler.validate()
        finished = set(results)
        assert finished == {status.action for status in scheduler.actions(state="succeeded")}
        for job, attempt in started:
            status = scheduler.status(job)
            assert status.attempt > attempt or (status.attempt == attempt and status.state != "pending")

    last = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (last.returncode, last.stderr) == (0, "")
    again = starts(last.stdout.splitlines())
    assert finished and not finished & {job for job, _ in again}
    assert len(set(started + again)) == len(started + again)
    scheduler, results = stored(path)
    assert results == {f"job-{n}": "succeeded" for n in range(60)}
    assert (scheduler.stats().pending, scheduler.usage(cluster="lab").resources.gpus) == (0, 0)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("words " * 100)
    done = subprocess.run([*COMMAND, path], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith(f'store "{path}" is not a runner')
    assert path.read_text() == "words " * 100
