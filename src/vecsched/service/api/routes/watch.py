"""The watch stream: server-sent events about what has been committed."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Final

import msgspec
from litestar import get
from litestar.response import Stream

from vecsched.service.api import scope
from vecsched.service.api.access import READERS, Caller, HttpRequest, Rules, caller_of
from vecsched.service.errors import Refused
from vecsched.service.leader.feed import Event
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import Token
from vecsched.worker.tasks import until_set

_KEEP_ALIVE_SECONDS: Final = 3
_EVENTS_A_TURN: Final = 1000
_EVENT_STREAM: Final = "text/event-stream"


@get("/watch", media_type=_EVENT_STREAM, rules=Rules(READERS, True))
async def watch(request: HttpRequest) -> Stream:
    """Stream changes, from now or from `Last-Event-ID`. After an event of kind `reset`, list things again."""
    messages = _messages(caller_of(request), request.headers.get("last-event-id", ""))
    return Stream(messages, media_type=_EVENT_STREAM, headers={"Cache-Control": "no-store"})


async def _messages(caller: Caller, cursor: str) -> AsyncIterator[bytes]:
    leader, token = caller
    with leader.feed.watching(None) as change:
        while leader.tokens.find(token.digest):
            try:
                message, cursor = await leader.ask(partial(_message, caller, cursor))
            except Refused:
                return
            if message:
                yield message
            if cursor != leader.feed.cursor:
                continue
            while not await until_set(change, _KEEP_ALIVE_SECONDS) and leader.is_leading():
                yield b":\n\n"


def _message(caller: Caller, cursor: str, state: LeaderState) -> tuple[bytes, str]:
    """Return the next events that the caller may see, and the cursor after them."""
    events, cursor = caller.leader.feed.after(cursor, _EVENTS_A_TURN)
    is_shown = _filter_for(state, caller.token)
    fields = [{"kind": "reset"}] if events is None else [_fields(each) for each in events if is_shown(each)]
    data = b"\n".join(b"data: %s\n" % msgspec.json.encode(each) for each in fields)
    return data and b"%sid: %s\n\n" % (data, cursor.encode()), cursor


def _fields(event: Event) -> dict[str, object]:
    return {key: value for key, value in event._asdict().items() if value is not None}


def _filter_for(state: LeaderState, token: Token) -> Callable[[Event], bool]:
    sees_queue, sees_tenant = (
        scope.can_see(state.scheduler, token),
        scope.can_see_tenant(state.scheduler, token),
    )

    def is_shown(event: Event) -> bool:
        if not token.is_scoped or event.kind == "cluster":
            return True
        if event.kind == "tenant":
            return sees_tenant(event.name)
        queue = event.name if event.kind == "queue" else event.queue
        return queue is not None and sees_queue(queue)

    return is_shown


ROUTES: Final = (watch,)
