"""The tick off the happy path. Each case is at two sizes, and may grow no faster than its work does."""

from functools import cache
from itertools import count

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Resources, Scheduler

CPU = Demand.pods(1, cpu=1)
GPU = Demand.pods(1, gpu=1)
SERIAL = count()


def new_ids(number):
    return [f"action-{next(SERIAL)}" for _ in range(number)]


def scheduler_of(capacity, *queues):
    return Scheduler([Cluster("east", capacity=capacity)], queues, clock=lambda: 0.0, remember=0)


def expect(scheduler, placements):
    placed = scheduler.tick().placed
    if len(placed) != placements:
        raise RuntimeError(f"the tick placed {len(placed)} actions, not {placements}")
    return placed


class Case:
    """`build(size)` returns a function that does one round, and leaves the scheduler ready for the next."""

    param_names = ["size"]
    timeout = 300

    def setup(self, size):
        self.round = built(type(self), size)


@cache
def built(case, size):
    return case.build(size)


def boottime(scheduler, flying, demand=lambda: CPU, **options):
    """A round in which the oldest action in flight ends, one that waited starts, and one more arrives."""

    def one_round():
        scheduler.finish(flying.pop(0))
        scheduler.submit(*new_ids(1), demand(), **options)
        flying.append(expect(scheduler, 1)[0].action)

    return one_round


def full(scheduler, placements):
    return [placement.action for placement in expect(scheduler, placements)]


