"""One check for each promise. Each sees every tick, and counts in `seen` how often its premise held."""

from itertools import combinations

from promises.books import borrowed
from promises.fleets import MODELS, total


class BrokenPromise(AssertionError):
    pass


class Check:
    def __init__(self, books, seen):
        self.books, self.seen = books, seen

    def before_tick(self):
        pass

    def after_tick(self, decisions):
        pass

    def require(self, condition, message):
        if not condition:
            raise BrokenPromise(f"{type(self).__name__}, at {self.books.now} s: {message}")


class NothingOvershoots(Check):
    """Promise 1: nothing overshoots a budget, a cluster or a node, and a gang starts whole."""

    def after_tick(self, decisions):
        books = self.books
        for placement in decisions.placed:
            job, cluster = books.jobs[placement.action], placement.cluster
            self.require(books.flying.count(job) == 1, f"{job.id} was placed twice")
            self.require(books.is_eligible(job), f"{job.id} started before it was eligible")
            self.require(cluster in (books.queues[job.queue].clusters or [cluster]), f"{job.id} is off route")
            for pod_set, model in zip(job.demand.pod_sets, placement.gpu_models, strict=True):
                allowed = pod_set.resources.gpu_models or [model]
                self.require(model in allowed, f"{job.id} got the model {model}")
            is_tracked = books.clusters[cluster].placement == "nodes"
            is_whole = len(placement.nodes) == job.demand.pod_count * is_tracked
            self.require(is_whole and placement.demand == job.demand, f"{job.id} did not start whole")
            self.seen["1: a gang started"] += job.demand.pod_count > 1
            if is_tracked:
                self._check_racks(job, [books.racks[cluster][node] for node in placement.nodes])

            neighbors = [other for other in books.flying if other.placement.cluster == cluster]
            used = total(other.holds for other in neighbors)
            self._within(job, "cluster", cluster, used, dict.fromkeys(used, 0) | books.sizes[cluster])
            for node in set(placement.nodes):
                used = total(pod for other in neighbors for name, pod in other.pods if name == node)
                self._within(job, "node", node, used, dict.fromkeys(used, 0) | books.nodes[cluster][node])
            for depth, owner in enumerate(books.paths[job.queue]):
                if books.caps[owner]:
                    kind = ("queue", "tenant", "higher tenant")[min(depth, 2)]
                    self._within(job, kind, owner, books.used(owner, books.flying), books.caps[owner])

    def _check_racks(self, job, racks):
        self.require(not job.demand.within or len(set(racks)) == 1, f"{job.id} is on several racks")
        self.seen["1: a gang kept to one rack"] += bool(job.demand.within) and len(racks) > 1
        for pod_set in job.demand.pod_sets:
            own, racks = racks[: pod_set.count], racks[pod_set.count :]
            self.require(not pod_set.within or len(set(own)) == 1, f"{job.id} has a pod set on several racks")
            if limit := pod_set.spread_limit:
                self.require(max(map(own.count, own)) <= limit, f"{job.id} passed its spread_limit")
                self.seen["1: a gang had to spread"] += pod_set.count > limit

    def _within(self, job, kind, name, used, limits):
        for resource, limit in limits.items():
            self.require(used[resource] <= limit, f"{job.id} overshoots the {resource} of {kind} {name}")
        self.seen[f"1: a {kind} was filled"] += any(0 < used[each] == n for each, n in limits.items())


class EvictionsStop(Check):
    """Promise 2: when nothing arrives or finishes, evictions stop.

    An action evicts in one tick at most between outside events, which bounds the evictions. The driver has
    a quiet phase that goes on for as long as they do, so a ring shows as a second eviction.
    """

    def after_tick(self, decisions):
        evictions = [stop for stop in decisions.stops if stop.cause == "preemption"]
        for stop in evictions:
            self.require(stop.eviction is not None, f"{stop.action} was evicted for nobody")
            evictor = stop.eviction.action
            self.require(evictor not in self.books.evictors, f"{evictor} evicts again with no outside event")
        self.seen["2: a tick evicted"] += bool(evictions)
        self.seen["2: one eviction followed another"] += bool(evictions and self.books.evictors)

    def after_quiet(self, had_evictions):
        self.require(not any(job.is_evicted for job in self.books.flying), "evictions do not stop")
        self.seen["2: evictions stopped"] += had_evictions


