"""What a blocked head reserves, so that later actions do not delay it.

This is EASY backfill (Lifka, 1995). The head's *shadow time* is when it is expected to fit, and the *spare*
is what it leaves over. A later action may start if it ends by the shadow time or fits the spare. A
reservation always binds the head's own queue. It is *shared* on a cluster if it binds other queues there.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import inf
from typing import NamedTuple

from reference import lending
from reference.amounts import (
    PLENTY,
    Amounts,
    Scene,
    Way,
    assignments_of,
    gpus_of,
    node_and_name,
    on_nodes,
    total,
)
from reference.gate import Gate, best_cluster, choose, choosing_order, every_model_choice
from reference.guarantees import Borrowed, has_idle_guarantee, lowest_guarantor, protectors
from reference.nodes import ClosestPacker, Packer
from reference.soonest import soonest_place
from reference.things import Action
from vecsched.model.accelerators import allows

BACKFILLS = ("easy_backfill", "predictive_backfill")
FIRST_EXTRA_NODES, WAIT_FOR_EACH_EXTRA_NODE = 16, 900


class Ends(NamedTuple):
    """When an action would end if it started now."""

    declared: float
    predicted: float
    only_in: str | None = None  # The one queue whose heads trust the prediction, if the submitter made it.


NEVER = Ends(inf, inf)


def ends_of(action, now):
    if action.options.environment:
        return NEVER  # The replicas that it starts stay up after it has ended.
    return Ends(
        *(inf if time is None else now + time for time in (action.options.max_runtime, action.prediction)),
        None if action.options.expected_runtime is None else action.queue,
    )


@dataclass(eq=False)
class Reservation:
    head: Action
    strict: bool
    short_of_quota: bool
    usable: list
    starts_a_run: bool
    overdue: bool
    is_later: bool
    trusts_predictions: bool = False
    waits_for_others: bool = False  # It is overdue, and only other queues' reservations stop it.
    everywhere: bool = False  # An overdue head with no shadow time reserves all that it could use.
    guarantor: object = None  # The queue or the tenant within whose guarantee the head would start.
    models: tuple = ()
    capacity_need: Amounts | None = None
    quota_need: Amounts | None = None
    shadow: float | None = None  # Set only for a backfill head: no other lets short work overtake it.
    spare_quota: Amounts | None = None
    spare_capacity: dict = field(default_factory=dict)  # By reserved cluster.
    nodes: dict = field(default_factory=dict)  # The reserved nodes of each reserved cluster.
    shares_spare: set = field(default_factory=set)  # The clusters where `spare_capacity` binds other queues.
    draining: dict = field(default_factory=dict)  # The spare of each cluster that drains for a lender's sake.
    shared: dict = field(default_factory=dict)  # For each cluster where it is shared, what the head lacks.

    def outlasted_by(self, end):
        """Tell whether an action that ends at `end` must fit the spare, as it misses the shadow time."""
        is_trusted = self.trusts_predictions and end.only_in in (None, self.head.queue)
        return self.shadow is None or (end.predicted if is_trusted else end.declared) > self.shadow

    def shared_spares(self, cluster):
        spares = [self.draining[cluster]] if cluster in self.draining else []
        return spares + ([self.spare_capacity[cluster]] if cluster in self.shares_spare else [])

    def keeps_last_place_from(self, gate):
        """Whether a candidate would take the last place under a run cap, which the head needs."""
        run = gate.action.run_key
        if run == self.head.run_key:
            return gate.places_left_in_run() <= 1
        return self.starts_a_run and gate.starts_a_run() and gate.runs_left() <= 1


def _limited_to(spare, binds):
    """Return a spare that limits only the resources for which `binds(node, name)` is true."""
    return Amounts({key: n for key, n in spare.items() if binds(*node_and_name(key))}, PLENTY)


def _where_needed(reservation, cluster, spare):
    """Return a spare that limits only a head's nodes, and the totals that it needs. Models stand for GPUs."""
    return _limited_to(
        spare,
        lambda node, name: (
            node in reservation.nodes.get(cluster, ())
            or (not node and name != "gpu" and reservation.capacity_need[name])
        ),
    )


