"""The clock that leases run on. It never steps, and on Linux it counts the time a machine is suspended."""

import time
from typing import Final

CLOCK: Final[int] = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def boottime() -> float:
    return time.clock_gettime(CLOCK)
