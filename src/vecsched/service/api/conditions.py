"""A submit's `after` and `not_before`: from what the caller wrote to what the engine takes.

The engine takes only prerequisites that it remembers, and only a time on its clock. A caller may also name an
action that is left only in the database, or give a delay. What the service makes of those depends on when it
is asked, so the result is stored with the action, and a repeated submit is given the same result again.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import NamedTuple, TypeAlias

from vecsched._internal import known_actions
from vecsched.model import Conflict, InvalidInput, VecschedError
from vecsched.model.errors import invalid, quote
from vecsched.model.limits import MAX_SECONDS
from vecsched.model.names import parse_name
from vecsched.model.not_before import parse_not_before, seconds_since_1970
from vecsched.model.quantities import rough_duration
from vecsched.model.results import Reason, State, Wait
from vecsched.scheduler import Scheduler
from vecsched.service.api.bodies import Submit
from vecsched.service.storage.history import Summary
from vecsched.service.storage.rows import Conditions

# What the database has for each id that was looked up there.
Past: TypeAlias = Mapping[str, Summary | None]


class NeedsHistory(VecschedError):
    """The engine does not know these actions. Look them up in the database, and ask again."""

    def __init__(self, ids: list[str]) -> None:
        super().__init__()
        self.ids = ids


class Requested(NamedTuple):
    """The conditions of a submit, checked. At most one of `not_before` and `delay` is set."""

    after: tuple[str, ...] = ()
    not_before: float | None = None
    delay: float | None = None


def requested_in(body: Submit) -> Requested | None:
    given = body.not_before
    if not body.after and given is None:
        return None
    after = tuple(dict.fromkeys(parse_name(id, "an id in after") for id in body.after or ()))
    if not isinstance(given, str):
        if given is not None and abs(given) > MAX_SECONDS:
            raise invalid(
                f"not_before {quote(given)} is out of range. Give seconds since 1970.", "not_before"
            )
        return Requested(after, given)
    when = parse_not_before(given, "not_before")
    if isinstance(when, timedelta):
        return Requested(after, delay=when.total_seconds())
    if when.tzinfo is None:
        raise invalid(
            f"not_before {quote(given)} has no time zone. Add one, as in 2031-03-01T18:00+01:00.",
            "not_before",
        )
    return Requested(after, seconds_since_1970(when, "not_before"))


def check_repeat(id: str, first: Conditions | None, again: Requested | None) -> None:
    """Refuse a known id with other conditions. The message names no prerequisite, which may be hidden."""
    first, again = first or Conditions(), again or Requested()
    if first.after.keys() != set(again.after):
        name = "after"
    elif first.delay != again.delay or (again.delay is None and first.not_before != again.not_before):
        name = "not_before"
    else:
        return
    raise Conflict(f"action {quote(id)} was submitted with another {name}. Give another action another id.")


def remembered(conditions: Conditions | None) -> list[str] | None:
    """Return the `after` that the engine is given."""
    if conditions is None:
        return None
    forgotten = set(conditions.forgotten)
    return [id for id in conditions.after if id not in forgotten] or None


class Resolver:
    """Resolves the conditions of one request's new actions. It changes nothing in the engine.

    `batch` has the queue of each action that the request submits, and `after` all the ids that they name.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        can_see: Callable[[str], bool],
        past: Past,
        batch: Mapping[str, str],
        after: Iterable[str],
    ) -> None:
        ids = list(set(after))
        self._queues = {id: each.queue for id, each in known_actions(scheduler, ids).items()}
        if missing := [id for id in ids if id not in self._queues and id not in batch and id not in past]:
            raise NeedsHistory(missing)
        self._can_see, self._past, self._batch = can_see, past, batch
        self._now = time.time()

    def add(self, id: str) -> None:
        """Let the actions that follow in the batch name this one."""
        self._queues[id] = self._batch[id]

    def resolve(self, id: str, requested: Requested) -> Conditions:
        after, forgotten = {}, []
        for other in requested.after:
            queue, stored = self._queues.get(other), self._past.get(other)
            if other == id:
                raise invalid(f"action {quote(id)} names itself in after. Leave it out.", "after")
            if queue is None and other in self._batch:
                raise invalid(
                    f"action {quote(id)} comes before {quote(other)} in the batch, and names it in after. "
                    "Put each action behind those that it waits for.",
                    "after",
                )
            if queue is None and stored is not None and self._can_see(stored.queue):
                _require_success(other, stored)
                queue = stored.queue
                forgotten.append(other)
            # Another tenant's action is refused in the same words as one that does not exist.
            if queue is None or not self._can_see(queue):
                raise _unknown(other)
            after[other] = queue
        not_before = requested.not_before if requested.delay is None else self._now + requested.delay
        return Conditions(after, forgotten, not_before, requested.delay)


def _unknown(id: str) -> InvalidInput:
    return invalid(
        f"after names action {quote(id)}, which was never submitted, or ended longer ago than the retention. "
        "Submit it first, or leave it out.",
        "after",
    )


def _require_success(id: str, stored: Summary) -> None:
    if stored.state != State.SUCCEEDED:
        raise Conflict(
            f"after names action {quote(id)}, which ended as {stored.state}, so this one could never start. "
            "Submit that again first, or leave it out."
        )


def first_wait(scheduler: Scheduler, hold: bool, conditions: Conditions | None) -> Wait | None:
    """Say, for a dry run, what would keep an action from being eligible. `why_not` assumes that it is."""
    now = time.time()
    unmet = [
        status
        for status in map(scheduler.status, remembered(conditions) or ())
        if status.state != State.SUCCEEDED
    ]
    if failed := next((each for each in unmet if each.ended_at is not None), None):
        message = f"{failed.action} did not succeed, so this action would be cancelled"
        return Wait(Reason.DEPENDENCY, message, failed.action, now, None)
    if hold:
        return Wait(Reason.HELD, "it would be held until it is released", None, now, None)
    if unmet:
        more = f" and {len(unmet) - 1:,} more" if len(unmet) > 1 else ""
        message = f"waits for {unmet[0].action}{more} to succeed"
        return Wait(Reason.DEPENDENCY, message, unmet[0].action, now, None)
    if conditions is not None and (start := conditions.not_before) is not None and start > now:
        message = f"may not start for another {rough_duration(round(start - now))}"
        return Wait(Reason.NOT_BEFORE, message, None, now, start)
    return None
