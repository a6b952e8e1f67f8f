"""Typed views of the engine's records.

A store treats a record as opaque: it writes the JSON whole, and hands it back to `restore`. Whatever else it
needs from a record, such as the columns that it indexes, it takes from the values here. Records hold times
in microseconds, and these values hold them in seconds.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from vecsched._engine import cold
from vecsched._engine.records import META, value_of
from vecsched.model import Demand
from vecsched.scheduler import Scheduler

Record: TypeAlias = Mapping[str, Any]

_ACTION_PREFIX: Final = "action/"


class ActionRecord(NamedTuple):
    """An action as it was stored, which the engine may have forgotten since.

    `seq` is its place in the order of submission. `state` is the value of a `State`, and `end_reason` is what
    `Status.reason` would be. `demand_json` is for `parse_demand`. `next_demand_json` is what an update gave
    an action in flight, for when it returns to a queue. `kind` is None for a command.
    """

    id: str
    seq: int
    state: str
    attempt: int
    queue: str
    cluster: str | None
    run: str | None
    task: str | None
    parent: str | None
    demand_json: str
    max_runtime: float | None
    preemptible: bool
    submitted_at: float | None
    placed_at: float | None
    started_at: float | None
    ended_at: float | None
    end_reason: str | None
    data: Any
    priority: int
    held: bool
    expected_runtime: float | None
    deadline: float | None
    max_queued_time: float | None
    clusters: list[str] | None
    prefer: list[str] | None
    retry_json: str | None
    finalize: bool
    next_demand_json: str | None
    kind: str | None = None


class ActionChange(NamedTuple):
    """An action's new record. `old_checksum` is that of the record it replaces, or None if it is new."""

    id: str
    seq: int
    state: str
    attempt: int
    queue: str
    run: str | None
    placed_at: float | None
    ended_at: float | None
    record: Record
    checksum: str
    old_checksum: str | None


class ForgottenAction(NamedTuple):
    """An action that the engine has dropped, so that its record must not be restored again."""

    id: str
    old_checksum: str


class RecordChange(NamedTuple):
    """The new record of anything but an action, or None if that was removed. `key` is `kind/name`."""

    key: str
    record: Record | None
    checksum: str
    old_checksum: str | None


class EngineChanges(NamedTuple):
    """All that a store must write to catch up. `meta` sums up the rest, and is None if nothing changed."""

    actions: Sequence[ActionChange] = ()
    forgotten: Sequence[ForgottenAction] = ()
    others: Sequence[RecordChange] = ()
    meta: Record | None = None


def take_changes(scheduler: Scheduler) -> EngineChanges:
    """Return what `Scheduler.changes` does, sorted by kind and with the checksums that it replaces."""
    records, replaced = scheduler.changes(), cold.checksums_of(scheduler).replaced
    actions, forgotten, others, meta = [], [], [], None
    for record in records:
        key, value = record["key"], record["value"]
        old_checksum = f"{replaced[key]:016x}" if key in replaced else None
        if key == META:
            meta = record
        elif not key.startswith(_ACTION_PREFIX):
            others.append(RecordChange(key, None if value is None else record, record["check"], old_checksum))
        elif value is None:
            assert old_checksum is not None, "the engine deleted a record that it never wrote"
            forgotten.append(ForgottenAction(key.removeprefix(_ACTION_PREFIX), old_checksum))
        else:
            actions.append(
                ActionChange(
                    value["id"],
                    value["order"],
                    value["state"],
                    value["attempt"],
                    value["queue"],
                    value.get("run"),
                    _seconds(value, "placed"),
                    _seconds(value, "ended"),
                    record,
                    record["check"],
                    old_checksum,
                )
            )
    return EngineChanges(actions, forgotten, others, meta)


def read_action(record: Record) -> ActionRecord:
    """Read the record of an action, as `ActionChange.record` gave it."""
    value = record["value"]
    request, extra = value.get("request", {}), value.get("extra", {})
    # A record holds a reason only if the caller gave one. Otherwise a failure is explained by its cause.
    cause = value.get("cause")
    if value["state"] not in ("failed", "timed_out") and cause != "dependency_failed":
        cause = None
    return ActionRecord(
        id=value["id"],
        seq=value["order"],
        state=value["state"],
        attempt=value["attempt"],
        queue=value["queue"],
        cluster=value.get("cluster"),
        run=value.get("run"),
        task=request.get("task"),
        parent=request.get("parent"),
        demand_json=value["demand"],
        max_runtime=_seconds(value, "max_runtime"),
        preemptible=request.get("preemptible", False),
        submitted_at=_seconds(value, "submitted"),
        placed_at=_seconds(value, "placed"),
        started_at=_seconds(value, "started"),
        ended_at=_seconds(value, "ended"),
        end_reason=value.get("reason", cause),
        data=value.get("data"),
        priority=value.get("priority", 0),
        held="on_hold" in value.get("flags", ()),
        expected_runtime=_seconds(request, "expected_runtime"),
        deadline=_seconds(request, "deadline"),
        max_queued_time=_seconds(request, "max_queued_time"),
        clusters=request.get("clusters"),
        prefer=request.get("prefer"),
        retry_json=request.get("retry"),
        finalize=request.get("finalize", False),
        next_demand_json=extra.get("next_demand"),
        kind=request.get("_kind"),
    )


def action_data(record: Record) -> Any:
    """Return the `data` in an action's record, or None for a record that has none."""
    return record["value"].get("data")


def with_action_data(record: Record, data: object) -> Record:
    """Return an action's record with other `data`, which its checksum does not cover."""
    return {**record, "value": {**record["value"], "data": data}}


def parse_demand(demand_json: str) -> Demand:
    """Return the demand of an `ActionRecord`."""
    return value_of(Demand, demand_json) or Demand()


def _seconds(value: Mapping[str, Any], key: str) -> float | None:
    return value[key] / 1e6 if key in value else None
