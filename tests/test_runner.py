"""`Runner`, with real threads. The backstop is an hour unless it is under test, so it hides nothing."""

import inspect
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from vecsched import (
    AsyncRunner,
    Cluster,
    Conflict,
    Demand,
    Environment,
    InvalidInput,
    Queue,
    Rejected,
    Runner,
    Scheduler,
    UnknownAction,
)

GPU = Demand.pods(1, gpu=1)
PATIENCE_S = 20


def scheduler(gpus=100, **options):
    return Scheduler([Cluster("east", capacity={"gpu": gpus})], **options)


class Handlers:
    """Records each call, and holds dispatches while `gate` is clear."""

    def __init__(self):
        self.calls = SimpleQueue()
        self.gate = threading.Event()
        self.gate.set()

    def runner(self, s=None, **options):
        defaults = {
            "dispatch": self.dispatch,
            "stop": lambda stop: self.calls.put(f"stop {stop.action}"),
            "finalize": lambda lease: self.calls.put(f"finalize {lease.action}"),
            "on_error": lambda error, about: self.calls.put(f"error {about and about.action}: {error}"),
            "backstop": "1h",
        }
        return Runner(s or scheduler(), **defaults | options)

    def dispatch(self, placement):
        self.calls.put(f"dispatch {placement.action}")
        assert self.gate.wait(PATIENCE_S)

    def next(self, count=1):
        return [self.calls.get(timeout=PATIENCE_S) for _ in range(count)]

    def rest(self):
        return self.next(self.calls.qsize())


@pytest.fixture
def seen():
    return Handlers()


@pytest.mark.parametrize("kind", [Runner, AsyncRunner])
def test_a_runner_has_every_call_of_the_scheduler_but_tick(kind):
    public = {name for name in dir(Scheduler) if not name.startswith("_")}
    assert public - set(dir(kind)) == {"tick"}
    assert inspect.signature(kind.set_health) == inspect.signature(Scheduler.set_health)


def test_a_release_a_priority_and_a_start_time_each_wake_the_loop(seen):
    with seen.runner(scheduler(3)) as runner:
        runner.submit("held", GPU, hold=True)
        runner.submit("later", GPU, not_before=time.time() + 0.2)
        assert seen.next() == ["dispatch later"]
        assert runner.release("held")
        assert seen.next() == ["dispatch held"]
        runner.submit_many(["wide", "urgent", "last"], [Demand.pods(1, gpu=3), GPU, GPU])
        assert runner.update("urgent", priority=1)
        assert seen.next() == ["dispatch urgent"]
        runner.finish("urgent")
        assert runner.hold("wide")
        assert seen.next() == ["dispatch last"]


def test_a_failed_dependency_reaches_on_tick(seen):
    with seen.runner(on_tick=lambda ended, _: [seen.calls.put(each.reason) for each in ended]) as runner:
        runner.submit_many(["a", "b"], GPU, after=[None, ["a"]])
        assert seen.next() == ["dispatch a"]
        runner.finish("a", "failed")
        assert seen.next() == ["dependency_failed"]


def test_on_tick_gets_the_replicas_that_were_given_up_if_it_asks_for_them(seen):
    elastic = Environment("elastic", GPU, replicas=(1, 2), idle_ttl=0, shrink=True)

    def on_tick(ended, released, shrunk):
        for each in shrunk:
            seen.calls.put(f"shrunk {each.replica}")

    with seen.runner(on_tick=on_tick, pool=1) as runner:
        runner.submit_many(["a", "b"], None, environment=elastic)
        assert seen.next(2) == ["dispatch a", "dispatch b"]
        runner.finish("b")
        assert seen.next() == ["shrunk 1"]


def test_importing_vecsched_leaves_asyncio_alone():
    code = "import sys, vecsched; print('asyncio' in sys.modules, hasattr(vecsched, 'Walker'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"


def test_calls_give_the_schedulers_results_and_errors(seen):
    with seen.runner(scheduler(1)) as runner:
        assert [runner.submit(id, GPU) for id in "aab"] == [True, False, True]
        assert runner.explain("b").reason == "cluster_capacity"
        with pytest.raises(Rejected, match="nowhere"):
            runner.submit("c", queue="nowhere")
        with pytest.raises(UnknownAction):
            runner.status("c")
        before = runner.queues
        runner.set_queue(Queue("more"))
        assert (list(before), list(runner.queues)) == (["default"], ["default", "more"])
        assert seen.next() == ["dispatch a"]
        runner.finish("a")
        assert seen.next() == ["dispatch b"]


def test_questions_cause_no_tick(seen):
    with seen.runner() as runner:
        runner.submit("a")
        assert len({runner.stats().counters["ticks"] for _ in range(20)}) == 1


