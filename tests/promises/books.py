"""What the checks know: the fleet as declared, the calls that were made, and the decisions that came back."""

from collections import Counter

import attrs

from promises.fleets import MODELS, amounts, held, nodes_of, racks_of, total
from vecsched import Scheduler


@attrs.define(eq=False)
class Job:
    id: str
    queue: str
    demand: object
    preemptible: bool
    runtime: int
    priority: int = 0
    rank: float = 0
    held: bool = False
    after: tuple = ()
    not_before: float = 0
    placement: object = None
    placed_at: float | None = None
    holds: dict | None = None  # Everything that it holds, with its worker slot.
    pods: list = attrs.Factory(list)  # Each pod's node, and what it holds there.
    stops_at: float | None = None
    is_evicted: bool = False
    is_claimant: bool = False  # It has evicted others and has not started since.


class Books:
    def __init__(self, fleet):
        self.fleet = fleet
        self.now = 0
        self.queues = {queue.name: queue for queue in fleet.queues}
        self.clusters = {cluster.name: cluster for cluster in fleet.clusters}
        self.nodes = {cluster.name: nodes_of(cluster) for cluster in fleet.clusters}
        self.racks = {cluster.name: racks_of(cluster) for cluster in fleet.clusters}
        self.sizes = {name: total(nodes.values()) for name, nodes in self.nodes.items()}
        for size in self.sizes.values():
            size["slots"] = fleet.slots or 10**6
        # An owner is a queue or a tenant. A queue's path is itself and then each tenant above it.
        self.owners = {owner.name: owner for owner in (*fleet.queues, *fleet.tenants)}
        self.paths = {queue.name: self._path(queue) for queue in fleet.queues}
        self.guarantees = {name: amounts(owner.guaranteed) for name, owner in self.owners.items()}
        self.caps = {
            name: amounts(owner.max_resources) | dict(owner.max_accelerators)
            for name, owner in self.owners.items()
        }
        for queue in fleet.queues:
            if queue.action_concurrency is not None:
                self.caps[queue.name]["slots"] = queue.action_concurrency
        self.jobs = {}  # Unfinished jobs, in order of submission.
        self.succeeded = set()
        self.flying = []  # Jobs in flight, in order of placement.
        self.evictors = set()  # Who has evicted since the last outside event, before the present tick.
        self._starts_alone = {}

    def _path(self, queue):
        path, tenant = [queue.name], queue.tenant
        while tenant:
            path.append(tenant)
            tenant = self.owners[tenant].parent
        return path

    def outside_event(self):
        self.evictors.clear()

    def submitted(self, job):
        self.jobs[job.id] = job
        self.outside_event()

    def age_deferred_jobs(self, seconds):
        """Let time pass, which moves on the rank of each job that has never been eligible."""
        for job in self.jobs.values():
            if not self.is_eligible(job):
                job.rank += seconds
        self.now += seconds

    def left(self, job, outcome):
        """Record that a job's attempt has ended. An evicted job waits again."""
        self.flying.remove(job)
        self.succeeded |= {job.id} if outcome == "succeeded" else set()
        if outcome == "succeeded" or not job.is_evicted:
            del self.jobs[job.id]
            self.outside_event()
        job.placement, job.stops_at, job.is_evicted = None, None, False

    def decided(self, decisions):
        for ended in decisions.ended:  # Their prerequisites were stopped at their limits.
            del self.jobs[ended.action]
            self.outside_event()
        for placement in decisions.placed:
            job = self.jobs[placement.action]
            pods = [
                held(pod_set.resources, model)
                for pod_set, model in zip(job.demand.pod_sets, placement.gpu_models, strict=True)
                for _ in range(pod_set.count)
            ]
            job.placement, job.placed_at, job.is_claimant = placement, self.now, False
            job.holds = total([*pods, {"slots": 1}])
            job.pods = list(zip(placement.nodes, pods, strict=False))
            self.flying.append(job)
        for stop in decisions.stops:
            job = self.jobs[stop.action]
            if job.stops_at is None:
                job.stops_at, job.is_evicted = self.now + stop.grace, stop.cause == "preemption"
            if stop.eviction and self.jobs[stop.eviction.action].placement is None:
                self.jobs[stop.eviction.action].is_claimant = True

    def pending(self):
        """Return the eligible jobs that wait, each queue's in its order."""
        waiting = [job for job in self.jobs.values() if job.placement is None and self.is_eligible(job)]
        return sorted(waiting, key=lambda job: (-job.priority, job.rank))

    def is_eligible(self, job):
        return not (
            job.held or job.not_before > self.now or any(id not in self.succeeded for id in job.after)
        )

    def used(self, owner, jobs):
        """Return what those of `jobs` hold that are under a queue or a tenant."""
        return total(job.holds for job in jobs if owner in self.paths[job.queue])

    def apart(self, queue, other):
        """Return the part of a queue's path that it does not share with another queue."""
        return [owner for owner in self.paths[queue] if owner not in self.paths[other]]

    def unlent(self, queue):
        """Return the guarantees that queues other than this one do not lend freely."""
        others = [other for other in self.fleet.queues if other.name != queue and other.lend != "any"]
        return [self.guarantees[other.name] for other in others if other.guaranteed]

    def options(self, job):
        """Yield each cluster that a job of one pod set may use, with a pod's needs on each model there."""
        (pod_set,) = job.demand.pod_sets
        for cluster in self.queues[job.queue].clusters or self.clusters:
            models = (pod_set.resources.gpu_models or MODELS) if pod_set.resources.gpus else [None]
            for model in models:
                pod = held(pod_set.resources, model)
                if sum(_copies(pod, node) for node in self.nodes[cluster].values()) >= pod_set.count:
                    yield cluster, pod, {name: n * pod_set.count for name, n in pod.items()} | {"slots": 1}

    def lacks(self, cluster, need, beside):
        """Return the resources of which a cluster has too little in total beside those jobs."""
        used = total(job.holds for job in beside if job.placement.cluster == cluster)
        return {name for name, amount in need.items() if used[name] + amount > self.sizes[cluster][name]}

    def exceeds(self, owner, need, beside):
        """Return the resources in which a need does not fit an owner's budget beside those jobs."""
        if not (caps := self.caps[owner]):
            return set()
        used = self.used(owner, beside)
        return {name for name, cap in caps.items() if name in need and used[name] + need[name] > cap}

    def fits(self, job, option, beside):
        cluster, pod, need = option
        if self.lacks(cluster, need, beside):
            return False
        if any(self.exceeds(owner, need, beside) for owner in self.paths[job.queue]):
            return False
        if self.clusters[cluster].placement != "nodes":
            return True
        free = {name: Counter(node) for name, node in self.nodes[cluster].items()}
        for other in beside:
            for node, taken in other.pods if other.placement.cluster == cluster else ():
                free[node].subtract(taken)
        (pod_set,) = job.demand.pod_sets
        by_rack = total({self.racks[cluster][name]: _copies(pod, node)} for name, node in free.items())
        room = [min(pods, pod_set.spread_limit or pods) for pods in by_rack.values()]
        return (max(room) if job.demand.within or pod_set.within else sum(room)) >= pod_set.count

    def is_feasible(self, job):
        """Tell whether a job could start with nothing in flight.

        Counting settles that for one pod set. How several interlock, and which nodes an unlent guarantee
        keeps, is left to the scheduler, so in those cases a new one is given the job alone.
        """
        if len(job.demand.pod_sets) == 1:
            if not any(self.fits(job, option, []) for option in self.options(job)):
                return False
            if not self.unlent(job.queue):
                return True
        key = job.queue, job.demand, job.preemptible
        if key not in self._starts_alone:
            alone = Scheduler(self.fleet.clusters, self.fleet.queues, self.fleet.tenants, clock=lambda: 0)
            alone.submit("alone", job.demand, queue=job.queue, preemptible=job.preemptible)
            self._starts_alone[key] = len(alone.tick().placed) == 1
        return self._starts_alone[key]


def _copies(pod, node):
    return min(node.get(name, 0) // amount for name, amount in pod.items())


def borrowed(holds, used, guarantee):
    """Return the resources that an action borrows under a guarantee. `used` includes the action."""
    named = [name for name in guarantee if name in holds]
    is_covered = bool(named) and all(used[name] <= guarantee[name] for name in named)

    def borrows(name):
        if name == "gpu" or name in MODELS:
            name = next((each for each in named if each == "gpu" or each in MODELS), None)
            return name is None or used[name] > guarantee[name]
        return used[name] > guarantee[name] if name in guarantee else not is_covered

    return set(filter(borrows, holds))
