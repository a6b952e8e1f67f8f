"""What a token may see and change.

One that is held to a tenant covers that tenant's subtree, as it is now. One that is held to queues covers
only those, and no tenant, since a tenant's figures tell of its other queues.
"""

from collections.abc import Callable

from vecsched.model.errors import quote
from vecsched.model.tenant_tree import ancestors
from vecsched.scheduler import Scheduler
from vecsched.service.errors import forbidden
from vecsched.service.fleet.configuration import require_existing
from vecsched.service.storage.rows import Token


def is_under(scheduler: Scheduler, tenant: str | None, top: str) -> bool:
    """Tell whether a tenant is `top` or is below it. One that does not exist is neither."""
    tenants = scheduler.tenants
    return tenant in tenants and any(each.name == top for each in ancestors(tenant, tenants))


def _covers(scheduler: Scheduler, token: Token, tenant: str | None, queue: str) -> bool:
    return (token.queues is None or queue in token.queues) and (
        token.tenant is None or is_under(scheduler, tenant, token.tenant)
    )


def can_see(scheduler: Scheduler, token: Token) -> Callable[[str], bool]:
    """Return a test of whether a queue is within a token's scope."""
    if not token.is_scoped:
        return lambda _: True
    queues = scheduler.queues
    return lambda name: name in queues and _covers(scheduler, token, queues[name].tenant, name)


def can_see_use(scheduler: Scheduler, token: Token, accounts: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the pairs of a tenant and a queue whose past use a token may see. The queue may be gone."""
    return {(tenant, queue) for tenant, queue in accounts if _covers(scheduler, token, tenant, queue)}


def can_see_tenant(scheduler: Scheduler, token: Token) -> Callable[[str | None], bool]:
    """Return a test of whether a tenant is within a token's scope."""
    return lambda name: token.queues is None and _covers(scheduler, token, name, "")


def described(token: Token) -> str:
    """Say what a scoped token is for, as in `this token is for ...`."""
    if token.queues is None:
        return f"tenant {quote(token.tenant)}"
    names = ", ".join(map(quote, token.queues))
    return f"queue{'s' * (len(token.queues) > 1)} {names}" if names else "queues that have been deleted"


def check_queue(scheduler: Scheduler, token: Token, queue: str) -> None:
    if not can_see(scheduler, token)(queue):
        cause = "which has no" if token.queues is None else "and not for"
        raise forbidden(
            f"this token is for {described(token)}, {cause} queue {quote(queue)}. "
            "`vecsched get queues` lists those it has."
        )


def check_owner(token: Token, noun: str, name: str, owner: str | None) -> None:
    """Refuse a change to what is another's, if the token may change only its own."""
    if token.own_only and owner != token.name:
        raise forbidden(
            f"{noun} {quote(name)} belongs to {quote(owner) if owner else 'no token'}, and token "
            f"{quote(token.name)} may change only its own. Ask its owner or an admin."
        )


def queues_in_scope(scheduler: Scheduler, token: Token, queue: str | None) -> list[str] | None:
    """Return the queue that was asked for, or else those that a token may see. None stands for all."""
    if queue is not None:
        check_queue(scheduler, token, queue)
        return [require_existing("queue", queue, scheduler.queues)]
    return list(filter(can_see(scheduler, token), scheduler.queues)) if token.is_scoped else None
