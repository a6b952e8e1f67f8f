"""Replay a job log through the real scheduler, to see what a policy or a fleet would have done."""

import importlib
from typing import TYPE_CHECKING

from vecsched.sim.replay.result import Result
from vecsched.sim.replay.simulation import simulate
from vecsched.sim.traces.readers import read_trace
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import Trace, TraceBuilder

__all__ = ["Plan", "Result", "Source", "Trace", "TraceBuilder", "plan", "read_trace", "simulate"]

if TYPE_CHECKING:
    from vecsched.sim.planning.planner import plan
    from vecsched.sim.planning.result import Plan
else:

    def __getattr__(name: str) -> object:
        # The planner is loaded on first use, so that a single replay does not wait for it.
        if name not in ("Plan", "plan"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("vecsched.sim.planning.planner"), name)
