"""A command that notes in a file when it runs, and the checker of that file.

The order of the lines is the only clock. A pod that is killed writes no end, so each also says, ten times a
second, that it is alive. It ignores SIGTERM, as the worst job would. A client notes each release of a hold
just before it asks for it.
"""

from collections import defaultdict
from typing import NamedTuple

from service.rig import sh

FOR_EVER = 10**6

_SCRIPT = """trap '' TERM; file=$1 left=$2 replica=${VECSCHED_REPLICA_DIR##*/}
pod="$VECSCHED_ACTION $VECSCHED_ATTEMPT $VECSCHED_POD $NODE $CUDA_VISIBLE_DEVICES $replica"
note() { echo "$1 $pod" >> "$file"; }
note start
while [ $left -gt 0 ]; do sleep 0.1; note alive; left=$((left - 1)); done
if [ $4 -gt 0 ]; then seq $4; fi
if [ $VECSCHED_ATTEMPT -le $3 ]; then note fail; exit 1; fi
note end"""


class Job(NamedTuple):
    """An acknowledged action or, with `is_environment`, the replicas of a warm environment."""

    queue: str
    pods: int = 1
    array: tuple[str, int] | None = None  # its name and limit
    after: str | None = None
    is_held: bool = False
    must_finish: bool = True
    is_environment: bool = False


class _Pod(NamedTuple):
    action: str
    job: Job
    gpus: set[tuple[str, str]]
    replica: str | None  # that it is, or runs in


def command(path, tenths, failures=0, lines=0):
    return sh(_SCRIPT, path, tenths, failures, lines)


def note_release(path, action):
    with open(path, "a") as file:
        file.write(f"release {action}\n")


def violations(text, acknowledged, quotas):
    """Return what is wrong, given each acknowledged action's `Job` and each queue's quota of GPUs."""
    lines = [line.split() for line in text.splitlines()]
    last = {tuple(line[1:4]): number for number, line in enumerate(lines)}
    wrong, latest, running, ended = [], {}, {}, defaultdict(set)
    started, released, done = set(), set(), set()
    for number, (event, action, *rest) in enumerate(lines):
        if (job := acknowledged.get(action)) is None:
            wrong.append(f"line {number + 1}: {action} was never acknowledged")
            continue
        if event == "release":
            released.add(action)
            continue
        attempt, rank, node, devices, *replica = rest
        key, found = (action, attempt, rank), []
        if int(attempt) < latest.setdefault(action, 0) and not job.is_environment:
            found.append(f"runs attempt {attempt} beside attempt {latest[action]}")
        latest[action] = max(latest[action], int(attempt))
        if event == "start":
            pod = _Pod(action, job, {(node, each) for each in devices.split(",")}, "".join(replica) or None)
            found += _conflicts(pod, running.values(), quotas[job.queue])
            found += [f"starts attempt {attempt} twice"] * (key in started)
            found += ["starts while it is held"] * (job.is_held and action not in released)
            found += [f"starts before {job.after} has ended"] * bool(job.after and job.after not in done)
            started.add(key)
            running[key] = pod
        elif event == "end":
            ended[action, attempt].add(rank)
            if len(ended[action, attempt]) == job.pods:
                done.add(action)
        if last[key] == number:
            running.pop(key, None)
        wrong += [f"line {number + 1}: {action} {each}" for each in found]
    return wrong + [
        f"{id} was lost" for id, job in acknowledged.items() if job.must_finish and id not in done
    ]


def _conflicts(pod, others, quota):
    job, pods = pod.job, [pod, *others]
    if any(pod.gpus & each.gpus and (pod.replica is None or pod.replica != each.replica) for each in others):
        yield "shares a GPU"
    if len(set().union(*(each.gpus for each in pods if each.job.queue == job.queue))) > quota:
        yield f"exceeds the quota of {job.queue}"
    if job.array and len({each.action for each in pods if each.job.array == job.array}) > job.array[1]:
        yield f"exceeds the limit of array {job.array[0]}"
