"""Whether an action may start on a cluster, and with which models."""

import copy
import itertools

import attrs

from reference import lending
from reference.amounts import Amounts, Way, charge, gpus_of
from reference.hardware import named_models
from reference.nodes import LeastPacker, Packer
from reference.state import quota_need
from vecsched.model import Demand
from vecsched.model.accelerators import FAMILIES


def choosing_order(demand):
    """Return the indexes of the pod sets that need GPUs, in the order in which they choose a model.

    Those that name the fewest models choose first. Those that ask for a bare count or a family choose last.
    """

    def breadth(index):
        names = named_models(demand.pod_sets[index])
        return float("inf") if any(name in FAMILIES for name in names) else len(names)

    return sorted((i for i, pods in enumerate(demand.pod_sets) if gpus_of(pods)), key=breadth)


def most_free_first(models, available):
    return sorted(models, key=lambda model: -available[f"model:{model}"])


def model_choices(demand, hardware, available):
    """Yield every choice of models with which the pod sets fit the cluster's node shapes, best first."""
    if not hardware.runs_anywhere(hardware.kind):
        return
    if not all(hardware.has_nodes_for(pods, None) for pods in demand.pod_sets if not gpus_of(pods)):
        return

    def extend(chosen, waiting, available):
        if not waiting:
            models = tuple(chosen.get(index) for index in range(len(demand.pod_sets)))
            if hardware.has_nodes_for_all(demand, models):
                yield models
            return
        pods = demand.pod_sets[waiting[0]]
        for model in most_free_first(hardware.models(pods), available):
            if hardware.has_nodes_for(pods, model):
                remaining = available.less({f"model:{model}": gpus_of(pods)})
                yield from extend({**chosen, waiting[0]: model}, waiting[1:], remaining)

    yield from extend({}, choosing_order(demand), available)


def every_model_choice(demand, hardware):
    """Return every choice of models, in a fixed order: the pod set that chooses first changes fastest."""
    choices, order = list(model_choices(demand, hardware, Amounts())), choosing_order(demand)[::-1]
    ordered = itertools.product(*(hardware.models(demand.pod_sets[index]) for index in order))
    by_index = [dict(zip(order, models, strict=True)) for models in ordered]
    every = [tuple(map(models.get, range(len(demand.pod_sets)))) for models in by_index]
    return [models for models in every if models in choices]


def forced_models(demand, hardware, available):
    """The models of a demand that is let onto a cluster where its shape does not fit."""
    chosen = [None] * len(demand.pod_sets)
    for index in choosing_order(demand):
        pods = demand.pod_sets[index]
        present = [nodes.model for nodes in hardware.carrying(pods) if nodes.model in hardware.models(pods)]
        chosen[index] = most_free_first(present or named_models(pods), available)[0]
        available = available.less({f"model:{chosen[index]}": gpus_of(pods)})
    return tuple(chosen)


def gang(environment):
    """Return the demand that starts a pool: the environment's minimum of replicas, and at least one."""
    size = max(environment.replicas[0], 1)
    pod_sets = (attrs.evolve(pods, count=pods.count * size) for pods in environment.demand.pod_sets)
    return Demand(*pod_sets, within=environment.demand.within)


