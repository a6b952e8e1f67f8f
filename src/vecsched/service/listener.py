"""The socket, TLS and HTTP server that `serve` and `gateway` share."""

import contextlib
import ipaddress
import logging
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import uvicorn

from vecsched._log import log
from vecsched.model import InvalidInput
from vecsched.service.connections import protocol_with_timeout


class ListenOptions(Protocol):
    @property
    def host(self) -> str: ...
    @property
    def port(self) -> int: ...
    @property
    def tls_cert(self) -> Path | None: ...
    @property
    def tls_key(self) -> Path | None: ...


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # Ours, since the worker must be able to report before the API closes.
        yield


def http_server(app: Any, options: ListenOptions, request_seconds: float = 30) -> uvicorn.Server:
    """Return a server of an ASGI application. It leaves signals to its caller."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        http=protocol_with_timeout(request_seconds),
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=socket.SOMAXCONN,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=2,
        ssl_certfile=options.tls_cert,
        ssl_keyfile=options.tls_key,
    )
    return _Server(config)


def listen(options: ListenOptions) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0].lower()
        raise InvalidInput(
            f"cannot listen on {options.host}:{options.port}: {cause}. Give another --host or --port."
        ) from None
    return listener


def local_url(listener: socket.socket, options: ListenOptions) -> str:
    """Return the URL by which this machine reaches a socket. Warn if others reach it without TLS."""
    host, port = listener.getsockname()[:2]
    if not options.tls_cert and not ipaddress.ip_address(host).is_loopback:
        log("no_tls", logging.WARNING, why="tokens cross the network in the clear; give --tls-cert")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(options.host, options.host)
    return f"http{'s' if options.tls_cert else ''}://{f'[{host}]' if ':' in host else host}:{port}"


def check_tls(options: ListenOptions) -> None:
    if options.tls_cert is None:
        if options.tls_key is not None:
            raise InvalidInput("--tls-key needs its certificate. Give --tls-cert too.")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(options.tls_cert, options.tls_key, "")
    except OSError as error:
        raise InvalidInput(
            f"{options.tls_cert}: the certificate and its key cannot be used ({error.strerror}). "
            "Give PEM files that belong together, and a key without a password."
        ) from None
