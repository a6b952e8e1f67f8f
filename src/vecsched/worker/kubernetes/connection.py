"""Connections to the API server as a kubeconfig describes them: TLS, the proxy and the worker's identity."""

import ssl
import tempfile
from collections.abc import Iterator
from typing import Any, Final
from urllib.parse import quote

import httpx2
from lightkube.exceptions import ConfigError

from vecsched.worker.kubernetes.credentials import Credential, Credentials, file_or_data
from vecsched.worker.kubernetes.kubeconfig import Config, User

_PROXY_SCHEMES: Final = ("http", "https", "socks5", "socks5h")


class ConnectionPool:
    """Stands in for the HTTP client inside lightkube, which makes only these three calls on it.

    A connection keeps the client certificate with which it was opened, so a new one needs a new client.
    """

    def __init__(self, config: Config, credentials: Credentials, seconds: float) -> None:
        self._config, self._credentials, self._seconds = config, credentials, seconds
        self._certificate = credentials.latest.certificate if credentials.latest else b""
        self._client = self._new_client(self._certificate)
        self._previous: httpx2.AsyncClient | None = None

    def _new_client(self, certificate: bytes) -> httpx2.AsyncClient:
        cluster = self._config.cluster
        if cluster.proxy_url and cluster.proxy_url.partition("://")[0] not in _PROXY_SCHEMES:
            raise ConfigError("proxy-url must begin with http://, https:// or socks5://")
        context = _tls_context(self._config, certificate)
        try:
            return httpx2.AsyncClient(
                base_url=cluster.server,
                verify=context,
                # Without one, HTTPS_PROXY and NO_PROXY apply.
                proxy=cluster.proxy_url or None,
                headers=list(_impersonation(self._config.user)),
                timeout=self._seconds,
                # Each watch holds a connection, and there are some for every namespace that has work.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            )
        except ImportError:
            raise ConfigError("a SOCKS proxy needs `pip install socksio`") from None
        except httpx2.InvalidURL:
            # Its message may quote a proxy's password.
            raise ConfigError("the server or the proxy is not a URL") from None

    def build_request(self, method: str, url: str, **options: Any) -> httpx2.Request:
        request = self._client.build_request(method, url, **options)
        if name := self._config.cluster.tls_server_name:
            request.extensions["sni_hostname"] = name
        return request

    async def send(self, request: httpx2.Request, stream: bool = False) -> httpx2.Response:
        credential = await self._credentials.current()
        response = await self._send(request, credential, stream)
        if response.status_code != 401:
            return response
        # The request had no effect, so it is safe to repeat.
        await response.aclose()
        return await self._send(request, await self._credentials.current(refused=credential), stream)

    async def _send(self, request: httpx2.Request, credential: Credential, stream: bool) -> httpx2.Response:
        if credential.certificate != self._certificate:
            # Calls in flight finish on the previous client, which is closed at the next change.
            client, oldest = self._new_client(credential.certificate), self._previous
            self._previous, self._client, self._certificate = self._client, client, credential.certificate
            if oldest is not None:
                await oldest.aclose()
        if credential.header:
            request.headers["Authorization"] = credential.header
        else:
            request.headers.pop("Authorization", None)
        return await self._client.send(request, stream=stream)

    async def aclose(self) -> None:
        for client in filter(None, (self._previous, self._client)):
            await client.aclose()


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
        context = httpx2.create_ssl_context(verify=not cluster.insecure_skip_tls_verify)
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


def _impersonation(user: User) -> Iterator[tuple[bytes, bytes]]:
    lists = {"User": [user.as_user], "Uid": [user.as_uid], "Group": user.as_groups}
    lists |= {f"Extra-{quote(key, safe='')}": values for key, values in user.as_user_extra.items()}
    for name, values in lists.items():
        yield from ((f"Impersonate-{name}".encode(), value.encode()) for value in values if value)
