"""Random fleets and demands. They are small, so that queues contend and a seed is cheap."""

from collections import Counter, defaultdict
from functools import lru_cache

import attrs

from vecsched import Cluster, Demand, NodeGroup, PodSet, Queue, Tenant

MODELS = ("H100", "A100", "L4")
POLICIES = ("strict_fifo", "greedy_capacity", "easy_backfill", "predictive_backfill")
CUSTOM = "licenses"
GIB = 2**30


@attrs.frozen
class Fleet:
    clusters: tuple
    queues: tuple
    tenants: tuple
    slots: int | None  # Each cluster has one worker with this many slots. None means no workers.

    @property
    def models(self):
        return sorted({m for c in self.clusters for group in c.nodes for m in group.resources.gpu_models})


def amounts(resources):
    """Return what a `Resources` sets, by name. GPUs go under their model, or under `gpu` if it has none."""
    if resources is None:
        return {}
    gpu = resources.gpu_models[0] if len(resources.gpu_models) == 1 else "gpu"
    named = {"cpu": resources.cpu_milli, "memory": resources.memory_bytes, gpu: resources.gpus}
    return {name: amount for name, amount in (named | dict(resources.custom)).items() if amount is not None}


@lru_cache(maxsize=4096)
def held(resources, model):
    """Return what a pod or a node has. Its GPUs count both under their model and under `gpu`."""
    counts = {name: amount for name, amount in amounts(resources).items() if amount}
    if resources.gpus:
        counts["gpu"] = counts[model] = resources.gpus
    return counts


def nodes_of(cluster):
    return {
        f"{group.name}-{index}": held(group.resources, *group.resources.gpu_models or [None])
        for group in cluster.nodes
        for index in range(group.count)
    }


def racks_of(cluster):
    return {
        f"{group.name}-{index}": group.labels["rack"]
        for group in cluster.nodes
        for index in range(group.count)
    }


def total(parts):
    result = defaultdict(int)
    for part in parts:
        for name, amount in part.items():
            result[name] += amount
    return result


def random_fleet(rng):
    pick = rng.choice
    models = MODELS[: pick([1, 2, 2, 3])]
    names = ("east", "west", "north")[: pick([1, 1, 1, 2, 2, 3])]
    clusters = [_cluster(rng, name, models, is_alone=len(names) == 1) for name in names]
    size = total(node for cluster in clusters for node in nodes_of(cluster).values())
    tenants = []
    for index in range(pick([0, 1, 2, 3, 4])):
        tenants.append(_tenant(rng, f"t{index}", size, tenants))
    # Most fleets lend freely and have one priority, so that those features do not mask the others.
    lends = pick([["any"], ["any"], ["any", "any", "preemptible", "none"]])
    priorities = pick([[50], [50], [10, 50, 50, 90]])
    # In some fleets every queue has a guarantee and preempts, which is where rings of evictions form.
    reclaiming = pick([0.6, 0.6, 1])
    queues = [
        Queue(
            f"q{index}",
            priority=pick(priorities),
            policy=pick(POLICIES),
            clusters=[pick(names)] if rng.random() < 0.15 else None,
            action_concurrency=pick([None] * 9 + [3]),
            guaranteed=_quota(rng, size, [0.25, 0.25, 0.5]) if rng.random() < reclaiming else None,
            lend=pick(lends),
            weight=pick([1, 1, 2, 3]),
            hold_after=pick(["auto", None, 0, 20, 40]),
            preempt=rng.random() < reclaiming,
            grace=pick([0, 10, 20]),
            tenant=pick([None, *(tenant.name for tenant in tenants * 2)]),
            half_life=pick([None, None, None, 60]),
            **_caps(rng, size, 0.15),
        )
        for index in range(pick([2, 3, 3, 4]))
    ]
    return Fleet(tuple(clusters), tuple(queues), tuple(tenants), pick([None] * 6 + [4, 8]))


def _cluster(rng, name, models, is_alone):
    pick = rng.choice
    groups = []
    for model in rng.sample(models, rng.randint(1, min(len(models), 2 + is_alone))):
        resources = {
            "cpu": pick([8, 16]),
            "memory": pick([32, 64]) * GIB,
            "gpu": f"{model}:{pick([4, 4, 8])}",
            "custom": {CUSTOM: pick([2, 4])},
        }
        racks = Counter(pick("ab") for _ in range(pick([1, 2, 3] if is_alone else [1, 2])))
        for rack, count in racks.items():
            groups.append(NodeGroup(f"{model.lower()}-{rack}", count, resources, labels={"rack": rack}))
    if rng.random() < 0.15:
        groups.append(NodeGroup("plain", 1, {"cpu": 8, "memory": 32 * GIB}, labels={"rack": "a"}))
    return Cluster(name, groups, placement=pick(["cluster", "nodes"]))


