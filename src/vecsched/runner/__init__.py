"""Event loops for embedders: `Runner` for threads and `AsyncRunner` for asyncio."""

from vecsched.runner._tasks import AsyncRunner
from vecsched.runner._threads import Runner

__all__ = ["AsyncRunner", "Runner"]
