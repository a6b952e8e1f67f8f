"""From a log, a fleet and targets to a plan, in one call."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Final

import attrs

from vecsched.config import Fleet
from vecsched.model.errors import InvalidInput
from vecsched.model.names import parse_flag
from vecsched.model.quantities import parse_count
from vecsched.sim.planning import grow as growing
from vecsched.sim.planning import tune as tuning
from vecsched.sim.planning.fleets import GrownGroup, fleet_of, real_clusters, with_processors_as_nodes
from vecsched.sim.planning.outcome import Goal, Measurement
from vecsched.sim.planning.replays import Replays
from vecsched.sim.planning.result import Plan
from vecsched.sim.planning.targets import TargetsLike, parse_targets
from vecsched.sim.replay.notes import notes_on
from vecsched.sim.replay.scenario import Duration, FleetLike, prepare
from vecsched.sim.traces.readers import read_trace
from vecsched.sim.traces.trace import Trace, at_load

MAX_PROCESSES: Final = 256


def plan(
    trace: Trace | str | os.PathLike[str],
    fleet: FleetLike = None,
    *,
    targets: TargetsLike,
    grow: str | None = None,
    tune: bool = False,
    each_queue: bool = False,
    seed: int = 0,
    processes: int | None = None,
    progress: Callable[[float], None] | None = None,
    policy: str | None = None,
    order: str | None = None,
    preemptible: bool = False,
    checkpoint: Duration | None = None,
    load: float = 1,
    node_scorer: str | None = None,
    cluster_scorer: str | None = None,
) -> Plan:
    """Replay a job log many times, to find a fleet that meets `targets`, such as `{"p95_wait": "1h"}`.

    `grow="CLUSTER/GROUP"` finds the fewest nodes of that group, and `tune=True` the best settings of the
    queues. With `each_queue`, every queue must meet the targets on waits by itself. The same `seed` gives the
    same plan, whatever the number of `processes`. `progress` is called with an estimate of the share that is
    done. Ctrl-C returns the best plan so far, marked as `interrupted`.

    The other arguments are those of `simulate`. A `policy` or an `order` becomes part of the plan.
    """
    check_one_search(grow, parse_flag(tune, "tune"))
    goal = Goal(parse_targets(targets), parse_flag(each_queue, "each_queue"))
    seed = parse_count(seed, "seed")
    processes = None if processes is None else parse_count(processes, "processes", MAX_PROCESSES, 1)
    trace = at_load(trace if isinstance(trace, Trace) else read_trace(trace), load)
    fleet = fleet_of(fleet)
    scenario = prepare(
        trace,
        fleet,
        policy,
        order=order,
        preemptible=preemptible,
        checkpoint=checkpoint,
        node_scorer=node_scorer,
        cluster_scorer=cluster_scorer,
    )
    notes = (*trace.notes, *notes_on(trace, scenario))
    given = fleet or Fleet(real_clusters(trace), scenario.queues)
    fixed = [field for field, value in (("policy", policy), ("order", order)) if value is not None]
    if fixed:
        given = attrs.evolve(given, queues=scenario.queues)
    with Replays(processes, progress) as replays:
        if grow is None:
            found = tuning.tune(Measurement(trace, goal), scenario, given, fixed, seed, replays)
        else:
            is_of_log = scenario.clusters is trace.clusters
            grown = GrownGroup.named(
                grow, with_processors_as_nodes(trace) if is_of_log else scenario.clusters
            )
            found = growing.grow(Measurement(trace, goal), scenario, given, grown, replays)
    return attrs.evolve(found, notes=(*found.notes, *notes))


def check_one_search(grow: str | None, tune: bool) -> None:
    if (grow is not None) == tune:
        raise InvalidInput(
            "a plan searches either the size of a node group or the queues' settings.\n"
            "Give one of --grow CLUSTER/GROUP and --tune."
        )
