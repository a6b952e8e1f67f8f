# What a tick returns. Placements are copied out as numbers, and become objects only when they are read.
#
# Copying the id, demand and data of each action means touching three reference counts, which are cache misses, and
# would cost a fifth of a large tick. So a large `Placed` *borrows* the scheduler's list of those objects instead.
# Invariant: before the scheduler replaces an object that a borrower may name, it has that borrower take copies.
# Objects are replaced only when an action is forgotten or given another demand: see `ActionTable.end_borrowing`.


cdef struct PlacementRecord:
    int32_t objects  # which group of objects in its `Placed` is its own
    int32_t attempt, queue, cluster, worker, model
    int32_t assignments  # where its own start among those of its `Placed`, or NONE
    int32_t replica  # its number, or NONE


@cython.final
@cython.freelist(16)
@cython.auto_pickle(False)
cdef class Placement:
    """The decision to start one attempt of an action."""

    cdef readonly object action, demand, data
    cdef Names names
    cdef object several_models
    cdef bytes assignments
    cdef tuple node_names
    cdef PlacementRecord record

    def __init__(self):
        raise TypeError("placements come from Scheduler.tick()")

    cdef Names named(self):
        if self.names is None:
            raise TypeError("placements come from Scheduler.tick()")
        return self.names

    @property
    def attempt(self):
        return self.record.attempt

    @property
    def queue(self):
        return self.named().queues[self.record.queue]

    @property
    def cluster(self):
        return self.named().clusters[self.record.cluster]

    @property
    def worker(self):
        return None if self.record.worker == NONE else self.named().workers[self.record.worker]

    @property
    def replica(self):
        """The number of the replica that the action runs in, or None if it has no environment."""
        return None if self.record.replica == NONE else self.record.replica

    @property
    def gpu_models(self):
        """The model chosen for each pod set, None for one that needs no GPU."""
        cdef list axes = self.named().axes
        models = [None] * len(self.demand.pod_sets)
        for index, axis in zip(choosing_order(self.demand), self.several_models or (self.record.model,)):
            models[index] = axes[axis]
        return tuple(models)

    @property
    def nodes(self):
        """The node of each pod, pod set after pod set; empty where the cluster picks them."""
        cdef const PodAssignment* assignment
        cdef int32_t at = self.record.assignments
        if self.node_names is None and self.assignments is not None:
            order, nodes = planned_order(self.demand), [[] for _ in self.demand.pod_sets]
            while at != NONE:
                assignment = <const PodAssignment*>PyBytes_AS_STRING(self.assignments) + at
                nodes[order[assignment.plan]] += [self.names.nodes[assignment.node]] * assignment.pods
                at = assignment.next
            self.node_names = tuple([name for names in nodes for name in names])
        return self.node_names or ()

    def to_dict(self):
        """Return the fields as dicts, lists, text and numbers. `data` is left as it is."""
        return dict_of(
            self,
            ("action", "attempt", "queue", "cluster", "worker", "demand", "gpu_models", "nodes", "replica", "data"),
        )

    cdef tuple key(self):
        return (
            self.action, self.attempt, self.queue, self.cluster, self.worker, self.demand, self.gpu_models, self.nodes,
            self.replica,
        )

    def __eq__(self, other):
        return self.key() == (<Placement>other).key() if type(other) is Placement else NotImplemented

    def __hash__(self):
        return hash((self.action, self.attempt))

    def __reduce__(self):
        return rebuild_placement, (*self.key()[:8], self.data, self.replica)

    def __repr__(self):
        return (
            f"Placement(action={self.action!r}, attempt={self.attempt}, queue={self.queue!r}, "
            f"cluster={self.cluster!r}, worker={self.worker!r}, gpu_models={self.gpu_models!r}"
            f"{f', nodes={self.nodes!r}' if self.nodes else ''}"
            f"{'' if self.replica is None else f', replica={self.replica}'})"
        )


def rebuild_placement(action, attempt, queue, cluster, worker, demand, gpu_models, nodes, data, replica=None):
    cdef Placement placement = Placement.__new__(Placement)
    cdef Names names = Names()
    names.queues, names.clusters, names.workers, names.axes = [queue], [cluster], [worker], list(gpu_models)
    placement.action, placement.demand, placement.data, placement.names = action, demand, data, names
    placement.record = PlacementRecord(0, attempt, 0, 0, 0, NONE, NONE, NONE if replica is None else replica)
    placement.node_names = tuple(nodes)
    placement.several_models = choosing_order(demand)
    if len(names.axes) != len(demand.pod_sets):
        raise InvalidInput("a placement needs one gpu model for each pod set.")
    return placement


