"""Every time in the service, in heartbeats. At the default of 5 s a worker's lease is 30 s."""

from typing import Final

SUSPECT: Final = 3
WORKER_LEASE: Final = 6
# The margin covers clocks that run at different rates, and the time a killed process takes to go.
LOST: Final = 6.5

LEADER_LEASE: Final = 1.2
RENEW_EVERY: Final = 0.2
WATCH_EVERY: Final = 0.1
# How much longer than its holder a standby takes the leader's lease to last.
TAKEOVER_MARGIN: Final = 1.05

# How often a standby reads the journal, and how long it waits after a load that failed on what it read.
FOLLOW_EVERY: Final = 0.04
RELOAD_AFTER: Final = 6

SWEEP_EVERY: Final = 0.1
# A longer gap between two sweeps means that the server itself was held up.
LONGEST_SWEEP_GAP: Final = 0.3
# How long a request may take to arrive, unless it is large and makes progress.
REQUEST: Final = 6
