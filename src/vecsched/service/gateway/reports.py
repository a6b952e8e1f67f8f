"""Usage and GPU-hours, summed over the shards."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from vecsched.service.gateway import merging
from vecsched.service.gateway.answers import Answer, json_answer, partial
from vecsched.service.gateway.asking import ask_all
from vecsched.service.gateway.merging import Item
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.shard import Shard

_GPU_HOURS_BY: Final = ("tenant", "queue")


async def usage(request: Request) -> Answer:
    """Serve either report. Rows with the same names are one row, which lists its `shards`."""
    replies = await ask_all(request.shards, request.pass_to)
    reports = {shard: answer.json() for shard, answer in replies.accepted().items()}
    merged = dict(next(iter(reports.values())))
    merged["items"] = _rows(reports, merged.get("by", _GPU_HOURS_BY))
    if "total" in merged:
        merged["total"] = _sum((report["total"] for report in reports.values()), ())
    return json_answer(merged | partial(replies.missing))


def _rows(reports: Mapping[Shard, Item], by: Sequence[str]) -> list[Item]:
    rows: dict[tuple[str, ...], dict[Shard, Item]] = {}
    for shard, report in reports.items():
        for item in report["items"]:
            rows.setdefault(tuple(item[name] or "" for name in by), {})[shard] = item
    return [_sum(rows[key].values(), by) | merging.origin(rows[key]) for key in sorted(rows)]


def _sum(items: Iterable[Item], names: Sequence[str]) -> Item:
    first, *others = items
    return {
        key: value if key in names else sum((each[key] for each in others), value)
        for key, value in first.items()
    }
