"""Connections to the API server as a kubeconfig describes them: TLS, the proxy and the worker's identity."""

import asyncio
import ssl
import tempfile
import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Final
from urllib.parse import quote

import aiohttp
from aiohttp_socks import ProxyConnector
from multidict import CIMultiDict
from yarl import URL

from vecsched.worker.kubernetes.credentials import Credential, Credentials, file_or_data
from vecsched.worker.kubernetes.kubeconfig import Cluster, Config, ConfigError, User

# A watch is read in batches, and this bounds each.
_BUFFER_BYTES: Final = 2**20
_SOCKS_SCHEMES: Final = ("socks5", "socks5h")


class ConnectionPool:
    """Sends requests with the current credential. It has no limit, since each watch holds a connection.

    A connection keeps the client certificate with which it was opened, so a new one needs a new session.
    """

    def __init__(self, config: Config, credentials: Credentials) -> None:
        self._config, self._credentials = config, credentials
        self._server = _url(config.cluster.server.rstrip("/"))
        self._proxy = _proxy_for(config.cluster, self._server)
        self._is_socks = self._proxy is not None and self._proxy.scheme in _SOCKS_SCHEMES
        if self._is_socks and config.cluster.tls_server_name:
            raise ConfigError("tls-server-name does not work through a SOCKS proxy")
        self._certificate = credentials.latest.certificate if credentials.latest else b""
        self._tls = _tls_context(config, self._certificate)
        self._session: aiohttp.ClientSession | None = None
        self._previous: aiohttp.ClientSession | None = None

    @asynccontextmanager
    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        timeout: aiohttp.ClientTimeout,
        body: aiohttp.BytesPayload | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield an answer whose body is yet to be read."""
        url = URL(f"{self._server}{path}", encoded=True).with_query(query)

        async def send_as(credential: Credential) -> aiohttp.ClientResponse:
            session = await self._session_for(credential.certificate)
            return await session.request(
                method,
                url,
                data=body,
                headers={"Authorization": credential.header} if credential.header else None,
                allow_redirects=False,
                proxy=None if self._is_socks else self._proxy,
                server_hostname=self._config.cluster.tls_server_name or None,
                timeout=timeout,
            )

        response = await send_as(credential := await self._credentials.current())
        if response.status == 401:
            # The request had no effect, so it is safe to repeat.
            _release(response)
            response = await send_as(await self._credentials.current(refused=credential))
        try:
            yield response
        finally:
            _release(response)

    async def _session_for(self, certificate: bytes) -> aiohttp.ClientSession:
        if self._session is not None and certificate == self._certificate:
            return self._session
        if certificate != self._certificate:
            self._tls, self._certificate = _tls_context(self._config, certificate), certificate
        if self._proxy is not None and self._is_socks:
            proxy = str(self._proxy.with_scheme("socks5"))
            connector: aiohttp.TCPConnector = ProxyConnector.from_url(proxy, ssl=self._tls, limit=0)
        else:
            connector = aiohttp.TCPConnector(ssl=self._tls, limit=0)
        headers = CIMultiDict(_impersonation(self._config.user))
        session = aiohttp.ClientSession(
            connector=connector,
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_BUFFER_BYTES,
        )
        # Calls in flight finish in the previous session, which is closed at the next change.
        oldest, self._previous, self._session = self._previous, self._session, session
        if oldest is not None:
            await oldest.close()
        return session

    async def close(self) -> None:
        for session in filter(None, (self._previous, self._session)):
            await session.close()


def _release(response: aiohttp.ClientResponse) -> None:
    """Drop the connection of an unfinished answer at once. Ending TLS in order would wait for the server."""
    if response.connection is not None and response.connection.transport is not None:
        response.connection.transport.abort()
    response.release()


def report_unless_reset(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Handle an event loop's stray exceptions as usual, except for a future that holds a connection's reset.

    One is left behind at times when the API server dies. The calls that fail with it report that themselves.
    """
    future = context.get("future")
    is_plain = future is not None and not isinstance(future, asyncio.Task)
    if not (is_plain and isinstance(context.get("exception"), ConnectionResetError)):
        loop.default_exception_handler(context)


def _url(text: str) -> URL:
    try:
        return URL(text)
    except ValueError:
        # Its message may quote a proxy's password.
        raise ConfigError("the server or the proxy is not a URL") from None


def _proxy_for(cluster: Cluster, server: URL) -> URL | None:
    """Return the kubeconfig's proxy, or else the one that HTTPS_PROXY and NO_PROXY give for the server."""
    if cluster.proxy_url:
        if cluster.proxy_url.partition("://")[0] not in ("http", "https", *_SOCKS_SCHEMES):
            raise ConfigError("proxy-url must begin with http://, https:// or socks5://")
        return _url(cluster.proxy_url)
    proxies = urllib.request.getproxies()
    proxy = proxies.get(server.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{server.host}:{server.port}"):
        return None
    return _url(proxy if "://" in proxy else f"http://{proxy}")


def _tls_context(config: Config, certificate: bytes) -> ssl.SSLContext:
    cluster = config.cluster
    if cluster.certificate_authority or cluster.certificate_authority_data:
        authority = file_or_data(config, cluster.certificate_authority, cluster.certificate_authority_data)
        # Empty data would mean the system's authorities.
        if not (text := authority.decode("ascii", errors="ignore")):
            raise ConfigError("the certificate authority is empty")
        context = ssl.create_default_context(cadata=text)
        # Verify as kubectl does. Python 3.13's strict mode refuses the authorities of older EKS and MicroK8s
        # clusters, which lack some extensions. The chain, the dates and the name are still checked.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    else:
        context = ssl.create_default_context()
        if cluster.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        # The ssl module reads keys only from files. This one is its owner's alone.
        with tempfile.NamedTemporaryFile() as file:
            file.write(certificate)
            file.flush()
            try:
                context.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise ConfigError(
                    "the client certificate and key are not an unencrypted pair in PEM"
                ) from None
    return context


def _impersonation(user: User) -> Iterator[tuple[str, str]]:
    lists = {"User": [user.as_user], "Uid": [user.as_uid], "Group": user.as_groups}
    lists |= {f"Extra-{quote(key, safe='')}": values for key, values in user.as_user_extra.items()}
    for name, values in lists.items():
        yield from ((f"Impersonate-{name}", value) for value in values if value)
