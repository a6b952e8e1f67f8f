"""The labels, annotations and gates of admission in place. docs/admission.md describes each."""

from typing import Final

from vecsched.worker.kubernetes import manifests
from vecsched.worker.kubernetes.api import Object

# An object's owner writes these.
QUEUE: Final = manifests.QUEUE
PRIORITY: Final = "vecsched/priority"
PREEMPTIBLE: Final = "vecsched/preemptible"
MAX_RUNTIME: Final = "vecsched/max-runtime"
ADMISSION_GATE: Final = manifests.ADMISSION_GATE
# Both the owner and the worker write this annotation. While an object has it, the object is in no queue.
INACTIVE: Final = "vecsched/inactive"

# The worker writes these annotations on an object: the attempt that it was last released for, and its round.
RELEASED: Final = "vecsched/released"
ROUND: Final = "vecsched/round"
# It writes these labels and this gate in pod templates: the object's uid, and the range of its pod sets.
MEMBER_OF: Final = "vecsched/admitted"
POD_SETS: Final = "vecsched/pod-sets"
PLACEMENT_GATE: Final = "vecsched/placement"
# It writes this annotation on a pod as it removes the gate.
RANK: Final = "vecsched/pod"

GATES: Final = (ADMISSION_GATE, PLACEMENT_GATE)


def annotation(obj: Object, key: str) -> str | None:
    value: str | None = (obj["metadata"].get("annotations") or {}).get(key)
    return value


def label(obj: Object, key: str) -> str | None:
    value: str | None = (obj["metadata"].get("labels") or {}).get(key)
    return value


def is_gated(pod: Object, gates: tuple[str, ...] = GATES) -> bool:
    return any(each["name"] in gates for each in pod["spec"].get("schedulingGates") or ())
