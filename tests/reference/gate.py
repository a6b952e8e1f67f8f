"""Whether an action may start on a cluster, and with which models."""

import copy
from functools import cached_property

import attrs

from reference import lending
from reference.amounts import Amounts, Way, charge, gpus_of
from reference.hardware import named_models
from reference.nodes import Packer
from reference.state import budget_need
from vecsched.model import Demand
from vecsched.model.accelerators import FAMILIES


def choosing_order(demand):
    """The pod sets that need a model, by index: fewest names first, bare counts and families last."""

    def breadth(index):
        names = named_models(demand.pod_sets[index])
        return float("inf") if any(name in FAMILIES for name in names) else len(names)

    return sorted((i for i, pods in enumerate(demand.pod_sets) if gpus_of(pods)), key=breadth)


def most_free_first(models, free):
    return sorted(models, key=lambda model: -free[f"model:{model}"])


def shapes(demand, hardware, free):
    """Every choice of models whose shape fits, best first."""
    if not all(hardware.holds(pods, None) for pods in demand.pod_sets if not gpus_of(pods)):
        return

    def extend(chosen, waiting, free):
        if not waiting:
            yield tuple(chosen.get(index) for index in range(len(demand.pod_sets)))
            return
        pods = demand.pod_sets[waiting[0]]
        for model in most_free_first(hardware.models(pods), free):
            if hardware.holds(pods, model):
                left = free.less({f"model:{model}": gpus_of(pods)})
                yield from extend({**chosen, waiting[0]: model}, waiting[1:], left)

    yield from extend({}, choosing_order(demand), free)


def forced_models(demand, hardware, free):
    """The models of a demand that is let onto a cluster where its shape does not fit."""
    chosen = [None] * len(demand.pod_sets)
    for index in choosing_order(demand):
        pods = demand.pod_sets[index]
        present = [nodes.model for nodes in hardware.carrying(pods) if nodes.model in hardware.models(pods)]
        chosen[index] = most_free_first(present or named_models(pods), free)[0]
        free = free.less({f"model:{chosen[index]}": gpus_of(pods)})
    return tuple(chosen)


def gang(environment):
    """What starts a pool."""
    size = max(environment.replicas[0], 1)
    return Demand(*(attrs.evolve(pods, count=pods.count * size) for pods in environment.demand.pod_sets))


