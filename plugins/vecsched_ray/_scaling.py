"""Ray Train's `ScalingConfig`, of either version of its API. Ray is not imported."""

import math
from collections.abc import Mapping
from typing import Any

from vecsched import Demand, PodSet, Resources
from vecsched.demand import Context, Field, Workload

# Ray asks for a thousandth of this resource to choose a node. It stands for no device.
_ACCELERATOR_CONSTRAINT = "accelerator_type:"
# Ray keeps amounts to four decimal places, so anything smaller is an error of floating point.
_DECIMALS = 4


def scaling_config(obj: Any, context: Context) -> Workload:
    """Return a pod for each worker that the run starts with."""
    given = Field({name: getattr(obj, name, None) for name in ("num_workers", "resources_per_worker")})
    size = given["num_workers"]
    least, most = [each.count() for each in size] if isinstance(size.value, tuple) else [size.count()] * 2
    if least != most:
        context.note(f"The run is counted at its {least:,} workers at least, and may grow to {most:,}.")
    for _, amount in given["resources_per_worker"].items():
        amount.parse(_check_amount)
    worker = {"CPU": obj.num_cpus_per_worker, "GPU": obj.num_gpus_per_worker}
    worker |= obj.additional_resources_per_worker
    # The first version of the API also reserves resources for a trainer, on the node of the first worker.
    trainer = {name: total - worker.get(name, 0) * most for name, total in obj.total_resources.items()}
    if obj.placement_strategy == "STRICT_PACK":
        groups = [("workers", 1, _added(trainer, worker, least))]
    elif any(round(amount, _DECIMALS) for amount in trainer.values()):
        groups = [("trainer", 1, _added(trainer, worker, min(least, 1))), ("worker", least - 1, worker)]
    else:
        groups = [("worker", least, worker)]
    if obj.placement_strategy == "STRICT_SPREAD":
        context.note("STRICT_SPREAD is not counted: several workers may be given one node.")
    if getattr(obj, "label_selector", None):
        context.note("label_selector names the labels of Ray's own nodes, so it is not counted.")
    pod_sets = [
        PodSet(count, _resources(amounts, obj.accelerator_type, context), name=name)
        for name, count, amounts in groups
        if count > 0
    ]
    return Workload(Demand(*pod_sets))


def _check_amount(value: object) -> None:
    if not isinstance(value, (int, float)) or not 0 <= value < math.inf:
        raise ValueError(f"{value!r:.80} is not an amount. Write a number from 0 up, with memory in bytes.")


def _added(base: Mapping[str, float], each: Mapping[str, float], times: int) -> dict[str, float]:
    return {name: base.get(name, 0) + each.get(name, 0) * times for name in {**base, **each}}


def _resources(amounts: Mapping[str, float], model: str | None, context: Context) -> Resources:
    rounded = {
        name: round(amount, _DECIMALS)
        for name, amount in amounts.items()
        if not name.startswith(_ACCELERATOR_CONSTRAINT) and round(amount, _DECIMALS)
    }
    cpu, memory = rounded.pop("CPU", None), rounded.pop("memory", None)
    for name, amount in rounded.items():
        if amount % 1:
            context.note(f"{amount:g} {name} for a pod is counted as {math.ceil(amount):,}.")
    whole = {name: math.ceil(amount) for name, amount in rounded.items()}
    gpu: int | str | None = None
    if "GPU" in whole:
        gpu = f"{model}:{whole.pop('GPU')}" if model else whole.pop("GPU")
    elif "TPU" in whole:
        gpu = f"{model or 'TPU'}:{whole.pop('TPU')}"
    elif model:
        context.note("accelerator_type is not counted for a pod that asks for no GPU or TPU.")
    return Resources(cpu, None if memory is None else math.ceil(memory), None, gpu, whole or None)
