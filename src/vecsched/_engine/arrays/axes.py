"""The things that are counted, and how much of each a queue, a cluster or a demand names."""

from collections import Counter
from typing import Final, TypeAlias

from vecsched.model import Cluster, Demand, Queue, Resources, Tenant
from vecsched.model.accelerators import DEFAULT_FAMILY, allows

# (kind, name). A "model" is counted on clusters; a "cap" sums, in a queue, the models its name allows.
Key: TypeAlias = tuple[str, str]

CPU, MEMORY, DISK, GPU, SLOTS = range(5)
FIXED_AXES: Final[tuple[Key, ...]] = (("cpu", ""), ("memory", ""), ("disk", ""), ("gpu", ""), ("slots", ""))
UNUSED: Final[Key] = ("unused", "")
UNLIMITED: Final = 2**62


def named_in(resources: Resources) -> dict[Key, int]:
    """Return the amounts that are set, models aside."""
    fixed = (resources.cpu_milli, resources.memory_bytes, resources.disk_bytes, resources.gpus)
    amounts = {key: amount for key, amount in zip(FIXED_AXES, fixed, strict=False) if amount is not None}
    amounts.update((("custom", name), amount) for name, amount in resources.custom.items())
    return amounts


def model_of(hardware: Resources) -> str | None:
    """Return the model of a node's accelerators, if it has any."""
    return (hardware.gpu_models or (DEFAULT_FAMILY,))[0] if hardware.gpus else None


def size_of(node: Resources) -> dict[Key, int]:
    """Return what one node has. Unset cpu, memory or disk is not tracked."""
    size = {
        FIXED_AXES[CPU]: UNLIMITED,
        FIXED_AXES[MEMORY]: UNLIMITED,
        FIXED_AXES[DISK]: UNLIMITED,
        **named_in(node),
    }
    if model := model_of(node):
        size["model", model] = size[FIXED_AXES[GPU]]
    return size


def lists_nodes(cluster: Cluster) -> bool:
    """Tell whether a cluster's room is that of its nodes. A tracked cluster's is, even while it has none."""
    return bool(cluster.nodes) or cluster.placement == "nodes"


def capacity_of(cluster: Cluster) -> dict[Key, int] | None:
    """Return a cluster's capacity, with 0 meant for a key left out; None if it is unknown."""
    if not lists_nodes(cluster):
        return None if cluster.capacity is None else size_of(cluster.capacity)
    amounts: dict[Key, int] = {}
    for group in cluster.nodes:
        for key, amount in size_of(group.resources).items():
            amounts[key] = min(amounts.get(key, 0) + group.count * amount, UNLIMITED)
    if cluster.capacity is None:
        return amounts
    caps, named = named_in(cluster.capacity), cluster.capacity.gpu_models
    models = [key for key in amounts if key[0] == "model"]
    if named:
        # It lowers the models it names and, if those are all, their sum.
        covered = [key for key in models if allows(named, key[1])]
        caps.update(dict.fromkeys(covered, caps[FIXED_AXES[GPU]]))
        caps[FIXED_AXES[GPU]] = min(caps[FIXED_AXES[GPU]], sum(amounts[key] for key in covered)) + sum(
            amounts[key] for key in models if key not in covered
        )
    return {key: min(amount, caps.get(key, amount)) for key, amount in amounts.items()}


def quota_of(owner: Queue | Tenant) -> dict[Key, int]:
    """Return a queue's or a tenant's quota, with no limit meant for a key left out."""
    quota = {} if owner.max_resources is None else named_in(owner.max_resources)
    quota.update((("cap", name), most) for name, most in owner.max_accelerators.items())
    if isinstance(owner, Queue) and owner.action_concurrency is not None:
        quota[FIXED_AXES[SLOTS]] = owner.action_concurrency
    return quota


def guaranteed_by(owner: Queue | Tenant) -> dict[Key, int]:
    """Return a queue's or a tenant's guarantee. A model's is counted as a cap on that model would be."""
    if owner.guaranteed is None:
        return {}
    amounts = named_in(owner.guaranteed)
    if owner.guaranteed.gpu_models:
        amounts["cap", owner.guaranteed.gpu_models[0]] = amounts.pop(FIXED_AXES[GPU])
    return amounts


def taken_by(*parts: Resources) -> dict[Key, int]:
    """Return what external usage takes. A bare count is of no model in particular."""
    taken: Counter[Key] = Counter()
    for part in parts:
        taken.update(named_in(part))
        if part.gpu_models and part.gpus:
            taken["model", part.gpu_models[0]] += part.gpus
    return taken


def keys_of_demand(demand: Demand) -> list[Key]:
    total = demand.total
    keys = [("custom", name) for name in total.custom]
    if total.gpus:
        keys += [("model", name) for name in total.gpu_models or (DEFAULT_FAMILY,)]
    return keys


def keys_of_quota(owner: Queue | Tenant) -> list[Key]:
    return [*quota_of(owner), *guaranteed_by(owner)]


def keys_of_cluster(cluster: Cluster) -> list[Key]:
    return list(capacity_of(cluster) or ())
