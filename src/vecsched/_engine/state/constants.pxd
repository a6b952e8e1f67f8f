# The engine's constants. No code depends on the order of an enum's members, unless their values are written out.
# Cython does not let a named enum index an array, so those that do have no name.
#
# An *axis* is something that is counted. The first five are fixed. GPU models, caps on models and custom resources
# get theirs from `arrays/layout.py`. A *vector* has one int64 for each axis. Quotas, clusters and nodes all have
# vectors, so the same comparison serves for each of them.

from libc.stdint cimport int64_t

cdef extern from *:
    """
    #define UNLIMITED ((int64_t)1 << 62)
    #define OVERCOMMIT (-((int64_t)1 << 61))
    """
    const int64_t UNLIMITED  # the amount of a resource that is not tracked
    const int64_t OVERCOMMIT  # how far below zero a gate that does not enforce may go, so that no sum overflows

cdef enum:
    MAX_AXES = 640
    AXIS_WORDS = 10  # 64-bit words in a bit set of axes
    MAX_POD_SETS = 64
    MAX_REQUESTS = 70  # axes on which one pod can request something
    MAX_PODS = 1000000
    SEARCH_STEP_LIMIT = 20000  # the ways of filling a node that a search for a packing tries, beyond one for each node
    MAX_TENANT_DEPTH = 8
    WAIT_BUCKETS = 12
    LANES = 16  # in a block of the index of clusters
    LANE_BITS = 4

# The fixed axes, as in `arrays/axes.py`. The indexes are public, since scorers use them.
cdef enum:
    CPU = 0
    MEMORY = 1
    DISK = 2
    GPU = 3  # all models together
    SLOTS = 4  # one for each action: `action_concurrency` in a quota, and worker slots in a cluster
    POD_AXES = 4  # how many fixed axes a pod or a node has
    FIXED_AXES = 5

cdef enum ActionState:
    UNUSED = 0  # the item in the slab holds no action
    PENDING
    ASSIGNED
    RUNNING
    STOPPING
    SUCCEEDED
    FAILED
    CANCELLED
    TIMED_OUT

cdef enum AttemptOutcome:
    DID_SUCCEED
    DID_FAIL
    DID_STOP
    WAS_LOST

cdef enum WaitReason:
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
    DEPENDENCY
    NOT_BEFORE
    HELD
    REASON_COUNT
    NO_REASON = 255

# Why an action is being stopped, or why the scheduler ended it.
cdef enum Cause:
    NO_CAUSE
    BY_PREEMPTION
    BY_MAX_RUNTIME
    BY_DEADLINE
    BY_CANCEL
    BY_MAX_QUEUED_TIME
    BY_INFEASIBLE
    BY_DEPENDENCY

cdef enum GateMode:
    GATE_ENFORCE
    GATE_SHADOW
    GATE_OFF

# What a queue does with the actions behind a head that cannot start.
cdef enum HeadMode:
    STRICT  # they may use only clusters that the head cannot
    GREEDY  # they start if they fit, and the head reserves nothing
    BACKFILL  # they start if that does not delay the head

# How a queue ranks its actions.
cdef enum QueueOrder:
    OLDEST_FIRST
    SHORTEST_FIRST
    BY_DEADLINES
    BY_PLUGIN

# The runtime by which a queue's backfill candidates are sorted.
cdef enum EstimateKind:
    NO_ESTIMATE = 0
    PREDICTED_RUNTIME
    TYPICAL_RUNTIME

# How far a pass over the queues has come with the ordinary lane of one.
cdef enum Phase:
    AT_FRONT  # no action has yet failed to start
    FINDING_HEADS  # the first head has been found, and there may be later ones
    BACKFILLING

cdef enum Lending:
    LEND_ANY = 0
    LEND_PREEMPTIBLE
    LEND_NONE

# What a question about fit takes into account.
cdef enum FleetAspect:
    COUNTS_HEALTH = 1  # unhealthy clusters, and nodes out of service, take no work
    COUNTS_EXTERNAL = 2  # external usage is taken off
    COUNTS_PARENTS = 4  # what parents hold is taken off, but no other work
    COUNTS_WORK = 8  # all work in flight is taken off
    PROJECTED = 16  # what the projection has ended is added back
    AT_PRESENT = 32  # the question is whether something can start at this moment
    COUNTS_NODE_SLOTS = 64  # a node whose own worker is full takes no work
    IGNORES_DETAIL = 128  # only totals are compared, and nodes and lending are ignored
    AS_BORROWER = 256  # the queue's own idle guarantee gives it no right to what others do not lend
    LENDING_IF_EMPTY = 512  # what others do not lend is checked only against the empty fleet

