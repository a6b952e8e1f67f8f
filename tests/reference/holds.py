"""What a head keeps from the actions after it, in its own queue and in others."""

from dataclasses import dataclass, field
from fractions import Fraction
from math import inf
from typing import NamedTuple

from reference.amounts import Amounts, Way, gpus_of, node_and_name, on_nodes, spots_of, total
from reference.gate import choosing_order
from reference.nodes import ClosestPacker, Packer
from reference.things import Action

BACKFILLS = ("easy_backfill", "predictive_backfill")


class Ends(NamedTuple):
    """When an action would end if it started now."""

    declared: float
    predicted: float


NEVER = Ends(inf, inf)


def ends_of(action, now):
    if action.request.environment:
        return NEVER  # Its replicas outlive it.
    return Ends(
        *(inf if time is None else now + time for time in (action.request.max_runtime, action.prediction))
    )


@dataclass(eq=False)
class Hold:
    head: Action
    strict: bool
    short_of_budget: bool
    usable: list
    starts_a_run: bool
    overdue: bool
    trusts_predictions: bool = False
    budget_need: Amounts | None = None
    shadow: float | None = None  # Only a backfill head lets work pass by ending in time.
    spare_budget: Amounts | None = None
    spare_room: dict = field(default_factory=dict)  # By held cluster.
    reserved: dict = field(default_factory=dict)  # By reserved cluster: what the head is short of there.

    def outlasted_by(self, end):
        return (
            self.shadow is None or (end.predicted if self.trusts_predictions else end.declared) > self.shadow
        )

    def keeps_last_place_from(self, gate):
        """Whether a candidate would take the last place under a run cap, which the head needs."""
        run = gate.action.run_key
        if run == self.head.run_key:
            return gate.places_left_in_run() <= 1
        return self.starts_a_run and run not in gate.line.runs and gate.runs_left() <= 1


