"""A job's totals as pods."""

from __future__ import annotations

from typing import Any

from vecsched.model.demand import Demand, PodSet
from vecsched.model.resources import Resources


def divided(pods: int, gpus: Resources, **each: Any) -> Demand:
    """Return `pods` pods that share `gpus` as evenly as whole devices allow, and have the rest `each`."""
    share, more = divmod(gpus.gpus or 0, pods) if pods else (0, 0)
    models = "|".join(gpus.gpu_models)
    return Demand(
        *(
            PodSet(count, Resources(gpu=f"{models}:{size}" if models and size else size or None, **each))
            for count, size in ((more, share + 1), (pods - more, share))
            if count
        )
    )
