"""Applying a fleet, and reading back what was set."""

import json

import pytest

from service.rig import Site
from vecsched import InvalidInput


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server that was seeded with a cluster whose nodes its worker then reported."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.server("--fleet", written(site, "clusters: [{name: lab, placement: nodes}]"))
        site.worker("a", "--gpu", "H100:8", cluster="lab")
        yield site
        assert site.faults() == []


def written(site, text):
    (path := site.folder / "fleet.yaml").write_text(text)
    return path


def test_apply_lists_the_fields_that_it_changes_and_a_dry_run_changes_none(site):
    client, path = site.client(), written(site, "queues: [{name: q, priority: 10}]\ntenants: [{name: new}]")
    client.create_queue({"name": "q", "priority": 90, "max_resources": {"gpu": 4}})
    before = client.fleet()
    changes = (
        'Queue "q": changed\n  priority: 90 -> 10\n  max_resources: {gpu: 4} -> null\nTenant "new": new\n'
    )

    dry_run = site.run("apply", path, "--dry-run")
    assert dry_run.stdout == f"{changes}Would apply 0 clusters, 1 queue, 1 tenant. Nothing was changed.\n"
    assert client.fleet() == before
    assert "new" not in [event["tenant"] for event in site.servers[0].events("tenant_set")]

    assert site.run("apply", path).stdout == f"{changes}Applied 0 clusters, 1 queue, 1 tenant.\n"
    assert client.get("queues", "q")["priority"] == 10
    assert json.loads(site.run("apply", path, "--json").stdout) == {"changes": [], "warnings": []}


def test_a_dry_run_answers_as_the_real_one_does(site):
    client = site.client()
    fleet = {"clusters": [{"name": "lab", "placement": "nodes", "capacity": {"gpu": 2}}]}
    fleet["queues"] = [{"name": "greedy", "guaranteed": {"gpu": 4}}]
    expected = {
        "changes": [
            {"kind": kind, "name": name, "added": added, "fields": {key: {"from": None, "to": {"gpu": gpus}}}}
            for kind, name, added, key, gpus in (
                ("cluster", "lab", False, "capacity", 2),
                ("queue", "greedy", True, "guaranteed", 4),
            )
        ],
        "warnings": ["guarantees add up to 4 GPUs, but the fleet has 2 GPUs. Lower them, or add capacity."],
    }
    assert client.apply_with_changes(fleet, dry_run=True) == expected
    assert client.get("clusters", "lab")["room"]["gpus"] == 8
    assert client.apply_with_changes(fleet) == expected
    client.delete("queues", "greedy")
    client.apply({"clusters": [{"name": "lab", "placement": "nodes"}]})


@pytest.mark.parametrize("field", ["tenant", "order"])
def test_a_dry_run_refuses_what_the_real_one_does(site, field):
    messages = []
    for dry_run in True, False:
        with pytest.raises(InvalidInput, match="missing") as refusal:
            site.client().apply_with_changes({"queues": [{"name": "bad", field: "missing"}]}, dry_run=dry_run)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


def test_tracked_nodes_need_not_be_listed_and_those_of_workers_are_no_change(site):
    done = site.run("apply", written(site, "clusters: [{name: lab, placement: nodes}]"))
    assert (done.returncode, done.stdout) == (0, "Applied 1 cluster, 0 queues, 0 tenants.\n")
    assert [group["node_names"] for group in site.client().get("clusters", "lab")["nodes"]] == [["a"]]


def test_get_with_a_name_shows_every_field_that_was_set(site):
    client = site.client()
    client.apply({"tenants": [{"name": "t", "max_actions": 5, "max_runs": 3, "submit_rate": 2}]})
    fields = {"guaranteed": {"gpu": 4}, "preempt": True, "lend": "none", "weight": 3, "depth": 9}
    client.create_queue({"name": "r", "tenant": "t", "clusters": ["lab"], "grace": 90, **fields})

    def settings(*arguments):
        return site.run("get", *arguments).stdout.partition("\nSettings:\n  ")[2].rstrip().split("\n  ")

    assert settings("tenants", "t") == ["max_runs: 3", "max_actions: 5", "submit_rate: 2"]
    assert settings("queues", "r") == [
        *("clusters: [lab]", "depth: 9", "guaranteed: {gpu: 4}", "lend: none", "weight: 3"),
        *("preempt: true", "grace: 1m30s", "tenant: t"),
    ]
    client.delete("queues", "r")


def test_a_guarantee_above_its_limit_gets_a_warning(site):
    done = site.run("create", "queue", "a", "--guaranteed", "gpu=8", "--max-resources", "gpu=4")
    assert done.stderr.startswith('Warning: queue "a" is guaranteed 8 GPUs, but its limit is 4 GPUs.')
    site.client().delete("queues", "a")


def test_a_misspelt_model_in_a_guarantee_or_a_tenants_quota_gets_a_warning(site):
    hint = 'names "H10O", which matches no hardware (found: H100). Did you mean "H100"?\n'
    done = site.run("create", "queue", "c", "--guaranteed", "gpu=H10O:4")
    assert done.stderr == f'Warning: guaranteed of queue "c" {hint}'
    site.client().delete("queues", "c")
    done = site.run("apply", written(site, "tenants: [{name: u, max_accelerators: {H10O: 4}}]"))
    assert done.stderr == f'Warning: max_accelerators of tenant "u" {hint}'
    site.client().delete("tenants", "u")
