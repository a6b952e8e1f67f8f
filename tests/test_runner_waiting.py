"""`admitted`, `wait`, `join` and `on_end`, on both runners, with and without a store."""

import asyncio
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from test_runner import GPU, PATIENCE_S, scheduler
from vecsched import AsyncRunner, Conflict, Demand, InvalidInput, Queue, Retry, Runner, UnknownAction


@pytest.fixture(params=["memory", "store"])
def options(request, tmp_path):
    return {"backstop": "1h", "store": tmp_path / "jobs.db" if request.param == "store" else None}


def until(condition):
    give_up_at = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < give_up_at
        time.sleep(0.001)


def run(main):
    asyncio.run(asyncio.wait_for(main(), PATIENCE_S))


def states(s):
    return [status.state for status in s.actions()]


def use(runner, **options):
    with runner.admitted(GPU, **options):
        return runner.usage(cluster="east").resources.gpus


def test_blocks_take_turns(options):
    s = scheduler(2)
    with Runner(s, **options) as runner, ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: use(runner), range(40))) <= {1, 2}
    assert states(s) == ["succeeded"] * 40


@pytest.mark.parametrize(
    ("error", "state", "reason"),
    [(OSError("x"), "failed", "OSError('x')"), (KeyboardInterrupt(), "cancelled", None)],
)
def test_a_block_ends_its_action_as_it_ends(options, error, state, reason):
    with Runner(scheduler(), **options) as runner:
        with pytest.raises(type(error)), runner.admitted(GPU) as placement:
            assert runner.status(placement.action).state == "running"
            raise error
        status = runner.wait(placement.action)
    assert (status.state, status.reason) == (state, reason)


def test_a_block_that_gets_no_turn_says_why(options):
    s = scheduler(0)
    with ThreadPoolExecutor(1) as threads, Runner(s, **options) as runner:
        with pytest.raises(InvalidInput, match="runs once"):
            use(runner, retry=Retry(1))
        with pytest.raises(TimeoutError, match="max_queued_time"):
            use(runner, max_queued_time=0.01)
        waiting = threads.submit(use, runner, run="sweep")
        until(lambda: runner.cancel_run("sweep"))
        assert isinstance(waiting.exception(PATIENCE_S), Conflict)
        waiting = threads.submit(use, runner)
        until(lambda: runner.stats().pending)
    assert "closed before" in str(waiting.exception())
    assert states(s) == ["timed_out", "cancelled", "cancelled"]


def test_ctrl_c_while_waiting_cancels_the_action(options):
    def interrupt():
        until(lambda: runner.stats().pending)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Runner(scheduler(0), **options) as runner, ThreadPoolExecutor(1) as threads:
            with pytest.raises(KeyboardInterrupt):
                threads.submit(interrupt)
                use(runner)
            assert states(runner) == ["cancelled"]
    finally:
        signal.signal(signal.SIGINT, before)


def test_an_evicted_thread_is_told_by_stop_and_stays_charged_until_it_leaves(options):
    stopping, s = threading.Event(), scheduler(1, queues=[Queue("default", preempt=True)])
    with Runner(s, stop=lambda _: stopping.set(), **options) as runner, ThreadPoolExecutor(1) as threads:
        with pytest.raises(InterruptedError), runner.admitted(GPU, preemptible=True):
            urgent = threads.submit(use, runner, priority=1)
            assert stopping.wait(PATIENCE_S)
            assert states(runner) == ["stopping", "pending"]
            raise InterruptedError
        assert urgent.result(PATIENCE_S) == 1
    assert states(s) == ["failed", "succeeded"]


def test_a_block_may_outlive_the_runner(options):
    s = scheduler()
    with Runner(s, **options) as runner, runner.admitted(GPU):
        runner.close()
        assert states(s) == ["running"]
    assert states(s) == ["succeeded"]


