"""`Executor`, which puts a scheduler in front of a thread pool, a process pool or a Dask cluster."""

from vecsched.executor._current import current
from vecsched.executor._executor import Executor

__all__ = ["Executor", "current"]
