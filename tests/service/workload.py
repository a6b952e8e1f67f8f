"""The clients of the fault test. Each scenario uses some features, and notes what was acknowledged."""

import itertools
import random
import threading
import time
from contextlib import suppress

from service import journal
from service.books import Drain, Log
from service.journal import FOR_EVER, Job
from service.rig import PATIENCE
from vecsched import Queue, Retry
from vecsched.client import PartialAnswer, Unavailable

# Of a shard's six GPUs. `urgent` can have its quota only by evicting `spot`.
QUOTAS = {"strict": 4, "greedy": 3, "spot": 3, "urgent": 4, "warm": 2}
_SHAPES = [(1, 1), (1, 1), (1, 2), (2, 1), (3, 1)]  # pods, and GPUs for each
_POLL_SECONDS = 0.3
# A scenario may wait behind all of the others, through many faults.
_PATIENCE = 4 * PATIENCE


def insist(call, *arguments, **fields):
    """Repeat a call until it is acknowledged. The caller must have made `PartialAnswer` an error."""

    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return call(*arguments, **fields)
        except (Unavailable, PartialAnswer):
            if time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS)


class Workload:
    """The work of one shard, all of whose names begin with the shard's.

    `client` goes through proxies that may deliver a request again much later. That would undo a release or
    a resume, so holds and drains go by `direct`.
    """

    def __init__(self, shard, workers, client, direct, path, told, seed):
        self.shard, self.workers, self.client, self.direct = shard, workers, client, direct
        self.path, self.told, self.random = path, told, random.Random(f"{seed} {shard}")
        self.quotas = {f"{shard}-{name}": quota for name, quota in QUOTAS.items()}
        self.environment = f"{shard}-model"
        scenarios = [self.preemption, self.array, self.dependencies, self.warm, self.bulk_cancel, self.drain]
        scenarios += [self.rerun, self.talkative, self.plain]
        rounds = (self.random.sample(scenarios, len(scenarios)) for _ in itertools.count())
        self._first, self._later = iter(scenarios), itertools.chain.from_iterable(rounds)
        self._numbers, self._picking = itertools.count(), threading.Lock()
        self._draining, self._preempting = threading.Lock(), threading.Lock()

    def configure(self, client):
        options = {
            "strict": {"policy": "strict_fifo"},
            "spot": {"policy": "strict_fifo", "hold_after": 1},
            "urgent": {"guaranteed": {"gpu": QUOTAS["urgent"]}, "preempt": True},
        }
        queues = [
            Queue(
                f"{self.shard}-{name}",
                max_resources={"gpu": quota},
                grace=0.3,
                **options.get(name, {"policy": "greedy_capacity"}),
            )
            for name, quota in QUOTAS.items()
        ]
        client.apply({"clusters": [{"name": self.shard}], "queues": queues})
        queue, command = f"{self.shard}-warm", journal.command(self.path, FOR_EVER)
        pool = {"replicas": (1, 2), "concurrency": 2, "idle_ttl": 0.3}
        client.create_environment(self.environment, {"gpu": 1}, queue=queue, command=command, **pool)
        self.told.jobs[self.environment] = Job(queue, must_finish=False, is_environment=True)

    def work_until(self, calm):
        """Play scenarios, one after another. Each is played at least once by some caller."""
        while True:
            with self._picking:
                scenario = next(self._first, None) or (None if calm.is_set() else next(self._later))
            if scenario is None:
                return
            scenario()

    def fill_each_quota(self):
        """Show that nothing is still charged: each of these needs its queue's whole quota."""
        self._wait(*(self._submit(queue, pods=quota, tenths=0) for queue, quota in QUOTAS.items()))

    def plain(self):
        pick = self.random.choice
        shapes = [pick(_SHAPES) for _ in range(2)]
        self._wait(
            *(
                self._submit(pick(["strict", "greedy"]), *shape, pick([0, 5, 20, 40]), pick([0, 0, 1]))
                for shape in shapes
            )
        )

    def array(self):
        name, queue = self._new_id(), f"{self.shard}-greedy"
        fields = {"queue": queue, "command": journal.command(self.path, 3), "retry": Retry(20)}
        insist(self.client.submit_array, "0-3%2", name, {"gpu": 1}, **fields)
        ids = [f"{name}-{index}" for index in range(4)]
        self.told.jobs.update(dict.fromkeys(ids, Job(queue, array=(name, 2))))
        self._wait(*ids)

    def dependencies(self):
        first = self._submit("strict", failures=1, hold=True)
        second, third = self._submit("greedy", after=[first]), self._submit("greedy", after=[first])
        insist(self.direct.hold, second)
        self.told.jobs[second] = self.told.jobs[second]._replace(is_held=True)
        self.told.priorities[third] = self.random.randint(1, 9)
        insist(self.client.update, third, priority=self.told.priorities[third])
        self._release(first)
        self._wait(third)
        self._release(second)
        self._wait(second)
        self.told.audited += [("hold", second), ("update", third)]

    def bulk_cancel(self):
        run = self._new_id()
        ids = [
            self._submit("greedy", tenths=FOR_EVER, run=run, hold=is_held) for is_held in (False, False, True)
        ]
        time.sleep(self.random.random())
        insist(self.client.cancel_many, **self.random.choice([{"run": run}, {"ids": ids}]))
        self._cancelled(*ids)

    def rerun(self):
        self._wait(id := self._submit("strict", tenths=0))
        (item,) = insist(self.client.rerun_many, [id])
        self.told.jobs[item["rerun"]] = self.told.jobs[id]
        self.told.audited.append(("rerun", id))
        self._wait(item["rerun"])

    def preemption(self):
        """Submit urgent work until it has evicted a victim, which a fault may have ended first."""
        if not self._preempting.acquire(blocking=False):
            return
        victim = self._submit("spot", pods=3, tenths=FOR_EVER, preemptible=True)
        deadline = time.monotonic() + _PATIENCE
        while True:
            status = insist(self.client.status, victim)
            if any(each["eviction"] for each in status["attempts"]):
                break
            assert time.monotonic() < deadline and status["ended_at"] is None, status
            if status["state"] == "running":
                self._wait(self._submit("urgent", pods=2, gpus=2))
            else:
                time.sleep(_POLL_SECONDS)
        insist(self.client.cancel, victim)
        self._cancelled(victim)
        self._preempting.release()

    def warm(self):
        self._wait(*(self._submit("warm", tenths=5, environment=self.environment) for _ in range(3)))

    def drain(self):
        if not self._draining.acquire(blocking=False):
            return
        worker = self.random.choice(self.workers)
        for draining in (True, False):
            insist(self.direct.update_worker, worker, draining=draining)
            self.told.drains.append(Drain(worker, draining, time.time()))
            time.sleep(self.random.random())
        self._draining.release()

    def talkative(self):
        lines = self.random.choice([10, 20_000, 150_000])
        self._wait(id := self._submit("greedy", tenths=0, lines=lines))
        pieces = insist(lambda: list(self.client.logs(id)))
        text, skipped = "".join(each.text for each in pieces), sum(each.skipped for each in pieces)
        self.told.logs.append(Log(id, lines, text, skipped, time.time()))

    def _new_id(self):
        return f"{self.shard}-job{next(self._numbers)}"

    def _submit(self, queue, pods=1, gpus=1, tenths=2, failures=0, *, lines=0, **fields):
        id, queue = self._new_id(), f"{self.shard}-{queue}"
        demand = None if "environment" in fields else {"pods": pods, "gpu": gpus}
        command = journal.command(self.path, tenths, failures, lines)
        insist(self.client.submit, id, demand, queue=queue, command=command, retry=Retry(20), **fields)
        (after,), is_held = fields.get("after", [None]), fields.get("hold", False)
        self.told.jobs[id] = Job(queue, pods, after=after, is_held=is_held, must_finish=tenths != FOR_EVER)
        return id

    def _release(self, id):
        journal.note_release(self.path, id)
        insist(self.client.release, id)
        self.told.audited.append(("release", id))

    def _cancelled(self, *ids):
        self.told.cancelled.update(ids)
        self.told.audited += [("cancel", id) for id in ids]
        self._wait(*ids)

    def _wait(self, *ids):
        deadline = time.monotonic() + _PATIENCE
        for id in ids:
            while True:
                with suppress(Unavailable):
                    self.client.wait(id, max(deadline - time.monotonic(), 0))
                    break
                assert time.monotonic() < deadline, f"gave up waiting for {id}"
