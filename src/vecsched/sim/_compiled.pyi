from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from vecsched.sim.replay.scenario import Scenario
from vecsched.sim.traces.trace import Trace

class EventLoop:
    @property
    def now_us(self) -> int: ...
    @property
    def started(self) -> int: ...
    def _begin(self, trace: Trace, scenario: Scenario, last_us: int) -> None: ...
    def _clock(self) -> float: ...
    def _row_of(self, event: object) -> int: ...
    def _next_instant_us(self) -> int: ...
    def _play(self, until_us: int, instants: int) -> bool: ...

class JobColumns:
    def __len__(self) -> int: ...
    def line_by_id(self) -> dict[str, int]: ...
    def has(self, id: str) -> bool: ...
    def append(
        self,
        line: int,
        id: str,
        submit_us: int,
        runtime_us: int,
        max_runtime_us: int,
        logged_wait_us: int,
        demand: int,
        queue: int,
        run: int,
        task: int,
        preemptible: bool,
    ) -> int: ...
    def in_submit_order(self) -> dict[str, NDArray[Any]]: ...

def add_simple_swf_rows(
    text: str,
    jobs: JobColumns,
    demands: dict[int, int],
    tasks: dict[str | None, int],
    max_jobs: int,
) -> Iterator[tuple[int, str]]: ...
