"""structlog events over the standard `logging` module: silent, and not even imported, until the host asks."""

import logging
import sys

_LOGGER = logging.getLogger("vecsched")
_LOGGER.addHandler(logging.NullHandler())


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Emit an event through the host's structlog processors if it has set any, else as key=value text."""
    loaded = sys.modules.get("structlog")
    configured = loaded is not None and loaded.is_configured()
    if not configured and not _LOGGER.isEnabledFor(level):
        return
    import structlog

    processors = None if configured else [structlog.processors.KeyValueRenderer(key_order=["event"])]
    structlog.wrap_logger(_LOGGER, processors=processors).log(level, event, **fields)