class Reservations:
    """The reservations of one tick, in the order they were made.

    In every method, `end` is when the action would end if it started now.
    """

    def __init__(self, world, unbound):
        self.world = world
        self.unbound = unbound
        self.made = []

    def binding(self, action):
        """Return the reservations that apply to an action at all."""
        return [] if action in self.unbound else self.made

    def own(self, action):
        """Return the reservations of the heads that are ahead of an action in its queue."""
        heads = [each for each in self.binding(action) if each.head.queue == action.queue]
        return [
            each
            for each in heads
            if each.head.place < action.place or not (each.is_later or each.head is action)
        ]

    def on_tenants(self, action):
        """Return each tenant above an action whose quota another queue reserves, with that reservation."""
        overdue, found = [each for each in self.binding(action) if each.overdue and not each.is_later], []
        for tenant in self.world.owners(self.world.queue_of(action))[1:]:
            under = [each for each in overdue if each.head.queue in self.world.queues_of(tenant)]
            found += [(tenant, each) for each in under[:1] if each.head.queue != action.queue]
        return found

    def shared_on(self, gate, cluster, end):
        """Return the shared reservations of other queues that bind an action on a cluster."""
        return [
            each
            for each in self.binding(gate.action)
            if each.head.queue != gate.action.queue and cluster in each.shared and each.outlasted_by(end)
        ]

    def _less_what_is_guaranteed(self, gate, reservation, spare, gone=()):
        """Return another queue's spare as it binds an action that may pass it by right of a guarantee."""
        world = self.world
        head_would_borrow = reservation.guarantor in (None, *world.owners(gate.queue))
        reclaims = head_would_borrow and gate.queue.preempt
        if gate.only_models is None or (gate.queue.lend == "any" and not reclaims):
            return spare
        if any(own.waits_for_others and not own.is_later for own in self.own(gate.action)):
            world.fired["a guarantee passes no reservation that stops its own head"] += 1
            return spare
        owners = protectors(world, gate.queue, world.queue_of(reservation.head)) if reclaims else [gate.queue]
        borrowed = Borrowed(world, owners, gate.demand, gate.only_models, gone)
        return _limited_to(spare, lambda _, name: name in borrowed)

    def capacities(self, gate, cluster, end):
        """Return a cluster's free capacity, then the spare of each shared reservation that binds there."""
        shared = self.shared_on(gate, cluster, end)
        spares = [
            self._less_what_is_guaranteed(gate, each, spare)
            for each in shared
            for spare in each.shared_spares(cluster)
        ]
        return [self.world.available(cluster), *spares]

    def _tenant_spares(self, gate, gone=()):
        return [
            self._less_what_is_guaranteed(
                gate, each, self.world.remaining_of(tenant).less(each.quota_need).at_least_zero(), gone
            )
            for tenant, each in self.on_tenants(gate.action)
        ]

    def keeps_last_place_from(self, gate):
        return any(each.keeps_last_place_from(gate) for each in self.own(gate.action) if not each.is_later)

    def _own_spares(self, gate, cluster, end):
        """Return each own reservation with its spare quota and capacities. None means closed."""
        spares = []
        for own in self.own(gate.action):
            if own.strict and (own.short_of_quota or (cluster in own.usable and not gate.is_later_head)):
                return None
            if own.outlasted_by(end):
                capacities = [own.spare_capacity[cluster]] if cluster in own.spare_capacity else []
                if own.everywhere and cluster in own.usable:
                    need = _totals(_need_on_every_model(Gate(self.world, own.head), cluster))
                    capacities.append(_spare_now(self.world.available(cluster), need))
                spares.append((own, own.spare_quota, capacities))
        return spares

    def spares_for_preemptor(self, gate, cluster, end):
        """Return the quotas and capacities that own heads leave. Victims add to what those do not need."""
        if (spares := self._own_spares(gate, cluster, end)) is None:
            return None
        quotas, capacities = [], []
        for own, quota, on_cluster in spares:
            quotas.append(_limited_to(quota, lambda _, name, own=own: own.quota_need[name]))
            capacities += [_where_needed(own, cluster, each) for each in on_cluster]
        return quotas, capacities

    def others_spares_for_preemptor(self, gate, cluster, end, gone):
        """Return what other queues' heads can spare for an action that evicts in its own queue."""
        quotas = [
            _limited_to(spare, lambda _, name, each=each: each.quota_need[name])
            for (_, each), spare in zip(
                self.on_tenants(gate.action), self._tenant_spares(gate, gone), strict=True
            )
        ]
        capacities = [
            _where_needed(each, cluster, self._less_what_is_guaranteed(gate, each, spare, gone))
            for each in self.shared_on(gate, cluster, end)
            for spare in each.shared_spares(cluster)
        ]
        return quotas, capacities

    def constraints(self, gate, end, *, honor_shared=True):
        """Return, for each cluster that is open to an action, the quotas and capacities it must fit."""
        clusters = [] if self.keeps_last_place_from(gate) else gate.usable()
        limits = {cluster: self.limits_on(gate, cluster, end, honor_shared) for cluster in clusters}
        return {cluster: each for cluster, each in limits.items() if each is not None}

    def limits_on(self, gate, cluster, end, honor_shared=True):
        """Return the quotas and capacities that an action must fit on a cluster, or None if it is closed."""
        if (spares := self._own_spares(gate, cluster, end)) is None:
            return None
        quotas, capacities = [self.world.quota_remaining(gate.queue)], [self.world.available(cluster)]
        if honor_shared:
            quotas, capacities = quotas + self._tenant_spares(gate), self.capacities(gate, cluster, end)
        for own, quota, on_cluster in spares:
            quotas, capacities = [*quotas, quota], capacities + on_cluster + own.shared_spares(cluster)
        return quotas, capacities

    def place(self, gate, end):
        """Return the cluster and the models with which an action may start, or None."""
        place = choose(gate, self.constraints(gate, end))
        may_pass = gate.mode == "enforce" and (gate.queue.preempt or gate.queue.lend != "any")
        if place or not (may_pass and self.made and has_idle_guarantee(self.world, gate.queue)):
            return place
        ways = {}
        for cluster in gate.usable():
            for only in map(gate.only, every_model_choice(gate.demand, gate.hardware(cluster))):
                limits = self.constraints(only, end).get(cluster)
                if limits and (way := only.way(cluster, *limits)) is not None:
                    ways.setdefault(cluster, way)
        if not ways:
            return None
        self.world.fired["a guarantee passes a reservation"] += 1
        return (cluster := best_cluster(gate, list(ways))), ways[cluster]

    def shrink(self, gate, cluster, models, end):
        """Take a placement out of every spare that binds it."""
        for reservation in self.binding(gate.action):
            own = reservation.head.queue == gate.action.queue
            if not reservation.outlasted_by(end):
                self.world.fired["ends by the shadow time" if own else "ends by another's shadow time"] += 1
                self.world.fired["ends in time only by its prediction"] += end.declared > reservation.shadow
                continue
            if own:
                reservation.spare_quota = reservation.spare_quota.less(gate.quota_need(models))
            if cluster in (reservation.spare_capacity if own else reservation.shares_spare):
                reservation.spare_capacity[cluster] = reservation.spare_capacity[cluster].less(
                    gate.capacity_need(models)
                )
                self.world.fired["fits its head's spare" if own else "fits a shared reservation's spare"] += 1

    def add(self, gate, head_state, later_among=None):
        """Make a head's reservation, and decide where it is shared. A later head has fewer clusters."""
        world, end, among = self.world, ends_of(gate.action, self.world.now), later_among or gate.usable()
        reservation = Reservation(
            gate.action,
            strict=gate.queue.policy not in BACKFILLS,
            short_of_quota=gate.short_of_quota(among),
            usable=gate.usable(),
            starts_a_run=gate.starts_a_run(),
            overdue=gate.queue_state.is_overdue(head_state, world.now),
            is_later=bool(later_among),
        )
        needs = _reserve(gate, reservation, head_state, among)
        reservation.nodes = {
            cluster: {node_and_name(key)[0] for key in need} - {None} for cluster, need in needs.items()
        }
        full_quota = [world.full_quota(gate.queue)]
        short_of_capacity = not any(
            gate.fits(cluster, full_quota, self.capacities(gate, cluster, end)) for cluster in among
        )
        if not reservation.short_of_quota or (reservation.overdue and short_of_capacity):
            for cluster, need in needs.items():
                short = _short_of(cluster, need, self.capacities(gate, cluster, end))
                earlier = [other.shared[cluster] for other in self.made if cluster in other.shared]
                if not earlier or short.difference(*earlier):
                    reservation.shared[cluster] = short
                    reservation.shares_spare.add(cluster)
                    world.fired["second shared reservation" if earlier else "shared reservation"] += 1
                    world.fired["shared reservation while short of quota"] += reservation.short_of_quota
                else:
                    world.fired["second shared reservation refused"] += 1
        if reservation.overdue and gate.mode == "enforce":
            _reserve_beside_lenders(gate, reservation, head_state.reserved_cluster)
        self.made.append(reservation)


