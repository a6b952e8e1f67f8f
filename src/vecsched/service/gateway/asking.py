"""Asking several shards at once, without letting one that is down hold up the others."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Final, NamedTuple, TypeAlias

from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import Answer, Relayed, unavailable
from vecsched.service.gateway.shard import Shard

Question: TypeAlias = Callable[[Shard], Awaitable[Answer]]

# How long the other shards are waited for once one has what was looked for.
GRACE_SECONDS: Final = 0.5


class Replies(NamedTuple):
    """The `answers` are in the order of the shards. Those that gave none, or failed, are `missing`."""

    answers: dict[Shard, Answer]
    missing: list[Shard]

    @property
    def successes(self) -> dict[Shard, Answer]:
        return {shard: answer for shard, answer in self.answers.items() if answer.is_success}

    @property
    def strangers(self) -> list[Shard]:
        """The shards that do not know the caller's token."""
        return [shard for shard, answer in self.answers.items() if answer.status == 401]

    def accepted(self) -> dict[Shard, Answer]:
        """Return the answers of the shards that know the token. Raise if there is none, or a refusal."""
        for answer in self.answers.values():
            if not answer.is_success and answer.status != 401:
                raise Relayed(answer)
        if successes := self.successes:
            return successes
        if self.missing:
            raise unavailable(
                self.missing,
                "and no other shard takes this token" if self.answers else "so nothing can be done",
            )
        raise Relayed(next(iter(self.answers.values())))


async def _try(question: Question, shard: Shard) -> Answer | None:
    try:
        answer = await question(shard)
    except Refused:
        return None
    return None if answer.status >= 500 else answer


def _replies(shards: list[Shard], given: dict[Shard, Answer]) -> Replies:
    return Replies(
        {each: given[each] for each in shards if each in given},
        [each for each in shards if each not in given],
    )


async def ask_all(shards: Iterable[Shard], question: Question) -> Replies:
    """Wait for every shard that is up. One that stalls is given up as soon as its probes show that."""
    asked = list(shards)
    answers = await asyncio.gather(*(_try(question, shard) for shard in asked))
    return _replies(
        asked, {shard: each for shard, each in zip(asked, answers, strict=True) if each is not None}
    )


async def search(shards: list[Shard], question: Question, is_enough: Callable[[Answer], bool]) -> Replies:
    """Ask shards for something that one of them is likely to have. The question must change nothing.

    `is_enough` is given each answer. Once it is true, the other shards get a short time to say that they have
    the thing too. One that takes longer is not asked again, until it has answered or no other has the thing.
    """
    now, given, deadline = asyncio.get_running_loop().time, dict[Shard, Answer](), None
    unasked = [shard for shard in shards if not shard.is_prompt]
    tasks = {asyncio.create_task(_try(question, each)): each for each in shards if each.is_prompt}
    try:
        while tasks or (unasked and deadline is None):
            if not tasks:
                tasks, unasked = {asyncio.create_task(_try(question, each)): each for each in unasked}, []
            left = None if deadline is None else max(deadline - now(), 0)
            if not (
                done := (await asyncio.wait(tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED))[0]
            ):
                while tasks:
                    task, shard = tasks.popitem()
                    shard.note_overdue(task)
            for task in done:
                shard = tasks.pop(task)
                if (answer := task.result()) is not None:
                    given[shard] = answer
                    if is_enough(answer) and deadline is None:
                        deadline = now() + GRACE_SECONDS
    finally:
        for task in tasks:
            task.cancel()
    return _replies(shards, given)
