"""Warm environments: a replica is an object such as a RayCluster, and an action is a job that uses it.

Both live as any attempt does, with these additions:

1. An action's object is created only once its replica is ready.
2. A replica that ends first has its verdict committed, upon which the service sends it no more actions.
3. Its actions are then lost and removed, while the operator can still stop their work in the cluster.
4. The replica is removed last, so its end is reported after theirs.

The adapter of the replica's kind says how a pod or a manifest is pointed at it.
"""

import asyncio
import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.demand._bundles import Bundle
from vecsched.model import InvalidInput
from vecsched.worker.kinds import kind_in_environment, kind_of_key
from vecsched.worker.kubernetes import commands
from vecsched.worker.kubernetes.api import KubeApiError, Object
from vecsched.worker.kubernetes.attempt_objects import AttemptObjects
from vecsched.worker.kubernetes.controller import AttemptContext, AttemptController
from vecsched.worker.kubernetes.kinds import Kinds
from vecsched.worker.kubernetes.node_cache import has_ended
from vecsched.worker.kubernetes.pod_status import Diagnosis, Precedence
from vecsched.worker.protocol import ClusterAssignment
from vecsched.worker.tasks import until_set

_JOB: Final = "batch/Job"
# A command only drives the cluster, so its pod asks for little. It has no limits.
_COMMAND_REQUESTS: Final = {"cpu": "100m", "memory": "128Mi"}
_RECHECK_SECONDS: Final = 0.5


def environment_kinds(kinds: Kinds) -> Iterator[str]:
    """Yield the kinds of work in warm environments that the installed adapters can run."""
    for key, kind in kinds.usable.items():
        own: list[str] = list(getattr(kind.adapter, "job_kinds", ()))
        if hasattr(kind.adapter, "connect"):
            yield kind_in_environment(kind_of_key(key))
            own.append(_JOB)
        yield from (
            kind_in_environment(kind_of_key(key), kind_of_key(job)) for job in own if job in kinds.usable
        )


def controller_for(
    context: AttemptContext,
    assignment: ClusterAssignment,
    objects: AttemptObjects,
    controllers: Mapping[str, AttemptController],
) -> AttemptController:
    """Return the controller for any assignment. `controllers` has those at work, by key."""
    if "replica" in assignment:
        return ReplicaController(context, assignment, objects)
    if "in_replica" in assignment:
        replica = controllers.get(assignment["in_replica"])
        found = replica if isinstance(replica, ReplicaController) else None
        return ActionController(context, assignment, objects, found)
    return AttemptController(context, assignment, objects)


def _is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions") or ()
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


