"""The actions of `admitted`, whose work is a `with` block in this process and not a handler's."""

import re
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Final

from vecsched._internal import Placement
from vecsched.model import Conflict, UnknownAction
from vecsched.model.errors import quote
from vecsched.model.results import Outcome, State, Status, Stop, StopCause
from vecsched.runner._waiters import fail, resolve
from vecsched.scheduler import Scheduler

_ID: Final = re.compile(r"admitted-[0-9a-f]{32}")


class Block:
    """One use of `admitted`. `turn` gets its placement, or the reason that it will have none."""

    def __init__(self, interrupt: Callable[[], object] | None = None) -> None:
        self.id = f"admitted-{uuid.uuid4().hex}"
        self.turn: Future[Placement] = Future()
        self.is_entered = False
        # This ends the block early. Without it, a stop goes to the `stop` handler.
        self.interrupt = interrupt
        self.stop: Stop | None = None

    def stop_error(self) -> Exception:
        assert self.stop is not None
        is_late = self.stop.cause in (StopCause.MAX_RUNTIME, StopCause.DEADLINE)
        message = f"action {quote(self.id)} was stopped ({self.stop.cause})."
        return TimeoutError(message) if is_late else Conflict(message)


class Blocks:
    """The blocks that wait or run, by id. Only the scheduler's owner touches this."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._blocks: dict[str, Block] = {}

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def __contains__(self, id: str) -> bool:
        return id in self._blocks

    def add(self, block: Block) -> None:
        self._blocks[block.id] = block

    def admit(self, placement: Placement) -> None:
        """Let a block begin, unless its attempt was stopped or ended while the placement was being stored."""
        status = self._status(placement.action)
        if status is None or status.attempt != placement.attempt:
            return
        if status.state is State.STOPPING:
            self._scheduler.rollback(placement.action)
        elif status.placement is not None:
            self._scheduler.started(placement.action)
            resolve(self._blocks[placement.action].turn, placement)

    def interrupt(self, stop: Stop) -> bool:
        """Give a stop to its block. Return False if it is for the `stop` handler."""
        block = self._blocks.get(stop.action)
        if block is None or block.interrupt is None:
            return False
        if block.stop is None:
            block.stop = stop
            if block.is_entered:
                block.interrupt()
        return True

    def ended(self, status: Status) -> None:
        """Wake a block whose action ended before its turn."""
        if block := self._blocks.get(status.action):
            why = f"{status.state}: {status.reason}" if status.reason else status.state
            kind = TimeoutError if status.state is State.TIMED_OUT else Conflict
            fail(block.turn, kind(f"action {quote(block.id)} ended before its turn ({why})."))

    def leave(self, block: Block, error: BaseException | None) -> None:
        """End a block's action by how the block ended. A block cannot run twice, so nothing is retried."""
        self._blocks.pop(block.id, None)
        if error is None:
            self._end(block.id, Outcome.SUCCEEDED, None)
        elif block.stop is not None or not block.is_entered or not isinstance(error, Exception):
            self._end(block.id, Outcome.STOPPED, None)
        else:
            self._end(block.id, Outcome.FAILED, repr(error))

    def turn_away(self) -> None:
        """Cancel the blocks that still wait, since the runner is closing."""
        for block in self._blocks.values():
            if not block.turn.done():
                fail(block.turn, Conflict(f"the runner closed before action {quote(block.id)} had its turn."))
                self._end(block.id, Outcome.STOPPED, None)

    def end_restored(self) -> None:
        """End the blocks of an earlier process, which died with it."""
        for status in self._scheduler.actions():
            if status.ended_at is None and _ID.fullmatch(status.action):
                self._end(status.action, Outcome.LOST, "lost")

    def _end(self, id: str, outcome: Outcome, reason: str | None) -> None:
        if not self._scheduler.finish(id, outcome, reason=reason, retry=False):
            with suppress(UnknownAction):
                self._scheduler.cancel(id)

    def _status(self, id: str) -> Status | None:
        try:
            return self._scheduler.status(id)
        except UnknownAction:
            return None
