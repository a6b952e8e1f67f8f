"""One tick: who is looked at next, and what starts."""

from dataclasses import dataclass
from fractions import Fraction

from reference import lending, lifecycle, parents, victims, warm
from reference.amounts import PLENTY, asked, total
from reference.gate import Gate, choose
from reference.reservations import BACKFILLS, NEVER, Ends, Reservations, ends_of
from reference.things import Action, HeadState, QueueState


@dataclass(eq=False)
class Turn:
    """A queue's progress through one tick."""

    queue_state: QueueState
    unseen: list
    warm: list
    all_warm: tuple = ()
    head: Action | None = None
    tried: int = 0  # The candidates counted against `backfill_depth`.
    cut_off: tuple = ()  # The candidates that came after `backfill_depth` was used up.

    def out_of_tries(self):
        depth = self.queue_state.queue.backfill_depth
        return depth is not None and self.tried >= depth


class Tick:
    def __init__(self, world):
        self.world = world
        self.unbound = set()  # The children that no reservation binds.
        self.found_stuck = False
        self.placed = []  # Each action, with the demand and the models it brought.
        self.ended = []

    def run(self):
        world = self.world
        # 1. Do what is due, and end the infeasible actions of queues that ask for it.
        self.ended = lifecycle.apply_limits(world)
        self.released = lifecycle.release_pools(world)
        self.finalizers = lifecycle.hand_out_finalizers(world)
        self.in_flight_before = world.in_flight()
        for action in world.ready():
            action.seen = True
            gate = Gate(world, action)
            fails = gate.queue.on_infeasible == "fail" and not world.pools_for(action)
            if fails and gate.skip_reason() == "infeasible":
                lifecycle.end(world, action, "failed")
                self.ended.append((action, "infeasible"))
        self.ended.sort(key=lambda pair: pair[0].number)
        # 2. Heads that evicted others go before any queue is served.
        self.start_nominees()
        # 3. Look at one action at a time, always from the queue that now comes first.
        self.restart()
        while waiting := [turn for turn in self.turns.values() if turn.unseen or turn.warm]:
            turn = min(waiting, key=self.precedence)
            if self.warm_is_next(turn) and not self.growth_gives_way(turn):
                self.look_warm(turn, turn.warm.pop(0))
            else:
                self.look(turn, turn.unseen.pop(0))
        # 4. A queue that found no head forgets its old one.
        for turn in self.turns.values():
            if turn.head is None:
                turn.queue_state.head = None
        self.charged_nominations, world.charged_nominations = world.charged_nominations, []

    def start_nominees(self):
        """Start each nominee that now fits. Charge the nominations that still stand, and drop the rest."""
        world = self.world
        for nomination in list(world.nominations):
            gate = Gate(world, nomination.action)
            stands = not (gate.skip_reason() or world.pools_for(nomination.action))
            constraints = {
                cluster: ([world.quota_remaining(gate.queue)], [world.available(cluster)])
                for cluster in gate.usable()
            }
            if stands and (place := choose(gate, constraints)):
                world.fired["nominee starts"] += 1
                gate.queue_state.warm_first = True
                self.start(gate, *place, False)
            elif stands and victims.still_awaits(gate, nomination):
                world.charged_nominations.append(nomination)
            else:
                world.fired["nomination lapses"] += 1
                lifecycle.drop_nomination(world, nomination.action)

    def nomination_of(self, action):
        return next(
            (nomination for nomination in self.world.nominations if nomination.action is action), None
        )

    def restart(self):
        """Serve the queues from the beginning, dropping the reservations made so far in this tick."""
        world = self.world
        self.reservations = Reservations(world, self.unbound)
        self.turns = {name: Turn(queue_state, [], []) for name, queue_state in world.queue_states.items()}
        for action in world.ready():
            turn = self.turns[action.queue]
            (turn.warm if world.pools_for(action) else turn.unseen).append(action)
            turn.all_warm = tuple(turn.warm)

    def warm_is_next(self, turn):
        if not (turn.warm and turn.unseen):
            return bool(turn.warm)
        due = turn.queue_state.overdue_at()
        if turn.head is None and due is not None and due <= self.world.now:
            self.world.fired["overdue head puts the ordinary lane first"] += turn.queue_state.warm_first
            return False
        return turn.queue_state.warm_first

    def growth_gives_way(self, turn):
        """Tell whether the next warm action would grow a pool ahead of an older ordinary action."""
        if turn.head or not turn.unseen or turn.unseen[0].number > turn.warm[0].number:
            return False
        way_in = warm.enter(self.reservations, turn.warm[0])
        return bool(way_in) and way_in[0].grows

    def precedence(self, turn):
        """Return a queue's sort key. The queue with the least key is served next."""
        queue_state, age = turn.queue_state, self.age(turn)
        if self.overdue(queue_state, age):
            return -queue_state.queue.priority, 0, queue_state.head.since, age
        rank = 1 if lending.is_below(self.world, queue_state.queue) else 2
        return -queue_state.queue.priority, rank, self.dominant_share(queue_state.queue), age

    def age(self, turn):
        """Return the submission number that stands for a queue when its age breaks a tie."""
        ordinary = [turn.head] if turn.head else turn.unseen
        waiting = [a for a in turn.all_warm if a.state == "pending" and not Gate(self.world, a).run_cap()]
        waiting += [a for a in ordinary if a is turn.head or not Gate(self.world, a).skip_reason()]
        return min(action.number for action in waiting or ordinary or turn.warm)

    def overdue(self, queue_state, age):
        due = queue_state.overdue_at()
        return due is not None and due <= self.world.now and age <= queue_state.head.action.number

    def dominant_share(self, queue):
        used = total(asked(consumer.charged.total) for consumer in self.world.charged_to(queue))
        shares = [0]
        for name, amount in used.items():
            sizes = [cluster.hardware.capacity[name] for cluster in self.world.clusters.values()]
            if fleet := sum(size for size in sizes if size < PLENTY):
                shares.append(Fraction(amount, fleet) / Fraction(queue.weight))
        return max(shares)

    def look_warm(self, turn, action):
        if not (way_in := warm.enter(self.reservations, action)):
            return
        gate, models = way_in
        self.world.fired["pool grows" if gate.grows else "takes a seat"] += 1
        self.world.fired["warm action overtakes a head"] += turn.head is not None
        if gate.grows:
            self.reservations.shrink(gate, gate.pool.cluster, models, NEVER)
        turn.queue_state.warm_first = False
        self.start(gate, gate.pool.cluster, models, gate.grows and gate.pool.environment.concurrency > 1)

    def look(self, turn, action):
        """Look at one ordinary action: skip it, start it, make it the head, or leave it waiting."""
        world, gate = self.world, Gate(self.world, action)
        if gate.skip_reason():
            return
        end = ends_of(action, world.now)
        if self.nomination_of(action):
            return None if turn.head else self.make_head(turn, gate, end)
        backfills = gate.queue.policy in BACKFILLS and not self.nomination_of(turn.head)
        counted = turn.head and action not in self.unbound
        if counted and turn.out_of_tries():
            turn.cut_off += (action,)
            if backfills:
                world.fired["past backfill_depth"] += any(map(gate.fits_now, gate.usable()))
                return
            world.fired["limit ignored past backfill_depth"] += self.place(gate, end) != self.place(
                gate, NEVER
            )
            end = NEVER
        place = self.place(gate, end)
        if counted and backfills:
            turn.tried += any(map(gate.fits_now, gate.usable()))
        elif counted:
            turn.tried += place is None and self.place(gate, Ends(world.now, world.now)) is not None
        if place:
            self.reservations.shrink(gate, *place, end)
            world.fired[f"{gate.queue.policy} candidate starts"] += turn.head is not None
            world.fired["child overtakes a stuck head"] += turn.head is not None and not counted
            world.fired["pool starts"] += action.options.environment is not None
            turn.queue_state.warm_first = True
            self.start(gate, *place, action.options.environment is not None)
        elif turn.head is None:
            self.make_head(turn, gate, end)

    def start(self, gate, cluster, models, adds_seats):
        world, action = self.world, gate.action
        lifecycle.start(world, action, cluster, gate.demand, models)
        self.placed.append((action, gate.demand, models))
        if adds_seats and any(a.options.environment == action.options.environment for a in world.ready()):
            world.fired["restart for new seats"] += 1
            self.restart()

    def place(self, gate, end):
        return choose(gate, self.reservations.constraints(gate, end))

    def make_head(self, turn, gate, end):
        """Make an action its queue's head, and let it evict or reserve as its queue allows."""
        world, queue_state, turn.head = self.world, turn.queue_state, gate.action
        if queue_state.head is None or queue_state.head.action is not gate.action:
            queue_state.head = HeadState(gate.action, world.now)
        overdue = self.overdue(queue_state, gate.action.number)
        world.fired[f"overdue {gate.queue.policy} head"] += overdue
        if gate.queue.policy == "predictive_backfill":
            turn.unseen.sort(key=lambda action: ends_of(action, 0).predicted)
        nomination = self.nomination_of(gate.action)
        if nomination is None and gate.queue.preempt and world.gate == "enforce":
            nomination = victims.preempt(gate)
        if nomination:
            return self.reservations.add_for_nominee(gate, nomination)
        if not overdue and gate.queue.policy == "greedy_capacity":
            return
        if not self.found_stuck and parents.stuck(gate):
            world.fired["head stuck on parents"] += 1
            self.found_stuck = True
            self.unbound = {action for action in world.pending() if action.parent in self.in_flight_before}
            self.restart()
        else:
            self.reservations.add(gate, end, overdue=overdue)
