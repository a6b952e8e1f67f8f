"""The route that submits copies of actions that have ended.

An action has at most one rerun, whose id follows from its own. That makes a repeated request harmless, and
lets a rerun find the reruns of its prerequisites. Another tenant's action does not exist to this route.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from litestar import post
from msgspec import Struct

from vecsched._internal import ActionRecord, parse_demand
from vecsched.config import to_plain
from vecsched.model.errors import quote
from vecsched.model.results import State
from vecsched.service.api import preparation, scope, selections, submits
from vecsched.service.api.access import (
    MIB,
    SUBMITTERS,
    HttpRequest,
    Rules,
    body_of,
    caller_of,
    from_database,
    with_history,
)
from vecsched.service.api.bodies import DemandBody, Selection, Submit
from vecsched.service.api.conditions import Past
from vecsched.service.errors import no_such_action
from vecsched.service.leader.state import LeaderState
from vecsched.service.storage import history
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import LaunchSpec, decode_launch

_ENDED: Final = tuple(state for state in State if state not in selections.UNFINISHED)
_RERUN_ID: Final = re.compile(r"(.+)\.rerun([1-9][0-9]*)")


class Rerun(Struct):
    """`rerun` is the id of the action's copy, or None if it has not ended. `changed` says that it is new.

    `problem` says why an action that has ended cannot be copied.
    """

    id: str
    changed: bool
    state: str
    rerun: str | None
    problem: str | None = None


class Reruns(Struct):
    """`count` is how many copies are new. Give `next` as `after` to go on."""

    items: list[Rerun]
    count: int
    next: str | None


@post("/reruns", status_code=200, rules=Rules(SUBMITTERS, True, Selection, 2 * MIB))
async def rerun(request: HttpRequest) -> Reruns:
    """Submit a copy of each selected action that has ended and has no copy yet."""
    body = await body_of(request, Selection)
    ids, following = await selections.selected(request, body, _ENDED, oldest_first=True)
    found = await from_database(request, history.summaries, ids)
    own = await _visible(request, {id: each.queue for id, each in found.items() if each})
    seqs = {id: each.seq for id, each in found.items() if each and id in own}
    for id in ids if body.ids is not None else ():
        if id not in seqs or (summary := found[id]) is None:
            raise no_such_action(id)
        scope.check_owner(caller_of(request).token, "action", id, summary.owner)
    items: list[Rerun] = []
    # In the order of the first submits, every prerequisite comes before the actions that wait for it.
    firsts = await from_database(request, history.summaries, list({_first_id(id) for id in seqs}))
    order = {id: (first.seq if (first := firsts[_first_id(id)]) else 0, seq) for id, seq in seqs.items()}
    for some in selections.slices(sorted(order, key=order.__getitem__)):
        records = await from_database(request, history.records, [seqs[id] for id in some])
        records.sort(key=lambda record: order[record.id])
        items += await _rerun_slice(request, records, body.dry_run)
    listed = [item for item in items if item.changed or item.problem] if body.ids is None else items
    return Reruns(listed, sum(item.changed for item in items), following)


async def _rerun_slice(request: HttpRequest, records: Sequence[ActionRecord], dry_run: bool) -> list[Rerun]:
    leader, token = caller_of(request)
    launches = {record.id: decode_launch(record.data) for record in records}
    queues = {
        id: queue
        for each in launches.values()
        if each.conditions
        for id, queue in each.conditions.after.items()
    }
    prerequisites = await _visible(request, queues)
    latest = await from_database(request, _latest_reruns, {*launches, *prerequisites})
    environments = await leader.query(lambda state: {(row.name, row.queue) for row in state.environments})
    items, copies = {}, []
    for record in records:
        id, launch = record.id, launches[record.id]
        is_new = record.ended_at is not None and latest.get(id) == id
        items[id] = Rerun(id, is_new, record.state, None if record.ended_at is None else _rerun_id(id))
        if is_new and launch.environment and (launch.environment, record.queue) not in environments:
            problem = f"its environment {quote(launch.environment)} has been deleted"
            items[id] = Rerun(id, False, record.state, None, problem)
        elif is_new and launch.admitted:
            items[id] = Rerun(id, False, record.state, None, f"only its owner can run {launch.title} again")
        elif is_new:
            named = launch.conditions.after if launch.conditions else {}
            after = [_newest(other, latest) for other in named if other in prerequisites and other in latest]
            copies.append(_copy(record, launch, after, token.name))
            latest[id] = _rerun_id(id)
    if copies and not dry_run:
        originals = [each for each in items.values() if each.changed]

        def mutation(past: Past, state: LeaderState) -> None:
            for item, is_new in zip(originals, submits.submit_all(state, token, copies, past), strict=True):
                # Another request may have made the same copy meanwhile.
                item.changed = is_new
                if is_new:
                    state.audit.add(
                        token, "rerun", "action", item.id, {"rerun": {"from": None, "to": item.rerun}}
                    )

        await with_history(request, leader.mutate, mutation)
    return list(items.values())


async def _visible(request: HttpRequest, queues: Mapping[str, str]) -> set[str]:
    """Return the ids whose queues are within the token's scope."""
    leader, token = caller_of(request)
    own = await leader.query(
        lambda state: set(filter(scope.can_see(state.scheduler, token), set(queues.values())))
    )
    return {id for id, queue in queues.items() if queue in own}


