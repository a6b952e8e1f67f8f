"""A worker's report on an attempt, as the service decodes it."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**53)]
Text: TypeAlias = Annotated[str, Meta(max_length=512)]


class Output(Struct, forbid_unknown_fields=True):
    """Some of what a pod wrote. Bytes that have been taken already are skipped.

    `offset` is how many bytes the part wrote before `text`; a worker may have dropped some of them.
    """

    key: Text
    pod: Annotated[int, Meta(ge=0, le=1_000_000)]
    offset: Annotated[int, Meta(ge=0, le=2**44)]
    text: Annotated[str, Meta(max_length=2**17)]
    mark: Text | None = None


class Report(Struct, forbid_unknown_fields=True):
    """News of a worker's part of an attempt. `number` grows with each report on that part.

    With an outcome, `offset` is how many bytes the part wrote in all, and those not yet sent will follow.
    The event `output`, which workers of an earlier release send, has the fields of an `Output`.
    A `note` gives a `reason` to show meanwhile. `ending` gives the `outcome` that will follow the clean-up.
    That, and the last `mark` of each pod's output, come back in the assignment if the part is adopted.
    `bound` says that the pod of rank `pod` is on `node`, which the cluster's own scheduler chose.
    """

    key: Text
    number: Count
    event: Literal["started", "bound", "output", "note", "ending", "succeeded", "failed", "stopped", "lost"]
    outcome: Literal["succeeded", "failed", "stopped", "lost"] = "lost"
    mark: Text | None = None
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    pod: Annotated[int, Meta(ge=0, le=1_000_000)] = 0
    node: Text = ""
    text: Annotated[str, Meta(max_length=2**17)] = ""
    offset: Annotated[int, Meta(ge=0, le=2**44)] = 0
    exit_code: Annotated[int, Meta(ge=0, le=255)] | None = None
    reason: Annotated[str, Meta(max_length=2048)] | None = None
