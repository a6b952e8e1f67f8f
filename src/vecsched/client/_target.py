"""Where the service is and how to be let in: from arguments, the environment, or a local server's note."""

import os
import re
import ssl
import time
from collections.abc import Iterable
from typing import Final, NamedTuple
from urllib.parse import quote as percent_encode

import httpx

from vecsched._local import LocalServer, default_state, local_servers
from vecsched.client._errors import Forbidden, Unavailable
from vecsched.model.errors import InvalidInput, quote
from vecsched.model.names import parse_name

# A server that was started a moment ago, as by `vecsched serve &`, has yet to leave its note and its token.
_START_SECONDS: Final = 6


class Target(NamedTuple):
    urls: list[str]
    token: str
    ca: str | None


def find_target(
    url: str | Iterable[str] | None,
    token: str | None,
    ca: str | os.PathLike[str] | None,
    shard: str | None = None,
) -> Target:
    """A `shard` becomes part of each URL, which is how a request names one. An empty one is none."""
    if shard not in (None, ""):
        shard = parse_shard(shard, "shard")
    elif shard is None and (named := os.environ.get("VECSCHED_SHARD", "").strip()):
        shard = parse_shard(named, "VECSCHED_SHARD")
    given = (os.environ.get("VECSCHED_URL") or "") if url is None else url
    texts = given.replace(",", " ").split() if isinstance(given, str) else given
    urls = list(dict.fromkeys(map(parse_url, texts)))
    token = (token or os.environ.get("VECSCHED_TOKEN") or "").strip()
    authority = os.fspath(ca or os.environ.get("VECSCHED_CA") or "") or None
    if not (urls and token):
        server = _local(urls, needs_token=not token)
        urls, token, authority = urls or [server.url], token or server.token() or "", authority or server.ca
    if not (token.isascii() and token.isprintable()):
        raise Forbidden("the token holds characters that no token has. Copy it again.")
    if shard:
        urls = [f"{re.sub('(?<!/)/shards/[^/]+$', '', url)}/shards/{shard}" for url in urls]
    return Target(urls, token, authority)


def parse_shard(name: object, what: str) -> str:
    """Return a shard's name, which must be fit to stand in a URL as it is."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
        raise InvalidInput(
            f"{what} {quote(name)} is not the name of a shard. Use at most 63 letters, digits, dots, hyphens "
            "and underscores, and begin with a letter or a digit."
        )
    return name


def tls_context(urls: list[str], ca: str | None) -> ssl.SSLContext | None:
    """Return what checks the servers' certificates. It is slow to load, so without TLS there is none."""
    if not any(url.startswith("https:") for url in urls):
        return None
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InvalidInput(f"{ca}: cannot be used ({error.strerror}). Give a certificate as PEM.") from None
    # So that the server's own certificate will do as the authority.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def http_options(urls: list[str], token: str, ca: str | None) -> dict[str, object]:
    verify = tls_context(urls, ca) or False
    # A proxy named in the environment is for the internet, and must not see the token.
    return {"headers": {"Authorization": f"Bearer {token}"}, "verify": verify, "trust_env": False}


def segment(name: object, what: str) -> str:
    """Return a name as one part of a path. Dots are encoded too, or `..` would be resolved away."""
    return percent_encode(parse_name(name, what), safe="").replace(".", "%2E")


def parse_url(text: str) -> str:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        is_good = (
            url.scheme in ("http", "https") and url.host and not url.userinfo and (url.port or 0) < 2**16
        )
    except (httpx.InvalidURL, ValueError):
        is_good = False
    if not is_good:
        raise InvalidInput(f"{quote(text)} is not a server's URL. Write one such as http://127.0.0.1:7410.")
    return str(url.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/v1")


def _local(urls: list[str], needs_token: bool) -> LocalServer:
    spelt = {url.replace("//localhost:", "//127.0.0.1:") for url in urls} | set(urls)
    may_be_local = not urls or any(httpx.URL(url).host in ("127.0.0.1", "::1") for url in spelt)
    until = time.monotonic() + (_START_SECONDS if may_be_local else 0)
    while True:
        servers = [server for server in local_servers() if not urls or server.url in spelt]
        if not urls and len(servers) > 1:
            usual = [server for server in servers if server.state == str(default_state().resolve())]
            if not usual:
                listed = ", ".join(server.url for server in servers)
                raise InvalidInput(f"several servers run on this machine: {listed}. Set VECSCHED_URL to one.")
            servers = usual
        for server in servers:
            if not needs_token or server.token():
                return server
        if time.monotonic() >= until:
            break
        time.sleep(0.05)
    if urls or servers:
        raise Forbidden(f"there is no token for {(urls or [servers[0].url])[0]}. Set VECSCHED_TOKEN.")
    raise Unavailable("no server runs on this machine. Start one with `vecsched serve`, or set VECSCHED_URL.")
