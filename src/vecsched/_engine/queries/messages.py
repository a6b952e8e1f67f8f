"""Puts the facts of a wait into words, with the numbers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias

import numpy as np

from vecsched._engine.arrays.axes import GPU, SLOTS, UNLIMITED, named_in, quota_of
from vecsched._engine.arrays.blueprint import planned_pod_sets
from vecsched._engine.arrays.layout import Layout, Matrix
from vecsched._engine.queries.facts import Blocker, PodSetMatch, WaitFacts
from vecsched._engine.queries.kind_messages import missing_kind
from vecsched._engine.queries.phrases import (
    NAMES_SHOWN,
    amount_of,
    joined,
    listed,
    noun_of,
    number_of,
    stopping_of,
    total_of,
)
from vecsched._engine.queries.taint_messages import taints_in_the_way
from vecsched.model import Cluster, Demand, Lend, PodSet, Queue, Tenant
from vecsched.model.accelerators import allows
from vecsched.model.cluster import tracked_nodes
from vecsched.model.quantities import counted as _counted
from vecsched.model.quantities import format_duration
from vecsched.model.results import Eviction, Reason, Wait
from vecsched.model.tenant_tree import ancestors

PodsThatFit: TypeAlias = Callable[[Demand, str], Sequence[PodSetMatch]]

_CLUSTERS_COMPARED: Final = 100


def wait_from(facts: WaitFacts, layout: Layout, pods_that_fit: PodsThatFit) -> Wait:
    """Build a `Wait` from what the engine found."""
    reason = facts.reason
    if reason is None:
        reason = facts.last_reason
        message = (
            "no tick has seen it yet" if reason is Reason.NEW else "nothing stops it now; it waits for a tick"
        )
    elif reason is Reason.INFEASIBLE:
        message = _infeasible(facts, layout, pods_that_fit)
        if facts.missing_kind:
            message += f"; and {_no_worker(facts, layout)}"
    else:
        message = _MESSAGES[reason](facts, layout)
        if reason in (Reason.FRAGMENTED, Reason.CLUSTER_CAPACITY, Reason.WORKER_SLOTS) and facts.cluster:
            message = _with_taints(message, facts, layout, facts.cluster)
    if facts.is_deadlock and facts.reason:
        message = f"deadlock ({reason}): {message}, and only parents that wait for their children hold it"
        reason = Reason.DEADLOCK
    if evicted := facts.evicted:
        message += (
            f"; attempt {facts.attempt - 1} was evicted for {evicted.action} of queue {evicted.queue}, "
            f"{_right(evicted)}"
        )
    blocker = facts.blocker.action if facts.reason and facts.blocker else None
    blocker = facts.prerequisites[0] if facts.prerequisites else blocker
    return Wait(reason, message, blocker, facts.since, facts.start)


def _with_taints(message: str, facts: WaitFacts, layout: Layout, cluster: str) -> str:
    taints = taints_in_the_way(layout.clusters[cluster], planned_pod_sets(facts.demand))
    return message if taints is None else f"{message}, and {taints}"


def _right(eviction: Eviction) -> str:
    if eviction.guarantor is None:
        return "by higher priority"
    return f"under the guarantee of {eviction.guarantor}"


def _shortfall(
    facts: WaitFacts, layout: Layout, short: list[int], have: Matrix, whole: Matrix
) -> tuple[str, str]:
    """Return what is needed and what there is, such as "2 GPUs" and "0 of 16"."""
    keys = {axis: layout.axes[axis] for axis in short}
    needs = joined(amount_of(key, facts.requested[axis]) for axis, key in keys.items())
    has = joined(
        number_of(key, max(int(have[axis]), 0))
        + (f" of {number_of(key, int(whole[axis]))}" if whole[axis] < UNLIMITED else "")
        + (f" {noun_of(key)}" if len(keys) > 1 else "")
        for axis, key in keys.items()
    )
    return needs, has


def _short_axes(facts: WaitFacts, layout: Layout, have: Matrix, but: str) -> list[int]:
    requested = facts.requested
    return [
        a for a, amount in requested.items() if amount > have[a] and a != SLOTS and layout.axes[a][0] != but
    ]


def _cluster_capacity(facts: WaitFacts, layout: Layout) -> str:
    cluster = facts.cluster
    row = layout.cluster_rows[cluster]
    free, capacity = np.array(facts.available), layout.capacity[row]
    short = _short_axes(facts, layout, free, but="cap")
    models = [axis for axis in short if layout.axes[axis][0] == "model"]
    # GPUs are counted in total and by model. Say it once, and name the model only where it matters.
    if models and GPU in short and not facts.demand.total.gpu_models:
        short = [axis for axis in short if axis not in models]
    elif models:
        short = [axis for axis in short if axis != GPU]
    if not short:
        return _worker_slots(facts, layout)
    needs, has = _shortfall(facts, layout, short, free, capacity)
    message = f"needs {needs}; {cluster} has {has} free"
    if taken := [axis for axis in short if layout.external[row, axis]]:
        others = joined(amount_of(layout.axes[axis], int(layout.external[row, axis])) for axis in taken)
        message += f", with {others} in external use"
    if any(free[axis] < layout.available[row, axis] for axis in short):
        message += " on nodes in service"
    if stopping := stopping_of(facts):
        message += f", and {stopping} must still stop there"
    if len(facts.clusters) > 1:
        message += f" (the closest of {len(facts.clusters):,} clusters)"
    return message


def _owners(facts: WaitFacts, layout: Layout) -> list[tuple[str, Queue | Tenant, int]]:
    """Return the title, the value and the row of the queue, and of each tenant above it."""
    queue = layout.queues[facts.queue]
    owners: list[tuple[str, Queue | Tenant, int]] = [
        (f"queue {queue.name}", queue, layout.queue_rows[queue.name])
    ]
    for tenant in ancestors(queue.tenant, layout.tenants):
        owners.append((f"tenant {tenant.name}", tenant, layout.tenant_rows[tenant.name]))
    return owners


def _short_quotas(facts: WaitFacts, layout: Layout) -> Iterator[tuple[str, Queue | Tenant, int, list[int]]]:
    """Yield each of the `_owners` that has too little quota left, with the axes on which it is short."""
    for title, owner, row in _owners(facts, layout):
        if short := _short_axes(facts, layout, layout.quota_remaining[row], but=""):
            yield title, owner, row, short


def limiting_tenant(facts: WaitFacts, layout: Layout) -> str | None:
    """Return the tenant that the message of a wait for quota names, or None if it names the queue."""
    if facts.reason is not Reason.QUEUE_RESOURCES:
        return None
    owner = next((owner for _, owner, _, _ in _short_quotas(facts, layout)), None)
    return owner.name if isinstance(owner, Tenant) else None


def _queue_resources(facts: WaitFacts, layout: Layout) -> str:
    for title, _, row, short in _short_quotas(facts, layout):
        needs, has = _shortfall(facts, layout, short, layout.quota_remaining[row], layout.quota[row])
        fields = dict.fromkeys(
            "max_accelerators" if layout.axes[a][0] == "cap" else "max_resources" for a in short
        )
        return f"needs {needs}; {title} has {has} left under its {joined(fields)}"
    return f"needs {total_of(facts.demand)}; queue {facts.queue} has as much in flight as can be counted"


def _action_concurrency(facts: WaitFacts, layout: Layout) -> str:
    row = layout.queue_rows[facts.queue]
    limit = int(layout.quota[row, SLOTS])
    flying = _counted(limit - int(layout.quota_remaining[row, SLOTS]), "action")
    return f"queue {facts.queue} has {flying} in flight, and its action_concurrency is {limit:,}"


def _run_concurrency(facts: WaitFacts, layout: Layout) -> str:
    limit = layout.queues[facts.queue].run_concurrency
    flying = _counted(facts.runs, "run")
    return f"queue {facts.queue} has {flying} in flight, and its run_concurrency is {limit:,}"


def _per_run_concurrency(facts: WaitFacts, layout: Layout) -> str:
    flying = f"run {facts.run} has {_counted(facts.run_in_flight, 'action')} in flight"
    limit = layout.queues[facts.queue].per_run_concurrency
    if facts.run_limit is not None and (limit is None or facts.run_limit <= limit):
        # An action that waits for its victims to stop counts against the limit already.
        starting = " and more about to start" if facts.run_in_flight < facts.run_limit else ""
        return f"{flying}{starting}, and its limit is {facts.run_limit:,}"
    return f"{flying}, and the per_run_concurrency of queue {facts.queue} is {limit:,}"


def _no_cluster(facts: WaitFacts, layout: Layout) -> str:
    names = facts.clusters
    if not names:
        return f"queue {facts.queue} has no cluster"
    for name, nodes in facts.unhealthy_nodes.items():
        if nodes:
            message = f"it cannot fit {name} without its {_counted(nodes, 'unhealthy node')}"
            return _with_taints(message, facts, layout, name)
    for name in facts.unhealthy_nodes:
        if layout.clusters[name].placement == "nodes" and not tracked_nodes(layout.clusters[name]):
            return f"{name} has no nodes yet"
    if healthy := list(facts.unhealthy_nodes):
        return f"with some clusters unhealthy, unlent guarantees leave too little of {healthy[0]}"
    return f"it fits only {listed(names)}, which {'is' if len(names) == 1 else 'are'} unhealthy"


def _fragmented(facts: WaitFacts, layout: Layout) -> str:
    message = f"needs {total_of(facts.demand)}; {facts.cluster} has that free in total, but "
    pod_sets = planned_pod_sets(facts.demand)
    for pods, fitting in zip(pod_sets, facts.fitting, strict=True):
        if fitting < pods.count:
            return message + f"its nodes have room for {fitting:,} of {_pods(pods)}"
    return message + _together(facts, facts.cluster)


def _together(facts: WaitFacts, cluster: str, is_tracked: bool = True) -> str:
    """Say why pod sets that each have enough room on a cluster's nodes cannot be placed."""
    if cluster in facts.gave_up:
        steps = facts.gave_up[cluster]
        return f"the search for a way to fit the pod sets together gave up after {steps:,} steps"
    if not is_tracked:
        return "the pod sets do not fit its nodes together"
    pod_sets = planned_pod_sets(facts.demand)
    shared = [pods.within for pods in pod_sets if pods.within]
    limits = [
        f"at most {_counted(pods.spread_limit, _pod_noun(pods))} on each {pods.spread_by}"
        for pods in pod_sets
        if pods.spread_limit
    ]
    if facts.demand.within:
        message = f"no one {facts.demand.within} has room for all of its pods"
        limits += [f"a pod set within one {label}" for label in shared]
    elif shared:
        message = f"no one {shared[0]} has room for the pods that must share it"
    elif len(pod_sets) > 1:
        message = "the pod sets do not fit its nodes together"
    elif limits:
        message = f"its nodes cannot take {_counted(pod_sets[0].count, 'pod')}"
    elif not pod_sets[0].spread_by:
        message = "the pods do not fit its nodes"
    else:
        message = f"too few of its nodes have the label {pod_sets[0].spread_by}"
    return f"{message} with {joined(dict.fromkeys(limits))}" if limits else message


