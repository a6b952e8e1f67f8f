"""What a blocked head reserves, so that later actions do not delay it.

This is EASY backfill (Lifka, 1995). The head's *shadow time* is when it is expected to fit, and the *spare*
is what it leaves over. A later action may start if it ends by the shadow time or fits the spare. A
reservation always binds the head's own queue. It is *shared* on a cluster if it binds other queues there.
"""

from dataclasses import dataclass, field
from fractions import Fraction
from math import inf
from typing import NamedTuple

from reference.amounts import Amounts, Way, assignments_of, gpus_of, node_and_name, on_nodes, total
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
    if action.options.environment:
        return NEVER  # The replicas that it starts stay up after it has ended.
    return Ends(
        *(inf if time is None else now + time for time in (action.options.max_runtime, action.prediction))
    )


@dataclass(eq=False)
class Reservation:
    head: Action
    strict: bool
    short_of_quota: bool
    usable: list
    starts_a_run: bool
    overdue: bool
    trusts_predictions: bool = False
    quota_need: Amounts | None = None
    shadow: float | None = None  # Set only for a backfill head: no other lets short work overtake it.
    spare_quota: Amounts | None = None
    spare_capacity: dict = field(default_factory=dict)  # By reserved cluster.
    shared: dict = field(default_factory=dict)  # For each cluster where it is shared, what the head lacks.

    def outlasted_by(self, end):
        """Tell whether an action that ends at `end` must fit the spare, as it misses the shadow time."""
        return (
            self.shadow is None or (end.predicted if self.trusts_predictions else end.declared) > self.shadow
        )

    def keeps_last_place_from(self, gate):
        """Whether a candidate would take the last place under a run cap, which the head needs."""
        run = gate.action.run_key
        if run == self.head.run_key:
            return gate.places_left_in_run() <= 1
        return self.starts_a_run and run not in gate.queue_state.runs and gate.runs_left() <= 1


