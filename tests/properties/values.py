"""Small, contended fleets and demands. `pick` chooses one of a list, by seed or through Hypothesis.

A value is repeated in a list to make it likelier. The plainest comes first, since Hypothesis shrinks
toward it.
"""

from reference.ranks import most_pods_first
from vecsched import register_order
from vecsched.model import Cluster, Demand, Environment, NodeGroup, PodSet, Queue, Resources, Retry, Tenant

CLUSTERS = ["east", "west", "north"]
QUEUES = ["p", "q", "r", "s"]
POLICIES = ["strict_fifo", "easy_backfill", "greedy_capacity", "predictive_backfill"]
ORDERS = ["oldest", "shortest", "shortest", "deadline", "most_pods_first"]
TENANTS = ["acme", "zenith", "lab"]
RUNTIMES = [None, None, 10, 10, 20, 30, 60, 200, 0]
RETRIES = [Retry(1), Retry(2, backoff=10), Retry(3, backoff=5, factor=3, cap=20), Retry(0)]
QUOTAS = [{"gpu": 8}, {"cpu": 12}, {"gpu": 4, "memory": 32}, {"custom": {"licence": 1}}, {"gpu": 0}]
CAPS = [{"H100": 4}, {"H100": 8}, {"A100": 4}, {"NVIDIA": 6, "H100": 2}, {"H100": 0}, {"A100-80GB": 2}]
TAINTS = [["spot"], ["team=a"], ["spot", "team=b"]]
TOLERATIONS = [["spot"], ["team"], ["spot", "team"], ["team=a"], ["spot=", "team=b"]]
# A scenario has only some of these, so that each is met often, and also undisturbed by the others.
FEATURES = [
    "limits",
    "retries",
    "finalizers",
    "parents",
    "tenants",
    "environments",
    "tasks",
    "routes",
    "past use",
    "orders",
    "priorities",
    "deferral",
]
GUARANTEES = [{"gpu": 4}, {"gpu": 8}, {"cpu": 8}, {"gpu": "H100:4"}, {"gpu": 2, "cpu": 6}, {"gpu": 0}]
TOPOLOGIES = [
    {"within": "rack"},
    {"spread_by": "rack"},
    {"spread_by": "rack", "spread_limit": 1},
    {"spread_by": "rack", "spread_limit": 2},
    {"within": "rack"},
    {"within": "zone", "spread_by": "rack", "spread_limit": 1},
]

register_order("most_pods_first", most_pods_first)


def sometimes(pick, one_in, values, otherwise=None):
    return pick(values) if pick(range(one_in)) == one_in - 1 else otherwise


def node(pick, rich):
    if not rich:
        return Resources(cpu=pick([8, 4, 16]), gpu=pick(["H100:4", "H100:8"]))
    return Resources(
        cpu=pick([8, 8, 4, 16, 16, 6, None]),
        memory=pick([None, 32, 32, 16]),
        disk=sometimes(pick, 8, [10]),
        gpu=pick(["H100:4", "H100:4", "A100:4", "A100:2", "A100-80GB:4", "H100:8", 4, "V6E:4", None]),
        custom=sometimes(pick, 3, [{"licence": 2}, {"licence": 1, "nic": 2}]),
    )


def tracked_cluster(pick, name, rich):
    each = node(pick, rich)
    groups = [
        NodeGroup(
            f"g{index}",
            pick([2, 1, 1, 2, 0] if index else [2, 1, 3]),
            pick([each, each, node(pick, rich), Resources(cpu=8)]) if index else each,
            labels=pick([{"rack": "a"}, {"rack": "b"}, {"rack": "c", "fast": "yes"}, {"rack": "a"}, None]),
            taints=sometimes(pick, 4 if index else 12, TAINTS),
        )
        for index in range(pick([1, 2, 3] * 6 + [0]))
    ]
    capacity = sometimes(pick, 8, [{"cpu": 10}, {"gpu": 6}])
    return Cluster(
        name, groups, capacity=capacity, labels=sometimes(pick, 2, [{"zone": "a"}]), placement="nodes"
    )