def _preempting(facts: WaitFacts, layout: Layout) -> str:
    if not (victims := stopping_of(facts)):
        return f"its victims on {facts.cluster} have stopped; it waits for a tick"
    right = f", evicted {_right(facts.evicts)}" if facts.evicts else ""
    needs = f"needs {total_of(facts.demand)}"
    return f"{needs}; it waits for room on {facts.cluster}, where {victims} must stop{right}"


def _unlent(layout: Layout, lender: str) -> str:
    queue = layout.queues[lender]
    whom = "only to preemptible work" if queue.lend is Lend.PREEMPTIBLE else "to nobody"
    return f"the guarantee of queue {lender} ({queue.guaranteed}), which it lends {whom}"


def _backoff(facts: WaitFacts, layout: Layout) -> str:
    return f"attempt {facts.attempt} may start in {_until(facts, facts.start)}, after its backoff"


def _dependency(facts: WaitFacts, layout: Layout) -> str:
    names = facts.prerequisites
    if not facts.unmet_dependencies:
        failed = names[0] if names else "an action that it waits for"
        return f"{failed} did not succeed, so the next tick cancels it"
    more = facts.unmet_dependencies - len(names)
    return f"waits for {joined([*names, f'{more:,} more'] if more else names)} to succeed"


def _not_before(facts: WaitFacts, layout: Layout) -> str:
    return f"may not start for another {_until(facts, facts.start)}"


