"""Whether an action may evict a set of victims, and what is then kept for it.

Several sets may be allowed, and finding the best is a knapsack problem. So the model is told which set the
engine chose, and checks it. Where the engine chose none, the model searches to see that there is none.
"""

from itertools import combinations

from reference import lending, lifecycle
from reference.amounts import Scene, assignments_of, node_and_name
from reference.gate import every_model_choice
from reference.guarantees import Borrowed, loss_breaks_guarantee, lowest_guarantor, protectors
from reference.reservations import ends_of
from reference.things import Nomination

MOST_SEARCHED = 7  # The most candidates whose every subset is tried.


def is_preemptible(action):
    return action.options.preemptible and not action.options.environment


class Place:
    """An action that wants to start on one cluster with one choice of models.

    In its methods, `victims` have ended, and so has all that is stopping. `reservations` is None unless the
    action is behind a head.
    """

    def __init__(self, gate, cluster, models, reservations):
        self.gate, self.world, self.cluster, self.models = gate.only(models), gate.world, cluster, models
        self.reservations = reservations
        self.stopping = self.world.in_flight(state="stopping")

    def is_possible(self):
        """Tell whether the action would fit the empty cluster, with what its own queue has left."""
        world, queue = self.world, self.gate.queue
        quotas = [world.full_quota(queue), world.remaining_of(queue, self.stopping)]
        return self.gate.fits(self.cluster, quotas, [world.available_when_empty(self.cluster)])

    def end_after(self, victims):
        grace = max((self.world.queue_of(victim).grace for victim in victims), default=0)
        return ends_of(self.gate.action, self.world.now + grace)

    def others_spares(self, end, gone):
        return [], []

    def way(self, victims, end=None):
        world, gone = self.world, [*self.stopping, *victims]
        quotas, capacities = (
            [world.quota_remaining(self.gate.queue, gone)],
            [world.available(self.cluster, gone)],
        )
        if self.reservations:
            spares = self.reservations.spares_for_preemptor(
                self.gate, self.cluster, end or self.end_after(victims)
            )
            if spares is None:
                return None
            others = self.others_spares(end or self.end_after(victims), gone)
            quotas, capacities = quotas + spares[0] + others[0], capacities + spares[1] + others[1]
        return self.gate.way(self.cluster, quotas, capacities)

    def short_on_cluster(self, way, gone):
        """Return what the action lacks in total, on its nodes, or since it is not lent. None is now."""
        available, need = self.world.available(self.cluster, gone), self.gate.capacity_need(way)
        short = available.lacks(need) - {"gpu"}
        in_models = sum(need[name] - available[name] for name in short if name.startswith("model:"))
        if need["gpu"] and need["gpu"] - available["gpu"] > in_models:
            short.add("gpu")
        tracked = self.cluster.hardware.tracked
        short = {
            f"model:{tracked[node].model}" if node and name == "gpu" else name
            for node, name in map(node_and_name, short)
        }
        return short | lending.not_lent(self.gate, self.cluster, way, available.scene)

    def short_under(self, tenants, gone):
        need = self.gate.quota_need(self.models)
        return {name for t in tenants for name in self.world.remaining_of(t, gone or ()).lacks(need)}

    def right_against(self, victim, way, gone):
        """Return the owner whose guarantee entitles the action, or else `priority`, or None."""
        world, queue, theirs = self.world, self.gate.queue, self.world.queue_of(victim)
        short = self.short_on_cluster(way, gone) | self.short_under(world.owners(queue)[1:], gone)
        guarantor = lowest_guarantor(world, queue, self.gate.demand, way, short_of=short, gone=self.stopping)
        if guarantor in (queue, *protectors(world, queue, theirs)):
            return guarantor
        return "priority" if theirs.priority < queue.priority else None

    def _protectors(self, victim):
        return protectors(self.world, self.world.queue_of(victim), self.gate.queue)

    def _gone(self, earlier):
        return [*self.stopping, *self.world.charged_nominations, *earlier]

    def borrows_what_is_short(self, victim, way, earlier):
        world, owners = self.world, self._protectors(victim)
        common = world.owners(world.queue_of(victim))[len(owners) :]
        short = self.short_under(common, self.stopping)
        if victim.cluster == self.cluster.name:
            short |= self.short_on_cluster(way, self.stopping)
        gone = self._gone(earlier)
        return Borrowed(world, owners, victim.charged, victim.models, gone, is_charged=True).any_of(short)

    def is_harmful(self, victim, earlier=()):
        return loss_breaks_guarantee(self.world, self._protectors(victim), victim, self._gone(earlier))

    def allows(self, victims):
        way = self.way(victims := youngest_first(victims))
        return way is not None and all(
            self.right_against(victim, way, self.stopping)
            and self.borrows_what_is_short(victim, way, victims[:index])
            for index, victim in enumerate(victims)
        )

    def candidates(self):
        """Return the actions that might be victims, the preferred first."""
        world, queue = self.world, self.gate.queue
        anywhere = self.short_under(world.owners(queue)[1:], self.stopping)
        flying = world.in_flight() if anywhere else world.in_flight(cluster=self.cluster.name)
        flying = [a for a in flying if is_preemptible(a) and a.state != "stopping" and a.queue != queue.name]
        return sorted(youngest_first(flying), key=lambda action: world.queue_of(action).priority)

    def any_allowed_set(self):
        candidates = self.candidates()
        if not 0 < len(candidates) <= MOST_SEARCHED or self.way(candidates, self.end_after([])) is None:
            return None
        self.world.fired["no set of victims is allowed"] += 1
        subsets = (each for size in range(len(candidates)) for each in combinations(candidates, size + 1))
        return next(filter(self.allows, subsets), None)

    def check_choice(self, victims):
        """Check that the victims are all needed, and that no plainly better one would have done."""
        for spared in victims:
            fewer = [victim for victim in victims if victim is not spared]
            assert not self.allows(fewer), f"{spared.id} is evicted without need"
        if not self.cluster.hardware.tracks:
            best = [each for each in self.candidates() if not self.is_harmful(each)][:1]
            assert best == victims or not self.allows(best), f"evicting {best[0].id} would have been enough"

    def nominate(self, end):
        world, gate = self.world, self.gate
        self.stopping = world.in_flight(state="stopping")
        way = self.way([], end)
        awaited = [(action, action.attempt) for action in self.stopping]
        lifecycle.nominate(
            world, Nomination(gate.action, gate.queue.name, self.cluster.name, gate.demand, way, awaited)
        )
        if self.reservations:
            self.reservations.shrink(gate, self.cluster, way, end)
        world.fired["nominated on nodes"] += bool(assignments_of(way))
        world.fired["nominated behind a head"] += bool(
            self.reservations and self.reservations.own(gate.action)
        )

    def lacks_only_what_is_stopping(self):
        way, tenants = self.way([]), self.world.owners(self.gate.queue)[1:]
        return way is not None and (self.short_on_cluster(way, None) or self.short_under(tenants, None))

    def nominate_for_stopping(self):
        """Nominate an action that fits once all has stopped, if it is entitled or could have evicted that."""
        world, way = self.world, self.way([])
        for action in sorted(self.stopping, key=lambda action: -action.stop_order):
            right = self.right_against(action, way, None)
            if right and (right != "priority" or is_preemptible(action)):
                if self.way([], self.end_after([action])) is None:
                    return False
                world.fired["nominated without a victim"] += 1
                self.nominate(self.end_after([action]))
                return True
        return False

    def evict(self, victims):
        world, way = self.world, self.way(victims)
        self.check_choice(victims)
        rights = [self.right_against(victim, way, self.stopping) for victim in victims]
        for victim, right in zip(victims, rights, strict=True):
            guarantor = None if right == "priority" else right.name
            victim.eviction = self.gate.action.id, "guarantee" if guarantor else right, guarantor
            world.fired["reclaim" if guarantor else "priority preemption"] += 1
            world.fired["reclaim by a tenant's guarantee"] += right not in ("priority", self.gate.queue)
            world.fired["victim on another cluster"] += victim.cluster != self.cluster.name
            lifecycle.stop(world, victim, "preemption")
        world.have_evicted.add(self.gate.action)
        self.nominate(self.end_after(victims))


