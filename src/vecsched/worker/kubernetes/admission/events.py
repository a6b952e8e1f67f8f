"""Kubernetes Events, by which `kubectl describe` shows why an object waits."""

import asyncio
import logging
import time
from typing import Final

from vecsched._boottime import boottime
from vecsched._log import log
from vecsched.worker.kubernetes.admission.objects import LabelledObject
from vecsched.worker.kubernetes.api import EVENTS, Api, KubeApiError, Object

EVENTS_A_SECOND: Final = 10
# The API server keeps an Event for an hour by default.
REPEAT_SECONDS: Final = 1800
_LONGEST_MESSAGE: Final = 1000
_LONGEST_PREFIX: Final = 200


class EventRecorder:
    """Writes at a fixed rate. Of the Events that wait for one object and reason, only the latest is kept."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # Warnings go first. Each is by uid and then reason.
        self._waiting: tuple[dict[tuple[str, str], tuple[LabelledObject, str]], ...] = ({}, {})
        self._last: dict[str, tuple[object, float]] = {}  # by uid: what the last was about, and its time
        self._has_events = asyncio.Event()
        self._error = ""

    def record(
        self, about: LabelledObject, reason: str, message: str, *, is_warning: bool = False, topic: str = ""
    ) -> None:
        """Add an Event, unless the object's last was recent and had the same `topic`, or else message."""
        subject, now = (reason, topic or message), boottime()
        before, at = self._last.get(about.uid, (None, 0.0))
        if about.is_gone or (before == subject and now < at + REPEAT_SECONDS):
            return
        self._last[about.uid] = subject, now
        self._waiting[not is_warning][about.uid, reason] = about, message
        self._has_events.set()

    def has_recorded(self, uid: str) -> bool:
        return uid in self._last

    def forget(self, uid: str) -> None:
        self._last.pop(uid, None)

    async def run(self) -> None:
        while True:
            await self._has_events.wait()
            if (waiting := next(filter(None, self._waiting), None)) is None:
                self._has_events.clear()
                continue
            _, reason = key = next(iter(waiting))
            about, message = waiting.pop(key)
            if not about.is_gone:
                await self._write(about, _event(about, reason, message, waiting is self._waiting[0]))
                await asyncio.sleep(1 / EVENTS_A_SECOND)

    async def _write(self, about: LabelledObject, event: Object) -> None:
        try:
            await self._api.create(EVENTS, event, namespace=about.namespace)
        except KubeApiError as error:
            # It is written again when there is next a reason to.
            self.forget(about.uid)
            if self._error != str(error):
                self._error = str(error)
                log("event_not_written", logging.WARNING, error=self._error)


def _event(about: LabelledObject, reason: str, message: str, is_warning: bool) -> Object:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    involved = {"apiVersion": about.kind.api_version, "kind": about.kind.name, "uid": about.uid}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{about.name[:_LONGEST_PREFIX].rstrip('-.')}.{time.time_ns():x}"},
        "involvedObject": {**involved, "namespace": about.namespace, "name": about.name},
        "type": "Warning" if is_warning else "Normal",
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "source": {"component": "vecsched"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