def _held(facts: WaitFacts, layout: Layout) -> str:
    return "it is held; release it to let it start"


def _environment_full(facts: WaitFacts, layout: Layout) -> str:
    pool = facts.pool
    assert pool is not None
    environment = pool.environment
    growth = (
        f"is at its maximum of {_counted(pool.replicas, 'replica')}"
        if pool.replicas >= environment.replicas[1]
        else f"cannot have {total_of(environment.demand)} for another replica now"
    )
    if pool.unusable:
        growth += f"; the nodes of {_counted(pool.unusable, 'replica')} are out of service or cannot run it"
    return (
        f"the pool of environment {environment.name} on {facts.cluster} runs {pool.busy:,} of "
        f"{_counted(pool.replicas * environment.concurrency, 'action')}, and {growth}"
    )


def _no_worker(facts: WaitFacts, layout: Layout) -> str:
    if facts.missing_kind:
        return missing_kind(facts.missing_kind, listed(facts.missing_kind.clusters))
    return f"no worker with slots is connected to {listed(list(facts.unhealthy_nodes) or facts.clusters)}"


def _worker_slots(facts: WaitFacts, layout: Layout) -> str:
    if layout.available[layout.cluster_rows[facts.cluster], SLOTS] > 0:
        if any(cluster == facts.cluster for cluster, _ in layout.pod_rooms):
            return f"the nodes that have room for it on {facts.cluster} have as many pods as they allow"
        places = "room for it in its pool" if facts.pool else "room"
        return f"needs a worker slot; the workers of the nodes that have {places} on {facts.cluster} are full"
    return f"needs a worker slot; {facts.cluster} has 0 of {facts.slots:,} free"


