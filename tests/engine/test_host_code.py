"""The host's code runs inside the scheduler's calls: its clock, its finalizers, its subclasses."""

import copy
import gc
import pickle
import weakref
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest

from engine.world import World, gpus
from vecsched import Cluster, Demand, InvalidInput, Queue, Scheduler, VecschedError

TIMED_CALLS = [
    ("submit", "new"),
    ("submit_many", ["new"], gpus(1)),
    ("tick",),
    ("started", "live"),
    ("finish", "live"),
    ("finish_many", ["live"], "succeeded"),
    ("cancel", "waiting"),
    ("why_not", gpus(8)),
]
each_timed_call = pytest.mark.parametrize("call", TIMED_CALLS, ids=lambda call: call[0])


class Clocked(World):
    """A world whose clock runs `hook` once, at its next reading."""

    hook = None

    def __init__(self, **options):
        super().__init__()
        self.scheduler = Scheduler(clock=self.read, **options)
        self.cluster(gpu=8)
        self.running("live", gpu=4, max_runtime=10)
        self.submit("waiting", gpu=4)

    def read(self):
        hook, self.hook = self.hook, None
        return hook() if hook else self.now


@each_timed_call
def test_a_clock_that_returns_nonsense_is_an_error_that_changes_nothing(call):
    world = Clocked()
    for nonsense in (None, "12", float("nan"), float("inf"), -1e300, 1.7e18, 10**400, datetime(2030, 1, 1)):
        with world.refuses(InvalidInput, "clock"):
            world.hook = lambda value=nonsense: value
            world.do(*call)
    assert world.tick() == ["waiting"]


@each_timed_call
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_clock_that_raises_changes_nothing(call, error):
    def broken():
        raise error

    world = Clocked()
    with world.refuses(error):
        world.hook = broken
        world.do(*call)
    assert world.tick() == ["waiting"]


@pytest.mark.parametrize("now", [5, 5.0, np.int64(5), np.float32(5), 5.0000004])
def test_a_clock_may_return_a_python_or_numpy_number_and_is_rounded_to_microseconds(world, now):
    world.now = now
    world.submit("a")
    assert world.do("status", "a").submitted_at == 5


def test_a_clock_that_goes_back_stands_still(world):
    world.cluster(gpu=8)
    world.now = 100
    world.submit("a")
    world.tick(at=50)
    assert world.do("status", "a").placed_at == 100


def upheaval(scheduler):
    """Free actions, move every table, and tick: the worst that can happen in the middle of a call."""
    for id in ("live", "waiting"):
        with suppress(VecschedError):
            scheduler.cancel(id)
        with suppress(VecschedError):
            scheduler.finish(id)
    with suppress(VecschedError):
        for n in range(40):
            scheduler.set_cluster(Cluster(f"c{n}", capacity={"gpu": f"M{n}:1", "custom": {f"s{n}": 1}}))
            scheduler.set_queue(Queue(f"q{n}"))
        scheduler.submit_many([f"inner-{n}" for n in range(3000)], gpus(1), queue="q0")
        scheduler.tick()
        scheduler.remove_queue("default")


def assert_sound(world):
    """Check that all work can be ended, and that the whole cluster is then free."""
    world.scheduler.validate()
    for status in world.scheduler.actions():
        world.scheduler.cancel(status.action)
        world.scheduler.finish(status.action)
    world.queue("after")
    world.running("whole", gpu=8, queue="after")


@each_timed_call
def test_a_clock_that_calls_the_scheduler_leaves_it_sound(call):
    world = Clocked(remember=0)
    world.hook = lambda: upheaval(world.scheduler) or 1
    with suppress(VecschedError):
        world.do(*call)
    assert world.hook is None
    assert_sound(world)


@pytest.mark.parametrize("remember", [0, 1])
@pytest.mark.parametrize("ending", ["finish", "finish_many", "cancel", "infeasible"])
def test_data_whose_finalizer_calls_the_scheduler_leaves_it_sound(remember, ending):
    world = Clocked(remember=remember)
    world.queue("failing", on_infeasible="fail")
    finalized = []

    class Payload:
        def __del__(self):
            finalized.append(True)
            if len(finalized) == 1:
                upheaval(world.scheduler)

    ids = ["a", "b", "c"]
    for id in ids:
        world.submit(id, gpu=999 if ending == "infeasible" else 0, queue="failing", data=Payload())
    if ending != "cancel":
        world.do("tick")
    if ending == "finish_many":
        world.do("finish_many", ids, "succeeded")
    elif ending != "infeasible":
        for id in ids:
            world.do(ending, id)
    world.do("tick")
    assert finalized
    assert_sound(world)


def test_an_id_whose_class_overrides_hashing_is_read_as_plain_text(world):
    class Odd(str):
        def __hash__(self):
            return 1

        def __eq__(self, other):
            raise AssertionError("the scheduler must not run this")

    world.cluster(gpu=8)
    world.submit(Odd("a"), queue=Odd("default"), run=Odd("r"))
    assert world.tick() == ["a"]
    assert world.do("finish", Odd("a")) is True


def test_a_scheduler_in_a_cycle_with_its_data_is_collected():
    class Payload:
        pass

    payload = Payload()
    payload.scheduler = Scheduler([Cluster("east")])
    payload.scheduler.submit("a", data=payload)
    payload.decisions = payload.scheduler.tick()
    alive = weakref.ref(payload)
    del payload
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "call",
    [*TIMED_CALLS, ("status", "a"), ("stats",), ("validate",), ("set_queue", Queue("q")), ("actions",)],
    ids=lambda call: call[0],
)
def test_a_subclass_that_skips_init_gets_an_error(call):
    class Forgetful(Scheduler):
        def __init__(self):
            pass

    with pytest.raises(VecschedError, match="must call Scheduler.__init__"):
        getattr(Forgetful(), call[0])(*call[1:])


def test_a_second_init_is_refused():
    world = Clocked()
    with world.refuses(VecschedError, "already"):
        world.scheduler.__init__()


@pytest.mark.parametrize("kind", ["decisions", "placed", "placement"])
def test_reading_a_result_that_no_tick_made_does_not_crash(kind):
    """Its pointers are null. It may answer with blanks or raise TypeError, but not follow them."""
    decisions = Clocked().do("tick")
    made = {"decisions": decisions, "placed": decisions.placed, "placement": decisions.placed[0]}[kind]
    blank = type(made).__new__(type(made))
    for name in dir(blank):
        if not name.startswith("_") or name in ("__repr__", "__len__"):
            with suppress(TypeError):
                value = getattr(blank, name)
                repr(value() if callable(value) else value)


@pytest.mark.parametrize("call", [("submit", "a"), ("submit_many", ["a"]), ("why_not",)], ids=lambda c: c[0])
def test_a_demand_that_was_never_built_is_an_error(world, call):
    with world.refuses(InvalidInput):
        world.do(*call, Demand.__new__(Demand))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_scheduler_cannot_be_copied_or_pickled(duplicate):
    with pytest.raises(TypeError, match="Scheduler.*(copied|pickled)"):
        duplicate(Scheduler())


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_results_can_be_copied_and_sent_to_another_process(duplicate):
    world = Clocked()
    world.submit("blocked", gpu=8)
    world.do("cancel", "live")
    decisions = world.do("tick")
    for result in (
        decisions.placed[0],
        decisions.stops[0],
        world.explain("blocked"),
        world.do("status", "live"),
        world.do("usage", cluster="east"),
        world.do("stats"),
    ):
        assert duplicate(result) == result
