"""Clusters, nodes and warm environments in the console."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from console.browsing import MARKUP, blocked_gang, button, card, link, sign_in, tab_to
from service.reported import nodes, report_cluster
from service.rig import VECSCHED, Sharded, Site, held, reaches, sh, until
from vecsched.client import Client


def node(page, name):
    return page.get_by_role("link", name=re.compile(f"^{re.escape(name)}: "))


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A server for clusters whose workers only report. Their leases outlast the tests."""
    with Site(tmp_path_factory.mktemp("site"), heartbeat=60) as site:
        site.server()
        yield site
        assert site.faults() == []


def test_a_killed_workers_gpus_are_out_of_service_and_not_free(sqlite_site, page):
    site = sqlite_site
    site.heartbeat = 0.5
    site.server()
    workers = [site.worker(name, "--gpu", "H100:8", ready=None) for name in ("one", "two")]
    sign_in(page, site)
    expect(card(page, "east")).to_contain_text("H100 GPUs0 of 16, 16 free")
    workers[1].kill()
    expect(card(page, "east")).to_contain_text("8 GPUs out of service: 1 node gone (two).")
    site.client().submit_many({"demand": {"gpu": 8}, "command": held("never")} for _ in range(2))
    expect(card(page, "east")).to_contain_text("H100 GPUs8 of 16, 8 out of service, 0 free")
    expect(card(page, "east").locator(".badge")).to_have_text("degraded")
    expect(page.locator(".tiles dd")).to_have_text(["8 of 8", "100%", "0", "8", "1", "1 of 1"])

    link(page, "Show them").click()
    expect(page.locator(".node")).to_have_text(["twogone"])


def test_the_map_shows_work_and_holds_and_drains_by_keyboard(site, page):
    site.worker("b", "--gpu", "H100:8", "--label", "rack=r1", "--label", "zone=z")
    client = site.client()
    client.submit(MARKUP, {"gpu": 6}, command=held("never"), max_runtime="1h")
    (busy,) = reaches(client, MARKUP, "running")["attempts"][0]["workers"]
    client.submit("gang", {"pods": 2, "gpu": 8}, command=["true"])
    sign_in(page, site, at="#/nodes")
    expect(node(page, busy)).to_have_accessible_name(f"{busy}: 6 of 8 GPUs, reserved")
    expect(card(page, "Held for waiting actions")).to_contain_text("gangdefaultreservation2 nodes")
    expect(page.locator(".rack-name b")).to_have_text(["r1", "No rack"])
    page.get_by_label("Group by").select_option("zone")
    expect(page.locator(".rack-name b")).to_have_text(["z", "No zone"])
    assert page.url.endswith("#/nodes?cluster=east&by=zone")

    tab_to(page, node(page, "b"))
    page.keyboard.press("ArrowRight" if busy == "a" else "Home")
    page.keyboard.press("Enter")
    panel = card(page, f"Node {busy}")
    expect(panel.locator(".work a")).to_have_text([MARKUP, "gang"])
    expect(panel).to_contain_text("H100 GPUs6 of 8, 2 free")
    tab_to(page, button(panel, "Drain"))
    page.keyboard.press("Enter")
    button(page, "Drain it").press("Enter")
    expect(panel).to_contain_text("H100 GPUs6 of 8, 2 out of service")
    expect(card(page, "Cluster east")).to_contain_text("6 of 16, 2 out of service, 8 free")
    assert client.get("workers", busy)["state"] == "draining"
    assert fits_a_phone(page)

    # A write that fails says so until the next one.
    page.route("**/v1/workers/*", lambda route: route.abort(), times=1)
    button(panel, "Resume").click()
    expect(panel.get_by_role("alert")).to_contain_text(f"It is not known whether {busy} was resumed")
    button(panel, "Resume").click()
    expect(panel).to_contain_text("H100 GPUs6 of 8, 2 free")
    expect(panel.get_by_role("alert")).to_have_count(0)
    panel.get_by_role("link", name="gang").press("Escape")
    expect(node(page, busy)).to_be_focused()
    expect(panel).to_have_count(0)


def test_a_tenant_sees_that_a_node_is_used_but_not_by_whom(site, page):
    client = blocked_gang(site)
    client.apply({"tenants": [{"name": "t"}], "queues": [{"name": "ours", "tenant": "t"}]})
    sign_in(page, site, client.create_token("t", "read", tenant="t"))
    expect(card(page, "east")).to_contain_text("H100 GPUs4 of 8")
    link(page, "Nodes").click()
    node(page, "a").click()
    expect(card(page, "Node a").locator("li").first).to_have_text("Another tenant's work 4 GPUs")
    expect(page.locator("main")).not_to_contain_text(re.compile("busy|gang|research"))
    expect(button(page, "Drain")).to_have_count(0)


