"""What in a fleet or a policy is valid, but is likely a mistake that makes the figures mislead."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vecsched._engine.arrays.axes import capacity_of, model_of
from vecsched.model.accelerators import allows
from vecsched.model.cluster import Cluster, price_warnings
from vecsched.model.demand import Demand
from vecsched.model.enums import Policy
from vecsched.model.errors import quote
from vecsched.model.quota_warnings import quota_warnings, unmatched_model
from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND, Trace

_BACKFILL = (Policy.EASY_BACKFILL, Policy.PREDICTIVE_BACKFILL)
# Some real jobs run until their limit stops them, but never nearly all.
_MOST_EXACT_LIMITS = 0.9
_NUMBER = re.compile(r"-?[0-9][0-9.,:]*")


def notes_on(trace: Trace, scenario: Scenario) -> tuple[str, ...]:
    """Return the notes on replaying `trace` on `scenario`."""
    notes = [note for cluster in scenario.clusters for note in _on_cluster(cluster)]
    if trace.clusters_note and scenario.clusters is trace.clusters:
        notes.append(
            f"With no --fleet, the jobs run on {trace.clusters_note}: {trace.clusters[0].capacity}. "
            "Describe your nodes for figures that you can act on."
        )
    notes += _on_quotas(scenario)
    if not any(each.placement == "nodes" for each in scenario.clusters) and any(
        map(_has_label_rules, trace.demands)
    ):
        notes.append(
            "No cluster tracks its nodes, so within and spread_by have no effect. "
            "Give a --fleet whose clusters have placement: nodes."
        )
    used = set(scenario.routes)
    backfills = any(queue.policy == Policy.EASY_BACKFILL for queue in scenario.queues if queue.name in used)
    if backfills and (trace.max_runtime_us == ABSENT).all():
        notes.append(
            f"No job has a max_runtime, so {Policy.EASY_BACKFILL} cannot tell when room comes free. "
            "Give the jobs' time limits in a max_runtime column (in SWF, field 9)."
        )
    notes += _on_exact_limits(trace, scenario)
    notes += _on_numbered_queues(trace, scenario)
    notes += _on_order(trace, scenario)
    if scenario.node_scorer and not any(each.placement == "nodes" for each in scenario.clusters):
        notes.append(
            "No cluster tracks its nodes, so --node-scorer has no effect. "
            "Give a --fleet whose clusters have placement: nodes."
        )
    if any(queue.preempt for queue in scenario.queues) and not (
        scenario.preemptible or trace.preemptible.any()
    ):
        notes.append(
            "No job is preemptible, so nothing is evicted. Add a preemptible column, or give --preemptible."
        )
    if scenario.preemptible and not any(queue.preempt for queue in scenario.queues):
        notes.append("No queue has preempt: true, so nothing is evicted.")
    return tuple(notes)


def _on_exact_limits(trace: Trace, scenario: Scenario) -> Iterator[str]:
    used = set(scenario.routes)
    queues = [queue for queue in scenario.queues if queue.name in used]
    if any(queue.policy in _BACKFILL for queue in queues):
        favoured = "backfill"
    elif any(queue.order == "shortest" for queue in queues):
        favoured = "the order shortest"
    else:
        return
    exact = _is_exact(trace)[trace.max_runtime_us != ABSENT]
    if len(exact) and exact.mean() >= _MOST_EXACT_LIMITS:
        which = "Every max_runtime equals" if exact.all() else "Nearly every max_runtime equals"
        yield (
            f"{which} its job's runtime, which flatters {favoured}: "
            "real time limits are mostly far too long. Give the limits that users asked for."
        )


def _is_exact(trace: Trace) -> NDArray[np.bool_]:
    """Tell for each job whether its limit is its runtime, to within rounding."""
    gap_us = np.abs(trace.max_runtime_us - trace.runtime_us)
    return np.asarray(gap_us < np.maximum(US_PER_SECOND, trace.runtime_us // 100))


def _on_numbered_queues(trace: Trace, scenario: Scenario) -> Iterator[str]:
    """In the logs of Helios and Acme, and those modelled on them, `queue` is the time spent queueing."""
    names = [name for name in trace.queues if name is not None]
    if names and all(map(_NUMBER.fullmatch, names)) and not scenario.lists_queues:
        yield (
            f"The queues' names are all numbers, such as {quote(names[-1])}. "
            "If the column queue holds waits, give --map queue= to do without it, "
            "or --map queue=NAME for the column that has the queues."
        )


def _on_order(trace: Trace, scenario: Scenario) -> Iterator[str]:
    used, orderings = set(scenario.routes), trace.orderings.values()
    orders = {queue.order for queue in scenario.queues if queue.name in used}
    if "deadline" in orders and all(each.deadline is None for each in orderings):
        yield "No job has a deadline, so the order deadline goes by submit time. Add a deadline column."
    if (
        "shortest" in orders
        and not any(trace.tasks)
        and (trace.max_runtime_us == ABSENT).all()
        and all(each.expected_runtime is None for each in orderings)
    ):
        yield (
            "Nothing tells how long a job will run, so the order shortest goes by submit time. "
            "Add a column expected_runtime, task or max_runtime."
        )
    if trace.has_dependencies:
        yield "A wait counts from the submit, so it includes the time until the jobs in after have succeeded."


def _has_label_rules(demand: Demand) -> bool:
    return bool(demand.within or any(pods.within or pods.spread_by for pods in demand.pod_sets))


def _on_cluster(cluster: Cluster) -> Iterator[str]:
    if capacity_of(cluster) is None:
        yield (
            f"Cluster {quote(cluster.name)} has neither nodes nor capacity, so its room is unlimited. "
            "Give it one of them."
        )
    elif cluster.placement == "nodes" and not cluster.nodes:
        yield f"Cluster {quote(cluster.name)} tracks its nodes and lists none, so it has no room. List them."
    elif cluster.nodes and cluster.capacity is not None:
        models = _models_of(cluster)
        for name in cluster.capacity.gpu_models:
            if not any(allows((name,), model) for model in models):
                yield unmatched_model(f"The capacity of cluster {quote(cluster.name)}", name, models)
    for warning in price_warnings(cluster):
        yield warning[0].upper() + warning[1:]


def _on_quotas(scenario: Scenario) -> Iterator[str]:
    capacities = {cluster.name: capacity_of(cluster) for cluster in scenario.clusters}
    for warning in quota_warnings(
        capacities, scenario.queues, {each.name: each for each in scenario.tenants}
    ):
        # A note is a sentence, but the name of a field keeps its case.
        yield warning if warning.startswith(("guaranteed ", "max_")) else warning[0].upper() + warning[1:]


def _models_of(cluster: Cluster) -> set[str]:
    hardware = (group.resources for group in cluster.nodes) if cluster.nodes else [cluster.capacity]
    return {model for each in hardware if each is not None and (model := model_of(each))}
