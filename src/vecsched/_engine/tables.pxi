# The engine's state, field by field.
#
# An *axis* is a thing that is counted. The first five are fixed; accelerator models, caps on them
# and custom resources get theirs from `layout.py`. A *vector* has one int64 an axis. Each queue has
# a budget vector and each cluster a room vector, so one test serves for both, and for spare.
# Times are microseconds. Other tables' items are named by index, or NONE.

cdef enum:
    NONE = -1
    CACHE_LINE = 64
    MAX_AXES = 640
    AXIS_WORDS = 10  # 64-bit words in a set of axes
    MAX_SETS = 64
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

cdef enum:
    DID_SUCCEED
    DID_FAIL
    DID_STOP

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
    BEHIND_HEAD
    WOULD_DELAY_HEAD
    RESERVED
    REASONS
    NO_REASON = 255

cdef enum:
    GATE_ENFORCE
    GATE_SHADOW
    GATE_OFF

# Policies, as in model/enums.py. They also say how a queue acts behind its head.
cdef enum:
    STRICT
    GREEDY
    BACKFILL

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


cdef struct Row:  # an action
    int32_t next, previous  # in the fresh list, in its line, or among the ended
    int32_t shape  # NONE once ended
    int32_t queue, run
    int32_t line  # NONE unless it has been filed
    int32_t cluster, worker
    int32_t attempt
    int32_t ends_at  # position in Core.ends
    uint32_t hash  # of its id
    uint8_t state
    uint8_t reason  # the last one that a tick recorded
    int16_t model  # the axis charged for its only GPU pod set
    int64_t seq  # order of submission
    int64_t submitted_us, placed_us, started_us, ended_us
    int64_t max_runtime_us
    int16_t* models  # the axes charged, if it has several GPU pod sets


cdef struct Test:
    int64_t ask[BASE]  # the least that a vector must hold; INT64_MIN where nothing is asked
    int64_t slack  # added to what is asked on other axes: 0 or OVERDRAFT
    # For each kind of cluster, NONE if the demand cannot fit its nodes, else where in this array its
    # choices start: for each GPU pod set a count, then that many model axes.
    const int32_t* table


cdef struct Shape:  # an interned demand
    int32_t link
    int32_t users  # unfinished actions
    int32_t customs, sets
    int64_t need[BASE]
    const int64_t* custom  # (axis, amount) pairs
    const int64_t* gpus  # the total of each GPU pod set, in the order in which they choose
    Test tests[TESTS]


cdef struct Alias:  # a Demand object seen before
    PyObject* demand
    int32_t shape


cdef struct Run:
    int32_t link
    int32_t rows  # that name it, ended or not
    int32_t unfinished, in_flight
    int32_t first_line
    bint started


cdef struct Line:  # pending actions that the gate cannot tell apart, oldest first
    int32_t first, last
    int32_t queue, shape, run  # `run` is NONE unless the queue has run caps
    int32_t node  # in its queue's tree
    int32_t next_of_run, previous_of_run
    uint32_t hash
    uint8_t standing  # why the fleet has no use for it, or NO_REASON
    uint8_t reason
    int64_t reason_tick


cdef enum:
    BAR = 5  # what a node holds beside the base axes
    MEASURES = 6

# Values of BAR: a line is looked at only while its bar is no higher than its queue allows.
cdef enum:
    OPEN
    NEEDS_NEW_RUN
    BARRED


cdef struct Node:  # a line's place in a tree
    int32_t left, right
    int32_t line
    int64_t key  # seq of the line's first action
    int64_t own[MEASURES]
    int64_t least[MEASURES]  # over the subtree


cdef struct Histogram:  # waits that had one reason
    int32_t link
    int64_t began
    int64_t counts[BUCKETS]
    double total_us


