"""The largest inputs vecsched takes. Each limit is inclusive."""

from typing import Final

# In base units: millicores, bytes, devices. Up to here a JSON reader's doubles are exact too.
MAX_QUANTITY: Final = 2**53
# Leaves a bit to spare in an int64, so that a total plus a demand cannot wrap.
MAX_FLEET_TOTAL: Final = 2**62
MAX_PODS: Final = 1_000_000
MAX_POD_SETS: Final = 64
MAX_MODELS: Final = 256
MAX_CUSTOM: Final = 64
MAX_QUEUES: Final = 100_000
MAX_TENANT_DEPTH: Final = 8
MAX_CLUSTERS: Final = 10_000
MAX_TRACKED_NODES: Final = 100_000
MAX_ID_LENGTH: Final = 512
# The engine holds int64 microseconds, in which a time plus a duration must still fit.
MAX_SECONDS: Final = 4 * 10**12
