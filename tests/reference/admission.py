"""Whether a queue and its tenants take one more action, or one more open run."""

from fractions import Fraction

from vecsched.model import Rejected


def _reached(count, limit):
    return limit is not None and count >= limit


def active_queue(world, queue, run):
    queue_state = world.queue_states.get(queue)
    if queue_state is None:
        raise Rejected("unknown_queue", queue)
    if queue_state.draining and run not in queue_state.runs:
        raise Rejected("not_active", queue)
    return queue_state


def check_action(world, queue, run, moving=None):
    """Raise `Rejected` unless a queue takes one more action. `take_token` checks the submit rate.

    An action that `update` is `moving` to the queue is not counted against itself.
    """
    queue_state = active_queue(world, queue, run)
    if _reached(sum(a.queue == queue and a is not moving for a in world.unfinished), queue_state.queue.depth):
        raise Rejected("depth", queue)
    check_run(world, queue_state, run, moving)
    for tenant in world.owners(queue_state.queue)[1:]:
        queues = world.queues_of(tenant)
        others = [a for a in world.unfinished if a.queue in queues and a is not moving]
        if _reached(len(others), tenant.max_actions):
            _refuse(world, "max_actions")
        if _reached(sum(a.run_key == run for a in others), tenant.max_actions_per_run):
            _refuse(world, "max_actions_per_run")


def check_run(world, queue_state, run, moving=None):
    for tenant in world.owners(queue_state.queue)[1:]:
        queues = world.queues_of(tenant)
        runs = {a.run_key for a in world.unfinished if a.queue in queues}
        runs = runs.union(*(world.queue_states[name].open_runs for name in queues))
        if (moving.run_key if moving else run) not in runs and _reached(len(runs), tenant.max_runs):
            _refuse(world, "max_runs")


def _refuse(world, limit):
    world.fired[f"refused by {limit}"] += 1
    raise Rejected("tenant_limit", limit)


def refill(tenant_state, now):
    """Add the tokens that a tenant has earned since its bucket was last counted."""
    rate = tenant_state.tenant.submit_rate
    if rate is None:
        tenant_state.tokens = None
    else:
        size = Fraction(max(rate, 1))
        gained = Fraction(rate) * Fraction(now - tenant_state.counted_at)
        tenant_state.tokens = size if tenant_state.tokens is None else min(size, tenant_state.tokens + gained)
    tenant_state.counted_at = now


def take_token(world, queue):
    tenants = world.owners(world.queue_states[queue].queue)[1:]
    limited = [world.state_of(tenant) for tenant in tenants if tenant.submit_rate is not None]
    for tenant_state in limited:
        refill(tenant_state, world.now)
        if tenant_state.tenant.submit_rate == 0 or tenant_state.tokens < 1:
            raise Rejected("rate", queue)
    for tenant_state in limited:
        tenant_state.tokens -= 1