cdef struct QueueRow:
    int32_t priority, policy
    const int32_t* route  # its clusters, in the order in which they were added
    int32_t route_size
    double weight
    int64_t depth, run_cap, per_run_cap, backfill_depth, hold_after_us, grace_us
    bint capped  # it has a run cap
    bint caps_models, fails_infeasible, draining

    int32_t fresh_first, fresh_last  # submitted, and not yet refused by any tick
    int32_t tree  # its lines
    bint filed_by_run  # what `capped` was when they were made
    bint stale  # they must be looked at again
    bint has_infeasible
    bint active  # it is in Core.active
    int64_t rows, pending, runs
    int64_t charges, releases

    int32_t head, head_cluster
    int64_t head_since_us

    # The rest is rewritten by each tick, and kept for `explain`.
    int32_t next  # the action to look at next, or the head once it is found
    bint behind  # the head is found
    int32_t acts  # as which policy, behind its head
    bint short_of_budget, head_needs_run
    bint holds_everywhere
    int32_t spare_budget, spare_room  # vectors in Core.spares
    int64_t pass_by_us  # what ends by then needs no spare
    int64_t cursor  # seq of the last candidate
    int64_t tried, cut  # candidates counted against backfill_depth; the seq at which it ran out
    int64_t bound[MEASURES]  # no line that asks more can start
    int64_t bound_at
    Heap walk  # candidates that are not first in their lines

    int64_t submitted, rejected, succeeded, failed, cancelled
    int32_t waits[REASONS]  # one more than the index of a histogram


cdef struct ClusterRow:
    int32_t kind  # clusters with equal nodes and labels share one
    bint known, healthy
    int32_t reservation  # the latest
    int64_t slots  # of its connected workers
    Heap workers  # connected, the freest first
    int64_t rows, charges, releases
    int64_t unknown_admissions, shadow_admissions
    int32_t waits[REASONS]


cdef struct Worker:
    int32_t link
    int32_t cluster
    int32_t heap_at  # NONE while it is disconnected
    int64_t slots, used, order


cdef struct Reservation:
    int32_t queue, cluster
    int32_t earlier  # on the same cluster
    int32_t spare  # a vector in Core.spares
    int64_t pass_by_us
    uint64_t short_of[AXIS_WORDS]  # with the earlier ones'


cdef struct Core:
    int64_t now_us, seq, ticks
    int32_t gate
    int32_t first_test, rule  # the tests that a placement tries; the last is the one in force
    bint use_workers

    # Row-major matrices of `stride` columns, of which `axes` are in use.
    int32_t axes, stride
    int64_t* limit
    int64_t* left  # limit less what is in flight
    int64_t* capacity
    int64_t* free  # capacity less what is in flight, less external usage
    const int32_t* covers  # at covers[covers[model]]: the axes of the caps that count it, then NONE
    uint8_t is_model[MAX_AXES]
    uint8_t is_cap[MAX_AXES]  # such an axis means nothing in a room
    int32_t shared_count  # the axes of the dominant share, and the fleet's total of each
    int32_t shared_axes[MAX_AXES]
    double shared_totals[MAX_AXES]

    # Every pool lies between `rows` and `future_rooms`, which is how `close_core` finds them.
    Pool rows, shapes, aliases, runs, lines, nodes, queues, clusters, workers, histograms
    Pool active  # queues that may have pending actions
    Pool placed, ended, filed, reservations, spares  # rewritten by each tick
    Pool usable, listed, future_rooms  # scratch

    Index row_index, alias_index, line_index
    Heap ends  # actions in flight that have an expected end
    bint stale  # some queue is
    int32_t ended_first, ended_last
    int64_t ended_count

    # Rewritten by each tick.
    Heap by_priority, turns
    int32_t spare_axes  # the length of a spare vector
    bint timed_reservations
    int64_t wakeup_us

    # Scratch.
    Heap frontier
    int64_t future_budget[MAX_AXES]
    int64_t narrow_room[MAX_AXES]
    int64_t narrow_budget[MAX_AXES]
    int64_t asked[MAX_AXES]
    int64_t taken[MAX_AXES]  # zero between searches


