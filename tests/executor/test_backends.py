"""The executor on real thread pools, process pools and a Dask cluster."""

import concurrent.futures as cf
import multiprocessing
import threading
from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

from executor import calls
from executor.calls import GPUS, PATIENCE_S, until
from vecsched import Cluster, Demand, Executor, InvalidInput, Queue, Retry, Scheduler

ONE = Demand.pods(1, gpu=1)
# There are more workers than GPUs, so only the scheduler keeps calls from running.
WORKERS = 4


class OtherExecutor(cf.Executor):
    """An executor of a class that vecsched does not know."""

    _max_workers = WORKERS

    def __init__(self, pool):
        self.submit = pool.submit


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["threads", "processes", "dask", "other"])
def backend(request):
    if request.param == "dask":
        client = request.getfixturevalue("client")
        client.wait_for_workers(2)
        yield client
    elif request.param == "other":
        with cf.ThreadPoolExecutor(WORKERS) as pool:
            yield OtherExecutor(pool)
    elif request.param == "threads":
        with cf.ThreadPoolExecutor(WORKERS) as pool:
            yield pool
    else:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["vecsched.executor"])
        with cf.ProcessPoolExecutor(WORKERS, context) as pool:
            yield pool


out_of_process = pytest.mark.parametrize("backend", ["processes", "dask"], indirect=True)


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def pool(backend, clock, tmp_path):
    scheduler = Scheduler(
        [Cluster("box", capacity={"gpu": GPUS})], [Queue("default", preempt=True)], clock=clock
    )
    with Executor(scheduler, backend) as pool:
        yield pool
        (tmp_path / "go").touch()
        pool.shutdown(cancel_futures=True)
    scheduler.validate()
    assert scheduler.stats().in_flight == scheduler.stats().pending == 0
    assert not (tmp_path / "overshoot").exists()


def results(futures):
    assert not cf.wait(futures, PATIENCE_S).not_done
    return [future.result() for future in futures]


@contextmanager
def two_calls_being_stopped(pool, folder, **options):
    """Fill the GPUs. The block stops both calls, and what it adds to `later` must wait until they return."""
    first = [pool.options(ONE, **options).submit(calls.slow_to_stop, folder, name) for name in "ab"]
    until(lambda: (folder / "a.started.1").exists() and (folder / "b.started.1").exists())
    later = []
    yield first, later
    until(lambda: (folder / "a.stopping").exists() and (folder / "b.stopping").exists())
    # A call that needs no GPU has been through the backend, so these would have been too.
    assert results([pool.options(priority=100).submit(abs, -1)]) == [1]
    assert all(future.explain() for future in later)
    assert not cf.wait(first, 0).done
    (folder / "go").touch()
    assert results(later) == ["x", "y"]


def test_calls_never_exceed_the_capacity(pool, tmp_path):
    names = [str(index) for index in range(20)]
    assert list(pool.options(ONE).map(calls.quick, [tmp_path] * 20, names, timeout=PATIENCE_S)) == names


def test_a_cancelled_call_stays_charged_until_it_returns(pool, tmp_path):
    with two_calls_being_stopped(pool, tmp_path) as (first, later):
        later += [pool.options(ONE).submit(calls.quick, tmp_path, name) for name in "xy"]
        assert all(future.running() and future.cancel() and future.cancelled() for future in first)
    assert not cf.wait(first, PATIENCE_S).not_done


def test_a_call_past_its_time_limit_stays_charged_until_it_returns(pool, clock, tmp_path):
    with two_calls_being_stopped(pool, tmp_path, max_runtime="1h") as (first, later):
        later += [pool.options(ONE).submit(calls.quick, tmp_path, name) for name in "xy"]
        clock.now = 3600
    for future in first:
        assert isinstance(future.exception(PATIENCE_S), TimeoutError)
        assert "max_runtime" in str(future.exception())


def test_an_evicted_call_stays_charged_until_it_returns_and_runs_again(pool, tmp_path):
    with two_calls_being_stopped(pool, tmp_path, preemptible=True) as (first, later):
        later += [pool.options(ONE, priority=1).submit(calls.quick, tmp_path, name) for name in "xy"]
    assert results(first) == [2, 2]


