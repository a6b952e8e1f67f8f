"""What `vecsched gateway` was told."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import attrs

from vecsched.client._target import parse_shard, parse_url
from vecsched.model.errors import InvalidInput, quote


@attrs.frozen(kw_only=True)
class GatewayOptions:
    """`shards` has the URLs of each shard's servers, and `ca` the authority of their certificates."""

    shards: Mapping[str, list[str]]
    host: str
    port: int
    tls_cert: Path | None = None
    tls_key: Path | None = None
    ca: str | None = None


def parse_shards(texts: Iterable[str]) -> dict[str, list[str]]:
    """Read each `NAME=URL[,URL]`. The result is in the order of the names, so that all gateways agree."""
    shards: dict[str, list[str]] = {}
    owners: dict[str, str] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        if not (urls := list(dict.fromkeys(map(parse_url, listed.replace(",", " ").split())))):
            raise InvalidInput(
                f"--shard {quote(text)} is not a name and its URLs. "
                "Write --shard east=http://leader:7410,http://standby:7410."
            )
        if (name := parse_shard(name.strip(), "--shard")) in shards:
            raise InvalidInput(f"--shard {name} is given twice. Give its URLs once, with commas between.")
        for url in urls:
            if owners.setdefault(url, name) != name:
                raise InvalidInput(
                    f"shards {owners[url]} and {name} both have {url}. Give each its own servers."
                )
        shards[name] = urls
    return dict(sorted(shards.items()))