def _blocker(facts: WaitFacts) -> Blocker:
    assert facts.blocker is not None
    return facts.blocker


def _head(facts: WaitFacts) -> str:
    blocker = _blocker(facts)
    due = "" if blocker.shadow_time is None else f" and is due in {_until(facts, blocker.shadow_time)}"
    return f"which needs {total_of(blocker.demand)}{due}"


def _until(facts: WaitFacts, time: float | None) -> str:
    return format_duration(0 if time is None else max(time - facts.now, 0))


def _behind_head(facts: WaitFacts, layout: Layout) -> str:
    blocker = _blocker(facts)
    message = f"behind {blocker.action}, the head of queue {facts.queue}, {_head(facts)}"
    if facts.pool:
        return f"{message}; it is overdue, so pools drain for it"
    if blocker.past_depth:
        depth = layout.queues[facts.queue].backfill_depth
        return f"{message}; a tick tries {_counted(depth or 0, 'candidate')} (backfill_depth)"
    return message + (" and waits for the queue's quota" if blocker.short_of_quota else "")


def _too_long(facts: WaitFacts) -> str:
    if _blocker(facts).shadow_time is None:
        return f"needs {total_of(facts.demand)}"
    limit = facts.max_runtime
    length = "with no max_runtime" if limit is None else f"for up to {format_duration(limit)}"
    if _blocker(facts).by_prediction and facts.predicted is not None and facts.predicted != limit:
        length = f"for a predicted {format_duration(facts.predicted)}"
    return f"needs {total_of(facts.demand)} {length}"


