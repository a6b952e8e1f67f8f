"""Whom a head evicts, and how long its nomination stands."""

from reference import lending, lifecycle
from reference.amounts import Way, asked, assignments_of, node_and_name, on_node
from reference.gate import choosing_order, model_choices
from reference.nodes import Packer
from reference.state import capacity_charge
from reference.things import Nomination


class Search:
    """One head's search for victims on one cluster.

    In its methods, `chosen` is the victims so far, and `level` is the possible victims up to some priority.
    """

    def __init__(self, gate, cluster):
        self.gate, self.world, self.cluster = gate, gate.world, cluster
        self.stopping = self.world.in_flight(state="stopping")
        reclaims = lending.would_be_within(self.world, gate.queue, gate.demand)
        reclaims = reclaims and lending.draws_on_guarantee(gate.queue, gate.demand, cluster.hardware)
        self.candidates = [
            action
            for action in self.world.in_flight(cluster=cluster.name)
            if action.options.preemptible and not action.options.environment and action.state != "stopping"
            if action.queue != gate.queue.name and (reclaims or self.priority(action) < gate.queue.priority)
            if self.borrows(action, [])
        ]
        self.candidates.sort(key=lambda action: (self.priority(action), -action.placed_at, -action.number))

    def priority(self, action):
        return self.world.queue_of(action).priority

    def borrows(self, action, chosen):
        gone = [*self.stopping, *self.world.charged_nominations, *chosen]
        return not lending.is_within(self.world, self.world.queue_of(action), gone)

    def available(self, chosen):
        return self.world.available(self.cluster, self.stopping + chosen)

    def quota(self, chosen):
        return self.world.quota_remaining(self.gate.queue, self.stopping + chosen)

    def way(self, chosen):
        return self.gate.way(self.cluster, [self.quota(chosen)], [self.available(chosen)])

    def target(self, level):
        """Return the `Way` that the head would get if all of `level` were evicted, or None."""
        gate, hoped = self.gate, self.available(level)
        for models in model_choices(gate.demand, self.cluster.hardware, self.available([])):
            if self.quota([]).covers(gate.quota_need(models)) and hoped.covers(gate.capacity_need(models)):
                if not self.cluster.hardware.tracks:
                    return models
                assignments = VictimPacker(self, level).pack(choosing_order(gate.demand), models)
                if assignments is not None:
                    return Way(models, assignments)
        return None

    def frees(self, action, need, chosen):
        charged = capacity_charge(self.world, action) | {"slot": 1}
        return any(charged.get(name) for name in self.available(chosen).lacks(need))

    def take(self, level, need):
        """Choose victims until the head fits: on its nodes, then for the cluster's totals, then any."""
        chosen = []
        on_nodes = {key: n for key, n in need.items() if node_and_name(key)[0]}
        for wanted in on_nodes, {key: n for key, n in need.items() if key not in on_nodes}, None:
            for action in level:
                useful = action not in chosen and (wanted is None or self.frees(action, wanted, chosen))
                if useful and self.borrows(action, chosen):
                    chosen.append(action)
                    if wanted is None and self.way(chosen) is not None:
                        return chosen
            if self.way(chosen) is not None:
                return chosen
        return None

    def victims(self):
        """Return victims from as few priorities as possible, sparing each that the head can do without."""
        for priority in sorted(set(map(self.priority, self.candidates))):
            level = [action for action in self.candidates if self.priority(action) <= priority]
            if (models := self.target(level)) is None:
                continue
            if chosen := self.take(level, self.gate.capacity_need(models)):
                for action in [action for action in reversed(level) if action in chosen]:
                    if self.way(fewer := [other for other in chosen if other is not action]) is not None:
                        self.world.fired["victim is spared"] += 1
                        chosen = fewer
                return chosen
        return None


class VictimPacker(Packer):
    """Prefers the node where the next pod needs the fewest victims, then whose last victim comes first."""

    prefers_tight_values = False

    def __init__(self, search, level):
        super().__init__(search.world, search.cluster, search.gate.demand, [search.available(level)])
        self.search, self.level = search, level

    def rank(self, node, pods):
        keys = {on_node(node, name): n for name, n in asked(pods.resources).items()}
        taken = {key: n for key, n in self.taken.items() if node_and_name(key)[0] == node}
        need, chosen = taken | {key: n + self.taken[key] for key, n in keys.items()}, []
        for action in self.level:
            lacks = self.search.available(chosen).lacks(need) & keys.keys()
            if lacks and self.search.frees(action, need, chosen) and self.search.borrows(action, chosen):
                chosen.append(action)
        if self.search.available(chosen).lacks(need) & keys.keys():
            return None
        return len(chosen), self.level.index(chosen[-1]) if chosen else -1


def preempt(gate):
    """Evict for a head if that lets it start. Return its nomination, or None."""
    world = gate.world
    searches = [Search(gate, cluster) for cluster in gate.usable()]
    if gate.short_of_quota() or any(search.way([]) is not None for search in searches):
        return None
    found = [(search, chosen) for search in searches if (chosen := search.victims())]
    world.fired["no eviction would help"] += not found and any(search.candidates for search in searches)
    if not found:
        return None
    search, chosen = min(found, key=lambda pair: (max(map(pair[0].priority, pair[1])), len(pair[1])))
    models = search.way(chosen)
    for action in chosen:
        world.fired[
            "reclaim" if search.priority(action) >= gate.queue.priority else "priority preemption"
        ] += 1
        lifecycle.stop(world, action, "preemption")
    world.fired["eviction on nodes"] += bool(assignments_of(models))
    awaited = [(a, a.attempt) for a in world.in_flight(cluster=search.cluster.name, state="stopping")]
    nomination = Nomination(gate.action, gate.queue.name, search.cluster.name, gate.demand, models, awaited)
    world.nominations.append(nomination)
    world.charged_nominations.append(nomination)
    return nomination


def still_awaits(gate, nomination):
    """Tell whether a nominee will fit once the attempts that it still waits for have stopped."""
    world, cluster = gate.world, gate.world.clusters[nomination.cluster]
    gone = [
        action
        for action, attempt in nomination.awaited
        if (action.state, action.attempt) == ("stopping", attempt)
    ]
    quotas, capacities = [world.quota_remaining(gate.queue, gone)], [world.available(cluster, gone)]
    return gone and cluster in gate.usable() and gate.fits(cluster, quotas, capacities)
