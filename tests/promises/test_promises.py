"""The promises hold on random fleets. `VECSCHED_SEEDS` chooses the seeds, as in `properties.seeds`."""

from collections import Counter

import pytest

from promises.driver import Driver
from properties.seeds import seeds

USUAL_SEEDS = 500
SEEDS = seeds(USUAL_SEEDS)
BATCHES = [SEEDS[start : start + USUAL_SEEDS] for start in range(0, len(SEEDS), USUAL_SEEDS)]
PREMISES = [
    "1: a gang started",
    "1: a gang kept to one rack",
    "1: a gang had to spread",
    "1: a cluster was filled",
    "1: a node was filled",
    "1: a queue was filled",
    "1: a tenant was filled",
    "1: a higher tenant was filled",
    "2: evictions stopped",
    "2: one eviction followed another",
    "3: a gang waited under a stream",
    "4: reclaimed by totals",
    "4: reclaimed on tracked nodes",
    "4: reclaimed by a queue's guarantee",
    "4: reclaimed by a tenant's guarantee",
    "4: reclaimed under a tenant's cap",
    "5: an idle fleet had feasible work",
    "5: work waited on an idle fleet",
    "a victim had a guarantee",
    "a restart during an eviction",
]


@pytest.mark.parametrize("batch", BATCHES, ids=lambda batch: f"{batch.start}:{batch.stop}")
def test_the_promises_hold(batch):
    seen, broken = Counter(), []
    for seed in batch:
        try:
            Driver(seed, seen).run()
        except AssertionError as error:
            broken.append(f"seed {seed}: {error}")
        except Exception as error:
            error.add_note(f"Run it again with VECSCHED_SEEDS={seed}:{seed + 1}.")
            raise
    print(*(f"{count:7,} {premise}" for premise, count in sorted(seen.items())), sep="\n")
    assert not broken, "\n".join(broken)
    if batch == range(USUAL_SEEDS):
        assert [premise for premise in PREMISES if not seen[premise]] == []
