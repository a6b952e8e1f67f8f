"""What a token may see. One that is held to a tenant covers that tenant's subtree, as it is now."""

from collections.abc import Callable

from vecsched.model.tenant_tree import ancestors
from vecsched.scheduler import Scheduler
from vecsched.service.storage.rows import Token


def is_under(scheduler: Scheduler, tenant: str | None, top: str) -> bool:
    """Tell whether a tenant is `top` or is below it. One that does not exist is neither."""
    tenants = scheduler.tenants
    return tenant in tenants and any(each.name == top for each in ancestors(tenant, tenants))


def can_see_tenant(scheduler: Scheduler, token: Token) -> Callable[[str | None], bool]:
    """Return a test of whether a tenant is within a token's scope."""
    return lambda name: token.tenant is None or is_under(scheduler, name, token.tenant)
