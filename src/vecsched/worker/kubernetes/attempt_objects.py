"""What a cluster has of one attempt, and the removal of it."""

import asyncio
import math
from collections.abc import Callable
from typing import Final

from vecsched._boottime import boottime
from vecsched.worker.kubernetes.api import NODES, PODS, Api, KubeApiError, Object
from vecsched.worker.kubernetes.kinds import Kind
from vecsched.worker.kubernetes.manifests import KIND, NAMESPACE, OBJECT, OWNER
from vecsched.worker.kubernetes.node_cache import NOT_READY, NodeCache, has_ended
from vecsched.worker.tasks import until_set

_COLLECTOR_SECONDS: Final = 2
_REREAD_SECONDS: Final = 15
_FORBIDDEN_SECONDS: Final = 10


def attempt_name_of(obj: Object, owner: str, home: str, *, is_pod: bool) -> str | None:
    """Return the name of the attempt's object, if this is ours. A copy of ours has the labels too.

    `home` is the worker's namespace.
    """
    metadata = obj["metadata"]
    labels: dict[str, str] = metadata.get("labels") or {}
    if labels.get(OWNER) != owner or labels.get(NAMESPACE, home) != metadata["namespace"]:
        return None
    name, kind = labels.get(OBJECT), labels.get(KIND)
    if not is_pod or kind == "Pod":
        return name if metadata["name"] == name else None
    # Pods lose that label when their Job is deleted and they are orphaned.
    return name if kind != "Job" or labels.get("job-name", name) == name else None


