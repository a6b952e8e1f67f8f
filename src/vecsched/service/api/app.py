"""The application: its routes, how errors are answered, and its OpenAPI description."""

import functools
import json
import logging
import re
from importlib.metadata import version
from typing import Any, Final

import msgspec
from litestar import Litestar, Response, Router, get
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from litestar.openapi import OpenAPIConfig
from litestar.params import FromQuery
from litestar.routes import HTTPRoute
from litestar.types import ASGIApp, Receive, Scope, Send

from vecsched._log import log
from vecsched.model import Conflict, InvalidInput, Rejected, UnknownAction
from vecsched.service.api.access import READERS, HttpRequest, Rules, elector_of, guard, in_reader_thread
from vecsched.service.api.routes import (
    accounting,
    actions,
    arrays,
    changes,
    console,
    environments,
    existence,
    fleet,
    logs,
    metrics,
    nodes,
    planning,
    reruns,
    runs,
    tokens,
    watch,
    workers,
)
from vecsched.service.errors import Refused, StoreDown, StoreFull, TooSlow
from vecsched.service.leader.election import LeaderElector
from vecsched.service.leader.pacing import ReaderThread

_REJECTIONS: Final = {"depth": 429, "rate": 429, "tenant_limit": 429, "not_active": 409, "unknown_queue": 400}
_STATUSES: Final = (
    (InvalidInput, 400, "invalid"),
    (UnknownAction, 404, "not_found"),
    (Conflict, 409, "conflict"),
    (StoreDown, 503, "store_down"),
    (StoreFull, 507, "store_full"),
)
# Clients may have been generated from the description, so a schema keeps its name when its class is renamed.
_PUBLISHED_NAMES: Final = {"ClusterReport": "Survey", "HeartbeatReply": "Orders"}
_HEADERS: Final = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Problem(msgspec.Struct, omit_defaults=True):
    """`field` is the path to the part of the body that is at fault, where that is known."""

    error: str
    message: str
    field: list[str | int] = []


class Health(msgspec.Struct):
    role: str
    epoch: int | None
    writable: bool
    lag: float | msgspec.UnsetType | None = msgspec.UNSET  # a standby's, in seconds; None while it loads


@get("/healthz", rules=Rules(None))
async def health(request: HttpRequest, leader: FromQuery[bool] = False) -> Response[Health]:
    """Give this server's role: `leader`, `loading` or `standby`, which `leader=true` makes a 503."""
    elector = elector_of(request)
    role, loop = elector.role, elector.leader
    if loop is None or role == "standby":
        return Response(Health(role, None, False, elector.standby.lag), status_code=503 if leader else 200)
    return Response(Health(role, loop.epoch, loop.is_ready and not loop.is_disk_full))


@get("/openapi.json", rules=Rules(READERS, True))
async def describe(request: HttpRequest) -> dict[str, Any]:
    """Describe this API."""
    return await in_reader_thread(request, _description)


def build(openapi: OpenAPIConfig | None = None) -> Litestar:
    of_work = (actions, arrays, changes, environments, logs, reruns, runs)
    modules = (*of_work, accounting, existence, fleet, nodes, planning, tokens, watch, workers)
    routes = [describe, *(route for each in modules for route in each.ROUTES)]
    return Litestar(
        [health, metrics.scrape, *console.ROUTES, Router("/v1", route_handlers=routes)],
        guards=[guard],
        exception_handlers={Exception: _answer_error},
        openapi_config=openapi,
        logging_config=None,
    )


def application(elector: LeaderElector) -> ASGIApp:
    app = build()
    app.state = State({"elector": elector, "reader": ReaderThread()})

    async def route_by_encoded_path(scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["raw_path"].partition(b"?")[0].decode("latin-1")
        await app(scope, receive, send)

    return route_by_encoded_path


@functools.cache
def _description() -> dict[str, Any]:
    """Litestar describes paths and answers. Bodies are read by our own code, so they are added here."""
    app = build(OpenAPIConfig("vecsched", version("vecsched"), use_handler_docstrings=True))
    description = app.openapi_schema.to_schema()
    operations = [
        (description["paths"][route.path_format][method.lower()], handler.opt["rules"])
        for route in app.routes
        if isinstance(route, HTTPRoute)
        for method, (handler, _) in route.route_handler_map.items()
        if method != "OPTIONS" and "rules" in handler.opt and handler.include_in_schema is not False
    ]
    kinds = [Problem, *(rules.body for _, rules in operations)]
    (problem, *bodies), schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    for (operation, rules), body in zip(operations, bodies, strict=True):
        operation["responses"].pop("400", None)
        refusal = {"description": "A refusal", "content": {"application/json": {"schema": problem}}}
        operation["responses"]["default"] = refusal
        if rules.body is not None:
            operation["requestBody"] = {"required": True, "content": {"application/json": {"schema": body}}}
        if rules.roles is not None:
            operation["security"] = [{"token": sorted(map(str, rules.roles))}]
    description["components"]["schemas"].update(schemas)
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return _as_published(description)


def _as_published(description: dict[str, Any]) -> dict[str, Any]:
    """Keep the worker protocol's Python types from changing the published description."""
    schemas = description["components"]["schemas"]
    # Each kind of worker gets more keys than `Assignment` has, and a generated client must not drop them.
    schemas["HeartbeatReply"]["properties"]["orders"]["items"] = {
        "type": "object",
        "additionalProperties": {},
    }
    del schemas["Assignment"], schemas["StopRequest"]
    text = json.dumps(description)
    for name, published in _PUBLISHED_NAMES.items():
        text = re.sub(rf'(?<=["/]){name}(?=")', published, text)
    renamed: dict[str, Any] = json.loads(text)
    return renamed


def _answer_error(request: HttpRequest, error: Exception) -> Response[Problem]:
    status, code, message = _classify(error)
    if status == 500:
        log("request_failed", logging.ERROR, path=request.scope["path"], exc_info=error)
    field = list(error._path) if isinstance(error, InvalidInput) else []  # noqa: SLF001
    return Response(Problem(code, message, field), status_code=status, headers=_HEADERS.get(status))


def _classify(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, Refused):
        return error.status, error.code, str(error)
    if isinstance(error, TooSlow):
        return 400, "too_slow", "the database took too long over this question. Ask about less at a time."
    if isinstance(error, Rejected):
        return _REJECTIONS[error.reason], error.reason.value, str(error)
    for kind, status, code in _STATUSES:
        if isinstance(error, kind):
            # The store's own messages name its host, and are for the log.
            return (
                status,
                code,
                str(error) if status < 500 else "the server cannot use its database. Try again.",
            )
    if isinstance(error, HTTPException) and error.status_code < 500:
        faults = error.extra if isinstance(error.extra, list) else []
        cause = "; ".join(f"{each.get('key')}: {each['message']}" for each in faults) or error.detail
        code = "not_found" if error.status_code == 404 else "invalid"
        return error.status_code, code, f"{cause[:300]}. /v1/openapi.json describes the routes."
    return 500, "internal", "the server failed, and its log says why. Report this."
