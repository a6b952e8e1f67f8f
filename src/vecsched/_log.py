"""structlog events over the standard `logging` module: silent, and not even imported, until the host asks."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_LOGGER = logging.getLogger("vecsched")
_LOGGER.addHandler(logging.NullHandler())
_IS_MUTED = ContextVar("is_muted", default=False)


def log_to_stderr() -> None:
    """For the service's own processes: every event and others' warnings, as JSON unless on a terminal."""
    import structlog

    shared: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    render: Any = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        render = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*shared, formatter.wrap_for_formatter], structlog.stdlib.BoundLogger)
    last: list[Any] = [formatter.remove_processors_meta, structlog.processors.format_exc_info, render]
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processors=last, foreign_pre_chain=shared))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # A log on a full disk must not bury the reason in tracebacks of its own.
    logging.raiseExceptions = False
    _LOGGER.setLevel(logging.INFO)


def is_logging_set_up() -> bool:
    """Tell whether the host has a handler that vecsched's events can reach."""
    logger: logging.Logger | None = _LOGGER
    while logger is not None:
        if any(not isinstance(handler, logging.NullHandler) for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


@contextmanager
def muted() -> Iterator[None]:
    """Drop the events of this thread or task, for changes that are only being tried."""
    token = _IS_MUTED.set(True)
    try:
        yield
    finally:
        _IS_MUTED.reset(token)


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Emit an event through the host's structlog processors if it has set any, else as key=value text."""
    loaded = sys.modules.get("structlog")
    configured = loaded is not None and loaded.is_configured()
    if (not configured and not _LOGGER.isEnabledFor(level)) or _IS_MUTED.get():
        return
    import structlog

    processors = None if configured else [structlog.processors.KeyValueRenderer(key_order=["event"])]
    structlog.wrap_logger(_LOGGER, processors=processors).log(level, event, **fields)