class OwnPlace(Place):
    """The same for victims of the action's own queue: no guarantee protects them, and reservations hold."""

    def is_possible(self):
        world = self.world
        quotas = [world.full_quota(self.gate.queue)]
        return bool(self._outranked()) and self.gate.fits(
            self.cluster, quotas, [world.available_when_empty(self.cluster)]
        )

    def others_spares(self, end, gone):
        return self.reservations.others_spares_for_preemptor(self.gate, self.cluster, end, gone)

    def right_against(self, victim, way, gone):
        return "priority"

    def _short_of_quota(self):
        short = self.short_under(self.world.owners(self.gate.queue), self.stopping)
        return {"slot" if name == "action" else name for name in short}

    def borrows_what_is_short(self, victim, way, earlier):
        short = self._short_of_quota()
        if victim.cluster == self.cluster.name:
            short |= self.short_on_cluster(way, self.stopping)
        return Borrowed(self.world, [], victim.charged, victim.models).any_of(short)

    def is_harmful(self, victim, earlier=()):
        return False

    def _outranked(self):
        action = self.gate.action
        flying = self.world.in_flight(queue=action.queue)
        return [
            a for a in flying if is_preemptible(a) and a.state != "stopping" and a.priority < action.priority
        ]

    def candidates(self):
        near = [a for a in self._outranked() if a.cluster == self.cluster.name or self._short_of_quota()]
        return sorted(youngest_first(near), key=lambda action: action.priority)

    def evict(self, victims):
        self.world.fired["eviction within a queue"] += 1
        self.world.fired["eviction for a queue's own quota"] += bool(self._short_of_quota())
        super().evict(victims)


