"""A plan for the size of one node group: runs the search, and says what it found and how sure that is."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from vecsched.config import Fleet
from vecsched.model.errors import quote
from vecsched.model.quantities import counted
from vecsched.sim.planning.causes import UNMEASURED_UTILIZATION, Cause, causes_of
from vecsched.sim.planning.fleets import GrownGroup, hourly_cost_of_owning
from vecsched.sim.planning.outcome import Measurement, Outcome
from vecsched.sim.planning.replays import Replays
from vecsched.sim.planning.result import Plan
from vecsched.sim.planning.sizes import SizeSearch, meets_in
from vecsched.sim.planning.targets import UTILIZATION, format_value
from vecsched.sim.replay.scenario import Scenario


def grow(
    measurement: Measurement, scenario: Scenario, fleet: Fleet, grown: GrownGroup, replays: Replays
) -> Plan:
    """Find the fewest nodes. After the first replay, `KeyboardInterrupt` ends it with the best so far."""
    search = SizeSearch(measurement, scenario, grown, replays)
    search.replay([search.today])
    causes: list[Cause] = []
    for_others, interrupted = None, False
    try:
        if (nodes := search.search()) is None:
            causes = _causes(measurement, search, grown)
            for_others = _nodes_for_other_queues(measurement, search)
            nodes = search.fewest(lambda outcome: outcome.met)
        if nodes is not None:
            causes, for_others = [], None
            search.look_above(nodes)
    except KeyboardInterrupt:
        interrupted = True
    nodes = search.fewest(lambda outcome: outcome.met)
    sizes = dict(sorted(search.outcomes.items()))
    costs = {size: hourly_cost_of_owning(grown.at(size)) for size in sizes}
    plan = Plan(
        met=nodes is not None,
        summary="",
        fleet=None if nodes is None else attrs.evolve(fleet, clusters=grown.at(nodes)),
        goal=measurement.goal,
        given=sizes[search.today],
        planned=None if nodes is None else sizes[nodes],
        causes=tuple(causes),
        notes=(),
        replays=len(sizes),
        interrupted=interrupted,
        group=grown.name,
        nodes=nodes,
        nodes_given=search.today,
        nodes_for_other_queues=for_others,
        sizes=sizes,
        hourly_costs={size: cost for size, cost in costs.items() if cost is not None},
    )
    return attrs.evolve(plan, summary=_summary(plan, search), notes=tuple(_notes(plan, scenario, grown)))


def _causes(measurement: Measurement, search: SizeSearch, grown: GrownGroup) -> list[Cause]:
    """Blame utilization if some size has short waits, and else what holds jobs up with nodes to spare."""
    short = {size: outcome for size, outcome in sorted(search.outcomes.items()) if outcome.has_short_waits}
    if short:
        return [_too_idle(measurement, short)]
    scenario = search.scenario_at(search.most)
    causes = causes_of(measurement, scenario, search.outcomes[search.most])
    return [
        attrs.evolve(each, message=each.message + _setting_behind(each, scenario, grown)) for each in causes
    ]


def _too_idle(measurement: Measurement, short: dict[int, Outcome]) -> Cause:
    size = max(short, key=lambda size: short[size].utilization or 0)
    if (best := short[size].utilization) is None:
        return UNMEASURED_UTILIZATION
    need = "Meeting the targets on waits" if measurement.goal.wait_targets else "Starting every job"
    message = (
        f"{need} takes at least {counted(min(short), 'node')}, and from there utilization is at most "
        f"{format_value(UTILIZATION, best)}, with {counted(size, 'node')}. Relax a target."
    )
    return Cause(UTILIZATION, None, UTILIZATION, message)


def _setting_behind(cause: Cause, scenario: Scenario, grown: GrownGroup) -> str:
    """Point to the setting of the fleet file that keeps the new nodes from these jobs, if one does."""
    name = quote(grown.cluster.name)
    if cause.queue in _queues_kept_out(scenario, grown):
        return f" The queue may not use cluster {name}: add that to its clusters, or grow another group."
    if grown.cluster.capacity is not None and cause.reason in ("cluster_capacity", "infeasible"):
        return f" Cluster {name} has a capacity of {grown.cluster.capacity}, which more nodes do not raise."
    return ""


def _queues_kept_out(scenario: Scenario, grown: GrownGroup) -> list[str]:
    used = set(scenario.routes)
    return [
        queue.name
        for queue in scenario.queues
        if queue.name in used and queue.clusters is not None and grown.cluster.name not in queue.clusters
    ]


def _nodes_for_other_queues(measurement: Measurement, search: SizeSearch) -> int | None:
    if not measurement.goal.each_queue:
        return None
    largest = search.outcomes[search.most]
    others = frozenset(name for name in largest.queues if meets_in(largest, frozenset([name])))
    return search.search(others) if 0 < len(others) < len(largest.queues) else None


def _summary(plan: Plan, search: SizeSearch) -> str:
    if plan.nodes is None and plan.interrupted:
        return f"The search was interrupted before any size of {plan.group} gave {plan.goal}."
    if plan.nodes is None:
        summary = f"No size of {plan.group} gives {plan.goal}, with up to {counted(search.most, 'node')}."
        if plan.nodes_for_other_queues is None:
            return summary
        return f"{summary} The queues that can meet it need {counted(plan.nodes_for_other_queues, 'node')}."
    change = plan.nodes - search.today
    than = f"{abs(change):,} {'more' if change > 0 else 'fewer'} than" if change else "as many as"
    answer = f"{counted(plan.nodes, 'node')} for {plan.goal}: {than} the {search.today:,} it has."
    if plan.interrupted:
        return f"The search was interrupted, so fewer may do. So far {plan.group} needs {answer}"
    return f"{plan.group} needs {answer}"


def _notes(plan: Plan, scenario: Scenario, grown: GrownGroup) -> Iterator[str]:
    if plan.nodes is None or plan.planned is None:
        return
    checked_from = next(size for size in range(plan.nodes, -1, -1) if size - 1 not in plan.sizes)
    if checked_from == 0 < plan.nodes:
        yield "Every smaller size was replayed, and misses."
    elif checked_from < plan.nodes:
        yield f"Sizes {checked_from:,} to {plan.nodes - 1:,} all miss. Smaller ones were only sampled."
    if missing := [
        f"{size:,}" for size, outcome in plan.sizes.items() if size > plan.nodes and not outcome.met
    ]:
        yield f"More nodes are not always better. These larger sizes miss a target: {', '.join(missing[:8])}."
    weeks = plan.planned.weeks
    if len(weeks) > 1 and plan.goal.wait_targets:
        needs = [need for need in plan.nodes_by_week().values() if need is not None]
        met = sum(week.met for week in weeks)
        note = f"Judged by themselves, {met:,} of the {len(weeks):,} weeks meet the targets on waits."
        if len(needs) < len(weeks):
            note += f" Some still miss with {max(plan.sizes):,} nodes, the most that were tried."
        elif met < len(weeks):
            note += f" All of them do with {max(needs):,} nodes."
        yield note
    if plan.goal.each_queue and (kept_out := _queues_kept_out(scenario, grown)):
        yield (
            f"These queues may not use cluster {quote(grown.cluster.name)}, and meet the targets without it: "
            f"{', '.join(kept_out)}."
        )
    if grown.group.node_names and plan.nodes != grown.group.count:
        yield "The group names its nodes. Check node_names in the planned fleet before you apply it."
