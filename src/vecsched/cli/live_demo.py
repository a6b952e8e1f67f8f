"""`vecsched demo --serve`: a real server, with the synthetic week sped up on workers that only pretend."""

import asyncio
import heapq
import itertools
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Final

import attrs
import click

from vecsched.client import Client
from vecsched.config import Fleet
from vecsched.model import Cluster, Demand, Queue, Resources, Tenant, VecschedError
from vecsched.model.cluster import names_of_nodes
from vecsched.service.options import ServerOptions
from vecsched.service.server import serve
from vecsched.sim.traces import synthetic
from vecsched.sim.traces.trace import US_PER_SECOND
from vecsched.worker.agent import Agent
from vecsched.worker.executor import Events, Options
from vecsched.worker.link import Link
from vecsched.worker.protocol import NodeAssignment
from vecsched.worker.tasks import cancel

_SPEED: Final = 60
# Tuesday afternoon, and what came in the hours before it arrives at once, so that there are waits to look at.
_OPENS_AT: Final = 38 * 3600
_BACKLOG_SECONDS: Final = 3 * 3600
_FAILING_SHARE: Final = 0.04
_STEPS: Final = 10
_NODES_IN_A_RACK: Final = 4
# These are made up, like the rest. They are for a GPU for an hour.
_PRICES: Final = {"H100": 2.5, "A100": 1.4, "L40S": 0.8}
# The token that submits to each queue, and so owns its actions.
_OWNERS: Final = {"prod": "release-pipeline", "research": "research-team", "batch": "sweep-runner"}
_ENVIRONMENT: Final = "inference"
_SECONDS_BETWEEN_BURSTS: Final = 25


def run(port: int) -> None:
    with tempfile.TemporaryDirectory(prefix="vecsched-demo-") as folder:
        state = Path(folder)
        settings = ServerOptions(
            state=state,
            host="127.0.0.1",
            port=port,
            fleet=_fleet(),
            heartbeat=5,
            retention=86_400,
            is_demo=True,
        )
        serve(settings, partial(_play, state))


def _fleet() -> Fleet:
    tenants = (
        Tenant("science", max_actions=2000, max_runs=2000, max_resources={"gpu": 240}),
        Tenant("models", parent="science", guaranteed={"gpu": 96}),
        Tenant("data", parent="science", guaranteed={"gpu": 24}),
        Tenant("product", submit_rate=500, max_accelerators={"H100": 64}),
    )
    queues = (
        Queue("prod", priority="high", guaranteed={"gpu": 32}, tenant="product"),
        Queue("research", policy="easy_backfill", max_resources={"gpu": 128}, tenant="models"),
        Queue("batch", policy="greedy_capacity", max_accelerators={"A100": 32}, depth=1000, tenant="data"),
    )
    clusters = tuple(map(_priced, synthetic.fleet().clusters))
    return Fleet(clusters=clusters, queues=queues, tenants=tenants)


def _priced(cluster: Cluster) -> Cluster:
    models = {model for group in cluster.nodes for model in group.resources.gpu_models}
    return attrs.evolve(cluster, prices={"cpu": 0.02, **{model: _PRICES[model] for model in models}})


def _workers() -> Iterator[tuple[str, Options]]:
    """Yield a worker for each node of the synthetic fleet, with the name of its cluster."""
    for cluster in synthetic.fleet().clusters:
        nodes = ((group, node) for group in cluster.nodes for node in names_of_nodes(group))
        for index, (group, node) in enumerate(nodes):
            name, rack = f"{cluster.name}-{node}", index // _NODES_IN_A_RACK
            labels = {"rack": f"{cluster.name}-r{rack + 1}", "row": "AB"[rack // 2]}
            yield (
                cluster.name,
                Options(name=name, resources=group.resources, labels=labels, address="127.0.0.1"),
            )


async def _play(state: Path, url: str, link: Callable[[], Link], stop: asyncio.Event) -> None:
    agents = [
        Agent(link(), cluster, "synthetic", options, is_local=True, factory=FakeExecutor)
        for cluster, options in _workers()
    ]
    tasks = [asyncio.create_task(agent.run(stop)) for agent in agents]
    try:
        while not (state / "admin.token").exists():
            await asyncio.sleep(0.05)
        token = (state / "admin.token").read_text().strip()
        with Client(url, token, shard="") as client, ExitStack() as stack:
            while len(await asyncio.to_thread(lambda: list(client.items("workers")))) < len(agents):
                await asyncio.sleep(0.05)
            owners = {}
            for queue, name in _OWNERS.items():
                secret = await asyncio.to_thread(client.create_token, name, "submit")
                owners[queue] = stack.enter_context(Client(url, secret, shard=""))
            await asyncio.to_thread(_set_the_scene, client, owners)
            click.echo(f"A synthetic fleet, with a week of jobs at {_SPEED} times their speed. Nothing runs.")
            click.echo(f"Open {url}/#token={token}")
            click.echo(f"For commands: export VECSCHED_URL={url} VECSCHED_TOKEN={token}\nCtrl-C ends it.")
            sys.stdout.flush()
            await _submit(owners, stop)
        await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)


def _set_the_scene(admin: Client, owners: Mapping[str, Client]) -> None:
    """Add what the week lacks: a drained worker, a warm environment, an array and a run with dependencies."""
    admin.update_worker("west-a100-11", draining=True)
    owners["prod"].create_environment(
        _ENVIRONMENT, {"cpu": 4, "gpu": "L40S:1"}, queue="prod", replicas=(2, 4), concurrency=2, idle_ttl=60
    )
    demand = {"cpu": 4, "gpu": "L40S:1"}
    owners["batch"].submit_array("0-59%4", "grid-search", demand, queue="batch", command=["sleep", "45"])
    research, after = owners["research"], None
    research.create_run("nightly", queue="research")
    for step, seconds in ("prepare", 20), ("train", 600), ("evaluate", 120), ("publish", 20):
        id = f"nightly-{step}"
        fields = {"after": after, "hold": step == "publish", "max_runtime": 2 * seconds}
        research.submit(id, {"cpu": 8, "gpu": 1}, run="nightly", command=["sleep", str(seconds)], **fields)
        after = [id]


async def _submit(owners: Mapping[str, Client], stop: asyncio.Event) -> None:
    clock = asyncio.get_running_loop().time
    began = clock()
    for due, job in heapq.merge(_requests(), _jobs(), key=itemgetter(0)):
        if stop.is_set():
            return
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), began + due - clock())
        # A visitor may have drained its queue, or deleted the environment.
        with suppress(VecschedError):
            await asyncio.to_thread(partial(owners[job["queue"]].submit, **job))


