"""One kind of object, kept in view: a list, then a watch from the list's version."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

from vecsched._boottime import boottime
from vecsched.worker.kubernetes.api import Api, KubeApiError, Object, Resource
from vecsched.worker.tasks import until_set

# A connection may die without a word, so none is trusted for longer.
_WATCH_SECONDS: Final = 300
_HEALTHY_WATCH_SECONDS: Final = 5
_LONGEST_PAUSE: Final = 5
_ABSENT_PAUSE: Final = 60


class Informer:
    """Calls `changed` with each object, and `gone` with the uid of one that went, even if unseen.

    `error` is set while the view is out of date, and `on_state` is called when that changes.
    """

    def __init__(
        self,
        api: Api,
        kind: Resource,
        changed: Callable[[Object], None],
        gone: Callable[[str], None] = lambda uid: None,
        on_state: Callable[[], None] = lambda: None,
        **where: Any,
    ) -> None:
        self.error: KubeApiError | None = KubeApiError("the worker has not read them yet")
        self._api, self._kind, self._where = api, kind, where
        self._changed, self._gone, self._on_state = changed, gone, on_state
        self._uids: set[str] = set()
        self._version = ""
        self._retry_now = asyncio.Event()
        self._limit: asyncio.Timeout | None = None

    def retry_now(self) -> None:
        """Cut short the wait for another try."""
        if self.error is not None:
            self._retry_now.set()

    def reconnect(self) -> None:
        if self._limit is not None and not self._limit.expired():
            self._limit.reschedule(0)

    async def run(self) -> None:
        pause = 0.1
        while True:
            try:
                if self.error is not None:
                    await self.read()
                began = boottime()
                try:
                    await self._watch()
                except KubeApiError as error:
                    # A watch that broke after a while can go on from where it was. An expired one cannot.
                    if error.code or boottime() < began + _HEALTHY_WATCH_SECONDS:
                        raise
                pause = 0.1
            except KubeApiError as error:
                self.error = error
                self._on_state()
                pause = _ABSENT_PAUSE if error.code in (403, 404) else min(2 * pause, _LONGEST_PAUSE)
                await until_set(self._retry_now, max(pause * random.uniform(0.5, 1), error.retry_after))

    async def read(self) -> None:
        unseen = set(self._uids)
        async for each in self._api.listing(self._kind, **self._where):
            if isinstance(each, str):
                self._version = each
            else:
                unseen.discard(uid := each["metadata"]["uid"])
                self._uids.add(uid)
                self._changed(each)
        for uid in unseen:
            self._uids.remove(uid)
            self._gone(uid)
        self.error = None
        self._on_state()

    async def _watch(self) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS) as self._limit:
                    async for event, each in self._api.changes(self._kind, self._version, **self._where):
                        uid, self._version = each["metadata"]["uid"], each["metadata"]["resourceVersion"]
                        self._uids.add(uid)
                        self._changed(each)
                        if event == "DELETED":
                            self._uids.remove(uid)
                            self._gone(uid)
        finally:
            self._limit = None
