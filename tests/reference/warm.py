"""Which pool a warm action enters."""

from reference.gate import Gate
from reference.reservations import NEVER
from reference.things import NOTHING


class PoolGate(Gate):
    """The gate to one pool: for a free seat or, if the pool is full, for one more replica."""

    def __init__(self, world, action, pool):
        super().__init__(world, action)
        self.pool = pool
        self.grows = not world.free_seats(pool, action.kind, "empty")
        self.demand = pool.environment.demand if self.grows else NOTHING
        self.kind = action.kind if self.grows else None

    def usable(self):
        return [self.pool.cluster]

    def may_grow(self):
        return len(self.world.open_replicas(self.pool)) < self.pool.environment.replicas[1]

    def fits_now(self, cluster):
        has_slot = self.grows or self.world.free_seats(self.pool, self.action.kind, "now")
        return bool(has_slot) and super().fits_now(cluster)


def entrances(world, action):
    """Return a gate to each pool that has a free seat, then to each that may still grow."""
    gates = [PoolGate(world, action, pool) for pool in world.pools_for(action)]
    gates = [gate for gate in gates if not gate.grows or gate.may_grow()]
    return sorted(gates, key=lambda gate: gate.grows)


def _age_for_draining(world, action):
    """An action counts as no older than the first of its queue that waits for the same thing."""
    state = world.queue_states[action.queue]
    has_run_caps = (state.queue.run_concurrency, state.queue.per_run_concurrency) != (None, None)

    def waits_for(a):
        is_capped = has_run_caps or a.run_key in state.run_limits
        run = a.run or a.run_key in state.runs if is_capped else None
        options = a.options
        return (
            a.queue,
            options.environment,
            a.kind,
            options.clusters,
            options.prefer,
            options.preemptible,
            a.parent,
            run,
        )

    first = next((a for a in world.ready() if waits_for(a) == waits_for(action)), action)
    return max(action.age, first.age)


def draining_for(reservations, gate):
    """Return the overdue heads that keep an action out of a pool, so that the pool can drain."""
    world, action = gate.world, gate.action
    payers = {replica.queue for replica in world.replicas_in(gate.pool)}

    def drains(reservation):
        queues = world.queues_of(world.owners(world.queue_of(reservation.head))[-1])
        if world.queue_of(reservation.head).priority < gate.queue.priority:
            return False
        return (
            reservation.head.queue == action.queue
            or gate.pool.cluster in reservation.shared
            or payers & set(queues)
        )

    def is_before(head):
        if head.queue == action.queue:
            return head.place < action.place
        return head.age < _age_for_draining(world, action)

    older = [
        reservation
        for reservation in reservations.binding(action)
        if is_before(reservation.head) and not reservation.is_later
    ]
    return [reservation.head for reservation in older if reservation.overdue and drains(reservation)]


def enter(reservations, action):
    """Return the gate through which a warm action enters a pool and the models it gets, or None."""
    world = reservations.world
    for gate in entrances(world, action):
        if gate.run_cap() or draining_for(reservations, gate):
            continue
        if not gate.grows and gate.fits_now(gate.pool.cluster):
            return gate, ()
        if gate.grows and (place := reservations.place(gate, NEVER)):
            return gate, place[1]
    return None
