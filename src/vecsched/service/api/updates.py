"""From the body of an update to the engine's arguments."""

from typing import Any

import attrs
import msgspec

from vecsched._internal import ActionRecord, parse_demand
from vecsched.model import Demand, InvalidInput, Resources
from vecsched.model.errors import quote
from vecsched.model.resources import arguments_of
from vecsched.service.api.bodies import ActionUpdate
from vecsched.service.storage.rows import LaunchSpec


def resources_in(body: ActionUpdate) -> dict[str, Any]:
    given = {"cpu": body.cpu, "memory": body.memory, "gpu": body.gpu}
    return {name: amount for name, amount in given.items() if amount is not None}


def changed_demand(record: ActionRecord, body: ActionUpdate) -> Demand:
    """Return the demand of an action's next placement, with the body's amounts for each pod."""
    if msgspec.json.decode(record.data, type=LaunchSpec).workload is not None:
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
