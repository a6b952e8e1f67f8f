"""What a trace is replayed on: the clusters, the queues, and which queue each job goes to."""

from __future__ import annotations

import os
from datetime import timedelta

import attrs

from vecsched._orders import check_order_exists
from vecsched.config import Fleet, load_fleet
from vecsched.model.cluster import Cluster
from vecsched.model.enums import Policy
from vecsched.model.errors import InvalidInput, nearest, quote
from vecsched.model.names import parse_flag
from vecsched.model.order import parse_order
from vecsched.model.quantities import parse_duration
from vecsched.model.queue import Queue, Tenant
from vecsched.sim.traces.formats.alibaba import node_list
from vecsched.sim.traces.trace import Trace

FleetLike = Fleet | str | os.PathLike[str] | None
Duration = float | timedelta | str

_DEFAULT_QUEUE = "default"
_QUEUES_LISTED = 8


@attrs.frozen
class Scenario:
    """A fleet, a policy and an order made ready for one trace.

    `routes` names the queue for each of `trace.queues`.
    """

    fleet: str | None
    clusters: tuple[Cluster, ...]
    queues: tuple[Queue, ...]
    tenants: tuple[Tenant, ...]
    routes: tuple[str, ...]
    preemptible: bool  # every job is
    checkpoint: float | None
    # Whether jobs are submitted with their tasks. That costs time, and often decides nothing.
    keeps_history: bool
    node_scorer: str | None
    cluster_scorer: str | None
    # Whether the fleet lists its queues. If not, they were made from the trace's.
    lists_queues: bool = True

    @property
    def policy(self) -> str:
        """The policy of the queues that get jobs, or "mixed"."""
        return self._common("policy")

    @property
    def order(self) -> str:
        """The order of the queues that get jobs, or "mixed"."""
        return self._common("order")

    def _common(self, field: str) -> str:
        used = set(self.routes)
        values = {str(getattr(queue, field)) for queue in self.queues if queue.name in used}
        return values.pop() if len(values) == 1 else "mixed"


def prepare(
    trace: Trace,
    fleet: FleetLike,
    policy: str | None,
    *,
    order: str | None = None,
    preemptible: bool = False,
    checkpoint: Duration | None = None,
    node_scorer: str | None = None,
    cluster_scorer: str | None = None,
) -> Scenario:
    """Check that the fleet suits the trace, and give every queue `policy` and `order` if they are given."""
    name = None
    if isinstance(fleet, (str, os.PathLike)):
        name = os.fspath(fleet)
        fleet = node_list(name) or load_fleet(fleet)
    elif fleet is not None and not isinstance(fleet, Fleet):
        raise InvalidInput(f"fleet must be a Fleet or the path of a fleet file, not {quote(fleet)}.")
    clusters = tuple(fleet.clusters if fleet else ()) or trace.clusters
    if not clusters:
        raise InvalidInput(
            f"{name or trace.name}: there is no cluster to run on, and the trace does not describe one.\n"
            "Give a fleet file (--fleet) such as:\n"
            '  clusters: [{name: east, capacity: {cpu: 768, gpu: "H100:64"}}]'
        )
    queues = tuple(fleet.queues if fleet else ())
    # Jobs that name no queue go to the fleet's only one, whatever it is called.
    default = queues[0].name if len(queues) == 1 else _DEFAULT_QUEUE
    routes = tuple(queue or default for queue in trace.queues)
    if queues:
        _refuse_unknown_queues(trace, routes, [queue.name for queue in queues], name or "the fleet")
    else:
        queues = tuple(Queue(route) for route in dict.fromkeys(routes))
    if policy is not None:
        chosen = Policy.parse(policy, "policy")
        queues = tuple(attrs.evolve(queue, policy=chosen) for queue in queues)
    if order is not None:
        check_order_exists(order := parse_order(order, "order"))
        queues = tuple(attrs.evolve(queue, order=order) for queue in queues)
    for queue in queues:
        try:
            check_order_exists(queue.order)
        except InvalidInput as error:
            raise InvalidInput(f"{name or 'the fleet'}: queue {quote(queue.name)}: {error}") from None
    return Scenario(
        name,
        clusters,
        queues,
        fleet.tenants if fleet else (),
        routes,
        parse_flag(preemptible, "preemptible"),
        None if checkpoint is None else parse_duration(checkpoint, "checkpoint"),
        any(queue.policy == Policy.PREDICTIVE_BACKFILL or queue.order != "oldest" for queue in queues),
        node_scorer,
        cluster_scorer,
        bool(fleet and fleet.queues),
    )


def _refuse_unknown_queues(trace: Trace, routes: tuple[str, ...], known: list[str], fleet: str) -> None:
    names = set(known)
    for given, route, line in zip(trace.queues, routes, trace.queue_lines, strict=True):
        if route in names:
            continue
        listed = ", ".join(known[:_QUEUES_LISTED]) + (", ..." if len(known) > _QUEUES_LISTED else "")
        if given is None:
            cause = f'the job names no queue, and {fleet} has none called "{route}".'
            hint = (
                f"Add a queue column, or choose one with --map queue=NAME, that has one of: {listed}. "
                f'Or add a queue "{route}" to the fleet.'
            )
        else:
            cause = f"queue {quote(route)} is not in {fleet}.{nearest(route, known)}"
            hint = f"Add it to the fleet's queues ({listed}), or list none there to have them all made."
            if route.replace(".", "").isdecimal():
                hint += " If the column queue holds waits, give --map queue= or --map queue=NAME."
            else:
                hint += " If another column names the queues, such as Slurm's Account, give --map queue=NAME."
        raise InvalidInput(f"{trace.name}:{line}: {cause}\n{hint}")
