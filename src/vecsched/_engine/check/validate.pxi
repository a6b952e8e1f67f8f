# `Scheduler.validate`, and what tests need to see of the tick.


def validate(Engine e):
    enter(e)
    cdef int32_t cluster
    e.demands.sync()
    drop_expired_nominations(e.s)
    check_counts(e)
    check_charges(e)
    check_timeline(e.s)
    check_preemption(e.s)
    for cluster in e.fleet.cluster_ids.values():
        check_node_indexes(e.s, cluster_at(e.s, cluster))
    check_node_work(e.s)
    check_views(e.s, list(e.demands.ids.values()))
    check_amount_views(e.s)
    check_lending_totals(e.s)
    check_queue_ends(e.s)
    check_cluster_index(e.s)
    check_backlogs(e.s)


def forbid_express(Engine e):
    """Have every turn take the general path from now on."""
    enter(e)
    e.fleet.forbid_express()


def short_cut_counts(Engine e):
    """Return how often each of the tick's short cuts has been taken since the engine was made or restored."""
    enter(e)
    return {
        "express_turns": e.s.tick.express_turns, "resumed_passes": e.s.tick.resumed_passes,
        "shadow_cache_hits": e.s.projection.cache_hits,
        "fast_forwards": e.s.projection.fast_forwards, "soonest_plans": e.s.projection.soonest_plans,
    }
