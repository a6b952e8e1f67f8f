"""What a pod's status, or a refusal, says of an attempt: whose fault it is, and in what words."""

import re
from enum import IntEnum
from typing import Final, NamedTuple

from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.node_cache import has_ended


class Precedence(IntEnum):
    """Of several faults the heaviest is taken for the cause. One lost node makes a whole gang fail."""

    UNSEEN = 0
    DELETED = 1  # which a controller also does to the rest when one pod fails
    OPERATOR = 2
    EXITED = 3
    KILLED = 4
    UNUSABLE = 5  # no pod made from this template will start
    DISRUPTED = 6


class Diagnosis(NamedTuple):
    precedence: Precedence
    outcome: str
    exit_code: int | None
    reason: str | None


_PULLS: Final = ("ErrImagePull", "ImagePullBackOff")
_UNUSABLE: Final = (*_PULLS, "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError")
_TRANSIENT: Final = re.compile(
    r"timeout|timed out|deadline exceeded|connection re|unreachable|no route|temporar|too ?many ?requests|"
    r"rate limit|QPS|no space left|\bEOF\b|service unavailable|bad gateway|internal server|"
    r"server misbehaving|context cancel",
    re.IGNORECASE,
)
# containerd and the kubelet make up these ends for a container that they have lost, as they do in a reboot.
_MADE_UP_ENDS: Final = ((255, "Unknown"), (137, "ContainerStatusUnknown"))
_MISSING_SOURCE: Final = re.compile(r'(secret|configmap) "[^"]*" not found|references non-existent')
_OVER_OWN_LIMIT: Final = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")
_NEVER_ACCEPTED: Final = re.compile(
    r"violates PodSecurity|must specify|denied (the )?request|is invalid|(maximum|minimum) \S+ usage per|"
    r'serviceaccount "(?!default")[^"]*" not found|no PriorityClass with name|RuntimeClass "[^"]*" not found'
)


def diagnose(pod: Object, is_gone: bool = False) -> Diagnosis | None:
    status, name = pod.get("status", {}), f"pod {pod['metadata']['name']}"
    phase, is_deleted = status.get("phase"), is_gone or "deletionTimestamp" in pod["metadata"]
    if phase == "Succeeded" and not _condition(pod, "DisruptionTarget", "True"):
        return None
    if _OVER_OWN_LIMIT.search(status.get("message", "")):
        return Diagnosis(Precedence.KILLED, "failed", None, f"{name} was evicted: {status['message']}")
    if (disruption := _condition(pod, "DisruptionTarget", "True")) and (is_deleted or has_ended(pod)):
        return Diagnosis(Precedence.DISRUPTED, "lost", None, f"{name} was evicted: {_describe(disruption)}")
    if phase == "Failed" and status.get("reason") not in (None, "", "DeadlineExceeded", "OOMKilled"):
        # The kubelet turned it away or ended it: Evicted, OutOfcpu, UnexpectedAdmissionError, NodeShutdown.
        return Diagnosis(
            Precedence.DISRUPTED, "lost", None, f"{name} was ended by its node: {_describe(status)}"
        )
    found = [
        diagnosis for each in _containers(pod) if (diagnosis := _diagnose_container(each, name, is_deleted))
    ]
    if phase == "Failed" and status.get("reason") == "OOMKilled":
        code = next((each.exit_code for each in found), None)
        found.append(Diagnosis(Precedence.KILLED, "failed", code, f"{name} ran out of memory (OOMKilled)"))
    if found:
        return max(found, key=lambda diagnosis: diagnosis.precedence)
    if is_deleted:
        return Diagnosis(Precedence.DELETED, "lost", None, f"{name} was deleted")
    # This comes last, since the kubelet says the same of the other containers of a pod that has failed.
    for each in _containers(pod):
        if _is_made_up(ended := _last_end(each)) and status.get("reason") != "DeadlineExceeded":
            reason = f"the node lost container {each['name']} of {name}, as in a reboot: {_describe(ended)}"
            return Diagnosis(Precedence.DISRUPTED, "lost", None, reason)
    return (
        Diagnosis(Precedence.EXITED, "failed", None, f"{name} failed: {_describe(status)}")
        if phase == "Failed"
        else None
    )