def youngest_first(actions):
    return sorted(actions, key=lambda action: (-action.placed_at, -action.number))


def preempt(gate, chosen, reservations, is_behind=False):
    """Nominate an action, evicting if need be, and tell whether that was done.

    `chosen` has the ids of the victims that the engine chose for it in this tick.
    """
    world = gate.world
    if not (gate.queue.preempt and world.gate == "enforce"):
        return False
    places = _possible_places(Place, gate, reservations if is_behind else None)
    if without_victims := [place for place in places if place.lacks_only_what_is_stopping()]:
        return any(place.nominate_for_stopping() for place in without_victims)
    if gate.action in world.have_evicted:
        world.fired["has evicted since the last outside event"] += 1
        return False
    victims = [world.actions[id] for id in chosen]
    return _evict(gate, victims, places) or _evict(
        gate, victims, _possible_places(OwnPlace, gate, reservations)
    )


def _possible_places(kind, gate, reservations):
    places = [
        kind(gate, cluster, models, reservations)
        for cluster in gate.usable()
        for models in every_model_choice(gate.demand, gate.hardware(cluster))
    ]
    return [place for place in places if place.is_possible()]


def _evict(gate, victims, places):
    """Evict the engine's victims if some place allows them. Otherwise check that no place allows any."""
    places = [place for place in places if place.way([]) is None]
    for place in places if victims else ():
        if set(victims) <= set(place.candidates()) and place.allows(victims):
            place.evict(victims)
            return True
    for place in places:
        missed = place.any_allowed_set()
        assert not missed, f"{gate.action.id} could have evicted {[victim.id for victim in missed]}"
    return False


def fits_as_planned(gate, nomination, gone=None):
    """Tell whether a nominee fits the very place that was kept for it, now or once `gone` have ended."""
    world, cluster, way = gate.world, gate.world.clusters[nomination.cluster], nomination.models
    scene = Scene("now") if gone is None else Scene("later", tuple(gone))
    return (
        cluster in world.routes(gate.queue)
        and cluster.healthy
        and world.has_workers(cluster)
        and gate.has_worker(cluster, scene)
        and all(cluster.hardware.runs_on(node, gate.kind) for node, _ in assignments_of(way))
        and all(world.takes_pods(cluster, node, scene.kind) for node, _ in assignments_of(way))
        and world.quota_remaining(gate.queue, gone or ()).covers(gate.quota_need(way))
        and world.available(cluster, gone).covers(gate.capacity_need(way))
        and not lending.not_lent(gate, cluster, way, scene)
        and lending.leaves_usable(gate, cluster, way, scene)
    )


def still_awaits(gate, nomination):
    """Tell whether a nominee will fit once the attempts that it still waits for have stopped."""
    gone = [
        action
        for action, attempt in nomination.awaited
        if (action.state, action.attempt) == ("stopping", attempt)
    ]
    return gone and fits_as_planned(gate, nomination, gone)
