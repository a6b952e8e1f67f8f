"""A plain model of docs/scheduling.md, against which the engine is tested.

It shares no code with the engine and keeps no running totals: whatever can be worked out from the
actions is worked out again each time. Keep it slow and easy to check against the page.

    amounts    named quantities, and what a demand comes to
    hardware   what a cluster has, and which pods its nodes can hold
    state      actions, queues, clusters and workers, and the sums over them
    gate       whether an action may start on a cluster
    holds      what a head keeps from the actions after it
    tick       who is looked at next, and what starts
    waits      why an action is still pending
    scheduler  the calls of `vecsched.Scheduler`
"""

from reference.scheduler import ReferenceScheduler

__all__ = ["ReferenceScheduler"]
