"""The life of one attempt: create, follow, decide, delete, report.

The worker may die between any two steps, and the next begins again from the first. So the object's name is
fixed, which makes creating it twice harmless, and the verdict is committed before the object is deleted,
which keeps a finished attempt from being taken for one that was never created.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.demand._tolerations import read_tolerations
from vecsched.model import InvalidInput
from vecsched.model.quantities import rough_duration
from vecsched.model.taints import untolerated
from vecsched.worker.kubernetes import commands, manifests, pod_status
from vecsched.worker.kubernetes.api import PODS, Api, KubeApiError, Object, Resource
from vecsched.worker.kubernetes.attempt_objects import AttemptObjects
from vecsched.worker.kubernetes.companions import Companions, NameInUse
from vecsched.worker.kubernetes.kinds import Kind, Kinds
from vecsched.worker.kubernetes.logs import MAX_PODS_LOGGED, LogPosition, LogReader
from vecsched.worker.kubernetes.node_cache import NOT_READY, NodeCache, has_ended
from vecsched.worker.kubernetes.pod_status import Diagnosis, Precedence
from vecsched.worker.kubernetes.pod_tracker import PodTracker
from vecsched.worker.kubernetes.resizer import Resizer
from vecsched.worker.outbox import Outbox
from vecsched.worker.protocol import ClusterAssignment
from vecsched.worker.tasks import cancel, until_set

# For the cause of a gang's failure to show, and for an operator to record its own view.
_SETTLE_SECONDS: Final = 2
_LONGEST_PAUSE: Final = 5
_SUCCEEDED: Final = Diagnosis(Precedence.UNSEEN, "succeeded", 0, None)
_STOPPED: Final = Diagnosis(Precedence.UNSEEN, "stopped", None, None)


class AttemptContext(NamedTuple):
    """What all attempts share."""

    api: Api
    node_cache: NodeCache
    kinds: Kinds
    reader: LogReader
    events: Outbox
    tolerated: list[str]
    queue_label: str | None
    start_timeout: float
    companions: Companions
    # Keeps the worker's objects of a kind in a namespace in view.
    watch: Callable[[str, Kind | None], None]
    on_resize: Callable[[], None]


class AttemptController:
    """The controllers of warm environments are subclasses."""

    is_resizable = True

    def __init__(
        self, context: AttemptContext, assignment: ClusterAssignment, objects: AttemptObjects
    ) -> None:
        self._api, self._node_cache, self._events = context.api, context.node_cache, context.events
        self._context, self._assignment, self._objects, self._key = (
            context,
            assignment,
            objects,
            assignment["key"],
        )
        self._grace: float | None = None  # set by a stop
        self._has_started: bool = assignment["started"]
        self._may_exist: bool = assignment["adopted"]
        self._is_created = self._is_in_doubt = False
        self._due = boottime() + context.start_timeout
        self._note: str | None = "" if assignment["adopted"] else None
        marks = (mark.partition(" ") for mark in assignment["marks"].values())
        self._logs = {name: LogPosition(time) for name, _, time in marks}
        self._unusable: Diagnosis | None = None
        self.kind: Kind | None = None
        model = next((each["model"] for each in assignment["pod_sets"]), None)
        is_command = assignment["workload"] is None
        device = self._node_cache.renamed_device(model, assignment["nodes"]) if model and is_command else None
        self._companions: list[Object] = []
        self._namespaces = manifests.namespaces_of(assignment, self._api.namespace)
        if not assignment["adopted"] or objects.is_empty() or objects.namespace not in self._namespaces:
            objects.move_to(self._namespaces[0])
        try:
            self.kind, self._manifest, self._companions = manifests.build(
                assignment,
                context.kinds,
                objects.owner,
                self._api.namespace,
                context.tolerated,
                device,
                context.queue_label,
            )
            objects.kind = self.kind
        except InvalidInput as error:
            self._unusable = Diagnosis(Precedence.UNUSABLE, "failed", None, str(error))
        has_policy = self.kind is not None and bool(self.kind.ask("has_failure_policy", self._manifest))
        self.tracker = PodTracker(assignment, self._is_expendable, has_failure_policy=has_policy)
        resize = partial(self._events.resize, self._key)
        self._resizer = Resizer(self.tracker, resize, self._pods_needed, context.start_timeout)
        objects.observer = self._observe
        for pod in list(objects.pods.values()):
            objects.put_pod(pod)

    def _observe(self, pod: Object, is_gone: bool) -> bool:
        """Take note of a pod, and tell whether it is where the engine has charged it."""
        is_charged = self.tracker.observe(pod, is_gone)
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        if is_charged and node and not (is_gone or has_ended(pod)) and not self.tracker.node_of(uid):
            # Kubernetes picked the node, and until it hears which, the engine only assumes one.
            self._events.bound(self._key, self.tracker.ranks[uid], node)
        return is_charged

    def _is_expendable(self, pod_set: str | None) -> bool:
        return self.kind is not None and bool(self.kind.ask("expendable", pod_set))

    def _pods_needed(self, pod_set: str | None) -> int | None:
        obj = self._objects.obj
        needed = None if self.kind is None or obj is None else self.kind.ask("pods_needed", obj, pod_set)
        return needed if isinstance(needed, int) else None

    def stop(self, grace: float) -> None:
        self._grace = grace if self._grace is None else min(grace, self._grace)
        self._objects.changed.set()

    async def reconcile(self) -> None:
        reading = asyncio.create_task(self._read_logs_meanwhile())
        try:
            while self._assignment["adopted"]:
                try:
                    await self._objects.find_in(self._namespaces)
                    break
                except KubeApiError as error:
                    self._report_note(f"{self._objects.name} cannot be read: {error}")
                await asyncio.sleep(1)
            self._context.watch(self._objects.namespace, self.kind)
            verdict = self._assignment["verdict"] or (self._unusable or await self._follow())[1:]
            self._events.ending(self._key, *verdict)
            await self._read_logs()
            await self._events.committed(self._key)
            await self._before_removal(verdict[0], verdict[2])
            is_plain = self.kind is not None and self.kind.name in ("Job", "Pod")
            is_complete = is_plain and verdict[0] == "succeeded" and self._is_created

            def explain(delay: str) -> None:
                self._report_note(f"{verdict[2] or verdict[0]}; {delay}")

            if self._may_exist:
                await self._objects.remove(self._grace_now, explain, is_complete=is_complete)
            # They hold no room, so they do not keep the work from another cluster while this one is down.
            if not self._api.is_down:
                await self._remove_companions()
        finally:
            await cancel(reading)
        self._events.ended(self._key, *verdict)
        await self._remove_companions()

    async def _before_removal(self, outcome: str, reason: str | None) -> None:
        """Do what must come between the commit of the verdict and the deletion of the object."""

    async def _remove_companions(self) -> None:
        if self._companions:
            objects, self._companions = self._objects, []
            # An earlier session may have created them in the other namespace, and died before the object.
            for namespace in self._namespaces if self._assignment["adopted"] else [objects.namespace]:
                await self._context.companions.remove(objects.owner, namespace, objects.name)

    def _grace_now(self) -> float:
        return self._assignment["grace"] if self._grace is None else self._grace

    async def _follow(self) -> Diagnosis:
        pause, objects = 0.1, self._objects
        while True:
            objects.changed.clear()
            if self._grace is not None:
                return self._success() if self._state()[0] == "succeeded" else _STOPPED
            try:
                if not self._is_created:
                    await self._create()
                if verdict := await self._step():
                    return verdict
                pause = 0.1
                wait = min([*self._deadlines(), self._resizer.due, boottime() + 3600]) - boottime()
            except NameInUse as error:
                if boottime() > self._due:
                    return Diagnosis(Precedence.UNSEEN, "lost", None, str(error))
                self._report_note(str(error))
                wait = 1
            except InvalidInput as error:
                return Diagnosis(Precedence.UNUSABLE, "failed", None, str(error))
            except KubeApiError as error:
                if not self._is_created and (verdict := self._refused(error)):
                    return verdict
                pause = min(2 * pause, _LONGEST_PAUSE)
                objects.changed.clear()
                wait = max(pause, error.retry_after)
            await until_set(objects.changed, max(wait, 0.05))

    async def _create(self) -> None:
        objects, kind = self._objects, self.kind
        assert kind is not None
        if self._is_in_doubt:
            await objects.reread()
        if objects.obj is None and not (self._has_started or objects.pods):
            await self._context.companions.create(objects.owner, self._manifest, self._companions)
            served = Resource(self._manifest["apiVersion"], kind.name, kind.adapter.plural)
            is_as_watched = self._manifest["apiVersion"] == kind.adapter.api_version
            try:
                created = await self._api.create(kind.resource if is_as_watched else served, self._manifest)
            except KubeApiError as error:
                if error.code == 409 or (error.was_sent and error.code // 100 != 4):
                    self._may_exist = self._is_in_doubt = True
                raise
            self._may_exist = True
            if objects.obj is None:
                objects.put_object(kind, created)
            if kind.name == "Pod" and not objects.pods:
                objects.put_pod(created)
        if objects.obj is not None and not self._has_started:
            for each in commands.dependents_of(objects.obj, self._assignment, self._node_cache.dra):
                try:
                    await self._api.create(*each, namespace=objects.namespace)
                except KubeApiError as error:
                    if error.code != 409:
                        raise
        self._is_created = True

    def _refused(self, error: KubeApiError) -> Diagnosis | None:
        """Class a failure to create. What may pass is tried again until the limit on the start."""
        assert self.kind is not None
        what = f"the {self.kind.name} cannot be created: {error}"
        if error.code == 404 and "namespace" not in str(error):
            what = f"this cluster does not serve {self._manifest['apiVersion']} {self.kind.name}"
            return Diagnosis(
                Precedence.UNUSABLE,
                "failed",
                None,
                f"{what}. Check apiVersion, and that its operator is installed.",
            )
        if error.code in (400, 413, 422) or (error.code == 403 and pod_status.is_final(str(error))):
            return Diagnosis(Precedence.UNUSABLE, "failed", None, what)
        if "cannot create resource" in str(error):
            what += f". Give the worker its role in namespace {self._objects.namespace}."
        # If nothing reached the cluster, another may have the work at once.
        is_untouched = not error.was_sent and not self._may_exist and self._api.is_down
        if is_untouched or (boottime() > self._due and error.code and not self._has_started):
            return Diagnosis(Precedence.UNSEEN, "lost", None, what)
        self._report_note(what)
        return None

    async def _step(self) -> Diagnosis | None:
        tracker = self.tracker
        tracker.rank_waiting_pods()
        if self._state()[0] == "succeeded":
            if tracker.starting or len(tracker.came_up) < self._assignment["pod_count"]:
                await self._objects.reread()  # for the logs of pods that the watch has yet to show
            self._report_progress()
            return self._success()
        for pod in list(self._objects.pods.values()):
            if await self._objects.is_stranded(pod):
                reason = f"node {pod['spec']['nodeName']} was deleted under pod {pod['metadata']['name']}"
                tracker.record_failure(pod, Diagnosis(Precedence.DISRUPTED, "lost", None, reason))
        self._report_progress()
        if self._verdict() is not None:
            assert self.kind is not None
            if self._assignment["pod_count"] > 1 or self.kind.name not in ("Job", "Pod"):
                await asyncio.sleep(_SETTLE_SECONDS)
            await self._objects.reread()
            return self._verdict()
        await self._release_gates()
        if self.is_resizable and await self._resizer.step(may_shrink=self._has_started):
            # The pods that have been charged no longer count as others' use of their nodes.
            for pod in list(self._objects.pods.values()):
                self._objects.put_pod(pod)
            self._context.on_resize()
        self._report_progress()
        return None

    async def _release_gates(self) -> None:
        tracker = self.tracker

        async def release(uid: str, pod: Object) -> None:
            patch = manifests.release(pod, tracker.ranks.get(uid), self._usable_node(uid, pod))
            await self._api.patch(PODS, pod["metadata"]["name"], patch, namespace=self._objects.namespace)
            tracker.gated.pop(uid, None)

        releases = [release(uid, pod) for uid, pod in tracker.gated.items() if uid not in tracker.unranked]
        for outcome in await asyncio.gather(*releases, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def _usable_node(self, uid: str, pod: Object) -> str | None:
        """Return the node that was chosen for a pod, unless the pod could not be scheduled there.

        A declared node is an autoscaler's to make. A real one may have been cordoned or tainted meanwhile.
        """
        name = self.tracker.node_of(uid)
        node = self._node_cache.nodes.get(name or "")
        if node is None or node.fault is not None:
            return None
        return None if untolerated(node.taints, read_tolerations(pod["spec"])) else name

    def _state(self) -> tuple[str, str | None]:
        if self.kind is None or (obj := self._objects.obj) is None:
            return "pending", None
        try:
            state, reason = self.kind.adapter.read(obj)
        except Exception as error:
            return "failed", f"the adapter for {self.kind.name} cannot read its status: {summary(error)}"
        return state, reason and str(reason)

    def _deadlines(self) -> list[float]:
        """A pod that comes after the start has the whole limit too, if the work cannot go on without it."""
        if not self._has_started:
            return [self._due]
        first = self.tracker.awaited_since()
        return [] if first is None else [first + self._context.start_timeout]

    def _success(self) -> Diagnosis:
        """Work that saves its state and exits with 0 when it is evicted has not finished."""
        is_pod = self.kind is not None and self.kind.name == "Pod"
        cut_short = (
            each
            for each in self.tracker.failures.values()
            if is_pod or each.precedence is Precedence.DISRUPTED
        )
        return next(cut_short, _SUCCEEDED)

    def _verdict(self) -> Diagnosis | None:
        (state, reason), objects, tracker = self._state(), self._objects, self.tracker
        if state == "succeeded":
            return self._success()
        assert self.kind is not None
        found, last = list(tracker.failures.values()), tracker.tolerated_failure
        if state == "failed":
            words = filter(None, (reason or f"the {self.kind.name} failed", last and last.reason))
            code = last.exit_code if last and tracker.has_failure_policy else None
            found.append(Diagnosis(Precedence.OPERATOR, "failed", code, "; before that, ".join(words)))
        elif state == "lost" and tracker.has_failure_policy and last:
            found.append(last._replace(reason=f"the {self.kind.name} has no retries left: {last.reason}"))
        elif state == "lost":
            found.append(Diagnosis(Precedence.UNSEEN, "lost", None, reason))
        if objects.obj is None or "deletionTimestamp" in objects.obj["metadata"]:
            found.insert(
                0, Diagnosis(Precedence.DELETED, "lost", None, f"{self.kind.name} {objects.name} was deleted")
            )
        if (refusal := self._refusal()) is not None and pod_status.is_final(refusal):
            found.append(Diagnosis(Precedence.UNUSABLE, "failed", None, refusal))
        if not found and any(boottime() >= deadline for deadline in self._deadlines()):
            limit = rough_duration(self._context.start_timeout)
            count = (
                f"{len(tracker.came_up):,} of {self._assignment['pod_count']:,} pods came up within {limit}"
            )
            cause = self._waiting_reason() or self._last_guess()
            # That is final only now, since Spark, for one, creates a pod before the ConfigMap that it mounts.
            outcome = "failed" if pod_status.lacks_volume_source(cause) else "lost"
            found.append(Diagnosis(Precedence.UNSEEN, outcome, None, f"{count}: {cause}"))
        return max(found, key=lambda each: each.precedence, default=None)

    def _refusal(self) -> str | None:
        """Return why a pod could not be created, unless the work has started and goes on without it."""
        return None if self._has_started and self.tracker.running else self._objects.refusal

    def _is_up(self) -> bool:
        tracker = self.tracker
        is_running = self._state()[0] == "running" and not tracker.starting
        return is_running or len(tracker.came_up) >= self._assignment["pod_count"]

    def _report_progress(self) -> None:
        if not self._has_started and self._is_up():
            self._has_started, self._objects.refusal = True, None
            self._events.started(self._key)
        self._report_note(self._waiting_reason())

    def _waiting_reason(self) -> str | None:
        pods, nodes = self._objects.pods, self._node_cache.nodes
        for uid in self.tracker.starting:
            if reason := pod_status.waiting_reason(pods[uid], self._objects.warnings.get(uid)):
                return reason
        for pod in pods.values():
            node = pod["spec"].get("nodeName")
            if node in nodes and nodes[node].fault == NOT_READY and not has_ended(pod):
                return f"node {node} is not ready, and pod {pod['metadata']['name']} may still run there"
        if self._resizer.reason is not None:
            return self._resizer.reason
        is_short = self._has_started or len(self.tracker.ranks) < self._assignment["pod_count"]
        return self._refusal() if is_short else None

    def _last_guess(self) -> str:
        if (reason := self._state()[1]) is not None:
            return reason
        for uid in self.tracker.starting:
            pod = self._objects.pods[uid]
            place = f"on node {node}" if (node := pod["spec"].get("nodeName")) else "with no node"
            return f"pod {pod['metadata']['name']} is still pending {place}"
        return "the missing pods were never created. Check that the controller for this kind runs."

    def _report_note(self, note: str | None) -> None:
        if note != self._note:
            self._note = note
            self._events.note(self._key, note)

    async def _read_logs_meanwhile(self) -> None:
        pause = 1.0
        while True:
            await asyncio.sleep(pause)
            pause = 1 if await self._read_logs(is_paced=True) else min(1.5 * pause, 10)

    async def _read_logs(self, *, is_paced: bool = False) -> bool:
        """Pass on what the pods have written, and tell whether there was any."""
        tracker, reader, has_output = self.tracker, self._context.reader, False
        for uid, pod in list(self._objects.pods.items()):
            rank, name = tracker.ranks.get(uid), pod["metadata"]["name"]
            node = self._node_cache.nodes.get(pod["spec"].get("nodeName"))
            is_reachable = not self._node_cache.is_enabled or (node is not None and node.fault != NOT_READY)
            is_wanted = rank is not None and (
                # A set's first pod may be the one that has the work's own output, as Ray's submitter does.
                rank < MAX_PODS_LOGGED or rank in tracker.first_ranks or uid == tracker.first_failed
            )
            log = self._logs.get(name) or LogPosition()
            if not is_wanted or not is_reachable or log.is_whole or uid in tracker.starting:
                continue
            assert rank is not None
            self._logs[name] = log
            if is_paced:
                await reader.pace()
            if text := await reader.read(pod, log):
                self._events.output(self._key, rank, text, f"{name} {log.time}")
                has_output = True
        return has_output
