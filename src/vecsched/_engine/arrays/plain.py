"""Which queues and clusters the express path can serve.

Each list names the settings that the path is known to handle. A value that changes any other setting from its
default is not plain, so a new setting takes the general path until someone adds it here.
"""

from typing import Final

import attrs

from vecsched.model import Cluster, Queue

_QUEUE_SETTINGS: Final = frozenset(
    {
        "name",
        "priority",
        "weight",
        "policy",
        "depth",
        "max_resources",
        "max_accelerators",
        "action_concurrency",
        "clusters",
        "guaranteed",
        "backfill_depth",
        "hold_after",
        "on_infeasible",
        "preempt",
        "grace",
        "order",
    }
)
_CLUSTER_SETTINGS: Final = frozenset({"name", "nodes", "capacity", "labels", "prices"})

_DEFAULT_QUEUE: Final = Queue("default")
_DEFAULT_CLUSTER: Final = Cluster("default")


def is_plain_queue(queue: Queue) -> bool:
    return _differs_only_in(_QUEUE_SETTINGS, queue, _DEFAULT_QUEUE)


def is_plain_cluster(cluster: Cluster) -> bool:
    is_known = bool(cluster.nodes) or cluster.capacity is not None
    return is_known and _differs_only_in(_CLUSTER_SETTINGS, cluster, _DEFAULT_CLUSTER)


def _differs_only_in(settings: frozenset[str], value: Queue | Cluster, default: Queue | Cluster) -> bool:
    others = (field.name for field in attrs.fields(type(default)) if field.name not in settings)
    return all(getattr(value, name) == getattr(default, name) for name in others)
