"""The API server, through lightkube, in plain dicts and with one kind of error."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Final, TypeAlias

import httpx2
from lightkube import AsyncClient, KubeConfig
from lightkube.config.models import Cluster, User
from lightkube.exceptions import ApiError, ConfigError
from lightkube.generic_resource import GenericGlobalResource, GenericNamespacedResource, create_api_info
from lightkube.types import PatchType

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes.connection import ConnectionPool
from vecsched.worker.kubernetes.credentials import Credentials
from vecsched.worker.kubernetes.kubeconfig import Config, read_config

Object: TypeAlias = dict[str, Any]
Resource: TypeAlias = Any

EVERYWHERE: Final = "*"
_CALLS_AT_ONCE: Final = 12
_CALL_SECONDS: Final = 30
_LOG_SECONDS: Final = 5
_PAGE: Final = 500


def resource(api_version: str, kind: str, plural: str, *, namespaced: bool = True) -> Resource:
    """Return a class for lightkube. Its own models would drop the fields that they do not know."""
    group, _, version = api_version.rpartition("/")
    base = GenericNamespacedResource if namespaced else GenericGlobalResource
    return type(kind, (base,), {"_api_info": create_api_info(group, version, kind, plural)})


NODES: Final = resource("v1", "Node", "nodes", namespaced=False)
NAMESPACES: Final = resource("v1", "Namespace", "namespaces", namespaced=False)
PODS: Final = resource("v1", "Pod", "pods")
EVENTS: Final = resource("v1", "Event", "events")
SERVICES: Final = resource("v1", "Service", "services")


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
    except ApiError as error:
        seconds = error.response.headers.get("retry-after", "") if error.response is not None else ""
        code, message = error.status.code or 500, (error.status.message or "").strip()
        retry_after = min(int(seconds), 30) if seconds.isdecimal() else 0
        raise KubeApiError(message or f"HTTP {code}", code, retry_after=retry_after) from None
    except httpx2.HTTPStatusError as error:
        raise KubeApiError(f"HTTP {error.response.status_code}", error.response.status_code) from None
    except (httpx2.ConnectError, httpx2.ConnectTimeout, ConfigError) as error:
        raise KubeApiError(str(error) or "no answer", was_sent=False) from None
    except httpx2.ProxyError as error:
        raise KubeApiError(f"the proxy refused the connection: {error}", was_sent=False) from None
    except (httpx2.HTTPError, OSError, ValueError) as error:
        raise KubeApiError(str(error) or "no answer") from None
    except Exception as error:
        # The HTTP stack does not map every failure to an error of its own. Under uvloop, a connection that
        # is reset just as it opens raises AttributeError, and lightkube has errors for an incomplete answer.
        raise KubeApiError(f"no usable answer ({summary(error)})") from None


def _client(config: Config, credentials: Credentials, namespace: str, seconds: float) -> AsyncClient:
    """Return a client in which lightkube builds requests and reads answers, and our pool sends them."""
    pool = ConnectionPool(config, credentials, seconds)
    bare = KubeConfig.from_one(cluster=Cluster(config.cluster.server), user=User())
    unused = httpx2.AsyncBaseTransport()
    client = AsyncClient(bare, namespace, httpx2.Timeout(seconds), field_manager="vecsched", transport=unused)
    client._client._client = pool  # type: ignore[assignment]
    return client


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
            # Apart, so that watches and logs never hold the connections that writes need.
            self._calls, self._watches, self._logs = (
                _client(config, self._credentials, self.namespace, seconds)
                for seconds in (_CALL_SECONDS, _CALL_SECONDS, _LOG_SECONDS)
            )
        except (ConfigError, OSError, ValueError) as error:
            raise InvalidInput(
                f"{config.path}: its address, certificates or keys cannot be used ({error}). Fix them."
            ) from None
        self._semaphore = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._writable_until, self._renewed = -math.inf, asyncio.Event()

    async def close(self) -> None:
        await self._credentials.close()
        for client in (self._calls, self._watches, self._logs):
            with suppress(KubeApiError), _as_api_error():
                await client.close()

    def allow_writes(self, until: float) -> None:
        self._writable_until = until
        self._renewed.set()

    async def _wait_until_writable(self) -> None:
        while boottime() >= self._writable_until:
            self._renewed.clear()
            await self._renewed.wait()

    async def probe(self, seconds: float) -> None:
        """Raise unless the server answers from its store. Being throttled is an answer."""
        try:
            with _as_api_error():
                # An exec plugin has a time limit of its own, and a better error.
                await self._credentials.current()
                async with asyncio.timeout(seconds):
                    await self._watches.get(PODS, "vecsched-probe")
        except KubeApiError as error:
            if error.code not in (404, 429):
                raise

    async def get(self, kind: Resource, name: str, *, namespace: str | None = None) -> Object | None:
        async with self._semaphore:
            with _unless_missing(), _as_api_error():
                found: Object = await self._calls.get(kind, name, namespace=namespace)
                return found
        return None

    async def items(
        self, kind: Resource, labels: Mapping[str, str], *, namespace: str | None = None
    ) -> list[Object]:
        async with self._semaphore:
            with _as_api_error():
                found = self._calls.list(kind, namespace=namespace, labels=dict(labels))
                return [each async for each in found]

    async def pods(self, labels: Mapping[str, str], *, namespace: str | None = None) -> list[Object]:
        return await self.items(PODS, labels, namespace=namespace)

    async def create(self, kind: Resource, manifest: Object, *, namespace: str | None = None) -> Object:
        """Create an object in `namespace`, or else in the manifest's, or else in the worker's.

        A field that the server does not know is refused: dropped, it might be the one with our labels.
        lightkube's own `create` cannot ask for that.
        """
        async with self._semaphore:
            await self._wait_until_writable()
            with _as_api_error():
                created: Object = await self._calls._client.request(
                    "post", obj=kind(manifest), namespace=namespace, params={"fieldValidation": "Strict"}
                )
                return created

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
        async with self._semaphore:
            await self._wait_until_writable()
            try:
                with _unless_missing(), _as_api_error():
                    patched: Object = await self._calls.patch(
                        kind, name, changes, namespace=namespace, patch_type=PatchType.MERGE
                    )
                    return patched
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
        await self._remove("DELETE", kind, name, namespace, options)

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
        await self._remove("POST", PODS, f"{pod}/eviction", namespace, eviction)

    async def _remove(
        self, method: str, kind: Resource, path: str, namespace: str | None, body: Object
    ) -> None:
        """lightkube's own calls cannot send preconditions."""
        client: Any = self._calls._client
        async with self._semaphore:
            await self._wait_until_writable()
            with _unless_missing(), _as_api_error():
                request = client.prepare_request("delete", kind, name=path, namespace=namespace)
                request.method, request.data = method, body
                client.raise_for_status(await client.send(client.build_adapter_request(request)))

    async def log(
        self, pod: str, container: str, seconds: int | None, *, namespace: str | None = None
    ) -> list[str]:
        with _as_api_error():
            lines = self._logs.log(
                pod, namespace=namespace, container=container, since=seconds, timestamps=True
            )
            return [line async for line in lines]

    async def listing(self, kind: Resource, **where: Any) -> AsyncIterator[Object | str]:
        """Yield objects, and last the version of the list."""
        with _as_api_error():
            found = self._watches.list(kind, chunk_size=_PAGE, **where)
            async for each in found:
                yield each
            yield found.resourceVersion

    async def changes(self, kind: Resource, version: str, **where: Any) -> AsyncIterator[tuple[str, Object]]:
        with _as_api_error():
            async for change in self._watches.watch(kind, resource_version=version, **where):
                yield change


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
