"""Keeps the service's actions in step with the labelled objects: one for each that should wait or run.

All changes go in batches, one call at a time. Nothing here outlasts a session: the first call lists the
cluster's unfinished actions, and every object is then submitted again, which changes nothing if it is as it
was. Every heartbeat, some of the waiting actions are checked and explained.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Container, Coroutine, Iterable
from typing import Final, TypeAlias, TypeVar

from vecsched._boottime import boottime
from vecsched.config import to_plain
from vecsched.model import InvalidInput
from vecsched.worker.admission_protocol import Admissions, Admitted, Standing, Submission
from vecsched.worker.kubernetes.admission import names
from vecsched.worker.kubernetes.admission.events import EventRecorder
from vecsched.worker.kubernetes.admission.objects import LabelledObject
from vecsched.worker.kubernetes.admission.reading import Request
from vecsched.worker.kubernetes.admission.watches import Watches
from vecsched.worker.kubernetes.api import KubeApiError
from vecsched.worker.tasks import until_set

T = TypeVar("T")
Send: TypeAlias = Callable[[Admissions], Awaitable[Admitted | None]]

_BATCH: Final = 500
_CHECKED: Final = 1000
_EXPLAINED: Final = 50
_RETRIED: Final = 200
# In heartbeats: how long a new action is left unexplained, and an explained one.
_EXPLAIN_AFTER: Final = 1
_EXPLAIN_AGAIN_AFTER: Final = 6
# After a call with several changes, more are likely to come, and they are gathered.
_GATHER_SECONDS: Final = 0.1
_UNFINISHED: Final = ("pending", "assigned", "running", "stopping")


class Intake:
    """`attempts` holds the uids of the objects that have an attempt, and `assigned` their actions' ids."""

    def __init__(
        self,
        watches: Watches,
        events: EventRecorder,
        send: Send,
        spawn: Callable[[Coroutine[None, None, None]], None],
        attempts: Container[str],
        assigned: Container[str],
        heartbeat: float,
    ) -> None:
        self._watches, self._events, self._send, self._spawn = watches, events, send, spawn
        self._attempts, self._assigned, self._heartbeat = attempts, assigned, heartbeat
        self._actions: dict[str, str | None] = {}  # those that may be unfinished, with their objects' uids
        self._action_of: dict[str, str] = {}  # by uid
        self._orphans: dict[str, None] = {}  # the actions that may have no object
        self._dirty: dict[str, LabelledObject] = {}
        self._retries: dict[str, LabelledObject] = {}
        self._busy: set[str] = set()  # the uids of those that are being read or written
        self._sent: dict[str, Request] = {}  # by uid: what the service is known to have
        self._explain_at: dict[str, float] = {}  # by action
        self._waiters: dict[str, asyncio.Event] = {}
        self._wake = asyncio.Event()

    def look_at(self, found: LabelledObject) -> None:
        self._dirty[found.uid] = found
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def attempt_ended(self, action: str, uid: str) -> None:
        self._sent.pop(uid, None)
        if (found := self._watches.objects.get(uid)) is not None:
            self.look_at(found)
        if action in self._actions and self._action_of.get(uid) != action:
            self._orphans[action] = None
            self._wake.set()

    async def submitted(self, found: LabelledObject) -> None:
        """Wait until the service has what an object asks for, or the object no longer has its action."""
        done = self._waiters[found.uid] = asyncio.Event()
        self.look_at(found)
        await done.wait()

    async def run(self) -> None:
        """The caller waits until the worker has its assignments."""
        first = Admissions(submit=[], withdraw=[], check=[], explain=[], unfinished=True)
        while (answer := await self._send(first)) is None:
            pass
        self._actions, self._orphans = dict.fromkeys(answer["actions"]), dict.fromkeys(answer["actions"])
        poll_at = boottime() + self._heartbeat
        while True:
            self._wake.clear()
            if is_poll := boottime() >= poll_at:
                poll_at = boottime() + self._heartbeat
                self._retry()
            count = await self._exchange(is_poll)
            if count > 1:
                await asyncio.sleep(_GATHER_SECONDS)
            if count < _BATCH:
                await until_set(self._wake, poll_at - boottime())

    def _retry(self) -> None:
        for uid in _first(self._retries, _RETRIED):
            found = self._dirty[uid] = self._retries.pop(uid)
            if uid not in self._attempts:
                # It may be another object, which this one refers to, that has been fixed.
                found.documents = None

    async def _exchange(self, is_poll: bool) -> int:
        """Make one call, if there is anything to say or ask. Return how many changes it had."""
        submitted: dict[str, tuple[LabelledObject, Request]] = {}
        # The oldest go first, so that a worker which was away keeps the order in which they were created.
        for found in sorted(self._dirty.values(), key=_age):
            if len(submitted) < _BATCH and self._watches.has_read(found.namespace, found.kind.key):
                del self._dirty[found.uid]
                if (request := self._examine(found)) is not None:
                    submitted[found.action] = found, request
        body = Admissions(
            submit=[_submission(*each) for each in submitted.values()],
            withdraw=self._to_withdraw(),
            check=self._to_check(submitted) if is_poll else [],
            explain=self._to_explain(submitted) if is_poll else [],
            unfinished=False,
        )
        if not (body["submit"] or body["withdraw"] or body["check"] or body["explain"]):
            return 0
        for id, (found, _) in submitted.items():
            # Even a call that fails may have been committed.
            self._actions[id] = found.uid
            self._explain_at.setdefault(id, boottime() + _EXPLAIN_AFTER * self._heartbeat)
            self._sent.pop(found.uid, None)
        if (answer := await self._send(body)) is None:
            for found, _ in submitted.values():
                self.look_at(found)
            self._wake.set()
            return 0
        for id in body["withdraw"]:
            self._forget(id)
        for id, standing in answer["actions"].items():
            about = self._watches.objects.get(self._actions.get(id) or "")
            if about is not None and about.action == id:
                self._take(about, standing, submitted[id][1] if id in submitted else None)
        return max(len(submitted), len(body["withdraw"]))

    def _examine(self, found: LabelledObject) -> Request | None:
        """Do what an object's state calls for. Return its request if the service must be told of that."""
        uid, action = found.uid, found.action
        # Without its gate and never released, a Pod has skipped the queue, and is counted as others' use.
        has_skipped = (
            found.is_pod and not found.is_suspended and not names.annotation(found.obj, names.RELEASED)
        )
        is_over = found.is_deleted or found.outcome is not None or (has_skipped and uid not in self._attempts)
        before = self._action_of.pop(uid, None)
        if before is not None and (is_over or before != action):
            self._orphans[before] = None
            self._sent.pop(uid, None)
        if is_over:
            self._retries.pop(uid, None)
            if found.is_gone:
                self._events.forget(uid)
            self._settle(uid)
            return None
        self._action_of[uid] = action
        self._orphans.pop(action, None)
        if action in self._actions:
            self._actions[action] = uid
        if uid in self._busy:
            return None
        if not (found.is_suspended or found.is_pod or uid in self._attempts):
            why = "it was running without having been admitted, and is suspended until it is"
            self._events.record(found, "Stopped", why, is_warning=True)
            self._work_on(found, found.suspend)
        elif inactive := names.annotation(found.obj, names.INACTIVE):
            fix = f"To queue it again, remove the annotation {names.INACTIVE}."
            self._events.record(found, "Inactive", f"{inactive.rstrip('.')}. {fix}", is_warning=True)
            self._part(found)
        elif found.lacks_documents:
            self._work_on(found, found.read_documents)
        else:
            try:
                if (request := found.request()) != self._sent.get(uid):
                    return request
                self._settle(uid)
            except InvalidInput as error:
                self._refuse(found, str(error))
                self._part(found)
        return None

    def _take(self, found: LabelledObject, standing: Standing, request: Request | None) -> None:
        """Act on how an object's action stands. `request` is what this call submitted for it."""
        state, refusal, action = standing.get("state"), standing.get("refusal"), found.action
        if state is None:
            self._forget(action)
            self._sent.pop(found.uid, None)
            self._settle(found.uid)
            self._refuse(found, refusal) if refusal else self.look_at(found)
        elif state in _UNFINISHED and refusal:
            # The next round's submit is refused too, and gives the Event, unless a new action will do.
            self._part(found)
        elif state in _UNFINISHED:
            if request is not None:
                self._sent[found.uid] = request
                if found.uid in self._waiters:
                    self.look_at(found)
            if "message" in standing and found.uid not in self._attempts and standing["reason"] != "new":
                words = f"{standing['reason']}: {standing['message']} (action {action})"
                self._events.record(found, "Waiting", words, topic=standing["reason"])
        elif found.uid in self._attempts or found.is_deleted or found.outcome is not None:
            # The object is looked at again when its attempt has ended.
            self._settle(found.uid)
        elif found.uid not in self._busy:
            why = _why_inactive(action, state, standing.get("reason"))
            self._sent.pop(found.uid, None)
            self._work_on(found, lambda: self._begin_round(found, action, why))

    def _refuse(self, found: LabelledObject, why: str) -> None:
        self._events.record(found, "Refused", why, is_warning=True)
        self._retries[found.uid] = found

    def _part(self, found: LabelledObject) -> None:
        """End an object's action, if it has one. The new round comes first, so that it outlasts a crash."""
        action = found.action
        self._sent.pop(found.uid, None)
        if action in self._actions:
            self._work_on(found, lambda: self._begin_round(found, action))
        else:
            self._settle(found.uid)

    async def _begin_round(self, found: LabelledObject, action: str, inactive: str | None = None) -> None:
        if found.action == action:
            await found.begin_round(inactive)

    def _work_on(self, found: LabelledObject, step: Callable[[], Awaitable[None]]) -> None:
        """Call the API server in a task, so that a slow webhook in one namespace holds up no other."""

        async def work() -> None:
            before = found.obj
            try:
                await step()
                is_done = True
            except (InvalidInput, KubeApiError) as error:
                is_done = False
                if not isinstance(error, KubeApiError) or error.code != 409:
                    self._events.record(found, "Refused", str(error), is_warning=True)
                if isinstance(error, InvalidInput):
                    self._settle(found.uid)
            finally:
                self._busy.discard(found.uid)
            if is_done or found.obj is not before:
                self.look_at(found)
            else:
                self._retries[found.uid] = found

        if found.uid in self._busy:
            self._retries[found.uid] = found
        else:
            self._busy.add(found.uid)
            self._spawn(work())

    def _settle(self, uid: str) -> None:
        if (waiter := self._waiters.pop(uid, None)) is not None:
            waiter.set()

    def _forget(self, action: str) -> None:
        for kept in (self._actions, self._orphans, self._explain_at):
            kept.pop(action, None)

    def _to_withdraw(self) -> list[str]:
        """An action with an attempt is left to that, which reports how its object ended."""
        # An action that an earlier session submitted may belong to an object that is yet to be examined.
        unexamined = {found.action for found in self._dirty.values()}
        due = []
        for id in list(self._orphans):
            if id not in self._actions or id in self._assigned:
                del self._orphans[id]
            elif id not in unexamined and self._watches.has_read_all(id.partition(".")[0]):
                due.append(id)
        return due[:_BATCH]

    def _waiting(self, besides: Container[str]) -> Iterable[str]:
        return (
            id for id, uid in self._actions.items() if uid and id not in self._assigned and id not in besides
        )

    def _to_check(self, besides: Container[str]) -> list[str]:
        """Return the waiting actions in turn. It is by this that a `vecsched cancel` is found."""
        due = _first(self._waiting(besides), _CHECKED)
        for id in due:
            self._actions[id] = self._actions.pop(id)
        return due

    def _to_explain(self, besides: Container[str]) -> list[str]:
        now = boottime()
        due = sorted((self._explain_at.get(id, 0), id) for id in self._waiting(besides))
        chosen = [id for at, id in due[:_EXPLAINED] if at <= now]
        for id in chosen:
            self._explain_at[id] = now + _EXPLAIN_AGAIN_AFTER * self._heartbeat
        return chosen


def _first(items: Iterable[T], count: int) -> list[T]:
    return list(itertools.islice(items, count))


def _age(found: LabelledObject) -> str:
    created: str = found.obj["metadata"]["creationTimestamp"]
    return created


def _why_inactive(action: str, state: str, reason: str | None) -> str | None:
    """Say why an unfinished object is not queued again now that its action has ended, or None if it is."""
    if state == "cancelled":
        return f"action {action} was cancelled"
    if state == "timed_out":
        return f"action {action} reached its {names.MAX_RUNTIME}"
    return f"action {action} could never start in its queue" if reason == "infeasible" else None


def _submission(found: LabelledObject, request: Request) -> Submission:
    return Submission(
        object=found.reference,
        queue=request.queue,
        demand=to_plain(request.demand),
        priority=request.priority,
        preemptible=request.preemptible,
        max_runtime=request.max_runtime,
        expected_runtime=request.expected_runtime,
    )
