"""Deployment and StatefulSet, which keep a number of like pods running."""

from collections.abc import Mapping
from typing import Any

import attrs

from vecsched.demand._fields import Field
from vecsched.demand._kinds.replicas import replica_set, surge
from vecsched.demand._reading import Context
from vecsched.model import Demand, Workload
from vecsched.model.quantities import counted


def deployment(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a Deployment's pods as they are between updates."""
    spec = Field(obj)["spec"].required()
    pods = replica_set(spec, context, "main", default=1)
    strategy = spec["strategy"]
    is_rolling = strategy["type"].choice(("RollingUpdate", "Recreate"), "RollingUpdate") == "RollingUpdate"
    if is_rolling and (extra := surge(strategy["rollingUpdate"]["maxSurge"], pods.count, default_percent=25)):
        context.note(f"A rolling update may add {counted(extra, 'pod')}, beyond those counted (maxSurge).")
    # Kueue admits each pod of a Deployment by itself, so a required topology does not keep them together.
    return Workload(Demand(attrs.evolve(pods, within=None)))


def stateful_set(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a StatefulSet's pods. An update replaces them in place, so it needs no more."""
    return Workload(Demand(replica_set(Field(obj)["spec"].required(), context, "main", default=1)))
