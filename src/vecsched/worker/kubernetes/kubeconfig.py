"""Where the API server is and who the worker is, from a kubeconfig or from the pod's service account."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
import yaml  # type: ignore[import-untyped]  # A kubeconfig is YAML 1.1, in which `no` is false.

from vecsched.model import InvalidInput
from vecsched.model.errors import quote

_HINT: Final = "Set KUBECONFIG to a file with which kubectl works, or run the worker in a pod."
_PLUGIN_VERSIONS: Final = tuple(f"client.authentication.k8s.io/{v}" for v in ("v1", "v1beta1", "v1alpha1"))
_SERVICE_ACCOUNT: Final = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_Entry = TypeVar("_Entry")


class ConfigError(Exception):
    """An address, a certificate or a credential cannot be used."""


class Cluster(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class ExecPlugin(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: str | None = None


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: ExecPlugin | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = msgspec.field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_header(self) -> bool:
        return bool(self.token or self.token_file or self.username)


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class Config(NamedTuple):
    """The current context. Relative paths start at the folder of `path`."""

    path: Path
    cluster: Cluster
    user: User
    namespace: str


def read_config() -> Config:
    """`KUBECONFIG` comes first, as it does for kubectl: a worker in one cluster may serve another."""
    listed = [path for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    if len(listed) > 1:
        raise InvalidInput("KUBECONFIG lists several files. Give the one that has this cluster's context.")
    if not listed and "KUBERNETES_SERVICE_HOST" in os.environ:
        with suppress(FileNotFoundError, KeyError):
            return _service_account()
    path = Path(listed[0] if listed else "~/.kube/config").expanduser()
    try:
        config = _current_context(path, yaml.safe_load(path.read_bytes()))
    except InvalidInput:
        raise
    except OSError as error:
        raise InvalidInput(f"{path}: {error.strerror}. {_HINT}") from None
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        # A parser's message may quote a secret.
        line = getattr(getattr(error, "problem_mark", None), "line", None)
        place = path if line is None else f"{path}:{line + 1}"
        lacks = f": it lacks the key {error}" if isinstance(error, KeyError) else ""
        raise InvalidInput(f"{place}: this is not a whole kubeconfig{lacks}. {_HINT}") from None
    if problem := _unsupported(config.user):
        raise InvalidInput(f"{path}: {problem}")
    return config


def _service_account() -> Config:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority="ca.crt")
    namespace = (_SERVICE_ACCOUNT / "namespace").read_text()
    return Config(_SERVICE_ACCOUNT / "token", cluster, User(token_file="token"), namespace)


def _current_context(path: Path, document: Any) -> Config:
    def entry(kind: str, name: str, shape: type[_Entry]) -> _Entry:
        by_name = {each["name"]: each for each in document.get(f"{kind}s") or ()}
        if name not in by_name:
            hint = "Choose one with kubectl config use-context." if kind == "context" else _HINT
            raise InvalidInput(f"{path}: there is no {kind} {quote(name)}. {hint}")
        given = {key: value for key, value in by_name[name][kind].items() if value is not None}
        try:
            return msgspec.convert(given, shape)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"{path}: the {kind} {quote(name)} is not valid ({error}). Fix it.") from None

    if not document.get("current-context"):
        raise InvalidInput(f"{path}: it has no current context. Choose one with kubectl config use-context.")
    context = entry("context", document["current-context"], _Context)
    if not context.user:
        raise InvalidInput(f"{path}: the current context has no user. {_HINT}")
    cluster, user = entry("cluster", context.cluster, Cluster), entry("user", context.user, User)
    return Config(path.absolute(), cluster, user, context.namespace or "default")


def _unsupported(user: User) -> str | None:
    if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
        return "as-uid, as-groups and as-user-extra need a user to impersonate. Name one with `as`."
    if user.has_header or user.has_certificate:
        return None
    if user.exec is None:
        return (
            "auth-provider is not supported. Use an exec plugin or a token." if user.auth_provider else None
        )
    if user.exec.api_version not in _PLUGIN_VERSIONS:
        version = quote(user.exec.api_version)
        return f"the exec plugin's apiVersion {version} is unknown. Write {_PLUGIN_VERSIONS[0]}."
    if user.exec.interactive_mode == "Always":
        return (
            "the exec plugin has interactiveMode: Always, and a worker has nobody to ask. "
            "Use a plugin that needs no terminal, or a service account's token."
        )
    return None