class Holds:
    """The holds of one tick, in the order they were made. `end` is when an action would end."""

    def __init__(self, world, unbound):
        self.world = world
        self.unbound = unbound
        self.by_queue = {}

    def binding(self, action):
        return {} if action in self.unbound else self.by_queue

    def on_tenant(self, action):
        """The hold of another queue that reserves the budget of an action's tenant, as a list."""
        tenant = self.world.tenant_of(self.world.queue_of(action))
        queues = self.world.queues_of(tenant) if tenant else []
        overdue = [hold for queue, hold in self.binding(action).items() if queue in queues and hold.overdue]
        return [hold for hold in overdue[:1] if hold.head.queue != action.queue]

    def tenant_spares(self, gate):
        tenant = self.world.tenant_of(gate.queue)
        return [
            self.world.left_of(tenant).less(h.budget_need).at_least_zero()
            for h in self.on_tenant(gate.action)
        ]

    def reservations(self, gate, site, end):
        """The holds of other queues that bind an action on a cluster."""
        action = gate.action
        if gate.is_guarded():
            self.world.fired["lender ignores a reservation"] += any(
                site in h.reserved for h in self.by_queue.values()
            )
            return []
        return [
            hold
            for queue, hold in self.binding(action).items()
            if queue != action.queue and site in hold.reserved and hold.outlasted_by(end)
        ]

    def rooms(self, gate, site, end):
        """What is free on a cluster, and the spare of each reservation that binds the action there."""
        return [
            self.world.free_room(site),
            *(h.spare_room[site] for h in self.reservations(gate, site, end)),
        ]

    def limits(self, gate, end, *, reservations=True):
        """For each cluster open to an action, the budgets and the rooms it must fit."""
        own = self.binding(gate.action).get(gate.action.queue)
        if own and own.head is gate.action:
            own = None
        if own and (own.keeps_last_place_from(gate) or (own.strict and own.short_of_budget)):
            return {}
        limits = {}
        for site in gate.usable():
            if own and own.strict and site in own.usable:
                continue
            budgets = [
                self.world.budget_left(gate.queue),
                *(self.tenant_spares(gate) if reservations else ()),
            ]
            rooms = self.rooms(gate, site, end) if reservations else [self.world.free_room(site)]
            if own and own.outlasted_by(end):
                budgets.append(own.spare_budget)
                if site in own.spare_room:
                    rooms.append(own.spare_room[site])
            limits[site] = budgets, rooms
        return limits

    def shrink(self, gate, site, models, end):
        """Take a placement out of every spare that binds it."""
        for queue, hold in self.binding(gate.action).items():
            own = queue == gate.action.queue
            if not hold.outlasted_by(end):
                self.world.fired["ends by the shadow time" if own else "ends by another's shadow time"] += 1
                self.world.fired["ends in time only by its prediction"] += end.declared > hold.shadow
                continue
            if own:
                hold.spare_budget = hold.spare_budget.less(gate.budget_need(models))
            if site in (hold.spare_room if own else hold.reserved):
                hold.spare_room[site] = hold.spare_room[site].less(gate.room_need(models))
                self.world.fired["fits its head's spare" if own else "fits a reservation's spare"] += 1

    def add_for_claim(self, gate, claim):
        budget = self.world.budget_left(gate.queue).at_least_zero()
        starts_a_run = gate.action.run_key not in gate.line.runs
        self.by_queue[gate.queue.name] = Hold(
            gate.action, True, False, gate.usable(), starts_a_run, False, spare_budget=budget
        )
        gate.line.head.held = self.world.sites[claim.cluster]

    def add(self, gate, end, *, overdue):
        """Work out what a queue's head holds."""
        world, head = self.world, gate.action
        hold = Hold(
            head,
            strict=gate.queue.policy not in BACKFILLS,
            short_of_budget=gate.short_of_budget(),
            usable=gate.usable(),
            starts_a_run=head.run_key not in gate.line.runs,
            overdue=overdue,
        )
        needs = _claim(gate, hold, overdue)
        whole = [world.whole_budget(gate.queue)]
        short_of_room = not any(gate.passes(site, whole, self.rooms(gate, site, end)) for site in hold.usable)
        if not hold.short_of_budget or (overdue and short_of_room):
            for site, need in needs.items():
                short = _short_of(site, need, self.rooms(gate, site, end))
                earlier = [other.reserved[site] for other in self.by_queue.values() if site in other.reserved]
                if not earlier or short.difference(*earlier):
                    hold.reserved[site] = short
                    world.fired["second reservation" if earlier else "reservation"] += 1
                    world.fired["reservation while short of budget"] += hold.short_of_budget
                else:
                    world.fired["second reservation refused"] += 1
        self.by_queue[head.queue] = hold


def _totals(need):
    return Amounts({key: n for key, n in need.items() if not node_and_name(key)[0]})


def _short_of(site, need, rooms):
    """The totals that some room lacks, and what the head's nodes lack now. A node's GPUs are its model's."""
    short = set().union(*(room.lacks(_totals(need)) for room in rooms))
    for node, name in map(node_and_name, rooms[0].lacks(need)):
        short.add(f"model:{site.hardware.tracked[node].model}" if node and name == "gpu" else name)
    return short


def _claim(gate, hold, overdue):
    """Fill in a hold's shadow time and spares, and return what the head needs on each cluster it holds."""
    world, memory = gate.world, gate.line.head
    # Ties go to the cluster held last, then to the first added.
    usable = sorted(hold.usable, key=lambda site: site is not memory.held)
    # The head cannot start, so wherever it passes the gate only a reservation stops it.
    sites = [site for site in usable if not gate.passes_now(site)] or usable
    world.fired["head leaves out a reserved cluster"] += len(sites) < len(usable)
    budget = world.whole_budget(gate.queue) if hold.short_of_budget else world.budget_left(gate.queue)
    shadow, gone, site, models = _shadow(gate, sites) or (
        (None, None, *(_closest(gate, sites, budget) or _closest(gate, usable, budget)))
    )
    world.fired["no shadow time" if shadow is None else "shadow time"] += 1
    if shadow is None and spots_of(models):
        models = _closest_nodes(gate, site, models)
    memory.held = site
    hold.budget_need = gate.budget_need(models)
    needs = {site: gate.room_need(models)}
    if shadow is not None and not hold.strict:
        hold.shadow = shadow
        if memory.first_shadow is None:
            memory.first_shadow = shadow
        if gate.queue.policy == "predictive_backfill":
            hold.trusts_predictions = world.now <= memory.first_shadow
            world.fired["first shadow time has passed"] += not hold.trusts_predictions
        hold.spare_budget = world.budget_left(gate.queue, gone).less(gate.budget_need(models))
        hold.spare_room[site] = world.free_room(site, gone).less(needs[site])
        return needs
    kept = {site: _free_on_its_nodes(world, site, needs[site])} if _holds_nodes(gate, site) else needs
    if shadow is None and overdue:
        kept = needs = {site: _need_on_every_model(gate, site) for site in hold.usable}
        world.fired["overdue head holds several clusters"] += len(needs) > 1
    hold.spare_budget = world.budget_left(gate.queue).less(gate.budget_need(models)).at_least_zero()
    hold.spare_room = {site: _spare_now(world.free_room(site), need) for site, need in kept.items()}
    return needs


