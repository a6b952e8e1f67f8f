"""A fleet large enough to be indexed decides as the reference model does."""

import random

from properties import values
from properties.pair import Pair
from properties.seeds import seeds
from vecsched import Cluster


def test_the_index_of_clusters_changes_no_decision():
    placed = 0
    for seed in seeds(8):
        pick = random.Random(seed).choice
        names = [f"c{n}" for n in range(pick([24, 30, 40]))]
        clusters = [values.cluster(pick, name, True, pick([False] * 5 + [True])) for name in names]
        clusters[0] = Cluster("c0", capacity=pick([{"cpu": 4}, {"cpu": 2**40, "gpu": 2**20}]))
        queues = [values.open_queue(pick, "all"), values.open_queue(pick, "most", clusters=names[3:])]
        gate = pick(["enforce", "enforce", "shadow"])
        pair = Pair(clusters=clusters, queues=queues, tenants=[], use_workers=False, gate=gate)
        for step in range(12):
            for n in range(4):
                pair.call("submit", f"{step}-{n}", values.demand(pick, True), queue=pick(["all", "most"]))
            pair.call("tick")
            pair.call("finish", f"{pick(range(step + 1))}-{pick(range(4))}")
            pair.call("set_external_usage", pick(names), values.external_usage(pick))
            pair.call("set_health", pick(names), pick([True, False]))
        placed += pair.world.fired["placed"]
    assert placed > 0
