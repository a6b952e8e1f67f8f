"""`AsyncRunner`: what differs from `Runner`, with which it shares its rules."""

import asyncio
import functools

import pytest

from vecsched import AsyncRunner, Cluster, Conflict, Demand, InvalidInput, Runner, Scheduler, UnknownAction

GPU = Demand.pods(1, gpu=1)


def in_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 20))

    return run


def runner_of(**options):
    return AsyncRunner(Scheduler([Cluster("east", capacity={"gpu": 8})]), backstop="1h", **options)


@in_a_loop
async def test_handlers_call_the_runner_and_no_more_than_the_pool_run_at_once():
    order, running, most = [], set(), 0

    async def dispatch(placement):
        nonlocal most
        order.append(placement.action)
        running.add(placement.action)
        most = max(most, len(running))
        await runner.started(placement.action)
        await runner.finish(placement.action)
        running.remove(placement.action)

    ids = [f"a{n}" for n in range(500)]
    async with runner_of(dispatch=dispatch, pool=3, max_pending=2) as runner:
        assert (await runner.submit_many(ids, GPU)).all()
        # Nothing else here yields, so the calls must.
        while (await runner.stats()).counters["succeeded"] < 500:
            pass
        with pytest.raises(UnknownAction):
            await runner.status("other")
    assert (order, most) == (ids, 3)


@in_a_loop
async def test_a_release_wakes_the_loop():
    placed = asyncio.Queue()
    async with runner_of(dispatch=placed.put) as runner:
        await runner.submit_many(["a", "b"], GPU, after=[None, ["a"]])
        assert await runner.hold("b")
        await runner.finish((await placed.get()).action)
        assert (await runner.explain("b")).reason == "held"
        assert await runner.release("b")
        assert (await placed.get()).action == "b"


@in_a_loop
async def test_a_timer_brings_a_stop_and_then_a_finalizer():
    leases = asyncio.Queue()

    async def stop(stop):
        await runner.finish(stop.action, "stopped")

    async with runner_of(dispatch=lambda _: None, stop=stop, finalize=leases.put) as runner:
        await runner.submit("a", GPU, max_runtime=0.01, finalize=True)
        assert (await leases.get()).action == "a"
        assert await runner.finalized("a")
        assert (await runner.status("a")).state == "timed_out"


@in_a_loop
async def test_nothing_is_dispatched_until_on_tick_returns_and_changes_meanwhile_are_not_missed():
    entered, committed, placed = asyncio.Event(), asyncio.Event(), asyncio.Queue()

    async def on_tick(ended, released):
        if (await runner.stats()).in_flight:
            entered.set()
            await committed.wait()

    async with runner_of(dispatch=placed.put, on_tick=on_tick) as runner:
        await runner.submit("a")
        await entered.wait()
        await runner.submit("b")
        assert placed.empty()
        committed.set()
        assert [(await placed.get()).action for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize("kind", [OSError, asyncio.CancelledError])
@in_a_loop
async def test_a_handler_that_raises_is_reported_and_on_error_may_finish_it(kind):
    async def dispatch(placement):
        raise kind

    async def on_error(error, placement):
        await runner.finish(placement.action, "failed", reason=type(error).__name__)

    async with runner_of(dispatch=dispatch, on_error=on_error, pool=1) as runner:
        await runner.submit_many(["a", "b"])
    assert [status.reason for status in await runner.actions()] == [kind.__name__] * 2
    with pytest.raises(Conflict, match="closed"):
        await runner.submit("late")


@in_a_loop
async def test_a_cancelled_close_rolls_back_what_no_handler_saw_and_names_the_rest(caplog):
    errors, tasks = [], asyncio.all_tasks()
    runner = runner_of(
        dispatch=lambda _: asyncio.Event().wait(), on_error=lambda _, p: errors.append(p.action), pool=1
    )
    await runner.start()
    await runner.submit_many(["a", "b", "c"])
    await runner.cancel("a")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await runner.close()
    assert [status.state for status in await runner.actions()] == ["stopping", "pending", "pending"]
    assert errors == ["a"]
    assert "event='not_delivered' handler='stop' action='a'" in caplog.text
    assert asyncio.all_tasks() == tasks


@in_a_loop
async def test_a_task_that_a_handler_returns_does_not_hold_the_pool():
    release, work = asyncio.Event(), []

    def dispatch(placement):
        work.append(asyncio.create_task(release.wait()))
        return work[-1]

    async with runner_of(dispatch=dispatch, pool=1) as runner:
        await runner.submit_many(["a", "b"])
    release.set()
    assert await asyncio.gather(*work) == [True, True]


@in_a_loop
async def test_a_call_from_another_loop_is_refused():
    async with runner_of(dispatch=print) as runner:
        with pytest.raises(Conflict, match="another event loop"):
            await asyncio.to_thread(asyncio.run, runner.submit("a"))


def test_a_runner_refuses_a_coroutine_handler():
    with pytest.raises(InvalidInput, match="Use AsyncRunner"):
        Runner(Scheduler(), dispatch=asyncio.sleep)
