"""Whom a head evicts, and what becomes of its claim."""

from reference import lending, lifecycle
from reference.amounts import Way, asked, node_and_name, on_node, spots_of
from reference.gate import choosing_order, shapes
from reference.nodes import Packer
from reference.state import room_charge
from reference.things import Claim


class Search:
    """One head's search on one cluster."""

    def __init__(self, gate, site):
        self.gate, self.world, self.site = gate, gate.world, site
        self.stopping = self.world.in_flight(state="stopping")
        reclaims = lending.would_be_within(self.world, gate.queue, gate.demand)
        reclaims = reclaims and lending.draws_on_guarantee(gate.queue, gate.demand, site.hardware)
        self.candidates = [
            action
            for action in self.world.in_flight(cluster=site.name)
            if action.request.preemptible and not action.request.environment and action.state != "stopping"
            if action.queue != gate.queue.name and (reclaims or self.priority(action) < gate.queue.priority)
            if self.borrows(action, [])
        ]
        self.candidates.sort(key=lambda action: (self.priority(action), -action.placed_at, -action.number))

    def priority(self, action):
        return self.world.queue_of(action).priority

    def borrows(self, action, chosen):
        gone = [*self.stopping, *self.world.claimed, *chosen]
        return not lending.is_within(self.world, self.world.queue_of(action), gone)

    def room(self, chosen):
        return self.world.free_room(self.site, self.stopping + chosen)

    def budget(self, chosen):
        return self.world.budget_left(self.gate.queue, self.stopping + chosen)

    def way(self, chosen):
        return self.gate.way(self.site, [self.budget(chosen)], [self.room(chosen)])

    def target(self, level):
        """Where the head would go were all of `level` evicted."""
        gate, hoped = self.gate, self.room(level)
        for models in shapes(gate.demand, self.site.hardware, self.room([])):
            if self.budget([]).covers(gate.budget_need(models)) and hoped.covers(gate.room_need(models)):
                if not self.site.hardware.tracks:
                    return models
                spots = VictimPacker(self, level).pack(choosing_order(gate.demand), models)
                if spots is not None:
                    return Way(models, spots)
        return None

    def frees(self, action, need, chosen):
        charged = room_charge(self.world, action) | {"slot": 1}
        return any(charged.get(name) for name in self.room(chosen).lacks(need))

    def take(self, level, need):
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
        for priority in sorted(set(map(self.priority, self.candidates))):
            level = [action for action in self.candidates if self.priority(action) <= priority]
            if (models := self.target(level)) is None:
                continue
            if chosen := self.take(level, self.gate.room_need(models)):
                for action in [action for action in reversed(level) if action in chosen]:
                    if self.way(fewer := [other for other in chosen if other is not action]) is not None:
                        self.world.fired["victim is spared"] += 1
                        chosen = fewer
                return chosen
        return None


class VictimPacker(Packer):
    """Ranks by how many victims the next pod takes on a node, then by how late in the order the last is."""

    prefers_tight_values = False

    def __init__(self, search, level):
        super().__init__(search.world, search.site, search.gate.demand, [search.room(level)])
        self.search, self.level = search, level

    def rank(self, node, pods):
        keys = {on_node(node, name): n for name, n in asked(pods.resources).items()}
        taken = {key: n for key, n in self.taken.items() if node_and_name(key)[0] == node}
        need, chosen = taken | {key: n + self.taken[key] for key, n in keys.items()}, []
        for action in self.level:
            lacks = self.search.room(chosen).lacks(need) & keys.keys()
            if lacks and self.search.frees(action, need, chosen) and self.search.borrows(action, chosen):
                chosen.append(action)
        if self.search.room(chosen).lacks(need) & keys.keys():
            return None
        return len(chosen), self.level.index(chosen[-1]) if chosen else -1


def preempt(gate):
    """Evict for a head if that lets it start, and return its claim."""
    world = gate.world
    searches = [Search(gate, site) for site in gate.usable()]
    if gate.short_of_budget() or any(search.way([]) is not None for search in searches):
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
    world.fired["eviction on nodes"] += bool(spots_of(models))
    awaited = [(a, a.attempt) for a in world.in_flight(cluster=search.site.name, state="stopping")]
    claim = Claim(gate.action, gate.queue.name, search.site.name, gate.demand, models, awaited)
    world.claims.append(claim)
    world.claimed.append(claim)
    return claim


def still_awaits(gate, claim):
    world, site = gate.world, gate.world.sites[claim.cluster]
    gone = [
        action for action, attempt in claim.awaited if (action.state, action.attempt) == ("stopping", attempt)
    ]
    budgets, rooms = [world.budget_left(gate.queue, gone)], [world.free_room(site, gone)]
    return gone and site in gate.usable() and gate.passes(site, budgets, rooms)
