"""The API server, through lightkube, in plain dicts and with one kind of error."""

import asyncio
import math
import os
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final, TypeAlias

import httpx2
import yaml  # type: ignore[import-untyped]  # A kubeconfig is YAML 1.1, in which `no` is false.
from lightkube import AsyncClient, KubeConfig, SingleConfig
from lightkube.exceptions import ApiError, ConfigError
from lightkube.generic_resource import GenericGlobalResource, GenericNamespacedResource, create_api_info
from lightkube.types import CascadeType, PatchType

from vecsched._boottime import boottime
from vecsched._plugins import summary
from vecsched.model import InvalidInput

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
    except (httpx2.HTTPError, OSError, ValueError) as error:
        raise KubeApiError(str(error) or "no answer") from None
    except Exception as error:
        # The HTTP stack does not map every failure to an error of its own. Under uvloop, a connection that
        # is reset just as it opens raises AttributeError, and lightkube has errors for an incomplete answer.
        raise KubeApiError(f"no usable answer ({summary(error)})") from None


def _credentials() -> SingleConfig:
    """`KUBECONFIG` comes first, as it does for kubectl: a worker in one cluster may serve another."""
    hint = "Set KUBECONFIG to a file with which kubectl works, or run the worker in a pod."
    listed = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    if len(listed) > 1:
        raise InvalidInput("KUBECONFIG lists several files. Give the one that has this cluster's context.")
    if not listed and "KUBERNETES_SERVICE_HOST" in os.environ:
        with suppress(ConfigError, KeyError):
            return KubeConfig.from_service_account().get()  # type: ignore[return-value]
    path = Path(listed[0] if listed else "~/.kube/config").expanduser()
    try:
        config = KubeConfig.from_dict(yaml.safe_load(path.read_bytes()), fname=path.absolute()).get()
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}. {hint}") from None
    except ConfigError as error:
        raise InvalidInput(f"{path}: {error}. Choose one with kubectl config use-context.") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        # A parser's message may quote a secret.
        line = getattr(getattr(error, "problem_mark", None), "line", None)
        place = path if line is None else f"{path}:{line + 1}"
        lacks = f": it lacks the key, cluster or user {error}" if isinstance(error, KeyError) else ""
        raise InvalidInput(f"{place}: this is not a whole kubeconfig{lacks}. {hint}") from None
    if config is None or config.user is None:
        raise InvalidInput(f"{path}: the current context has no user. {hint}")
    return config


class Api:
    """Writes wait while the worker's lease is in doubt, since another worker may have taken over."""

    def __init__(self, namespace: str | None) -> None:
        config = _credentials()
        self.server: str = config.cluster.server
        self.is_down = False  # as the service has been told, or is with the next report
        self.namespace = namespace or config.namespace
        try:
            # Apart, so that watches and logs never hold the connections that writes need.
            self._calls, self._watches, self._logs = (
                AsyncClient(config, self.namespace, httpx2.Timeout(seconds), field_manager="vecsched")
                for seconds in (_CALL_SECONDS, _CALL_SECONDS, _LOG_SECONDS)
            )
        except (ConfigError, OSError, ssl.SSLError, ValueError, httpx2.InvalidURL) as error:
            raise InvalidInput(
                f"{config.fname}: its address, certificates or keys cannot be used ({error}). Fix them."
            ) from None
        self._semaphore = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._writable_until, self._renewed = -math.inf, asyncio.Event()

    async def close(self) -> None:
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
                async with asyncio.timeout(seconds):
                    await self._watches.get(PODS, "vecsched-probe")
        except KubeApiError as error:
            if error.code not in (404, 429):
                raise

    async def get(self, kind: Resource, name: str) -> Object | None:
        async with self._semaphore:
            with _unless_missing(), _as_api_error():
                found: Object = await self._calls.get(kind, name)
                return found
        return None

    async def pods(self, labels: Mapping[str, str]) -> list[Object]:
        async with self._semaphore:
            with _as_api_error():
                return [each async for each in self._calls.list(PODS, labels=dict(labels))]

    async def create(self, kind: Resource, manifest: Object) -> Object:
        """A field that the server does not know is refused: dropped, it might be the one with our labels.

        lightkube's own `create` cannot ask for that.
        """
        async with self._semaphore:
            await self._wait_until_writable()
            with _as_api_error():
                created: Object = await self._calls._client.request(
                    "post", obj=kind(manifest), params={"fieldValidation": "Strict"}
                )
                return created

    async def patch(self, kind: Resource, name: str, changes: Object) -> None:
        async with self._semaphore:
            await self._wait_until_writable()
            with _unless_missing(), _as_api_error():
                await self._calls.patch(kind, name, changes, patch_type=PatchType.MERGE)

    async def delete(self, kind: Resource, name: str, grace: int | None = None) -> None:
        async with self._semaphore:
            await self._wait_until_writable()
            with _unless_missing(), _as_api_error():
                await self._calls.delete(kind, name, grace_period=grace, cascade=CascadeType.BACKGROUND)

    async def log(self, pod: str, container: str, seconds: int | None) -> list[str]:
        with _as_api_error():
            lines = self._logs.log(pod, container=container, since=seconds, timestamps=True)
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


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except KubeApiError as error:
        if error.code != 404:
            raise
