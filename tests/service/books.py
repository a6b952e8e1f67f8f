"""What a service acknowledged to its clients, and the checker of what it holds afterwards against that."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import attrs


class Drain(NamedTuple):
    worker: str
    draining: bool
    answered_at: float


class Log(NamedTuple):
    """What a reader got, straight after the end of an action that counted to `lines`."""

    action: str
    lines: int
    text: str
    skipped: int
    read_at: float


@attrs.define
class Acknowledged:
    jobs: dict = attrs.Factory(dict)  # a `journal.Job` by id
    cancelled: set = attrs.Factory(set)  # of actions that never end by themselves
    priorities: dict = attrs.Factory(dict)
    audited: list = attrs.Factory(list)  # the verb and name of each change that took effect
    drains: list = attrs.Factory(list)
    logs: list = attrs.Factory(list)


@attrs.define
class Stored:
    actions: dict
    audit: list  # the oldest first
    gpu_seconds: dict  # by queue, as the usage report has them
    replica_seconds: dict  # by queue, of replicas of one GPU
    sessions_ended: list  # the worker and the time


def given_up(stored):
    """Return the ids of the actions that failed as the manual says they must: lost once, and ten times more.

    In a long storm that happens to a few.
    """
    return {
        id
        for id, action in stored.actions.items()
        if (action["state"], [each.get("outcome") for each in action["attempts"]].count("lost"))
        == ("failed", 11)
    }


def violations(told, stored):
    return [each for check in (_actions, _audit, _drains, _logs, _usage) for each in check(told, stored)]


def _actions(told, stored):
    wanted = {id for id, job in told.jobs.items() if not job.is_environment}
    excused = given_up(stored)
    yield from (f"{id} is not stored" for id in wanted - set(stored.actions))
    for id, action in stored.actions.items():
        if id not in wanted:
            yield f"{id} is stored, and was never acknowledged"
        state = "cancelled" if id in told.cancelled else "succeeded"
        if action["state"] != state and id not in excused:
            yield f"{id} is {action['state']}, not {state}"
        if action["priority"] != told.priorities.get(id, 0):
            yield f"{id} lost its priority"
        attempts = action["attempts"]
        if any(one["ended_at"] > later["placed_at"] for one, later in pairwise(attempts)):
            yield f"{id} has attempts that overlap"


def _audit(told, stored):
    found = Counter((each["verb"], each["name"]) for each in stored.audit if each["kind"] == "action")
    for (verb, name), count in (Counter(told.audited) - found).items():
        yield f"the audit log lacks {count} {verb} of {name}"
    for (verb, name), count in (found - Counter(told.audited)).items():
        yield f"the audit log has {count} {verb} of {name} too many"


def _drains(told, stored):
    """The audit log says when each worker was drained. It must agree with the answers and the placements."""
    changes = defaultdict(lambda: [(-math.inf, False)])
    for entry in stored.audit:
        if entry["kind"] == "worker":
            changes[entry["name"]].append((entry["at"], entry["fields"]["draining"]["to"]))

    def is_draining(worker, at):
        return next(draining for since, draining in reversed(changes[worker]) if since <= at)

    for drain in told.drains:
        if is_draining(drain.worker, drain.answered_at) != drain.draining:
            yield f"the audit log lacks a drain or a resume of {drain.worker}"
    for id, action in stored.actions.items():
        for attempt in action["attempts"]:
            if any(is_draining(worker, attempt["placed_at"]) for worker in attempt["workers"]):
                yield f"{id} was placed on a drained worker"


def _logs(told, stored):
    """A log may lack its end only if it says so, and its worker's session ended before it was read."""
    for log in told.logs:
        whole = "".join(f"{number}\n" for number in range(1, log.lines + 1))
        if not whole.startswith(log.text) or len(log.text) + log.skipped != len(whole):
            yield f"the log of {log.action} is wrong"
        elif log.skipped and log.action in stored.actions:
            attempt = stored.actions[log.action]["attempts"][-1]
            ends = (at for worker, at in stored.sessions_ended if worker in attempt["workers"])
            if not any(attempt["ended_at"] <= at <= log.read_at for at in ends):
                yield f"the log of {log.action} is cut short, and its worker lived"


def _usage(_, stored):
    sums = Counter(stored.replica_seconds)
    for action in stored.actions.values():
        # An action in a replica holds nothing of its own.
        gpus = 0 if action["environment"] else action["total"]["gpus"]
        sums[action["queue"]] += gpus * sum(
            each["ended_at"] - each["placed_at"] for each in action["attempts"]
        )
    for queue in {*sums, *stored.gpu_seconds}:
        if not math.isclose(used := stored.gpu_seconds.get(queue, 0), sums[queue], abs_tol=1e-3):
            yield f"the usage of {queue} is {used} GPU-seconds, and its attempts add up to {sums[queue]}"
