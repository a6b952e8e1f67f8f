"""A plain model of docs/scheduling.md, and of the pages it leads to, against which the engine is tested.

It shares no code with the engine and keeps no running totals: whatever can be worked out from the
actions is worked out again each time. Only answers that do not depend on the actions
are remembered. Keep it easy to check against the pages, even where that is slow.

    amounts       named quantities, and what a demand comes to
    hardware      what a cluster has, and which pods fit its nodes
    things        actions, queues, tenants, clusters, workers, pools and finalizers
    state         the sums over them
    admission     whether a queue and its tenant take one more action
    history       past runtimes, and predictions
    ranks         an action's rank, and what keeps it from being eligible
    lifecycle     how attempts start and end, time limits and finalizers
    gate          whether an action may start on a cluster
    nodes         which node each pod gets
    guarantees    what an action borrows
    lending       what is kept idle for guarantees that are not lent
    shares        dominant shares and past use
    victims       whom an action may evict
    soonest       which nodes are free for a head first
    reservations  what a blocked head keeps from the actions after it
    later_heads   which actions behind a head reserve too
    warm          which pool a warm action enters
    parents       whether only parents use what an action lacks
    order         which queue is served next
    tick          which action is looked at next, and what starts
    resizing      changing the size of an attempt in flight
    waits         why an action is still pending
    settings      the calls that change the fleet
    scheduler     the other calls of `vecsched.Scheduler`
"""

from reference.scheduler import ReferenceScheduler

__all__ = ["ReferenceScheduler"]
