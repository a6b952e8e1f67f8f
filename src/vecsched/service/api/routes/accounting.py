"""Routes that say who used what and who changed what: usage, cost and the audit log."""

import math
import time
from collections import defaultdict
from typing import Annotated, Any, Final

import msgspec
from litestar import get
from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

from vecsched.model import InvalidInput
from vecsched.model.errors import nearest, quote
from vecsched.model.names import parse_name
from vecsched.service.api import paging, periods, scope
from vecsched.service.api.access import (
    ADMINS,
    READERS,
    HttpRequest,
    Rules,
    caller_of,
    in_reader_thread,
    search_database,
)
from vecsched.service.api.paging import PAGED, Limit, MaybeNumber
from vecsched.service.storage import audit_entries, usage
from vecsched.service.storage.usage import HOUR, Account, Amounts

_MOST_ROWS: Final = 10_000
_AUDITED: Final = ("action", "cluster", "environment", "queue", "run", "tenant", "token", "worker")
Moment = Annotated[
    str | None,
    QueryParameter(description="A date, which is in UTC unless it has a zone, or a duration before now."),
]


class UsageReport(Struct):
    """Each item has the names in `by`, and the same amounts as `total`."""

    since: float
    until: float
    by: list[str]
    items: list[dict[str, Any]]
    total: Amounts


class GpuHours(Struct):
    tenant: str | None
    queue: str
    gpu_hours: float


class GpuReport(Struct):
    since: float
    items: list[GpuHours]


class AuditPage(Struct):
    """Each item has `seq`, `at`, `actor`, `verb`, `kind`, `name`, and `fields`, each with `from` and `to`."""

    items: list[dict[str, Any]]
    next: int | None


async def _sums(
    request: HttpRequest, by: list[str], first_hour: int, end_hour: int, now: float
) -> list[tuple[tuple[str, ...], Amounts]]:
    """Sum the use that the caller may see by some of an account's names, in their order."""
    leader, token = caller_of(request)
    found = await search_database(request, usage.between, first_hour, end_hour, now)
    pairs = {(account.tenant, account.queue) for account in found}
    shown = await leader.ask(lambda state: scope.can_see_use(state.scheduler, token, pairs))
    sums = await in_reader_thread(request, lambda: _grouped(found, shown, by))
    if len(sums) > _MOST_ROWS:
        raise InvalidInput(
            f"the report has {len(sums):,} rows, above the limit of {_MOST_ROWS:,}. Group by less."
        )
    return sums


def _grouped(
    found: dict[Account, Amounts], shown: set[tuple[str, str]], by: list[str]
) -> list[tuple[tuple[str, ...], Amounts]]:
    sums: defaultdict[tuple[str, ...], Amounts] = defaultdict(Amounts)
    for account, amounts in found.items():
        if (account.tenant, account.queue) in shown:
            sums[tuple(getattr(account, name) for name in by)].add(amounts)
    return sorted(sums.items())


def _one_of(text: str, choices: tuple[str, ...], what: str) -> str:
    if (name := text.strip().lower().removesuffix("s")) not in choices:
        raise InvalidInput(
            f"{what} {quote(text)} is not one of: {', '.join(choices)}.{nearest(name, choices)}"
        )
    return name


@get("/usage", rules=Rules(READERS, True, query=("by", "month", "since", "until")))
async def get_usage(
    request: HttpRequest,
    by: Annotated[
        str, QueryParameter(description="Any of tenant, queue, owner and model, with commas between.")
    ] = "queue",
    month: FromQuery[str | None] = None,
    since: Moment = None,
    until: Moment = None,
) -> UsageReport:
    """Sum use and cost over whole UTC hours, by default of this month. Work in flight counts up to now."""
    names, now = (
        list(dict.fromkeys(_one_of(each, Account._fields, "by") for each in by.split(","))),
        time.time(),
    )
    start, end = periods.period(month, since, until, now)
    # Both ends are rounded down, so that periods which meet count no hour twice.
    first_hour, end_hour = int(start // HOUR), math.ceil(end / HOUR) if until is None else int(end // HOUR)
    items, total = [], Amounts()
    for key, amounts in await _sums(request, names, first_hour, end_hour, now):
        named = {name: value or None for name, value in zip(names, key, strict=True)}
        items.append(named | msgspec.structs.asdict(amounts))
        total.add(amounts)
    return UsageReport(first_hour * HOUR, end_hour * HOUR, names, items, total)


@get("/gpu-hours", rules=Rules(READERS, True, query=("days",)))
async def gpu_hours(
    request: HttpRequest, days: Annotated[int, QueryParameter(ge=1, le=3660)] = 30
) -> GpuReport:
    """Sum the GPU-hours of each tenant's queues over the last UTC days, today and work in flight included."""
    now = time.time()
    end_hour = (int(now // HOUR) // 24 + 1) * 24
    sums = await _sums(request, ["tenant", "queue"], end_hour - days * 24, end_hour, now)
    items = [
        GpuHours(tenant or None, queue, each.gpu_hours) for (tenant, queue), each in sums if each.gpu_hours
    ]
    return GpuReport((end_hour - days * 24) * HOUR, items)


@get("/audit", rules=Rules(ADMINS, query=("actor", "about", "name", "since", "until", *PAGED)))
async def get_audit(
    request: HttpRequest,
    actor: FromQuery[str | None] = None,
    about: FromQuery[str | None] = None,
    name: FromQuery[str | None] = None,
    since: Moment = None,
    until: Moment = None,
    after: MaybeNumber = None,
    limit: Limit = 100,
) -> AuditPage:
    """List who changed what, the newest first. `actor` is a token's name, and `about` a kind."""
    if since is not None and until is not None:
        periods.period(None, since, until, time.time())
    filters = audit_entries.Filters(
        None if actor is None else parse_name(actor, "actor"),
        None if about is None else _one_of(about, _AUDITED, "about"),
        None if name is None else parse_name(name, "name"),
        periods.moment(since, "since", time.time()),
        periods.moment(until, "until", time.time()),
    )
    entries, following = await search_database(request, audit_entries.page, filters, after, limit)
    items = await paging.encoded(request, entries)
    return AuditPage(items, following if len(items) == len(entries) else entries[len(items) - 1]["seq"])


ROUTES: Final = (get_usage, gpu_hours, get_audit)
