"""The route that submits an array: a run of actions that differ only in their index.

It is checked whole, and then submitted a slice in each pass of the leader's loop, so that other work is
placed in between. The ids follow from the array's name, so repeating a request that was cut short submits
only the rest.
"""

import asyncio
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Final

from litestar import post
from msgspec import Struct

from vecsched._internal import check_room, known_actions, run_state
from vecsched.model import Conflict, InvalidInput, Rejected
from vecsched.model.arrays import parse_array
from vecsched.model.errors import quote
from vecsched.model.names import parse_name
from vecsched.service.api import preparation, scope, selections, submits
from vecsched.service.api.access import MIB, SUBMITTERS, HttpRequest, Rules, body_of, caller_of, with_history
from vecsched.service.api.bodies import SubmitArray
from vecsched.service.api.conditions import Past
from vecsched.service.api.preparation import Prepared
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import Token, decode_launch, owner_in, to_json

_SLICE: Final = 250
_SLICE_BYTES: Final = MIB
_MAX_BYTES: Final = 256 * MIB


class SubmittedArray(Struct):
    """Each action's id is `id`, a hyphen and its index. `created` of the `count` are new."""

    id: str
    run: str
    count: int
    created: int


@post("/arrays", rules=Rules(SUBMITTERS, True, SubmitArray, 2 * MIB))
async def submit_array(request: HttpRequest) -> SubmittedArray:
    """Submit a command once for each index, which it gets as VECSCHED_INDEX. The same again is harmless."""
    (leader, token), body = caller_of(request), await body_of(request, SubmitArray)
    indexes, concurrency = parse_array(body.array, "array")
    if body.workload is not None:
        raise InvalidInput("an array runs a command. For a workload, use an Indexed Job.")
    name = parse_name(
        next((each for each in (body.id, body.run) if each is not None), secrets.token_hex(6)), "id"
    )
    body.run = run = name if body.run is None else body.run
    parse_name(f"{name}-{indexes[-1]}", "the id of the array's last action")
    template = preparation.prepare(body, token.name, indexes[-1], concurrency)
    if len(template.launch) * len(indexes) > _MAX_BYTES:
        raise InvalidInput(
            f"the command, env and data of all {len(indexes):,} actions are above the limit of "
            f"{_MAX_BYTES // MIB} MiB. Shorten them, or split the array."
        )
    size = min(max(_SLICE_BYTES // len(template.launch), 1), _SLICE)
    slices = [indexes[start : start + size] for start in range(0, len(indexes), size)]

    known = own = 0
    for some in slices:
        counts = await leader.query(partial(_count_known, token, template, name, some))
        known, own = known + counts[0], own + counts[1]
        await asyncio.sleep(0)
    await leader.mutate(partial(_admit, token, template, run, len(indexes) - known, own))

    created = 0
    for some in slices:
        mutation = partial(_submit, token, _items(template, name, some))
        try:
            created += await with_history(request, leader.mutate, mutation)
        except Rejected as error:
            done = f" {created:,} of the array's actions were submitted: repeat this to submit the rest."
            raise Rejected(error.reason, f"{error}{done if created else ''}") from None
    return SubmittedArray(name, run, len(indexes), created)


def _items(template: Prepared, name: str, indexes: Sequence[int]) -> list[Prepared]:
    launch, items = decode_launch(template.launch), []
    _, demand, retry, _, *rest = template
    for index in indexes:
        launch.index = index
        items.append(Prepared._make((f"{name}-{index}", demand, retry, to_json(launch), *rest)))
    return items


def _count_known(
    token: Token, template: Prepared, name: str, indexes: Sequence[int], state: LeaderState
) -> tuple[int, int]:
    """Count those of some actions that exist, and those that are unfinished and the token may change.

    Refuse them if an id is that of another action.
    """
    queue = submits.queue_of(state, token, template)
    scope.check_queue(state.scheduler, token, queue)
    known = known_actions(state.scheduler, [f"{name}-{index}" for index in indexes])
    if known:
        submits.checked(
            state, token, [item for item in _items(template, name, indexes) if item.id in known], {}
        )
    unfinished = (
        each for each in known.values() if each.state in selections.UNFINISHED and each.queue == queue
    )
    return len(known), sum(not token.own_only or owner_in(each.data) == token.name for each in unfinished)


def _admit(token: Token, template: Prepared, run: str, new: int, own: int, state: LeaderState) -> None:
    """Check that there is room for the `new` actions, and change the limit if the array asks for another.

    A limit covers a whole run, so it may change only if all of its unfinished actions are the array's `own`.
    """
    s, queue, wanted = state.scheduler, submits.queue_of(state, token, template), template.run_limit
    if new:
        check_room(s, queue, run, new)
    unfinished, limit = run_state(s, run, queue)
    if wanted is None or wanted == limit or not unfinished:
        return
    if unfinished > own:
        has = "no limit" if limit is None else f"the limit %{limit}"
        raise Conflict(
            f"run {quote(run)} has other unfinished actions and {has}, which an array cannot change. "
            "Give the array a run of its own, or leave out its limit."
        )
    submits.set_run_limit(state, run, queue, wanted)
    state.audit.updated(token, "run", run, {"limit": limit}, {"limit": wanted})


def _submit(token: Token, items: list[Prepared], past: Past, state: LeaderState) -> int:
    return sum(submits.submit_all(state, token, items, past))


ROUTES: Final = (submit_array,)