class Saturated(Case):
    """One action ends and one starts, on a full fleet with `size` waiting in 100 queues."""

    params = [100_000, 1_000_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": 100}, *(Queue(f"q{n}") for n in range(100)))
        scheduler.submit_many(new_ids(size), CPU, queue=[f"q{n % 100}" for n in range(size)])
        flying = list(expect(scheduler, 100))

        def one_round():
            done = flying.pop(0)
            scheduler.finish(done.action)
            scheduler.submit(*new_ids(1), CPU, queue=done.queue)
            flying.extend(expect(scheduler, 1))

        return one_round

    def time_round(self, size):
        self.round()


class IdleQueues(Case):
    """One action passes through one of `size` queues."""

    params = [1000, 10_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": 1}, *(Queue(f"q{n}") for n in range(size)))
        scheduler.submit("first", CPU, queue="q0")
        return boottime(scheduler, full(scheduler, 1), queue="q7")

    def time_round(self, size):
        self.round()


class DistinctDemands(Case):
    """One action passes `size` that all differ, and of which none fits."""

    params = [10_000, 100_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": 1, "gpu": 1}, Queue("default", policy="greedy_capacity"))
        scheduler.submit("blocker", GPU)
        scheduler.submit("first", CPU)
        scheduler.submit_many(new_ids(size), [Demand.pods(1, gpu=1, memory=1 + n) for n in range(size)])
        return boottime(scheduler, full(scheduler, 2)[1:])

    def time_round(self, size):
        self.round()


class ManyRuns(Case):
    """One action ends and one starts, with `size` runs waiting under run caps."""

    params = [10_000, 100_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": 100}, Queue("default", run_concurrency=10, per_run_concurrency=1))
        runs = new_ids(size)
        scheduler.submit_many(runs, CPU, run=runs)
        flying = full(scheduler, 10)

        def one_round():
            scheduler.finish(flying.pop(0))
            (id,) = new_ids(1)
            scheduler.submit(id, CPU, run=id)
            flying.extend(full(scheduler, 1))

        return one_round

    def time_round(self, size):
        self.round()


class InFlightUnderBackfill(Case):
    """A short action passes a head that needs half of what `size` actions in flight hold."""

    params = [10_000, 100_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": size + 1}, Queue("default", policy="easy_backfill"))
        scheduler.submit_many(new_ids(size), CPU, max_runtime=range(1000, 1000 + size))
        scheduler.submit("head", Demand.pods(size // 2, cpu=1))
        scheduler.submit("first", CPU, max_runtime=10)
        return boottime(scheduler, full(scheduler, size + 1)[-1:], max_runtime=10)

    def time_round(self, size):
        self.round()


class ShadowMoves(Case):
    """As above, but what ends was to outlast the shadow time, which must then be worked out anew."""

    params = [10_000, 100_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of(
            {"cpu": size}, Queue("default", policy="easy_backfill"), Queue("top", priority=99)
        )
        scheduler.submit_many(new_ids(size), CPU, max_runtime=range(1000, 1000 + size))
        scheduler.submit("head", Demand.pods(size // 2, cpu=1))
        return boottime(scheduler, full(scheduler, size)[-1:], queue="top", max_runtime=2 * size)

    def time_round(self, size):
        self.round()


class MemoryBoundPods(Case):
    """1,000 pods find room among `size` nodes, of which nearly all have CPU free and no memory."""

    params = [2500, 25_000]

    @staticmethod
    def build(size):
        nodes = NodeGroup("n", size, Resources(cpu=64, memory="256Gi"))
        scheduler = Scheduler([Cluster("east", [nodes], placement="nodes")], remember=0)
        scheduler.submit("hogs", Demand.pods(size - 250, cpu=1, memory="250Gi"))
        expect(scheduler, 1)
        pod = Demand.pods(1, cpu=1, memory="64Gi")

        def one_round():
            scheduler.submit_many(ids := new_ids(1000), pod)
            expect(scheduler, 1000)
            scheduler.finish_many(ids)

        return one_round

    def time_round(self, size):
        self.round()


class NewDemandObjects(Case):
    """`size` actions pass through, each submitted with an equal `Demand` object of its own."""

    params = [10_000, 100_000]

    @staticmethod
    def build(size):
        scheduler = scheduler_of({"cpu": size})
        demands = [Demand(PodSet(1, Resources(cpu=1))) for _ in range(size)]

        def one_round():
            scheduler.submit_many(ids := new_ids(size), demands)
            expect(scheduler, size)
            scheduler.finish_many(ids)

        return one_round

    def time_round(self, size):
        self.round()


def jammed(size):
    scheduler = scheduler_of({"gpu": 8}, Queue("default", policy="easy_backfill"))
    demands = [Demand.pods(1, gpu=8, cpu=1 + n) for n in range(8)]
    scheduler.submit_many(ids := new_ids(size), [demands[n % 8] for n in range(size)], max_runtime=100)
    expect(scheduler, 1)
    return scheduler, ids


class LiveChange(Case):
    """A queue with `size` waiting gets another quota, and a tick follows."""

    params = [100_000, 1_000_000]

    @staticmethod
    def build(size):
        scheduler, _ = jammed(size)

        def one_round():
            quota = {"gpu": 8 + next(SERIAL) % 2}
            scheduler.set_queue(Queue("default", policy="easy_backfill", max_resources=quota))
            expect(scheduler, 0)

        return one_round

    def time_round(self, size):
        self.round()


class Explain(Case):
    """The last of `size` waiting is explained."""

    params = [100_000, 1_000_000]

    @staticmethod
    def build(size):
        scheduler, ids = jammed(size)
        return lambda: scheduler.explain(ids[-1]).message

    def time_round(self, size):
        self.round()


class PreemptionSearch(Case):
    """A head finds its victims among eight preemptible pods on each of `size` nodes."""

    params = [250, 2500]
    number = 1
    warmup_time = 0

    @staticmethod
    def build(size):
        nodes = NodeGroup("n", size, Resources(cpu=96, gpu=8))
        queues = [Queue("urgent", priority="high", preempt=True), Queue("default")]
        scheduler = Scheduler([Cluster("east", [nodes], placement="nodes")], queues, remember=0)
        scheduler.submit_many(new_ids(8 * size), Demand.pods(1, cpu=4, gpu=1), preemptible=True)
        expect(scheduler, 8 * size)

        def one_round():
            scheduler.submit("head", Demand.pods(2, cpu=32, gpu=8), queue="urgent")
            victims = [stop.action for stop in scheduler.tick().stops]
            scheduler.cancel("head")
            scheduler.finish_many(victims, "stopped")
            expect(scheduler, 16)

        return one_round

    def time_round(self, size):
        self.round()


class ManyClusters(Case):
    """1,000 actions pass through a fleet of `size` clusters."""

    params = [100, 1000]

    @staticmethod
    def build(size):
        kinds = [{"cpu": 512, "gpu": "H100:64"}, {"cpu": 512, "gpu": "A100:32"}, {"cpu": 4096}]
        scheduler = Scheduler([Cluster(f"c{n}", capacity=kinds[n % 3]) for n in range(size)], remember=0)
        demands = [CPU, CPU, GPU, Demand.pods(1, cpu=2, gpu="A100:1")] * 250

        def one_round():
            scheduler.submit_many(ids := new_ids(1000), demands)
            expect(scheduler, 1000)
            scheduler.finish_many(ids)

        return one_round

    def time_round(self, size):
        self.round()