def _shadow(gate, sites):
    """The first moment at which the head would pass, what has ended by then, the cluster and the models."""
    world = gate.world
    predicts = gate.queue.policy == "predictive_backfill"
    ends = {a: end for a in world.in_flight() if (end := a.expected_end(world.now, predicts)) is not None}
    for moment in sorted({world.now, *ends.values()}):
        gone = [action for action, end in ends.items() if end <= moment]
        for site in sites:
            models = gate.way(site, [world.budget_left(gate.queue, gone)], [world.free_room(site, gone)])
            if models is not None:
                return moment, gone, site, models
    return None


def _closest(gate, sites, budget):
    """The cluster that the head is closest to fitting, and its models there."""
    options = []
    for site in sites:
        free = gate.world.free_room(site)
        models = gate.way(site, [budget], [gate.world.empty_room(site)], free)
        if models is not None:
            gaps = [
                Fraction(n - max(free[name], 0), n) for name, n in _totals(gate.room_need(models)).items()
            ]
            options.append((max([0, *gaps]), site, models))
    return min(options, key=lambda option: option[0])[1:] if options else None


def _need_on_every_model(gate, site):
    """The head's need, with each pod set's GPUs counted on every model that it could get."""
    pod_sets = gate.demand.pod_sets
    whole, empty = [gate.world.whole_budget(gate.queue)], gate.world.empty_room(site)
    ways = list(gate.ways(site, whole, [Amounts(empty, empty.rest)]))
    could_get = {(index, model) for models in ways for index, model in enumerate(models) if model}
    gpus = total({f"model:{model}": gpus_of(pod_sets[index])} for index, model in could_get)
    spots, packer = [], Packer(gate.world, site, gate.demand, [empty])
    for node in site.hardware.tracked if _holds_nodes(gate, site) else ():
        for index, pods in enumerate(pod_sets):
            spots += [(node, index)] * min(
                pods.count, packer.suits(node, pods, None) and packer.room_on(node, pods)
            )
    gate.world.fired["overdue head holds every node"] += bool(spots)
    return Amounts({**gate.room_need(ways[0]), **gpus, **on_nodes(gate.demand, spots)})


def _holds_nodes(gate, site):
    return site.hardware.tracks and gate.mode == "enforce"


def _closest_nodes(gate, site, models):
    world = gate.world
    world.fired["head holds the closest nodes"] += 1
    for room in world.free_room(site, world.on_cluster(site.name)), world.empty_room(site):
        spots = ClosestPacker(world, site, gate.demand, [room]).pack(choosing_order(gate.demand), models)
        if spots is not None:
            return Way(models, spots)
    return models


def _free_on_its_nodes(world, site, need):
    """A head's need, with totals that count only what is free of it on its nodes."""
    free, parts = world.free_room(site).at_least_zero(), [{"slot": need["slot"]}]
    for key, amount in need.items():
        node, name = node_and_name(key)
        if node:
            parts.append({key: amount, name: min(amount, free[key])})
            if name == "gpu":
                parts.append({f"model:{site.hardware.tracked[node].model}": min(amount, free[key])})
    return total(parts)


def _spare_now(free, need):
    free = free.at_least_zero()
    own_gpus = sum(min(amount, free[name]) for name, amount in need.items() if name.startswith("model:"))
    return free.less({**need, "gpu": own_gpus}).at_least_zero()
