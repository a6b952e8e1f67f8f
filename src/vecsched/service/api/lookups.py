"""Finding one action in the database, within the scope of the caller's token."""

from vecsched.service.api import scope
from vecsched.service.api.access import (
    HttpRequest,
    caller_of,
    from_database,
)
from vecsched.service.errors import forbidden, no_such_action
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.history import StoredAction
from vecsched.service.storage.rows import Token


async def stored_action(request: HttpRequest, id: str) -> StoredAction:
    leader, token = caller_of(request)
    if (stored := await from_database(request, history.action, id)) is None:
        raise no_such_action(id)
    await leader.query(lambda state: check_action_scope(state, token, stored.record.queue))
    return stored


def check_action_scope(state: LeaderState, token: Token, queue: str) -> None:
    if not scope.can_see(state.scheduler, token)(queue):
        raise forbidden(f"this token is for {scope.described(token)}, and the action is not. Use another.")
