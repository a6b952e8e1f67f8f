"""Actions for the objects that a cluster worker admits in place.

A worker's token may submit nothing else. It reaches only the queues whose `admit_from` lists a namespace of
the worker's cluster, and only the actions that were admitted from that cluster.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from vecsched._internal import KnownAction, explain_within, known_actions, unwrapping_data
from vecsched.config import from_plain
from vecsched.model import Conflict, Demand, InvalidInput, VecschedError
from vecsched.model.errors import quote
from vecsched.model.queue_parsers import namespaces_on
from vecsched.model.results import State
from vecsched.scheduler import Scheduler
from vecsched.service.api import action_views, submits
from vecsched.service.api.bodies import Admissions, Submission
from vecsched.service.api.conditions import NeedsHistory, Past
from vecsched.service.leader.pacing import Steps
from vecsched.service.storage.rows import AdmittedObject, LaunchSpec, decode_launch, to_json
from vecsched.worker.admission_protocol import Standing, action_id
from vecsched.worker.kinds import ADMITTED

_UNFINISHED: Final = (State.PENDING, State.ASSIGNED, State.RUNNING, State.STOPPING)


class Prepared(NamedTuple):
    """`demand` is a text, which says what is wrong with it, if it cannot be used."""

    id: str
    body: Submission
    demand: Demand | str


def prepare(bodies: Sequence[Submission]) -> list[Prepared]:
    """Do the part of the work that takes none of the leader's time."""
    demands: dict[str, Demand | str] = {}
    items = []
    for body in bodies:
        if (text := to_json(body.demand)) not in demands:
            try:
                demand = from_plain(Demand, body.demand)
                demands[text] = demand if demand.pod_count else "it has no pods. Ask for at least one."
            except InvalidInput as error:
                demands[text] = str(error)
        named = body.object
        id = action_id(named.namespace, named.name, named.uid, named.round)
        items.append(Prepared(id, body, demands[text]))
    return items


def owner_of(cluster: str, namespace: str) -> str:
    """Return the owner of a namespace's actions, by which their use is accounted for."""
    return f"{cluster}/{namespace}"


def apply(
    s: Scheduler, cluster: str, body: Admissions, items: Sequence[Prepared], listed: Sequence[str], past: Past
) -> dict[str, Standing]:
    """Make a request's changes. One object's refusal does not affect the others."""
    asked = [*(item.id for item in items), *body.check, *body.explain]
    known = known_actions(s, [*asked, *body.withdraw, *listed])
    if missing := [id for id in asked if id not in known and id not in past]:
        raise NeedsHistory(missing)
    own = {id: admitted for id, each in known.items() if (admitted := _admitted(each, cluster))}
    for id in own.keys() & body.withdraw:
        s.cancel(id)
    answer: dict[str, Standing] = {}
    for id in (*asked, *(id for id in listed if id in own)):
        if id in own:
            answer[id] = _standing(s, id, known[id], own[id])
        elif (stored := past.get(id)) and (stored.owner or "").rpartition("/")[0] == cluster:
            answer[id] = {"state": stored.state}
        else:
            answer[id] = {}
    for item in items:
        try:
            if item.id in own:
                answer[item.id].pop("refusal", None)
                _update(s, item, known[item.id], own[item.id])
            elif item.id in known:
                raise Conflict(f"another action has the id {quote(item.id)}. Create the object again.")
            elif not answer[item.id]:
                _submit(s, cluster, item)
                answer[item.id] = {"state": State.PENDING.value}
        except VecschedError as error:
            answer[item.id]["refusal"] = str(error)
    return answer


def explain(s: Scheduler, cluster: str, ids: Sequence[str], answer: dict[str, Standing]) -> Steps[None]:
    """Add why each action waits. It becomes an Event, so it names no action of a queue that is not theirs."""
    for id in ids:
        known = known_actions(s, [id]).get(id)
        if known and known.state is State.PENDING and (admitted := _admitted(known, cluster)):

            def can_see(queue: str, namespace: str = admitted.namespace) -> bool:
                return _lists(s, queue, cluster, namespace)

            if wait := action_views.wait_view(s, explain_within(s, id, can_see), can_see):
                answer[id].update({"reason": wait.reason, "message": wait.message})
            yield


def _admitted(action: KnownAction, cluster: str) -> AdmittedObject | None:
    admitted = decode_launch(action.data).admitted
    return admitted if admitted is not None and admitted.cluster == cluster else None


def _standing(s: Scheduler, id: str, action: KnownAction, admitted: AdmittedObject) -> Standing:
    standing = Standing(state=action.state.value)
    if action.state is State.PENDING:
        try:
            _check_queue(s, action.queue, admitted.cluster, admitted.namespace)
        except InvalidInput as error:
            standing["refusal"] = str(error)
    elif action.state not in _UNFINISHED and (reason := s.status(id).reason):
        standing["reason"] = reason
    return standing


def _lists(s: Scheduler, queue: str, cluster: str, namespace: str) -> bool:
    with suppress(LookupError):
        return namespace in namespaces_on(cluster, s.queues[queue].admit_from)
    return False


def _check_queue(s: Scheduler, queue: str, cluster: str, namespace: str) -> None:
    # The same words for both, so that a namespace cannot find out which queues exist.
    if not _lists(s, queue, cluster, namespace):
        raise InvalidInput(
            f"queue {quote(queue)} does not exist, or does not admit from namespace {namespace} of cluster "
            f"{quote(cluster)}. Name another queue, or ask an admin to add the namespace to its admit_from."
        )
    if (clusters := s.queues[queue].clusters) is not None and cluster not in clusters:
        raise InvalidInput(
            f"queue {quote(queue)} may not use cluster {quote(cluster)}. Name another queue, or ask an admin."
        )


def _demand(item: Prepared) -> Demand:
    if isinstance(item.demand, str):
        raise InvalidInput(item.demand)
    return item.demand


def _submit(s: Scheduler, cluster: str, item: Prepared) -> None:
    body, named = item.body, item.body.object
    _check_queue(s, body.queue, cluster, named.namespace)
    admitted = AdmittedObject(
        cluster,
        named.kind,
        named.namespace,
        named.name,
        named.uid,
        named.round,
        body.preemptible,
        body.max_runtime,
    )
    title = f"{named.kind.rpartition('/')[2]} {named.namespace}/{named.name}"
    launch = LaunchSpec(title=title, owner=owner_of(cluster, named.namespace), admitted=admitted)
    with unwrapping_data(submits.submitters_data):
        s.submit(
            item.id,
            _demand(item),
            queue=body.queue,
            clusters=[cluster],
            priority=body.priority,
            preemptible=body.preemptible,
            max_runtime=body.max_runtime,
            expected_runtime=body.expected_runtime,
            data=to_json(launch),
            _kind=ADMITTED,
        )


def _update(s: Scheduler, item: Prepared, action: KnownAction, admitted: AdmittedObject) -> None:
    """Follow an edit. An action in flight takes on a new queue or demand only if it has to wait again."""
    body, is_pending = item.body, action.state is State.PENDING
    if action.state not in _UNFINISHED:
        return
    if is_pending or body.queue != action.queue:
        _check_queue(s, body.queue, admitted.cluster, admitted.namespace)
    if is_pending and (body.preemptible, body.max_runtime) != (admitted.preemptible, admitted.max_runtime):
        raise Conflict("an action cannot change its time limit, or whether it is preemptible.")
    with unwrapping_data(submits.submitters_data):
        s.update(item.id, demand=_demand(item), queue=body.queue, priority=body.priority)