class Gate:
    """The gate as one action meets it. Unless `mode` is `enforce`, it needs only a count and a slot."""

    def __init__(self, world, action):
        self.world = world
        self.action = action
        self.line = world.lines[action.queue]
        self.queue = self.line.queue
        self.mode = world.gate
        self.heeds_lenders = True
        environment = action.request.environment
        self.demand = gang(environment) if environment else action.demand

    def enforced(self):
        gate = copy.copy(self)
        gate.mode = "enforce"
        return gate

    def room_need(self, models):
        need = charge(self.demand, models) if self.mode == "enforce" else Amounts()
        if self.world.use_workers:
            need["slot"] = 1
        return need

    def budget_need(self, models):
        if self.mode != "enforce":
            return Amounts({"action": 1})
        return Amounts({"action": 1, **budget_need(self.world.owners(self.queue), self.demand, models)})

    def ways(self, site, budgets, rooms, free=None):
        """Every choice of models within all of `budgets` and `rooms`. `free`, or the first room, ranks."""
        demand, hardware = self.demand, site.hardware
        if self.mode == "enforce":
            choices = shapes(demand, hardware, rooms[0] if free is None else free)
        elif self.mode == "off" or all(hardware.has_labels(pods) for pods in demand.pod_sets):
            choices = [(None,) * len(demand.pod_sets)]
        else:
            choices = []
        for models in choices:
            of_budget, of_room = self.budget_need(models), self.room_need(models)
            if all(b.covers(of_budget) for b in budgets) and all(r.covers(of_room) for r in rooms):
                yield from self.in_detail(site, models, rooms)

    def in_detail(self, site, models, rooms):
        """Yield the models with their spots, if lending and the nodes allow. Without a scene they do."""
        scene = rooms[0].scene
        if self.mode != "enforce" or scene is None:
            yield models
            return
        if scene.kind.startswith("now") and not list(
            self.in_detail(site, models, [self.world.empty_room(site)])
        ):
            return
        if self.heeds_lenders and not lending.is_lent(self, site, models, scene):
            return
        packer = Packer(self.world, site, self.demand, rooms)
        spots = packer.pack(choosing_order(self.demand), models) if site.hardware.tracks else ()
        if spots is not None:
            yield Way(models, spots)

    def is_guarded(self):
        return self.queue.lend != "any" and lending.would_be_within(self.world, self.queue, self.demand)

    def way(self, site, budgets, rooms, free=None):
        """The best of `ways`, or None."""
        return next(self.ways(site, budgets, rooms, free), None)

    def passes(self, site, budgets, rooms):
        return self.way(site, budgets, rooms) is not None

    def passes_now(self, site):
        """Whether it would start there were there no holds or reservations."""
        return self.passes(site, [self.world.budget_left(self.queue)], [self.world.free_room(site)])

    @cached_property
    def feasible(self):
        if 0 in (self.queue.run_concurrency, self.queue.per_run_concurrency):
            return []
        whole = [self.world.whole_budget(self.queue)]
        return [
            s
            for s in self.world.allowed(self.action)
            if self.passes(s, whole, [self.world.empty_room(s, "built")])
        ]

    def usable(self):
        """The clusters it could use."""
        whole = [self.world.whole_budget(self.queue)]
        sites = [site for site in self.feasible if site.healthy and self.world.has_workers(site)]
        return [site for site in sites if self.passes(site, whole, [self.world.empty_room(site)])]

    def passed_over(self):
        """The reason for which it is passed over, or None."""
        world, queue = self.world, self.queue
        if not world.routes(queue):
            return "no_cluster"
        if not self.feasible:
            return "infeasible"
        if self.usable():
            return self.run_cap()
        for site in [site for site in self.feasible if site.healthy]:
            if not world.has_workers(site) or (world.node_workers(site) and not site.sick):
                return "no_worker"
        return "no_cluster"

    def run_cap(self):
        if self.action.run_key not in self.line.runs and self.runs_left() <= 0:
            return "run_concurrency"
        if self.places_left_in_run() <= 0:
            return "per_run_concurrency"
        return None

    def runs_left(self):
        if self.queue.run_concurrency is None:
            return float("inf")
        return self.queue.run_concurrency - len(self.line.runs)

    def places_left_in_run(self):
        if self.queue.per_run_concurrency is None:
            return float("inf")
        flying = self.world.in_flight(queue=self.queue.name, run_key=self.action.run_key)
        return self.queue.per_run_concurrency - len(flying)

    def short_of_budget(self):
        left = [self.world.budget_left(self.queue)]
        return not any(self.passes(site, left, [self.world.empty_room(site)]) for site in self.usable())


def best_site(gate, sites):
    """The preferred, then the most free GPUs, then CPU, then the first added. Unknown clusters come last."""
    prefer = gate.action.request.prefer or ()

    def rank(site):
        free = gate.world.free_room(site)
        return site.hardware.unknown, -free["gpu"], -free["cpu"]

    best = min(sites, key=rank)
    preferred = next((site for name in prefer for site in sites if site.name == name), best)
    gate.world.fired["prefer decides"] += preferred is not best
    return preferred


def choose(gate, limits):
    """The cluster and the models an action gets, or None.

    `limits` maps each cluster open to it to the budgets and the rooms it must fit there.
    """
    world, demand = gate.world, gate.demand
    sites = [site for site in limits if gate.passes(site, *limits[site])]
    if not sites:
        return None
    if gate.mode == "enforce":
        site = best_site(gate, sites)
        return site, gate.way(site, *limits[site])
    full, left = gate.enforced(), world.budget_left(gate.queue)
    kinds = [
        lambda site: full.way(site, [left], [world.free_room(site)]) if gate.mode == "shadow" else None,
        lambda site: next(shapes(demand, site.hardware, world.free_room(site)), None),
        lambda site: forced_models(demand, site.hardware, world.free_room(site)),
    ]
    models_on = next(kind for kind in kinds if any(kind(site) is not None for site in sites))
    site = best_site(gate, [site for site in sites if models_on(site) is not None])
    return site, models_on(site)