class Reservations:
    """The reservations of one tick, in the order they were made.

    In every method, `end` is when the action would end if it started now.
    """

    def __init__(self, world, unbound):
        self.world = world
        self.unbound = unbound
        self.by_queue = {}

    def binding(self, action):
        """Return, by queue, the reservations that apply to an action at all."""
        return {} if action in self.unbound else self.by_queue

    def on_tenant(self, action):
        """Return a list of at most one reservation: another queue's, on the quota of the action's tenant."""
        tenant = self.world.tenant_of(self.world.queue_of(action))
        queues = self.world.queues_of(tenant) if tenant else []
        overdue = [
            reservation
            for queue, reservation in self.binding(action).items()
            if queue in queues and reservation.overdue
        ]
        return [reservation for reservation in overdue[:1] if reservation.head.queue != action.queue]

    def tenant_spares(self, gate):
        tenant = self.world.tenant_of(gate.queue)
        return [
            self.world.remaining_of(tenant).less(h.quota_need).at_least_zero()
            for h in self.on_tenant(gate.action)
        ]

    def shared_on(self, gate, cluster, end):
        """Return the shared reservations of other queues that bind an action on a cluster."""
        action = gate.action
        if gate.is_guarded():
            self.world.fired["lender ignores a shared reservation"] += any(
                cluster in h.shared for h in self.by_queue.values()
            )
            return []
        return [
            reservation
            for queue, reservation in self.binding(action).items()
            if queue != action.queue and cluster in reservation.shared and reservation.outlasted_by(end)
        ]

    def capacities(self, gate, cluster, end):
        """Return a cluster's free capacity, then the spare of each shared reservation that binds there."""
        return [
            self.world.available(cluster),
            *(h.spare_capacity[cluster] for h in self.shared_on(gate, cluster, end)),
        ]

    def constraints(self, gate, end, *, honor_shared=True):
        """Return, for each cluster that is open to an action, the quotas and capacities it must fit."""
        own = self.binding(gate.action).get(gate.action.queue)
        if own and own.head is gate.action:
            own = None
        if own and (own.keeps_last_place_from(gate) or (own.strict and own.short_of_quota)):
            return {}
        constraints = {}
        for cluster in gate.usable():
            if own and own.strict and cluster in own.usable:
                continue
            quotas = [
                self.world.quota_remaining(gate.queue),
                *(self.tenant_spares(gate) if honor_shared else ()),
            ]
            capacities = (
                self.capacities(gate, cluster, end) if honor_shared else [self.world.available(cluster)]
            )
            if own and own.outlasted_by(end):
                quotas.append(own.spare_quota)
                if cluster in own.spare_capacity:
                    capacities.append(own.spare_capacity[cluster])
            constraints[cluster] = quotas, capacities
        return constraints

    def shrink(self, gate, cluster, models, end):
        """Take a placement out of every spare that binds it."""
        for queue, reservation in self.binding(gate.action).items():
            own = queue == gate.action.queue
            if not reservation.outlasted_by(end):
                self.world.fired["ends by the shadow time" if own else "ends by another's shadow time"] += 1
                self.world.fired["ends in time only by its prediction"] += end.declared > reservation.shadow
                continue
            if own:
                reservation.spare_quota = reservation.spare_quota.less(gate.quota_need(models))
            if cluster in (reservation.spare_capacity if own else reservation.shared):
                reservation.spare_capacity[cluster] = reservation.spare_capacity[cluster].less(
                    gate.capacity_need(models)
                )
                self.world.fired["fits its head's spare" if own else "fits a shared reservation's spare"] += 1

    def add_for_nominee(self, gate, nomination):
        """Make a nominee's queue act as `strict_fifo`. The nomination itself keeps the capacity."""
        quota = self.world.quota_remaining(gate.queue).at_least_zero()
        starts_a_run = gate.action.run_key not in gate.queue_state.runs
        self.by_queue[gate.queue.name] = Reservation(
            gate.action, True, False, gate.usable(), starts_a_run, False, spare_quota=quota
        )
        gate.queue_state.head.reserved_cluster = self.world.clusters[nomination.cluster]

    def add(self, gate, end, *, overdue):
        """Make the reservation of a queue's head, and decide on which clusters it is shared."""
        world, head = self.world, gate.action
        reservation = Reservation(
            head,
            strict=gate.queue.policy not in BACKFILLS,
            short_of_quota=gate.short_of_quota(),
            usable=gate.usable(),
            starts_a_run=head.run_key not in gate.queue_state.runs,
            overdue=overdue,
        )
        needs = _reserve(gate, reservation, overdue)
        full_quota = [world.full_quota(gate.queue)]
        short_of_capacity = not any(
            gate.fits(cluster, full_quota, self.capacities(gate, cluster, end))
            for cluster in reservation.usable
        )
        if not reservation.short_of_quota or (overdue and short_of_capacity):
            for cluster, need in needs.items():
                short = _short_of(cluster, need, self.capacities(gate, cluster, end))
                earlier = [
                    other.shared[cluster] for other in self.by_queue.values() if cluster in other.shared
                ]
                if not earlier or short.difference(*earlier):
                    reservation.shared[cluster] = short
                    world.fired["second shared reservation" if earlier else "shared reservation"] += 1
                    world.fired["shared reservation while short of quota"] += reservation.short_of_quota
                else:
                    world.fired["second shared reservation refused"] += 1
        self.by_queue[head.queue] = reservation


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


