"""Dominant shares, and their averages over the past."""

from fractions import Fraction

from reference.amounts import PLENTY, asked, total
from reference.things import PastUse


def dominant_share(world, owner, gone=()):
    used = total(asked(each.charged.total) for each in world.charged_to(owner) if each not in gone)
    shares = [0]
    for name, amount in used.items():
        sizes = [cluster.hardware.capacity[name] for cluster in world.clusters.values()]
        if fleet := sum(size for size in sizes if size < PLENTY):
            shares.append(Fraction(amount, fleet))
    return max(shares)


def half_life(world, owner):
    return next((each.half_life for each in world.owners(owner) if each.half_life), 0)


def _average(world, owner):
    past = world.state_of(owner).past
    if past.since in (None, world.now):
        return past.average
    return past.share + (past.average - past.share) * 2 ** (
        (past.since - world.now) / half_life(world, owner)
    )


def weighted_share(world, owner):
    share, weight = dominant_share(world, owner), owner.weight or 1
    if not half_life(world, owner):
        return float(share / Fraction(weight))
    return (float(share) + _average(world, owner)) / 2 / weight


def record(world, owners):
    """Bring up to now the average of each owner whose share has changed. Nominations do not count."""
    for owner in owners:
        state = world.state_of(owner)
        if half_life(world, owner):
            share = float(dominant_share(world, owner, world.charged_nominations))
            if share != state.past.share:
                state.past = PastUse(_average(world, owner), share, world.now)


def record_for_queue(world, name):
    record(world, world.owners(world.queue_states[name].queue))


def forget_without_half_life(world):
    for owner in world.all_owners():
        if not half_life(world, owner):
            world.state_of(owner).past = PastUse()
