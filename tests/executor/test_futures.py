"""The rules of the executor that do not depend on its backend."""

import asyncio
import concurrent.futures as cf
import random
import signal
import subprocess
import sys
import threading

import pytest

from executor.calls import PATIENCE_S, fails
from vecsched import (
    Cluster,
    Conflict,
    Demand,
    Environment,
    Executor,
    InvalidInput,
    Queue,
    Rejected,
    Resources,
    Retry,
    Scheduler,
    VecschedError,
    Workload,
    current,
)

ONE = Demand.pods(1, gpu=1)


def box(gpus=1, **arguments):
    return Scheduler([Cluster("box", capacity={"gpu": gpus})], **arguments)


@pytest.fixture
def threads():
    with cf.ThreadPoolExecutor(8) as threads:
        yield threads


@pytest.fixture
def gate():
    return threading.Event()


@pytest.fixture
def pool(threads, gate):
    with Executor(box(), threads) as pool:
        yield pool
        gate.set()


def test_a_waiting_call_explains_itself_and_can_be_cancelled(pool, gate):
    first = pool.options(ONE).submit(gate.wait)
    second = pool.options(ONE).submit(pytest.fail)
    assert (second.explain().reason, first.explain()) == ("cluster_capacity", None)
    assert repr([first, second]) == "[<Future call-1: running>, <Future call-2: pending>]"
    assert second.cancel() and second.cancel()
    assert next(cf.as_completed([first, second], PATIENCE_S)) is second
    gate.set()
    assert first.result(PATIENCE_S) and not first.cancel()


def test_after_takes_futures_and_ids(pool, gate):
    first = pool.submit(gate.wait)
    later = [pool.options(after=after).submit(first.done) for after in (first, [first.action], iter([first]))]
    assert [future.explain().reason for future in later] == ["dependency"] * 3
    gate.set()
    assert all(future.result(PATIENCE_S) for future in later)


def test_a_failed_dependency_cancels_its_dependents(pool):
    child = pool.options(after=[pool.submit(fails, 1)]).submit(pytest.fail)
    grandchild = pool.options(after=[child]).submit(pytest.fail)
    assert not cf.wait([child, grandchild], PATIENCE_S).not_done
    with pytest.raises(cf.CancelledError, match="dependency_failed"):
        grandchild.result()


@pytest.mark.parametrize("on_infeasible", ["wait", "fail"])
def test_an_infeasible_call_fails(threads, gate, on_infeasible):
    with Executor(box(queues=[Queue("default", on_infeasible=on_infeasible)]), threads) as pool:
        busy = pool.options(ONE).submit(gate.wait, PATIENCE_S)
        view = pool.options(Demand.pods(1, gpu=2), after=[pool.submit(abs, 1)])
        for future in [view.submit(pytest.fail) for _ in range(3)]:
            with pytest.raises(VecschedError, match="can never start .infeasible"):
                future.result(PATIENCE_S)
        assert not busy.done()
        gate.set()


def test_a_call_that_external_usage_keeps_out_fails(threads):
    scheduler = box()
    scheduler.set_external_usage("box", Resources(gpu=1))
    with Executor(scheduler, threads) as pool:
        future = pool.options(ONE).submit(pytest.fail)
        assert "never start" in str(future.exception(PATIENCE_S))
        assert future.explain().reason == "cluster_capacity"


def test_a_call_waits_for_an_idle_warm_pool_to_be_released(threads):
    warm = Environment("warm", ONE, idle_ttl=0.3)
    with Executor(box(), threads) as pool:
        assert pool.options(environment=warm).submit(abs, -1).result(PATIENCE_S) == 1
        assert pool.options(ONE).submit(abs, -2).result(PATIENCE_S) == 2


def test_a_call_that_waits_too_long_times_out(pool, gate):
    pool.options(ONE).submit(gate.wait)
    error = pool.options(ONE, max_queued_time=0.01).submit(pytest.fail).exception(PATIENCE_S)
    assert isinstance(error, TimeoutError) and "max_queued_time" in str(error)


def test_a_call_that_never_saw_its_stop_keeps_its_result(threads, gate):
    now = [0]
    started = threading.Event()
    with Executor(box(clock=lambda: now[0]), threads) as pool:
        future = pool.options(max_runtime=10).submit(lambda: started.set() or gate.wait(PATIENCE_S))
        witness = pool.options(max_runtime=10).submit(lambda: current().stopping.wait(PATIENCE_S))
        assert started.wait(PATIENCE_S) and witness.explain() is None
        now[0] = 10
        assert isinstance(witness.exception(PATIENCE_S), TimeoutError)
        gate.set()
    assert future.result() is True


def test_each_cluster_uses_its_own_backend():
    scheduler = Scheduler([Cluster("east"), Cluster("west")])
    with (
        cf.ThreadPoolExecutor(1, "east") as east,
        cf.ThreadPoolExecutor(1, "west") as west,
        Executor(scheduler, {"east": east, "west": west}) as pool,
    ):
        for name in ("east", "west"):
            view = pool.options(Workload(demand=Demand()), clusters=[name])
            assert view.submit(threading.current_thread).result(PATIENCE_S).name.startswith(name)


def test_shutdown_cancels_only_pending_calls(pool, gate, threads):
    running, pending = (pool.options(ONE).submit(gate.wait) for _ in range(2))
    assert pending.explain()
    pool.shutdown(wait=False, cancel_futures=True)
    assert pending.cancelled() and running.running()
    with pytest.raises(RuntimeError, match="shut down"):
        pool.submit(abs, 1)
    gate.set()
    pool.shutdown()
    assert running.result(0) and threads.submit(abs, -1).result() == 1


