"""One tick: who is looked at next, and what starts."""

from dataclasses import dataclass
from fractions import Fraction

from reference.amounts import PLENTY, asked, total
from reference.gate import Gate, choose
from reference.holds import Holds
from reference.state import Action, Head, Line


@dataclass(eq=False)
class Turn:
    """A queue's progress through one tick."""

    line: Line
    unseen: list
    head: Action | None = None
    tried: int = 0  # The candidates counted against `backfill_depth`.
    cut_off: tuple = ()  # The candidates that came after the last one it allows.

    def out_of_tries(self):
        depth = self.line.queue.backfill_depth
        return depth is not None and self.tried >= depth


class Tick:
    def __init__(self, world):
        self.world = world
        self.holds = Holds(world)
        self.turns = {}
        self.placed = []
        self.ended = []

    def run(self):
        world = self.world
        for action in world.pending():
            action.seen = True
            gate = Gate(world, action)
            if gate.queue.on_infeasible == "fail" and gate.passed_over() == "infeasible":
                world.end(action, "failed")
                self.ended.append(action)
        self.turns = {name: Turn(line, world.pending(name)) for name, line in world.lines.items()}
        while waiting := [turn for turn in self.turns.values() if turn.unseen]:
            turn = min(waiting, key=self.precedence)
            self.look(turn, turn.unseen.pop(0))
        for turn in self.turns.values():
            if turn.head is None:
                turn.line.head = None

    def precedence(self, turn):
        line, action = turn.line, turn.head or turn.unseen[0]
        if self.overdue(line, action):
            return -line.queue.priority, 0, line.head.since, action.number
        return -line.queue.priority, 1, self.dominant_share(line.queue), action.number

    def overdue(self, line, action):
        due = line.overdue_at()
        return due is not None and due <= self.world.now and action.number <= line.head.action.number

    def dominant_share(self, queue):
        used = total(asked(a.demand.total) for a in self.world.in_flight(queue=queue.name))
        shares = [0]
        for name, amount in used.items():
            sizes = [site.hardware.capacity[name] for site in self.world.sites.values()]
            if fleet := sum(size for size in sizes if size < PLENTY):
                shares.append(Fraction(amount, fleet) / Fraction(queue.weight))
        return max(shares)

    def look(self, turn, action):
        world, gate = self.world, Gate(self.world, action)
        if gate.passed_over():
            return
        end = None if action.max_runtime is None else world.now + action.max_runtime
        backfills = gate.queue.policy == "easy_backfill"
        if turn.head and turn.out_of_tries():
            turn.cut_off += (action,)
            if backfills:
                world.fired["past backfill_depth"] += any(map(gate.passes_now, gate.usable()))
                return
            world.fired["limit ignored past backfill_depth"] += self.place(gate, end) != self.place(
                gate, None
            )
            end = None
        place = self.place(gate, end)
        if turn.head and backfills:
            turn.tried += any(map(gate.passes_now, gate.usable()))
        elif turn.head:
            turn.tried += place is None and self.place(gate, world.now) is not None
        if place:
            self.holds.shrink(gate, *place, end)
            world.start(action, *place)
            self.placed.append(action)
            world.fired[f"{gate.queue.policy} candidate starts"] += turn.head is not None
        elif turn.head is None:
            self.make_head(turn, gate, end)

    def place(self, gate, end):
        return choose(gate, self.holds.limits(gate, end))

    def make_head(self, turn, gate, end):
        line, turn.head = turn.line, gate.action
        if line.head is None or line.head.action is not gate.action:
            line.head = Head(gate.action, self.world.now)
        overdue = self.overdue(line, gate.action)
        self.world.fired[f"overdue {gate.queue.policy} head"] += overdue
        if overdue or gate.queue.policy != "greedy_capacity":
            self.holds.add(gate, end, overdue=overdue)
