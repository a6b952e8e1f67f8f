"""Where a runner's failures go: to the log, to `on_error`, and to standard error if neither is listening."""

import logging
import sys
import traceback
from contextlib import suppress

from vecsched._log import is_logging_set_up, log


class FailureLog:
    """Reports failures from any thread."""

    def __init__(self) -> None:
        self._last_tick_failure = ""

    def error(self, event: str, error: BaseException, *, is_handled: bool = False, **fields: object) -> None:
        """Log an exception. Print it too, unless it `is_handled` by `on_error` or the log has a reader."""
        text = "".join(traceback.format_exception(error))
        log(event, logging.ERROR, **fields, exception=text)
        if event == "tick_failed":
            # A failed tick is tried again at every backstop, which would flood the terminal.
            if repr(error) == self._last_tick_failure:
                return
            self._last_tick_failure = repr(error)
        if not is_handled:
            _print(event, fields, text)

    def notice(self, event: str, level: int, **fields: object) -> None:
        """Log something that has no exception, and print it unless the log has a reader."""
        log(event, level, **fields)
        _print(event, fields, "")

    def tick_succeeded(self) -> None:
        self._last_tick_failure = ""


def _print(event: str, fields: dict[str, object], text: str) -> None:
    if sys.stderr is not None and not is_logging_set_up():
        words = " ".join([event, *(f"{name}={value!r}" for name, value in fields.items())])
        # Standard error may be closed, or on the disk that is full.
        with suppress(OSError, ValueError):
            sys.stderr.write(f"vecsched: {words}\n{text}")
            sys.stderr.flush()
