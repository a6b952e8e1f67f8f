"""The waits that a log records beside the replayed ones, from which a reader can judge the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecsched.model.quantities import counted, rough_duration
from vecsched.sim.report.charts import Floats, WaitScale
from vecsched.sim.report.sections import Group, Sections, groups_of, scale_for
from vecsched.sim.traces.trace import ABSENT, US_PER_SECOND

# Two means agree if the larger is within this factor of the smaller, or within this many seconds.
_MEANS_AGREE: Final = (1.25, 60)
# The same for one job's two waits. Small causes move a single job far more than they move a mean.
_JOB_AGREES: Final = (2, 300)

_WHY_SHORTER: Final = (
    "A replay knows nothing of outages, reservations, holds, limits on users, jobs missing from the log, "
    "or the time that a job takes to start. Check also that the fleet is no larger than the real one was, "
    "and that it has the real quotas."
)
_WHY_LONGER: Final = (
    "The real fleet may have been larger, or its scheduler may have backfilled, lent quota, shared GPUs "
    "or ranked jobs in ways that this replay does not."
)
_WHY_JOBS_DIFFER: Final = (
    "Single jobs differ even when the means agree: the real scheduler had its own priorities, "
    "and one start that moves shifts those after it."
)


class RealWaits(NamedTuple):
    """In each group, the first spread is the log's, and one for each replay follows."""

    sentences: list[str]
    scale: WaitScale
    groups: dict[str, list[Group]]


def real_waits(sections: Sections, labels: Sequence[str]) -> RealWaits | None:
    """Compare the time from submit to first start, or return None if no job has it on every side.

    Every side is measured on the same jobs: those with a start in the log and in each replay.
    """
    trace = sections.trace
    logged = np.where(trace.logged_wait_us == ABSENT, np.nan, trace.logged_wait_us / US_PER_SECOND)
    sides = [logged]
    sides += [each.result.columns["start"] - each.result.columns["submit"] for each in sections.reviews]
    compared = ~np.isnan(np.sum(sides, axis=0))
    if not compared.any():
        return None
    classes: dict[str, list[tuple[str, NDArray[np.bool_]]]] = {
        "Overall": [("All jobs", compared)],
        "By job size": sections.size_classes(),
        "By queue": sections.queues(),
    }
    groups = {
        title: groups_of([(name, jobs & compared) for name, jobs in each if (jobs & compared).any()], sides)
        for title, each in classes.items()
    }
    # A single group would only repeat the overall figures.
    groups = {title: each for title, each in groups.items() if title == "Overall" or len(each) > 1}
    sentences = _sentences(logged[compared], [side[compared] for side in sides[1:]], labels)
    if left_out := len(trace) - int(compared.sum()):
        sentences.append(
            f"This leaves out {counted(left_out, 'job')} with no start in the log or in some replay."
        )
    return RealWaits(sentences, scale_for(groups), groups)


def _sentences(logged: Floats, replays: Sequence[Floats], labels: Sequence[str]) -> list[str]:
    """Say how well the closest replay agrees with the log, and then why it may not."""
    real = float(logged.mean())
    closest = int(np.argmin([abs(np.log1p(each.mean()) - np.log1p(real)) for each in replays]))
    replayed = float(replays[closest].mean())
    if _agree(real, replayed, *_MEANS_AGREE):
        judgement, why = "The means agree well", _WHY_JOBS_DIFFER
    elif replayed < real:
        judgement, why = "Replayed waits are shorter than real ones", _WHY_SHORTER
    else:
        judgement, why = "Replayed waits are longer than real ones", _WHY_LONGER
    which = f"{labels[closest]}{', the closest replay' if len(replays) > 1 else ''}"
    share = float(_agree(logged, replays[closest], *_JOB_AGREES).mean())
    return [
        f"{judgement}: jobs really waited {rough_duration(real)} on average, "
        f"and wait {rough_duration(replayed)} under {which}. For {share:.0%} of jobs, the two waits are "
        f"within a factor of {_JOB_AGREES[0]} or within {rough_duration(_JOB_AGREES[1])} of each other.",
        why,
    ]


def _agree(one: Floats | float, other: Floats | float, factor: float, seconds: float) -> NDArray[np.bool_]:
    low, high = np.minimum(one, other), np.maximum(one, other)
    return np.asarray(high <= np.maximum(factor * low, low + seconds))