def _reserve_beside_lenders(gate, reservation, chosen):
    """If only a guarantee that is not lent stops a head, have the lender's clusters drain."""
    world, ignoring_lenders = gate.world, gate.only(reservation.models)
    ignoring_lenders.honors_lenders = False
    short = lending.not_lent(gate, chosen, reservation.models, Scene("now"))
    quotas, capacities = [world.quota_remaining(gate.queue)], [world.available(chosen)]
    if (way := ignoring_lenders.way(chosen, quotas, capacities)) is None:
        return
    if assignments_of(way) and gate.beside_lenders(chosen, way, capacities) is None:
        short |= set(lending.broken_up(gate, chosen, way, Scene("now")))
    if short:
        borrower = gate.only(reservation.models)
        borrower.is_borrower = True
        if not list(borrower.in_detail(chosen, reservation.models, [world.available_when_empty(chosen)])):
            spare = reservation.spare_quota
            reservation.spare_quota = Amounts({**spare, **dict.fromkeys(short, 0)}, spare.rest)
        for cluster in lending.sharing_a_lender(gate, chosen):
            world.fired["a lender's clusters drain"] += 1
            models = [f"model:{nodes.model}" for nodes in cluster.hardware.nodes if nodes.model]
            capped = [
                m for m in models for name in short if name.startswith("cap:") and allows((name[4:],), m[6:])
            ]
            reservation.draining[cluster] = Amounts(dict.fromkeys([*short, *capped], 0), PLENTY)
            reservation.shared.setdefault(cluster, set())