class ReplicaController(AttemptController):
    """It has started once it is ready: all of its pods have come up, and pass their readiness probes."""

    is_resizable = False

    def __init__(
        self, context: AttemptContext, assignment: ClusterAssignment, objects: AttemptObjects
    ) -> None:
        super().__init__(context, assignment, objects)
        environment, number = assignment["replica"]["environment"], assignment["replica"]["number"]
        self.title = f"replica {number} of environment {environment}"
        self._variables = {"VECSCHED_ENVIRONMENT": environment, "VECSCHED_REPLICA": str(number)}
        self.actions: set[ActionController] = set()
        self.end: str | None = None  # why its actions are lost, once the service knows that it is ending

    @property
    def is_ready(self) -> bool:
        return self._has_started and self._assignment["verdict"] is None

    @property
    def note(self) -> str | None:
        return self._note

    @property
    def namespaces(self) -> list[str]:
        return self._namespaces

    def point(self, action: ClusterAssignment) -> ClusterAssignment:
        """Return an action's assignment with a manifest that uses this replica, in the same namespace."""
        assert self.kind is not None
        namespace = self._objects.namespace
        if namespace not in (self._api.namespace, *action.get("namespaces", ())) and not action["adopted"]:
            raise InvalidInput(
                f"{self.title} is in namespace {namespace}, which its queue may no longer use. "
                "Add that to the queue's namespaces, or delete the environment and create it again."
            )
        bundle = Bundle.of(copy.deepcopy(action["workload"]) or self._job_for(action))
        key, manifest = bundle.workloads[0]
        for each in (manifest, *bundle.companions()):
            each["metadata"] = {**(each.get("metadata") or {}), "namespace": namespace}
        try:
            method = "connect" if key == _JOB else "attach"
            target = manifest["spec"]["template"]["spec"] if key == _JOB else manifest
            getattr(self.kind.adapter, method)(copy.deepcopy(self._manifest), target)
        except InvalidInput:
            raise
        except Exception as error:
            raise InvalidInput(
                f"the adapter for {self.kind.name} cannot point this at {self.title}: {summary(error)}."
            ) from error
        pointed = action.copy()
        pointed["workload"] = bundle.documents
        return pointed

    def _job_for(self, action: ClusterAssignment) -> Object:
        # An empty image is for the adapter to fill in.
        command = action.copy()
        command["image"], command["env"] = action["image"] or "", self._variables | action["env"]
        job = commands.job_for(command, "")
        job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": dict(_COMMAND_REQUESTS)}
        return job

    async def wait_while_failing(self) -> None:
        """Return once this replica is seen to be sound, or has lost its actions."""
        with suppress(KubeApiError):
            await self._objects.reread()
        while self.end is None and (self._is_created or self._has_started) and self._verdict() is not None:
            await asyncio.sleep(_RECHECK_SECONDS)

    def _unready_pod(self) -> str | None:
        counted = (pod for uid, pod in self._objects.pods.items() if uid in self.tracker.ranks)
        unready = (pod for pod in counted if not has_ended(pod) and not _is_ready(pod))
        return next((pod["metadata"]["name"] for pod in unready), None)

    def _is_up(self) -> bool:
        # An operator's own word is not enough: Dask's says Running before the cluster has any pod.
        return len(self.tracker.came_up) >= self._assignment["pod_count"] and self._unready_pod() is None

    def _waiting_reason(self) -> str | None:
        if (reason := super()._waiting_reason()) or self._has_started or self.tracker.starting:
            return reason
        return (name := self._unready_pod()) and f"pod {name} does not pass its readiness probe"

    def _report_progress(self) -> None:
        had_started = self._has_started
        super()._report_progress()
        if had_started != self._has_started:
            self._wake_actions()

    def _report_note(self, note: str | None) -> None:
        if note != self._note:
            self._wake_actions()
        super()._report_note(note)

    def _wake_actions(self) -> None:
        for action in self.actions:
            action.wake()

    async def _before_removal(self, outcome: str, reason: str | None) -> None:
        self.end = f"its replica ended: {reason or outcome}"
        for action in self.actions:
            action.lose(self.end)
        while self.actions:
            await next(iter(self.actions)).is_over.wait()


class ActionController(AttemptController):
    """`replica` is None if it has ended before this assignment came."""

    is_resizable = False

    def __init__(
        self,
        context: AttemptContext,
        assignment: ClusterAssignment,
        objects: AttemptObjects,
        replica: ReplicaController | None,
    ) -> None:
        self._replica, self.is_over = replica, asyncio.Event()
        self._loss: str | None = None
        refusal = None
        if replica is not None and replica.kind is not None:
            try:
                assignment = replica.point(assignment)
            except InvalidInput as error:
                refusal = Diagnosis(Precedence.UNUSABLE, "failed", None, str(error))
        super().__init__(context, assignment, objects)
        # If the replica is at fault, the action is lost with it and has not failed.
        has_cluster = replica is not None and replica.kind is not None
        self._unusable = (refusal or self._unusable) if has_cluster else None
        if replica is None:
            self.lose("its replica ended")
            return
        self._namespaces = list(dict.fromkeys((*self._namespaces, *replica.namespaces)))
        replica.actions.add(self)
        if replica.end is not None:
            self.lose(replica.end)

    def wake(self) -> None:
        self._objects.changed.set()

    def lose(self, reason: str | None) -> None:
        """End this action with its replica, unless it has been asked to stop already."""
        if self._grace is None:
            self._loss = reason
            self.stop(self._assignment["grace"])

    async def reconcile(self) -> None:
        try:
            await super().reconcile()
        finally:
            if self._replica is not None:
                self._replica.actions.remove(self)
            self.is_over.set()

    def _observe(self, pod: Object, is_gone: bool) -> bool:
        # The engine charges nothing for this pod, so on its node it counts among those of others.
        super()._observe(pod, is_gone)
        return False

    async def _follow(self) -> Diagnosis:
        replica = self._replica
        while self._grace is None and replica is not None and not replica.is_ready:
            self._objects.changed.clear()
            self._report_note(f"{replica.title} is starting" + (f": {replica.note}" if replica.note else ""))
            await until_set(self._objects.changed, 3600)
        self._due = boottime() + self._context.start_timeout
        verdict = await super()._follow()
        # When a cluster dies, the pods that use it may fail before that has been decided.
        if verdict.outcome in ("failed", "lost") and replica is not None:
            await replica.wait_while_failing()
        if self._loss is not None and verdict.outcome != "succeeded":
            return Diagnosis(Precedence.DISRUPTED, "lost", None, self._loss)
        return verdict