class HeadsStart(Check):
    """Promise 3: if work ends, a feasible head under a holding policy starts.

    The driver follows one gang under an endless stream of small work. The stream leaves out what the promise
    excuses, and the rest of the work is finite, so nothing may keep the gang waiting for ever.
    """

    def holds(self, queue):
        """Tell whether a queue's heads become overdue, and so hold against its equals, within a stream."""
        return queue.hold_after not in (None, "auto")

    def is_excused(self, gang, queue, demand):
        """Tell whether an endless stream of this demand in this queue has a right to starve the gang."""
        books = self.books
        if queue.name == gang.queue:
            return False
        if queue.priority > books.queues[gang.queue].priority:
            return True
        guarantors = books.apart(queue.name, gang.queue) if queue.preempt else []
        guarantors += [queue.name] * (queue.lend != "any")
        named = {name for owner in guarantors for name in books.guarantees[owner]}
        pod = demand.pod_sets[0].resources
        return bool(named & ({"gpu", *MODELS} if pod.gpus else {"cpu"}))

    def after_stream(self, gang, steps, has_started):
        self.require(has_started, f"{gang.id} of {gang.queue} still waits after {steps} steps")
        self.seen["3: a gang waited under a stream"] += steps > 1


class GuaranteesComeBack(Check):
    """Promise 4: an entitled action starts within one grace period if only borrowers are in its way.

    The premise is a sufficient condition, which must hold before and after every tick of that period. The
    action is the first that waits in its queue, no other queue has a claim or an unlent guarantee that could
    compete, and a search through sets of preemptible borrowers finds one whose room is enough.
    """

    MOST_CANDIDATES = 7

    def __init__(self, books, seen):
        super().__init__(books, seen)
        self.grace = max(queue.grace for queue in books.fleet.queues)
        self.entitled = []  # The jobs for which the premise held before the present tick.
        self.owed = {}  # By job: since when the premise has held, and what kinds of case it is.

    def before_tick(self):
        pending, oldest = self.books.pending(), {}
        for job in pending:
            oldest.setdefault(job.queue, job)
        self.entitled = [
            job
            for job in oldest.values()
            if (job in self.owed or job.id not in self.books.evictors) and self._premise(job, pending)
        ]

    def after_tick(self, decisions):
        books = self.books
        before, self.owed = self.owed, {}
        for job in self.entitled:
            if job.placement:
                self.seen.update(f"4: reclaimed {kind}" for kind in (before[job][1] if job in before else ()))
            elif kinds := self._premise(job, books.pending()):
                since, _ = self.owed[job] = before.get(job, (books.now, kinds))
                is_late = books.now > since and books.now >= since + self.grace
                self.require(not is_late, f"{job.id} of {job.queue} has been owed its room since {since} s")

    def _premise(self, job, pending):
        books = self.books
        if not books.queues[job.queue].preempt or len(job.demand.pod_sets) > 1 or books.unlent(job.queue):
            return None
        if not any(books.guarantees[owner] for owner in books.paths[job.queue]):
            return None
        if any(other.is_claimant for other in pending if other is not job):
            return None
        staying = [other for other in books.flying if other.stops_at is None]
        for option in books.options(job):
            if kinds := self._reclaims(job, option, staying):
                rivals = (other for other in pending if other.queue != job.queue)
                return None if any(self._might_not_borrow(o, job, staying) for o in rivals) else kinds
        return None

    def _might_not_borrow(self, rival, job, staying):
        """Tell whether a waiting action might be within a guarantee, and so have as good a claim."""
        books = self.books
        guarantors = [owner for owner in books.apart(rival.queue, job.queue) if books.guarantees[owner]]
        if guarantors and len(rival.demand.pod_sets) > 1:
            return True
        return any(
            borrowed(need, total([books.used(owner, staying), need]), books.guarantees[owner]) != set(need)
            for owner in guarantors
            for _, _, need in books.options(rival)
        )

    def _reclaims(self, job, option, staying):
        """Return the kinds of case that this is, if the job is entitled to room that borrowers hold."""
        books, (cluster, _, need) = self.books, option
        path = books.paths[job.queue]
        if books.exceeds(job.queue, need, books.flying):
            return None
        # Work that is stopping counts against the job's guarantee, as it is still charged.
        guarantors = [
            owner
            for owner in path
            if books.guarantees[owner]
            and not borrowed(need, total([books.used(owner, books.flying), need]), books.guarantees[owner])
        ]
        if not guarantors:
            return None
        # A tenant's guarantee gives no right against work under that tenant, waiting or in flight.
        if any(guarantors[0] in books.paths[o.queue] for o in books.pending() if o.queue != job.queue):
            return None
        capped = {owner: lack for owner in path[1:] if (lack := books.exceeds(owner, need, staying))}
        kinds = [
            "on tracked nodes" if books.clusters[cluster].placement == "nodes" else "by totals",
            "by a queue's guarantee" if guarantors[0] == job.queue else "by a tenant's guarantee",
        ]
        if any(books.exceeds(owner, need, books.flying) for owner in path[1:]):
            kinds.append("under a tenant's cap")
        if books.fits(job, option, staying):
            return kinds

        lacking = books.lacks(cluster, need, staying)
        candidates = {}
        for other in reversed(staying):
            if other.preemptible and guarantors[0] not in books.paths[other.queue]:
                short = set().union(*(lack for o, lack in capped.items() if o in books.paths[other.queue]))
                if other.placement.cluster == cluster:
                    short |= lacking
                # With nothing lacking in total, what the nodes lack depends on which are chosen. A victim
                # must then borrow all that it holds of the job's needs.
                is_in_the_way = bool(other.pods) and other.placement.cluster == cluster
                if self._may_evict(job, other, staying, short, need if is_in_the_way else ()):
                    candidates[other] = short, need if is_in_the_way else ()
        if not books.fits(job, option, [other for other in staying if other not in candidates]):
            return None
        youngest = list(candidates)[: self.MOST_CANDIDATES]
        for count in range(1, len(youngest) + 1):
            for victims in combinations(youngest, count):
                left = [other for other in staying if other not in victims]
                # Each must borrow even if it is the last to go, which is enough in any order.
                if books.fits(job, option, left) and all(
                    self._may_evict(job, victim, [*left, victim], *candidates[victim]) for victim in victims
                ):
                    return kinds
        return None

    def _may_evict(self, job, victim, flying, short, node_needs):
        books = self.books
        unprotected = set(victim.holds)
        for owner in books.apart(victim.queue, job.queue):
            if books.guarantees[owner]:
                unprotected &= borrowed(victim.holds, books.used(owner, flying), books.guarantees[owner])
        contested = (set(node_needs) & set(victim.holds)) - {"slots"}
        is_other_model = any(name in MODELS and name not in victim.holds for name in short)
        wanted = short - {"gpu"} if is_other_model else short
        return bool(unprotected & wanted) or (bool(contested) and contested <= unprotected)