class Gate:
    """The checks that one action must meet to start.

    Unless `mode` is `enforce`, the action needs only a place under `action_concurrency` and a worker slot.
    Callers pass lists of `quotas` and `capacities`, and the action must fit every one: the first is what is
    really there, and any others are the spares of reservations.
    """

    def __init__(self, world, action):
        self.world = world
        self.action = action
        self.queue_state = world.queue_states[action.queue]
        self.queue = self.queue_state.queue
        self.mode = world.gate
        self.honors_lenders = True
        self.is_borrower = False  # Its own guarantee gives it no right to what others do not lend.
        self.lending_if_empty = False  # What others do not lend is checked only against the empty fleet.
        self.only_models = None
        self.is_later_head = False
        self.kind = action.kind
        environment = action.options.environment
        self.demand = gang(environment) if environment else action.demand

    def hardware(self, cluster):
        return cluster.hardware.running(self.kind)

    def of_any_kind(self):
        gate = copy.copy(self)
        gate.kind = None
        return gate

    def has_worker(self, cluster, scene):
        """Tell whether a worker runs the action's kind. Where pods get nodes, the packer sees to the rest."""
        if not cluster.hardware.runs_anywhere(self.kind):
            return False
        gets_nodes = self.mode == "enforce" and self.demand.pod_count
        return gets_nodes or scene is None or self.world.has_worker_for(cluster, self.kind, scene.kind)

    def enforced(self):
        gate = copy.copy(self)
        gate.mode = "enforce"
        return gate

    def as_later_head(self):
        gate = copy.copy(self)
        gate.is_later_head = True
        return gate

    def leaving_out_lending(self):
        gate = copy.copy(self)
        gate.lending_if_empty = True
        return gate

    def only(self, models):
        """Return a gate that tries just one choice of models."""
        gate = copy.copy(self)
        gate.only_models = models
        return gate

    def capacity_need(self, models):
        need = charge(self.demand, models) if self.mode == "enforce" else Amounts()
        if self.world.use_workers:
            need["slot"] = 1
        return need

    def quota_need(self, models):
        if self.mode != "enforce":
            return Amounts({"action": 1})
        return Amounts({"action": 1, **quota_need(self.world.owners(self.queue), self.demand, models)})

    def ways(self, cluster, quotas, capacities, available=None):
        """Yield every `Way` that fits all of `quotas` and `capacities`, best first.

        Models are ranked by how much of them is in `available`, which defaults to the first capacity.
        """
        demand, hardware = self.demand, self.hardware(cluster)
        if not self.has_worker(cluster, capacities[0].scene):
            choices = []
        elif self.only_models is not None:
            choices = [self.only_models]
        elif self.mode == "enforce":
            choices = model_choices(demand, hardware, capacities[0] if available is None else available)
        elif self.mode == "off" or all(hardware.has_labels(pods) for pods in demand.pod_sets):
            choices = [(None,) * len(demand.pod_sets)]
        else:
            choices = []
        for models in choices:
            of_quota, of_capacity = self.quota_need(models), self.capacity_need(models)
            if all(b.covers(of_quota) for b in quotas) and all(r.covers(of_capacity) for r in capacities):
                yield from self.in_detail(cluster, models, capacities)

    def in_detail(self, cluster, models, capacities):
        """Yield the models with a node for each pod, if the lending rules and the nodes allow it.

        A capacity without a scene stands for totals only, so neither is checked against it.
        """
        scene = capacities[0].scene
        if self.mode != "enforce" or scene is None:
            yield models
            return
        if self.lending_if_empty:
            gate = copy.copy(self)
            gate.lending_if_empty = False
            if list(gate.in_detail(cluster, models, [self.world.available_when_empty(cluster)])):
                gate.honors_lenders = False
                yield from gate.in_detail(cluster, models, capacities)
            return
        if scene.kind.startswith("now") and not list(
            self.in_detail(cluster, models, [self.world.available_when_empty(cluster)])
        ):
            return
        if self.honors_lenders and lending.not_lent(self, cluster, models, scene):
            return
        packer = self.packer(cluster, capacities)
        assignments = packer.pack(choosing_order(self.demand), models) if cluster.hardware.tracks else ()
        if assignments is None:
            return
        way = Way(models, assignments)
        if assignments and self.honors_lenders:
            way = self.beside_lenders(cluster, way, capacities)
        if way is not None:
            yield way

    def packer(self, cluster, capacities):
        return Packer(self.world, cluster, self.demand, capacities, self.kind)

    def beside_lenders(self, cluster, way, capacities):
        """Return best fit's way if it leaves what is not lent usable, or else another that does, or None."""
        scene, models = capacities[0].scene, tuple(way)
        if not (broken := lending.broken_up(self, cluster, way, scene)):
            return way
        # Best fit already takes the nodes that have the fewest GPUs.
        for resource in [] if "gpu" in broken else broken:
            packer = LeastPacker(self.world, cluster, self.demand, capacities, self.kind, resource)
            assignments = packer.pack(choosing_order(self.demand), models)
            if assignments and lending.leaves_usable(self, cluster, Way(models, assignments), scene):
                self.world.fired["other nodes keep what is not lent whole"] += 1
                return Way(models, assignments)
        return None

    def way(self, cluster, quotas, capacities, available=None):
        """The best of `ways`, or None."""
        return next(self.ways(cluster, quotas, capacities, available), None)

    def fits(self, cluster, quotas, capacities):
        return self.way(cluster, quotas, capacities) is not None

    def fits_now(self, cluster):
        """Tell whether the action could start on a cluster now, ignoring reservations."""
        return self.fits(cluster, [self.world.quota_remaining(self.queue)], [self.world.available(cluster)])

    def fits_when_empty(self, cluster, kind):
        """Tell whether the action would fit a cluster, in a scene of `kind`, if nothing were running.

        The answer depends on the fleet and not on the work in it, so the world remembers it.
        """
        world, options = self.world, self.action.options
        lendable = options.preemptible and not options.environment
        key = cluster, kind, self.queue.name, self.demand, lendable, self.mode, self.honors_lenders, self.kind
        if key not in world.fits_when_empty:
            capacity = world.available_when_empty(cluster, kind)
            world.fits_when_empty[key] = self.only(None).fits(
                cluster, [world.full_quota(self.queue)], [capacity]
            )
        return world.fits_when_empty[key]

    def feasible(self):
        """Return the clusters where the action would fit if they were empty and wholly healthy."""
        if 0 in (self.queue.run_concurrency, self.queue.per_run_concurrency):
            return []
        allowed = self.world.allowed(self.action)
        allowed = [cluster for cluster in allowed if cluster.hardware.runs_anywhere(self.kind)]
        return [c for c in allowed if c.hardware.awaits_nodes or self.fits_when_empty(c, "built")]

    def usable(self):
        """Return the clusters that the action could use: feasible, healthy enough, and with workers."""
        clusters = [c for c in self.feasible() if c.healthy and self.world.has_workers(c)]
        return [cluster for cluster in clusters if self.fits_when_empty(cluster, "empty")]

    def skip_reason(self):
        """Return the reason for which a tick skips the action, or None."""
        world, queue = self.world, self.queue
        if not world.routes(queue):
            return "no_cluster"
        if not self.feasible():
            lacks_worker = bool(self.of_any_kind().feasible())
            world.fired["only a worker of its kind is missing"] += lacks_worker
            return "no_worker" if lacks_worker else "infeasible"
        if self.usable():
            return self.run_cap()
        for cluster in [cluster for cluster in self.feasible() if cluster.healthy]:
            if not world.has_workers(cluster) or (
                world.node_workers(cluster) and not cluster.unhealthy_nodes
            ):
                return "no_worker"
        return "no_cluster"

    def run_cap(self):
        if self.starts_a_run() and self.runs_left() <= 0:
            return "run_concurrency"
        if self.places_left_in_run() <= 0:
            return "per_run_concurrency"
        return None

    def starts_a_run(self):
        return self.action.run_key not in self.world.runs_in_flight(self.queue.name)

    def runs_left(self):
        if self.queue.run_concurrency is None:
            return float("inf")
        return self.queue.run_concurrency - len(self.world.runs_in_flight(self.queue.name))

    def places_left_in_run(self):
        own = self.queue_state.run_limits.get(self.action.run_key)
        if not (limits := [limit for limit in (self.queue.per_run_concurrency, own) if limit is not None]):
            return float("inf")
        flying = self.world.in_flight(queue=self.queue.name) + self.world.nominees(self.queue.name)
        in_run = sum(a.run_key == self.action.run_key for a in flying)
        self.world.fired["a run's own limit holds an action back"] += in_run == own
        return min(limits) - in_run

    def short_of_quota(self, clusters=None):
        """Tell whether the remaining quota would stop the action even if its clusters were empty."""
        remaining = [self.world.quota_remaining(self.queue)]
        return not any(
            self.fits(cluster, remaining, [self.world.available_when_empty(cluster)])
            for cluster in clusters or self.usable()
        )


