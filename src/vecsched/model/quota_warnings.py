"""Guarantees and quotas that are valid, but that the fleet cannot honor or that are likely a mistake.

Guarantees add up along the tree of tenants. A tenant that is guaranteed a resource stands for everything
under it, so that nothing is counted twice; for any other resource it passes on the sum of its children.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Final, NamedTuple, TypeAlias

from vecsched.model.accelerators import FAMILIES, allows
from vecsched.model.errors import nearest, quote
from vecsched.model.quantities import counted, format_bytes, format_cpu
from vecsched.model.queue import Queue, Tenant
from vecsched.model.resources import Resources
from vecsched.model.tenant_tree import ancestors

# A resource is ("cpu", ""), ("memory", ""), ("disk", ""), ("gpu", ""), ("model", NAME) or ("custom", NAME).
# The GPUs of a model are also counted under "gpu".
Resource: TypeAlias = tuple[str, str]
Amounts: TypeAlias = Mapping[Resource, int]
Owner: TypeAlias = Queue | Tenant

_GPU: Final = ("gpu", "")


class QuotaWarning(NamedTuple):
    """`subject` is a queue, a tenant or the fleet. `kind` and `resource` tell its warnings apart."""

    subject: str
    kind: str
    resource: Resource
    message: str


def quota_warnings(
    capacities: Mapping[str, Amounts | None], queues: Iterable[Queue], tenants: Mapping[str, Tenant]
) -> list[str]:
    """Return every warning about a fleet. `capacities` has each cluster's, or None where it is unknown."""
    queues = list(queues)
    totals = QuotaTotals(capacities, queues, tenants)
    owners: list[Owner] = [*tenants.values(), *queues]
    found = [warning for owner in owners for warning in totals.about(owner)]
    return [warning.message for warning in (*totals.about_fleet(), *found)]


def subject_of(owner: Owner) -> str:
    return f"{'queue' if isinstance(owner, Queue) else 'tenant'} {quote(owner.name)}"


def parent_of(owner: Owner) -> str | None:
    return owner.tenant if isinstance(owner, Queue) else owner.parent


class QuotaTotals:
    """The sums that the warnings compare. A change to one queue, tenant or cluster visits no other."""

    def __init__(
        self, capacities: Mapping[str, Amounts | None], queues: Iterable[Queue], tenants: Mapping[str, Tenant]
    ) -> None:
        self._tenants = dict(tenants)
        self._under = defaultdict[str | None, Counter[Resource]](Counter)  # None is the whole fleet
        self._capacity = Counter[Resource]()
        self._known_clusters = self._unknown_clusters = 0
        for capacity in capacities.values():
            self.count_cluster(capacity, 1)
        owners: list[Owner] = [*tenants.values(), *queues]
        for owner in owners:
            self._add(parent_of(owner), _amounts(owner.guaranteed), 1)

    @property
    def models(self) -> set[str] | None:
        """The fleet's accelerator models, or None if none is known and some may yet be."""
        models = {name for (kind, name), amount in self._capacity.items() if kind == "model" and amount}
        return models if models or self._is_size_known else None

    @property
    def _is_size_known(self) -> bool:
        return self._known_clusters > 0 and self._unknown_clusters == 0

    def count_cluster(self, capacity: Amounts | None, sign: int) -> None:
        """Add a cluster's capacity or, with a `sign` of -1, take it away."""
        # An empty capacity is that of a cluster whose nodes are still to be reported.
        self._unknown_clusters += sign * (not capacity)
        self._known_clusters += sign * bool(capacity)
        self._capacity.update({key: sign * amount for key, amount in (capacity or {}).items()})

    def replace(self, before: Owner | None, after: Owner | None) -> None:
        """Follow a queue or a tenant that was added, changed or removed."""
        if before is not None:
            self._add(parent_of(before), self._claim(before), -1)
        if isinstance(before, Tenant):
            del self._tenants[before.name]
            if after is None:
                self._under.pop(before.name, None)
        if isinstance(after, Tenant):
            self._tenants[after.name] = after
        if after is not None:
            self._add(parent_of(after), self._claim(after), 1)

    def about_fleet(self) -> Iterator[QuotaWarning]:
        """Yield a warning for each resource of which more is guaranteed than the clusters have."""
        if not (claimed := +self._under[None]) or not self._is_size_known:
            return
        models = self.models or set()
        # A model that no cluster has gets a warning of its own, which names the queue or the tenant.
        bounds = {
            key: _total(self._capacity, key) for key in claimed if key[0] != "model" or _has(models, key[1])
        }
        for key, amount, bound in _excess(claimed, bounds):
            message = (
                f"guarantees add up to {_shown(key, amount)}, but the fleet has {_shown(key, bound)}. "
                "Lower them, or add capacity."
            )
            yield QuotaWarning("the fleet", "above_fleet", key, message)

    def about(self, owner: Owner) -> Iterator[QuotaWarning]:
        """Yield the warnings about one queue or tenant, and the guarantees directly under it."""
        if isinstance(owner, Queue) and owner.guaranteed is None and not owner.max_accelerators:
            return
        subject, own = subject_of(owner), _amounts(owner.guaranteed)
        limits = _amounts(owner.max_resources) | {("model", m): n for m, n in owner.max_accelerators.items()}
        for key, amount, bound in _excess(self._claim(owner), limits):
            holder = f"{subject} is" if _total(own, key) == amount else f"the work under {subject} is"
            message = (
                f"{holder} guaranteed {_shown(key, amount)}, but its limit is {_shown(key, bound)}. "
                "Lower the guarantee, or raise the limit."
            )
            yield QuotaWarning(subject, "above_limit", key, message)
        if isinstance(owner, Tenant):
            under = +self._under[owner.name]
            for key, amount, bound in _excess(under, _other_models(under, owner) | own):
                message = (
                    f"guarantees under {subject} add up to {_shown(key, amount)}, but it is guaranteed "
                    f"{_shown(key, bound)}. Lower them, or raise its guarantee."
                )
                yield QuotaWarning(subject, "above_parent", key, message)
        named = {"guaranteed": _models_in(owner), "max_accelerators": tuple(owner.max_accelerators)}
        if any(named.values()) and (models := self.models) is not None:
            for field, names in named.items():
                for name in (name for name in names if not _has(models, name)):
                    message = unmatched_model(f"{field} of {subject}", name, models)
                    yield QuotaWarning(subject, f"unknown_model_in_{field}", ("model", name), message)

    def _claim(self, owner: Owner) -> Amounts:
        """Return what a queue or a tenant adds to the guarantees under its parent."""
        own = _amounts(owner.guaranteed)
        return own if isinstance(owner, Queue) else _passed_on(+self._under[owner.name], owner) | own

    def _add(self, parent: str | None, amounts: Amounts, sign: int) -> None:
        if not amounts:
            return
        change = {key: sign * amount for key, amount in amounts.items()}
        for tenant in ancestors(parent, self._tenants):
            self._under[tenant.name].update(change)
            change = _passed_on(change, tenant)
        self._under[None].update(change)


