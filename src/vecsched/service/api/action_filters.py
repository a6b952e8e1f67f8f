"""The selectors of actions. Lists and bulk changes read them here, so that both select the same."""

import time
from typing import Final

from vecsched.model.names import parse_name
from vecsched.model.quantities import parse_duration
from vecsched.model.results import State
from vecsched.service.api import scope
from vecsched.service.api.access import HttpRequest, caller_of
from vecsched.service.api.bodies import Selectors
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.history import Filters

NAMES: Final = Selectors.__struct_fields__


async def filters_of(request: HttpRequest, given: Selectors) -> Filters:
    """Check some selectors, and narrow them to the queues that the caller's token may see."""
    leader, token = caller_of(request)

    def named(field: str) -> str | None:
        return None if (value := getattr(given, field)) is None else parse_name(value, field)

    def queues(state: LeaderState) -> list[str] | None:
        s = state.scheduler
        names = scope.queues_in_scope(s, token, given.queue)
        if tenant is None:
            return names
        all_queues = s.queues
        tenants = {name for name in s.tenants if scope.is_under(s, name, tenant)}
        return [
            name for name in (all_queues if names is None else names) if all_queues[name].tenant in tenants
        ]

    tenant, since = named("tenant"), given.ended_since
    return Filters(
        queues=await leader.query(queues),
        state=None if given.state is None else State.parse(given.state, "state").value,
        run=named("run"),
        cluster=named("cluster"),
        worker=named("worker"),
        ended_since=None if since is None else time.time() - parse_duration(since, "ended_since"),
        owner=named("owner"),
        text=named("search"),
    )