def _tenant(rng, name, size, earlier):
    pick = rng.choice
    return Tenant(
        name,
        parent=pick([None, *(tenant.name for tenant in earlier)]),
        guaranteed=_quota(rng, size, [0.25, 0.5, 0.5]) if rng.random() < 0.45 else None,
        weight=pick([None, None, 1, 3]),
        half_life=pick([None, None, None, 120]),
        **_caps(rng, size, 0.3),
    )


def _caps(rng, size, chance):
    if rng.random() >= chance:
        return {}
    if rng.random() < 0.3:
        model = rng.choice([model for model in MODELS if size[model]])
        return {"max_accelerators": {model: size[model] // 2}}
    return {"max_resources": _quota(rng, size, [0.5, 0.75], by_model=False)}


def _quota(rng, size, fractions, by_model=True):
    """Return a part of the fleet's size in one resource or several."""
    pick = rng.choice

    def part(name):
        return max(1, int(size[name] * pick(fractions)))

    model = pick([model for model in MODELS if size[model]])
    choices = {
        "gpu": f"{model}:{part(model)}" if by_model and rng.random() < 0.5 else part("gpu"),
        "cpu": part("cpu") // 1000,
        "memory": part("memory"),
        "custom": {CUSTOM: part(CUSTOM)},
    }
    names = pick([["gpu"]] * 5 + [["cpu"], ["memory"], ["custom"], ["gpu", "cpu"], ["cpu", "memory"]])
    return {name: choices[name] for name in names}


def with_orders(rng, fleet):
    queues = [
        attrs.evolve(queue, order=rng.choice(["oldest", "shortest", "deadline"])) for queue in fleet.queues
    ]
    return attrs.evolve(fleet, queues=tuple(queues))


def random_demand(rng, models):
    pick = rng.choice
    if rng.random() < 0.1:
        driver = PodSet(1, {"cpu": 2}, name="driver")
        return Demand(driver, PodSet(pick([1, 2]), _pod(rng, models)), within=pick([None, "rack"]))
    return _gang(rng, pick([1, 1, 1, 1, 2, 3]), _pod(rng, models))


def _gang(rng, count, pod):
    """Return one pod set, which may have to share a rack or to spread over both."""
    spread = {"spread_by": "rack", "spread_limit": (count + 1) // 2}
    options, within = rng.choice(
        [({}, None)] * 4 + [({}, "rack"), ({"within": "rack"}, None), (spread, None)]
    )
    return Demand(PodSet(count, pod, **options), within=within)


def _pod(rng, models):
    pick = rng.choice
    resources = {}
    if rng.random() < 0.75:
        count = pick([1, 2, 2, 4, 4])
        resources["gpu"] = pick([count, count, f"{pick(models)}:{count}", f"{'|'.join(models[:2])}:{count}"])
    if not resources or rng.random() < 0.5:
        resources["cpu"] = pick([1, 2, 4, 8])
    if rng.random() < 0.3:
        resources["memory"] = pick([8, 16, 32]) * GIB
    if rng.random() < 0.2:
        resources["custom"] = {CUSTOM: pick([1, 2])}
    return resources


def large_gang(rng, fleet):
    """Return a gang that takes all of one resource on all of a cluster's like nodes, or those of one rack."""
    groups = rng.choice(fleet.clusters).nodes
    group = rng.choice(groups)
    node = group.resources
    choices = [{"cpu": node.cpu_milli // 1000}]
    if node.gpus:
        choices += [{"gpu": f"{node.gpu_models[0]}:{node.gpus}"}] * 2 + [{"gpu": node.gpus, "cpu": 4}]
    if rng.random() < 0.25:
        return Demand(PodSet(group.count, rng.choice(choices)), within="rack")
    return Demand(PodSet(sum(each.count for each in groups if each.resources == node), rng.choice(choices)))


def demand_within(rng, guarantee):
    """Return one pod that draws on a guarantee, and may bring other resources along."""
    resources = rng.choice([{}, {}, {"cpu": 4}, {"memory": 16 * GIB}, {"custom": {CUSTOM: 1}}]).copy()
    for name, amount in guarantee.items():
        if name == "cpu":
            resources["cpu"] = min(amount // 1000, rng.choice([4, 8]))
        elif name == "memory":
            resources["memory"] = min(amount, 32 * GIB)
        elif name == CUSTOM:
            resources["custom"] = {CUSTOM: min(amount, 2)}
        else:
            count = min(amount, rng.choice([2, 4]))
            resources["gpu"] = count if name == "gpu" else rng.choice([count, f"{name}:{count}"])
    return Demand(PodSet(1, resources))
