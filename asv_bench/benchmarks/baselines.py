"""The headline's 1,000 jobs, decided by other means. As there, submitting them is not timed.

Only the reference model does all that the tick does. Each docstring says what its baseline leaves out.
"""

import logging
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from . import headline
from .published import connect_workers

TESTS = Path(__file__).resolve().parents[2] / "tests"
COLUMNS = ["cpu", "memory", "gpu", "H100", "A100"]


def amounts(resources, count=1):
    """GPUs of a named model count twice: under that model, and under `gpu`."""
    gpus = resources.gpus or 0
    each = {"cpu": resources.cpu_milli, "memory": resources.memory_bytes, "gpu": gpus}
    each |= dict.fromkeys(resources.gpu_models, gpus)
    return Counter({name: amount * count for name, amount in each.items() if amount})


def asked(demand):
    return sum((amounts(pods.resources, pods.count) for pods in demand.pod_sets), Counter())


def capacity(cluster):
    return sum((amounts(group.resources, group.count) for group in cluster.nodes), Counter())


def require_all(assigned, jobs=headline.ACTIONS):
    if assigned != jobs:
        raise RuntimeError(f"{assigned} jobs were assigned, not {jobs}")


class NumpyLoop:
    """A Python loop that tests each action against its queue's caps and every cluster in one expression.

    It takes actions as they came and the first cluster that fits, with no node shapes, ranking or workers.
    """

    number = 1
    warmup_time = 0
    repeat = (20, 20, 10.0)

    def setup(self):
        traffic = headline.traffic()
        self.free = np.array([self.row(capacity(cluster)) for cluster in headline.CLUSTERS])
        room = {name: self.caps(queue) for name, queue in traffic.scheduler.queues.items()}
        self.actions = [(self.row(asked(demand), 1), room[queue]) for demand, queue in traffic.requests]

    def row(self, amounts, actions=headline.ACTIONS):
        return np.array([*(amounts[name] for name in COLUMNS), actions], dtype=np.int64)

    def caps(self, queue):
        limits = amounts(queue.max_resources)
        limits["H100"] = limits["A100"] = limits["gpu"]
        return self.row(limits, queue.action_concurrency)

    def time_assign(self):
        free, placed = self.free, []
        for need, room in self.actions:
            fits = (np.minimum(free, room) >= need).all(axis=1).tolist()
            if True in fits:
                cluster = fits.index(True)
                free[cluster] -= need
                room -= need
                placed.append(cluster)
        require_all(len(placed))


class ReferenceModel:
    """The model in `tests/reference`, which is written to be checked and works every sum out again.

    It gets only the first 100 jobs: its time grows faster than their number, and 100 take seconds.
    """

    params = [100]
    param_names = ["jobs"]
    number = 1
    warmup_time = 0
    rounds = 1
    repeat = (1, 3, 10.0)

    def setup(self, jobs):
        if str(TESTS) not in sys.path:
            sys.path.append(str(TESTS))
        from reference import ReferenceScheduler

        traffic = headline.traffic()
        queues = list(traffic.scheduler.queues.values())
        self.model = ReferenceScheduler(headline.CLUSTERS, queues, now=0, use_workers=True)
        connect_workers(self.model)
        for n, (demand, queue) in enumerate(traffic.requests[:jobs]):
            self.model.submit(f"action-{n}", demand, queue=queue)

    def time_assign(self, jobs):
        require_all(len(self.model.tick(chosen_victims={}).placed), jobs)


class Dask:
    """Dask's `SchedulerState` takes the jobs from released to processing, with no server and no sockets.

    Each of 30 workers has a tenth of a cluster. Dask has no queue caps, and its scheduler compares a task's
    resources with a worker's total: the worker itself waits until they are free.
    """

    number = 1
    warmup_time = 0
    repeat = (10, 10, 10.0)

    def setup(self):
        from dask.task_spec import Task

        traffic = headline.traffic()
        self.state = state = dask_state()
        client = state.clients["client"]
        for n, (demand, queue) in enumerate(traffic.requests):
            key = f"action-{n}"
            task = state.new_task(key, Task(key, int), "released")
            task.priority = (-traffic.scheduler.queues[queue].priority, 0, n)
            task.resource_restrictions = dict(asked(demand))
            task.who_wants = {client}
            client.wants_what.add(task)
        # Dask takes its recommendations from the end.
        last_first = sorted(state.tasks.values(), key=lambda task: task.priority, reverse=True)
        self.recommendations = {task.key: "waiting" for task in last_first}

    def time_assign(self):
        self.state._transitions(self.recommendations, {}, {}, "benchmark")
        require_all(sum(len(worker.processing) for worker in self.state.workers.values()))


def dask_state():
    """`distributed` is imported here, since asv imports this file for every other benchmark too."""
    from distributed.collections import HeapSet
    from distributed.core import Status
    from distributed.scheduler import ClientState, SchedulerState, WorkerState
    from sortedcontainers import SortedDict

    class State(SchedulerState):
        def log_event(self, topic, msg):
            pass

    logging.getLogger("distributed").setLevel(logging.WARNING)
    state = State(
        aliases={},
        clients={"client": ClientState("client")},
        workers=SortedDict(),
        host_info={},
        resources={},
        tasks={},
        unrunnable={},
        queued=HeapSet(key=lambda task: task.priority),
        validate=False,
    )
    for cluster in headline.CLUSTERS:
        share = {name: total // headline.WORKERS_PER_CLUSTER for name, total in capacity(cluster).items()}
        for n in range(headline.WORKERS_PER_CLUSTER):
            name = f"{cluster.name}-{n}"
            worker = WorkerState(
                # Only a name. An inproc address would have Dask open a socket to learn this host's IP.
                address=f"tcp://127.0.0.1:{1 + len(state.workers)}",
                status=Status.running,
                pid=0,
                name=name,
                nthreads=headline.ACTIONS,
                memory_limit=share["memory"],
                local_directory="",
                nanny=None,
                server_id=name,
                scheduler=state,
            )
            worker.resources, worker.used_resources = dict(share), dict.fromkeys(share, 0)
            for resource, amount in share.items():
                state.resources.setdefault(resource, {})[worker.address] = amount
            state.workers[worker.address] = worker
            state.running.add(worker)
            state.total_nthreads += worker.nthreads
            state.check_idle_saturated(worker)
    return state