def test_a_backend_that_was_shut_down_fails_the_call(pool, threads):
    threads.shutdown()
    assert isinstance(pool.options(retry=Retry(5, backoff="1h")).submit(abs, 1).exception(60), RuntimeError)


def test_a_scheduler_that_remembers_nothing_still_ends_every_future(threads):
    with Executor(box(remember=0), threads) as pool:
        first = pool.submit(abs, -1)
        assert first.result(PATIENCE_S) == 1
        assert isinstance(pool.options(after=first).submit(fails, 1).exception(PATIENCE_S), ValueError)


def test_an_error_in_the_loop_ends_every_future(threads, capsys):
    def clock():
        return 0 if threading.current_thread() is threading.main_thread() else 1 / 0

    with Executor(box(clock=clock), threads) as pool:
        assert isinstance(pool.submit(abs, 1).exception(PATIENCE_S), cf.BrokenExecutor)
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_asyncio_can_await_a_view(pool):
    async def main():
        return await asyncio.get_running_loop().run_in_executor(pool.options(ONE), abs, -1)

    assert asyncio.run(main()) == 1


def test_random_stops_from_many_threads_never_overshoot(threads):
    free, overshoots, futures = threading.Semaphore(3), [], []

    def work(seconds):
        if not free.acquire(blocking=False):
            overshoots.append(current())
            return
        current().stopping.wait(seconds)
        free.release()

    def user(seed):
        pick = random.Random(seed)
        for _ in range(150):
            view = pool.options(
                Demand.pods(pick.randint(1, 3), gpu=1),
                priority=pick.randrange(3),
                preemptible=True,
                max_runtime=pick.choice([None, 0.001]),
            )
            futures.append(view.submit(work, pick.random() / 300))
            pick.choice([cf.Future.done, type(futures[0]).cancel, type(futures[0]).explain])(
                pick.choice(futures[-8:])
            )
            cf.wait(futures[-1:], 0.001)

    scheduler = box(3, queues=[Queue("default", preempt=True)])
    with Executor(scheduler, threads) as pool, cf.ThreadPoolExecutor(3) as users:
        list(users.map(user, range(3)))
    assert not overshoots and not cf.wait(futures, 0).not_done
    assert all(f.cancelled() or isinstance(f.exception(), TimeoutError | None) for f in futures)
    scheduler.validate()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda pool, _: pool.options(gpu=1), InvalidInput, "Resources go in the demand"),
        (lambda pool, _: pool.options(priorty=1), InvalidInput, 'Did you mean "priority"'),
        (lambda pool, _: pool.options(hold=True), InvalidInput, "nothing can release"),
        (lambda pool, _: pool.options(finalize=True), InvalidInput, "no finalizers"),
        (lambda pool, _: pool.options(after=[cf.Future()]), InvalidInput, "did not return"),
        (lambda pool, _: pool.options(queue="nope").submit(abs, 1), Rejected, "nope"),
        (lambda pool, _: pool.submit(3), InvalidInput, "takes a function"),
        (lambda *_: current(), Conflict, "outside a call"),
        (lambda _, threads: Executor(threads, box()), InvalidInput, "first argument"),
        (lambda *_: Executor(box(), 4), InvalidInput, "backend is 4"),
        (lambda *_: Executor(box(), {}), InvalidInput, 'no entry for cluster "box"'),
        (lambda _, threads: Executor(box(), {"bax": threads}), InvalidInput, 'Did you mean "box"'),
    ],
)
def test_a_mistake_is_named(pool, threads, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(pool, threads)


def test_a_scheduler_serves_one_executor_at_a_time(threads):
    scheduler = box()
    for action in ("call-1", "call-2"):
        with Executor(scheduler, threads) as pool:
            assert pool.submit(abs, 1).action == action
            with pytest.raises(Conflict, match="another Executor"):
                Executor(scheduler, threads)
    scheduler.submit("mine")
    with pytest.raises(Conflict, match="unfinished actions"):
        Executor(scheduler, threads)


PROGRAM = """
import signal, sys
from concurrent.futures import ThreadPoolExecutor
import vecsched
assert "vecsched.executor" not in sys.modules
from vecsched import Cluster, Demand, Executor, Scheduler, current

def work():
    print("started", flush=True)
    print("stopped", current().stopping.wait(60), flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
pool = Executor(Scheduler([Cluster("box", capacity={"gpu": 1})]), ThreadPoolExecutor(4))
view = pool.options(Demand.pods(1, gpu=1))
assert "distributed" not in sys.modules
"""


@pytest.mark.parametrize(
    "ending",
    [
        "with pool: [view.submit(work), view.submit(work)][1].result()",
        "list(view.map(lambda _: work(), 'ab'))",
    ],
)
def test_ctrl_c_stops_running_calls_and_starts_no_more(ending):
    command = [sys.executable, "-c", PROGRAM + ending]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program:
        assert program.stdout.readline() == "started\n"
        program.send_signal(signal.SIGINT)
        assert program.stdout.read() == "stopped True\n"
        assert "KeyboardInterrupt" in program.stderr.read()


def test_a_program_that_never_shuts_down_still_runs_its_calls():
    command = [sys.executable, "-c", PROGRAM + "for n in range(50): view.submit(print, n)"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.stdout.split(), done.stderr) == ([str(n) for n in range(50)], "")
