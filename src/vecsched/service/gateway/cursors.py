"""A place in each of several shards' lists or streams, as one text that any gateway can read."""

import base64
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import msgspec

from vecsched.model.errors import InvalidInput
from vecsched.service.gateway.shard import Shard

# A shard's own cursor, or None for its beginning.
Place: TypeAlias = int | str | None


class Cursor(NamedTuple):
    """`places` has the shards that are not finished, and `missing` those that were left out on the way."""

    places: dict[Shard, Place]
    missing: list[Shard]


def encode(places: Mapping[Shard, Place], missing: Iterable[Shard] = ()) -> str:
    plain = {shard.name: place for shard, place in places.items()}, [shard.name for shard in missing]
    return base64.urlsafe_b64encode(msgspec.json.encode(plain)).decode().rstrip("=")


def decode(text: str | None, shards: list[Shard]) -> Cursor:
    """Read a cursor. Without one, every shard is at its beginning."""
    if text is None:
        return Cursor(dict.fromkeys(shards), [])
    try:
        data = base64.urlsafe_b64decode(f"{text}==")
        places, missing = msgspec.json.decode(data, type=tuple[dict[str, Place], list[str]])
    except (ValueError, RecursionError):
        places, missing = {}, []
    if not places or {*places, *missing} - {shard.name for shard in shards}:
        raise InvalidInput("after is not a cursor of these shards. Give the `next` of the page before.")
    return Cursor(
        {shard: places[shard.name] for shard in shards if shard.name in places},
        [shard for shard in shards if shard.name in missing],
    )
