"""Where demands would start on an idle fleet. Every answer is the scheduler's own."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from vecsched._internal import fleet_warnings
from vecsched.config import Fleet
from vecsched.model import Demand, Rejected
from vecsched.scheduler import Scheduler


@attrs.frozen
class Answer:
    """What one cluster or queue says to a demand. `reason` and `message` are None if it fits."""

    name: str
    fits: bool
    reason: str | None = None
    message: str | None = None


@attrs.frozen
class Fit:
    """Each cluster's answer, whatever the queues allow, and each queue's, on the clusters it may use."""

    fits: bool
    clusters: tuple[Answer, ...]
    queues: tuple[Answer, ...]


def fits_on(fleet: Fleet, demands: Sequence[Demand]) -> list[Fit]:
    """Return a `Fit` for each demand, taken alone."""
    by_cluster: list[list[Answer]] = [[] for _ in demands]
    for cluster in fleet.clusters:
        alone = Scheduler([cluster])
        for answers, demand in zip(by_cluster, demands, strict=True):
            answers.append(_ask(alone, demand, "default", cluster.name))
    whole = Scheduler(fleet.clusters, fleet.queues, fleet.tenants)
    results = []
    for answers, demand in zip(by_cluster, demands, strict=True):
        queues = tuple(_ask(whole, demand, queue, queue) for queue in whole.queues)
        results.append(Fit(any(answer.fits for answer in queues), tuple(answers), queues))
    return results


def warnings_on(fleet: Fleet) -> list[str]:
    """Return the warnings about a fleet's guarantees and quotas."""
    return fleet_warnings(Scheduler(fleet.clusters, fleet.queues, fleet.tenants))


def _ask(scheduler: Scheduler, demand: Demand, queue: str, name: str) -> Answer:
    try:
        wait = scheduler.why_not(demand, queue=queue)
    except Rejected as error:
        return Answer(name, False, str(error.reason), str(error))
    return Answer(name, True) if wait is None else Answer(name, False, str(wait.reason), wait.message)