def sharing(pick, features):
    """The fields of a queue that depend on the scenario's features."""
    fields = {"preempt": pick([True, True, False])} if "preemption" in features else {}
    if "orders" in features:
        fields["order"] = pick(ORDERS)
    if "past use" in features:
        fields["half_life"] = pick([None, 10, 100, 1])
    if "guarantees" in features:
        fields |= {
            "guaranteed": pick([None, *GUARANTEES]),
            "lend": pick(["any", "any", "any", "preemptible", "none"]),
        }
    return fields


def cluster(pick, name, rich, nodes=False):
    """Unless it is `rich`, a cluster has only CPUs and one model, which makes heads meet more often."""
    if nodes and pick([True, True, True, True, False]):
        return tracked_cluster(pick, name, rich)
    labels = sometimes(pick, 2, [{"zone": "a"}, {"zone": "b"}])
    kind = pick(["nodes"] * 7 + ["capped"] * 2 + ["capacity"] * 2 + ["unknown"]) if rich else "nodes"
    if kind == "unknown":
        return Cluster(name, labels=labels)
    if kind == "capacity":
        return Cluster(name, capacity=node(pick, rich), labels=labels)
    groups = [
        NodeGroup(
            f"g{index}",
            pick([2, 1, 1, 2, 3, 0] if rich else [2, 1]),
            node(pick, rich),
            labels=sometimes(pick, 3, [{"fast": "yes"}, {"zone": "b"}]),
            taints=sometimes(pick, 6, TAINTS) if rich else None,
        )
        for index in range(pick([1, 2, 2, 3]) if rich else 1)
    ]
    caps = [{"cpu": 10}, {"gpu": 6}, {"gpu": "H100:4"}, {"memory": 24, "gpu": 99}, {"custom": {"licence": 1}}]
    return Cluster(name, groups, capacity=pick(caps) if kind == "capped" else None, labels=labels)


def queue(pick, name, clusters, **fixed):
    fields = {
        "priority": pick([50, 50, 50, 100, 1]),
        "policy": pick([*POLICIES, "easy_backfill"]),
        "clusters": sometimes(pick, 4, [clusters[:1], clusters[-1:], clusters[::-1][:2]] * 3 + [[]]),
        "prefer": sometimes(pick, 4, [clusters[-1:], clusters[::-1]]),
        "max_resources": sometimes(pick, 4, QUOTAS),
        "max_accelerators": sometimes(pick, 4, CAPS),
        "depth": sometimes(pick, 10, [6, 3, 0]),
        "run_concurrency": sometimes(pick, 5, [1, 2, 3] * 4 + [0]),
        "per_run_concurrency": sometimes(pick, 5, [1, 2, 3] * 4 + [0]),
        "action_concurrency": sometimes(pick, 6, [1, 2, 3] * 4 + [0]),
        "weight": pick([1, 1, 2, 0.5, 3]),
        "hold_after": pick(["auto", "auto", None, 0, 15, 40]),
        "grace": pick([30, 5]),
        "backfill_depth": pick([1000, 1000, None, 0, 1, 2]),
        "on_infeasible": sometimes(pick, 5, ["fail"], "wait"),
    }
    return Queue(name, **fields | fixed)


def open_queue(pick, name, **fixed):
    """A queue without limits, whose work meets only other work."""
    fields = {
        "priority": pick([50, 50, 100, 1]),
        "policy": pick([*POLICIES, "easy_backfill"]),
        "hold_after": pick(["auto", "auto", 15]),
        "backfill_depth": pick([1000, 0, 1, 2]),
    }
    return Queue(name, **fields | fixed)


def tenant(pick, name, parents, features):
    return Tenant(
        name,
        max_runs=sometimes(pick, 6, [6, 3, 10, 0]),
        max_actions=sometimes(pick, 6, [12, 8, 0]),
        max_actions_per_run=sometimes(pick, 6, [3, 2, 5, 0]),
        submit_rate=sometimes(pick, 5, [8, 4, 2.5, 0.25, 0]),
        max_resources=pick([None, *[{"gpu": 4}, {"cpu": 6}] * 3, *QUOTAS]),
        max_accelerators=sometimes(pick, 3, CAPS),
        parent=pick([None, *parents]),
        guaranteed=pick([None, None, *GUARANTEES]) if "guarantees" in features else None,
        weight=sometimes(pick, 3, [1, 2, 0.5]),
        half_life=pick([None, 10, 100]) if "past use" in features else None,
    )


