"""The executor: keeps the cluster in view, and has a task for each attempt, stale ones included."""

import asyncio
import logging
import re
from collections.abc import Coroutine, Iterator
from functools import partial
from typing import Any, Final

from vecsched._log import log
from vecsched.model import InvalidInput, Resources, VecschedError
from vecsched.model.errors import quote
from vecsched.model.taints import ACCELERATOR_TAINTS
from vecsched.worker.executor import Options
from vecsched.worker.kinds import IMAGE, kind_of_key
from vecsched.worker.kubernetes import manifests
from vecsched.worker.kubernetes.api import (
    EVENTS,
    EVERYWHERE,
    NAMESPACES,
    NODES,
    PODS,
    Api,
    KubeApiError,
    Object,
    Resource,
)
from vecsched.worker.kubernetes.attempt_objects import AttemptObjects, attempt_name_of
from vecsched.worker.kubernetes.companions import Companions
from vecsched.worker.kubernetes.connection import report_unless_reset
from vecsched.worker.kubernetes.controller import AttemptContext, AttemptController
from vecsched.worker.kubernetes.environments import ReplicaController, controller_for, environment_kinds
from vecsched.worker.kubernetes.informer import Informer
from vecsched.worker.kubernetes.kinds import Kind, Kinds
from vecsched.worker.kubernetes.logs import LogReader
from vecsched.worker.kubernetes.node_cache import NodeCache
from vecsched.worker.outbox import Outbox
from vecsched.worker.protocol import ClusterAssignment, ClusterReport
from vecsched.worker.tasks import cancel

_START_TIMEOUT: Final = 600
_STALE_GRACE: Final = 30
_RETRY_SECONDS: Final = 5
_PROBE_SECONDS: Final = 5  # at least
_TAINT_KEY: Final = r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"


