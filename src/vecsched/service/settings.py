"""What `vecsched serve` was told."""

from pathlib import Path

import attrs

from vecsched.config import Fleet


@attrs.frozen(kw_only=True)
class Settings:
    state: Path
    host: str
    port: int
    db: str | None
    fleet: Fleet | None
    local_worker: bool
    heartbeat: float
    retention: float
    tls_cert: Path | None
    tls_key: Path | None
    reset_admin_token: bool