def _requests() -> Iterator[tuple[float, dict[str, Any]]]:
    """Yield the warm environment's actions as `_jobs` does. They come in bursts, with idle gaps."""
    chance = random.Random(0)
    for burst in itertools.count():
        for number in range(chance.randint(3, 7)):
            job = {"id": f"request-{burst + 1}-{number + 1}", "queue": "prod", "environment": _ENVIRONMENT}
            yield burst * _SECONDS_BETWEEN_BURSTS, {**job, "command": ["sleep", str(chance.randint(8, 22))]}


def _jobs() -> Iterator[tuple[float, dict[str, Any]]]:
    """Yield jobs for ever, each with the second at which it is due."""
    for week in itertools.count():
        trace = synthetic.week(week + 1)
        for row, id in enumerate(trace.ids):
            at = week * 7 * 86_400 + trace.submit_us[row] / US_PER_SECOND - _OPENS_AT
            if at >= -_BACKLOG_SECONDS:
                runtime, limit = (
                    int(us[row]) / US_PER_SECOND / _SPEED for us in (trace.runtime_us, trace.max_runtime_us)
                )
                demand: Demand = trace.demands[trace.demand[row]]
                yield (
                    max(at, 0) / _SPEED,
                    {
                        "id": f"{id}-w{week + 1}" if week else id,
                        "demand": demand,
                        "queue": trace.queues[trace.queue[row]],
                        "task": trace.tasks[trace.task[row]],
                        "max_runtime": limit + 1,
                        "retry": 1,
                        "command": ["sleep", f"{runtime:.1f}"],
                    },
                )


class FakeExecutor:
    """An executor that runs nothing. It waits as `sleep` would, and now and then it fails."""

    slots = 64
    kinds = ("*",)

    def __init__(self, options: Options, events: Events) -> None:
        self.resources: Resources = options.resources
        self._events = events
        self._tasks: dict[str, asyncio.Task[object]] = {}

    async def open(self) -> None: ...

    def renew(self, seconds: float, since: float) -> None: ...

    def start(self, assignment: NodeAssignment) -> None:
        self._events.started(assignment["key"], 29500)
        # A replica lasts until it is stopped.
        work = asyncio.Event().wait() if "replica" in assignment else self._pretend(assignment)
        self._tasks[assignment["key"]] = asyncio.create_task(work)

    async def _pretend(self, assignment: NodeAssignment) -> None:
        key, rank, seconds = assignment["key"], assignment["pods"][0]["rank"], 10.0
        with suppress(TypeError, ValueError):
            seconds = min(86_400, float((assignment["command"] or [""])[-1]))
        chance = random.Random(f"{assignment['action']} {assignment['attempt']}")
        steps = chance.randrange(1, _STEPS) if chance.random() < _FAILING_SHARE else _STEPS
        for step in range(1, steps + 1):
            self._events.output(key, rank, f"synthetic step {step} of {_STEPS}\n")
            await asyncio.sleep(seconds / _STEPS)
        del self._tasks[key]
        if steps == _STEPS:
            self._events.ended(key, "succeeded", 0)
        else:
            self._events.ended(key, "failed", 1, "a synthetic failure")

    def stop(self, key: str, grace: float) -> None:
        if key in self._tasks:
            self._tasks.pop(key).cancel()
            self._events.ended(key, "stopped")

    async def close(self) -> None:
        await cancel(*self._tasks.values())
