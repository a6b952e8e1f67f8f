"""The tree that tenants form by naming their parents."""

from collections.abc import Iterable, Iterator, Mapping

from vecsched.model.errors import invalid, nearest, quote
from vecsched.model.limits import MAX_TENANT_DEPTH
from vecsched.model.queue import Tenant


def ancestors(name: str | None, tenants: Mapping[str, Tenant]) -> Iterator[Tenant]:
    """Yield the tenant of that name, if any, and then each above it."""
    while name is not None:
        yield tenants[name]
        name = tenants[name].parent


def check_tenant_tree(tenants: Mapping[str, Tenant], names: Iterable[str] | None = None) -> None:
    """Refuse an unknown parent, a cycle or too deep a tree above any of `names`, by default above all."""
    for name in tenants if names is None else names:
        check_ancestry(name, tenants)


def check_ancestry(name: str, tenants: Mapping[str, Tenant]) -> None:
    path = [name]
    while (parent := tenants[path[-1]].parent) is not None:
        if parent not in tenants:
            hint = nearest(parent, tenants) or " Add it first."
            message = f"tenant {quote(path[-1])} names parent {quote(parent)}, which does not exist.{hint}"
            raise invalid(message, "parent")
        if parent in path:
            cycle = " under ".join(map(quote, [*path[path.index(parent) :], parent]))
            raise invalid(f"tenants form a cycle: {cycle}. Give one of them another parent.", "parent")
        path.append(parent)
        if len(path) > MAX_TENANT_DEPTH:
            raise invalid(
                f"tenant {quote(name)} would be more than {MAX_TENANT_DEPTH} deep. Give it a higher parent.",
                "parent",
            )
