"""The real job logs, which are not part of the project."""

import os
from pathlib import Path


def shared(name):
    """Return a file under `traces/`, or have asv skip the benchmark."""
    folder = Path(os.environ.get("VECSCHED_SHARED", Path(__file__).resolve().parents[3] / "shared"))
    if not (path := folder / "traces" / name).exists():
        raise NotImplementedError(f"{path} is absent")
    return path
