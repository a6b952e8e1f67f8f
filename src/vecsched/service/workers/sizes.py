"""The pods of a cluster worker's attempt as they change: how many there are, and which nodes they are on.

A worker knows a pod by its rank, which never changes. The engine knows it by its position in the present
demand. Both keep a pod set's pods in the order in which they were added, so the ranks of the pods that are
charged, pod set after pod set, are in the engine's order.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, chain, pairwise

import attrs

from vecsched._internal import Placement, move_pods, move_replica_pods, replicas_of, resize_with_models
from vecsched.model import Demand, Environment, InvalidInput
from vecsched.model.errors import quote
from vecsched.scheduler import Scheduler
from vecsched.service.storage.rows import Attempt


def ranks_of(attempt: Attempt, demand: Demand) -> list[list[int]]:
    """Return, for each pod set of an attempt's present demand, the ranks of its pods."""
    firsts = accumulate((pods.count for pods in demand.pod_sets), initial=0)
    return attempt.parts[0].ranks_by_set or [list(range(*each)) for each in pairwise(firsts)]


def as_placed(attempt: Attempt, demand: Demand) -> Demand:
    """Return the demand that an attempt began with, given its present one."""
    counts = attempt.parts[0].placed_counts
    return _with_counts(demand, counts) if counts else demand


def _with_counts(demand: Demand, counts: Sequence[int]) -> Demand:
    pod_sets = (attrs.evolve(pods, count=count) for pods, count in zip(demand.pod_sets, counts, strict=True))
    return Demand(*pod_sets, within=demand.within)


def _placement(scheduler: Scheduler, attempt: Attempt) -> Placement:
    placement = scheduler.status(attempt.action).placement
    assert placement is not None, "an attempt that has not ended is in flight"
    return placement


def resize(scheduler: Scheduler, attempt: Attempt, counts: list[int], finished: Collection[int]) -> bool:
    """Do what a `protocol.Resize` asks, as far as the gate allows. Tell whether the attempt changed."""
    demand, part = scheduler.status(attempt.action).demand, attempt.parts[0]
    if len(counts) != len(demand.pod_sets):
        raise InvalidInput(
            f"counts has {len(counts):,} numbers, and action {quote(attempt.action)} has "
            f"{len(demand.pod_sets)} pod sets. Give one for each."
        )
    wanted, before = _with_counts(demand, counts), ranks_of(attempt, demand)
    ranks = [
        [rank for rank in had if rank not in finished][:count]
        for had, count in zip(before, counts, strict=True)
    ]
    kept = _with_counts(demand, list(map(len, ranks)))
    # Growth comes first, with the pods given back in the same call, since it alone may raise an error.
    removed = {at for at, rank in enumerate(chain(*before)) if rank in finished}
    if wanted != kept and resize_with_models(scheduler, attempt.action, wanted, removed, attempt.gpu_models):
        for own, count in zip(ranks, counts, strict=True):
            added = range(len(part.ranks), len(part.ranks) + count - len(own))
            own += added
            part.ranks += added
    elif ranks == before:
        return False
    else:
        scheduler.resize(attempt.action, kept, remove=removed)
    part.placed_counts = part.placed_counts or [pods.count for pods in demand.pod_sets]
    part.ranks_by_set = ranks
    placement = _placement(scheduler, attempt)
    _take_models(attempt, placement)
    if attempt.nodes:
        nodes = dict(zip(chain(*ranks), placement.nodes, strict=False))
        nodes.update((rank, attempt.nodes[rank]) for rank in chain(*ranks) if rank < len(attempt.nodes))
        attempt.nodes = [nodes.get(rank, "") for rank in part.ranks]
    return True


def _take_models(attempt: Attempt, placement: Placement) -> None:
    """A pod set that has no pod now keeps its model, which its pods' node selector names."""
    pairs = zip(placement.gpu_models, attempt.gpu_models, strict=True)
    attempt.gpu_models = [now or before for now, before in pairs]


def follow_pods(scheduler: Scheduler, attempt: Attempt, bound: Mapping[int, str]) -> dict[int, str]:
    """Charge pods to the nodes that they are bound to, by rank. Return those on nodes not yet reported."""
    placement = _placement(scheduler, attempt)
    if not placement.nodes:
        return {}
    ranks = list(chain(*ranks_of(attempt, placement.demand)))
    nodes = [bound.get(rank, node) for rank, node in zip(ranks, placement.nodes, strict=True)]
    if tuple(nodes) != placement.nodes and move_pods(scheduler, attempt.action, nodes):
        placement = _placement(scheduler, attempt)
        _take_models(attempt, placement)
    return {rank: node for rank, node, now in zip(ranks, nodes, placement.nodes, strict=True) if node != now}


def follow_replica_pods(
    scheduler: Scheduler, environment: Environment, replica: Attempt, bound: Mapping[int, str]
) -> dict[int, str]:
    """Do what `follow_pods` does for a replica."""
    assert replica.replica is not None
    place = replica.cluster, replica.replica

    def charged() -> tuple[str, ...]:
        return next(each.nodes for each in replicas_of(scheduler, environment) if each[1:3] == place)

    nodes = [bound.get(rank, node) for rank, node in enumerate(charged())]
    move_replica_pods(scheduler, environment, *place, nodes)
    return {rank: nodes[rank] for rank, now in enumerate(charged()) if nodes[rank] != now}
