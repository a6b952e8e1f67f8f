"""A caller's request, and the ways of passing it on."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import Any, Final, TypeAlias, TypeVar
from urllib.parse import parse_qsl, unquote, urlencode

import attrs
import msgspec

from vecsched.model.errors import InvalidInput
from vecsched.model.names import parse_name
from vecsched.service.gateway.answers import Answer, with_shard
from vecsched.service.gateway.shard import Shard

T = TypeVar("T")
Changes: TypeAlias = Mapping[str, object]

_CACHED: Final = 100_000


class Cache:
    """What shards have told callers. It can always be asked for again, so the least recently used goes."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        if (entry := self._entries.get(key)) is not None:
            self._entries.move_to_end(key)
        return entry

    def put(self, key: Hashable, entry: object) -> None:
        self._entries[key] = entry
        if len(self._entries) > _CACHED:
            self._entries.popitem(last=False)

    def drop(self, key: Hashable) -> None:
        self._entries.pop(key, None)


@attrs.define
class Request:
    """`path` and `query` are as the caller encoded them, and so is `segment`, the name in the path.

    `shards` are those that it may go to: the one that it names, or else `all_shards`. `caller` is a digest
    of its token. `is_fresh` says that the cache must not stand in for a shard that is up.
    """

    method: str
    path: str
    query: str
    headers: dict[str, str]
    segment: str
    names_shard: bool
    shards: list[Shard]
    all_shards: list[Shard]
    cache: Cache
    caller: bytes
    body: bytes = b""
    is_fresh: bool = False

    @property
    def name(self) -> str:
        try:
            return parse_name(unquote(self.segment, errors="strict"), "the name in the path")
        except UnicodeDecodeError:
            raise InvalidInput("the path is not UTF-8. Percent-encode the name's UTF-8 bytes.") from None

    @property
    def parameters(self) -> dict[str, str]:
        return dict(parse_qsl(self.query, keep_blank_values=True))

    def fields(self, kind: type[T]) -> T | None:
        """Return the fields of the body that routing needs, or None if a shard would refuse them too."""
        try:
            return msgspec.json.decode(self.body, type=kind)
        except (ValueError, RecursionError):
            return None

    def widened(self) -> "Request":
        """Return this request as if it named no shard."""
        return attrs.evolve(self, shards=self.all_shards, names_shard=False)

    async def pass_to(
        self, shard: Shard, *, query: Changes | None = None, body: object = None, patient: bool = False
    ) -> Answer:
        """Send it to a shard. `query` replaces parameters, or with None drops them."""
        text = self.query
        if query is not None:
            text = urlencode(
                {key: each for key, each in {**self.parameters, **query}.items() if each is not None}
            )
        content = self.body if body is None else msgspec.json.encode(body)
        target = f"{self.path}?{text}" if text else self.path
        return await shard.send(self.method, target, self.headers, content, patient=patient)

    async def relay(self, shard: Shard, *, body: object = None) -> Answer:
        """Send it to a shard, and return that shard's answer with its name added."""
        return tagged(await self.pass_to(shard, body=body), shard)

    async def call(self, shard: Shard, method: str, target: str, body: object = None) -> Answer:
        """Put another request to a shard, with the caller's token."""
        return await shard.send(
            method, target, self.headers, b"" if body is None else msgspec.json.encode(body)
        )


def tagged(answer: Answer, shard: Shard) -> Answer:
    return answer._replace(body=with_shard(answer.body, shard)) if answer.is_success else answer