def _would_delay_head(facts: WaitFacts, layout: Layout) -> str:
    head = _blocker(facts).action
    if _blocker(facts).last_run_place:
        return f"would take the last place under a run cap from {head}, the head of queue {facts.queue}"
    return f"{_too_long(facts)}, so it would delay {head}, {_head(facts)}"


def _reserved(facts: WaitFacts, layout: Layout) -> str:
    if facts.lender is not None:
        kept = _unlent(layout, facts.lender) if isinstance(facts.lender, str) else "a guarantee"
        return f"needs {total_of(facts.demand)}; the free room on {facts.cluster} is kept for {kept}"
    blocker = _blocker(facts)
    holder = f"{blocker.action} of queue {blocker.queue}, {_head(facts)}"
    if facts.pool:
        return f"its pool on {facts.cluster} drains for the overdue {holder}"
    kept = f"quota of tenant {blocker.tenant}" if blocker.tenant else f"room on {facts.cluster}"
    return f"{_too_long(facts)}; the {kept} is reserved for {holder}"


_MESSAGES: Final[dict[Reason, Callable[[WaitFacts, Layout], str]]] = {
    Reason.NO_CLUSTER: _no_cluster,
    Reason.NO_WORKER: _no_worker,
    Reason.RUN_CONCURRENCY: _run_concurrency,
    Reason.PER_RUN_CONCURRENCY: _per_run_concurrency,
    Reason.ACTION_CONCURRENCY: _action_concurrency,
    Reason.QUEUE_RESOURCES: _queue_resources,
    Reason.WORKER_SLOTS: _worker_slots,
    Reason.CLUSTER_CAPACITY: _cluster_capacity,
    Reason.BEHIND_HEAD: _behind_head,
    Reason.WOULD_DELAY_HEAD: _would_delay_head,
    Reason.RESERVED: _reserved,
    Reason.ENVIRONMENT_FULL: _environment_full,
    Reason.BACKOFF: _backoff,
    Reason.FRAGMENTED: _fragmented,
    Reason.PREEMPTING: _preempting,
    Reason.DEPENDENCY: _dependency,
    Reason.NOT_BEFORE: _not_before,
    Reason.HELD: _held,
}


def _infeasible(facts: WaitFacts, layout: Layout, pods_that_fit: PodsThatFit) -> str:
    demand, queue = facts.demand, layout.queues[facts.queue]
    for cap in ("run_concurrency", "per_run_concurrency", "action_concurrency"):
        if getattr(queue, cap) == 0:
            return f"the {cap} of queue {queue.name} is 0"
    if not facts.clusters:
        named = facts.named_clusters
        if not named:
            return "it was submitted with an empty list of clusters"
        return f"it may run only on {listed(named)}, which queue {queue.name} cannot use"
    for title, owner, _ in _owners(facts, layout):
        limits = quota_of(owner)
        for key, amount in named_in(demand.total).items():
            if amount > limits.get(key, amount):
                most = number_of(key, limits[key])
                return f"needs {amount_of(key, amount)}; {title} may use {most} in all (max_resources)"
    misfits = [_misfit(facts, layout, pods_that_fit, name) for name in facts.clusters[:_CLUSTERS_COMPARED]]
    nearest = list(dict.fromkeys(text for _, text in sorted(misfits, key=lambda each: -each[0])))
    more = len(facts.clusters) - NAMES_SHOWN
    tail = f"; nor does it fit {_counted(more, 'other cluster')}" if more > 0 else ""
    return "; ".join(nearest[:NAMES_SHOWN]) + tail


