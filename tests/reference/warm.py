"""Which pool a warm action enters."""

from reference.gate import Gate, choose
from reference.holds import NEVER
from reference.things import NOTHING


class PoolGate(Gate):
    """The gate to one pool, for a seat or for one more replica. Either way the action is warm."""

    def __init__(self, world, action, pool):
        super().__init__(world, action)
        self.pool = pool
        self.grows = world.free_seats(pool) == 0
        self.demand = pool.environment.demand if self.grows else NOTHING

    def usable(self):
        return [self.pool.site]


def entrances(world, action):
    """A gate to each pool that has a seat, then to each that is below its maximum."""
    gates = [PoolGate(world, action, pool) for pool in world.pools_for(action)]
    gates = [gate for gate in gates if not gate.grows or gate.pool.size < gate.pool.environment.replicas[1]]
    return sorted(gates, key=lambda gate: gate.grows)


def draining_for(holds, gate):
    """The overdue heads that keep an action out of a pool."""
    world, action = gate.world, gate.action
    payers = {replicas.queue for replicas in world.replicas if replicas.pool is gate.pool}

    def drains(hold):
        tenant = world.tenant_of(world.queue_of(hold.head))
        queues = world.queues_of(tenant) if tenant else [hold.head.queue]
        if world.queue_of(hold.head).priority < gate.queue.priority:
            return False
        return hold.head.queue == action.queue or gate.pool.site in hold.reserved or payers & set(queues)

    older = [hold for hold in holds.binding(action).values() if hold.head.number < action.number]
    return [hold.head for hold in older if hold.overdue and drains(hold)]


def enter(holds, action):
    """The gate by which an action gets in, and the models it gets, or None."""
    world = holds.world
    for gate in entrances(world, action):
        if gate.run_cap() or draining_for(holds, gate):
            continue
        if not gate.grows and gate.passes_now(gate.pool.site):
            return gate, ()
        if gate.grows and (place := choose(gate, holds.limits(gate, NEVER))):
            return gate, place[1]
    return None
