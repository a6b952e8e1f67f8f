"""How attempts start and end, time limits and finalizers."""

from reference import pools, ranks, shares
from reference.amounts import assignments_of
from reference.things import Finalizer

CAUSES = [None, "preemption", "max_runtime", "deadline", "cancel"]  # Weakest first.
MOST_LOSSES = 10


def start(world, action, cluster, demand, models):
    """Place an action. `demand` is what it adds to the cluster: its own, a pool's replicas, or nothing."""
    if action.options.environment:
        pools.seat(world, action, cluster, demand, models)
    else:
        action.charged, action.models = demand, models
    if world.use_workers:
        action.worker = _worker_for(world, action, cluster, models)
    drop_nomination(world, action)
    action.state, action.cluster, action.placed_at = "assigned", cluster.name, world.now
    queue_state = world.queue_states[action.queue]
    queue_state.runs[action.run_key] = queue_state.runs.get(action.run_key, 0) + 1
    action.was_head = _stop_being_head(queue_state, action) or action.was_head
    shares.record_for_queue(world, action.queue)


def _worker_for(world, action, cluster, models):
    slots, own = world.free_slots(cluster), world.node_workers(cluster)
    nodes = world.nodes_of(action.replica) if action.replica else [n for n, _ in assignments_of(models)]
    if own and nodes:
        return own[nodes[0]]
    if nodes := world.nodes_to_choose_from(cluster, action.kind):
        world.fired["a worker is chosen by kind"] += 1
        running = {own[node] for node in nodes if world.in_service(cluster, node)}
        slots = {name: free for name, free in slots.items() if name in running}
    return max(slots, key=slots.get)


def nominate(world, nomination):
    nomination.action.was_head = _stop_being_head(world.queue_states[nomination.queue], nomination.action)
    world.nominations.append(nomination)
    world.charged_nominations.append(nomination)


def expire(world, nomination):
    """Return a nominee to its place in its queue."""
    action = nomination.action
    world.fired["nomination lapses"] += 1
    drop_nomination(world, action)
    _resume_as_head(world.queue_states[action.queue], action.was_head)
    action.was_head = None


def expire_on(world, cluster):
    for nomination in [nomination for nomination in world.nominations if nomination.cluster == cluster]:
        expire(world, nomination)


def _resume_as_head(queue_state, head):
    if head and (queue_state.head is None or queue_state.head.action.place > head.action.place):
        queue_state.head = head


def drop_nomination(world, action):
    world.nominations = [nomination for nomination in world.nominations if nomination.action is not action]


def _stop_being_head(queue_state, action):
    queue_state.later_heads = [head for head in queue_state.later_heads if head.action is not action]
    if queue_state.head and queue_state.head.action is action:
        head, queue_state.head = queue_state.head, None
        return head
    return None


def _give_back(world, action):
    """Release the nomination, seat and worker of an action that has just left its queue or its cluster."""
    drop_nomination(world, action)
    pools.leave(world, action)
    world.forget_idle_workers()


def settle_run(world, queue, run_key):
    """Stop counting a run as in flight in a queue once it is closed and has only deferred actions there."""
    queue_state = world.queue_states[queue]
    unfinished = any((a.queue, a.run_key) == (queue, run_key) and not a.deferred for a in world.unfinished)
    if not unfinished and run_key not in queue_state.open_runs:
        queue_state.runs.pop(run_key, None)
        if not any((a.queue, a.run_key) == (queue, run_key) for a in world.unfinished):
            queue_state.run_limits.pop(run_key, None)


def end(world, action, state):
    action.state, action.demand = state, action.placed_demand or action.demand
    world.have_evicted.clear()
    world.fired[f"ends {state}"] += 1
    world.unfinished.remove(action)
    for dependent in world.pending():
        if action in dependent.prerequisites and all(
            each.state == "succeeded" for each in dependent.prerequisites
        ):
            reconsider(world, dependent)
    settle_run(world, action.queue, action.run_key)
    _stop_being_head(world.queue_states[action.queue], action)
    _give_back(world, action)


def reconsider(world, action):
    """Take a pending action out of its queue, and put it back if it is eligible."""
    _stop_being_head(world.queue_states[action.queue], action)
    drop_nomination(world, action)
    action.seen = False
    ranks.settle_deferral(world, action)
    settle_run(world, action.queue, action.run_key)


def set_hold(world, action, is_held):
    if action not in world.unfinished or action.held == is_held:
        return False
    action.held, action.was_head = is_held, None
    world.have_evicted.clear()
    if action.state == "pending":
        reconsider(world, action)
    return True


def requeue(world, action):
    """Make an action pending and new, with whatever `update` gave it."""
    old_queue = action.queue
    _stop_being_head(world.queue_states[old_queue], action)
    action.demand = action.demand if action.next_demand is None else action.next_demand
    action.queue = action.next_queue or old_queue
    action.state, action.seen, action.started, action.stop_sent = "pending", False, False, False
    action.cluster = action.worker = action.placed_at = action.cause = action.eviction = None
    action.next_demand = action.next_queue = action.was_head = action.placed_demand = None
    ranks.settle_deferral(world, action)
    settle_run(world, old_queue, action.run_key)
    _give_back(world, action)


def _next_attempt(world, action, backoff):
    world.fired["update takes effect on a retry"] += (action.next_demand, action.next_queue) != (None, None)
    world.fired["a retry starts from the placed demand"] += action.placed_demand is not None
    requeue(world, action)
    action.attempt += 1
    action.waits_from, action.in_backoff = world.now + backoff, backoff > 0


