"""One item from the parts that several shards have of it: a token, a run, or a row of usage."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from vecsched.service.gateway.shard import Shard

Item: TypeAlias = dict[str, Any]
Combine: TypeAlias = Callable[[Mapping[Shard, Item]], Item]


def origin(shards: Iterable[Shard]) -> Item:
    """Return the fields that say where an item is from. Its `shard` is None if that is several."""
    names = [shard.name for shard in shards]
    return {"shard": names[0] if len(names) == 1 else None, "shards": names}


def token(parts: Mapping[Shard, Item]) -> Item:
    """Each shard holds a token to its own queues, and to none if it does not have the token's tenant."""
    queues = [part["queues"] for part in parts.values()]
    united = None if None in queues else list(dict.fromkeys(name for some in queues for name in some))
    return {**next(iter(parts.values())), "queues": united, **origin(parts)}


def run(parts: Mapping[Shard, Item]) -> Item:
    states = sum((Counter[str](part["states"]) for part in parts.values()), Counter[str]())
    return {
        **max(parts.values(), key=lambda part: part["open"]),
        "queues": sorted({queue for part in parts.values() for queue in part["queues"]}),
        "actions": states.total(),
        "states": dict(states),
        **origin(parts),
    }
