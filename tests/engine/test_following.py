"""What the random moves of `tests/properties/test_follower.py` leave out: forgetting, and bad records."""

import random
from contextlib import suppress

import pytest

from properties.promises import Clock
from properties.test_follower import by_key, give
from vecsched import Cluster, Conflict, Demand, InvalidInput, Queue, Scheduler, Tenant, VecschedError
from vecsched._internal import Follower, forget_ended, restore_and_track

ONE_CPU = Demand.pods(1, cpu=1)


class Followed:
    def __init__(self, **fleet):
        self.clock, self.stored = Clock(), {}
        self.leader = Scheduler([Cluster("east", capacity={"cpu": 3})], **fleet, clock=self.clock)
        self.follower = Follower(Scheduler(clock=self.clock))

    def changes(self):
        changes = by_key(self.leader.changes())
        self.stored |= changes
        return changes

    def follow(self):
        if changes := self.changes():
            give(self.follower, changes)

    def finish(self):
        """Return the follower's scheduler and a restored one, which must be the same."""
        self.follow()
        followed, restored = self.follower.finish(), Scheduler(clock=self.clock)
        restore_and_track(restored, self.stored.values())
        followed.validate()
        assert by_key(followed.snapshot()) == by_key(restored.snapshot())
        return followed, restored


@pytest.mark.parametrize("seed", range(20))
def test_actions_are_forgotten_and_their_ids_used_again(seed):
    pick, pair = random.Random(seed).choice, Followed()
    s, ids = pair.leader, list("abcdefgh")

    def submit():
        s.submit(pick(ids), ONE_CPU, after=pick([None, [pick(ids)]]), parent=pick([None, pick(ids)]))

    moves = [
        *[submit] * 4,
        s.tick,
        pair.follow,
        lambda: s.finish(pick(ids), pick(["succeeded", "failed"])),
        lambda: s.finish(pick(ids)),
        lambda: s.cancel(pick(ids)),
        lambda: forget_ended(s, keep=pick([0, 2]), before=0, limit=9),
    ]
    for move in (pick(moves) for _ in range(200)):
        with suppress(*([] if move == pair.follow else [VecschedError])):
            move()
    followed, restored = pair.finish()
    for _ in ids:
        for each in followed, restored:
            each.tick()
            each.finish_many([status.action for status in each.actions(state="assigned")])
            forget_ended(each, keep=0, before=0, limit=1)
        assert by_key(followed.snapshot()) == by_key(restored.snapshot())


def test_two_tenants_swap_places_between_updates():
    pair = Followed(queues=[Queue("q", tenant="b")], tenants=[Tenant("a"), Tenant("b", parent="a")])
    pair.leader.submit("job", ONE_CPU, queue="q")
    pair.follow()
    pair.leader.set_tenant(Tenant("b"))
    pair.leader.set_tenant(Tenant("a", parent="b"))
    tenants = pair.finish()[0].tenants
    assert (tenants["a"].parent, tenants["b"].parent) == ("b", None)


def test_a_record_that_was_missed_is_noticed():
    pair = Followed()
    pair.follow()
    pair.leader.submit_many(["a", "b"])
    changes = pair.changes()
    del changes["action/a"]
    with pytest.raises(InvalidInput, match="do not belong together"):
        give(pair.follower, changes)


def test_a_damaged_record_is_noticed():
    pair = Followed()
    pair.leader.submit("a")
    changes = pair.changes()
    changes["action/a"]["value"]["attempt"] = 2
    with pytest.raises(InvalidInput, match='"action/a"\\) is damaged'):
        give(pair.follower, changes)


def test_records_of_an_earlier_moment_are_refused():
    pair = Followed()
    pair.leader.submit("a")
    earlier = pair.changes()
    pair.leader.cancel("a")
    give(pair.follower, earlier | pair.changes())
    with pytest.raises(ValueError, match="had ended is unfinished again"):
        give(pair.follower, earlier)


def test_actions_must_come_in_the_order_of_submission():
    pair = Followed()
    pair.leader.submit_many(["a", "b"])
    changes = pair.changes()
    actions = [changes.pop("action/b"), changes.pop("action/a")]
    with pytest.raises(ValueError, match="not in the order of submission"):
        pair.follower.update(changes.values(), actions)


def test_a_scheduler_with_actions_cannot_follow():
    s = Scheduler()
    s.submit("a")
    with pytest.raises(Conflict, match="already has actions"):
        Follower(s)
