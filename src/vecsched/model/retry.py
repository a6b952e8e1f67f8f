"""How often an action is tried again, and after how long."""

from datetime import timedelta

import attrs

from vecsched.model.errors import inside
from vecsched.model.quantities import parse_count, parse_duration, parse_number

MAX_RETRIES = 1_000_000

_set = object.__setattr__


@attrs.frozen(init=False)
class Retry:
    """Up to `count` further attempts. Retry n, from 0, waits `min(backoff * factor**n, cap)` seconds."""

    count: int
    backoff: float
    factor: float
    cap: float

    def __init__(
        self,
        count: int = 0,
        *,
        backoff: float | timedelta | str = 0,
        factor: float = 2,
        cap: float | timedelta | str = 600,
    ) -> None:
        with inside("count"):
            _set(self, "count", parse_count(count, "retry count", MAX_RETRIES))
        with inside("backoff"):
            _set(self, "backoff", parse_duration(backoff, "backoff"))
        with inside("factor"):
            _set(self, "factor", parse_number(factor, "factor", 1, 1e6))
        with inside("cap"):
            _set(self, "cap", parse_duration(cap, "cap"))
