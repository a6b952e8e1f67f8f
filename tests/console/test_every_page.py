"""One sweep of every page: it fits a phone, the keyboard reaches all of it, and any token can open it."""

import re

import pytest
from playwright.sync_api import expect

from console.browsing import blocked_gang, sign_in
from service.conftest import checked
from service.rig import Site, held, reaches
from test_docs import ROOT

LONG = "w" * 60
# Each page's address, and some text that it shows once it has its data.
PAGES = {
    "fleet": "east",
    "nodes": "r1",
    f"nodes?cluster=east&node={LONG}": "busy",
    "queues": "research",
    "queue?name=research": "Blocking head",
    "new-queue": "Create",
    "actions": LONG,
    "action?name=busy": "Attempts",
    "action?name=gang": "Why it waits",
    "runs": LONG,
    f"run?name={LONG}": "pending",
    "environments": LONG,
    f"environments?name={LONG}": "Replicas",
    "tenants": "lab",
    "usage?then=model": LONG,
    "audit": "research",
    "shards": "not a gateway",
}
FOR_ADMINS = ("new-queue", "audit")

# Preact keeps an element's handlers in its property `l`, under the event's name. The map of nodes is one
# stop for Tab, and has its own test of the arrow keys.
CONTROLS = """() => {
  const hasClick = (each) =>
    Object.entries(each.l ?? {}).some(([name, handler]) => /^click/i.test(name) && handler);
  const scrolls = (each) => each.matches("pre") && each.scrollHeight > each.clientHeight;
  const isControl = (each) =>
    each.matches("a, button, input, select, textarea, summary") || hasClick(each) || scrolls(each);
  const controls = [...document.querySelectorAll("main *")]
    .filter((each) => isControl(each) && each.checkVisibility());
  window.unreached = new Set(controls.filter((each) => !each.matches(":disabled, .racks [tabindex='-1']")));
  addEventListener("focusin", (event) => unreached.delete(event.target));
  document.querySelector("h1").focus();
  return new Set([...unreached, ...document.querySelectorAll("[tabindex='0']")]).size;
}"""
UNREACHED = "[...unreached].filter((each) => each.isConnected).map((each) => each.outerHTML)"
BROKEN_TABS = """[...document.querySelectorAll("header nav a")].filter((tab) => {
  const words = new Range();
  words.selectNodeContents(tab);
  return words.getClientRects().length !== 1 || tab.getBoundingClientRect().right > innerWidth;
}).map((tab) => tab.text)"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    for site in checked(Site(tmp_path_factory.mktemp("busy"))):
        site.server()
        site.worker(LONG, "--gpu", "H100:8", "--label", "rack=r1")
        client = blocked_gang(site)
        client.apply({"tenants": [{"name": "lab"}, {"name": LONG, "parent": "lab"}]})
        client.update_queue("research", tenant="lab")
        client.create_queue({"name": LONG, "tenant": LONG})
        client.create_environment(LONG, {"cpu": 1}, queue=LONG)
        client.submit_array("1-2", LONG, {"gpu": 1}, queue="research", command=["echo", LONG])
        reaches(client, client.submit(demand={"gpu": 1}, queue=LONG, command=held("never")), "running")
        yield site


def visit(page, site, address):
    page.goto(f"{site.urls[0]}/#/{address}")
    expect(page.locator("main")).to_contain_text(PAGES[address])
    expect(page.get_by_text("Loading…")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_sweep_has_every_page():
    source = (ROOT / "src/vecsched/service/console/main.js").read_text()
    assert set(re.findall(r'\["([\w-]+)", \[\w+Page', source)) == {each.partition("?")[0] for each in PAGES}


def test_every_page_fits_a_phone_and_the_keyboard_reaches_its_controls(busy, page):
    sign_in(page, busy, at="#/shards")
    for address in PAGES:
        visit(page, busy, address)
        expect(page.locator("main :focus")).to_have_count(1)
        for width in 320, 800, 390:
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, address
            assert page.evaluate(BROKEN_TABS) == []
        for _ in range(page.evaluate(CONTROLS)):
            page.keyboard.press("Tab")
        assert page.evaluate(UNREACHED) == [], address
    for control in reversed(page.locator("header :is(a, button)").all()):
        page.keyboard.press("Shift+Tab")
        expect(control).to_be_focused()


@pytest.mark.parametrize("tenant", [None, "lab"])
def test_a_token_that_only_reads_gets_every_page_without_controls(busy, page, tenant):
    sign_in(page, busy, busy.client().create_token(f"reader-{tenant}", "read", tenant=tenant), "#/shards")
    for address in PAGES:
        if address not in FOR_ADMINS:
            visit(page, busy, address)
            controls = page.locator("main :is(button, input, .button):not(.filters *, .pager *)")
            assert set(controls.all_inner_texts()) <= {"Close", "Download CSV"}, address
