"""One tick: who is looked at next, and what starts."""

from dataclasses import dataclass
from fractions import Fraction

from reference import lending, lifecycle, parents, victims, warm
from reference.amounts import PLENTY, asked, total
from reference.gate import Gate, choose
from reference.holds import BACKFILLS, NEVER, Ends, Holds, ends_of
from reference.things import Action, Head, Line


@dataclass(eq=False)
class Turn:
    """A queue's progress through one tick."""

    line: Line
    unseen: list
    warm: list
    all_warm: tuple = ()
    head: Action | None = None
    tried: int = 0  # The candidates counted against `backfill_depth`.
    cut_off: tuple = ()  # The candidates that came after the last one it allows.

    def out_of_tries(self):
        depth = self.line.queue.backfill_depth
        return depth is not None and self.tried >= depth


class Tick:
    def __init__(self, world):
        self.world = world
        self.unbound = set()  # The children that no hold binds.
        self.found_stuck = False
        self.placed = []  # Each action, with the demand and the models it brought.
        self.ended = []

    def run(self):
        world = self.world
        self.ended = lifecycle.apply_limits(world)
        self.released = lifecycle.release_pools(world)
        self.leases = lifecycle.hand_out_leases(world)
        self.flying_before = world.in_flight()
        for action in world.ready():
            action.seen = True
            gate = Gate(world, action)
            fails = gate.queue.on_infeasible == "fail" and not world.pools_for(action)
            if fails and gate.passed_over() == "infeasible":
                lifecycle.end(world, action, "failed")
                self.ended.append((action, "infeasible"))
        self.ended.sort(key=lambda pair: pair[0].number)
        self.start_claimants()
        self.afresh()
        while waiting := [turn for turn in self.turns.values() if turn.unseen or turn.warm]:
            turn = min(waiting, key=self.precedence)
            if self.warm_is_next(turn) and not self.growth_gives_way(turn):
                self.look_warm(turn, turn.warm.pop(0))
            else:
                self.look(turn, turn.unseen.pop(0))
        for turn in self.turns.values():
            if turn.head is None:
                turn.line.head = None
        self.claimed, world.claimed = world.claimed, []

    def start_claimants(self):
        world = self.world
        for claim in list(world.claims):
            gate = Gate(world, claim.action)
            stands = not (gate.passed_over() or world.pools_for(claim.action))
            limits = {
                site: ([world.budget_left(gate.queue)], [world.free_room(site)]) for site in gate.usable()
            }
            if stands and (place := choose(gate, limits)):
                world.fired["claimant starts"] += 1
                gate.line.warm_first = True
                self.start(gate, *place, False)
            elif stands and victims.still_awaits(gate, claim):
                world.claimed.append(claim)
            else:
                world.fired["claim lapses"] += 1
                lifecycle.drop_claim(world, claim.action)

    def claim_of(self, action):
        return next((claim for claim in self.world.claims if claim.action is action), None)

    def afresh(self):
        world = self.world
        self.holds = Holds(world, self.unbound)
        self.turns = {name: Turn(line, [], []) for name, line in world.lines.items()}
        for action in world.ready():
            turn = self.turns[action.queue]
            (turn.warm if world.pools_for(action) else turn.unseen).append(action)
            turn.all_warm = tuple(turn.warm)

    def warm_is_next(self, turn):
        if not (turn.warm and turn.unseen):
            return bool(turn.warm)
        due = turn.line.overdue_at()
        if turn.head is None and due is not None and due <= self.world.now:
            self.world.fired["overdue head puts the ordinary lane first"] += turn.line.warm_first
            return False
        return turn.line.warm_first

    def growth_gives_way(self, turn):
        if turn.head or not turn.unseen or turn.unseen[0].number > turn.warm[0].number:
            return False
        way_in = warm.enter(self.holds, turn.warm[0])
        return bool(way_in) and way_in[0].grows

    def precedence(self, turn):
        line, age = turn.line, self.age(turn)
        if self.overdue(line, age):
            return -line.queue.priority, 0, line.head.since, age
        rank = 1 if lending.is_below(self.world, line.queue) else 2
        return -line.queue.priority, rank, self.dominant_share(line.queue), age

    def age(self, turn):
        ordinary = [turn.head] if turn.head else turn.unseen
        waiting = [a for a in turn.all_warm if a.state == "pending" and not Gate(self.world, a).run_cap()]
        waiting += [a for a in ordinary if a is turn.head or not Gate(self.world, a).passed_over()]
        return min(action.number for action in waiting or ordinary or turn.warm)

    def overdue(self, line, age):
        due = line.overdue_at()
        return due is not None and due <= self.world.now and age <= line.head.action.number

    def dominant_share(self, queue):
        used = total(asked(holder.charged.total) for holder in self.world.charged_to(queue))
        shares = [0]
        for name, amount in used.items():
            sizes = [site.hardware.capacity[name] for site in self.world.sites.values()]
            if fleet := sum(size for size in sizes if size < PLENTY):
                shares.append(Fraction(amount, fleet) / Fraction(queue.weight))
        return max(shares)

    def look_warm(self, turn, action):
        if not (way_in := warm.enter(self.holds, action)):
            return
        gate, models = way_in
        self.world.fired["pool grows" if gate.grows else "takes a seat"] += 1
        self.world.fired["warm action passes a head"] += turn.head is not None
        if gate.grows:
            self.holds.shrink(gate, gate.pool.site, models, NEVER)
        turn.line.warm_first = False
        self.start(gate, gate.pool.site, models, gate.grows and gate.pool.environment.concurrency > 1)

    def look(self, turn, action):
        world, gate = self.world, Gate(self.world, action)
        if gate.passed_over():
            return
        end = ends_of(action, world.now)
        if self.claim_of(action):
            return None if turn.head else self.make_head(turn, gate, end)
        backfills = gate.queue.policy in BACKFILLS and not self.claim_of(turn.head)
        counted = turn.head and action not in self.unbound
        if counted and turn.out_of_tries():
            turn.cut_off += (action,)
            if backfills:
                world.fired["past backfill_depth"] += any(map(gate.passes_now, gate.usable()))
                return
            world.fired["limit ignored past backfill_depth"] += self.place(gate, end) != self.place(
                gate, NEVER
            )
            end = NEVER
        place = self.place(gate, end)
        if counted and backfills:
            turn.tried += any(map(gate.passes_now, gate.usable()))
        elif counted:
            turn.tried += place is None and self.place(gate, Ends(world.now, world.now)) is not None
        if place:
            self.holds.shrink(gate, *place, end)
            world.fired[f"{gate.queue.policy} candidate starts"] += turn.head is not None
            world.fired["child passes a stuck head"] += turn.head is not None and not counted
            world.fired["pool starts"] += action.request.environment is not None
            turn.line.warm_first = True
            self.start(gate, *place, action.request.environment is not None)
        elif turn.head is None:
            self.make_head(turn, gate, end)

    def start(self, gate, site, models, adds_seats):
        world, action = self.world, gate.action
        lifecycle.start(world, action, site, gate.demand, models)
        self.placed.append((action, gate.demand, models))
        if adds_seats and any(a.request.environment == action.request.environment for a in world.ready()):
            world.fired["afresh for new seats"] += 1
            self.afresh()

    def place(self, gate, end):
        return choose(gate, self.holds.limits(gate, end))

    def make_head(self, turn, gate, end):
        world, line, turn.head = self.world, turn.line, gate.action
        if line.head is None or line.head.action is not gate.action:
            line.head = Head(gate.action, world.now)
        overdue = self.overdue(line, gate.action.number)
        world.fired[f"overdue {gate.queue.policy} head"] += overdue
        if gate.queue.policy == "predictive_backfill":
            turn.unseen.sort(key=lambda action: ends_of(action, 0).predicted)
        claim = self.claim_of(gate.action)
        if claim is None and gate.queue.preempt and world.gate == "enforce":
            claim = victims.preempt(gate)
        if claim:
            return self.holds.add_for_claim(gate, claim)
        if not overdue and gate.queue.policy == "greedy_capacity":
            return
        if not self.found_stuck and parents.stuck(gate):
            world.fired["head stuck on parents"] += 1
            self.found_stuck = True
            self.unbound = {action for action in world.pending() if action.parent in self.flying_before}
            self.afresh()
        else:
            self.holds.add(gate, end, overdue=overdue)