def _retry_or_end(world, action, state):
    retry = action.options.retry
    if retry is None or action.retries >= retry.count:
        return end(world, action, state)
    _next_attempt(world, action, min(retry.backoff * retry.factor**action.retries, retry.cap))
    action.retries += 1
    world.fired[f"retry instead of {state}"] += 1


def finish(world, action, outcome, retry):
    options, ran = action.options, world.now - action.placed_at
    if options.task is not None:
        if outcome == "succeeded":
            world.history.record(ran, options.task, action.placed_demand or action.demand)
        elif options.max_runtime is not None and ran >= options.max_runtime:
            world.history.record(options.max_runtime, options.task, action.placed_demand or action.demand)
    if options.finalize:
        world.finalizers.append(Finalizer(action, action.attempt, action.cluster, action.worker))
    queue = action.queue
    _note_end_of_attempt(world, action)
    _conclude(world, action, outcome, retry)
    shares.record_for_queue(world, queue)


def _note_end_of_attempt(world, action):
    if action.cause != "preemption":
        world.have_evicted.clear()


def _conclude(world, action, outcome, retry=True):
    if action.cause == "cancel" or (outcome, action.cause) == ("stopped", None):
        end(world, action, "cancelled")
    elif outcome == "succeeded":
        world.fired["success beats a stop"] += action.cause is not None
        end(world, action, "succeeded")
    elif action.cause == "deadline":
        end(world, action, "timed_out")
    elif not retry:
        end(world, action, "timed_out" if action.cause == "max_runtime" else "failed")
    elif action.cause == "max_runtime":
        _retry_or_end(world, action, "timed_out")
    elif action.cause == "preemption":
        _next_attempt(world, action, 0)
    elif outcome == "failed":
        _retry_or_end(world, action, "failed")
    elif action.losses < MOST_LOSSES:
        action.losses += 1
        _next_attempt(world, action, 0)
    else:
        world.fired["lost too often"] += 1
        end(world, action, "failed")


def roll_back(world, action):
    queue_state, head = world.queue_states[action.queue], action.was_head
    _note_end_of_attempt(world, action)
    if action.pool:
        pools.take_back(world, action)
    queue_state.runs[action.run_key] -= 1
    if not queue_state.runs[action.run_key]:
        del queue_state.runs[action.run_key]
    if action.state == "stopping":
        world.fired["rollback while stopping"] += 1
        _conclude(world, action, "stopped")
    else:
        updated = (action.next_demand, action.next_queue) != (None, None)
        requeue(world, action)
        _resume_as_head(queue_state, None if updated or action.deferred else head)
        world.fired["head again after a rollback"] += head is not None and queue_state.head is head
    shares.record_for_queue(world, queue_state.queue.name)


def stop(world, action, cause):
    """Ask an action in flight to stop. Return False if it is already stopping for as strong a cause."""
    if CAUSES.index(cause) <= CAUSES.index(action.cause):
        return False
    world.fired["stronger cause"] += action.cause is not None
    if action.state != "stopping":
        action.stop_order = world.stops = world.stops + 1
    action.state, action.cause = "stopping", cause
    return True


def timers(action):
    """Return the due time of each of an action's timers. If several are due, the first listed wins."""
    options, due = action.options, {}
    if options.deadline is not None and action.cause in (None, "preemption", "max_runtime"):
        due["deadline"] = action.submitted_at + options.deadline
    if ranks.has_failed_dependency(action):
        due["dependency_failed"] = action.submitted_at
    elif action.deferred:
        due |= {"not_before": options.not_before} if action.deferred == "not_before" else {}
    elif action.in_backoff:
        due["backoff"] = action.waits_from
    elif action.state == "pending" and options.max_queued_time is not None:
        due["max_queued_time"] = action.waits_from + options.max_queued_time
    elif action.state in ("assigned", "running") and options.max_runtime is not None:
        due["max_runtime"] = action.placed_at + options.max_runtime
    return due


def apply_limits(world):
    """Act on every timer that is due, the earliest first. Return the actions that ended, with the reasons."""
    ended = []
    while due := [(min(t.values()), a.number, a) for a in world.unfinished if (t := timers(a))]:
        moment, _, action = min(due)
        if moment > world.now:
            break
        limit = next(name for name, moment in timers(action).items() if moment <= world.now)
        if limit == "backoff":
            action.in_backoff = False
        elif limit == "not_before":
            reconsider(world, action)
        elif action.state != "pending":
            stop(world, action, limit)
        elif limit == "max_queued_time":
            _retry_or_end(world, action, "timed_out")
        else:
            end(world, action, "timed_out" if limit == "deadline" else "cancelled")
        if action not in world.unfinished:
            ended.append((action, limit))
    return ended


def hand_out_finalizers(world):
    handed = []
    for finalizer in [finalizer for finalizer in world.finalizers if not finalizer.handed_out]:
        if world.use_workers:
            slots = world.free_slots(world.clusters[finalizer.cluster])
            worker = (
                finalizer.worker if finalizer.worker in slots else max(slots, key=slots.get, default=None)
            )
            if not slots.get(worker):
                world.fired["finalizer waits for a slot"] += 1
                continue
            world.fired["finalizer on another worker"] += worker != finalizer.worker
            finalizer.worker = worker
        finalizer.handed_out = True
        handed.append(finalizer)
    return handed
