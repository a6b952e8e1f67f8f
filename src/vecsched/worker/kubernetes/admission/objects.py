"""One labelled object, as the worker last saw it, and the writes to it."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from vecsched._log import log
from vecsched.model import InvalidInput
from vecsched.worker.admission_protocol import ObjectReference, action_id
from vecsched.worker.kubernetes.admission import names, patches, reading
from vecsched.worker.kubernetes.admission.kinds import POD, AdmittedKind, Outcome, Reference
from vecsched.worker.kubernetes.admission.reading import Request
from vecsched.worker.kubernetes.api import Api, KubeApiError, Object, Resource


class Settings(NamedTuple):
    """`tolerated` has the keys of the taints that every pod is made to tolerate."""

    api: Api
    queue_label: str
    tolerated: Sequence[str]


class LabelledObject:
    """Every write has the uid and resourceVersion of `obj` as preconditions, so none acts on a stale view.

    `changed` is set when the object or one of its pods changes.
    """

    def __init__(self, settings: Settings, kind: AdmittedKind, obj: Object) -> None:
        self._settings, self.kind, self.obj = settings, kind, obj
        self.uid: str = obj["metadata"]["uid"]
        self.namespace: str = obj["metadata"]["namespace"]
        self.name: str = obj["metadata"]["name"]
        self.is_pod = kind.key == POD
        self.is_gone = False
        self.outcome: Outcome | None = None
        self.documents: list[Object] | None = None  # the objects that it refers to, once they have been read
        self.changed = asyncio.Event()
        self._request: Request | InvalidInput | None = None
        self._references: list[Reference] | None = None
        self.put(obj)

    def put(self, obj: Object) -> None:
        # The answer to a write may overtake the watch.
        before, after = (each["metadata"]["resourceVersion"] for each in (self.obj, obj))
        if before.isdecimal() and after.isdecimal() and int(after) < int(before):
            return
        if self._asked_in(obj) != self._asked_in(self.obj):
            self._request = self._references = None
        # The items of a list do not say what they are.
        self.obj = {**obj, "apiVersion": self.kind.api_version, "kind": self.kind.name}
        # How a Pod exits as it is deleted says nothing of its work.
        if not (self.is_pod and self.is_deleted):
            try:
                self.outcome = self.kind.outcome(self.obj)
            except InvalidInput as error:
                log(
                    "adapter_failed", logging.WARNING, kind=self.kind.name, method="outcome", error=str(error)
                )
        self.changed.set()

    def _asked_in(self, obj: Object) -> object:
        annotations = obj["metadata"].get("annotations")
        return obj.get("spec"), obj["metadata"].get("labels"), annotations

    @property
    def is_deleted(self) -> bool:
        return self.is_gone or "deletionTimestamp" in self.obj["metadata"]

    @property
    def is_suspended(self) -> bool:
        return names.is_gated(self.obj) if self.is_pod else self.kind.is_suspended(self.obj)

    @property
    def round(self) -> int:
        text = names.annotation(self.obj, names.ROUND) or ""
        return max(int(text), 1) if text.isascii() and text.isdecimal() and len(text) < 9 else 1

    @property
    def action(self) -> str:
        return action_id(self.namespace, self.name, self.uid, self.round)

    @property
    def reference(self) -> ObjectReference:
        return ObjectReference(
            kind=self.kind.key, namespace=self.namespace, name=self.name, uid=self.uid, round=self.round
        )

    @property
    def lacks_documents(self) -> bool:
        """Whether `read_documents` must be called before `request`."""
        wanted = [(each.kind, each.name) for each in self._referred_to()]
        return wanted != [(each["kind"], each["metadata"]["name"]) for each in self.documents or ()]

    def _referred_to(self) -> list[Reference]:
        if self._references is None:
            self._references = []
            # What cannot be read is refused when its request is.
            with suppress(InvalidInput):
                self._references = reading.references(self.kind, self.obj)
        return self._references

    async def read_documents(self) -> None:
        """Read the objects that this one refers to, as they are now."""
        documents = []
        for each in self._referred_to():
            kind = Resource(each.api_version, each.kind, each.plural, namespaced=each.is_namespaced)
            namespace = self.namespace if each.is_namespaced else None
            if (found := await self._settings.api.get(kind, each.name, namespace=namespace)) is None:
                raise InvalidInput(f"there is no {each.kind} {each.name}. Create it, or name another.")
            documents.append(reading.copy(found))
        if documents != (self.documents or []):
            self.documents, self._request = documents, None

    def request(self) -> Request:
        """Return what the object asks for, or raise `InvalidInput`."""
        if self._request is None:
            _, label, tolerated = self._settings
            try:
                self._request = reading.read(self.kind, self.obj, self.documents or [], label, tolerated)
            except InvalidInput as error:
                self._request = error
        if isinstance(self._request, InvalidInput):
            raise self._request.with_traceback(None)
        return self._request

    async def patch(self, changes: Object, *, subresource: str = "") -> None:
        """The error's code is 409 if the object has changed, and the watch will then bring that change."""
        patched = await self._settings.api.patch(
            self.kind.resource,
            self.name + subresource,
            changes,
            namespace=self.namespace,
            uid=self.uid,
            version=self.obj["metadata"]["resourceVersion"],
        )
        if patched is None:
            raise KubeApiError(f"the {self.kind.name} has gone", 409)
        self.put(patched)

    async def suspend(self) -> None:
        """Have the object's pods end. A gate cannot be put back, so a Pod is evicted."""
        if self.is_pod:
            await self._settings.api.evict(self.name, namespace=self.namespace, uid=self.uid)
        else:
            await self.patch(patches.suspend(self.kind))

    async def begin_round(self, inactive: str | None = None) -> None:
        """Part the object from its action. With `inactive`, it gets no other until its owner says so."""
        annotations = {names.ROUND: str(self.round + 1)}
        await self.patch(patches.annotate(annotations | ({names.INACTIVE: inactive} if inactive else {})))
