"""The call by which a cluster worker submits the objects that their owners created in its cluster.

`POST /v1/workers/NAME/admissions` sends `Admissions` and gets `Admitted` once that is committed. Repeats are
harmless. The service never sees a manifest, only the demand that the worker has worked out from it.
"""

from typing import Any, TypedDict


class ObjectReference(TypedDict):
    """A Kubernetes object. `kind` is its adapter's key, such as `batch/Job`.

    An action never leaves a final state, so an object that is queued again after that gets a new action.
    `round` counts those from 1.
    """

    kind: str
    namespace: str
    name: str
    uid: str
    round: int


class Submission(TypedDict):
    """What an object asks for. `demand` is the plain form of a `Demand`, and the times are seconds."""

    object: ObjectReference
    queue: str
    demand: dict[str, Any]
    priority: int
    preemptible: bool
    max_runtime: float | None
    expected_runtime: float | None


class AssignedObject(TypedDict):
    """The `admitted` of an assignment: the object to release, and what its attempt was placed for."""

    object: ObjectReference
    queue: str
    demand: dict[str, Any]


class Admissions(TypedDict):
    """Submits or updates the actions of `submit`, and cancels those of `withdraw`.

    The answer covers `submit`, `check` and `explain`. With `unfinished` it also covers every unfinished
    action that was admitted from the worker's cluster.
    """

    submit: list[Submission]
    withdraw: list[str]
    check: list[str]
    explain: list[str]
    unfinished: bool


class Standing(TypedDict, total=False):
    """How an action stands. It has no `state` if it does not exist.

    `refusal` says why it was not submitted or updated, or why it may wait no longer. `reason` says why it
    ended or, for one in `explain`, why it waits, which `message` puts into words.
    """

    state: str
    refusal: str
    reason: str
    message: str


class Admitted(TypedDict):
    """`actions` is by id."""

    epoch: int
    actions: dict[str, Standing]


def action_id(namespace: str, name: str, uid: str, round: int) -> str:
    """Return the id of an object's action. An object that is created again has another uid."""
    return f"{namespace}.{name}.{uid.replace('-', '')[:12]}" + (f".{round}" if round > 1 else "")