# The states of the fleet that a question can be about.
cdef enum FleetState:
    AS_BUILT = 0
    EMPTY = COUNTS_HEALTH
    DRAINED = EMPTY | COUNTS_EXTERNAL
    DRAINED_BUT_PARENTS = DRAINED | COUNTS_PARENTS
    FUTURE = DRAINED | COUNTS_WORK | PROJECTED
    NOW_WITH_SLOTS = DRAINED | COUNTS_WORK | AT_PRESENT
    NOW = NOW_WITH_SLOTS | COUNTS_NODE_SLOTS
    TOTALS_ONLY = IGNORES_DETAIL

cdef enum ActionFlag:
    UNSEEN = 1  # it came back to its queue, and no tick has seen it since
    RETURNING = 2  # it is in `Pending.returning`
    IN_BACKOFF = 4
    STOP_DUE = 8  # the next tick reports its stop
    KEEPS_RUN = 16  # it is a run of its own, which has been in flight since an earlier attempt
    PINNED = 32  # it is a parent in flight, and counted in the `pinned` matrices
    STARTED_POOL = 64
    GREW_POOL = 128
    DIRTY = 256  # its index is in `DirtyMarks.actions`, even if the item has been reused since
    NOMINATED = 512  # room is being freed for it, and it has a `Nomination`
    DEFERRED = 1024  # it is pending, but not eligible
    ON_HOLD = 2048
    NEVER_ELIGIBLE = 4096  # it has been deferred ever since it was submitted
    DEPENDENCY_FAILED = 8192  # the next tick cancels it
    SELF_PREDICTED = 16384  # its prediction is the caller's `expected_runtime`
    RANK_IS_DEADLINE = 32768  # so its rank does not move while it is deferred

cdef enum:
    KEPT_RUN = -2  # stands in for the run of an action that has the flag KEEPS_RUN
    WITHOUT_GPUS = -2  # stands in for the GPU model of a pod set that is to use only nodes that have no GPUs

# A queue's treaps of equivalence classes.
cdef enum:
    IN_ORDER  # every class, in the queue's order
    BY_ESTIMATE  # every class, shortest first, if the queue sorts its backfill candidates
    WARM  # the classes that belong to an environment
    TREE_COUNT

# The linked lists that a class may be in.
cdef enum ClassList:
    OF_RUN
    OF_ENVIRONMENT
    CLASS_LIST_COUNT

# A treap filters classes on the fixed axes and on their eligibility, which it treats as one more amount.
cdef enum:
    ELIGIBILITY = 5
    MEASURE_COUNT = 6

# A class is considered only while its eligibility is at most what `eligibility_limit` gives for its queue.
cdef enum Eligibility:
    ELIGIBLE = 0
    NEEDS_NEW_RUN = 1
    INELIGIBLE = 2

# A demand's fit predicates. Only EXACT is used while the gate enforces.
cdef enum:
    EXACT
    ANY_AMOUNT  # the nodes must be of a suitable shape, but need not be free
    ANY_SHAPE  # only labels and GPU models count
    PREDICATE_COUNT

# Whose reservations a placement request honors.
cdef enum Honor:
    HONOR_NONE = 0
    HONOR_OWN = 1  # that of its own queue's head
    HONOR_OTHERS = 2  # the shared reservations of other queues
    HONOR_ALL = HONOR_OWN | HONOR_OTHERS
    HONOR_IN_ORDER = 4  # but not those of queues that a tick would serve later; for questions between ticks
    AS_LATER_HEAD = 8  # a strict head of its own queue leaves it a spare, and does not close the cluster
    AFTER_EVICTIONS = 16  # against a guarantee, what has ended in the projection is not counted

# The bits that `Catalog.match` gives a node group for a pod set.
cdef enum GroupMatch:
    HAS_LABELS = 1  # and no taint that the pods do not tolerate
    HAS_MODEL = 2
    SUITS = HAS_LABELS | HAS_MODEL

# Where in a cluster the workers run a kind of work, as `Catalog.where_runs` gives it.
cdef enum KindCoverage:
    ON_NO_NODE = 0
    ON_SOME_NODES = 1
    ON_ALL_NODES = 2
