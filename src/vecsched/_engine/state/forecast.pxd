# The work space in which a queue is played forward. `explain/forecast.pxi` explains it.

from libc.stdint cimport int32_t, int64_t

from vecsched._engine.containers.heap cimport Heap
from vecsched._engine.containers.slab cimport Slab
from vecsched._engine.state.constants cimport MAX_AXES
from vecsched._engine.state.queues cimport PolicyTraits
from vecsched._engine.state.work cimport Action, Charge


# An action that waits or runs in the forecast.
cdef struct ForecastWork:
    const Action* action
    Charge charge
    int64_t start_us  # NEVER until the forecast starts it
    int32_t demand  # a `ForecastDemand`, if it waits in the queue itself
    int32_t reservation  # a `SharedReservation`, if it is another queue's head
    bint is_running, is_in_flight  # in the forecast, and in truth
    bint ends_as_assumed


# The waiting actions that have one demand, which fit or fail together.
cdef struct ForecastDemand:
    int32_t example  # a `ForecastWork`
    int32_t waiting
    bint may_fit, may_fit_spare  # at the present moment of the forecast


cdef struct Forecast:
    int32_t queue
    PolicyTraits policy
    int64_t time_us
    int64_t fit_tests  # and work that is counted as such, after too much of which backfill is left out
    int64_t steps  # of all forecasts so far, apart from packing; `explain/steps.pxi` explains them
    int64_t steps_to_undo, steps_for_test
    int64_t last_step  # the value of `steps_taken` by which it must have been undone, or NEVER
    bint is_cut_short  # it has run out of steps, and starts nothing more
    # `work` has other queues' heads, then the queue's actions in its order, and then the actions in flight.
    Slab work
    int32_t first_own, first_in_flight
    int32_t next_other, head  # the first of each of the two waiting parts that has not started
    int64_t head_since_us
    Slab models  # MAX_POD_SETS for each waiting item of `work`
    Slab demands
    Slab candidates  # the queue's items of `work`, in the order in which backfill tries them
    Heap ends, assumed_ends  # when running work typically ends, and when the policy assumes that it does
    Slab assumed_ended  # the entries taken from the latter during a search for a shadow time
    # The head's reservation.
    bint has_reservation
    int32_t reserved_cluster
    int64_t shadow_us
    int64_t spare[MAX_AXES]
    int64_t spare_quota[MAX_AXES]
