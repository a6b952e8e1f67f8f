"""What the gateway answers, and the refusals that are its own."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import suppress
from typing import Any, Final, NamedTuple, Protocol

import msgspec

from vecsched.model.errors import quote
from vecsched.service.errors import Refused

JSON: Final = {"content-type": "application/json"}
NAME_THE_SHARD: Final = "with --shard, VECSCHED_SHARD or a URL that ends in /shards/NAME"
_HEADERS: Final = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class Named(Protocol):
    name: str


class Answer(NamedTuple):
    """A response. With a `stream`, that is its body."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = {}
    stream: AsyncGenerator[bytes] | None = None

    @property
    def is_success(self) -> bool:
        return self.status < 300

    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    def problem(self) -> tuple[str, str]:
        """Return a refusal's code and message. The code is empty if vecsched did not send it."""
        with suppress(ValueError, KeyError, TypeError):
            fields = self.json()
            return str(fields["error"]), str(fields["message"])
        return "", f"it answered {self.status}, and not as vecsched does."


class Relayed(Exception):
    """Ends a request with a shard's own refusal."""

    def __init__(self, answer: Answer) -> None:
        super().__init__()
        self.answer = answer


def json_answer(value: object, status: int = 200) -> Answer:
    return Answer(status, msgspec.json.encode(value), JSON | _HEADERS.get(status, {}))


def refusal(error: Refused) -> Answer:
    return json_answer({"error": error.code, "message": str(error)}, error.status)


def with_shard(item: bytes, shard: Named) -> bytes:
    """Add `shard` to a JSON object, without reading it. A shard's name needs no escaping."""
    if not item.startswith(b'{"'):
        return item
    return b'{"shard":"%s",%s' % (shard.name.encode(), item[1:])


def partial(missing: Iterable[Named]) -> dict[str, Any]:
    """Return the fields by which a merged answer says whether it lacks some shards' part."""
    names = sorted({shard.name for shard in missing})
    return {"partial": bool(names), "missing_shards": names}


def listed(shards: Iterable[Named]) -> str:
    """Name shards in a sentence."""
    *others, last = (quote(name) for name in sorted({shard.name for shard in shards}))
    return f"shards {', '.join(others)} and {last}" if others else f"shard {last}"


def unavailable(missing: Iterable[Named], consequence: str, fix: str = "Try again later.") -> Refused:
    """Refuse a request that changed nothing. Clients of every release repeat one that has this code."""
    return Refused(503, "not_leader", f"no leader of {listed(missing)} answers, {consequence}. {fix}")


def ambiguous(noun: str, name: str, shards: Iterable[Named]) -> Refused:
    message = (
        f"{noun} {quote(name)} is ambiguous: {listed(shards)} each have one. Name the shard {NAME_THE_SHARD}."
    )
    if (noun, name) == ("queue", "default"):
        message += (
            " Every new shard has this queue, so either name another, or delete it on all shards but one."
        )
    return Refused(409, "ambiguous", message)


def crossing(message: str) -> Refused:
    return Refused(400, "cross_shard", message)