def _first_id(id: str) -> str:
    return match[1] if (match := _RERUN_ID.fullmatch(id)) else id


def _rerun_id(id: str) -> str:
    match = _RERUN_ID.fullmatch(id)
    return f"{match[1]}.rerun{int(match[2]) + 1}" if match else f"{id}.rerun1"


def _latest_reruns(database: Database, ids: Iterable[str]) -> dict[str, str]:
    """Map each stored id to the last in its chain of reruns, which is itself if it has none."""
    found = history.summaries(database, list(ids))
    latest = {id: id for id, each in found.items() if each is not None}
    seqs = {id: each.seq for id, each in found.items() if each is not None}
    while seqs:
        reruns = history.summaries(database, [_rerun_id(latest[id]) for id in seqs])
        # A rerun that is older than its original belongs to an earlier action with the same id.
        seqs = {
            id: each.seq
            for id, seq in seqs.items()
            if (each := reruns[_rerun_id(latest[id])]) and each.seq > seq
        }
        latest |= {id: _rerun_id(latest[id]) for id in seqs}
    return latest


def _newest(id: str, latest: Mapping[str, str]) -> str:
    """Follow `latest` on to a rerun that this slice makes, if there is one."""
    return latest.get(latest[id], latest[id])


def _copy(record: ActionRecord, launch: LaunchSpec, after: list[str], owner: str) -> preparation.Prepared:
    rule = launch.retry_memory
    has_retry = record.retry_json is not None and not (rule and rule.is_only_retry)
    body = Submit(
        id=_rerun_id(record.id),
        command=launch.command,
        env=launch.env,
        cwd=launch.cwd,
        image=launch.image,
        workload=launch.workload,
        data=launch.data,
        queue=record.queue,
        run=record.run,
        task=record.task,
        clusters=record.clusters,
        prefer=record.prefer,
        max_runtime=record.max_runtime,
        max_queued_time=record.max_queued_time,
        deadline=record.deadline,
        retry=json.loads(record.retry_json or "") if has_retry else None,
        retry_memory=None if rule is None else rule.factor,
        environment=launch.environment,
        shm=launch.shm_bytes,
        preemptible=record.preemptible,
        finalize=record.finalize,
        priority=record.priority,
        expected_runtime=record.expected_runtime,
        after=after,
    )
    if launch.workload is None and launch.environment is None:
        demand = parse_demand(record.demand_json)
        body.demand = DemandBody(pod_sets=[to_plain(each) for each in demand.pod_sets], within=demand.within)
    return preparation.prepare(body, owner, launch.index, launch.run_limit)


ROUTES: Final = (rerun,)
