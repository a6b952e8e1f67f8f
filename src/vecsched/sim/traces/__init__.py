"""Turns job logs into a `Trace`. Nothing in this package runs the scheduler.

`read_trace` in `readers.py` opens a file as a `Source` of lines, and hands that to the reader in `formats/`
that recognises it. The reader fills a `TraceBuilder`, with help from `tables/` if the file is delimited text.
`history.py` makes a trace from a service's actions instead.
"""