def _containers(pod: Object) -> list[Object]:
    """Return the statuses of its containers. A sidecar is meant to be restarted, and to be killed."""
    status = pod.get("status", {})
    sidecars = {each["name"] for each in pod["spec"].get("initContainers", ()) if "restartPolicy" in each}
    sidecars |= {
        each["name"] for each in pod["spec"]["containers"] if each.get("restartPolicy", "Never") != "Never"
    }
    listed = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return [each for each in listed if each["name"] not in sidecars or "waiting" in each.get("state", {})]


def _diagnose_container(container: Object, pod: str, is_deleted: bool) -> Diagnosis | None:
    state, place = container.get("state", {}), f"container {container['name']} of {pod}"
    if (waiting := state.get("waiting", {})).get("reason") in _UNUSABLE:
        message = waiting.get("message", "")
        # A back-off that gives no cause may follow either kind of error. The next pull will tell.
        is_bare = waiting["reason"] == "ImagePullBackOff" and "ErrImagePull" not in message
        if not is_bare and not _TRANSIENT.search(re.sub(r'"[^"\s]*"', "", message)):
            return Diagnosis(
                Precedence.UNUSABLE, "failed", None, f"{place} cannot start: {_describe(waiting)}"
            )
    ended = _last_end(container)
    code = ended.get("exitCode", 0)
    shown_code = code if 0 < code < 256 else None
    if ended.get("reason") == "OOMKilled" and code:
        return Diagnosis(Precedence.KILLED, "failed", shown_code, f"{place} ran out of memory (OOMKilled)")
    if code and not is_deleted and not _is_made_up(ended):
        why = f": {_describe(ended)}" if ended.get("message") else ""
        return Diagnosis(Precedence.EXITED, "failed", shown_code, f"{place} exited with code {code}{why}")
    return None


def _last_end(container: Object) -> Object:
    state, before = container.get("state", {}), container.get("lastState", {})
    return state.get("terminated") or before.get("terminated") or {}


def _is_made_up(ended: Object) -> bool:
    return (ended.get("exitCode"), ended.get("reason")) in _MADE_UP_ENDS


def is_up(pod: Object) -> bool:
    """Tell whether anything of a pod has run. An init container may rightly take hours."""
    status = pod.get("status", {})
    busy = ("running" in each.get("state", {}) for each in status.get("initContainerStatuses", ()))
    return status.get("phase") in ("Running", "Succeeded") or any(busy)


def waiting_reason(pod: Object, warning: str | None = None) -> str | None:
    """Say what keeps a pod from starting, in Kubernetes' words, unless it is only on its way.

    `warning` is from the last Event about it. A volume that cannot be mounted shows nowhere else.
    """
    name = f"pod {pod['metadata']['name']}"
    if (unplaced := _condition(pod, "PodScheduled", "False")) and unplaced.get("reason") != "SchedulingGated":
        return f"{name} is not scheduled: {unplaced.get('message') or _describe(unplaced)}"
    for each in _containers(pod):
        waiting = each.get("state", {}).get("waiting")
        if waiting and waiting.get("reason") not in ("ContainerCreating", "PodInitializing"):
            return f"{name} waits: {_describe(waiting)}"
    return warning and f"{name} waits: {warning}"


def lacks_volume_source(reason: str) -> bool:
    """Tell whether a pod waits for a Secret or a ConfigMap, or for a key of one, that does not exist."""
    return "FailedMount" in reason and bool(_MISSING_SOURCE.search(reason))


def is_final(refusal: str) -> bool:
    """Tell whether a pod that was refused in these words would be again. A full quota may empty."""
    # Under an exclusive topology, JobSet's webhook refuses a Job's other pods until its first has a node.
    return bool(_NEVER_ACCEPTED.search(refusal)) and not re.search(r"(leader|follower) pod", refusal)


def _condition(pod: Object, kind: str, value: str) -> Object | None:
    conditions = pod.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == kind and each["status"] == value), None)


def _describe(status: Object) -> str:
    return ": ".join(filter(None, (status.get("reason"), status.get("message")))) or "no reason was given"