def environment(pick, name, replica):
    return Environment(
        name,
        replica,
        replicas=pick([1, (1, 2), (0, 3), (1, 4), 2, (2, 3)]),
        concurrency=pick([1, 1, 2, 3]),
        idle_ttl=pick([30, 10, 0, 200]),
    )


def pod_set(pick, rich, nodes):
    topology = sometimes(pick, 4, TOPOLOGIES, {}) if nodes else {}
    tolerates = sometimes(pick, 3, TOLERATIONS) if rich or nodes else None
    if not rich:
        each = Resources(cpu=pick([1, 2, 4, None]), gpu=pick([None, 1, 2, 4]))
        return PodSet(pick([1, 1, 1, 2, 3]), each, tolerates=tolerates, **topology)
    gpu = pick([None, None, 1, 2, 4, "H100:1", "H100:2", "H100:4", "A100:2", "H100|A100:2", "A100|H100:1"])
    each = Resources(
        cpu=pick([1, 2, 4, None, "500m"]),
        memory=sometimes(pick, 3, [4, 8, 16]),
        disk=sometimes(pick, 12, [6]),
        gpu=sometimes(pick, 10, ["TPU:2", "A100-80GB:2", "NVIDIA:2", "TPU|H100:2", "B200:1", 0], gpu),
        custom=sometimes(pick, 8, [{"licence": 1}, {"nic": 1}]),
    )
    selector = sometimes(pick, 8, [{"zone": "a"}, {"zone": "b"}, {"fast": "yes"}])
    return PodSet(pick([1, 1, 1, 1, 2, 2, 3, 4, 0]), each, selector=selector, tolerates=tolerates, **topology)


def demand(pick, rich, nodes=False):
    count = pick([1] * 10 + [2, 2, 2, 3, 0]) if rich or nodes else 1
    within = sometimes(pick, 6, ["rack", "rack", "zone"]) if nodes else None
    return Demand(*(pod_set(pick, rich, nodes) for _ in range(count)), within=within)


def external_usage(pick):
    return Resources(**pick([{}, {}, {"cpu": 4}, {"gpu": 2}, {"gpu": "H100:2"}, {"gpu": 99}, {"memory": 16}]))


def fleet(pick, rich, features):
    """The arguments of a `Scheduler`, without the clock."""
    names = CLUSTERS[: pick([1, 1, 2, 2, 3])]
    limited = pick([[False], [True], [False, True], [False, True]])
    tenants = TENANTS[: pick([1, 1, 2, 3])] if "tenants" in features else []

    def any_queue(name):
        fixed = {"tenant": pick([*tenants * 3, None]), **sharing(pick, features)}
        if "tasks" in features and pick([True, False]):
            fixed["policy"] = "predictive_backfill"
        if {"environments", "tenants"} & set(features) and pick([False, True]):
            fixed["hold_after"] = pick([0, 15])
        if "parents" in features:
            fixed |= sometimes(pick, 3, [{"run_concurrency": 1}, {"per_run_concurrency": 1}], {})
        if "tasks" not in features and pick([False, False, True]):
            fixed["backfill_depth"] = 0
        return queue(pick, name, names, **fixed) if pick(limited) else open_queue(pick, name, **fixed)

    return {
        "clusters": [cluster(pick, name, rich, "nodes" in features) for name in names],
        "queues": [
            any_queue(name)
            for name in QUEUES[
                : pick([2, 3, 4] if tenants or "preemption" in features else [1, 2, 2, 3, 3, 4])
            ]
        ],
        "tenants": [tenant(pick, name, tenants[:index], features) for index, name in enumerate(tenants)],
        "use_workers": sometimes(pick, 2 if "finalizers" in features else 4, [True], False),
        "gate": sometimes(pick, 8, ["shadow", "off"], "enforce"),
    }
