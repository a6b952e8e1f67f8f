"""What `vecsched serve` was told."""

from pathlib import Path

import attrs

from vecsched.config import Fleet


@attrs.frozen(kw_only=True)
class ServerOptions:
    state: Path
    host: str
    port: int
    db: str | None = None
    fleet: Fleet | None
    local_worker: bool = False
    heartbeat: float
    retention: float
    tls_cert: Path | None = None
    tls_key: Path | None = None
    reset_admin_token: bool = False
    node_scorer: str | None = None
    cluster_scorer: str | None = None
    is_demo: bool = False
