"""Replay a job log through the real scheduler, to see what a policy or a fleet would have done."""

from vecsched.sim.replay.result import Result
from vecsched.sim.replay.simulation import simulate
from vecsched.sim.traces.readers import read_trace
from vecsched.sim.traces.source import Source
from vecsched.sim.traces.trace import Trace, TraceBuilder

__all__ = ["Result", "Source", "Trace", "TraceBuilder", "read_trace", "simulate"]