cdef inline Row* row_at(const Core* s, int32_t index) noexcept nogil:
    return <Row*>s.rows.data + index


cdef inline Shape* shape_at(const Core* s, int32_t index) noexcept nogil:
    return <Shape*>s.shapes.data + index


cdef inline Run* run_at(const Core* s, int32_t index) noexcept nogil:
    return <Run*>s.runs.data + index


cdef inline Line* line_at(const Core* s, int32_t index) noexcept nogil:
    return <Line*>s.lines.data + index


cdef inline Node* node_at(const Core* s, int32_t index) noexcept nogil:
    return <Node*>s.nodes.data + index


cdef inline QueueRow* queue_at(const Core* s, int32_t index) noexcept nogil:
    return <QueueRow*>s.queues.data + index


cdef inline ClusterRow* cluster_at(const Core* s, int32_t index) noexcept nogil:
    return <ClusterRow*>s.clusters.data + index


cdef inline Worker* worker_at(const Core* s, int32_t index) noexcept nogil:
    return <Worker*>s.workers.data + index


cdef inline Reservation* reservation_at(const Core* s, int32_t index) noexcept nogil:
    return <Reservation*>s.reservations.data + index


cdef inline int64_t* spare_at(const Core* s, int32_t index) noexcept nogil:
    return <int64_t*>s.spares.data + index


cdef inline int64_t* vector(const Core* s, int64_t* matrix, int32_t index) noexcept nogil:
    return matrix + <size_t>index * s.stride


cdef inline const int16_t* models_of(const Row* row) noexcept nogil:
    return <const int16_t*>row.models if row.models else <const int16_t*>&row.model


cdef inline bint in_flight(const Row* row) noexcept nogil:
    return ASSIGNED <= row.state <= STOPPING


cdef inline int64_t later_by(int64_t time_us, int64_t duration_us) noexcept nogil:
    return NEVER if duration_us == NEVER else time_us + duration_us


cdef int open_core(Core* s) except -1:
    s.rows.item_size = sizeof(Row)
    s.shapes.item_size = sizeof(Shape)
    s.aliases.item_size = sizeof(Alias)
    s.runs.item_size = sizeof(Run)
    s.lines.item_size = sizeof(Line)
    s.nodes.item_size = sizeof(Node)
    s.queues.item_size = sizeof(QueueRow)
    s.clusters.item_size = sizeof(ClusterRow)
    s.workers.item_size = sizeof(Worker)
    s.histograms.item_size = sizeof(Histogram)
    s.reservations.item_size = sizeof(Reservation)
    s.spares.item_size = s.future_rooms.item_size = sizeof(int64_t)
    s.active.item_size = s.placed.item_size = s.ended.item_size = sizeof(int32_t)
    s.filed.item_size = s.usable.item_size = s.listed.item_size = sizeof(int32_t)
    cdef Row row
    s.ends.owner, s.ends.position_offset = &s.rows, <char*>&row.ends_at - <char*>&row
    s.ended_first = s.ended_last = NONE
    s.now_us = NO_TIME
    index_resize(&s.row_index, 16)
    index_resize(&s.alias_index, 16)
    index_resize(&s.line_index, 16)
    return 0


cdef void close_core(Core* s) noexcept:
    cdef int32_t i
    for i in range(s.rows.used):
        free(row_at(s, i).models)
    for i in range(s.queues.used):
        free(queue_at(s, i).walk.entries)
    for i in range(s.clusters.used):
        free(cluster_at(s, i).workers.entries)
    for i in range(&s.future_rooms - &s.rows + 1):
        Py_XDECREF((&s.rows)[i].array)
    free(s.row_index.slots)
    free(s.alias_index.slots)
    free(s.line_index.slots)
    free(s.ends.entries)
    free(s.by_priority.entries)
    free(s.turns.entries)
    free(s.frontier.entries)
