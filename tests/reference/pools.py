"""How warm pools gain and lose replicas."""

from itertools import count

from reference import shares
from reference.amounts import Way, assignments_of
from reference.things import NOTHING, Pool, Replica
from vecsched.model import Conflict


def seat(world, action, cluster, demand, models):
    """Put an action in a replica. `demand` is what it brings: a gang of replicas, one, or nothing."""
    environment = action.options.environment
    pool = next((p for p in world.pools if (p.environment, p.cluster) == (environment, cluster)), None)
    if pool is None:
        world.pools.append(pool := Pool(environment, cluster))
    if demand is NOTHING:
        action.replica = world.free_seats(pool, action.kind, "now")[0]
        world.fired["a lower replica is passed over"] += any(
            world.has_free_seat(each) and each.number < action.replica.number
            for each in world.open_replicas(pool)
        )
    else:
        action.brought = _grow(world, pool, action, models)
        action.replica = action.brought[0]
    action.pool, pool.idle_since = pool, None


def _grow(world, pool, action, models):
    """Add the minimum of replicas to a pool that has no open one, and otherwise one."""
    demand, added = pool.environment.demand, []
    world.fired["a pool starts beside closed replicas"] += bool(
        world.replicas_in(pool) and not world.open_replicas(pool)
    )
    for index in range(1 if world.open_replicas(pool) else max(pool.environment.replicas[0], 1)):
        pods = []
        for pod_set, each in enumerate(demand.pod_sets):
            of_set = [assignment for assignment in assignments_of(models) if assignment[1] == pod_set]
            pods += of_set[index * each.count : (index + 1) * each.count]
        taken = {replica.number for replica in world.replicas_in(pool)}
        number = next(number for number in count() if number not in taken)
        world.fired["a number is used again"] += number < len(taken)
        way = Way(models, pods)
        added.append(Replica(pool, number, action.queue, pool.cluster.name, demand, way, action, world.now))
        world.replicas.append(added[-1])
    return added


def leave(world, action):
    pool, replica = action.pool, action.replica
    action.pool = action.replica = action.brought = None
    if pool and not world.in_flight(pool=pool):
        pool.idle_since = world.now
    if pool and not world.in_flight(replica=replica):
        replica.idle_since = world.now


def _remove(world, replica):
    world.replicas.remove(replica)
    if not world.replicas_in(replica.pool):
        world.pools.remove(replica.pool)


def take_back(world, action):
    """Undo what an action brought, unless the pool has grown since, or any of that is in use or closed."""
    brought = [replica for replica in action.brought or () if replica in world.replicas]
    latest = [replica for replica in world.replicas if replica.pool is action.pool][-1]
    is_needed = any(r.closed or set(world.in_flight(replica=r)) - {action} for r in brought)
    if latest in brought and not is_needed:
        world.fired["rollback takes replicas back"] += 1
        for replica in brought:
            _remove(world, replica)


def _release_times(world):
    idle = [pool for pool in world.pools if pool.idle_since is not None and world.open_replicas(pool)]
    return {pool: pool.idle_since + pool.environment.idle_ttl for pool in idle}


def _shrink_times(world):
    """Return when each idle replica of a pool that is above its minimum is due to be given up."""
    return {
        replica: replica.idle_since + pool.environment.idle_ttl
        for pool in world.pools
        if pool.environment.shrink and len(world.open_replicas(pool)) > max(pool.environment.replicas[0], 1)
        for replica in reversed(world.open_replicas(pool))
        if not world.in_flight(replica=replica)
    }


def timers(world):
    return [*_release_times(world).values(), *_shrink_times(world).values()]


def _give_up(world, replica):
    replica.closed = True
    world.fired["a release waits to be confirmed"] += world.confirms_releases
    if not world.confirms_releases:
        _remove(world, replica)


def release(world):
    times = _release_times(world)
    due = sorted((pool for pool in times if times[pool] <= world.now), key=times.get)
    for replica in [replica for pool in due for replica in world.open_replicas(pool)]:
        _give_up(world, replica)
    return due


def shrink(world):
    shrunk = []
    while (times := _shrink_times(world)) and min(times.values()) <= world.now:
        shrunk.append(min(times, key=times.get))
        _give_up(world, shrunk[-1])
    return shrunk


def _find(world, *key):
    return next((r for r in world.replicas if (r.pool.environment, r.cluster, r.number) == key), None)


def close(world, environment, cluster, number):
    replica = _find(world, environment, cluster, number)
    if replica is None or replica.closed:
        return False
    world.fired["a replica is closed while in use"] += bool(world.in_flight(replica=replica))
    replica.closed = True
    world.have_evicted.clear()
    return True


def drop(world, environment, cluster, number):
    replica = _find(world, environment, cluster, number)
    if replica is None:
        return False
    if world.in_flight(replica=replica):
        raise Conflict(number)
    _remove(world, replica)
    shares.record_for_queue(world, replica.queue)
    world.have_evicted.clear()
    return True
