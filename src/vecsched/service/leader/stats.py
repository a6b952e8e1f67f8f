"""What the service measures itself, since the engine reads no clock and knows of no attempts."""

from collections import Counter
from typing import Final

from prometheus_client import Histogram

_SECONDS: Final = (0.00001, 0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)


class LeaderStats:
    def __init__(self) -> None:
        self.tick, self.dispatch = (
            Histogram(f"vecsched_{name}_seconds", text, buckets=_SECONDS, registry=None)
            for name, text in (
                ("tick", "One tick of the engine."),
                ("dispatch", "From the start of a pass that placed work until workers may fetch it."),
            )
        )
        self.times_elected = 0
        self.attempts: Counter[tuple[str, str]] = Counter()  # that ended, by queue and outcome
