"""What the gateway says of itself: its health, its shards, its metrics and the description of its API."""

from collections.abc import Iterator

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from vecsched.model.errors import unknown_key
from vecsched.service.gateway.answers import NAME_THE_SHARD, Answer, json_answer
from vecsched.service.gateway.asking import search
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import any_shard
from vecsched.service.gateway.shard import Shard


async def health(request: Request) -> Answer:
    """A caller with several URLs gives `leader=true`, to pass over a gateway that reaches no shard."""
    shards = {shard.name: shard.health for shard in request.shards}
    is_useless = request.parameters.get("leader") == "true" and not any(each.is_up for each in request.shards)
    is_writable = all(each.writable for each in shards.values())
    fields = {"role": "gateway", "epoch": None, "writable": is_writable, "shards": shards}
    return json_answer(fields, 503 if is_useless else 200)


async def list_shards(request: Request) -> Answer:
    """List the shards with their health. A token that is held to a tenant or to queues gets no addresses."""
    replies = await search(
        request.shards, lambda shard: request.call(shard, "GET", "/v1/me"), lambda answer: answer.is_success
    )
    tokens = [answer.json() for answer in replies.accepted().values()]
    is_scoped = any(each["tenant"] is not None or each["queues"] is not None for each in tokens)
    for name in request.parameters:
        raise unknown_key(name, ["(none)"], "parameter")
    items = [
        {
            "name": shard.name,
            **msgspec.to_builtins(shard.health),
            "servers": None if is_scoped else shard.describe_servers(),
        }
        for shard in request.shards
    ]
    return json_answer({"items": items, "next": None})


class _Collector:
    def __init__(self, shards: list[Shard]) -> None:
        self._shards = shards

    def collect(self) -> Iterator[Metric]:
        label = ["shard"]
        up = GaugeMetricFamily("vecsched_gateway_shard_up", "1 while a shard's leader answers.", labels=label)
        requests = CounterMetricFamily("vecsched_gateway_requests", "Requests for a shard.", labels=label)
        failures = CounterMetricFamily(
            "vecsched_gateway_failures", "Those that it did not answer.", labels=label
        )
        for shard in self._shards:
            for family, value in (up, shard.is_up), (requests, shard.requests), (failures, shard.failures):
                family.add_metric([shard.name], value)
        yield from (up, requests, failures)


async def metrics(request: Request) -> Answer:
    """Give the gateway's own metrics, which are as open as its health, or those of the named shard."""
    if request.names_shard:
        return await request.pass_to(request.shards[0])
    return Answer(
        200, generate_latest(_Collector(request.shards)), {"content-type": "text/plain; version=0.0.4"}
    )


async def describe(request: Request) -> Answer:
    """Give a shard's description of the API, corrected for the cursors, which are all text here."""
    if not (answer := await request.pass_to(await any_shard(request))).is_success:
        return answer
    description, text = answer.json(), {"oneOf": [{"type": "string"}, {"type": "null"}]}
    description["info"]["description"] = (
        f"This is a gateway. Items also have `shard`, and merged answers `partial` and `missing_shards`. "
        f"Name one shard {NAME_THE_SHARD}."
    )
    description["paths"]["/v1/shards"] = {
        "get": {
            "description": "List the shards, each with its health and its `servers`.",
            "responses": {"200": {"description": "One page, which has every shard."}},
        }
    }
    schemas = description["components"]["schemas"]
    schemas["Selection"]["properties"]["after"] = text
    for path, page in ("/v1/actions", "ActionPage"), ("/v1/audit", "AuditPage"):
        schemas[page]["properties"]["next"] = text
        for parameter in description["paths"][path]["get"]["parameters"]:
            if parameter["name"] == "after":
                parameter["schema"] = text
    return json_answer(description)