def _totals(need):
    return Amounts({key: n for key, n in need.items() if not node_and_name(key)[0]})


def _short_of(cluster, need, capacities):
    """Return the resources that a head is short of on a cluster.

    Those are the totals that any of `capacities` lacks, and what the head's nodes lack now. GPUs that a
    node lacks are named by their model.
    """
    short = set().union(*(capacity.lacks(_totals(need)) for capacity in capacities))
    for node, name in map(node_and_name, capacities[0].lacks(need)):
        short.add(f"model:{cluster.hardware.tracked[node].model}" if node and name == "gpu" else name)
    return short


def _reserve(gate, reservation, head_state, among):
    """Fill in a reservation's shadow time and spares. Return the head's need on each reserved cluster."""
    world = gate.world
    # Ties go to the cluster that this head reserved last, then to the first added.
    usable = sorted(among, key=lambda cluster: cluster is not head_state.reserved_cluster)
    # The head cannot start, so wherever it fits now, a shared reservation must be what stops it.
    clusters = [cluster for cluster in usable if not gate.fits_now(cluster)] or usable
    reservation.waits_for_others = reservation.overdue and all(map(gate.fits_now, usable))
    world.fired["head leaves out a reserved cluster"] += len(clusters) < len(usable)
    quota = world.full_quota(gate.queue) if reservation.short_of_quota else world.quota_remaining(gate.queue)
    shadow, gone, cluster, models, then = _shadow(gate, clusters) or (
        (None, None, *(_closest(gate, clusters, quota) or _closest(gate, usable, quota)), None)
    )
    world.fired["no shadow time" if shadow is None else "shadow time"] += 1
    if shadow is None and assignments_of(models):
        models = _closest_nodes(gate, cluster, models)
    head_state.reserved_cluster = cluster
    reservation.quota_need = gate.quota_need(models)
    reservation.models, reservation.capacity_need = tuple(models), gate.capacity_need(models)
    reservation.guarantor = (
        lowest_guarantor(world, gate.queue, gate.demand, models) if gate.mode == "enforce" else None
    )
    needs = {cluster: reservation.capacity_need}
    if shadow is not None and not reservation.strict:
        reservation.shadow = shadow
        if head_state.first_shadow is None:
            head_state.first_shadow = shadow
        if gate.queue.policy == "predictive_backfill":
            reservation.trusts_predictions = world.now <= head_state.first_shadow
            world.fired["first shadow time has passed"] += not reservation.trusts_predictions
        reservation.spare_quota = world.quota_remaining(gate.queue, gone).less(gate.quota_need(models))
        reservation.spare_capacity[cluster] = then.less(needs[cluster])
        return needs
    kept = (
        {cluster: _available_on_its_nodes(world, cluster, needs[cluster])}
        if _reserves_nodes(gate, cluster)
        else needs
    )
    if shadow is None and reservation.overdue:
        reservation.everywhere = True
        wanted = FIRST_EXTRA_NODES + int((world.now - head_state.since) // WAIT_FOR_EACH_EXTRA_NODE)
        closest = {cluster: [node for node, _ in assignments_of(models)]}
        kept = needs = {
            each: _need_on_every_model(gate, each, wanted, closest.get(each, ())) for each in among
        }
        world.fired["overdue head reserves several clusters"] += len(needs) > 1
    reservation.spare_quota = world.quota_remaining(gate.queue).less(gate.quota_need(models)).at_least_zero()
    reservation.spare_capacity = {
        cluster: _spare_now(world.available(cluster), need, kept is not needs)
        for cluster, need in kept.items()
    }
    return needs


def _shadow(gate, clusters):
    """Return the shadow time, what has ended by then, the cluster, the models and its amounts; or None."""
    world = gate.world
    predicts, searching = gate.queue.policy == "predictive_backfill", gate
    if lending.has_lenders(world) and all(_reserves_nodes(gate, cluster) for cluster in clusters):
        searching = gate.leaving_out_lending()
        if any(searching.fits_now(cluster) and not gate.fits_now(cluster) for cluster in clusters):
            world.fired["only lenders refuse a head on nodes"] += 1
            return None
    if soonest := soonest_place(gate, clusters, predicts):
        return soonest
    ends = {
        a: max(end, world.now)
        for a in world.in_flight()
        if (end := a.due_end(world.now, predicts)) is not None
    }
    for moment in sorted({world.now, *ends.values()}):
        gone = [action for action, end in ends.items() if end <= moment]
        for cluster in clusters:
            models = searching.way(
                cluster, [world.quota_remaining(gate.queue, gone)], [world.available(cluster, gone)]
            )
            if models is not None:
                return moment, gone, cluster, models, world.available(cluster, gone)
    return None


def _closest(gate, clusters, quota):
    """The cluster that the head is closest to fitting, and its models there."""
    options = []
    for cluster in clusters:
        available = gate.world.available(cluster)
        models = gate.way(cluster, [quota], [gate.world.available_when_empty(cluster)], available)
        if models is not None:
            gaps = [
                Fraction(n - max(available[name], 0), n)
                for name, n in _totals(gate.capacity_need(models)).items()
            ]
            options.append((max([0, *gaps]), cluster, models))
    return min(options, key=lambda option: option[0])[1:] if options else None


def _need_on_every_model(gate, cluster, wanted=0, closest=()):
    """The head's need, with each pod set's GPUs counted on every model that it could get.

    It includes all that the head could use of its `closest` nodes, and of each pod set's first `wanted`.
    """
    pod_sets = gate.demand.pod_sets
    full_quota, empty = [gate.world.full_quota(gate.queue)], gate.world.available_when_empty(cluster)
    ways = list(gate.ways(cluster, full_quota, [Amounts(empty, empty.rest)]))
    could_get = {(index, model) for models in ways for index, model in enumerate(models) if model}
    gpus = total({f"model:{model}": gpus_of(pod_sets[index])} for index, model in could_get)
    packer, nodes = Packer(gate.world, cluster, gate.demand, [empty], gate.kind), set(closest)

    def room(node, pods):
        return min(pods.count, packer.suits(node, pods, None) and packer.pods_that_fit(node, pods))

    for pods in pod_sets if _reserves_nodes(gate, cluster) else ():
        nodes.update([node for node in cluster.hardware.tracked if room(node, pods)][:wanted])
    assignments = [
        (node, index)
        for node in sorted(nodes)
        for index, pods in enumerate(pod_sets)
        for _ in range(room(node, pods))
    ]
    gate.world.fired["overdue head reserves extra nodes"] += bool(assignments)
    return Amounts({**gate.capacity_need(ways[0]), **gpus, **on_nodes(gate.demand, assignments)})


def _reserves_nodes(gate, cluster):
    return cluster.hardware.tracks and gate.mode == "enforce"


def _closest_nodes(gate, cluster, models):
    """Return the models with the nodes that the head is closest to fitting."""
    world = gate.world
    world.fired["head reserves the closest nodes"] += 1
    for capacity in (
        world.available(cluster, world.on_cluster(cluster.name)),
        world.available_when_empty(cluster),
    ):
        assignments = ClosestPacker(world, cluster, gate.demand, [capacity], gate.kind).pack(
            choosing_order(gate.demand), models
        )
        if assignments is not None:
            return Way(models, assignments)
    return models


def _available_on_its_nodes(world, cluster, need):
    """Return a head's need with its totals cut down to what is free of it on the head's own nodes."""
    available, parts = world.available(cluster).at_least_zero(), [{"slot": need["slot"]}]
    for key, amount in need.items():
        node, name = node_and_name(key)
        if node:
            parts.append({key: amount, name: 0 if name == "slot" else min(amount, available[key])})
            if name == "gpu":
                parts.append({f"model:{cluster.hardware.tracked[node].model}": min(amount, available[key])})
    return total(parts)


def _spare_now(available, need, is_cut_down=False):
    """Return what is free less a head's need. From the GPU total it takes only its own models' GPUs."""
    available = available.at_least_zero()
    own_gpus = sum(min(amount, available[name]) for name, amount in need.items() if name.startswith("model:"))
    own_gpus = need["gpu"] if is_cut_down else own_gpus
    return available.less({**need, "gpu": own_gpus}).at_least_zero()