def test_a_call_that_raises_is_retried_by_its_retry(pool):
    view = pool.options(ONE, retry=Retry(2))
    assert view.submit(calls.fails, 2).result(PATIENCE_S) == 3
    with pytest.raises(ValueError, match="attempt 3"):
        view.submit(calls.fails, times=3).result(PATIENCE_S)


def test_the_pods_of_gangs_run_together(pool, tmp_path):
    # These ask for no GPU, so all are admitted at once, and the backend has too few workers for all.
    gangs = [pool.options(Demand.pods(2)).submit(calls.meets, tmp_path, name) for name in "abcde"]
    assert results(gangs) == [[("box", 0), ("box", 1)]] * 5


def test_a_pod_that_fails_stops_its_gang(pool):
    with pytest.raises(ValueError, match="pod 1"):
        pool.options(Demand.pods(2, gpu=1)).submit(calls.second_pod_fails).result(PATIENCE_S)


def test_a_gang_wider_than_the_backend_fails(pool):
    with pytest.raises(InvalidInput, match="5 pods, but the backend of cluster .box. runs only 4"):
        pool.options(Demand.pods(WORKERS + 1), retry=Retry(3)).submit(abs, 1).result(PATIENCE_S)


@out_of_process
def test_what_cannot_be_pickled_fails_only_its_own_call(pool):
    view = pool.options(ONE)
    futures = [
        view.submit(str, threading.Lock()),
        view.submit(threading.Lock),
        view.submit(calls.raises_what_cannot_be_unpickled),
    ]
    for future in futures:
        error = future.exception(PATIENCE_S)
        assert isinstance(error, Exception) and not isinstance(error, cf.BrokenExecutor)
    assert view.submit(calls.fails, 0).result(PATIENCE_S) == 1


@out_of_process
def test_a_killed_worker_loses_its_call_which_runs_again(pool, tmp_path):
    view = pool.options(ONE)
    bystander = view.submit(calls.gated, tmp_path, "bystander")
    until((tmp_path / "bystander.started.1").exists)
    victim = view.submit(calls.dies, tmp_path, "victim")
    later = [view.submit(calls.quick, tmp_path, name) for name in "xy"]
    assert results([victim, *later]) == [2, "x", "y"]
    # The backend did not run the first attempt a second time by itself.
    assert (tmp_path / "victim.runs").read_text() == "12"
    (tmp_path / "go").touch()
    assert results([bystander]) == ["bystander"]


@pytest.mark.parametrize("backend", ["processes"], indirect=True)
def test_a_call_that_always_kills_its_worker_fails_in_the_end(pool, tmp_path):
    future = pool.options(ONE).submit(calls.dies, tmp_path, "victim", times=99)
    assert isinstance(future.exception(PATIENCE_S), cf.BrokenExecutor)
    assert pool.submit(abs, -1).result(PATIENCE_S) == 1


def test_dask_futures_may_be_arguments(client):
    with Executor(Scheduler([Cluster("box")]), client) as pool:
        assert pool.submit(len, client.scatter("abc")).result(PATIENCE_S) == 3


def test_closing_the_dask_client_ends_every_future(client, tmp_path):
    with (
        Client(client.scheduler.address, set_as_default=False) as second,
        Executor(Scheduler([Cluster("box", capacity={"gpu": 1})]), second) as pool,
    ):
        futures = [pool.options(ONE).submit(calls.gated, tmp_path, name) for name in "ab"]
        until((tmp_path / "a.started.1").exists)
        second.close()
        errors = [future.exception(PATIENCE_S) for future in futures]
        (tmp_path / "go").touch()
    assert all(isinstance(error, cf.BrokenExecutor) for error in errors)


def test_an_executors_repr_shows_nothing_that_goes_stale():
    with cf.ThreadPoolExecutor(1) as threads, Executor(Scheduler([Cluster("box")]), threads) as pool:
        assert repr(pool) == f"<Executor clusters=['box'] backend={threads!r}>"
