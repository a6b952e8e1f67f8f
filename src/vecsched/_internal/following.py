"""Keeps a scheduler loaded from a store that another one writes, so that it can take over at short notice."""

from collections.abc import Iterable

from vecsched._engine import cold
from vecsched._engine.persist.follower import EngineFollower
from vecsched._internal.records import Record
from vecsched.scheduler import Scheduler


class Follower:
    """Owns a new scheduler until `finish`. If a call raises anything at all, throw both away."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._follower = scheduler, EngineFollower(scheduler)

    def update(
        self,
        others: Iterable[Record],
        actions: Iterable[Record],
        removed: Iterable[str] = (),
        forgotten: Iterable[str] = (),
    ) -> None:
        """Take all of a store's records the first time, and after that those that have changed.

        They must be of one moment, which their checksums prove. `actions` are the records of actions, in the
        order of submission, and are read one by one after the `others`, which include `meta`. `removed` has
        keys of others and `forgotten` ids of actions that have been deleted since, even if they came back.
        """
        self._follower.update(others, actions, [*removed, *(f"action/{id}" for id in forgotten)])

    def finish(self) -> Scheduler:
        """Return the scheduler, as `restore_and_track` would leave it. The follower cannot be used again."""
        self._follower.finish()
        del self._follower
        self._scheduler._note_restored()
        cold.track_changes(self._scheduler)
        return self._scheduler
