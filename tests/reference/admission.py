"""Whether a queue and its tenant take one more action, or one more open run."""

from fractions import Fraction

from vecsched.model import Rejected


def _reached(count, limit):
    return limit is not None and count >= limit


def active_line(world, queue, run):
    line = world.lines.get(queue)
    if line is None:
        raise Rejected("unknown_queue", queue)
    if line.draining and run not in line.runs:
        raise Rejected("not_active", queue)
    return line


def check_action(world, queue, run, moving=None):
    """All but the submit rate. An action that is `moving` there is not counted against itself."""
    line = active_line(world, queue, run)
    if _reached(sum(a.queue == queue and a is not moving for a in world.unfinished), line.queue.depth):
        raise Rejected("depth", queue)
    if tenant := world.tenant_of(line.queue):
        queues = world.queues_of(tenant)
        others = [a for a in world.unfinished if a.queue in queues and a is not moving]
        if _reached(len(others), tenant.max_actions):
            _refuse(world, "max_actions")
        check_run(world, line, run, moving)
        if _reached(sum(a.run_key == run for a in others), tenant.max_actions_per_run):
            _refuse(world, "max_actions_per_run")


def check_run(world, line, run, moving=None):
    if tenant := world.tenant_of(line.queue):
        queues = world.queues_of(tenant)
        runs = {a.run_key for a in world.unfinished if a.queue in queues}
        runs = runs.union(*(world.lines[name].open_runs for name in queues))
        if (moving.run_key if moving else run) not in runs and _reached(len(runs), tenant.max_runs):
            _refuse(world, "max_runs")


def _refuse(world, limit):
    world.fired[f"refused by {limit}"] += 1
    raise Rejected("tenant_limit", limit)


def refill(account, now):
    rate = account.tenant.submit_rate
    if rate is None:
        account.tokens = None
    else:
        size = Fraction(max(rate, 1))
        gained = Fraction(rate) * Fraction(now - account.counted_at)
        account.tokens = size if account.tokens is None else min(size, account.tokens + gained)
    account.counted_at = now


def take_token(world, queue):
    account = world.accounts.get(world.lines[queue].queue.tenant)
    if account and account.tenant.submit_rate is not None:
        refill(account, world.now)
        if account.tenant.submit_rate == 0 or account.tokens < 1:
            raise Rejected("rate", queue)
        account.tokens -= 1
