"""Which actions behind a queue's head are heads too, being short of something else."""

from reference import parents
from reference.amounts import Amounts, asked, gpus_of, total
from reference.gate import Gate, model_choices
from reference.reservations import BACKFILLS


def allows_later_heads(world, queue_state):
    policy = queue_state.queue.policy
    may_hold = policy in BACKFILLS or (policy == "greedy_capacity" and queue_state.hold_after() is not None)
    return may_hold and world.gate == "enforce"


def shortage(gate, cluster, is_blocked):
    """Return what an action lacks in a cluster's totals.

    If that is nothing and it `is_blocked` all the same, it is short of its models or else of all it asks for.
    """
    hardware, asks = gate.hardware(cluster), asked(gate.demand.total)
    choices = model_choices(gate.demand, hardware, Amounts())
    could_get = {(index, model) for choice in choices for index, model in enumerate(choice) if model}
    models = total({f"model:{model}": gpus_of(gate.demand.pod_sets[index])} for index, model in could_get)
    short = gate.world.available(cluster).lacks(Amounts({**asks, **models}))
    if "gpu" in short:
        short = short - {"gpu"} | set(models)
    return short or set((models or asks) if is_blocked else ())


def _is_new(world, turn, cluster, short):
    for head in (turn.queue_state.head, *turn.later_heads):
        gate = Gate(world, head.action)
        is_strict = gate.queue.policy not in BACKFILLS and turn.queue_state.is_overdue(head, world.now)
        if is_strict and head is turn.queue_state.head and turn.head_is_short_of_quota:
            return False
        if cluster in gate.usable():
            short = short - shortage(gate, cluster, True)
    return bool(short)


def clusters_as_head(turn, gate, is_remembered):
    """Return the clusters among which an action chooses as a later head. There are none if it is no head."""
    world = gate.world
    clusters = [
        cluster
        for cluster in gate.usable()
        if _is_new(world, turn, cluster, shortage(gate, cluster, is_remembered or cluster.hardware.tracks))
    ]
    if not clusters or (not is_remembered and any(map(gate.fits_now, gate.usable()))):
        return []
    return [] if gate.short_of_quota(clusters) or parents.stuck(gate, clusters) else clusters