def _reserve(gate, reservation, overdue):
    """Fill in a reservation's shadow time and spares. Return the head's need on each reserved cluster."""
    world, head_state = gate.world, gate.queue_state.head
    # Ties go to the cluster that this head reserved last, then to the first added.
    usable = sorted(reservation.usable, key=lambda cluster: cluster is not head_state.reserved_cluster)
    # The head cannot start, so wherever it fits now, a shared reservation must be what stops it.
    clusters = [cluster for cluster in usable if not gate.fits_now(cluster)] or usable
    world.fired["head leaves out a reserved cluster"] += len(clusters) < len(usable)
    quota = world.full_quota(gate.queue) if reservation.short_of_quota else world.quota_remaining(gate.queue)
    shadow, gone, cluster, models = _shadow(gate, clusters) or (
        (None, None, *(_closest(gate, clusters, quota) or _closest(gate, usable, quota)))
    )
    world.fired["no shadow time" if shadow is None else "shadow time"] += 1
    if shadow is None and assignments_of(models):
        models = _closest_nodes(gate, cluster, models)
    head_state.reserved_cluster = cluster
    reservation.quota_need = gate.quota_need(models)
    needs = {cluster: gate.capacity_need(models)}
    if shadow is not None and not reservation.strict:
        reservation.shadow = shadow
        if head_state.first_shadow is None:
            head_state.first_shadow = shadow
        if gate.queue.policy == "predictive_backfill":
            reservation.trusts_predictions = world.now <= head_state.first_shadow
            world.fired["first shadow time has passed"] += not reservation.trusts_predictions
        reservation.spare_quota = world.quota_remaining(gate.queue, gone).less(gate.quota_need(models))
        reservation.spare_capacity[cluster] = world.available(cluster, gone).less(needs[cluster])
        return needs
    kept = (
        {cluster: _available_on_its_nodes(world, cluster, needs[cluster])}
        if _reserves_nodes(gate, cluster)
        else needs
    )
    if shadow is None and overdue:
        kept = needs = {cluster: _need_on_every_model(gate, cluster) for cluster in reservation.usable}
        world.fired["overdue head reserves several clusters"] += len(needs) > 1
    reservation.spare_quota = world.quota_remaining(gate.queue).less(gate.quota_need(models)).at_least_zero()
    reservation.spare_capacity = {
        cluster: _spare_now(world.available(cluster), need) for cluster, need in kept.items()
    }
    return needs


def _shadow(gate, clusters):
    """Return the shadow time, the actions that have ended by then, the cluster and the models, or None."""
    world = gate.world
    predicts = gate.queue.policy == "predictive_backfill"
    ends = {a: end for a in world.in_flight() if (end := a.expected_end(world.now, predicts)) is not None}
    for moment in sorted({world.now, *ends.values()}):
        gone = [action for action, end in ends.items() if end <= moment]
        for cluster in clusters:
            models = gate.way(
                cluster, [world.quota_remaining(gate.queue, gone)], [world.available(cluster, gone)]
            )
            if models is not None:
                return moment, gone, cluster, models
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


def _need_on_every_model(gate, cluster):
    """The head's need, with each pod set's GPUs counted on every model that it could get."""
    pod_sets = gate.demand.pod_sets
    full_quota, empty = [gate.world.full_quota(gate.queue)], gate.world.available_when_empty(cluster)
    ways = list(gate.ways(cluster, full_quota, [Amounts(empty, empty.rest)]))
    could_get = {(index, model) for models in ways for index, model in enumerate(models) if model}
    gpus = total({f"model:{model}": gpus_of(pod_sets[index])} for index, model in could_get)
    assignments, packer = [], Packer(gate.world, cluster, gate.demand, [empty])
    for node in cluster.hardware.tracked if _reserves_nodes(gate, cluster) else ():
        for index, pods in enumerate(pod_sets):
            assignments += [(node, index)] * min(
                pods.count, packer.suits(node, pods, None) and packer.pods_that_fit(node, pods)
            )
    gate.world.fired["overdue head reserves every node"] += bool(assignments)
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
        assignments = ClosestPacker(world, cluster, gate.demand, [capacity]).pack(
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
            parts.append({key: amount, name: min(amount, available[key])})
            if name == "gpu":
                parts.append({f"model:{cluster.hardware.tracked[node].model}": min(amount, available[key])})
    return total(parts)


def _spare_now(available, need):
    """Return what is free less a head's need. From the GPU total it takes only its own models' GPUs."""
    available = available.at_least_zero()
    own_gpus = sum(min(amount, available[name]) for name, amount in need.items() if name.startswith("model:"))
    return available.less({**need, "gpu": own_gpus}).at_least_zero()
