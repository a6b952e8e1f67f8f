"""Runs a `Trace` through the real scheduler on a virtual clock, and measures what happened.

`simulate` in `simulation.py` shows the steps: prepare a `Scenario`, run a `Replay`, and summarise it as a
`Result`.
"""
