"""Routes that change actions which have been submitted: update, hold and release.

To these routes another tenant's action does not exist, so that a token cannot learn of it.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from litestar import patch, post
from litestar.params import FromPath
from msgspec import Struct

from vecsched._internal import known_actions
from vecsched.model import InvalidInput
from vecsched.model.names import parse_name
from vecsched.scheduler import Scheduler
from vecsched.service.api import submits, updates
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
from vecsched.service.errors import no_such_action
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history


class Changed(Struct):
    """An action just after a change. `changed` is false if it was so already, or had ended."""

    id: str
    changed: bool
    state: str
    held: bool


class ChangedMany(Struct):
    items: list[Changed]


@patch("/actions/{id:str}", rules=Rules(SUBMITTERS, True, ActionUpdate))
async def update_action(request: HttpRequest, id: FromPath[str]) -> Changed:
    """Change the fields given of an action that has not ended, all or none.

    One in flight takes on a new queue or new resources only if it returns to a queue.
    """
    id, body = name_in(id), await body_of(request, ActionUpdate)
    if body == ActionUpdate():
        raise InvalidInput('nothing to change was given. Give a field, such as {"priority": 10}.')
    update = partial(submits.update, token=caller_of(request).token, body=body, demand=None)
    if updates.resources_in(body):
        # The new demand is made from the stored one, so two such updates must not overlap.
        async with request.app.state.setdefault("resizing", asyncio.Lock()):
            if (stored := await from_database(request, history.action, id)) is None:
                raise no_such_action(id)

            def resize(scheduler: Scheduler, id: str) -> bool:
                return update(scheduler, id, demand=updates.changed_demand(stored.record, body))

            return (await _change(request, [id], resize))[0]
    return (await _change(request, [id], update))[0]


@post("/holds", status_code=200, rules=Rules(SUBMITTERS, True, Selection, 2 * MIB))
async def hold(request: HttpRequest) -> ChangedMany:
    """Keep actions from starting, all or none. One in flight goes on, and is held if it has to wait again."""
    return ChangedMany(await _change(request, await _selected(request), Scheduler.hold))


@post("/releases", status_code=200, rules=Rules(SUBMITTERS, True, Selection, 2 * MIB))
async def release(request: HttpRequest) -> ChangedMany:
    """Undo the holds of actions, all or none. They become eligible together."""
    return ChangedMany(await _change(request, await _selected(request), Scheduler.release))


async def _selected(request: HttpRequest) -> list[str]:
    body = await body_of(request, Selection)
    return list(dict.fromkeys(parse_name(id, "an id in ids") for id in body.ids))


async def _change(
    request: HttpRequest, ids: Sequence[str], change: Callable[[Scheduler, str], bool]
) -> list[Changed]:
    """Make a change to each action, in one pass. Every id is checked before any action is changed."""
    leader, token = caller_of(request)

    def mutation(past: Past, state: LeaderState) -> list[Changed]:
        s, can_see = state.scheduler, submits.can_see(state.scheduler, token)
        known = known_actions(s, list(ids))
        if missing := [id for id in ids if id not in known and id not in past]:
            raise NeedsHistory(missing)
        for id in ids:
            if (found := known.get(id) or past[id]) is None or not can_see(found.queue):
                raise no_such_action(id)
        results = []
        for id in ids:
            if id in known:
                has_changed, status = change(s, id), s.status(id)
                results.append(Changed(id, has_changed, status.state.value, status.held))
            elif stored := past[id]:
                results.append(Changed(id, False, stored.state, False))
        return results

    return await with_history(request, leader.mutate, mutation)


ROUTES: Final = (update_action, hold, release)
