"""Seeded faults against real processes. VECSCHED_FAULTS sets how many, and VECSCHED_FAULT_SEED which."""

import heapq
import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from service import journal
from service.journal import Job
from service.proxy import MODES
from service.rig import Site, until
from vecsched import Queue, Retry
from vecsched.client import Unavailable

HEARTBEAT = 0.5
# From one heartbeat to well past a worker's lease, which is six.
LASTS = [HEARTBEAT * beats for beats in (1, 2, 4, 6, 8, 10)]
QUOTAS = {"strict": 4, "greedy": 3}
BACKLOG = 8
SHAPES = [(1, 1), (1, 1), (1, 2), (2, 1), (3, 1)]  # pods, and GPUs for each


class Storm:
    """Each fault is a method that breaks something and returns what repairs it, or None if it cannot."""

    def __init__(self, site, postgres, seed):
        self.site, self.postgres, self.random = site, postgres, random.Random(seed)
        site.server()
        if postgres:
            site.server(ready="standing_by")
        # A set of proxies for each worker, and the last for the client.
        self.routes = [
            [site.proxy(server, seconds=max(LASTS), seed=seed) for server in site.servers] for _ in range(4)
        ]
        for name, route in zip("abc", self.routes, strict=False):
            site.worker(name, "--gpu", 2, urls=[each.url for each in route], env={"NODE": name}, ready=None)
        for worker in site.workers:
            worker.logged("joined")
        self.kinds = [(how, whom) for how in ("kill", "pause") for whom in ("leader", "worker")]
        self.kinds += [("hinder", mode) for mode in MODES]
        if postgres:
            self.kinds += [("kill", "standby"), ("pause", "standby"), ("crash", "database")]
        self._broken, self._repairs = set(), []

    def blow(self, count):
        """Inject faults, up to three at a time and every kind in turn. Return how many there were of each."""
        rounds = (self.random.sample(self.kinds, len(self.kinds)) for _ in itertools.count())
        injected = Counter()
        for number, (how, whom) in zip(range(count), itertools.chain.from_iterable(rounds), strict=False):
            draw, lasts, gap = self.random.random(), self.random.choice(LASTS), self.random.choice(LASTS) / 2
            while len(self._broken) >= 3 or (target := self._target(how, whom, draw)) is None:
                self._pass(HEARTBEAT / 5)
            self._broken.add(target)
            repair = getattr(self, how)(target, whom)
            heapq.heappush(self._repairs, (time.monotonic() + lasts, number, target, repair))
            injected[f"{how} {whom}"] += 1
            self._pass(gap)
        while self._repairs or not all(server.role() for server in self.site.servers):
            self._pass(HEARTBEAT / 5)
        return injected

    def _pass(self, seconds):
        end = time.monotonic() + seconds
        while self._repairs and self._repairs[0][0] <= end:
            at, _, target, repair = heapq.heappop(self._repairs)
            time.sleep(max(at - time.monotonic(), 0))
            repair()
            self._broken.remove(target)
        time.sleep(max(end - time.monotonic(), 0))
        self._supervise()

    def _supervise(self):
        """Start again a server that began while the database was down. No other program may exit."""
        for program in {*self.site.servers, *self.site.workers} - self._broken:
            if program.process.poll() is not None:
                assert program.log.read_text().endswith("Check that the database is up, and --db.\n")
                program.start()

    def _target(self, how, whom, draw):
        if whom in ("leader", "standby"):
            choices = [s for s in self.site.servers if s not in self._broken and s.role() == whom]
        else:
            choices = {"worker": self.site.workers, "database": [self.postgres]}.get(whom, range(4))
            choices = [each for each in choices if each not in self._broken]
        return choices[int(draw * len(choices))] if choices else None

    def kill(self, program, _):
        program.kill()
        return program.start

    def pause(self, program, _):
        program.pause()
        return program.resume

    def crash(self, postgres, _):
        postgres.crash()
        return postgres.start

    def hinder(self, route, mode):
        for proxy in self.routes[route]:
            proxy.modes = {mode}
        return lambda: [proxy.modes.clear() for proxy in self.routes[route]]


def insist(client, *arguments, **fields):
    def is_taken():
        with suppress(Unavailable):
            return client.submit(*arguments, **fields)

    until(is_taken)


