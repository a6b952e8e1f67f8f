"""Which seeds the random tests run: `VECSCHED_SEEDS=5000` for the first 5,000, `=417:418` for seed 417."""

import os


def seeds(usual):
    first, _, stop = os.environ.get("VECSCHED_SEEDS", str(usual)).rpartition(":")
    return range(int(first or 0), int(stop))
