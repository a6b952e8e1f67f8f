"""One tick: which action is looked at next, and what starts."""

from math import inf

from reference import later_heads, lifecycle, parents, pools, shares, victims, warm
from reference.gate import Gate, choose
from reference.order import Order, Turn
from reference.reservations import BACKFILLS, NEVER, Ends, Reservations, ends_of
from reference.things import HeadState


class Tick:
    def __init__(self, world, chosen_victims):
        self.world = world
        self.chosen_victims = chosen_victims  # The ids that the engine evicted, by the id it evicted for.
        self.unbound = set()  # The children that no reservation binds.
        self.found_stuck = False
        self.placed = []  # Each action, with the demand and the models it brought.
        self.ended = []

    def run(self):
        world = self.world
        # 1. Do what is due, and end the infeasible actions of queues that ask for it.
        self.ended = lifecycle.apply_limits(world)
        self.released = pools.release(world)
        self.shrunk = pools.shrink(world)
        self.finalizers = lifecycle.hand_out_finalizers(world)
        self.in_flight_before = world.in_flight()
        shares.record(world, world.all_owners())
        for nomination in list(world.nominations):
            gate = Gate(world, nomination.action)
            if gate.skip_reason() not in (None, gate.run_cap()) or world.pools_for(nomination.action):
                lifecycle.expire(world, nomination)
        for action in world.ready():
            action.seen = True
            gate = Gate(world, action)
            fails = gate.queue.on_infeasible == "fail" and not world.pools_for(action)
            if fails and gate.skip_reason() == "infeasible":
                lifecycle.end(world, action, "failed")
                self.ended.append((action, "infeasible"))
        self.ended += lifecycle.apply_limits(world)
        self.ended.sort(key=lambda pair: pair[0].number)
        # 2. Nominees go before any queue is served.
        self.start_nominees()
        # 3. Take one step at a time, always in the queue that now comes first.
        self.restart()
        while waiting := [turn for turn in self.turns.values() if self.ordinary_left(turn) or turn.warm_left]:
            self.step(self.order.first(waiting))
        # 4. A queue forgets the heads that it did not find again.
        for turn in self.turns.values():
            turn.queue_state.later_heads = [h for h in turn.later_heads if h in turn.queue_state.later_heads]
            if turn.head is None:
                turn.queue_state.head = None
        self.charged_nominations, world.charged_nominations = world.charged_nominations, []

    def start_nominees(self):
        """Start each nominee that now fits. Charge the nominations that still stand, and end the rest."""
        world = self.world
        reserving = [
            state.queue.priority
            for state in world.queue_states.values()
            if any(
                head and head.reserved_cluster in world.clusters.values()
                for head in (state.head, *state.later_heads)
            )
        ]
        for nomination in list(world.nominations):
            world.charged_nominations = [other for other in world.nominations if other is not nomination]
            gate = Gate(world, nomination.action)
            constraints = {
                cluster: ([world.quota_remaining(gate.queue)], [world.available(cluster)])
                for cluster in gate.usable()
            }
            place = choose(gate, constraints) if gate.queue.priority > max(reserving, default=-inf) else None
            if victims.fits_as_planned(gate, nomination):
                place = world.clusters[nomination.cluster], nomination.models
            if self.may_start(gate) and place:
                world.fired["nominee starts"] += 1
                self.start_ordinary(gate, *place, restarts=False)
        world.charged_nominations = []
        for nomination in list(world.nominations):
            gate = Gate(world, nomination.action)
            if self.may_start(gate) and victims.fits_as_planned(gate, nomination):
                world.fired["nominee starts ahead of a later one"] += 1
                self.start_ordinary(
                    gate, world.clusters[nomination.cluster], nomination.models, restarts=False
                )
            elif self.may_start(gate) and victims.still_awaits(gate, nomination):
                world.charged_nominations.append(nomination)
            else:
                lifecycle.expire(world, nomination)

    def may_start(self, gate):
        return not (gate.run_cap() or self.world.pools_for(gate.action))

    def restart(self):
        """Serve the queues from the beginning, dropping the reservations made so far in this tick."""
        world = self.world
        self.reservations, self.order = Reservations(world, self.unbound), Order(world)
        self.turns = {name: Turn(queue_state, [], []) for name, queue_state in world.queue_states.items()}
        for action in world.ready():
            turn = self.turns[action.queue]
            if not world.nomination_of(action):
                (turn.warm if world.pools_for(action) else turn.unseen).append(action)
            turn.all_warm, turn.warm_left = tuple(turn.warm), bool(turn.warm)

    def ordinary_left(self, turn):
        while turn.phase == "front" and turn.unseen and Gate(self.world, turn.unseen[0]).skip_reason():
            turn.unseen.pop(0)
        return bool(turn.unseen) if turn.phase == "front" else turn.phase != "done"

    def step(self, turn):
        if self.warm_is_next(turn) and not self.growth_gives_way(turn):
            turn.warm_left = bool(turn.warm)
            if turn.warm:
                self.look_warm(turn, turn.warm.pop(0))
        elif turn.phase == "later heads":
            self.find_later_heads(turn)
        elif turn.unseen:
            self.look(turn, turn.unseen.pop(0))
        else:
            turn.phase = "done"
            self.reclaim_behind_head(turn)

    def warm_is_next(self, turn):
        state = turn.queue_state
        if not (turn.warm_left and self.ordinary_left(turn)):
            return turn.warm_left
        if turn.head is None and state.is_overdue(state.head, self.world.now):
            self.world.fired["overdue head puts the ordinary lane first"] += state.warm_first
            return False
        return state.warm_first and turn.phase != "later heads"

    def growth_gives_way(self, turn):
        """Tell whether the next warm action would grow a pool ahead of an older ordinary action."""
        if turn.head or not (turn.unseen and turn.warm) or turn.unseen[0].place > turn.warm[0].place:
            return False
        way_in = warm.enter(self.reservations, turn.warm[0])
        return bool(way_in) and way_in[0].grows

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
        """Look at one ordinary action: skip it, start it, evict for it, make it the head, or leave it."""
        world, gate, place = self.world, Gate(self.world, action), self.reservations.place
        if gate.skip_reason():
            return
        end, backfills = ends_of(action, world.now), gate.queue.policy in BACKFILLS
        counted = turn.head and action not in self.unbound
        if counted and turn.out_of_tries():
            turn.cut_off += (action,)
            if backfills:
                world.fired["past backfill_depth"] += any(map(gate.fits_now, gate.usable()))
                return
            world.fired["limit ignored past backfill_depth"] += place(gate, end) != place(gate, NEVER)
            end = NEVER
        found = place(gate, end)
        if counted and backfills:
            turn.tried += any(map(gate.fits_now, gate.usable()))
        elif counted:
            turn.tried += found is None and place(gate, Ends(world.now, world.now)) is not None
        if found:
            self.reservations.shrink(gate, *found, end)
            world.fired[f"{gate.queue.policy} candidate starts"] += turn.head is not None
            world.fired["child overtakes a stuck head"] += turn.head is not None and not counted
            self.start_ordinary(gate, *found)
        elif turn.head is None and not victims.preempt(
            gate, self.chosen_victims[action.id], self.reservations
        ):
            self.make_head(turn, gate)

    def start_ordinary(self, gate, cluster, models, *, restarts=True):
        starts_pool = gate.action.options.environment is not None
        self.world.fired["pool starts"] += starts_pool
        gate.queue_state.warm_first = True
        self.start(gate, cluster, models, starts_pool and restarts)

    def start(self, gate, cluster, models, adds_seats):
        world, action = self.world, gate.action
        lifecycle.start(world, action, cluster, gate.demand, models)
        self.placed.append((action, gate.demand, models))
        waiting = [a for a in world.ready() if not world.nomination_of(a)]
        if adds_seats and any(a.options.environment == action.options.environment for a in waiting):
            world.fired["restart for new seats"] += 1
            self.restart()

    def make_head(self, turn, gate):
        """Make an action its queue's head, and let it reserve as its queue allows."""
        world, state, turn.head, turn.phase = self.world, turn.queue_state, gate.action, "later heads"
        known = [head for head in (state.head, *state.later_heads) if head and head.action is gate.action]
        state.head = known[0] if known else HeadState(gate.action, world.now)
        world.fired["later head becomes the first"] += state.head in state.later_heads
        state.later_heads = [head for head in state.later_heads if head is not state.head]
        overdue = state.is_overdue(state.head, world.now)
        world.fired[f"overdue {gate.queue.policy} head"] += overdue
        world.fired["a younger action is the head"] += any(a.age < turn.head.age for a in turn.unseen)
        turn.head_is_short_of_quota = gate.short_of_quota()
        if not overdue and gate.queue.policy == "greedy_capacity":
            return
        if not self.found_stuck and parents.stuck(gate):
            world.fired["head stuck on parents"] += 1
            self.found_stuck = True
            self.unbound = {action for action in world.pending() if action.parent in self.in_flight_before}
            self.restart()
        else:
            self.reservations.add(gate, state.head)

    def find_later_heads(self, turn):
        """Have the later heads reserve, the remembered ones first. If one starts, the step ends there."""
        world, state = self.world, turn.queue_state
        if later_heads.allows_later_heads(world, state):
            remembered = [head for head in state.later_heads if head not in turn.later_heads]
            for head in sorted(remembered, key=lambda head: head.action.place):
                gate, end = Gate(world, head.action), ends_of(head.action, world.now)
                is_eligible = head.action in turn.unseen and not gate.skip_reason()
                if is_eligible and (place := self.reservations.place(gate.as_later_head(), end)):
                    world.fired["later head starts"] += 1
                    turn.unseen.remove(head.action)
                    self.reservations.shrink(gate, *place, end)
                    self.start_ordinary(gate, *place)
                    return
                if not (is_eligible and self.establish(turn, gate, head, is_remembered=True)):
                    state.later_heads.remove(head)
            for action in turn.unseen:
                gate, head = Gate(world, action), HeadState(action, world.now)
                if not gate.skip_reason() and self.establish(turn, gate, head, is_remembered=False):
                    state.later_heads.append(head)
        turn.phase = "behind"
        if state.queue.order == "shortest" and state.queue.policy in BACKFILLS:
            turn.unseen.sort(key=lambda action: (-action.priority, _typical_runtime(action)))
        elif state.queue.policy == "predictive_backfill":
            turn.unseen.sort(key=lambda action: (-action.priority, ends_of(action, 0).predicted))

    def establish(self, turn, gate, head, *, is_remembered):
        """Make an action a later head if it qualifies, and tell whether it does."""
        clusters = gate.action not in self.unbound and later_heads.clusters_as_head(turn, gate, is_remembered)
        if not clusters:
            return False
        turn.later_heads += (head,)
        if gate.queue.policy in BACKFILLS or turn.queue_state.is_overdue(head, self.world.now):
            self.world.fired[f"later {gate.queue.policy} head reserves"] += 1
            self.reservations.add(gate, head, clusters)
        return True

    def reclaim_behind_head(self, turn):
        """Evict for the actions behind a head. Once one finds no victims, its equals do not try."""
        world, queue = self.world, turn.queue_state.queue
        if not queue.preempt or (queue.policy in BACKFILLS and turn.out_of_tries()):
            return
        strict = [each for each in self.reservations.made if each.head is turn.head and each.strict]
        if strict and (strict[0].short_of_quota or set(strict[0].usable) == set(world.routes(queue))):
            return
        failed = [] if turn.head in world.have_evicted else [_likeness(turn.head)]
        for action in world.ready():
            gate = Gate(world, action)
            if action.queue != queue.name or action.place <= turn.head.place or _likeness(action) in failed:
                continue
            if world.nomination_of(action) or world.pools_for(action) or gate.skip_reason():
                continue
            if self.reservations.keeps_last_place_from(gate):
                continue
            if not victims.preempt(gate, self.chosen_victims[action.id], self.reservations, is_behind=True):
                failed += [] if action in world.have_evicted else [_likeness(action)]


def _typical_runtime(action):
    return inf if action.typical is None or action.options.environment else action.typical


def _likeness(action):
    options = action.options
    return (
        action.demand,
        action.kind,
        options.environment,
        options.clusters,
        options.prefer,
        victims.is_preemptible(action),
    )
