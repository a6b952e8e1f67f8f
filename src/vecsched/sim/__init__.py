"""Replay a job log through the real scheduler, to see what a policy or a fleet would have done."""

from vecsched.sim.readers import read_trace
from vecsched.sim.result import Result
from vecsched.sim.simulation import simulate
from vecsched.sim.source import Source
from vecsched.sim.trace import Trace, TraceBuilder

__all__ = ["Result", "Source", "Trace", "TraceBuilder", "read_trace", "simulate"]