def _misfit(facts: WaitFacts, layout: Layout, pods_that_fit: PodsThatFit, cluster: str) -> tuple[int, str]:
    """Say why a demand can never start on a cluster, and how far it got."""
    demand = facts.demand
    answers = list(zip(planned_pod_sets(demand), pods_that_fit(demand, cluster), strict=True))
    for pods, (has_labels, has_model, _) in answers:
        labels = ", ".join(f"{name}={value}" for name, value in pods.selector.items())
        # Where some node has the labels and the model, only its taints can have ruled it out.
        if not has_model and (taints := taints_in_the_way(layout.clusters[cluster], [pods])):
            return 2, taints
        if not has_labels and not _carries(layout.clusters[cluster], pods):
            return 0, f"{cluster} has no node labelled {labels}"
        if not has_model and pods.resources.gpus:
            models = "|".join(pods.resources.gpu_models) or "NVIDIA GPU"
            return 1, f"{cluster} has no {models}" + (f" on nodes labelled {labels}" if labels else "")
    capacity = layout.capacity[layout.cluster_rows[cluster]]
    for key, amount in named_in(demand.total).items():
        if amount > (whole := int(capacity[layout.axis[key]])):
            return 2, f"needs {amount_of(key, amount)}; {cluster} has {number_of(key, whole)} in all"
    for pods, (_, _, fitting) in answers:
        if fitting == 0:
            taints = taints_in_the_way(layout.clusters[cluster], [pods])
            place = f"no node of {cluster}" if taints is None else f"{taints}, and no other node"
            return (
                3,
                f"one pod needs {pods.resources}{', and' if taints is None else ';'} {place} has that much",
            )
        if fitting < pods.count:
            message = f"{fitting:,} of {_pods(pods)} fit the nodes of {cluster}, even when it is empty"
            return 3, _with_taints(message, facts, layout, cluster)
    if (slots := facts.pod_limits.get(cluster, UNLIMITED)) < demand.pod_count:
        return (
            4,
            f"needs {demand.pod_count:,} slots, one for each pod; the workers of {cluster} have {slots:,}",
        )
    if isinstance(obstacle := facts.obstacles[cluster], str):
        return (
            5,
            f"needs {total_of(demand)}; {cluster} has less than that outside {_unlent(layout, obstacle)}",
        )
    groups = layout.clusters[cluster].nodes
    carried = {*layout.clusters[cluster].labels, *(label for group in groups for label in group.labels)}
    is_tracked = layout.clusters[cluster].placement == "nodes"
    for label in (demand.within, *(label for pods, _ in answers for label in (pods.within, pods.spread_by))):
        if obstacle and is_tracked and label and label not in carried:
            others = f"; its nodes have {listed(sorted(carried))}" if carried else ""
            return 0, f"{cluster} has no node with the label {label}{others}"
    if obstacle:
        message = f"even when {cluster} is empty, {_together(facts, cluster, is_tracked)}"
        if cluster in facts.pod_limits:
            message += ", with no more pods on a node than its worker has slots"
        return 5, _with_taints(message, facts, layout, cluster)
    requested = [pods.resources.gpu_models for pods, _ in answers if pods.resources.gpus]
    for title, owner, _ in _owners(facts, layout):
        caps = [
            f"{most:,} {name}"
            for name, most in owner.max_accelerators.items()
            if any(
                allows(models, name) or any(allows((name,), each) for each in models) for models in requested
            )
        ]
        if caps:
            return 4, f"needs {total_of(demand)}; {title} may use {joined(caps)} (max_accelerators)"
    return 4, f"needs {total_of(demand)}, of one model a pod set; {cluster} has too few of the models allowed"


def _carries(cluster: Cluster, pods: PodSet) -> bool:
    """Tell whether any node has the labels that a pod set selects, whatever its taints."""
    labels = ({**cluster.labels, **group.labels} for group in cluster.nodes if group.count)
    return any(pods.selector.items() <= each.items() for each in labels)


def _pod_noun(pods: PodSet) -> str:
    return f"{pods.name} pod" if pods.name else "pod"


def _pods(pods: PodSet) -> str:
    return f"{_counted(pods.count, _pod_noun(pods))} ({pods.resources} each)"
