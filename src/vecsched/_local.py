"""How a client finds a server that the same user runs on the same machine.

Each server leaves a note in the user's state folder, and holds a lock on it for as long as it runs.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from vecsched._atomic_file import atomic_write


class LocalServer(NamedTuple):
    url: str
    state: str
    ca: str | None

    def token(self) -> str | None:
        try:
            return Path(self.state, "admin.token").read_text().strip()
        except (OSError, ValueError):
            return None


def default_state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "vecsched")


def write_private(path: Path, text: str) -> None:
    """Replace a file, durably, with one that only its owner can read."""
    with atomic_write(path, private=True, durable=True) as file:
        file.write(text)


@contextmanager
def announced(server: LocalServer) -> Iterator[None]:
    """Leave a note of a server, if the state folder can be written to."""
    path, note = default_state() / "servers" / f"{os.getpid()}.json", None
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for other in path.parent.glob("*.json"):
            if _read(other) is None:
                other.unlink(missing_ok=True)
        note = os.open(path.with_suffix(".new"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        fcntl.flock(note, fcntl.LOCK_EX)
        os.write(note, json.dumps(server._asdict()).encode())
        path.with_suffix(".new").replace(path)
    try:
        yield
    finally:
        if note is not None:
            path.unlink(missing_ok=True)
            os.close(note)


def local_servers() -> list[LocalServer]:
    return [server for path in sorted(default_state().glob("servers/*.json")) if (server := _read(path))]


def _read(path: Path) -> LocalServer | None:
    """Return the server of a note, unless that has died: its port may be a stranger's by now."""
    with suppress(OSError, ValueError, KeyError, TypeError), open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            fields = json.load(file)
            return LocalServer(fields["url"], fields["state"], fields["ca"])
    return None
