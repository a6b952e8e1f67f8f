"""What the agent asks of an executor. Executors are entry points in the group `vecsched.executors`."""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeAlias

import attrs

from vecsched._plugins import EXECUTORS, Plugins, unknown_plugin
from vecsched.model import Resources
from vecsched.worker.protocol import NodeAssignment

# The earlier name, with which executors in other packages may be annotated.
Order: TypeAlias = NodeAssignment


@attrs.frozen(kw_only=True)
class Options:
    """What the worker was told. The executor works out what is left out."""

    name: str | None = None
    resources: Resources = attrs.Factory(Resources)
    labels: Mapping[str, str] = attrs.Factory(dict)
    slots: int | None = None
    address: str | None = None
    namespace: str | None = None
    start_timeout: float | None = None
    tolerate: tuple[str, ...] = ()
    taints: tuple[str, ...] = ()
    container_runtime: str | None = None
    admit_namespaces: tuple[str, ...] = ()
    queue_label: str | None = None


class Events(Protocol):
    def started(self, key: str, port: int | None = None) -> None: ...

    def output(self, key: str, pod: int, text: str) -> None: ...

    def ended(self, key: str, outcome: str, exit_code: int | None = None, reason: str | None = None) -> None:
        """Say that nothing of a part runs any more, or ever will."""


class Executor(Protocol):
    """Made from `Options` and `Events`. Every call comes from one event loop, and must not block it.

    It may also have `kinds`, a list of the kinds of work that it runs (see `vecsched.worker.kinds`). One that
    does not is given work of every kind.
    """

    resources: Resources
    slots: int

    async def open(self) -> None: ...

    def renew(self, seconds: float, since: float) -> None:
        """Have all work dead `seconds` after `since`, a reading of `boottime()`, unless renewed again."""

    def start(self, assignment: NodeAssignment, /) -> None: ...

    def stop(self, key: str, grace: float) -> None: ...

    async def close(self) -> None:
        """Kill whatever is left."""


def executor_named(name: str) -> Callable[[Options, Events], Executor]:
    installed = Plugins(EXECUTORS)
    if name not in installed:
        raise unknown_plugin("executor", name, installed.names())
    factory: Callable[[Options, Events], Executor] = installed.load(name).plugin
    return factory
