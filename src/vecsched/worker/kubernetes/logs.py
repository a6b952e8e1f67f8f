"""Pods' output, read again and again while they run and once more before they are deleted.

A stream for each pod would hold thousands of connections through the API server.
"""

import asyncio
import math
import re
from typing import Final

from vecsched._boottime import boottime
from vecsched.worker.kubernetes.api import Api, KubeApiError, Object
from vecsched.worker.kubernetes.node_cache import has_ended

MAX_PODS_LOGGED: Final = 64
_POLLS_A_SECOND: Final = 10
_READS_AT_ONCE: Final = 4
_OVERLAP_SECONDS: Final = 5
_STAMPED: Final = re.compile(r"(\d{4}-\d\d-\d\dT[\d:]{8})(?:\.(\d{1,9}))?(?:Z|[+-][\d:]{5}) ")


class LogReader:
    """Shares out the reads of all attempts."""

    def __init__(self, api: Api) -> None:
        self._api, self._pace = api, asyncio.Lock()
        self._semaphore = asyncio.Semaphore(_READS_AT_ONCE)

    async def pace(self) -> None:
        async with self._pace:
            await asyncio.sleep(1 / _POLLS_A_SECOND)

    async def read(self, pod: Object, log: "LogPosition") -> str:
        """Return what a pod's main container has written since the last call."""
        default = pod["metadata"].get("annotations", {}).get("kubectl.kubernetes.io/default-container")
        container = default or pod["spec"]["containers"][0]["name"]
        async with self._semaphore:
            began = boottime()
            seconds = None if log.read_at is None else math.ceil(began - log.read_at) + _OVERLAP_SECONDS
            try:
                name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
                lines = await self._api.log(name, container, seconds, namespace=namespace)
            except KubeApiError:
                return ""
        log.read_at, log.is_whole = began, has_ended(pod)
        return log.after_mark(lines)


class LogPosition:
    """How far one pod's output has been read. `time` is of its last line, by its node's clock."""

    def __init__(self, time: str = "") -> None:
        self.time = time
        self.read_at: float | None = None
        self.is_whole = False

    def after_mark(self, lines: list[str]) -> str:
        new: list[str] = []
        for line in lines:
            if stamp := _STAMPED.match(line):
                time, line = f"{stamp[1]}.{stamp[2] or '':0<9}", line[stamp.end() :]
                if new or time > self.time:
                    new.append(line)
                    self.time = max(self.time, time)
            elif new:
                new.append(line)
        return "".join(new)
