"""Nested tenants, guarantees and evictions, as the service's users see them."""

import json
import re

import pytest

from service.rig import held, reaches, until
from service.test_metrics import samples
from vecsched import Conflict
from vecsched.client import Forbidden

FLEET = """\
tenants:
  - {name: "[b]vision", parent: science}
  - {name: science, guaranteed: {gpu: "H100:3"}}
  - {name: product, guaranteed: {gpu: 1}}
queues:
  - {name: train, tenant: "[b]vision", preempt: true}
  - {name: ads, tenant: product, grace: 1s}
"""
VISION = "[b]vision"


@pytest.fixture
def site(sqlite_site):
    (sqlite_site.folder / "fleet.yaml").write_text(FLEET)
    sqlite_site.server("--fleet", "fleet.yaml")
    sqlite_site.worker("a", "--gpu", "H100:4")
    return sqlite_site


def start(site, id, queue, gpus):
    client = site.client()
    client.submit(id, {"gpu": gpus}, queue=queue, preemptible=True, command=held(site.folder / "gate"))
    reaches(client, id, "running")


def rows(text):
    return [re.split(r"(?<=\S) {2,}", line.rstrip()) for line in text.splitlines()[2:]]


def test_tables_json_and_metrics_show_guarantee_use_borrowing_and_share(site):
    start(site, "ad", "ads", 3)
    start(site, "model", "train", 1)
    assert [[row[0].strip(), *row[3:]] for row in rows(site.run("get", "tenants").stdout)] == [
        ["product", "3 GPUs", "-", "1 GPU", "2 GPUs", "75.0%"],
        ["science", "1 GPU", "-", "3 H100", "-", "25.0%"],
        [VISION, "1 GPU", "-", "-", "1 GPU", "25.0%"],
    ]
    assert f"\n  {VISION}" in site.run("get", "tenants").stdout
    assert rows(site.run("get", "queues").stdout)[0][-4:] == ["-", "3 GPUs", "75.0%", "product"]
    product = json.loads(site.run("get", "tenant", "product", "--json").stdout)
    assert (product["borrowed"]["accelerators"], product["share"]) == ({"H100": 2}, 0.75)
    science = site.client().get("tenants", "science")
    assert (science["submitted"], science["actions"], science["queues"]) == (1, 1, [])
    expected = {
        ("tenant_guaranteed", "", "gpu", "product"): 1,
        ("tenant_guaranteed", "H100", "gpu", "science"): 3,
        ("tenant_used", "H100", "gpu", "science"): 1,
        ("tenant_borrowed", "H100", "gpu", "product"): 2,
        ("tenant_borrowed", "H100", "gpu", "science"): 0,
        ("tenant_share", "product"): 0.75,
        ("tenant_in_flight", "science"): 1,
        ("tenant_info", "science", VISION): 1,
        ("queue_used", "H100", "ads", "gpu"): 3,
        ("queue_share", "train"): 0.25,
        ("queue_info", "train", VISION): 1,
    }
    found = samples(site.http().get("/metrics").text)
    assert {key: found.get(key) for key in expected} == expected


def test_an_eviction_says_for_whom_and_by_what_right_but_names_no_other_tenant(site):
    client = site.client()
    token = client.create_token("product", "read", tenant="product")
    start(site, "ad", "ads", 4)
    start(site, "model", "train", 2)
    site.servers[0].stop()
    site.servers[0].start().logged("leading")
    eviction = {"action": "model", "queue": "train", "right": "guarantee", "guarantor": "science"}
    assert client.status("ad")["attempts"][0]["eviction"] == eviction
    assert "Evicted for model of queue train, under the guarantee of science." in site.run("why", "ad").stdout
    why = site.run("why", "ad", env=site.access(token=token)).stdout
    assert "Evicted for another tenant's action, under a guarantee." in why
    for path in ("actions", "actions/ad", "queues", "queues/ads"):
        assert not re.search(r"\b(model|train|science)\b", site.http(token).get(f"/v1/{path}").text), path


def test_a_token_covers_its_subtree_wherever_that_is_moved(site):
    admin = site.client()
    science, product = (
        site.client(admin.create_token(name, "submit", tenant=name)) for name in ("science", "product")
    )

    def seen(client):
        lists = [[each["name"] for each in client.items(kind)] for kind in ("tenants", "queues")]
        hours = [each["queue"] for each in client._call("GET", "/gpu-hours")["items"]]
        return [*lists, [each["id"] for each in client.items("actions")], hours]

    science.wait(science.submit("model", {"gpu": 1}, queue="train", command=["true"]))
    assert seen(science) == [[VISION, "science"], ["train"], ["model"], ["train"]]
    assert seen(product) == [["product"], ["ads"], [], []]
    with pytest.raises(Conflict, match="is the parent of"):
        admin.delete("tenants", "science")

    events = product.watch()
    assert next(events)["kind"] == "reset"
    admin.apply({"tenants": [{"name": VISION, "parent": "product"}]})
    assert {"kind": "tenant", "name": VISION} in events
    assert seen(science) == [["science"], [], [], []]
    assert seen(product) == [[VISION, "product"], ["ads", "train"], ["model"], ["train"]]
    assert product.get("tenants", VISION)["parent"] == "product"
    for kind, name in (("tenants", VISION), ("tenants", "nobody"), ("queues", "train"), ("actions", "model")):
        with pytest.raises(Forbidden):
            science.get(kind, name)
    with pytest.raises(Forbidden):
        science.submit(queue="train", command=["true"])


def test_commands_answers_and_the_log_warn(site):
    done = site.run("create", "queue", "big", "--guaranteed", "gpu=2", "--half-life", "7d", "--json")
    warning = "guarantees add up to 6 GPUs, but the fleet has 4 GPUs. Lower them, or add capacity."
    assert done.stderr == f"Warning: {warning}\n"
    assert [json.loads(done.stdout)[key] for key in ("half_life", "warnings")] == [604_800, [warning]]
    assert until(lambda: site.servers[0].events("quota_warning"))[0]["why"] == warning
    assert site.run("apply", "fleet.yaml").stderr == f"Warning: {warning}\n"
    assert site.http().post("/v1/fleet", json={}).status_code == 204
    done = site.run("update", "queue", "big", "--guaranteed", "none", "--half-life", "none")
    assert (done.returncode, done.stderr, site.client().get("queues", "big")["half_life"]) == (0, "", None)


def test_apply_swaps_parent_and_child_and_locates_a_cycle_with_what_exists(site):
    (path := site.folder / "swap.yaml").write_text(f'tenants:\n  - {{name: science, parent: "{VISION}"}}\n')
    done = site.run("apply", "swap.yaml")
    assert (done.returncode, "swap.yaml:2:29: tenants form a cycle" in done.stderr) == (1, True)
    path.write_text(f'{path.read_text()}  - {{name: "{VISION}"}}\n')
    assert site.run("apply", "swap.yaml").returncode == 0
    site.servers[0].stop()
    site.servers[0].start().logged("leading")
    parents = {each["name"]: each["parent"] for each in site.client().items("tenants")}
    assert parents == {VISION: None, "science": VISION, "product": None}
