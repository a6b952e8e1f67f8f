"""A service's recent actions, replayed under its queues and under an edited one.

The service runs this as a program: a question as JSON on standard input, and the answer on standard output.
"""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any

import attrs

from vecsched.config import Fleet, from_plain
from vecsched.model import Cluster, InvalidInput, Queue, Tenant
from vecsched.sim.replay.result import Result
from vecsched.sim.replay.simulation import simulate
from vecsched.sim.traces.history import PastAction, trace_of
from vecsched.sim.traces.trace import US_PER_SECOND


def compare(question: dict[str, Any]) -> dict[str, Any]:
    clusters = [from_plain(Cluster, each) for each in question["clusters"]]
    queues = [from_plain(Queue, each) for each in question["queues"]]
    tenants = [from_plain(Tenant, each) for each in question["tenants"]]
    edited, names = from_plain(Queue, question["edited"]), {queue.name for queue in queues}
    recent = [json.loads(record)["value"] for record in reversed(question["records"])]
    first_us = (question["now"] - question["hours"] * 3600) * US_PER_SECOND
    # What is unfinished still bears on the queue, however old it is.
    values = [each for each in recent if each["submitted"] >= first_us or "ended" not in each]
    trace, counts = trace_of([PastAction.from_record(each, question["now"]) for each in values], names)
    if not len(trace):
        raise InvalidInput(f"no action ran or waited in the last {question['hours']:g} hours. Give more.")
    if not clusters:
        raise InvalidInput("there is no cluster to replay on. Start a worker, or apply a fleet.")
    after = {**{queue.name: queue for queue in queues}, edited.name: edited}.values()
    fleets = [Fleet(clusters, _routed(each, clusters), tenants) for each in (queues, after)]
    results = [simulate(trace, fleet, **question.get("scorers", {})) for fleet in fleets]
    return {
        "jobs": len(trace),
        "clusters": len(clusters),
        "since": int(trace.submit_us[0]) / US_PER_SECOND,
        "is_cut": question["has_older"] and recent[0]["submitted"] >= first_us,
        "guessed": counts["guessed"],
        "left_out": counts["left_out"],
        **{key: _figures(result) for key, result in zip(("before", "after"), results, strict=True)},
    }


def _routed(queues: Iterable[Queue], clusters: list[Cluster]) -> list[Queue]:
    """A queue may name a cluster that is left out, or has been deleted."""
    names = {cluster.name for cluster in clusters}
    return [
        attrs.evolve(queue, clusters=queue.clusters and [name for name in queue.clusters if name in names])
        for queue in queues
    ]


def _figures(result: Result) -> dict[str, Any]:
    queues = {
        name: {
            "jobs": each["jobs"],
            "never_started": each["jobs"] - each["started"],
            **{key: each[key] for key in ("mean_wait", "p95_wait", "max_wait")},
        }
        for name, each in result.waits_by_queue.items()
    }
    return {"utilization": result.utilization, "preemptions": result.preemptions, "queues": queues}


if __name__ == "__main__":
    os.nice(10)
    try:
        answer = compare(json.load(sys.stdin.buffer))
    except InvalidInput as error:
        answer = {"error": str(error)}
    json.dump(answer, sys.stdout)
