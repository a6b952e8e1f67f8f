"""The order in which to change tenants one at a time, so that each step leaves a valid tree."""

from collections.abc import Iterable, Mapping

import attrs

from vecsched.model import InvalidInput, Tenant
from vecsched.model.tenant_tree import ancestors, check_tenant_tree


def tenant_steps(current: Mapping[str, Tenant], wanted: Iterable[Tenant]) -> list[Tenant]:
    """Return the values to give to `set_tenant`. `current` with `wanted` in it must be a valid tree.

    Past use is forgotten once no half-life applies, even for one step. So a tenant that has a half-life, its
    own or inherited, keeps one in these steps. Set `wanted` itself last, after the queues, to drop those.
    """
    changed = {
        each.name: _keeping_half_life(each, current) for each in wanted if current.get(each.name) != each
    }
    final = {**current, **changed}
    # Parents go first. All that is above a tenant's new place is then final, so no step makes a cycle.
    steps = sorted(changed.values(), key=lambda tenant: len(list(ancestors(tenant.name, final))))
    moved = [
        current[name] for name in changed if name in current and current[name].parent != final[name].parent
    ]
    if len(moved) < 2 or _stays_valid(current, steps):
        return steps
    # A tenant would take along children that are to move later, and be too deep with them. Once all that
    # move have been detached, every link that is left is one of the final tree.
    return [*(_keeping_half_life(attrs.evolve(tenant, parent=None), current) for tenant in moved), *steps]


def _keeping_half_life(tenant: Tenant, current: Mapping[str, Tenant]) -> Tenant:
    if tenant.half_life is not None or tenant.name not in current:
        return tenant
    half_lives = (each.half_life for each in ancestors(tenant.name, current))
    return attrs.evolve(tenant, half_life=next(filter(None, half_lives), None))


def _stays_valid(current: Mapping[str, Tenant], steps: Iterable[Tenant]) -> bool:
    tenants = dict(current)
    for tenant in steps:
        is_moved = tenants.get(tenant.name, tenant).parent != tenant.parent
        tenants[tenant.name] = tenant
        try:
            check_tenant_tree(tenants, None if is_moved else ())
        except InvalidInput:
            return False
    return True
