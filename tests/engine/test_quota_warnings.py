"""Warnings about guarantees that cannot be honored, and models that no cluster has."""

import logging
import random
from contextlib import suppress

import pytest

from vecsched import Cluster, Conflict, InvalidInput, NodeGroup, Queue, Scheduler, Tenant
from vecsched._internal import fleet_warnings, queue_warnings
from vecsched.model.quota_warnings import QuotaTotals

CLUSTERS = [
    Cluster("east", capacity={"cpu": 64, "gpu": "H100:8"}),
    Cluster("west", capacity={"cpu": 64, "gpu": "A100:8"}),
]


def queue(name, gpu, **fields):
    return Queue(name, guaranteed={"gpu": gpu}, **fields)


def tenant(name, gpu, **fields):
    return Tenant(name, guaranteed={"gpu": gpu}, **fields)


CASES = {
    "all that there is": ([queue("a", "H100:8"), queue("b", 8)], [], []),
    "memory that is not tracked": ([Queue("a", guaranteed={"memory": "9Ti"})], [], []),
    "a tenant stands for its queues": ([queue("a", 16, tenant="t")], [tenant("t", 16)], []),
    "a family stands for its models": ([queue("a", "H100:8", tenant="t")], [tenant("t", "NVIDIA:16")], []),
    "above the fleet": (
        [queue("a", 9, tenant="t"), queue("b", "H100:8")],
        [Tenant("t")],
        ["guarantees add up to 17 GPUs, but the fleet has 16 GPUs"],
    ),
    "above one model": (
        [queue("a", "H100:9")],
        [],
        ["guarantees add up to 9 H100, but the fleet has 8 H100"],
    ),
    "cpu and custom": (
        [Queue("a", guaranteed={"cpu": 128.5, "custom": {"fpga": 1}})],
        [],
        [
            "guarantees add up to 128.5 CPU, but the fleet has 128 CPU",
            "guarantees add up to 1 fpga, but the fleet has 0 fpga",
        ],
    ),
    "above a grandparent": (
        [queue("a", 3, tenant="team"), queue("b", 2, tenant="t")],
        [Tenant("team", parent="t"), tenant("t", 4)],
        ['guarantees under tenant "t" add up to 5 GPUs, but it is guaranteed 4 GPUs'],
    ),
    "another model than the parent's": (
        [queue("a", "A100:2", tenant="t")],
        [tenant("t", "H100:4")],
        ['guarantees under tenant "t" add up to 2 A100, but it is guaranteed 0 A100'],
    ),
    "above its own limit": (
        [queue("a", "H100:4", max_accelerators={"NVIDIA": 2})],
        [tenant("t", 4, max_resources={"gpu": 1})],
        [
            'tenant "t" is guaranteed 4 GPUs, but its limit is 1 GPU',
            'queue "a" is guaranteed 4 NVIDIA, but its limit is 2 NVIDIA',
        ],
    ),
    "above a tenant's limit": (
        [queue("a", 4, tenant="t")],
        [Tenant("t", max_resources={"gpu": 2})],
        ['the work under tenant "t" is guaranteed 4 GPUs, but its limit is 2 GPUs'],
    ),
    "unknown models": (
        [queue("a", "B200:1")],
        [Tenant("t", max_accelerators={"H1000": 1})],
        [
            'max_accelerators of tenant "t" names "H1000", which matches no hardware (found: A100, H100)',
            'guaranteed of queue "a" names "B200", which matches no hardware (found: A100, H100)',
        ],
    ),
}


@pytest.mark.parametrize(("queues", "tenants", "causes"), CASES.values(), ids=CASES)
def test_each_warning_is_given_and_logged_once(queues, tenants, causes, caplog):
    found = fleet_warnings(Scheduler(CLUSTERS, queues, tenants))
    assert [each.partition(". ")[0] for each in found] == causes
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * len(causes)


@pytest.mark.parametrize("clusters", [[], [Cluster("unknown")], [*CLUSTERS, Cluster("unknown")]])
def test_a_fleet_of_unknown_size_may_hold_any_guarantee(clusters):
    assert fleet_warnings(Scheduler(clusters, [queue("a", "H100:99")])) == []


def test_a_warning_is_logged_when_it_arises_and_after_a_restore(caplog):
    s = Scheduler(CLUSTERS, [queue("a", 8)])
    s.set_queue(queue("b", 8))
    assert caplog.messages == []
    s.remove_cluster("west")
    s.set_queue(queue("c", 1))
    (message,) = caplog.messages
    assert "quota_warning" in message
    assert "16 GPUs, but the fleet has 8 GPUs" in message
    restored = Scheduler()
    restored.restore(s.snapshot())
    assert "17 GPUs, but the fleet has 8 GPUs" in caplog.messages[1]
    restored.remove_queue("c")
    restored.set_cluster(CLUSTERS[1])
    assert queue_warnings(restored, "a") == []


def test_setting_a_queue_looks_only_at_it_and_the_tenants_above(monkeypatch):
    s = Scheduler(CLUSTERS, [queue(f"q{n}", 1, tenant="t") for n in range(100)], [Tenant("t"), Tenant("u")])
    seen = []
    monkeypatch.setattr(QuotaTotals, "about", lambda _, owner: seen.append(owner.name) or ())
    s.set_queue(queue("new", 1, tenant="t"))
    assert seen == ["new", "t"]


@pytest.mark.parametrize("seed", range(5))
def test_running_totals_agree_with_a_fresh_count(seed):
    pick, s = random.Random(seed).choice, Scheduler(CLUSTERS)
    for _ in range(80):
        name, above = pick("abcd"), pick([None, *s.tenants])
        guaranteed = pick([None, {"gpu": 5}, {"gpu": "H100:3"}, {"gpu": "NVIDIA:7"}, {"cpu": 50}])
        with suppress(Conflict, InvalidInput):
            match pick(range(6)):
                case 0 | 1:
                    s.set_tenant(Tenant(name, parent=above, guaranteed=guaranteed))
                case 2 | 3:
                    s.set_queue(Queue(name, tenant=above, guaranteed=guaranteed))
                case 4:
                    pick([s.remove_queue, s.remove_tenant])(name)
                case 5:
                    s.set_cluster(Cluster("east", capacity={"cpu": 8, "gpu": pick(["H100:2", "L4:9"])}))
        for each in s.queues:
            fresh = Scheduler(s.clusters.values(), s.queues.values(), s.tenants.values())
            assert queue_warnings(s, each) == queue_warnings(fresh, each)


def test_a_cluster_that_awaits_its_nodes_is_not_yet_too_small():
    scheduler = Scheduler([Cluster("lab", placement="nodes")], [queue("a", "H100:8")])
    assert fleet_warnings(scheduler) == []
    scheduler.set_cluster(Cluster("lab", [NodeGroup("n", 1, {"gpu": "H100:4"})], placement="nodes"))
    assert "but the fleet has 4" in fleet_warnings(scheduler)[0]
