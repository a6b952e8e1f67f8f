"""The report's sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from vecsched.model.quantities import rough_duration
from vecsched.sim.replay.result import names_of
from vecsched.sim.report.sections import Sections

MEANINGS: Final = {
    "behind_head": "A job ahead of it in its queue goes first",
    "would_delay_head": "It fits, but would delay a job ahead of it",
    "cluster_capacity": "No cluster has enough free",
    "fragmented": "Enough is free, but not on the right nodes",
    "reserved": "The free room is kept for another queue",
    "queue_resources": "Its queue has used up its quota",
    "action_concurrency": "Its queue runs as many jobs as it may",
    "run_concurrency": "Its queue has as many runs as it may",
    "per_run_concurrency": "Its run has as many jobs running as it may",
    "preempting": "The jobs that it evicted are still stopping",
    "dependency": "A job that it depends on has not yet succeeded",
    "not_before": "The time before which it may not start has not come",
    "held": "It is on hold until someone releases it",
}
_ALIKE: Final = 0.02


def labels_of(sections: Sections) -> list[str]:
    """Name each replay by what sets it apart."""
    results = [review.result for review in sections.reviews]
    fleets = {result.fleet for result in results}
    rules = names_of(results)
    if len(fleets) == 1:
        return rules
    names = {fleet: (fleet or "").rpartition("/")[2] for fleet in fleets}
    if len(set(names.values())) < len(fleets):
        names = {fleet: fleet or "" for fleet in fleets}
    one_each = len(results) == len(fleets) and len(set(rules)) == 1
    return [
        names[each.fleet] if one_each else f"{rule} on {names[each.fleet]}"
        for each, rule in zip(results, rules, strict=True)
    ]


def verdict(sections: Sections, labels: Sequence[str]) -> str:
    """Say in a sentence or two what differs, against the first replay."""
    results = [review.result for review in sections.reviews]
    ranked = sorted(
        (-each.started, each.mean_wait, at) for at, each in enumerate(results) if each.mean_wait is not None
    )
    if not ranked:
        return "No job started. The notes below say why."
    best = ranked[0][2]
    other = ranked[-1][2] if best == 0 or results[0].mean_wait is None else 0
    ours, theirs = results[best].mean_wait or 0, results[other].mean_wait or 0
    if results[best].started > results[other].started:
        return (
            f"{labels[best]} starts {results[best].started:,} jobs, "
            f"and {labels[other]} only {results[other].started:,}. "
            f"Those that start wait {rough_duration(ours)} and {rough_duration(theirs)} on average."
        )
    if theirs == 0:
        return "No job that started had to wait."
    if best == other:
        reason, share = next(iter(sections.reviews[best].shares_by_reason.items()))
        meaning = MEANINGS.get(reason, reason)
        return (
            f"Under {labels[best]} jobs wait {rough_duration(ours)} on average. "
            f"For {share:.0%} of that time the reason is {reason}: {meaning[0].lower()}{meaning[1:]}."
        )
    if ours > (1 - _ALIKE) * theirs:
        return f"The choice makes almost no difference: jobs wait about {rough_duration(ours)} on average."
    sentence = (
        f"Jobs wait least under {labels[best]}: {rough_duration(ours)} on average, "
        f"against {rough_duration(theirs)} under {labels[other]}."
    )
    large, before = (sections.large_wait(sections.reviews[at]) for at in (best, other))
    if large is None or before is None:
        return sentence
    who = f"Large jobs ({sections.large_from:,g} {sections.noun}s or more)"
    if abs(large - before) <= _ALIKE * before:
        return f"{sentence} {who} wait about as long."
    effect = "gain too" if large < before else "pay for it"
    return f"{sentence} {who} {effect}: {rough_duration(large)} against {rough_duration(before)}."