def unmatched_model(place: str, name: str, models: set[str]) -> str:
    """Say that `place` names a model which is none of `models`."""
    found = ", ".join(f"{each} of no stated model" if each in FAMILIES else each for each in sorted(models))
    hint = (
        nearest(name, models) or ' Correct the name, or state the model on the hardware, as in gpu: "H100:8".'
    )
    return (
        f"{place} names {quote(name)}, which matches no hardware (found: {found or 'no accelerators'}).{hint}"
    )


def _amounts(resources: Resources | None) -> dict[Resource, int]:
    if resources is None:
        return {}
    amounts = {
        ("cpu", ""): resources.cpu_milli,
        ("memory", ""): resources.memory_bytes,
        ("disk", ""): resources.disk_bytes,
        _GPU: resources.gpus,
        **{("model", model): resources.gpus for model in resources.gpu_models},
        **{("custom", name): amount for name, amount in resources.custom.items()},
    }
    return {key: amount for key, amount in amounts.items() if amount is not None}


def _models_in(owner: Owner) -> tuple[str, ...]:
    return () if owner.guaranteed is None else owner.guaranteed.gpu_models


def _has(models: Iterable[str], name: str) -> bool:
    return any(allows((name,), model) for model in models)


def _covers(bound: Resource, key: Resource) -> bool:
    """Tell whether `key` counts against `bound`, as an H100 does against its family."""
    return key == bound or (key[0] == bound[0] == "model" and allows((bound[1],), key[1]))


def _total(amounts: Amounts, bound: Resource) -> int:
    return sum(amount for key, amount in amounts.items() if _covers(bound, key))


def _passed_on(amounts: Amounts, tenant: Tenant) -> dict[Resource, int]:
    """Return the amounts for which the tenant's own guarantee does not stand."""
    own = _amounts(tenant.guaranteed)
    return {key: amount for key, amount in amounts.items() if not any(_covers(each, key) for each in own)}


def _other_models(amounts: Amounts, tenant: Tenant) -> dict[Resource, int]:
    """A tenant that is guaranteed one model is guaranteed none of the others."""
    return {
        (kind, name): 0
        for model in _models_in(tenant)
        for kind, name in amounts
        if kind == "model" and not allows((model,), name) and not allows((name,), model)
    }


def _excess(amounts: Amounts, bounds: Amounts) -> list[tuple[Resource, int, int]]:
    """Return each bound that is exceeded, with the amount that exceeds it."""
    found = [(key, total, bound) for key, bound in bounds.items() if (total := _total(amounts, key)) > bound]
    # If all the GPUs are of one model, the warning about that model says it all.
    of_models = {total for key, total, _ in found if key[0] == "model"}
    return sorted(each for each in found if each[0] != _GPU or each[1] not in of_models)


def _shown(key: Resource, amount: int) -> str:
    kind, name = key
    if kind == "cpu":
        return f"{format_cpu(amount)} CPU"
    if kind in ("memory", "disk"):
        return f"{format_bytes(amount)} {kind}"
    return counted(amount, "GPU") if kind == "gpu" else f"{amount:,} {name}"
