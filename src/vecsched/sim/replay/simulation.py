"""From a trace and a fleet to a result, in one call."""

from __future__ import annotations

import os

from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.result import Result, summarise
from vecsched.sim.replay.scenario import Duration, FleetLike, prepare
from vecsched.sim.traces.readers import read_trace
from vecsched.sim.traces.trace import Trace, at_load


def simulate(
    trace: Trace | str | os.PathLike[str],
    fleet: FleetLike = None,
    *,
    policy: str | None = None,
    order: str | None = None,
    preemptible: bool = False,
    checkpoint: Duration | None = None,
    load: float = 1,
    node_scorer: str | None = None,
    cluster_scorer: str | None = None,
) -> Result:
    """Replay a job log through the scheduler, on a virtual clock.

    `trace` is a path or what `read_trace` returned, `fleet` a path or what `load_fleet` returned.
    `policy` and `order` replace every queue's own, and `preemptible` makes every job so. An evicted job
    keeps the work up to its last `checkpoint`: none without one, all with an interval of 0. Jobs arrive
    `load` times as fast as they did. Scorers are given by name.
    """
    if not isinstance(trace, Trace):
        trace = read_trace(trace)
    trace = at_load(trace, load)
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
    replay = Replay(trace, scenario)
    replay.run()
    return summarise(replay)