def test_a_timer_wakes_the_runner_on_the_schedulers_own_clock(seen):
    with seen.runner(scheduler(clock=lambda: time.monotonic() + 1e10)) as runner:
        runner.submit("a", max_runtime=0.02)
        assert seen.next(2) == ["dispatch a", "stop a"]


def test_the_backstop_notices_a_clock_that_jumps(seen):
    now, ends = 0, SimpleQueue()
    s = scheduler(0, clock=lambda: now)
    with seen.runner(s, backstop=0.005, on_tick=lambda ended, _: [ends.put(end) for end in ended]) as runner:
        runner.submit("a", GPU, deadline="1h")
        assert runner.status("a").state == "pending"
        now = 3600
        assert ends.get(timeout=PATIENCE_S).state == "timed_out"


@pytest.mark.parametrize("max_pending", [0, 1, 4])
def test_a_full_pool_rolls_back_rests_and_keeps_the_order(seen, max_pending):
    ids = [f"a{n}" for n in range(30)]
    seen.gate.clear()
    with seen.runner(pool=1, max_pending=max_pending) as runner:
        runner.submit_many(ids[:20], GPU)
        ticks = runner.stats().counters["ticks"]
        for id in ids[20:]:
            runner.submit(id, GPU)
        stats = runner.stats()
        assert (stats.in_flight, stats.counters["ticks"]) == (1 + max_pending, ticks)
        seen.gate.set()
        assert seen.next(30) == [f"dispatch {id}" for id in ids]
        assert {status.attempt for status in runner.actions()} == {1}
        runner.validate()


def test_stops_and_finalizers_pass_a_full_pool_and_go_first(seen):
    def dispatch(placement):
        if placement.action == "held":
            seen.gate.clear()
        seen.dispatch(placement)

    with seen.runner(dispatch=dispatch, pool=1, max_pending=1) as runner:
        runner.submit_many(["old", "done"], finalize=True)
        seen.next(2)
        runner.submit("held")
        assert seen.next() == ["dispatch held"]
        runner.submit_many(["x", "y"])
        runner.finish("done")
        runner.cancel("old")
        runner.validate()
        seen.gate.set()
        assert seen.next(4) == ["stop old", "finalize done", "dispatch x", "dispatch y"]


def test_a_stop_waits_for_its_dispatch_to_return(seen):
    with seen.runner(dispatch=lambda p: p.action == "a" and seen.dispatch(p), pool=2) as runner:
        seen.gate.clear()
        runner.submit_many(["a", "b"])
        assert seen.next() == ["dispatch a"]
        runner.cancel("a")
        runner.cancel("b")
        assert seen.next() == ["stop b"]
        seen.gate.set()
        assert seen.next() == ["stop a"]


def test_a_placement_ended_or_undone_while_it_waits_is_not_dispatched_for_it(seen):
    seen.gate.clear()
    with seen.runner(pool=1) as runner:
        runner.submit_many(["first", "ended", "undone", "lost"])
        runner.cancel("ended")
        runner.finish("ended")
        runner.rollback("undone")
        runner.finish("lost", "lost")
        runner.validate()
        seen.gate.set()
    assert sorted(seen.rest()) == ["dispatch first", "dispatch lost", "dispatch undone"]


@pytest.mark.parametrize("error", [OSError, SystemExit])
def test_a_handler_that_raises_is_reported_and_stays_charged(seen, caplog, error):
    def dispatch(placement):
        raise error("no route")

    with seen.runner(dispatch=dispatch, pool=1) as runner:
        runner.submit_many(["a", "b"], GPU)
        assert seen.next(2) == ["error a: no route", "error b: no route"]
        assert runner.usage(cluster="east").resources.gpus == 2
    assert "handler_failed" in caplog.text
    assert "no route" in caplog.text


def test_an_on_error_that_raises_is_logged(seen, caplog):
    with seen.runner(dispatch=lambda _: 1 / 0, on_error=lambda *_: {}["oops"], pool=1) as runner:
        runner.submit_many(["a", "b"])
    assert caplog.text.count("event='on_error_failed'") == 2


def test_a_missing_handler_or_a_hidden_coroutine_is_reported(seen):
    async def dispatch(placement):
        pass

    with seen.runner(dispatch=lambda p: dispatch(p), stop=None) as runner:
        runner.submit("a")
        runner.cancel("a")
        first, second = seen.next(2)
    assert first.endswith("Use AsyncRunner.")
    assert second.endswith("Give the runner stop=FUNCTION.")


