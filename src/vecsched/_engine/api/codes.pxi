# The public enums, and the codes that stand for their members in the tables.

STATES = {
    PENDING: State.PENDING, ASSIGNED: State.ASSIGNED, RUNNING: State.RUNNING, STOPPING: State.STOPPING,
    SUCCEEDED: State.SUCCEEDED, FAILED: State.FAILED, CANCELLED: State.CANCELLED, TIMED_OUT: State.TIMED_OUT,
}

REASONS = {
    NEW: Reason.NEW,
    INFEASIBLE: Reason.INFEASIBLE,
    NO_CLUSTER: Reason.NO_CLUSTER,
    NO_WORKER: Reason.NO_WORKER,
    RUN_CONCURRENCY: Reason.RUN_CONCURRENCY,
    PER_RUN_CONCURRENCY: Reason.PER_RUN_CONCURRENCY,
    ACTION_CONCURRENCY: Reason.ACTION_CONCURRENCY,
    QUEUE_RESOURCES: Reason.QUEUE_RESOURCES,
    WORKER_SLOTS: Reason.WORKER_SLOTS,
    CLUSTER_CAPACITY: Reason.CLUSTER_CAPACITY,
    FRAGMENTED: Reason.FRAGMENTED,
    BEHIND_HEAD: Reason.BEHIND_HEAD,
    WOULD_DELAY_HEAD: Reason.WOULD_DELAY_HEAD,
    RESERVED: Reason.RESERVED,
    ENVIRONMENT_FULL: Reason.ENVIRONMENT_FULL,
    BACKOFF: Reason.BACKOFF,
    PREEMPTING: Reason.PREEMPTING,
    DEADLOCK: Reason.DEADLOCK,
    DEPENDENCY: Reason.DEPENDENCY,
    NOT_BEFORE: Reason.NOT_BEFORE,
    HELD: Reason.HELD,
}

CAUSES = {
    NO_CAUSE: None, BY_PREEMPTION: "preemption", BY_MAX_RUNTIME: "max_runtime", BY_DEADLINE: "deadline",
    BY_CANCEL: "cancel", BY_MAX_QUEUED_TIME: "max_queued_time", BY_INFEASIBLE: "infeasible",
    BY_DEPENDENCY: "dependency_failed",
}

cdef dict OUTCOME_CODES = {"succeeded": DID_SUCCEED, "failed": DID_FAIL, "stopped": DID_STOP, "lost": WAS_LOST}
cdef dict GATE_CODES = {Gate.ENFORCE: GATE_ENFORCE, Gate.SHADOW: GATE_SHADOW, Gate.OFF: GATE_OFF}

assert {*STATES.values()} == {*State} and {*REASONS.values()} == {*Reason}, "a state or a reason has no code"