def submit_until(calm, client, path, seed):
    """Keep a backlog of jobs, sending each until it is acknowledged, and return them."""
    pick, acknowledged = random.Random(seed).choice, {}
    while not calm.wait(0.1):
        with suppress(Unavailable):
            for _ in range(BACKLOG - sum(queue["pending"] for queue in client.items("queues"))):
                id, queue, (pods, gpus) = f"job-{len(acknowledged)}", pick(list(QUOTAS)), pick(SHAPES)
                command = journal.command(path, pick([0, 2, 5, 20, 50]), failures=pick([0, 0, 0, 1]))
                insist(client, id, {"pods": pods, "gpu": gpus}, queue=queue, command=command, retry=Retry(20))
                acknowledged[id] = Job(queue, pods)
    return acknowledged


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_under_faults_nothing_is_lost_run_twice_or_over_quota(store, request, tmp_path):
    seed, path = int(os.environ.get("VECSCHED_FAULT_SEED", 1)), tmp_path / "journal"
    postgres = request.getfixturevalue("own_postgres") if store == "postgres" else None
    with Site(tmp_path, postgres and postgres.new_database(), HEARTBEAT) as site:
        storm, direct, calm = Storm(site, postgres, seed), site.client(), threading.Event()
        queues = [
            Queue(name, policy=policy, max_resources={"gpu": QUOTAS[name]}, grace=0.3)
            for name, policy in (("strict", "strict_fifo"), ("greedy", "greedy_capacity"))
        ]
        direct.apply({"queues": queues})
        client = site.client(urls=[proxy.url for proxy in storm.routes[-1]], timeout=1)
        with ThreadPoolExecutor(1) as pool:
            submitting = pool.submit(submit_until, calm, client, path, seed)
            try:
                injected = storm.blow(int(os.environ.get("VECSCHED_FAULTS", len(storm.kinds))))
            finally:
                calm.set()
        acknowledged = submitting.result()

        def is_idle():
            usages = [*direct.items("queues"), *direct.items("clusters")]
            return not any(each["pending"] or each["in_flight"] or each["used"]["gpus"] for each in usages)

        until(is_idle)
        # The file shows it too: each of these needs its queue's whole quota.
        for queue, quota in QUOTAS.items():
            direct.submit(queue, {"pods": quota, "gpu": 1}, queue=queue, command=journal.command(path, 0))
            acknowledged[queue] = Job(queue, quota)
        until(is_idle)

        outcomes = Counter(each["outcome"] for job in direct.items("actions") for each in job["attempts"])
        print(f"seed {seed}: {dict(injected)}; {len(acknowledged)} actions; attempts {dict(outcomes)}")
        assert journal.violations(path.read_text(), acknowledged, QUOTAS) == []
        assert len(acknowledged) >= BACKLOG
        assert site.faults() == []


@pytest.mark.parametrize(
    ("lines", "violation"),
    [
        ("start a 1 0 n 0, end a 1 0 n 0, start b 1 0 n 0, end b 1 0 n 0", None),
        ("start a 1 0 n 0, start a 2 0 n 0, end a 2 0 n 0, start b 1 0 n 0, end b 1 0 n 0", None),
        ("start a 1 0 n 0, end a 1 0 n 0, start b 1 0 n 0", "b was lost"),
        ("start a 1 0 n 0, start a 2 0 m 0, alive a 1 0 n 0", "runs attempt 1 beside attempt 2"),
        ("start a 1 0 n 0, end a 1 0 n 0, start a 1 0 n 0", "starts attempt 1 twice"),
        ("start a 1 0 n 0, start b 1 0 m 0, alive a 1 0 n 0", "exceeds the quota"),
        ("start a 1 0 n 0, start b 1 0 n 0, alive a 1 0 n 0", "shares a GPU"),
        ("start c 1 0 n 0", "never acknowledged"),
    ],
)
def test_the_checker_finds_each_kind_of_violation(lines, violation):
    found = journal.violations(lines.replace(", ", "\n"), {"a": Job("q", 1), "b": Job("q", 1)}, {"q": 1})
    assert violation in "\n".join(found) if violation else found == []
