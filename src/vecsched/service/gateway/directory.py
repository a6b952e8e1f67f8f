"""Which shards have a name.

The gateway has no token, so it asks with the caller's, and what it caches holds for that token alone. For a
shard that does not answer, what that shard said last stands. So a name that two shards have stays ambiguous
while one of them is down, and a repeated submit does not go to the other.
"""

import math
import time
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

import attrs

from vecsched.model.errors import quote
from vecsched.service.errors import forbidden
from vecsched.service.gateway.answers import NAME_THE_SHARD, Answer, ambiguous, unavailable
from vecsched.service.gateway.asking import search
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.shard import Shard

# For how long a shard's word is taken without asking again. A session stays on its shard.
_FRESH_SECONDS: Final = {"queue": 2, "environment": 2, "me": 2, "session": math.inf}
# These are too many to keep, and are seldom asked for twice.
_NOT_KEPT: Final = ("action",)


@attrs.define
class _Entry:
    """What each shard last said of a name, and when they were asked."""

    said: dict[Shard, Any] = attrs.Factory(dict)
    asked_at: float = -math.inf

    def is_fresh(self, request: Request, kind: str) -> bool:
        return not request.is_fresh and time.monotonic() - self.asked_at < _FRESH_SECONDS.get(kind, 0)


class Places(NamedTuple):
    """Where a name is. The `unknown` shards do not answer, and never have about it."""

    holders: list[Shard]
    unknown: list[Shard]


class Located(NamedTuple):
    """`open` are the shards that were asked and take the token, and `missing` those that gave no answer."""

    kind: str
    places: dict[str, Places]
    open: list[Shard]
    missing: list[Shard]

    def home(self, name: str) -> Shard | None:
        """Return the one shard that has a name, or None if it is certain that none has."""
        holders, unknown = self.places[name]
        if len(holders) > 1:
            raise ambiguous(self.kind, name, holders)
        if holders and unknown and (self.kind, name) == ("queue", "default"):
            consequence = 'and it may have a queue "default" too, as every new shard does'
            raise unavailable(unknown, consequence, f"Name another queue, or the shard {NAME_THE_SHARD}.")
        if not holders and self.missing:
            raise unavailable(self.missing, f"and no other shard has {self.kind} {quote(name)}")
        return holders[0] if holders else None


async def locate(
    request: Request, kind: str, names: Iterable[str], *, worker: str = "", briefly: bool = False
) -> Located:
    """Find the shards that have each of some names. `briefly` waits for no slow shard, even if none has."""
    entries: dict[str, _Entry] = {}
    # What one shard says of itself is not kept, since it is not the whole picture.
    is_kept = kind not in _NOT_KEPT and len(request.shards) > 1
    for name in names:
        entries[name] = (is_kept and request.cache.get((request.caller, kind, worker, name))) or _Entry()
    stale = [name for name, entry in entries.items() if not entry.is_fresh(request, kind)]
    accepted, missing = dict[Shard, Answer](), list[Shard]()
    if stale or not entries:
        wanted, body = set(stale), {"kind": kind, "names": stale, "worker": worker}

        def is_enough(answer: Answer) -> bool:
            if answer.is_success:
                wanted.difference_update(answer.json()["names"])
            return answer.is_success and (briefly or not wanted)

        for name in stale:
            # Requests that come meanwhile go by what is known.
            entries[name].asked_at = time.monotonic()
        replies = await search(
            request.shards, lambda shard: request.call(shard, "POST", "/v1/lookups", body), is_enough
        )
        accepted, missing = replies.accepted(), replies.missing
        for shard, answer in replies.answers.items():
            found = set(answer.json()["names"] if answer.is_success else ())
            for name in stale:
                entries[name].said[shard] = name in found
        for name in stale if is_kept else ():
            key = request.caller, kind, worker, name
            request.cache.put(key, entries[name]) if any(entries[name].said.values()) else request.cache.drop(
                key
            )
    places = {
        name: Places(
            [shard for shard in request.shards if entry.said.get(shard)],
            [shard for shard in request.shards if shard not in entry.said],
        )
        for name, entry in entries.items()
    }
    return Located(kind, places, list(accepted), missing)


async def open_shards(request: Request) -> list[Shard]:
    """Return the shards that answer promptly and take the caller's token. If there are none, raise."""
    return (await locate(request, "queue", ())).open


async def default_queue(request: Request) -> str:
    """Return the queue of a submit that names none: the token's only queue, or else `default`."""
    entry: _Entry = request.cache.get(key := (request.caller, "me")) or _Entry()
    if not entry.is_fresh(request, "me"):
        replies = await search(
            request.shards,
            lambda shard: request.call(shard, "GET", "/v1/me"),
            lambda answer: answer.is_success,
        )
        replies.accepted()
        entry.said |= {
            shard: each.json()["queues"] if each.is_success else [] for shard, each in replies.answers.items()
        }
        entry.asked_at = time.monotonic()
        request.cache.put(key, entry)
    if None in entry.said.values() or "default" in (
        queues := {q for some in entry.said.values() for q in some}
    ):
        return "default"
    if len(queues) > 1:
        # A shard that has only one of them would take that for the default.
        raise forbidden('this token is for several queues, and not for "default". Name one of them.')
    # Each shard holds a token only to that shard's queues, so another may know of more.
    if unknown := [shard for shard in request.shards if shard not in entry.said]:
        entry.asked_at = -math.inf
        raise unavailable(unknown, "and this token may have a queue there", "Name the queue.")
    return str(queues.pop()) if queues else "default"