def test_on_tick_can_store_exactly_what_is_about_to_be_dispatched(seen):
    store, copies = {}, SimpleQueue()

    def dispatch(placement):
        copies.put((placement.action, list(store.copy().values())))

    def on_tick(ended, released):
        store.update({record["key"]: record for record in runner.changes()})

    runner = seen.runner(dispatch=dispatch, on_tick=on_tick, pool=1, max_pending=0)
    with runner:
        runner.submit_many(["a", "b", "c"])
        for dispatched in ("a", "ab", "abc"):
            action, records = copies.get(timeout=PATIENCE_S)
            restored = Scheduler()
            restored.restore(records)
            assert action == dispatched[-1]
            assert [status.action for status in restored.actions(state="assigned")] == list(dispatched)


def test_a_failed_on_tick_dispatches_nothing_and_is_told_again_what_ended(seen):
    disk_full, told = True, []

    def on_tick(ended, released):
        if disk_full:
            raise OSError("disk full")
        told.extend(end.action for end in ended)

    s = scheduler(1, queues=[Queue("default", on_infeasible="fail")])
    s.submit_many(["huge", "a"], [Demand.pods(1, gpu=2), GPU])
    with seen.runner(s, on_tick=on_tick) as runner:
        assert seen.next() == ["error None: disk full"]
        runner.submit("b", GPU)
        assert (runner.status("a").state, seen.rest()) == ("pending", [])
        disk_full = False
    assert (told, seen.rest()) == (["huge"], ["dispatch a"])


def test_a_failing_clock_is_reported_and_outlived(seen):
    now = "noon"
    with seen.runner(scheduler(clock=lambda: now)) as runner:
        assert "the clock returned" in seen.next()[0]
        now = 0
        runner.submit("a")
    assert seen.rest() == ["dispatch a"]


def test_closing_delivers_what_was_placed_and_leaves_the_rest_pending(seen):
    s, threads, stored = scheduler(), threading.active_count(), []

    def dispatch(placement):
        runner.close()
        runner.finish(placement.action)

    def on_tick(ended, released):
        stored[:] = [status.state for status in runner.actions()]

    runner = seen.runner(s, dispatch=dispatch, on_tick=on_tick, pool=1, max_pending=2)
    runner.submit_many(list("abcde"))
    runner.start()
    runner.close()
    assert stored == ["succeeded"] * 3 + ["pending"] * 2
    assert (threading.active_count(), seen.rest()) == (threads, [])
    assert runner.stats().pending == 2
    with pytest.raises(Conflict, match="closed"):
        runner.submit("late")
    with pytest.raises(Conflict, match="only once"):
        runner.start()
    with seen.runner(s, pool=1):
        assert seen.next(2) == ["dispatch d", "dispatch e"]


def test_a_call_that_races_with_close_is_either_kept_or_refused(seen):
    def submit_until_closed(prefix):
        for n in range(10**9):
            try:
                runner.submit(f"{prefix}{n}")
            except Conflict:
                return n

    with ThreadPoolExecutor(4) as threads:
        with seen.runner() as runner:
            counts = threads.map(submit_until_closed, "abcd", timeout=PATIENCE_S)
            seen.next(50)
        assert sum(counts) == len(runner.actions())
    assert 50 + len(seen.rest()) == runner.stats().in_flight


@pytest.mark.parametrize(
    "options",
    [
        {"pool": 0},
        {"max_pending": -1},
        {"backstop": 0},
        {"dispatch": 3},
        {"on_end": 3},
        {"store": 3},
        {"stop": 3},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(seen, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        seen.runner(**options)


def test_eight_threads_pass_200_000_actions_through_a_sometimes_slow_handler():
    threads, each, window = 8, 25_000, 100
    inboxes = [SimpleQueue() for _ in range(threads)]
    errors = []

    def dispatch(placement):
        thread, n = placement.data
        if n % 1000 == 0:
            time.sleep(0.01)
        inboxes[thread].put(placement)

    def client(thread):
        dispatched = []
        for n in range(each + window):
            if n < each:
                assert runner.submit(f"{thread}-{n}", GPU, data=(thread, n))
            if n >= window:
                placement = inboxes[thread].get(timeout=PATIENCE_S)
                dispatched.append(placement.data[1])
                assert runner.finish(placement.action, attempt=1)
        return dispatched

    s = scheduler(600)
    runner = Runner(
        s, dispatch=dispatch, max_pending=128, backstop="1h", on_error=lambda *e: errors.append(e)
    )
    with runner, ThreadPoolExecutor(threads) as clients:
        for dispatched in clients.map(client, range(threads)):
            assert sorted(dispatched) == list(range(each))
    assert errors == []
    assert all(inbox.empty() for inbox in inboxes)
    stats = s.stats()
    assert (stats.pending, stats.in_flight, stats.counters["succeeded"]) == (0, 0, 200_000)
    assert s.usage(cluster="east").resources.gpus == s.usage(queue="default").resources.gpus == 0
    s.validate()