@cython.final
@cython.freelist(4)
@cython.auto_pickle(False)
cdef class Placed:
    """A tick's placements, in the order in which they were decided."""

    cdef Py_ssize_t count
    cdef list objects
    cdef bytes records, assignments
    cdef Names names
    cdef dict several_models  # by position
    cdef int64_t ended_seq  # while it borrows, the least `ended_seq` that its actions can get; otherwise NEVER

    cdef int take_copies(self) except -1:
        cdef PlacementRecord* records = <PlacementRecord*>PyBytes_AS_STRING(self.records)
        cdef list copies = PyList_New(OBJECT_COUNT * self.count)
        cdef PyObject* item
        cdef Py_ssize_t i, field
        for i in range(self.count):
            for field in range(OBJECT_COUNT):
                item = PyList_GET_ITEM(self.objects, OBJECT_COUNT * <Py_ssize_t>records[i].objects + field)
                Py_INCREF(<object>item)
                PyList_SET_ITEM(copies, OBJECT_COUNT * i + field, <object>item)
            records[i].objects = <int32_t>i
        self.objects, self.ended_seq = copies, NEVER
        return 0

    cdef Placement at(self, Py_ssize_t index):
        cdef Placement placement = Placement.__new__(Placement)
        placement.record = (<PlacementRecord*>PyBytes_AS_STRING(self.records))[index]
        cdef Py_ssize_t first = OBJECT_COUNT * <Py_ssize_t>placement.record.objects
        placement.action, placement.demand = self.objects[first + ID], self.objects[first + DEMAND]
        placement.data = self.objects[first + DATA]
        placement.names = self.names
        if placement.record.assignments != NONE:
            placement.assignments = self.assignments
        if self.several_models is not None:
            placement.several_models = self.several_models.get(index)
        return placement

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        chosen = range(self.count)[index]
        return [self.at(i) for i in chosen] if isinstance(index, slice) else self.at(chosen)

    def __iter__(self):
        cdef PlacedIterator iterator = PlacedIterator.__new__(PlacedIterator)
        iterator.placed = self
        return iterator

    def __eq__(self, other):
        return list(self) == list(other) if isinstance(other, (Placed, list, tuple)) else NotImplemented

    def __repr__(self):
        return repr(list(self))

    def columns(self):
        """Return `action`, `attempt`, `queue`, `cluster` and `worker` as numpy arrays, by name."""
        cdef const PlacementRecord* records = <PlacementRecord*>PyBytes_AS_STRING(self.records) if self.count else NULL
        cdef Py_ssize_t i, count = self.count
        cdef Names names = self.names
        actions = [self.objects[OBJECT_COUNT * <Py_ssize_t>records[i].objects + ID] for i in range(count)]
        workers = [None if records[i].worker == NONE else names.workers[records[i].worker] for i in range(count)]
        return {
            "action": np.array(actions, object),
            "attempt": np.array([records[i].attempt for i in range(count)], int),
            "queue": np.array([names.queues[records[i].queue] for i in range(count)], object),
            "cluster": np.array([names.clusters[records[i].cluster] for i in range(count)], object),
            "worker": np.array(workers, object),
        }


Sequence.register(Placed)
cdef Placed NOTHING_PLACED = Placed()


@cython.final
@cython.freelist(4)
@cython.auto_pickle(False)
cdef class PlacedIterator:
    cdef Placed placed
    cdef Py_ssize_t index

    def __iter__(self):
        return self

    def __next__(self):
        if self.placed is None or self.index >= self.placed.count:
            raise StopIteration
        self.index += 1
        return self.placed.at(self.index - 1)


@cython.final
@cython.freelist(4)
@cython.auto_pickle(False)
cdef class Decisions:
    """What one tick decided."""

    cdef readonly Placed placed
    cdef list stop_list, finalizer_list, ended_list, released_list, shrunk_list
    cdef int64_t wakeup_us

    @property
    def stops(self):
        """Attempts in flight that the caller must now stop."""
        return self.stop_list or []

    @property
    def finalizers(self):
        """Attempts after which the caller must now clean up."""
        return self.finalizer_list or []

    @property
    def released(self):
        """Idle pools that the caller must now take down."""
        return self.released_list or []

    @property
    def shrunk(self):
        """Idle replicas that the caller must now take down, while their pools stay."""
        return self.shrunk_list or []

    @property
    def ended(self):
        """Actions that the scheduler itself ended."""
        return self.ended_list or []

    @property
    def next_wakeup(self):
        """When to tick again even if nothing else happens, or None."""
        return to_seconds(self.wakeup_us)

    def to_dict(self):
        """Return the fields as dicts, lists, text and numbers. An action's `data` is left as it is."""
        return dict_of(self, ("placed", "stops", "finalizers", "ended", "released", "shrunk", "next_wakeup"))

    def __repr__(self):
        return (
            f"Decisions(placed={self.placed!r}, stops={self.stops!r}, finalizers={self.finalizers!r}, "
            f"ended={self.ended!r}, released={self.released!r}, shrunk={self.shrunk!r}, "
            f"next_wakeup={self.next_wakeup!r})"
        )
