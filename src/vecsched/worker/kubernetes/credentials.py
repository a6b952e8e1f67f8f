"""The worker's token or client certificate, renewed as client-go renews it: on expiry, and after a 401."""

import asyncio
import base64
import json
import math
import os
import signal
import time
from contextlib import suppress
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Any, Final, NamedTuple

import msgspec

from vecsched.worker.kubernetes.kubeconfig import Config, ConfigError, ExecPlugin

_PLUGIN_SECONDS: Final = 60
# Tokens and certificates in files are replaced well before they expire.
_FILE_SECONDS: Final = 60
_PLUGIN_EXTENSION: Final = "client.authentication.k8s.io/exec"


class Credential(NamedTuple):
    """`header` is for Authorization, and `certificate` is a chain and its key in PEM. Either may be empty."""

    header: str
    certificate: bytes
    expires_at: float


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Status


class Credentials:
    """Calls that need a new credential at the same time share one run of the plugin."""

    def __init__(self, config: Config) -> None:
        self._config, user = config, config.user
        self._plugin = None if user.has_header or user.has_certificate else user.exec
        self.latest = None if self._plugin else _from_kubeconfig(config)
        self._renewal: asyncio.Task[Credential | ConfigError] | None = None

    async def current(self, refused: Credential | None = None) -> Credential:
        """Return a credential that has not expired, and is newer than the one that the server `refused`."""
        if self.latest is not None and self.latest is not refused and time.time() < self.latest.expires_at:
            return self.latest
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._renew())
        # A caller that gives up must not end the plugin, or a slow one would never finish.
        if isinstance(outcome := await asyncio.shield(self._renewal), ConfigError):
            raise outcome
        return outcome

    async def _renew(self) -> Credential | ConfigError:
        """Return an error in place of raising it, since nobody may be waiting any more."""
        try:
            self.latest = (
                await _run(self._plugin, self._config) if self._plugin else _from_kubeconfig(self._config)
            )
        except ConfigError as error:
            return error
        except (OSError, ValueError) as error:
            return ConfigError(f"the credentials cannot be read: {error}")
        return self.latest

    async def close(self) -> None:
        if self._renewal is not None:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])


def file_or_data(config: Config, path: str, data: str) -> bytes:
    """Return what a pair of fields such as `client-key` and `client-key-data` stand for."""
    return base64.b64decode(data) if data or not path else (config.path.parent / path).read_bytes()


def _from_kubeconfig(config: Config) -> Credential:
    user, header, certificate = config.user, "", b""
    if user.token_file or user.token:
        header = _bearer(
            (config.path.parent / user.token_file).read_text() if user.token_file else user.token
        )
    elif user.username:
        header = f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    if user.has_certificate:
        chain = file_or_data(config, user.client_certificate, user.client_certificate_data)
        certificate = chain + b"\n" + file_or_data(config, user.client_key, user.client_key_data)
    return Credential(header, certificate, time.time() + _FILE_SECONDS)


def _bearer(token: str) -> str:
    # The HTTP client's own complaint would quote the token.
    if not (token := token.strip()).isascii() or not token.isprintable() or not token:
        raise ValueError("the token is not one line of ASCII text")
    return f"Bearer {token}"


async def _run(plugin: ExecPlugin, config: Config) -> Credential:
    name = f"the exec plugin {plugin.command}"
    env = os.environ | {each.name: each.value for each in plugin.env or ()}
    env["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, config)
    command = config.path.parent / plugin.command if os.sep in plugin.command else plugin.command
    try:
        process = await asyncio.create_subprocess_exec(
            command,
            *plugin.args or (),
            env=env,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        hint = " ".join((plugin.install_hint or "").split())
        raise ConfigError(f"{name} cannot be run: {error.strerror}. {hint}".strip(". ")) from None
    try:
        output, complaint = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
    except (TimeoutError, asyncio.CancelledError) as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # Reading to the end closes the pipes. A child that left the group may hold them open.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), 1)
        if isinstance(error, TimeoutError):
            raise ConfigError(f"{name} did not finish in {_PLUGIN_SECONDS} s") from None
        raise
    if process.returncode:
        said = " ".join(complaint.decode(errors="replace").split())[-300:]
        raise ConfigError(f"{name} exited with {process.returncode}: {said or 'it gave no reason'}")
    return _from_output(name, output)


def _exec_info(plugin: ExecPlugin, config: Config) -> str:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.provide_cluster_info:
        cluster = config.cluster
        authority = file_or_data(config, cluster.certificate_authority, cluster.certificate_authority_data)
        extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
        fields = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get(_PLUGIN_EXTENSION),
        }
        spec["cluster"] = {key: value for key, value in fields.items() if value}
    return json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)


def _from_output(name: str, output: bytes) -> Credential:
    """The output is a secret, so no error quotes it."""
    try:
        status = msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError as error:
        raise ConfigError(f"{name} did not print an ExecCredential: {error}") from None
    chain, key, expiry = status.client_certificate_data, status.client_key_data, status.expiration_timestamp
    if bool(chain) != bool(key) or not (chain or status.token):
        raise ConfigError(f"{name} must print a token, or both a certificate and its key")
    return Credential(
        _bearer(status.token) if status.token else "",
        f"{chain}\n{key}".encode() if chain else b"",
        expiry.timestamp() if expiry else math.inf,
    )
