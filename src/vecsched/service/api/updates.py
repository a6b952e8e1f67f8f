"""An update of an action: from its body to the engine's arguments."""

from typing import Any

import attrs

from vecsched._internal import ActionRecord, parse_demand, unwrapping_data
from vecsched.model import Demand, InvalidInput, Resources
from vecsched.model.errors import quote
from vecsched.model.resources import arguments_of
from vecsched.service.api import scope, submits
from vecsched.service.api.bodies import ActionUpdate
from vecsched.service.audit import difference
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage.rows import Token, decode_launch


def update(
    state: LeaderState, id: str, token: Token, body: ActionUpdate, record: ActionRecord | None
) -> bool:
    """Change an action. A new queue must be within the token's scope, and its order ranks the action.

    `record` is the action as it is stored, which is needed if its resources change.
    """
    s = state.scheduler
    status = s.status(id)
    if body.queue is not None:
        scope.check_queue(s, token, body.queue)
    launch = decode_launch(status.data)
    if launch.admitted is not None:
        raise InvalidInput(f"action {quote(id)} follows {launch.title}. Edit that object, or its labels.")
    environment = launch.environment
    if environment is not None and (record is not None or body.queue not in (None, status.queue)):
        raise InvalidInput(
            f"action {quote(id)} takes its queue and resources from environment {quote(environment)}. "
            "Cancel it, and submit it anew."
        )
    demand = None if record is None else _changed_demand(record, body)
    with unwrapping_data(submits.submitters_data):
        has_changed = s.update(id, demand=demand, queue=body.queue, priority=body.priority)
    if has_changed:
        before = {"priority": status.priority, "queue": status.queue, "demand": str(status.demand)}
        given = {"priority": body.priority, "queue": body.queue, "demand": demand and str(demand)}
        after = {name: before[name] if value is None else value for name, value in given.items()}
        state.audit.add(token, "update", "action", id, difference(before, after))
    return has_changed


def resources_in(body: ActionUpdate) -> dict[str, Any]:
    given = {"cpu": body.cpu, "memory": body.memory, "gpu": body.gpu}
    return {name: amount for name, amount in given.items() if amount is not None}


def _changed_demand(record: ActionRecord, body: ActionUpdate) -> Demand:
    """Return the demand of an action's next placement, with the body's amounts for each pod."""
    if decode_launch(record.data).workload is not None:
        raise InvalidInput(
            f"action {quote(record.id)} takes its resources from its workload. "
            "Cancel it, and submit a changed workload."
        )
    demand = parse_demand(record.next_demand_json or record.demand_json)
    if len(demand.pod_sets) != 1:
        raise InvalidInput(
            f"action {quote(record.id)} has several pod sets, each with its own resources. "
            "Cancel it, and submit it with another demand."
        )
    (pods,) = demand.pod_sets
    resources = Resources(**arguments_of(pods.resources) | resources_in(body))
    return Demand(attrs.evolve(pods, resources=resources), within=demand.within)
