"""What an action borrows, resource by resource. A guarantee of one GPU model is named `cap:MODEL`."""

from reference.amounts import asked, by_model, stated
from vecsched.model.accelerators import allows


def guarantee(owner):
    """Return the guarantee of a queue or a tenant by resource name."""
    named = stated(owner.guaranteed)
    if named and owner.guaranteed.gpu_models:
        named[f"cap:{owner.guaranteed.gpu_models[0]}"] = named.pop("gpu")
    return named


def takes(name, demand, models):
    """Return how much a demand counts against the guarantee of one resource."""
    if name.startswith("cap:"):
        return sum(count for model, count in by_model(demand, models).items() if allows((name[4:],), model))
    return stated(demand.total).get(name, 0)


def unused_guarantee(world, owner, gone=()):
    """Return how much of each guaranteed resource is not used. It is negative while the owner borrows."""
    consumers = [consumer for consumer in world.charged_to(owner) if consumer not in gone]
    return {n: g - sum(takes(n, h.charged, h.models) for h in consumers) for n, g in guarantee(owner).items()}


def is_below(world, owner):
    named = guarantee(owner)
    return bool(named) and all(
        n > 0 or n == named[name] == 0 for name, n in unused_guarantee(world, owner).items()
    )


def has_idle_guarantee(world, queue):
    return any(n > 0 for owner in world.owners(queue) for n in unused_guarantee(world, owner).values())


def protectors(world, queue, other):
    """Return the queue, and those of the tenants above it that are not above another queue too."""
    return [owner for owner in world.owners(queue) if owner not in world.owners(other)]


class Borrowed:
    """The resources that a demand borrows, given the guarantees of `owners`.

    Unless it `is_charged` already, it is counted as if it had started.
    """

    def __init__(self, world, owners, demand, models, gone=(), *, is_charged=False):
        self.models = set(by_model(demand, models))
        self.others = {"slot", *asked(demand.total)} - {"gpu"}
        for owner in owners:
            unused = unused_guarantee(world, owner, gone)
            used = {name: amount for name in unused if (amount := takes(name, demand, models))}
            within = {name for name, amount in used.items() if unused[name] >= (0 if is_charged else amount)}
            self.others -= self.others if used and within == set(used) else within
            for name in within:
                self.models -= {model for model in self.models if _counts_as(model, name)}

    def __contains__(self, name):
        return name in self.others or any(_counts_as(model, name) for model in self.models)

    def __bool__(self):
        return bool(self.models or self.others)

    def any_of(self, names):
        return any(name in self for name in names)


def _counts_as(model, name):
    return name in ("gpu", f"model:{model}") or (name.startswith("cap:") and allows((name[4:],), model))


def lowest_guarantor(world, queue, demand, models, *, short_of=None, gone=()):
    """Return the lowest owner with whose guarantee a demand would borrow nothing, or none of `short_of`."""
    owners = world.owners(queue)
    for depth, owner in enumerate(owners, 1):
        borrowed = Borrowed(world, owners[:depth], demand, models, gone)
        if not (borrowed if short_of is None else borrowed.any_of(short_of)):
            return owner
    return None


def loss_breaks_guarantee(world, owners, action, gone):
    """Tell whether ending an action would take one of `owners` from its guarantee to less."""
    return any(
        0 <= -unused < takes(name, action.charged, action.models)
        for owner in owners
        for name, unused in unused_guarantee(world, owner, gone).items()
    )
