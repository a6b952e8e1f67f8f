"""The Kubernetes executor of a worker that also admits objects in place."""

import asyncio
import re
from collections.abc import Iterator
from typing import Final

from vecsched.model import InvalidInput, VecschedError
from vecsched.model.errors import quote
from vecsched.worker.executor import Options
from vecsched.worker.kinds import ADMITTED
from vecsched.worker.kubernetes.admission import names
from vecsched.worker.kubernetes.admission.attempt import AdmittedAttempt, Context
from vecsched.worker.kubernetes.admission.events import EventRecorder
from vecsched.worker.kubernetes.admission.intake import Intake, Send
from vecsched.worker.kubernetes.admission.kinds import JOB, admitted_kinds
from vecsched.worker.kubernetes.admission.objects import LabelledObject, Settings
from vecsched.worker.kubernetes.admission.watches import Watches
from vecsched.worker.kubernetes.api import EVERYWHERE, PODS, KubeApiError, Object
from vecsched.worker.kubernetes.executor import KubernetesExecutor
from vecsched.worker.outbox import Outbox
from vecsched.worker.protocol import ClusterAssignment

_NAMESPACE: Final = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_LABEL_KEY: Final = r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


class AdmittingExecutor(KubernetesExecutor):
    """It shares the node cache and the watch of pods with the work that was submitted to the service."""

    def __init__(self, options: Options, events: Outbox) -> None:
        _check(options)
        self._session: _Session | None = None
        super().__init__(options, events)
        self.kinds.append(ADMITTED)
        self._admit_from, self._admitted_kinds = options.admit_namespaces, admitted_kinds(self._kinds)
        self._settings = Settings(self._api, options.queue_label or names.QUEUE, self._context.tolerated)

    async def open(self) -> None:
        await super().open()
        jobs = self._admitted_kinds[JOB].resource
        needed = [(PODS, "all pods", EVERYWHERE), *((jobs, f"the Jobs of {n}", n) for n in self._admit_from)]
        for kind, what, namespace in needed:
            try:
                await self._api.items(kind, {names.MEMBER_OF: "none"}, namespace=namespace)
            except KubeApiError as error:
                hint = "Bind the role in deploy/admission.yaml there" if error.code == 403 else "Try again"
                raise VecschedError(
                    f"{self._api.server}: --admit-namespace needs to read {what} ({error}). {hint}."
                ) from None

    def begin_admission(self, send: Send, heartbeat: float) -> None:
        """Start the watches of labelled objects. It follows `begin`."""
        watches = Watches(
            self._settings,
            self._admitted_kinds,
            self._admit_from,
            self._labelled_object_changed,
            self._lists_read,
        )
        session = self._session = _Session()
        events = EventRecorder(self._api)
        session.intake = Intake(
            watches, events, send, self._spawn, session.by_uid, session.actions, heartbeat
        )
        session.context = Context(
            self._settings,
            watches,
            self._node_cache,
            self._events,
            events,
            session.intake.submitted,
            self._is_cleanup,
            self._mark_changed,
            self._context.start_timeout,
            heartbeat,
        )
        for task in (*watches.tasks(), events.run()):
            self._spawn(task)

    def mark_synced(self) -> None:
        if not self._is_synced and self._session is not None:
            self._spawn(self._session.intake.run())
        super().mark_synced()

    def start(self, assignment: ClusterAssignment) -> None:
        if "admitted" not in assignment or (session := self._session) is None:
            super().start(assignment)
            return
        attempt = session.by_key[assignment["key"]] = AdmittedAttempt(session.context, assignment)
        session.by_uid.setdefault(attempt.uid, []).append(attempt)
        session.by_uid[attempt.uid].sort(key=lambda each: each.turn)
        session.actions.setdefault(assignment["action"], set()).add(assignment["key"])
        if assignment["pod_count"] > 1:
            self._mark_changed()
        self._spawn(self._run(session, attempt, assignment["key"], assignment["action"]))

    async def _run(self, session: "_Session", attempt: AdmittedAttempt, key: str, action: str) -> None:
        named, watches = attempt.admitted["object"], session.context.watches
        where = named["namespace"], named["kind"]
        # An object's next action may be placed while the pods of its last are still ending. An object that
        # the worker may not read keeps its room, in case the right comes back, until its action is stopped.
        while session.by_uid[attempt.uid][0] is not attempt or not (
            watches.has_read(*where) or (attempt.is_stopped and watches.is_forbidden(*where))
        ):
            await session.progress.wait()
        await attempt.run()
        del session.by_key[key]
        session.by_uid[attempt.uid].remove(attempt)
        session.actions[action].remove(key)
        if session.by_uid[attempt.uid]:
            session.note_progress()
        else:
            del session.by_uid[attempt.uid]
        if not session.actions[action]:
            del session.actions[action]
        if attempt.left or attempt.pod_count > 1:
            self._mark_changed()
        session.intake.attempt_ended(action, attempt.uid)

    def stop(self, key: str, grace: float) -> None:
        """An admitted object's pods have the grace period that their owner gave them."""
        self.stop_admitted(key, "its attempt has ended")
        super().stop(key, grace)

    def stop_admitted(self, key: str, cause: str) -> None:
        if self._session is not None and key in self._session.by_key:
            self._session.by_key[key].stop(cause)
            self._session.note_progress()

    async def detach(self) -> None:
        self._session = None
        await super().detach()

    def _admitted(self) -> list[AdmittedAttempt]:
        return [] if self._session is None else list(self._session.by_key.values())

    def _attempt_sizes(self) -> Iterator[tuple[int, set[str]]]:
        yield from super()._attempt_sizes()
        yield from ((each.pod_count, each.left) for each in self._admitted())

    def _labelled_object_changed(self, found: LabelledObject) -> None:
        if self._session is not None:
            self._session.intake.look_at(found)

    def _lists_read(self) -> None:
        if self._session is not None:
            self._session.note_progress()
            self._session.intake.wake()

    def _mark_changed(self) -> None:
        was_down = self._api.is_down
        super()._mark_changed()
        if self._session is not None:
            watches = self._session.context.watches
            if self._pods is not None and self._pods.error is None:
                watches.mark_pods_read()
            if was_down != self._api.is_down:
                watches.restart(was_down)

    def _pod_changed(self, pod: Object) -> None:
        session, uid = self._session, pod["metadata"]["uid"]
        if session is not None and names.label(pod, names.MEMBER_OF) and self._is_cleanup(pod):
            # It has the marks of the template that it was made from, and may outlive the attempt.
            is_due = pod["metadata"]["namespace"] in self._admit_from and uid not in self._releasing
            if is_due and names.is_gated(pod, (names.PLACEMENT_GATE,)):
                self._releasing.add(uid)
                self._spawn(self._release_cleanup(pod))
            self._node_cache.put_pod(pod)
            return
        if session is None or (owner := session.context.watches.put_pod(pod)) is None:
            super()._pod_changed(pod)
            return
        attempts = session.by_uid.get(owner)
        self._node_cache.put_pod(pod, is_charged=attempts is not None and attempts[0].put_pod(pod))

    def _is_cleanup(self, pod: Object) -> bool:
        return any(kind.ask("is_cleanup", pod) for kind in self._kinds.usable.values())

    def _gone(self, uid: str) -> None:
        super()._gone(uid)
        if (session := self._session) is not None and (owner := session.context.watches.drop_pod(uid)):
            for attempt in session.by_uid.get(owner, ()):
                attempt.drop_pod(uid)


class _Session:
    """All that admission knows in one session with the service."""

    intake: Intake
    context: Context

    def __init__(self) -> None:
        self.by_key: dict[str, AdmittedAttempt] = {}
        self.by_uid: dict[str, list[AdmittedAttempt]] = {}  # the first of each has its turn
        self.actions: dict[str, set[str]] = {}  # the keys of each action's attempts
        self.progress = asyncio.Event()

    def note_progress(self) -> None:
        """Wake the attempts that wait for their turn, or for a list to be read."""
        self.progress.set()
        self.progress = asyncio.Event()


def _check(options: Options) -> None:
    for namespace in options.admit_namespaces:
        if not re.fullmatch(_NAMESPACE, namespace):
            raise InvalidInput(
                f"--admit-namespace {quote(namespace)} is not a name. Use a-z, 0-9 and hyphens."
            )
    if options.queue_label is not None and not re.fullmatch(_LABEL_KEY, options.queue_label, re.ASCII):
        raise InvalidInput(
            f"--queue-label {quote(options.queue_label)} is not a label's key. "
            "Write one such as kueue.x-k8s.io/queue-name."
        )
