"""Calls to the API server, in plain dicts and with one kind of error.

They are made with aiohttp, because httpx and the clients built on it cost a busy worker half of its time.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Final, NamedTuple, TypeAlias
from urllib.parse import quote

import aiohttp
import aiohttp_socks
import msgspec

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes.connection import ConnectionPool
from vecsched.worker.kubernetes.credentials import Credentials
from vecsched.worker.kubernetes.kubeconfig import ConfigError, read_config

Object: TypeAlias = dict[str, Any]
# A key whose value is None must be present, with any value.
Selector: TypeAlias = Mapping[str, str | None]

EVERYWHERE: Final = "*"
_CALLS_AT_ONCE: Final = 12
_CALL_TIMEOUT: Final = aiohttp.ClientTimeout(connect=30, sock_read=30)
_LOG_TIMEOUT: Final = aiohttp.ClientTimeout(connect=5, sock_read=5)
_WATCH_TIMEOUT: Final = aiohttp.ClientTimeout(connect=30)
_BATCH_SECONDS: Final = 0.05
_PAGE: Final = 500
_WRITER: Final = {"fieldManager": "vecsched"}


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True


NODES: Final = Resource("v1", "Node", "nodes", namespaced=False)
NAMESPACES: Final = Resource("v1", "Namespace", "namespaces", namespaced=False)
PODS: Final = Resource("v1", "Pod", "pods")
EVENTS: Final = Resource("v1", "Event", "events")
SERVICES: Final = Resource("v1", "Service", "services")


class KubeApiError(Exception):
    """A call that failed. `code` is 0 if there was no answer; unless `was_sent`, it had no effect."""

    def __init__(self, message: str, code: int = 0, *, was_sent: bool = True, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code, self.was_sent, self.retry_after = code, was_sent, retry_after


@contextmanager
def _as_api_error() -> Iterator[None]:
    """Turn any failure of a call into a `KubeApiError`. Another exception would end the worker."""
    try:
        yield
    except KubeApiError:
        raise
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ConfigError) as error:
        raise KubeApiError(str(error) or "no answer", was_sent=False) from None
    except aiohttp.ClientHttpProxyError as error:
        # Its own message has the proxy's URL, and so perhaps a password.
        refusal = f"the proxy refused the connection: {error.status} {error.message}"
        raise KubeApiError(refusal, was_sent=False) from None
    except (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError) as error:
        raise KubeApiError(f"the proxy refused the connection: {error}", was_sent=False) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise KubeApiError(str(error) or "no answer") from None
    except Exception as error:
        # An answer may be JSON of any shape, and not every failure of a connection has an error of its own.
        raise KubeApiError(f"no usable answer ({summary(error)})") from None


class _Status(msgspec.Struct):
    code: int | None = None
    message: str | None = None


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        status = _Status()
        # A proxy or a load balancer may have answered, in a format of its own.
        with suppress(msgspec.DecodeError):
            status = msgspec.json.decode(await response.read(), type=_Status)
        raise _refusal(
            status.code or response.status, status.message, response.headers.get("Retry-After", "")
        )


def _refusal(code: int, message: str | None, retry_after: str = "") -> KubeApiError:
    seconds = min(int(retry_after), 30) if retry_after.isdecimal() else 0
    return KubeApiError((message or "").strip() or f"HTTP {code}", code, retry_after=seconds)


class Api:
    """Writes wait while the worker's lease is in doubt, since another worker may have taken over.

    A call's `namespace` is by default the worker's. `uid` and `version` are preconditions: if the object has
    another uid or resourceVersion, nothing is changed and the error's code is 409.
    """

    def __init__(self, namespace: str | None) -> None:
        config = read_config()
        self.server: str = config.cluster.server
        self.is_down = False  # as the service has been told, or is with the next report
        self.namespace = namespace or config.namespace
        try:
            self._credentials = Credentials(config)
            self._pool = ConnectionPool(config, self._credentials)
        except (ConfigError, OSError, ValueError) as error:
            raise InvalidInput(
                f"{config.path}: its address, certificates or keys cannot be used ({error}). Fix them."
            ) from None
        self._semaphore = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._writable_until, self._renewed = -math.inf, asyncio.Event()

    async def close(self) -> None:
        await self._credentials.close()
        await self._pool.close()

    def allow_writes(self, until: float) -> None:
        self._writable_until = until
        self._renewed.set()

    async def _wait_until_writable(self) -> None:
        while boottime() >= self._writable_until:
            self._renewed.clear()
            await self._renewed.wait()

    def _path(self, kind: Resource, namespace: str | None, name: str = "") -> str:
        """`name` may end in a subresource, as in `train/status`."""
        path = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
        if kind.namespaced and namespace != EVERYWHERE:
            path += f"/namespaces/{namespace or self.namespace}"
        return quote(f"{path}/{kind.plural}/{name}".removesuffix("/"))

    async def _fetch(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] = {},
        body: Object | None = None,
        timeout: aiohttp.ClientTimeout = _CALL_TIMEOUT,
    ) -> bytes:
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = (
            None if body is None else aiohttp.BytesPayload(msgspec.json.encode(body), content_type=media_type)
        )
        async with self._pool.send(method, path, query, timeout, payload) as response:
            await _raise_for_status(response)
            return await response.read()

    async def _call(
        self, method: str, path: str, query: Mapping[str, str] = {}, body: Object | None = None
    ) -> Object:
        async with self._semaphore:
            if method != "GET":
                await self._wait_until_writable()
            with _as_api_error():
                answer: Object = msgspec.json.decode(await self._fetch(method, path, query, body), type=dict)
                return answer

    async def probe(self, seconds: float) -> None:
        """Raise unless the server answers from its store. Being throttled is an answer."""
        try:
            with _as_api_error():
                # An exec plugin has a time limit of its own, and a better error.
                await self._credentials.current()
                async with asyncio.timeout(seconds):
                    await self._fetch("GET", self._path(PODS, None, "vecsched-probe"))
        except KubeApiError as error:
            if error.code not in (404, 429):
                raise

    async def get(self, kind: Resource, name: str, *, namespace: str | None = None) -> Object | None:
        with _unless_missing():
            return await self._call("GET", self._path(kind, namespace, name))
        return None

    async def items(self, kind: Resource, labels: Selector, *, namespace: str | None = None) -> list[Object]:
        found = await self._call("GET", self._path(kind, namespace), _selecting(labels))
        return found.get("items") or []

    async def pods(self, labels: Mapping[str, str], *, namespace: str | None = None) -> list[Object]:
        return await self.items(PODS, labels, namespace=namespace)

    async def create(self, kind: Resource, manifest: Object, *, namespace: str | None = None) -> Object:
        """Create an object in `namespace`, or else in the manifest's, or else in the worker's.

        A field that the server does not know is refused: dropped, it might be the one with our labels.
        """
        path = self._path(kind, namespace or manifest.get("metadata", {}).get("namespace"))
        typed = {"apiVersion": kind.api_version, "kind": kind.kind, **manifest}
        return await self._call("POST", path, {**_WRITER, "fieldValidation": "Strict"}, typed)

    async def patch(
        self,
        kind: Resource,
        name: str,
        changes: Object,
        *,
        namespace: str | None = None,
        uid: str | None = None,
        version: str | None = None,
    ) -> Object | None:
        """Apply a merge patch. Return the object as it then is, or None if there is none."""
        if conditions := _preconditions(uid, version):
            changes = {**changes, "metadata": {**changes.get("metadata", {}), **conditions}}
        try:
            with _unless_missing():
                return await self._call("PATCH", self._path(kind, namespace, name), _WRITER, changes)
        except KubeApiError as error:
            # The server takes another object's uid for an attempt to change that field.
            if uid is not None and error.code == 422 and "metadata.uid" in str(error):
                error.code = 409
            raise
        return None

    async def delete(
        self,
        kind: Resource,
        name: str,
        grace: int | None = None,
        *,
        namespace: str | None = None,
        uid: str | None = None,
        version: str | None = None,
    ) -> None:
        """Delete an object, if there is one, and have what it owns deleted in the background."""
        options = {"propagationPolicy": "Background", **_delete_options(grace, uid, version)}
        with _unless_missing():
            await self._call("DELETE", self._path(kind, namespace, name), body=options)

    async def evict(
        self,
        pod: str,
        grace: int | None = None,
        *,
        namespace: str | None = None,
        uid: str | None = None,
        version: str | None = None,
    ) -> None:
        """Evict a pod, if there is one. While a PodDisruptionBudget forbids that, the error's code is 429."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod},
            "deleteOptions": _delete_options(grace, uid, version),
        }
        with _unless_missing():
            await self._call("POST", self._path(PODS, namespace, f"{pod}/eviction"), body=eviction)

    async def log(
        self, pod: str, container: str, seconds: int | None, *, namespace: str | None = None
    ) -> list[str]:
        query = {"container": container, "timestamps": "true"}
        if seconds is not None:
            query["sinceSeconds"] = str(seconds)
        with _as_api_error():
            text = await self._fetch(
                "GET", self._path(PODS, namespace, f"{pod}/log"), query, None, _LOG_TIMEOUT
            )
        return [f"{line}\n" for line in text.decode(errors="replace").splitlines()]

    async def listing(
        self,
        kind: Resource,
        namespace: str | None = None,
        labels: Selector | None = None,
        fields: Selector | None = None,
    ) -> AsyncIterator[Object | str]:
        """Yield objects, and last the version of the list."""
        query = {"limit": str(_PAGE), **_selecting(labels, fields)}
        with _as_api_error():
            while True:
                page = msgspec.json.decode(await self._fetch("GET", self._path(kind, namespace), query))
                for each in page["items"] or ():
                    yield each
                if not (next_page := page["metadata"].get("continue")):
                    break
                query["continue"] = next_page
            yield page["metadata"]["resourceVersion"]

    async def changes(
        self,
        kind: Resource,
        version: str,
        namespace: str | None = None,
        labels: Selector | None = None,
        fields: Selector | None = None,
    ) -> AsyncIterator[tuple[str, Object]]:
        """Yield each change after `version`, until the server ends the watch.

        A change after a quiet spell is passed on at once. A stream of them is passed on in batches, so that
        the worker looks at each object, and reports to the service, once for several changes.
        """
        query = {"watch": "true", "resourceVersion": version, **_selecting(labels, fields)}
        with _as_api_error():
            async with self._pool.send("GET", self._path(kind, namespace), query, _WATCH_TIMEOUT) as response:
                await _raise_for_status(response)
                rest, read_at = b"", -math.inf
                async for data in response.content.iter_any():
                    *lines, rest = (rest + data).split(b"\n")
                    for event in map(msgspec.json.decode, lines):
                        if event["type"] == "ERROR":
                            raise _refusal(event["object"].get("code") or 500, event["object"].get("message"))
                        yield event["type"], event["object"]
                    before, read_at = read_at, boottime()
                    if read_at - before < 2 * _BATCH_SECONDS:
                        await asyncio.sleep(_BATCH_SECONDS)


def _selecting(labels: Selector | None, fields: Selector | None = None) -> dict[str, str]:
    return {
        name: ",".join(key if value is None else f"{key}={value}" for key, value in selector.items())
        for name, selector in (("labelSelector", labels), ("fieldSelector", fields))
        if selector
    }


def _preconditions(uid: str | None, version: str | None) -> Object:
    return {key: value for key, value in (("uid", uid), ("resourceVersion", version)) if value is not None}


def _delete_options(grace: int | None, uid: str | None, version: str | None) -> Object:
    return {"gracePeriodSeconds": grace, "preconditions": _preconditions(uid, version) or None}


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except KubeApiError as error:
        if error.code != 404:
            raise
