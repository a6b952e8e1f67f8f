"""The labelled objects of the admitted namespaces, and their pods, kept in view."""

import logging
from collections.abc import Callable, Coroutine, Sequence
from functools import partial

from vecsched._log import log
from vecsched.worker.kubernetes.admission import names
from vecsched.worker.kubernetes.admission.kinds import JOB, POD, AdmittedKind, at
from vecsched.worker.kubernetes.admission.objects import LabelledObject, Settings
from vecsched.worker.kubernetes.api import Object
from vecsched.worker.kubernetes.informer import Informer


class Watches:
    """`objects` is by uid, and `pods` by the uid of the object that they belong to and then by their own.

    `on_change` is called with each object that has changed or gone, and `on_state` when a list has been read.
    Pods come from the executor, which watches all of them in any case.
    """

    def __init__(
        self,
        settings: Settings,
        kinds: dict[str, AdmittedKind],
        namespaces: Sequence[str],
        on_change: Callable[[LabelledObject], None],
        on_state: Callable[[], None],
    ) -> None:
        self.objects: dict[str, LabelledObject] = {}
        self.pods: dict[str, dict[str, Object]] = {}
        self.namespaces, self.kinds = frozenset(namespaces), kinds
        self._settings, self._on_change, self._on_state = settings, on_change, on_state
        self._owners: dict[str, str] = {}  # by a pod's uid
        self._informers: dict[tuple[str, str], Informer] = {}
        self._read: set[tuple[str, str]] = set()
        self._forbidden: set[tuple[str, str]] = set()
        self._has_pods = False
        for namespace in namespaces:
            for kind in (each for each in kinds.values() if each.key != POD):
                self._informers[namespace, kind.key] = Informer(
                    settings.api,
                    kind.resource,
                    partial(self._put, kind),
                    self._drop,
                    partial(self._state_changed, (namespace, kind.key)),
                    namespace=namespace,
                    labels={settings.queue_label: None},
                )

    def tasks(self) -> list[Coroutine[None, None, None]]:
        return [informer.run() for informer in self._informers.values()]

    def restart(self, is_server_up: bool) -> None:
        for informer in self._informers.values():
            informer.retry_now() if is_server_up else informer.reconnect()

    def mark_pods_read(self) -> None:
        if not self._has_pods:
            self._has_pods = True
            self._on_state()

    def has_read(self, namespace: str, kind: str) -> bool:
        """Tell whether an object of a namespace and kind is known to be gone if it is not in `objects`."""
        return self._has_pods and (
            (namespace, kind) in self._read or (namespace, kind) not in self._informers
        )

    def has_read_all(self, namespace: str) -> bool:
        """A kind that the worker's role does not cover is passed over."""
        return all(
            self.has_read(namespace, kind) or self.is_forbidden(namespace, kind) for kind in self.kinds
        )

    def is_forbidden(self, namespace: str, kind: str) -> bool:
        return self._has_pods and (namespace, kind) in self._forbidden

    def _state_changed(self, key: tuple[str, str]) -> None:
        error = self._informers[key].error
        # A kind whose operator is not installed is not found.
        if error is None or error.code == 404:
            self._read.add(key)
        elif error.code == 403 and key not in self._forbidden:
            self._forbidden.add(key)
            log("kind_not_admitted", logging.WARNING, namespace=key[0], kind=key[1], error=str(error))
        self._on_state()

    def _put(self, kind: AdmittedKind, obj: Object) -> None:
        if (known := self.objects.get(uid := obj["metadata"]["uid"])) is not None:
            known.put(obj)
        elif kind.key == POD or not (self._is_child(obj) or self._queues_its_pods(kind, obj)):
            known = self.objects[uid] = LabelledObject(self._settings, kind, obj)
        else:
            return
        self._on_change(known)

    def _is_child(self, obj: Object) -> bool:
        """An operator may pass its object's labels on, as KubeRay does from a RayJob to its RayCluster."""
        owners = (each for each in obj["metadata"].get("ownerReferences") or () if each.get("controller"))
        return any(f"{each['apiVersion'].partition('/')[0]}/{each['kind']}" in self.kinds for each in owners)

    def _queues_its_pods(self, kind: AdmittedKind, obj: Object) -> bool:
        """Kubernetes gives a Job that has no labels those of its template, which are meant for its pods."""
        if kind.key != JOB or kind.is_suspended(obj):
            return False
        template = obj["spec"]["template"]
        labels = at(template, "metadata", "labels") or {}
        is_queued = self._settings.queue_label in labels and names.is_gated(template, (names.ADMISSION_GATE,))
        return is_queued and names.MEMBER_OF not in labels

    def _drop(self, uid: str) -> None:
        if (known := self.objects.pop(uid, None)) is not None:
            known.is_gone = True
            known.changed.set()
            self._on_change(known)

    def put_pod(self, pod: Object) -> str | None:
        """Take note of a pod. Return the uid of the object that it belongs to, which may be itself."""
        uid = pod["metadata"]["uid"]
        if pod["metadata"]["namespace"] not in self.namespaces:
            return None
        # A pod stays its object's, and charged to it, even if its labels are changed.
        if (owner := self._owners.get(uid) or self._owner_of(pod)) is None:
            return None
        self._owners[uid], self.pods.setdefault(owner, {})[uid] = owner, pod
        if owner == uid:
            self._put(self.kinds[POD], pod)
        return owner

    def _owner_of(self, pod: Object) -> str | None:
        if owner := names.label(pod, names.MEMBER_OF):
            return owner
        is_ours = names.is_gated(pod, (names.ADMISSION_GATE,)) or names.annotation(pod, names.RELEASED)
        is_labelled = names.label(pod, self._settings.queue_label) is not None
        return pod["metadata"]["uid"] if is_ours and is_labelled else None

    def drop_pod(self, uid: str) -> str | None:
        """Forget a pod, and return the uid of the object that it belonged to."""
        if (owner := self._owners.pop(uid, None)) is not None:
            del self.pods[owner][uid]
            if not self.pods[owner]:
                del self.pods[owner]
            if owner == uid:
                self._drop(uid)
        return owner
