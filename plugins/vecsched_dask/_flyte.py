"""Flyte's `dask` task, as the DaskJob that its backend builds."""

from collections.abc import Mapping
from typing import Any

from vecsched.demand import Context, FlyteTask, Workload


def flyte_dask(obj: Mapping[str, Any], context: Context) -> Workload:
    """Return a Flyte `dask` task's runner, scheduler and workers."""
    task = FlyteTask(obj)
    custom = task.template["custom"]
    workers = custom["workers"].required()
    return task.workload(
        context.pod_set(task.pod(), 1, "runner"),
        context.pod_set(task.pod(resources=custom["scheduler"]["resources"]), 1, "scheduler"),
        # Protobuf leaves a zero out.
        context.pod_set(
            task.pod(resources=workers["resources"]), workers["numberOfWorkers"].count(0), "worker"
        ),
    )
