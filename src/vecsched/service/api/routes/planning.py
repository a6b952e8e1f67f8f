"""The route that replays recent history under other settings."""

import asyncio
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

import msgspec
from litestar import post

from vecsched._internal import check_queue_references, read_action
from vecsched.config import to_plain
from vecsched.model import InvalidInput
from vecsched.service.api.access import (
    ADMINS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    elector_of,
    in_reader_thread,
    search_database,
)
from vecsched.service.api.bodies import WhatIf
from vecsched.service.errors import Refused
from vecsched.service.fleet.configuration import edited
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.database import Database

if TYPE_CHECKING:
    # The service runs this module in a subprocess, and never loads it. The import shows that dependency to
    # mypy and to the import contracts, where it is listed as the one exception.
    import vecsched.sim.what_if  # noqa: F401

MAX_REPLAYED: Final = 20_000
_REPLAY_SECONDS: Final = 120
# This module reads the JSON that `_encoded` writes, and prints its answer as JSON.
REPLAY_MODULE: Final = "vecsched.sim.what_if"


@post("/what-ifs", status_code=200, rules=Rules(ADMINS, body=WhatIf))
async def what_if(request: HttpRequest) -> dict[str, Any]:
    """Replay the last hours twice, as the queues are and with one edited or added. Nothing is changed."""
    body = await body_of(request, WhatIf)

    def query(state: LeaderState) -> dict[str, Any]:
        s, name = state.scheduler, body.queue.get("name")
        queue = edited(s.queues.get(name) if isinstance(name, str) else None, body.queue)
        check_queue_references(s, queue)
        parts: dict[str, Any] = {"clusters": s.clusters, "queues": s.queues, "tenants": s.tenants}
        fleet: dict[str, Any] = {key: list(values.values()) for key, values in parts.items()}
        # Nothing starts where there is no worker. But a fleet may be tried before it has any.
        if with_workers := {worker.cluster for worker in state.registry.rows}:
            fleet["clusters"] = [each for each in s.clusters.values() if each.name in with_workers]
        return {"edited": queue, **fleet}

    question = await caller_of(request).leader.query(query)
    if (replay_lock := elector_of(request).replay_lock).locked():
        raise Refused(429, "busy", "another replay is running. Try again in a moment.")
    async with replay_lock:
        records, has_older = await search_database(request, _newest)
        question |= {"now": time.time(), "hours": body.hours, "records": records, "has_older": has_older}
        options = elector_of(request).options
        question["scorers"] = {"node_scorer": options.node_scorer, "cluster_scorer": options.cluster_scorer}
        answer = await _replay(await in_reader_thread(request, lambda: _encoded(question)))
    if "error" in answer:
        raise InvalidInput(answer["error"])
    return answer


def _newest(database: Database) -> tuple[list[str], bool]:
    """Return the records to replay, and whether the limit on their number or their size left any out."""
    if not (records := history.newest_records(database, MAX_REPLAYED)):
        return records, False
    oldest = read_action(msgspec.json.decode(records[-1])).seq
    older, _ = history.page(database, history.Filters(), oldest, 1, oldest_first=False)
    return records, bool(older)


def _encoded(question: dict[str, Any]) -> bytes:
    fleet = {key: [to_plain(each) for each in question[key]] for key in ("clusters", "queues", "tenants")}
    return msgspec.json.encode({**question, **fleet, "edited": to_plain(question["edited"])})


async def _replay(question: bytes) -> dict[str, Any]:
    """In a process of its own: a thread would take the interpreter's lock from the scheduler."""
    pipe = asyncio.subprocess.PIPE
    program = sys.executable, "-P", "-m", REPLAY_MODULE
    process = await asyncio.create_subprocess_exec(*program, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, errors = await asyncio.wait_for(process.communicate(question), _REPLAY_SECONDS)
    except TimeoutError:
        raise InvalidInput(f"the replay took more than {_REPLAY_SECONDS} s. Give fewer hours.") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        raise RuntimeError(f"the replay failed: {errors.decode(errors='replace')[-2000:]}")
    answer: dict[str, Any] = msgspec.json.decode(output)
    return answer


ROUTES: Final = (what_if,)