class KubernetesExecutor:
    """Beyond an executor's calls, it has those that `ClusterAgent` makes."""

    def __init__(self, options: Options, events: Outbox) -> None:
        _check(options)
        self.resources, self.slots = Resources(), options.slots or 100_000
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.has_changed = False  # since the last cluster report
        self._events, self._api, self._kinds = events, Api(options.namespace), Kinds()
        self.kinds = [IMAGE, *map(kind_of_key, self._kinds.usable), *environment_kinds(self._kinds)]
        tolerated = list(dict.fromkeys(options.tolerate))
        reported = {*ACCELERATOR_TAINTS, *options.taints}.difference(tolerated)
        self._node_cache = NodeCache(tolerated, self._mark_changed, reported)
        limit = options.start_timeout or _START_TIMEOUT
        self._companions = Companions(self._api)
        self._context = AttemptContext(
            api=self._api,
            node_cache=self._node_cache,
            kinds=self._kinds,
            reader=LogReader(self._api),
            events=events,
            tolerated=tolerated,
            queue_label=options.queue_label,
            start_timeout=limit,
            companions=self._companions,
            watch=self._watch,
            on_resize=self._mark_changed,
        )
        self._nodes = Informer(self._api, NODES, self._node_changed, self._node_gone, self._mark_changed)
        self._dra_informers: list[Informer] = []
        self._pods: Informer | None = None
        self._informers: dict[tuple[str, str], Informer] = {}  # the others, by namespace and kind
        self._sees_all_pods = True
        self._releasing: set[str] = set()  # the uids of operators' clean-up pods
        self._objects_by_name: dict[str, AttemptObjects] = {}
        self._by_uid: dict[str, AttemptObjects] = {}
        self._controllers: dict[str, AttemptController] = {}
        self._claimed: set[str] = set()  # holdings that have a task
        self._tasks: set[asyncio.Task[None]] = set()
        self._owner, self._place, self._is_synced = "", "", False
        self._probe_failure: KubeApiError | None = None
        self._cluster_report: ClusterReport = {}

    async def open(self) -> None:
        api = self._api
        asyncio.get_running_loop().set_exception_handler(report_unless_reset)
        try:
            await api.probe(2 * _PROBE_SECONDS)
            if (namespace := await api.get(NAMESPACES, api.namespace)) is None:
                raise VecschedError(
                    f"{api.server}: there is no namespace {api.namespace}. Create it, or fix --namespace."
                )
            self._place = f"namespace {api.namespace} (uid {namespace['metadata']['uid']})"
        except KubeApiError as error:
            hint = "Give it the role in deploy/worker.yaml" if error.code == 403 else "Check KUBECONFIG"
            raise VecschedError(
                f"{api.server}: the worker cannot read namespace {api.namespace} ({error}). "
                f"{hint}, and --namespace."
            ) from None
        try:
            await self._nodes.read()
            self._node_cache.is_enabled = True
            self._dra_informers = await self._node_cache.dra.read(api)
        except KubeApiError as error:
            if error.code != 403:
                raise VecschedError(f"{api.server}: the nodes cannot be read ({error}). Try again.") from None
            log("nodes_unknown", logging.WARNING, error=str(error))

    def begin(self, shard: str, cluster: str, heartbeat: float) -> None:
        """Start the watches, now that it is known which objects are ours."""
        self._owner = manifests.owner_of(shard, cluster)
        for kind in self._kinds.usable.values():
            self._watch(self._api.namespace, kind)
        if self._node_cache.is_enabled:
            self._spawn(self._nodes.run())
        for informer in self._dra_informers:
            self._spawn(informer.run())
        self._spawn(self._watch_pods())
        self._spawn(self._probe(heartbeat))

    def _watch(self, namespace: str, kind: Kind | None) -> None:
        """Keep our objects of one kind in a namespace in view, with their pods and warnings."""

        def watch(name: str, resource: Resource, *handlers: Any, **where: Any) -> None:
            if (namespace, name) not in self._informers:
                informer = Informer(self._api, resource, *handlers, namespace=namespace, **where)
                self._informers[namespace, name] = informer
                self._spawn(informer.run())

        own = {manifests.OWNER: self._owner}
        if self._is_synced and (namespace, "Event") not in self._informers:
            self._spawn(self._companions.remove_stale(self._owner, namespace, self._claimed))
        watch("Event", EVENTS, self._event_seen, fields={"type": "Warning"})
        if not self._sees_all_pods and namespace != self._api.namespace:
            watch("Pod", PODS, self._pod_changed, self._gone, labels=own)
        if kind is not None and kind.name != "Pod":
            watch(kind.name, kind.resource, partial(self._object_changed, kind), self._gone, labels=own)

    def _namespaces(self) -> set[str]:
        return {namespace for namespace, _ in self._informers}

    async def _watch_pods(self) -> None:
        informer = partial(Informer, self._api, PODS, self._pod_changed, self._gone, self._mark_changed)
        self._pods = informer(namespace=EVERYWHERE)
        try:
            await self._pods.read()
        except KubeApiError as error:
            if error.code == 403:
                log("other_pods_unknown", logging.WARNING, error=str(error))
                self._pods, self._sees_all_pods = informer(), False
                for namespace in self._namespaces():
                    self._watch(namespace, None)
        await self._pods.run()

    async def _probe(self, heartbeat: float) -> None:
        """A watch is as quiet on a server that hangs as on one that has no news."""
        while True:
            await asyncio.sleep(heartbeat)
            before, self._probe_failure = (
                self._probe_failure,
                await self._probe_error(max(heartbeat, _PROBE_SECONDS)),
            )
            if (before is None) != (self._probe_failure is None):
                self._mark_changed()
                for informer in filter(
                    None, (self._nodes, self._pods, *self._dra_informers, *self._informers.values())
                ):
                    informer.retry_now() if self._probe_failure is None else informer.reconnect()

    async def _probe_error(self, seconds: float) -> KubeApiError | None:
        try:
            await self._api.probe(seconds)
        except KubeApiError as error:
            return error
        return None

    def mark_synced(self) -> None:
        """From now on, treat as stale any object of ours that belongs to no assignment."""
        if not self._is_synced:
            self._is_synced = True
            self._mark_changed()
            for objects in list(self._objects_by_name.values()):
                self._sweep(objects)
            for namespace in self._namespaces():
                self._spawn(self._companions.remove_stale(self._owner, namespace, self._claimed))

    def renew(self, seconds: float, since: float) -> None:
        # The service lets another worker take over after half a lease of silence.
        self._api.allow_writes(since + seconds / 2)

    def start(self, assignment: ClusterAssignment) -> None:
        objects = self._objects_of(manifests.name_of(assignment, self._owner), self._api.namespace)
        controller = self._controllers[assignment["key"]] = controller_for(
            self._context, assignment, objects, self._controllers
        )
        for name in ("Event", controller.kind.name) if controller.kind is not None else ():
            if (informer := self._informers.get((objects.namespace, name))) is not None:
                informer.retry_now()
        if controller.tracker.pod_count > 1:
            self._mark_changed()
        self._claimed.add(objects.name)
        self._spawn(self._reconcile(assignment["key"], objects))

    async def _reconcile(self, key: str, objects: AttemptObjects) -> None:
        await self._controllers[key].reconcile()
        tracker = self._controllers.pop(key).tracker
        if tracker.left or tracker.pod_count > 1:
            self._mark_changed()
        self._release(objects)

    def stop(self, key: str, grace: float) -> None:
        if key in self._controllers:
            self._controllers[key].stop(grace)

    async def detach(self) -> None:
        """Stop looking and writing. The pods go on."""
        await cancel(*self._tasks)
        for kept in (self._objects_by_name, self._by_uid, self._controllers, self._claimed, self._informers):
            kept.clear()
        self._pods, self._is_synced, self._sees_all_pods = None, False, True
        self._releasing.clear()
        self._api.allow_writes(0)
        self._node_cache.drop_pods()
        self._mark_changed()

    async def close(self) -> None:
        await cancel(*self._tasks)
        await self._api.close()

    def cluster_report(self) -> ClusterReport:
        """Return the cluster as it is now: the very same dict, if nothing has changed."""
        if self.has_changed or not self._cluster_report:
            self.has_changed = False
            cluster_report = (
                self._node_cache.cluster_report() if self._node_cache.is_enabled else ClusterReport()
            )
            if "slots" in cluster_report:
                # The engine takes one slot for an attempt, so its other pods are taken off here.
                others = sum(max(count - 1, 0) for count, _ in self._attempt_sizes())
                cluster_report["slots"] = max(cluster_report["slots"] - others, 0)
            left = {node for _, nodes in self._attempt_sizes() for node in nodes}
            cluster_report |= {"left": sorted(left), "place": self._place, "problem": self._problem()}
            if cluster_report != self._cluster_report:
                if self._api.is_down and cluster_report["problem"] != self._cluster_report.get("problem"):
                    log("cluster_unreachable", logging.WARNING, error=cluster_report["problem"])
                self._cluster_report = cluster_report
        return self._cluster_report

    def _attempt_sizes(self) -> Iterator[tuple[int, set[str]]]:
        """Yield each attempt's number of pods, and the nodes chosen for pods which ran elsewhere."""
        for each in self._controllers.values():
            # The engine takes no slot for a replica, so its first pod is taken off too.
            yield each.tracker.pod_count + isinstance(each, ReplicaController), each.tracker.left

    def _problem(self) -> str | None:
        if self._pods is None or not self._is_synced:
            return "its worker is starting"
        if self._probe_failure is not None:
            return f"its API server does not answer: {self._probe_failure}"[:500]
        for noun, informer in (("pods", self._pods), ("nodes", self._nodes)):
            if informer.error is not None and (informer is self._pods or self._node_cache.is_enabled):
                return f"its {noun} cannot be watched: {informer.error}"[:500]
        return None

    def _mark_changed(self) -> None:
        pods = self._pods.error if self._pods is not None else None
        self._api.is_down = self._probe_failure is not None or (pods is not None and not pods.was_sent)
        if not self.has_changed:
            self.has_changed = True
            # A report's cost grows with the nodes, so a large cluster's changes are gathered for longer.
            asyncio.get_running_loop().call_later(
                len(self._node_cache.nodes) / 1000, self._events.has_reports.set
            )

    def _node_changed(self, node: Object) -> None:
        if self._node_cache.put_node(node):
            self._wake_controllers()

    def _node_gone(self, uid: str) -> None:
        self._node_cache.drop_node(uid)
        self._wake_controllers()

    def _wake_controllers(self) -> None:
        for objects in self._objects_by_name.values():
            objects.changed.set()

    def _pod_changed(self, pod: Object) -> None:
        if (name := attempt_name_of(pod, self._owner, self._api.namespace, is_pod=True)) is None:
            # One whose labels were taken off is somebody else's now.
            if pod["metadata"]["uid"] in self._by_uid:
                self._gone(pod["metadata"]["uid"])
            self._node_cache.put_pod(pod)
            return
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        kind = self._kinds.named(pod["metadata"]["labels"].get(manifests.KIND))
        if kind is not None and kind.ask("is_cleanup", pod):
            # It has the labels and the gate of the template that it was made from, and outlives the attempt.
            self._node_cache.put_pod(pod)
            if manifests.is_gated(pod) and uid not in self._releasing:
                self._releasing.add(uid)
                self._spawn(self._release_cleanup(pod))
            return
        if (objects := self._objects_of(name, namespace)).namespace != namespace:
            self._node_cache.put_pod(pod)
            return
        if namespace != self._api.namespace:
            # This is how a stale object outside the worker's namespace is found.
            self._watch(namespace, kind)
        self._by_uid[uid] = objects
        if kind is not None and kind.name == "Pod":
            objects.put_object(kind, pod)
        objects.put_pod(pod)
        self._sweep(objects)

    async def _release_cleanup(self, pod: Object) -> None:
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        while True:
            try:
                await self._api.patch(
                    PODS, name, manifests.release(pod, None, None), namespace=namespace, uid=uid
                )
            except KubeApiError as error:
                log("cleanup_pod_not_released", logging.WARNING, pod=name, error=str(error))
                if error.code // 100 != 4 or error.code == 429:
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
            self._releasing.remove(uid)
            return

    def _object_changed(self, kind: Kind, obj: Object) -> None:
        # An operator may pass the labels on to an object of its own, as KubeRay does to its submitter's Job.
        is_top = obj["metadata"]["labels"].get(manifests.KIND) == kind.name
        if is_top and (name := attempt_name_of(obj, self._owner, self._api.namespace, is_pod=False)):
            objects = self._objects_of(name, namespace := obj["metadata"]["namespace"])
            if objects.namespace == namespace:
                self._by_uid[obj["metadata"]["uid"]] = objects
                objects.put_object(kind, obj)
                self._sweep(objects)

    def _gone(self, uid: str) -> None:
        self._node_cache.drop_pod(uid)
        if (objects := self._by_uid.pop(uid, None)) is not None:
            objects.drop(uid)

    def _event_seen(self, event: Object) -> None:
        subject = event["involvedObject"]
        objects = self._by_uid.get(subject.get("uid"))
        if objects is None and (found := manifests.NAME.match(subject.get("name", ""))):
            objects = self._objects_by_name.get(found[0])
        if objects is not None and objects.namespace == event["metadata"]["namespace"]:
            objects.put_event(event)

    def _objects_of(self, name: str, namespace: str) -> AttemptObjects:
        """Return what is known of an attempt. `namespace` is where to look, if nothing is."""
        if name not in self._objects_by_name:
            self._objects_by_name[name] = AttemptObjects(
                self._api, self._node_cache, self._owner, name, namespace
            )
        return self._objects_by_name[name]

    def _sweep(self, objects: AttemptObjects) -> None:
        if self._is_synced and objects.name not in self._claimed:
            self._claimed.add(objects.name)
            self._spawn(self._remove_stale(objects))

    async def _remove_stale(self, objects: AttemptObjects) -> None:
        log("removing_stale", object=objects.name)
        await objects.remove(lambda: _STALE_GRACE, lambda delay: None)
        await self._companions.remove(self._owner, objects.namespace, objects.name)
        self._release(objects)

    def _release(self, objects: AttemptObjects) -> None:
        self._claimed.remove(objects.name)
        if objects.obj is None and not objects.pods:
            del self._objects_by_name[objects.name]
        else:
            self._sweep(objects)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: "asyncio.Task[None]") -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)


def _check(options: Options) -> None:
    if options.resources != Resources() or options.labels or options.address:
        raise InvalidInput(
            "the kubernetes executor reads resources, labels and addresses from the nodes. Leave out "
            "--cpu, --memory, --gpu, --custom, --label and --address; a fleet file can lower the capacity."
        )
    if options.namespace is not None and not re.fullmatch(manifests.DNS_LABEL, options.namespace):
        raise InvalidInput(f"--namespace {quote(options.namespace)} is not a name. Use a-z, 0-9 and hyphens.")
    if options.start_timeout is not None and options.start_timeout < 1:
        raise InvalidInput("--start-timeout is too short for any pod to start. Give 1s or more.")
    for flag, keys in ("--tolerate", options.tolerate), ("--taint", options.taints):
        for key in keys:
            if not re.fullmatch(_TAINT_KEY, key, re.ASCII):
                raise InvalidInput(
                    f"{flag} {quote(key)} is not a taint's key. Leave out its value and effect."
                )
    if both := set(options.tolerate) & set(options.taints):
        raise InvalidInput(
            f"{quote(min(both))} is given to both --tolerate, for every pod, and --taint, for some. Keep one."
        )
