"""The route that reads an attempt's output."""

from typing import Annotated, Final

from litestar import get
from litestar.params import FromPath, QueryParameter
from msgspec import Struct

from vecsched._boottime import boottime
from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.service.api.access import (
    READERS,
    HttpRequest,
    Rules,
    caller_of,
    from_database,
    name_in,
)
from vecsched.service.api.lookups import stored_action
from vecsched.service.api.paging import MaybeNumber, Seconds
from vecsched.service.storage import history
from vecsched.service.storage.history import StoredAction
from vecsched.worker.tasks import until_set

_LARGEST_CHUNK: Final = 2**18
Number = Annotated[int, QueryParameter(ge=0, le=2**62)]


class Chunk(Struct):
    pod: int
    text: str


class LogPage(Struct):
    """`skipped` bytes are no longer kept. `ended` says that this attempt's log has no more."""

    attempt: int
    pods: int
    chunks: list[Chunk]
    skipped: int
    next: int
    ended: bool
    last: bool


@get("/actions/{id:str}/log", rules=Rules(READERS, True, query=("attempt", "offset", "tail", "wait")))
async def get_log(
    request: HttpRequest,
    id: FromPath[str],
    attempt: MaybeNumber = None,
    offset: Number = 0,
    tail: MaybeNumber = None,
    wait: Seconds = 0,
) -> LogPage:
    """Read an attempt's output: by default, of the latest that was placed. `last` says that none follows.

    With `tail`, what lies more than about so many bytes before the end is skipped.
    """
    leader, id, until = caller_of(request).leader, name_in(id), boottime() + wait
    with leader.feed.watching(id) as change:
        while True:
            page = await _log_page(request, await stored_action(request, id), attempt, offset, tail)
            if page.chunks or page.ended or boottime() >= until:
                return page
            await until_set(change, until - boottime())


async def _log_page(
    request: HttpRequest, stored: StoredAction, number: int | None, offset: int, tail: int | None
) -> LogPage:
    record, latest = stored.record, stored.record.attempt
    if number is None:
        number = stored.attempts[-1].number if stored.attempts else latest
    if not 1 <= number <= latest:
        raise InvalidInput(f"action {quote(record.id)} has no attempt {number}. Give one from 1 to {latest}.")
    is_last = record.ended_at is not None and number == latest
    attempt = next((each for each in stored.attempts if each.number == number), None)
    if attempt is None:
        return LogPage(number, 0, [], 0, offset, number < latest or is_last, is_last)
    first = offset if tail is None else max(offset, attempt.log_bytes - tail - _LARGEST_CHUNK)
    rows = await from_database(request, history.log, attempt, first) if first < attempt.log_bytes else []
    after = rows[-1][0] + len(rows[-1][2]) if rows else max(offset, attempt.log_bytes)
    return LogPage(
        number,
        sum(len(part.ranks) for part in attempt.parts),
        [Chunk(pod, data.decode()) for _, pod, data in rows],
        after - offset - sum(len(data) for _, _, data in rows),
        after,
        attempt.ended_at is not None and after >= attempt.log_bytes,
        is_last,
    )


ROUTES: Final = (get_log,)
