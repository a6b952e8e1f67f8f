"""Routes that change actions which have been submitted: update, hold, release and cancel.

To these routes another tenant's action does not exist, so that a token cannot learn of it.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Final, TypeAlias

from litestar import patch, post
from litestar.params import FromPath
from msgspec import Struct

from vecsched._internal import ActionRecord, KnownAction, known_actions
from vecsched.model import InvalidInput
from vecsched.model.results import State
from vecsched.service.api import scope, selections, updates
from vecsched.service.api.access import (
    MIB,
    SUBMITTERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    from_database,
    name_in,
    with_history,
)
from vecsched.service.api.bodies import ActionUpdate, Selection
from vecsched.service.api.conditions import NeedsHistory, Past
from vecsched.service.audit import difference
from vecsched.service.errors import no_such_action
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.rows import owner_in

_Change: TypeAlias = Callable[[LeaderState, str, KnownAction], bool]
_SELECTING: Final = Rules(SUBMITTERS, True, Selection, 2 * MIB)


class Changed(Struct):
    """An action just after a change. `changed` is false if it was so already, or had ended."""

    id: str
    changed: bool
    state: str
    held: bool


class ChangedMany(Struct):
    """`count` is how many of the items changed. Give `next` as `after` to go on."""

    items: list[Changed]
    count: int
    next: str | None


@patch("/actions/{id:str}", rules=Rules(SUBMITTERS, True, ActionUpdate))
async def update_action(request: HttpRequest, id: FromPath[str]) -> Changed:
    """Change the fields given of an action that has not ended, all or none.

    One in flight takes on a new queue or new resources only if it returns to a queue.
    """
    id, body = name_in(id), await body_of(request, ActionUpdate)
    if body == ActionUpdate():
        raise InvalidInput('nothing to change was given. Give a field, such as {"priority": 10}.')
    token = caller_of(request).token

    async def update(record: ActionRecord | None) -> Changed:
        (item,) = await _change(request, [id], lambda s, *_: updates.update(s, id, token, body, record))
        return item

    if not updates.resources_in(body):
        return await update(None)
    # The new demand is made from the stored one, so two such updates must not overlap.
    async with request.app.state.setdefault("resizing", asyncio.Lock()):
        if (stored := await from_database(request, history.action, id)) is None:
            raise no_such_action(id)
        return await update(stored.record)


@post("/holds", status_code=200, rules=_SELECTING)
async def hold(request: HttpRequest) -> ChangedMany:
    """Keep actions from starting. One in flight goes on, and is held if it has to wait again."""
    return await _change_selected(request, "hold", lambda action: not action.held, oldest_first=False)


@post("/releases", status_code=200, rules=_SELECTING)
async def release(request: HttpRequest) -> ChangedMany:
    """Undo the holds of actions."""
    return await _change_selected(request, "release", lambda action: action.held, oldest_first=True)


@post("/cancellations", status_code=200, rules=_SELECTING)
async def cancel_many(request: HttpRequest) -> ChangedMany:
    """Cancel actions."""
    # The newest go first, so that the room which the oldest free is not given to those about to be cancelled.
    return await _change_selected(request, "cancel", lambda _: True, oldest_first=False)


async def _change_selected(
    request: HttpRequest, verb: str, would_change: Callable[[KnownAction], bool], *, oldest_first: bool
) -> ChangedMany:
    """Change the selected actions, a slice in each pass, with the scheduler's method that `verb` names.

    For a dry run, `would_change` is asked of the unfinished ones.
    """
    body = await body_of(request, Selection)
    ids, following = await selections.selected(
        request, body, selections.UNFINISHED, oldest_first=oldest_first
    )

    wanted = None if body.state is None else State.parse(body.state, "state")

    def apply(state: LeaderState, id: str, action: KnownAction) -> bool:
        # An action may have moved on since the database was read.
        if body.queue not in (None, action.queue) or wanted not in (None, action.state):
            return False
        if body.dry_run:
            return action.state in selections.UNFINISHED and would_change(action)
        return bool(getattr(state.scheduler, verb)(id))

    if body.ids is not None and len(ids) > selections.SLICE and not body.dry_run:
        # One unknown id refuses the whole request, whichever slice it is in.
        for some in selections.slices(ids):
            await _change(request, some, lambda *_: False)
    audited = None if body.dry_run else verb
    items = [item for some in selections.slices(ids) for item in await _change(request, some, apply, audited)]
    changed = [item for item in items if item.changed]
    return ChangedMany(changed if body.ids is None else items, len(changed), following)


async def _change(
    request: HttpRequest, ids: Sequence[str], change: _Change, verb: str | None = None
) -> list[Changed]:
    """Make a change to each action, in one pass. Every id is checked before any action is changed.

    With a `verb`, each change of state or hold goes into the audit log.
    """
    leader, token = caller_of(request)

    def mutation(past: Past, state: LeaderState) -> list[Changed]:
        s, can_see = state.scheduler, scope.can_see(state.scheduler, token)
        known = known_actions(s, list(ids))
        if missing := [id for id in ids if id not in known and id not in past]:
            raise NeedsHistory(missing)
        for id in ids:
            if (found := known.get(id) or past[id]) is None or not can_see(found.queue):
                raise no_such_action(id)
            if token.own_only:
                owner = owner_in(found.data) if isinstance(found, KnownAction) else found.owner
                scope.check_owner(token, "action", id, owner)
        changed = {id for id in ids if id in known and change(state, id, known[id])}
        after, results = known_actions(s, list(known)) if changed else known, []
        for id in ids:
            if id in known:
                results.append(Changed(id, id in changed, after[id].state.value, after[id].held))
            elif stored := past[id]:
                results.append(Changed(id, False, stored.state, False))
            if verb is not None and id in changed:
                state.audit.add(
                    token, verb, "action", id, difference(_audited(known[id]), _audited(after[id]))
                )
        return results

    return await with_history(request, leader.mutate, mutation)


def _audited(action: KnownAction) -> dict[str, object]:
    return {"state": action.state.value, "held": action.held}


ROUTES: Final = (update_action, hold, release, cancel_many)
