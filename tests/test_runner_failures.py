"""Nothing fails in silence. pytest sets logging up, so what is printed is tested in another process."""

import asyncio
import subprocess
import sys

import pytest

from test_runner import GPU, scheduler
from vecsched import AsyncRunner, InvalidInput, Runner, Workload

SCRIPT = "#!/bin/sh\n#SBATCH --time=5\nsrun work\n"
POD = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main"}]}}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "spec": {"activeDeadlineSeconds": 60, "template": {"spec": POD["spec"]}},
}


def stderr_of(code):
    prelude = "import logging, threading\nfrom vecsched import *\ns = Scheduler([Cluster('c')])\n"
    done = subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("setup", "options", "tracebacks"),
    [("", "", 1), ("", "on_error=lambda *_: None", 0), ("logging.basicConfig()", "", 1)],
)
def test_a_handlers_exception_is_printed_once_unless_on_error_has_it(setup, options, tracebacks):
    text = stderr_of(f"{setup}\nwith Runner(s, dispatch=lambda p: 1 / 0, {options}) as r: r.submit('a')")
    assert text.count("Traceback") == text.count("ZeroDivisionError") == tracebacks


def test_a_missing_stop_handler_is_printed():
    text = stderr_of(
        "with Runner(s, dispatch=lambda p: None) as r: r.submit('a'); r.status('a'); r.cancel('a')"
    )
    assert "needs a stop handler" in text


def test_a_store_that_keeps_failing_is_printed_once():
    text = stderr_of("""
tries = threading.Semaphore(0)
def commit(ended, released):
    tries.release()
    raise OSError("disk full")
with Runner(s, on_tick=commit, backstop=0.001):
    for _ in range(5):
        tries.acquire()
""")
    assert text.count("OSError: disk full") == 1


@pytest.mark.parametrize(
    "options",
    [{"max_runtime": 60}, {"deadline": "1h"}, {"preemptible": True}, {"demand": Workload(GPU, deadline=60)}],
)
def test_the_first_submit_that_may_need_a_stop_warns(options):
    runner = Runner(scheduler(), dispatch=print)
    runner.submit("plain", max_queued_time=60, preemptible=False)
    with pytest.warns(RuntimeWarning, match="no stop handler") as caught:
        runner.submit("a", **options)
        runner.submit("b", **options)
    assert [warning.filename for warning in caught] == [__file__]
    Runner(scheduler(), dispatch=print, stop=print).submit("a", **options)


def test_bulk_submits_and_blocks_warn_too():
    with pytest.warns(RuntimeWarning, match="max_runtime"):
        asyncio.run(AsyncRunner(scheduler()).submit_many(["a", "b"], max_runtime=[None, 60]))
    with (
        Runner(scheduler()) as runner,
        pytest.warns(RuntimeWarning) as caught,
        runner.admitted(deadline="1h"),
    ):
        assert caught[0].filename == __file__


@pytest.mark.parametrize("source", [SCRIPT, JOB], ids=["script", "manifest"])
@pytest.mark.parametrize(
    "submit",
    [
        lambda runner, source: runner.submit("a", source),
        lambda runner, source: runner.submit("a", demand=source),
        lambda runner, source: runner.submit_many(["a", "b"], source),
        lambda runner, source: runner.submit_many(["a", "b", "c"], demands=[GPU, None, source]),
        lambda runner, source: runner.admitted(source).__enter__(),
        lambda runner, source: asyncio.run(AsyncRunner(scheduler()).submit("a", source)),
    ],
)
def test_a_limit_in_a_script_or_a_manifest_warns(submit, source):
    with Runner(scheduler(), dispatch=lambda placement: None) as runner:
        runner.submit("unlimited", POD)
        with pytest.warns(RuntimeWarning, match="max_runtime"):
            submit(runner, source)


@pytest.mark.parametrize("source", ["job.sh", {"gpu": 1}, SCRIPT.replace("5", "2h")])
def test_looking_for_limits_leaves_errors_to_the_scheduler(source):
    with pytest.raises(InvalidInput) as expected:
        scheduler().submit_many(["a", "b"], [POD, source])
    with pytest.raises(InvalidInput) as raised:
        Runner(scheduler()).submit_many(["a", "b"], [POD, source])
    assert str(raised.value) == str(expected.value)