class IdleFleetsTakeWork(Check):
    """Promise 5: an idle fleet leaves no feasible work waiting."""

    def __init__(self, books, seen):
        super().__init__(books, seen)
        self.infeasible = set()

    def after_tick(self, decisions):
        books = self.books
        if len(books.flying) == len(decisions.placed) > 0:
            self.seen["5: an idle fleet had feasible work"] += 1
        for job in () if books.flying else books.pending():
            if job not in self.infeasible:
                self.require(not books.is_feasible(job), f"the fleet is idle, yet {job.id} waits")
                self.infeasible.add(job)
                self.seen["5: work waited on an idle fleet"] += 1


class OnlyBorrowersAreEvicted(Check):
    """The other half of a guarantee: work within one is never evicted, and each eviction has a right."""

    def after_tick(self, decisions):
        books = self.books
        for stop in decisions.stops:
            if not (eviction := stop.eviction):
                continue
            victim, evictor = books.jobs[stop.action], books.queues[eviction.queue]
            self.require(books.jobs[eviction.action].queue == evictor.name, f"{eviction} names another queue")
            is_allowed = victim.preemptible and evictor.preempt
            self.require(is_allowed, f"{victim.id} may not be evicted by {evictor.name}")
            self.require(stop.grace == books.queues[victim.queue].grace, f"{victim.id} got the wrong grace")
            if evictor.name == victim.queue:
                has_right = (
                    eviction.right == "priority" and books.jobs[eviction.action].priority > victim.priority
                )
                self.seen["a victim of the same queue"] += 1
            elif eviction.right == "priority":
                has_right = evictor.priority > books.queues[victim.queue].priority
            else:
                guarantor = eviction.guarantor
                has_right = (
                    guarantor in books.apart(evictor.name, victim.queue) and books.guarantees[guarantor]
                )
            self.require(has_right, f"{victim.id} was evicted without the right in {eviction}")
            for owner in books.apart(victim.queue, evictor.name):
                if guarantee := books.guarantees[owner]:
                    borrows = borrowed(victim.holds, books.used(owner, books.flying), guarantee)
                    self.require(borrows, f"{victim.id} was evicted within the guarantee of {owner}")
                    self.seen["a victim had a guarantee"] += 1


CHECKS = (
    NothingOvershoots,
    EvictionsStop,
    HeadsStart,
    GuaranteesComeBack,
    IdleFleetsTakeWork,
    OnlyBorrowersAreEvicted,
)
