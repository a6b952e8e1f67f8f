"""A command that notes in a file when it runs, and the checker of that file.

The order of the lines is the only clock. A pod that is killed writes no end, so each also says, ten times a
second, that it is alive. It ignores SIGTERM, as the worst job would.
"""

from collections import defaultdict
from typing import NamedTuple

from service.rig import sh

_SCRIPT = """trap '' TERM; file=$1 left=$2
note() { echo "$1 $VECSCHED_ACTION $VECSCHED_ATTEMPT $VECSCHED_POD $NODE $CUDA_VISIBLE_DEVICES" >> "$file"; }
note start
while [ $left -gt 0 ]; do sleep 0.1; note alive; left=$((left - 1)); done
if [ $VECSCHED_ATTEMPT -le $3 ]; then note fail; exit 1; fi
note end"""


class Job(NamedTuple):
    queue: str
    pods: int


def command(path, tenths, failures=0):
    return sh(_SCRIPT, path, tenths, failures)


def violations(text, acknowledged, quotas):
    """Return what is wrong, given each acknowledged action's `Job` and each queue's quota of GPUs."""
    lines = [line.split() for line in text.splitlines()]
    last = {tuple(line[1:4]): number for number, line in enumerate(lines)}
    wrong, latest, running, started, ended = [], {}, {}, set(), defaultdict(set)
    for number, (event, action, attempt, pod, node, devices) in enumerate(lines):
        key, place = (action, attempt, pod), f"line {number + 1}: {action}"
        if action not in acknowledged:
            wrong.append(f"{place} was never acknowledged")
            continue
        if int(attempt) < latest.setdefault(action, 0):
            wrong.append(f"{place} runs attempt {attempt} beside attempt {latest[action]}")
        latest[action] = max(latest[action], int(attempt))
        if event == "start":
            if key in started:
                wrong.append(f"{place} starts attempt {attempt} twice")
            started.add(key)
            queue, gpus = acknowledged[action].queue, {(node, device) for device in devices.split(",")}
            if any(gpus & held for _, held in running.values()):
                wrong.append(f"{place} shares a GPU")
            running[key] = queue, gpus
            if sum(len(held) for name, held in running.values() if name == queue) > quotas[queue]:
                wrong.append(f"{place} exceeds the quota of {queue}")
        elif event == "end":
            ended[action, attempt].add(pod)
        if last[key] == number:
            running.pop(key, None)
    done = {action for (action, _), pods in ended.items() if len(pods) == acknowledged[action].pods}
    return wrong + [f"{action} was lost" for action in acknowledged if action not in done]