@pytest.mark.parametrize("placement", ["nodes", "cluster", "totals"])
def test_others_use_and_faulty_nodes_are_not_free(reported, page, placement):
    """`totals` is a worker that does not say where its pods are, so that its nodes are not tracked."""
    if placement == "nodes":
        reported.client().apply({"clusters": [{"name": placement, "placement": placement}]})
    faults = {"n2": "cordoned", "n3": "not ready", "n4": "tainted team"}
    survey = {
        "groups": [nodes("n0", "n1"), *(nodes(name, fault=fault) for name, fault in faults.items())],
        "others": {"n0": {"gpu": "H100:3"}},
        **({} if placement == "totals" else {"pod_room": {}}),
    }
    send = report_cluster(reported, placement, survey)
    sign_in(page, reported, at=f"#/nodes?cluster={placement}&node=n0")
    summary = card(page, f"Cluster {placement}")
    expect(summary).to_contain_text(
        "24 GPUs out of service: 1 node cordoned (n2); 1 node not ready (n3); 1 node tainted team (n4)."
    )
    room = "40, 3 by others, 24 out of service" if placement == "nodes" else "16, 3 by others"
    expect(summary).to_contain_text(f"H100 GPUs0 of {room}, 13 free")
    expect(page.locator(".node.out span")).to_have_text(list(faults.values()))
    expect(node(page, "n0")).to_have_accessible_name(re.compile("others use 3 GPUs"))
    said = "Others use3 GPUs" if placement == "totals" else "0 of 8, 3 by others, 5 free"
    expect(card(page, "Node n0")).to_contain_text(said)
    expect(page.get_by_text("does not know which node runs what")).to_have_count(int(placement == "totals"))

    send({**survey, "problem": "its API does not answer"})
    expect(summary.locator(".badge")).to_have_text("unhealthy")
    expect(summary).to_contain_text(re.compile("40 GPUs out of service.*H100 GPUs[^A-Z]*, 0 free"))
    expect(page.locator(".node.out")).to_have_count(5)


def test_the_map_has_2500_nodes_and_finds_one(reported, page):
    racks = [nodes(*(f"n{25 * rack + at}" for at in range(25)), rack=f"r{rack}") for rack in range(100)]
    report_cluster(reported, "large", {"groups": racks, "pod_room": {}})
    sign_in(page, reported, at="#/nodes?cluster=large")
    expect(page.locator(".node")).to_have_count(2500)
    expect(page.locator(".rack-name b").nth(10)).to_have_text("r10")
    expect(page.locator('.node[tabindex="0"]')).to_have_count(1)
    assert fits_a_phone(page)
    page.locator("input[name=search]").fill("N2499")
    page.keyboard.press("Enter")
    expect(page.locator(".node b")).to_have_text(["n2499"])


def test_an_environment_shows_its_replicas_and_is_deleted(site, page, tmp_path):
    client = site.client()
    client.create_environment(MARKUP, {"gpu": 2}, replicas=2, idle_ttl="1h")
    client.create_environment("broken", command=sh("echo no such model; exit 3"))
    client.submit("job", environment=MARKUP, command=held(tmp_path / "go"))
    client.submit("doomed", environment="broken", command=held("never"))
    until(lambda: client.get("environments", "broken")["last_failure"])
    client.cancel("doomed")
    sign_in(page, site, at="#/environments?name=broken")
    expect(page.get_by_label("Its output")).to_have_text("no such model")

    link(page, "Environments").click()
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("2 GPUs2 (2)1 of 20–")
    link(page, MARKUP).click()
    first, second = (card(page, "Replicas").locator("tbody tr").nth(row) for row in range(2))
    expect(first).to_contain_text("–1 of 1job")
    expect(second.locator("[data-title='Idle for']")).to_have_text(re.compile(r"\d+s"))
    link(first, "a").click()
    expect(card(page, "Node a").locator("li").first).to_contain_text(f"A replica of {MARKUP} running2 GPUs")
    link(page, MARKUP).click()
    assert fits_a_phone(page)

    button(page, "Delete").click()
    button(page, "Delete it").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Not deleted.*1 unfinished action"))
    (tmp_path / "go").touch()
    expect(card(page, "Summary")).to_contain_text(re.compile(r"Stateidle.*Idle for\d+s"))
    button(page, "Delete").click()
    button(page, "Delete it").click()
    expect(page.locator("tbody td:first-child")).to_have_text(["broken"])
    assert [each["name"] for each in client.items("environments")] == ["broken"]

    button(page, "Sign out").click()
    sign_in(page, site, client.create_token("reader", "read"), at="#/environments?name=broken")
    expect(card(page, "Summary")).to_be_visible()
    expect(button(page, "Delete")).to_have_count(0)


def test_the_map_and_drain_work_through_a_gateway(tmp_path, page):
    with Sharded(tmp_path) as site:
        site.start().worker("w", cluster="cb")
        sign_in(page, site, at="#/nodes")
        expect(card(page, "Cluster ca")).to_contain_text("Out of service: no worker.")
        link(page, "All clusters").click()
        button(page, "Drain").click()
        button(page, "Drain it").click()
        link(card(page, "cb · shard b"), "Show them").click()
        node(page, "w").click()
        button(page, "Resume").click()
        expect(card(page, "Cluster cb").locator(".badge")).to_have_text("healthy")


def test_the_demo_has_racks_prices_owners_runs_and_a_warm_environment(page, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)}
    with subprocess.Popen([*VECSCHED, "demo", "--serve"], env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            url = next(line.split()[1] for line in demo.stdout if line.startswith("Open"))
            page.goto(url)
            expect(card(page, "east")).to_contain_text("H100 2.5")
            link(page, "Nodes").click()
            expect(page.locator(".rack")).to_have_count(4)
            link(page, "Environments").click()
            expect(page.locator("tbody")).to_contain_text(re.compile("(running|idle)prodrelease-pipeline"))
            with Client(*url.split("/#token=")) as client:
                assert {each["name"] for each in client.items("runs")} == {"grid-search", "nightly"}
                assert client.get("tenants", "models")["parent"] == "science"
        finally:
            demo.terminate()
