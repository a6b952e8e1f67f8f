"""Seeded faults against real processes, in one of several set-ups."""

import functools
import heapq
import itertools
import random
import time
from collections import Counter
from urllib.parse import urlsplit

from service.proxy import MODES, Relay
from service.rig import PATIENCE

HEARTBEAT = 0.5
# From one heartbeat to well past a worker's lease, which is six.
LASTS = [HEARTBEAT * beats for beats in (1, 2, 4, 6, 8, 10)]
_AT_ONCE = 3
_DATABASE_BYTES_A_SECOND = 10_000

# A kind of fault is the name of a method of `Storm`, and whom it strikes or how.
OF_ANY_SITE = [
    *((how, whom) for how in ("kill", "pause") for whom in ("leader", "worker")),
    *(("hinder", mode) for mode in MODES),
]
OF_POSTGRES = [
    *(("kill", "standby"), ("pause", "standby"), ("crash", "database")),
    *(("slow", "leader"), ("lag", "pause"), ("lag", "slow")),
]
OF_GATEWAYS = [("kill", "gateway"), ("pause", "gateway"), ("kill_all", "shard")]


class Storm:
    """Starts a site's programs, and breaks them.

    `shards` has a `Site` by name. `front` is what clients and workers talk to: the only shard, or a site of
    gateways. A shard on PostgreSQL has a standby, and each of its servers has its own link to the database.

    Each fault is a generator. It breaks something, yields, and repairs it. It may yield again to be resumed a
    moment later.
    """

    def __init__(self, front, shards, postgres, seed):
        self.front, self.shards, self.postgres, self.seed = front, shards, postgres, seed
        self.random = random.Random(seed)
        self.servers, self.gateways, self.routes, self.links = [], [], [], {}
        self._broken, self._repairs = set(), []

    def start_servers(self):
        for site in self.shards.values():
            if (db := site.db) is None:
                site.server()
            for ready in ("leading", "standing_by") if db else ():
                link = Relay(urlsplit(db).port, _DATABASE_BYTES_A_SECOND)
                site.db = db.replace(f":{urlsplit(db).port}/", f":{link.port}/")
                self.links[site.server(ready=ready)] = link
            site.db = db
            self.servers += site.servers

    def start_gateways(self):
        self.gateways = [self.front.gateway() for _ in range(2)]

    def start_worker(self, name, cluster):
        options = {"cluster": cluster, "urls": self.new_route(), "env": {"NODE": name}, "ready": None}
        return self.front.worker(name, "--gpu", 2, **options)

    def new_route(self):
        """Return the URLs of new proxies, which are hindered together."""
        options = {"seconds": max(LASTS), "seed": self.seed}
        self.routes.append(tuple(self.front.proxy(server, **options) for server in self.front.servers))
        return [proxy.url for proxy in self.routes[-1]]

    def close(self):
        for link in self.links.values():
            link.close()

    def blow(self, kinds, take_turn):
        """Inject a fault for as long as `take_turn` allows one, and return how many there were of each kind.

        Every kind comes in turn, and up to three last at a time.
        """
        rounds = (self.random.sample(kinds, len(kinds)) for _ in itertools.count())
        injected = Counter()
        for number, (how, whom) in enumerate(itertools.chain.from_iterable(rounds)):
            draw, lasts, gap = self.random.random(), self.random.choice(LASTS), self.random.choice(LASTS) / 3
            if not take_turn():
                break
            while len(self._repairs) >= _AT_ONCE or not (choices := self._choices(how, whom)):
                self._pass(HEARTBEAT / 5)
            targets = choices[int(draw * len(choices))]
            self._broken.update(targets)
            next(fault := getattr(self, how)(whom, *targets))
            heapq.heappush(self._repairs, (time.monotonic() + lasts, number, targets, fault))
            injected[f"{how} {whom}"] += 1
            self._pass(gap)
        while self._repairs or not all(server.role() for server in self.servers):
            self._pass(HEARTBEAT / 5)
        return injected

    def _pass(self, seconds):
        end = time.monotonic() + seconds
        while self._repairs and self._repairs[0][0] <= end:
            at, number, targets, fault = heapq.heappop(self._repairs)
            time.sleep(max(at - time.monotonic(), 0))
            if next(fault, "repaired") == "repaired":
                self._broken.difference_update(targets)
            else:
                heapq.heappush(self._repairs, (time.monotonic() + HEARTBEAT / 2, number, targets, fault))
        time.sleep(max(end - time.monotonic(), 0))
        for program in {*self.servers, *self.gateways, *self.front.workers} - self._broken:
            self._supervise(program)

    def _supervise(self, program):
        """Start again a server that began while the database was down. No other program may exit."""
        if (code := program.process.poll()) is not None:
            is_excused = program.log.read_text().endswith("Check that the database is up, and --db.\n")
            assert is_excused, f"exit code {code}: see {program.log}"
            program.start()

    def _choices(self, how, whom):
        """Return the tuples of things that a fault could strike now."""

        # Each server is asked once, or one that takes over meanwhile would be both standby and leader.
        role_of = functools.cache(lambda server: server.role())

        def in_role(role, servers):
            return [each for each in servers if each not in self._broken and role_of(each) == role]

        if how == "lag":
            choices = list(itertools.product(in_role("standby", self.links), in_role("leader", self.links)))
        elif whom in ("leader", "standby"):
            choices = [(each,) for each in in_role(whom, self.links if how == "slow" else self.servers)]
        elif whom == "shard":
            choices = [tuple(site.servers) for site in self.shards.values()]
        elif how == "hinder":
            choices = self.routes
        else:
            things = {"worker": self.front.workers, "gateway": self.gateways, "database": [self.postgres]}
            choices = [(each,) for each in things[whom]]
        return [each for each in choices if self._broken.isdisjoint(each)]

    def kill(self, _, *programs):
        for program in programs:
            program.kill()
        yield
        for program in programs:
            program.start()

    kill_all = kill

    def pause(self, _, program):
        program.pause()
        yield
        program.resume()

    def crash(self, _, postgres):
        postgres.crash()
        yield
        postgres.start()

    def hinder(self, mode, *proxies):
        for proxy in proxies:
            proxy.modes = {mode}
        yield
        for proxy in proxies:
            proxy.modes = set()

    def slow(self, _, server):
        """Slow a server's link to the database."""
        self.links[server].modes = {"slow"}
        yield
        self.links[server].modes = set()

    def lag(self, how, standby, leader):
        """Let a standby fall behind, and kill the leader before it can catch up. It must then take over."""
        next(lagging := getattr(self, how)(None, standby))
        yield
        leader.kill()
        next(lagging, None)
        deadline = time.monotonic() + PATIENCE
        while standby.role() != "leader":
            assert time.monotonic() < deadline, f"the standby did not take over: {standby.log}"
            self._supervise(standby)
            yield
        leader.start()
