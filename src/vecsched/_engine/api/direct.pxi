# Submit, tick and finish for a compiled caller, which is the simulator's event loop.
#
# These do the same work as the methods of `Engine`. They leave out what such a caller has no need of: it sets the time
# itself, its arguments were checked when the trace was read, and it takes placements as numbers and not as objects.

cdef int set_time(Engine e, int64_t now_us) except -1:
    """Do what each method of `Engine` does when it reads the clock. The other functions here do not read it."""
    enter(e)
    e.s.clock.now_us = max(e.s.clock.now_us, now_us)
    return 0


cdef int take_over_max_runtime(Engine e) except -1:
    """Promise, before the first submit, to finish each attempt by its `max_runtime`, so that it needs no timer."""
    e.s.settings.stops_at_max_runtime = False
    return 0


cdef int stop_recording_reasons(Engine e) except -1:
    """Have ticks no longer store each wait's reason for `stats`. No decision changes, nor `explain` after a tick."""
    e.s.settings.records_reasons = False
    return 0


cdef int32_t submit_directly(
    Engine e, str id, demand, str queue, str run, int64_t max_runtime_us, str task, bint preemptible
) except -2:
    """Return the index of the new action."""
    cdef SubmitOptions options = None
    if task is not None or preemptible:
        options = options_or_defaults(None)
        options.task, options.preemptible = task, preemptible
    try:
        return add_action(e, id, demand, queue, run, max_runtime_us, options, None)
    except Rejected as error:
        count_rejection(e, error, id, queue)
        raise


cdef int32_t index_of_action(Engine e, id) except -1:
    return e.actions.require(id)


cdef int tick_directly(Engine e, TickSummary* summary) except -1:
    """Run a tick. If the summary `has_more`, the caller must read the placements and then call `take_the_rest`."""
    cdef const Outbox* outbox = &e.s.outbox
    catch_up(e)
    fill_outbox(e, NEVER, None)
    summary.placed, summary.placed_count = ints(&outbox.placed), outbox.placed.used
    summary.has_more, summary.wakeup_us = outbox.stops.used or outbox.ended.used, e.s.tick.wakeup_us
    return 0


cdef int32_t cluster_of_action(Engine e, int32_t action_id) noexcept:
    """Return the position of an action's cluster, in the order in which the clusters were given."""
    return action_at(e.s, action_id).cluster


cdef object take_the_rest(Engine e):
    """Return the last tick's `Decisions`."""
    return take_decisions(e, None)


cdef int finish_directly(Engine e, int32_t action_id, int outcome) except -1:
    """Report how the attempt of an action in flight has ended."""
    finish_attempt(e, action_id, outcome, True, None)
    return forget_old_actions(e)