def best_cluster(gate, clusters):
    """Return the first cluster in the action's `prefer`, then in its queue's, or else the roomiest.

    That is the one with the most free GPUs, then CPU. Ties go to the first added, and clusters of unknown
    capacity come last.
    """
    prefer = *(gate.action.options.prefer or ()), *(gate.queue.prefer or ())

    def rank(cluster):
        available = gate.world.available(cluster)
        return cluster.hardware.unknown, -available["gpu"], -available["cpu"]

    best = min(clusters, key=rank)
    preferred = next((cluster for name in prefer for cluster in clusters if cluster.name == name), best)
    gate.world.fired["prefer decides"] += preferred is not best
    return preferred


def choose(gate, constraints):
    """Return the cluster and the models that an action gets, or None.

    `constraints` maps each cluster that is open to the action to the quotas and capacities it must fit
    there.
    """
    world, demand = gate.world, gate.demand
    clusters = [cluster for cluster in constraints if gate.fits(cluster, *constraints[cluster])]
    if not clusters:
        return None
    if gate.mode == "enforce":
        cluster = best_cluster(gate, clusters)
        return cluster, gate.way(cluster, *constraints[cluster])
    full, remaining = gate.enforced(), world.quota_remaining(gate.queue)
    kinds = [
        lambda cluster: (
            full.way(cluster, [remaining], [world.available(cluster)]) if gate.mode == "shadow" else None
        ),
        lambda cluster: next(model_choices(demand, gate.hardware(cluster), world.available(cluster)), None),
        lambda cluster: forced_models(demand, gate.hardware(cluster), world.available(cluster)),
    ]
    models_on = next(kind for kind in kinds if any(kind(cluster) is not None for cluster in clusters))
    cluster = best_cluster(gate, [cluster for cluster in clusters if models_on(cluster) is not None])
    return cluster, models_on(cluster)
