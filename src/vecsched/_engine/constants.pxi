# The engine's names for numbers.
#
# An *axis* is a thing that is counted. The first five are fixed; accelerator models, caps on them
# and custom resources get theirs from `layout.py`. A *vector* has one int64 an axis. Each queue has
# a budget vector and each cluster a room vector, so one test serves for both, and for spare.

cdef enum:
    NONE = -1
    CACHE_LINE = 64
    MAX_AXES = 640
    AXIS_WORDS = 10  # 64-bit words in a set of axes
    MAX_SETS = 64
    MAX_PODS = 1000000
    BUCKETS = 12

cdef enum:
    CPU
    MEMORY
    DISK
    GPU  # every model together
    COUNT  # one an action: `action_concurrency` in a budget, worker slots in a room
    BASE

# The next four follow the enums of model/results.py; a state is one more than its place there.
cdef enum:
    UNUSED
    PENDING
    ASSIGNED
    RUNNING
    STOPPING
    SUCCEEDED
    FAILED
    CANCELLED
    TIMED_OUT

cdef enum:
    DID_SUCCEED
    DID_FAIL
    DID_STOP
    WAS_LOST

cdef enum:
    NEW
    INFEASIBLE
    NO_CLUSTER
    NO_WORKER
    RUN_CONCURRENCY
    PER_RUN_CONCURRENCY
    ACTION_CONCURRENCY
    QUEUE_RESOURCES
    WORKER_SLOTS
    CLUSTER_CAPACITY
    FRAGMENTED
    BEHIND_HEAD
    WOULD_DELAY_HEAD
    RESERVED
    ENVIRONMENT_FULL
    BACKOFF
    PREEMPTING
    DEADLOCK
    REASONS
    NO_REASON = 255

cdef enum:
    GATE_ENFORCE
    GATE_SHADOW
    GATE_OFF

# Policies, as in model/enums.py. The first three also say how a queue acts behind its head.
cdef enum:
    STRICT
    GREEDY
    BACKFILL
    PREDICTIVE

cdef enum:
    LEND_ANY
    LEND_PREEMPTIBLE
    LEND_NONE

# The state of the fleet that a question is about.
cdef enum:
    AS_BUILT  # nothing in flight, and every node in service
    EMPTY  # nothing in flight
    FREED  # nothing in flight but external usage
    FREED_BUT_PARENTS
    FUTURE
    NOW_WITH_SLOTS  # were the workers of nodes not full
    NOW
    TOTALS_ONLY  # nodes and lending aside

# Which node a pod prefers.
cdef enum:
    BEST_FIT
    BY_SCORE
    CLOSEST_TO_FREE
    FEWEST_VICTIMS

# Why an action is stopped, weakest first, or was ended by a tick.
cdef enum:
    NO_CAUSE
    BY_PREEMPTION
    BY_MAX_RUNTIME
    BY_DEADLINE
    BY_CANCEL
    BY_MAX_QUEUED_TIME
    BY_INFEASIBLE

# An action's flags.
cdef enum:
    UNSEEN = 1  # it came back to its queue, and no tick has seen it since
    RETURNING = 2  # it is in Core's list of that name
    IN_BACKOFF = 4
    STOP_DUE = 8  # the next tick emits its stop
    KEEPS_RUN = 16  # it is a run of its own, in flight since an earlier attempt
    PINNED = 32  # it is a parent, and counted in the `pinned` matrices
    STARTED_POOL = 64
    GREW_POOL = 128
    DIRTY = 256  # it is in Core.dirty_rows, even if the row has been reused since
    CLAIMS = 512  # room is being freed for it

cdef enum:
    KEPT_RUN = -2  # stands for the run of an action with KEEPS_RUN

# A queue's trees of lines.
cdef enum:
    BY_AGE
    BY_ESTIMATE
    WARM
    TREES

# The lists that a line may be in.
cdef enum:
    OF_RUN
    OF_ENVIRONMENT

cdef enum:
    BAR = 5  # what a tree's node holds beside the base axes
    MEASURES = 6

# Values of BAR: a line is looked at only while its bar is no higher than its queue allows.
cdef enum:
    OPEN
    NEEDS_NEW_RUN
    BARRED

# A demand's three tests, strictest first. Only the first exists while the gate enforces.
cdef enum:
    EXACT
    ANY_AMOUNT
    ANY_SHAPE
    TESTS

cdef extern from *:
    """
    #define UNLIMITED ((int64_t)1 << 62)
    #define OVERDRAFT (-((int64_t)1 << 61))
    #define NEVER INT64_MAX
    #define NO_TIME INT64_MIN
    """
    const int64_t UNLIMITED  # the amount of what is not tracked
    const int64_t OVERDRAFT  # how far a gate that does not enforce may overdraw, so no sum wraps
    const int64_t NEVER
    const int64_t NO_TIME
