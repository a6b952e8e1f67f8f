"""The failure policies of a Job, whether it stands alone or in a JobSet."""

from collections.abc import Mapping
from typing import Any


def has_policy(job_spec: Mapping[str, Any]) -> bool:
    return any(job_spec.get(key) is not None for key in ("backoffLimitPerIndex", "podFailurePolicy"))


def limit_retries(job_spec: dict[str, Any]) -> None:
    """Turn a Job's retries off, unless it has a per-index or a pod failure policy."""
    if has_policy(job_spec):
        # A replacement that came while its predecessor was terminating would need a share of its own.
        job_spec["podReplacementPolicy"] = "Failed"
    else:
        job_spec.pop("podReplacementPolicy", None)
        job_spec["backoffLimit"] = 0
