"""Which queue is served next."""

from dataclasses import dataclass
from math import inf

from reference import guarantees, shares
from reference.gate import Gate
from reference.things import Action, QueueState

HALF_LIVES_UNTIL_FIRST = 4


@dataclass(eq=False)
class Turn:
    """A queue's progress through one pass."""

    queue_state: QueueState
    unseen: list
    warm: list
    all_warm: tuple = ()
    warm_left: bool = False
    phase: str = "front"  # Then "later heads", "behind" and "done".
    head: Action | None = None
    head_is_short_of_quota: bool = False
    later_heads: tuple = ()  # Those that this pass has found.
    tried: int = 0  # The candidates counted against `backfill_depth`.
    cut_off: tuple = ()  # The candidates that came after `backfill_depth` was used up.

    def out_of_tries(self):
        depth = self.queue_state.queue.backfill_depth
        return depth is not None and self.tried >= depth


class Order:
    """The order of one pass over the queues."""

    def __init__(self, world):
        self.world = world
        self.priorities_by_share = {
            state.queue.priority
            for state in world.queue_states.values()
            if state.is_overdue(state.head, world.now) and shares.half_life(world, state.queue)
        }

    def first(self, turns):
        highest = max(turn.queue_state.queue.priority for turn in turns)
        return self._first_at(0, [turn for turn in turns if turn.queue_state.queue.priority == highest])

    def _path(self, turn):
        """Return the tenants that take part in ordering a queue, from the top, and then the queue."""
        queue, *tenants = self.world.owners(turn.queue_state.queue)
        ordering = [t for t in tenants if (t.guaranteed, t.weight, t.half_life) != (None, None, None)]
        return [*reversed(ordering), queue]

    def _first_at(self, depth, turns):
        entrants = []
        for owner in dict.fromkeys(self._path(turn)[depth] for turn in turns):
            under = [turn for turn in turns if self._path(turn)[depth] == owner]
            is_queue = owner is under[0].queue_state.queue
            self.world.fired["a tenant stands for its queues"] += not is_queue and len(under) < len(turns)
            entrants.append((owner, under[0] if is_queue else self._first_at(depth + 1, under)))
        return min(entrants, key=lambda entrant: self._key(*entrant))[1]

    def _key(self, owner, turn):
        world, state, age = self.world, turn.queue_state, self._age(turn)
        if state.head and age <= state.head.action.age:
            half_life = shares.half_life(world, owner)
            if state.is_overdue(state.head, world.now - HALF_LIVES_UNTIL_FIRST * half_life):
                return 1, state.head.since, age
            joins = state.head.since < world.now and state.queue.priority in self.priorities_by_share
            if half_life and (joins or state.is_overdue(state.head, world.now)):
                world.fired["overdue heads go by share"] += 1
                return 2, shares.weighted_share(world, owner), age
        return 3 if guarantees.is_below(world, owner) else 4, shares.weighted_share(world, owner), age

    def _age(self, turn):
        """Return the age that stands for a queue when that breaks a tie."""
        waiting = [a for a in turn.all_warm if a.state == "pending" and not Gate(self.world, a).run_cap()]
        waiting = waiting[:1]
        waiting += [turn.head] if turn.head else turn.unseen[:1]
        return min((action.age for action in waiting), default=inf)
