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
_UPLOAD_WAIT_SECONDS: Final = 2
Number = Annotated[int, QueryParameter(ge=0, le=2**62)]


class Chunk(Struct):
    pod: int
    text: str


class LogPage(Struct):
    """`skipped` bytes are no longer kept. `ended` says that this attempt's log has no more.

    `size` is how many bytes have come so far, so more can be read at once while `next` is less.
    """

    attempt: int
    pods: int
    chunks: list[Chunk]
    skipped: int
    next: int
    ended: bool
    last: bool
    size: int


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

    With `tail`, what lies more than about so many bytes before the end is skipped. An attempt may end before
    all of its output has come. Without `wait` and `tail`, every page until then has a chunk, if an empty one.
    """
    leader, id, began = caller_of(request).leader, name_in(id), boottime()
    with leader.feed.watching(id) as change:
        while True:
            page, is_uploading = await _log_page(
                request, await stored_action(request, id), attempt, offset, tail
            )
            # A client that does not follow the log stops at the first page that has no chunks.
            must_go_on = is_uploading and not wait and tail is None
            until = began + (_UPLOAD_WAIT_SECONDS if must_go_on else wait)
            if page.chunks or page.ended or boottime() >= until:
                # Clients also show what was skipped only along with a chunk.
                if not page.chunks and (must_go_on or (page.skipped and tail is None)):
                    page.chunks.append(Chunk(0, ""))
                return page
            await until_set(change, until - boottime())


async def _log_page(
    request: HttpRequest, stored: StoredAction, number: int | None, offset: int, tail: int | None
) -> tuple[LogPage, bool]:
    """Return a page, and whether its attempt has ended with output still to come."""
    record, latest = stored.record, stored.record.attempt
    if number is None:
        number = stored.attempts[-1].number if stored.attempts else latest
    if not 1 <= number <= latest:
        raise InvalidInput(f"action {quote(record.id)} has no attempt {number}. Give one from 1 to {latest}.")
    is_last = record.ended_at is not None and number == latest
    attempt = next((each for each in stored.attempts if each.number == number), None)
    if attempt is None:
        return LogPage(number, 0, [], 0, offset, number < latest or is_last, is_last, 0), False
    first = offset if tail is None else max(offset, attempt.log_bytes - tail - _LARGEST_CHUNK)
    rows = await from_database(request, history.log, attempt, first) if first < attempt.log_bytes else []
    after = rows[-1][0] + len(rows[-1][2]) if rows else max(offset, attempt.log_bytes)
    has_ended = attempt.is_complete and after >= attempt.log_bytes
    if has_ended and not rows and attempt.lost_bytes:
        after = max(after, attempt.log_bytes + attempt.lost_bytes)
    page = LogPage(
        number,
        sum(len(part.ranks) for part in attempt.parts),
        [Chunk(pod, data.decode()) for _, pod, data in rows],
        after - offset - sum(len(data) for _, _, data in rows),
        after,
        # What never came is skipped on a page of its own, since a page's `skipped` lies before its chunks.
        has_ended and after >= attempt.log_bytes + attempt.lost_bytes,
        is_last,
        attempt.log_bytes,
    )
    return page, attempt.ended_at is not None and not attempt.is_complete


ROUTES: Final = (get_log,)
