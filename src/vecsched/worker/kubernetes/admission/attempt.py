"""One attempt of an admitted object: release it, follow it, suspend it, and wait until its pods are gone.

The attempt keeps nothing that a new worker cannot read again. The write that releases an object also puts
the attempt's name on it. So an object that is suspended and has that name was released already, and is never
released again for the same attempt.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Final, NamedTuple

from vecsched._boottime import boottime
from vecsched.config import from_plain
from vecsched.model import Demand, InvalidInput
from vecsched.model.taints import with_implied
from vecsched.worker.admission_protocol import AssignedObject
from vecsched.worker.kubernetes import pod_status
from vecsched.worker.kubernetes.admission import names, patches, reading
from vecsched.worker.kubernetes.admission.events import EventRecorder
from vecsched.worker.kubernetes.admission.kinds import JOB, POD, at
from vecsched.worker.kubernetes.admission.objects import LabelledObject, Settings
from vecsched.worker.kubernetes.admission.pods import RankedPods
from vecsched.worker.kubernetes.admission.reading import Request
from vecsched.worker.kubernetes.admission.watches import Watches
from vecsched.worker.kubernetes.api import PODS, KubeApiError, Object
from vecsched.worker.kubernetes.node_cache import NodeCache, has_ended
from vecsched.worker.outbox import Outbox
from vecsched.worker.protocol import ClusterAssignment
from vecsched.worker.tasks import until_set

_LONGEST_PAUSE: Final = 5
_IDLE_SECONDS: Final = 3600
_REFUSALS: Final = (400, 403, 413, 422)
_STOP_CAUSES: Final = {
    "preemption": "its resources are needed for other work",
    "cancel": "its action was cancelled",
    "max_runtime": f"it reached its {names.MAX_RUNTIME}",
}


class Verdict(NamedTuple):
    """`lost` returns the action to its queue, and `stopped` cancels it unless the service stopped it."""

    outcome: str
    reason: str | None


class Context(NamedTuple):
    """`submitted` waits until the service has been told what an object now asks for."""

    settings: Settings
    watches: Watches
    node_cache: NodeCache
    outbox: Outbox
    events: EventRecorder
    submitted: Callable[[LabelledObject], Awaitable[None]]
    is_cleanup: Callable[[Object], bool]
    report_changed: Callable[[], None]
    start_timeout: float
    heartbeat: float


class AdmittedAttempt:
    """`left` has the nodes that were chosen for pods which ran elsewhere."""

    def __init__(self, context: Context, assignment: ClusterAssignment) -> None:
        self._context, self._assignment, self._key = context, assignment, assignment["key"]
        self.admitted: AssignedObject = assignment["admitted"]
        self.uid, self._namespace = self.admitted["object"]["uid"], self.admitted["object"]["namespace"]
        self.pods = RankedPods(assignment, is_pod=self.admitted["object"]["kind"] == POD)
        self.left: set[str] = set()
        self._name = f"{assignment['action']} attempt {assignment['attempt']} {assignment['stamp']}"
        self._charged = from_plain(Demand, self.admitted["demand"])
        self._pod_sets = [each["name"] for each in assignment["pod_sets"]]
        self._changed = asyncio.Event()
        self._stop_cause: str | None = None
        self._has_started: bool = assignment["started"]
        self._has_released = False
        self._checked: Request | None = None  # the last request that was found to be within the charge
        self._unscheduled_since: float | None = None if self._has_started else boottime()
        self._grow_at = 0.0
        self._ungated: set[str] = set()  # the watch may not show that yet
        self._note: str | None = "" if assignment["adopted"] else None
        self._is_following = False

    @property
    def turn(self) -> tuple[bool, int, int]:
        """Orders the attempts of one object, of which only one runs at a time."""
        return not self._is_following, self.admitted["object"]["round"], self._assignment["attempt"]

    @property
    def pod_count(self) -> int:
        return sum(map(len, self.pods.ranks))

    @property
    def is_stopped(self) -> bool:
        return self._stop_cause is not None

    def stop(self, cause: str) -> None:
        self._stop_cause = cause
        self._changed.set()

    def put_pod(self, pod: Object) -> bool:
        """Take note of a pod, and tell whether it is where the engine has charged it."""
        if not self._is_following or pod["metadata"]["namespace"] != self._namespace:
            return False
        self.pods.put(pod)
        self._changed.set()
        return self._is_charged(pod)

    def drop_pod(self, uid: str) -> None:
        self.pods.drop(uid)
        self._ungated.discard(uid)
        self._changed.set()

    def _is_charged(self, pod: Object) -> bool:
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        if uid not in self.pods.rank_of or not node:
            return False
        if (chosen := self.pods.node_of(uid)) is not None:
            if chosen != node and chosen not in self.left:
                self.left.add(chosen)
                self._context.report_changed()
            return bool(chosen == node)
        # Kubernetes picked the node, and until it hears which, the engine only assumes one.
        self._context.outbox.bound(self._key, self.pods.rank_of[uid], node)
        return True

    async def run(self) -> None:
        """The caller waits until the watches have been read."""
        context, found = self._context, self._context.watches.objects.get(self.uid)
        if found is not None:
            self._changed = found.changed
        self._is_following = True
        # Those that were given ranks before come first, so that they get the same again.
        for pod in sorted(context.watches.pods.get(self.uid, {}).values(), key=names.is_gated):
            context.node_cache.put_pod(pod, is_charged=self.put_pod(pod))
        if found is None:
            is_admitted = self._namespace in context.watches.namespaces
            why = "its object has gone" if is_admitted else "the worker no longer admits its namespace"
            verdict = Verdict("stopped", why)
        else:
            verdict = await self._follow(found)
            if verdict.outcome in ("lost", "stopped") and not found.is_deleted and verdict.reason:
                context.events.record(found, "Stopped", verdict.reason, is_warning=self._stop_cause is None)
        await self._wind_down(found, verdict)
        if found is not None:
            verdict = Verdict(*found.outcome) if found.outcome else verdict
            if verdict.outcome == "lost":
                await context.submitted(found)
        context.outbox.ended(self._key, verdict.outcome, None, verdict.reason)
        await context.outbox.committed(self._key)

    async def _follow(self, found: LabelledObject) -> Verdict:
        pause = 0.1
        while True:
            self._changed.clear()
            try:
                if verdict := await self._step(found):
                    return verdict
                pause, wait = 0.1, self._seconds_to_wait()
            except InvalidInput as error:
                return Verdict("lost", f"it cannot be counted: {error}")
            except KubeApiError as error:
                if error.code != 409:
                    self._report_note(f"the {found.kind.name} cannot be released: {error}")
                    self._changed.clear()
                if error.code in _REFUSALS and not self._has_released:
                    return Verdict("stopped", f"it cannot be released: {error}")
                if error.code and self._is_overdue():
                    return Verdict("lost", f"it was not released in time, and is queued again: {error}")
                pause = min(2 * pause, _LONGEST_PAUSE)
                wait = max(pause, error.retry_after)
            await until_set(self._changed, wait)

    def _is_overdue(self) -> bool:
        since = self._unscheduled_since
        return since is not None and boottime() > since + self._context.start_timeout

    def _seconds_to_wait(self) -> float:
        waits: list[float] = [_IDLE_SECONDS]
        if self._unscheduled_since is not None:
            waits.append(self._unscheduled_since + self._context.start_timeout - boottime())
        if self._grow_at:
            waits.append(self._grow_at - boottime())
        return max(min(waits), 0.05)

    async def _step(self, found: LabelledObject) -> Verdict | None:
        self._has_released = self._has_released or names.annotation(found.obj, names.RELEASED) == self._name
        if found.outcome is not None:
            return Verdict(*found.outcome)
        if found.is_deleted:
            return Verdict("stopped", f"the {found.kind.name} was deleted")
        if self._stop_cause is not None:
            return Verdict("stopped", _STOP_CAUSES.get(self._stop_cause, self._stop_cause))
        if found.action != self._assignment["action"] or names.annotation(found.obj, names.INACTIVE):
            return Verdict("stopped", "it was taken out of its queue")
        if found.lacks_documents or not (self._has_released or self._has_started):
            before = found.obj
            await found.read_documents()
            if found.obj is not before:
                return None
        if not (self._has_released or self._has_started):
            return await self._release(found)
        if found.is_suspended:
            return Verdict("lost", "it was suspended by someone else, and is queued again")
        if verdict := self._check_edits(found):
            return verdict
        await self._resize(found)
        await self._ungate()
        return self._check_pods(found)

    async def _release(self, found: LabelledObject) -> Verdict | None:
        """Release the object if it is as it was charged. Nothing may wait between that test and the write."""
        request, is_running_pod = found.request(), found.is_pod and not found.is_suspended
        if is_running_pod:
            # Its earlier action was lost, and it cannot be gated again.
            await found.patch(patches.annotate({names.RELEASED: self._name}))
        elif (request.queue, request.demand) != (self.admitted["queue"], self._charged):
            return Verdict("lost", "it was edited as it was placed, and is queued again")
        elif not found.is_suspended:
            await found.suspend()
        elif found.is_pod:
            await found.patch(self._ungating(found.obj, {names.RELEASED: self._name}))
            self._ungated.add(self.uid)
        else:
            # A gate costs a write for each pod, so a Job with nothing to steer goes without.
            is_steered = self.pods.nodes or any(each["model"] for each in self._assignment["pod_sets"])
            tolerated = None if is_steered or found.kind.key != JOB else self._context.settings.tolerated
            spec = patches.marked_spec(
                found.kind, found.obj, found.documents or [], self._pod_sets, tolerated
            )
            if spec and found.kind.key == JOB and at(found.obj, "status", "startTime"):
                # Until this is cleared, Kubernetes 1.34 refuses any change to the template.
                await found.patch({"status": {"startTime": None}}, subresource="/status")
            else:
                await found.patch(patches.release(found.kind, spec, self._name))
        self._has_released = names.annotation(found.obj, names.RELEASED) == self._name
        if self._has_released and self._context.events.has_recorded(self.uid):
            self._context.events.record(found, "Admitted", f"admitted by queue {request.queue}")
        return None

    def _check_edits(self, found: LabelledObject) -> Verdict | None:
        if (request := found.request()) is self._checked:
            return None
        if request.queue != self.admitted["queue"]:
            return Verdict("lost", "its queue was changed, and it is queued again")
        if reading.has_larger_pods(request.demand, self._charged):
            return Verdict("lost", "its pods now need more than they were charged, and it is queued again")
        if not patches.is_marked(found.kind, found.obj, found.documents or [], self._pod_sets):
            return Verdict("lost", "the labels of its pod templates were removed, and it is queued again")
        self._checked = request
        return None

    def _give_ranks(self) -> None:
        for pod in self.pods.give_ranks():
            self._context.node_cache.put_pod(pod, is_charged=self._is_charged(pod))

    async def _resize(self, found: LabelledObject) -> None:
        """Be charged for the pods that the object has, or may still create by its spec."""
        self._give_ranks()
        pods = self.pods
        # A pod that is being deleted keeps its rank until it has gone, and its replacement waits for that.
        staying = Counter(
            pod_set
            for uid, pod_set in pods.set_of.items()
            if "deletionTimestamp" not in pods.live[uid]["metadata"]
        )
        charged = [len(each) for each in pods.ranks]
        wanted = [
            max(
                found.kind.pods_needed(found.obj, each.name, each.count),
                staying[index],
                charged[index] - len(pods.free(index)),
            )
            for index, each in enumerate(found.request().demand.pod_sets)
        ]
        is_due = boottime() >= self._grow_at
        if not is_due:
            wanted = list(map(min, wanted, charged))
        elif wanted == charged:
            self._grow_at = 0
        if wanted == charged or not any(wanted):
            return
        if not await self._ask_for(wanted) and is_due:
            # There may be room for some of the pods.
            for index, count in enumerate(wanted):
                while len(pods.ranks[index]) < count:
                    if not await self._ask_for([len(r) + (i == index) for i, r in enumerate(pods.ranks)]):
                        break
            self._grow_at = boottime() + self._context.heartbeat
        self._give_ranks()

    async def _ask_for(self, counts: list[int]) -> bool:
        pods, finished = self.pods, []
        for index, count in enumerate(counts):
            finished += pods.free(index)[: max(len(pods.ranks[index]) - count, 0)]
        if (answer := await self._context.outbox.resize(self._key, counts, finished)) is None:
            return False
        pods.resize(answer["ranks"], answer["nodes"])
        self._context.report_changed()
        return answer["granted"]

    def _ungating(self, pod: Object, annotations: dict[str, str]) -> Object:
        uid, nodes = pod["metadata"]["uid"], self._context.node_cache.nodes
        node = self.pods.node_of(uid)
        # A declared node that does not exist yet is an autoscaler's to make.
        usable = node if node in nodes and nodes[node].fault is None else None
        pod_set = self._assignment["pod_sets"][self.pods.set_of[uid]]
        annotations = {**annotations, names.RANK: str(self.pods.rank_of[uid])}
        gpus = self._charged.pod_sets[self.pods.set_of[uid]].resources.gpus
        tolerated = list(dict.fromkeys(with_implied(tuple(self._context.settings.tolerated), gpus)))
        return patches.ungate(pod, annotations, usable, pod_set["model_selectors"], tolerated)

    async def _ungate(self) -> None:
        """Remove the gate of each pod that has a rank, and is no larger than its pod set says."""

        async def ungate(uid: str, pod: Object, patch: Object) -> None:
            name = pod["metadata"]["name"]
            await self._context.settings.api.patch(PODS, name, patch, namespace=self._namespace, uid=uid)
            self._ungated.add(uid)

        due = [
            ungate(uid, pod, self._ungating(pod, {}))
            for uid, pod in self.pods.live.items()
            if uid in self.pods.rank_of and uid not in self._ungated and names.is_gated(pod)
            if uid != self.uid and not self._is_oversized(uid)
        ]
        for outcome in await asyncio.gather(*due, return_exceptions=True) if due else ():
            if outcome is not None:
                raise outcome

    def _is_oversized(self, uid: str) -> bool:
        # Only accelerators are compared, since a webhook or a LimitRange may rightly add CPU and memory.
        charged = self._charged.pod_sets[self.pods.set_of[uid]].resources.gpus or 0
        return (reading.gpus_of(self.pods.live[uid]) or 0) > charged

    def _check_pods(self, found: LabelledObject) -> Verdict | None:
        """Report how far the pods have come. End the attempt if too many run, or if they find no nodes."""
        pods = self.pods
        staying = {uid: pod for uid, pod in pods.live.items() if "deletionTimestamp" not in pod["metadata"]}
        running = Counter(
            pods.set_of[uid] for uid, pod in staying.items() if uid in pods.set_of and not names.is_gated(pod)
        )
        if any(count > len(pods.ranks[index]) for index, count in running.items()):
            if not self._grow_at:
                # These came while the step waited, so room has not been asked for yet.
                self._changed.set()
                return None
            return Verdict("lost", "it has more pods than its queue has room for, and is queued again")
        ranked = [pod for uid, pod in staying.items() if uid in pods.rank_of]
        if not self._has_started and ranked and all(map(pod_status.is_up, ranked)):
            self._has_started = True
            self._context.outbox.started(self._key)
        note = next(filter(None, map(pod_status.waiting_reason, ranked)), None)
        if gated := sum(uid in staying for uid in pods.unranked()) if self._grow_at else 0:
            note = f"{gated:,} more of its pods wait for room in its queue"
            self._context.events.record(found, "Waiting", note, topic="growth")
        self._report_note(note)
        is_waiting = any(not pod["spec"].get("nodeName") for pod in ranked) or not (
            ranked or self._has_started
        )
        # To take a Pod's room back would be to destroy it, so a Pod waits without a limit.
        if not is_waiting or found.is_pod:
            self._unscheduled_since = None
        elif self._unscheduled_since is None:
            self._unscheduled_since = boottime()
        elif self._is_overdue():
            why = f": {note}" if note else ""
            return Verdict("lost", f"its pods were not scheduled in time, and it is queued again{why}")
        return None

    async def _wind_down(self, found: LabelledObject | None, verdict: Verdict) -> None:
        """Suspend the object unless it has finished, and wait until none of its pods is left."""
        began, has_evicted = boottime(), False
        while True:
            self._changed.clear()
            try:
                is_over = found is None or found.is_deleted or found.outcome is not None
                if found is not None and not (is_over or found.is_suspended or has_evicted):
                    await found.suspend()
                    has_evicted = found.is_pod
                if (delay := await self._delay(found, is_over)) is None:
                    return
            except KubeApiError as error:
                delay = f"it cannot be stopped: {error}"
                if error.code != 409:
                    self._changed.clear()
            if boottime() > began + self._context.heartbeat:
                self._report_note(f"{verdict.reason or verdict.outcome}; {delay}")
            await until_set(self._changed, self._context.heartbeat)

    async def _delay(self, found: LabelledObject | None, is_over: bool) -> str | None:
        """Say what keeps the attempt's room in use, or return None if nothing does."""
        for uid, pod in self.pods.live.items():
            if uid in self._ungated or not names.is_gated(pod):
                return f"waiting for pod {pod['metadata']['name']} to end"
        if self.admitted["object"]["kind"] == POD or self._namespace not in self._context.watches.namespaces:
            return None
        with suppress(InvalidInput):
            if found is not None and not is_over and found.kind.is_active(found.obj):
                return f"waiting for the {found.kind.name} to be suspended"
        # A Job is given its outcome only once its pods have ended. Otherwise the watch of pods may lag.
        if found is not None and found.kind.key == JOB and found.outcome is not None:
            return None
        for pod in await self._context.settings.api.pods(
            {names.MEMBER_OF: self.uid}, namespace=self._namespace
        ):
            if not (has_ended(pod) or names.is_gated(pod) or self._context.is_cleanup(pod)):
                return f"waiting for pod {pod['metadata']['name']} to end"
        return None

    def _report_note(self, note: str | None) -> None:
        if note != self._note:
            self._note = note
            self._context.outbox.note(self._key, note)