class AttemptObjects:
    """`obj` is None until the object is seen, and again when it has gone."""

    def __init__(self, api: Api, node_cache: NodeCache, owner: str, name: str, namespace: str) -> None:
        self.name, self.owner, self.namespace = name, owner, namespace
        self.kind: Kind | None = None
        self.obj: Object | None = None
        self.pods: dict[str, Object] = {}
        self.refusal: str | None = None  # of a pod that a controller tried to create
        self.warnings: dict[str, str] = {}  # from the last such Event about each pod, by uid
        self.changed = asyncio.Event()
        # Is told of each pod and whether it has gone, and says whether vecsched accounts for it.
        self.observer: Callable[[Object, bool], bool] = lambda pod, is_gone: False
        self._api, self._node_cache = api, node_cache
        self._gone: set[str] = set()  # since a read and a watch may overtake each other

    def move_to(self, namespace: str) -> None:
        """Look in another namespace from now on, and forget what was seen in this one."""
        if namespace != self.namespace:
            self.namespace, self.obj, self.pods = namespace, None, {}

    async def find_in(self, namespaces: list[str]) -> None:
        """Settle on the namespace that has the attempt's object or pods, or else on the first."""
        for namespace in sorted(namespaces, key=lambda each: each != self.namespace):
            self.move_to(namespace)
            try:
                await self.reread()
            except KubeApiError as error:
                if error.code != 403 or namespace == self._api.namespace or not self.is_empty():
                    raise
            if not self.is_empty():
                return
        self.move_to(namespaces[0])

    def put_event(self, event: Object) -> None:
        """Take note of a warning about the object, about a pod, or about something between the two."""
        subject, reason = event["involvedObject"], event.get("reason", "")
        if subject.get("kind") == "Pod":
            # The pod's own condition has the scheduler's message, and only for as long as that holds.
            if reason != "FailedScheduling":
                self.warnings[subject.get("uid")] = f"{reason}: {event.get('message')}"
        elif reason.startswith(("FailedCreate", "FailedToCreate")):
            self.refusal = event.get("message")
        self.changed.set()

    def put_object(self, kind: Kind, obj: Object) -> None:
        if obj["metadata"]["uid"] not in self._gone:
            self.kind, self.obj = kind, obj
            self.changed.set()

    def put_pod(self, pod: Object) -> None:
        if (uid := pod["metadata"]["uid"]) not in self._gone:
            self.pods[uid] = pod
            self._node_cache.put_pod(pod, is_charged=self.observer(pod, False))
            self.changed.set()

    def drop(self, uid: str) -> None:
        self._gone.add(uid)
        self.warnings.pop(uid, None)
        if self.obj is not None and self.obj["metadata"]["uid"] == uid:
            self.obj = None
        if (pod := self.pods.pop(uid, None)) is not None:
            self._node_cache.drop_pod(uid)
            self.observer(pod, True)
        self.changed.set()

    async def reread(self) -> None:
        """Ask the server, since watches lag, and each by its own amount."""
        refusal = None
        try:
            await self._reread_object()
        except KubeApiError as error:
            if error.code != 403:
                raise
            refusal = error
        unseen = set(self.pods)
        for pod in await self._api.pods({OWNER: self.owner, OBJECT: self.name}, namespace=self.namespace):
            is_cleanup = self.kind is not None and self.kind.ask("is_cleanup", pod)
            if attempt_name_of(pod, self.owner, self._api.namespace, is_pod=True) and not is_cleanup:
                unseen.discard(pod["metadata"]["uid"])
                self.put_pod(pod)
        for uid in unseen:
            self.drop(uid)
        # A kind that the role lacks, and of which there is no trace, was never created.
        if refusal is not None and not self.is_empty():
            raise refusal

    async def _reread_object(self) -> None:
        if self.kind is not None:
            before, obj = (
                self.obj,
                await self._api.get(self.kind.resource, self.name, namespace=self.namespace),
            )
            if obj is not None and attempt_name_of(obj, self.owner, self._api.namespace, is_pod=False):
                self.put_object(self.kind, obj)
            elif before is not None:
                self.drop(before["metadata"]["uid"])

    async def is_stranded(self, pod: Object) -> bool:
        """Tell whether a pod's node has been deleted, so that no kubelet will ever report its end."""
        node = pod["spec"].get("nodeName")
        if not node or has_ended(pod) or node in self._node_cache.nodes or not self._node_cache.is_enabled:
            return False
        return await self._api.get(NODES, node) is None

    async def remove(
        self, grace: Callable[[], float], explain: Callable[[str], None], *, is_complete: bool = False
    ) -> None:
        """Delete the object and its pods, and wait until they are gone.

        `is_complete` says that no pod is still to come, which saves asking.
        """
        asked: dict[str, int | None] = {}
        began = read_at = boottime()
        while True:
            self.changed.clear()
            try:
                await self._delete(asked, max(math.ceil(grace()), 1), boottime() > began + _COLLECTOR_SECONDS)
                if (self.is_empty() and not is_complete) or boottime() > read_at + _REREAD_SECONDS:
                    await self.reread()
                    read_at = boottime()
                    is_certain = True
                else:
                    is_certain = is_complete
                if is_certain and self.is_empty():
                    return
                if boottime() > began + 2 * _COLLECTOR_SECONDS and not self.is_empty():
                    explain(self._delay())
            except KubeApiError as error:
                explain(f"{self.name} cannot be deleted: {error}")
                if error.code == 403:
                    await asyncio.sleep(_FORBIDDEN_SECONDS)
                self.changed.clear()
            await until_set(self.changed, _COLLECTOR_SECONDS / 2)

    def _delay(self) -> str:
        left = next(iter(self.pods.values()), self.obj) or {}
        name, node = left["metadata"]["name"], left.get("spec", {}).get("nodeName")
        if node in self._node_cache.nodes and self._node_cache.nodes[node].fault == NOT_READY:
            return f"pod {name} cannot end while node {node} is not ready. Delete the node if it is dead"
        others = [each for each in left["metadata"].get("finalizers", ()) if "job-tracking" not in each]
        return f"waiting for {name} to go" + (f", which has the finalizer {others[0]}" if others else "")

    def is_empty(self) -> bool:
        return self.obj is None and not self.pods

    async def _delete(self, asked: dict[str, int | None], grace: int, is_late: bool) -> None:
        obj, kind = self.obj, self.kind
        if (
            obj is not None
            and kind is not None
            and kind.name != "Pod"
            and obj["metadata"]["uid"] not in asked
        ):
            await self._api.delete(kind.resource, self.name, namespace=self.namespace)
            asked[obj["metadata"]["uid"]] = None

        async def delete(uid: str, pod: Object) -> None:
            # A grace of 0 does not wait for the kubelet, so it is only for a pod that has none.
            seconds = 0 if await self.is_stranded(pod) else grace
            if asked.get(uid, math.inf) != seconds:
                await self._api.delete(PODS, pod["metadata"]["name"], seconds, namespace=self.namespace)
                asked[uid] = seconds

        # Kubernetes collects the pods that have ended, but at a rate of its own.
        is_direct = is_late or kind is None or kind.name == "Pod"
        due = [delete(uid, pod) for uid, pod in self.pods.items() if is_direct or not has_ended(pod)]
        for outcome in await asyncio.gather(*due, return_exceptions=True):
            if outcome is not None:
                raise outcome
