"""On small random fleets, a gang starts exactly when trying every placement finds one."""

import random
from collections import Counter
from itertools import combinations_with_replacement

import pytest

from vecsched import Cluster, Demand, NodeGroup, PodSet, Scheduler

SEEDS_IN_A_BATCH = 250


def random_groups(pick):
    size = {"cpu": pick([10, 12]), "gpu": pick(["H100:4", "H100:8"])}
    return [
        NodeGroup(
            f"g{index}",
            pick([1, 1, 2]),
            pick([size, size, size, {"cpu": 7}, {"cpu": 10, "gpu": "A100:8"}]),
            labels={
                "host": str(index),
                **pick([{"rack": "a"}, {"rack": "b"}, {"rack": "a", "ssd": "y"}, {}]),
            },
        )
        for index in range(pick([2, 3, 3, 4]))
    ]


def random_demand(pick):
    spreads = [{"spread_by": label, "spread_limit": n} for label in ("host", "rack") for n in (1, 2, None)]
    pod_sets = [
        PodSet(
            pick([1, 2, 2, 3, 4]),
            {"cpu": pick([2, 3, 3, 4, 4, 5, 6]), "gpu": pick([None] * 5 + [1, 2, 3, "H100:2"])},
            selector=pick([None] * 11 + [{"ssd": "y"}]),
            within=pick([None] * 6 + ["rack", "host"]),
            **pick([{}] * 14 + spreads),
        )
        for _ in range(pick([1, 2, 2, 2, 3, 3]))
    ]
    return Demand(*pod_sets, within=pick([None] * 4 + ["rack"]))


def share(nodes, label):
    return label is None or all(node.labels.get(label, 0) == nodes[0].labels.get(label) for node in nodes)


def suit(nodes, pods, has_topology):
    """Tell whether a pod set may have these nodes, one for each pod, whatever their size."""
    models = {node.resources.gpu_models for node in nodes}
    if pods.resources.gpus and (len(models) > 1 or pods.resources.gpu_models not in ((), *models)):
        return False
    if not all(pods.selector.items() <= node.labels.items() for node in nodes):
        return False
    spread = Counter(node.labels.get(pods.spread_by) for node in nodes if pods.spread_by)
    is_spread = None not in spread and max(spread.values(), default=0) <= (pods.spread_limit or pods.count)
    return not has_topology or (is_spread and share(nodes, pods.within))


def placements(nodes, demand, has_topology, options, used, chosen=()):
    """Yield each valid placement that gives every pod set one of its `options`, which are tuples of nodes."""
    if len(chosen) == len(demand.pod_sets):
        if not has_topology or share([nodes[name] for names in chosen for name in names], demand.within):
            yield chosen
        return
    pods = demand.pod_sets[len(chosen)]
    for names in options[len(chosen)]:
        after = used.copy()
        for name in names:
            after[name, "cpu_milli"] += pods.resources.cpu_milli
            after[name, "gpus"] += pods.resources.gpus or 0
        fits = all(n <= (getattr(nodes[name].resources, field) or 0) for (name, field), n in after.items())
        if fits and suit([nodes[name] for name in names], pods, has_topology):
            yield from placements(nodes, demand, has_topology, options, after, (*chosen, names))


def check(seed, placement):
    """Return whether the gang started."""
    pick = random.Random(seed).choice
    groups, demand, is_tracked = random_groups(pick), random_demand(pick), placement == "nodes"
    nodes = {f"{group.name}-{index}": group for group in groups for index in range(group.count)}
    scheduler, used = Scheduler([Cluster("east", groups, placement=placement)]), Counter()
    for name in nodes if is_tracked and pick([False, True]) else ():
        cpus = pick([0, 0, 1, 2])
        used[name, "cpu_milli"] = 1000 * cpus
        scheduler.set_external_usage("east", {"cpu": cpus}, node=name)
    scheduler.submit("gang", demand)
    placed = scheduler.tick().placed
    scheduler.validate()

    def exists(options, used):
        return any(placements(nodes, demand, is_tracked, options, used))

    options = [list(combinations_with_replacement(nodes, pods.count)) for pods in demand.pod_sets]
    if not placed:
        assert not exists(options, used), f"seed {seed}: {demand} fits {groups}"
        is_infeasible = scheduler.explain("gang").reason == "infeasible"
        assert is_infeasible == (not +used or not exists(options, Counter())), f"seed {seed}"
        return False
    if is_tracked:
        names = iter(placed[0].nodes)
        options = [[tuple(next(names) for _ in range(pods.count))] for pods in demand.pod_sets]
    options = [
        [names for names in each if model is None or nodes[names[0]].resources.gpu_models == (model,)]
        for each, model in zip(options, placed[0].gpu_models, strict=True)
    ]
    assert exists(options, used), f"seed {seed}: {placed[0]} is not valid on {groups}"
    return True


@pytest.mark.parametrize("placement", ["nodes", "cluster"])
@pytest.mark.parametrize("batch", range(4))
def test_packing_agrees_with_an_exhaustive_search(batch, placement):
    seeds = range(batch * SEEDS_IN_A_BATCH, (batch + 1) * SEEDS_IN_A_BATCH)
    started = sum(check(seed, placement) for seed in seeds)
    assert 0.2 < started / SEEDS_IN_A_BATCH < 0.8, "the seeds must reach both answers"