@pytest.mark.parametrize("remember", [0, None])
def test_on_end_gets_every_final_state_once(options, remember):
    def dispatch(placement):
        if placement.data:
            runner.finish_many([placement.action], placement.data)

    ends = []
    s = scheduler(queues=[Queue("default", on_infeasible="fail")], remember=remember)
    runner = Runner(
        s,
        dispatch=dispatch,
        stop=lambda stop: runner.finish(stop.action, "stopped"),
        on_end=ends.append,
        **options,
    )
    runner.submit("early")
    runner.cancel("early")
    with runner:
        runner.submit("good", data="succeeded")
        runner.submit_many(["bad", "next"], data="failed", retry=Retry(2), after=[None, ["bad"]])
        runner.submit("slow", max_runtime=0.01)
        runner.submit("huge", Demand.pods(1, gpu=1000))
        runner.submit("held", hold=True, run="r")
        runner.cancel_run("r")
        runner.join(PATIENCE_S)
        assert sorted(f"{end.action} {end.state}" for end in ends) == [
            "bad failed",
            "early cancelled",
            "good succeeded",
            "held cancelled",
            "huge failed",
            "next cancelled",
            "slow timed_out",
        ]
    assert (len(ends), len(s.actions())) == (7, 0 if remember == 0 else 7)
    s.validate()


def test_join_covers_what_on_end_submits_and_outlives_its_errors(options):
    def on_end(status):
        if status.data < 5:
            runner.submit(f"step-{status.data + 1}", data=status.data + 1)
        runner.join()

    errors = []
    runner = Runner(
        scheduler(),
        dispatch=lambda p: runner.finish(p.action),
        on_end=on_end,
        on_error=lambda error, _: errors.append(type(error)),
        **options,
    )
    with runner:
        runner.submit("step-0", data=0)
        runner.join(PATIENCE_S)
        assert (states(runner), errors) == (["succeeded"] * 6, [Conflict] * 6)


def test_waiting_ends_at_the_end_the_time_out_or_the_close(options):
    runner = Runner(scheduler(remember=0), **options)
    runner.submit_many(["a", "b"], hold=True)
    with pytest.raises(Conflict, match="not started"):
        runner.join()
    with ThreadPoolExecutor(2) as threads, runner:
        with pytest.raises(TimeoutError, match='"a" has not ended'):
            runner.wait("a", 0)
        with pytest.raises(TimeoutError):
            runner.join(0.01)
        with pytest.raises(UnknownAction):
            runner.wait("c")
        a, b = (threads.submit(runner.wait, id) for id in "ab")
        until(lambda: len(runner._driver.waiters._futures) == 2)
        runner.cancel("a")
        assert a.result(PATIENCE_S).state == "cancelled"
    assert isinstance(b.exception(), Conflict)


def test_tasks_take_turns_and_are_waited_for(options):
    async def main():
        async def work():
            async with runner.admitted(GPU):
                assert (await runner.usage(cluster="east")).resources.gpus <= 2

        async def on_end(status):
            ends.append(status.state)

        ends = []
        async with AsyncRunner(scheduler(2, remember=0), on_end=on_end, **options) as runner:
            await asyncio.gather(*(work() for _ in range(20)))
            await runner.join()
            assert ends == ["succeeded"] * 20
            await runner.submit("a", hold=True)
            with pytest.raises(TimeoutError):
                await runner.wait("a", 0.01)
            status, _ = await asyncio.gather(runner.wait("a"), runner.cancel("a"))
            assert status.state == "cancelled"

    run(main)


def test_a_task_cancelled_at_any_step_leaves_nothing_charged(options):
    async def main():
        async def work():
            async with runner.admitted(GPU):
                await asyncio.Event().wait()

        async with AsyncRunner(scheduler(1), **options) as runner:
            for steps in range(1, 30):
                tasks = [asyncio.create_task(work()) for _ in range(2)]
                for _ in range(steps):
                    await asyncio.sleep(0)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                assert all(task.cancelled() for task in tasks)
                await runner.join()
            assert {status.state for status in await runner.actions()} == {"cancelled"}
            await runner.validate()

    run(main)


def test_a_stop_cancels_an_async_block(options):
    async def main():
        async def urgent():
            async with runner.admitted(GPU, priority=1):
                pass

        async with AsyncRunner(s, **options) as runner:
            with pytest.raises(TimeoutError, match="max_runtime"):
                async with runner.admitted(GPU, max_runtime=0.01):
                    await asyncio.Event().wait()
            with pytest.raises(Conflict, match="cancel"):
                async with runner.admitted(GPU) as placement:
                    await runner.cancel(placement.action)
                    await asyncio.Event().wait()
            with pytest.raises(Conflict, match="preemption"):
                async with runner.admitted(GPU, preemptible=True):
                    task = asyncio.create_task(urgent())
                    await asyncio.Event().wait()
            await task
            assert asyncio.current_task().cancelling() == 0

    s = scheduler(1, queues=[Queue("default", preempt=True)])
    run(main)
    assert states(s) == ["timed_out", "cancelled", "failed", "succeeded"]
