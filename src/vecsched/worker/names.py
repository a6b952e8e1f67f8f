"""A name for a worker that was given none."""

import fcntl
import itertools
import logging
import socket
from contextlib import ExitStack

from vecsched._local import default_state
from vecsched._log import log


def claim_name(held: ExitStack) -> str:
    """Return the host's name or, if another worker here has that, the first free one of `host-2`, ..."""
    host, folder = socket.gethostname(), default_state() / "workers"
    for number in itertools.count(1):
        name = host if number == 1 else f"{host}-{number}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(open(folder / name, "a")), fcntl.LOCK_EX | fcntl.LOCK_NB)  # noqa: SIM115
        except BlockingIOError:
            continue
        except OSError:
            pass
        break
    if number > 1:
        log(
            "machine_shared",
            logging.WARNING,
            why="another worker runs here; share it out with --cpu and --gpu",
        )
    return name
