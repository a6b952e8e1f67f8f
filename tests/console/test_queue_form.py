"""Editing, draining and deleting a queue. The tests share a server, and each has a queue of its own."""

import attrs
import pytest
from playwright.sync_api import expect

from console.browsing import button, card, sign_in
from service.conftest import checked
from service.rig import Site, held, reaches
from vecsched import Queue

EVERY_FIELD = {
    "priority": 7,
    "policy": "easy_backfill",
    "clusters": ["east"],
    "max_resources": {"cpu": "1500m", "memory": "16Gi", "disk": "1Ti", "gpu": 6, "custom": {"a.io/b": 2}},
    "max_accelerators": {"H100": 4},
    "depth": 11,
    "run_concurrency": 0,
    "per_run_concurrency": 13,
    "action_concurrency": 14,
    "guaranteed": {"cpu": 1, "memory": "1Gi", "disk": "1Gi", "gpu": "H100:2", "custom": {"a.io/b": 1}},
    "lend": "preemptible",
    "weight": 2.5,
    "hold_after": 90,
    "preempt": True,
    "grace": 0.5,
    "backfill_depth": None,
    "on_infeasible": "fail",
    "tenant": "none",
    "half_life": 604_800,
    "order": "shortest",
    "prefer": ["west, far", "east"],
    "admit_from": ["none"],
    "namespaces": ["east/ml", "etl"],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for site in checked(Site(tmp_path_factory.mktemp("site"))):
        site.server(), site.worker("a", "--gpu", "H100:8")
        site.client().apply({"clusters": [{"name": "west, far"}], "tenants": [{"name": "none"}]})
        yield site


def open_queue(page, site, name, **fields):
    client = site.client()
    client.create_queue({"name": name, **fields})
    sign_in(page, site, at=f"#/queue?name={name}")
    return client


def field(page, label):
    return page.get_by_label(label, exact=True)


def status(page):
    return card(page, "Settings").get_by_role("status")


def save(page):
    button(page, "Save").click()
    expect(status(page)).to_have_text("Saved.")


def test_the_form_shows_and_sets_every_field_and_drops_none(site, page):
    assert set(EVERY_FIELD) == set(attrs.fields_dict(Queue)) - {"name"}
    client = open_queue(page, site, "full", **EVERY_FIELD | {"clusters": ["east", "west, far"]})

    def settings(name):
        return {key: value for key, value in client.get("queues", name).items() if key in EVERY_FIELD}

    before = settings("full")
    field(page, "Quota: GPUs").fill("5")
    save(page)
    assert settings("full") == before | {"max_resources": before["max_resources"] | {"gpu": 5}}

    # What the form shows, typed into an empty one, makes the same queue.
    shown = page.locator(".field :is(input, select)").evaluate_all("all => all.map(e => [e.id, e.value])")
    page.goto(f"{site.urls[0]}/#/new-queue")
    field(page, "Name").fill("copy")
    page.evaluate(
        """async shown => { for (const [id, value] of shown) {
            Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("input"));
            await new Promise(setTimeout);
        } }""",
        shown,
    )
    field(page, "All, now and later").uncheck()
    button(page, "Create").click()
    expect(page.get_by_role("heading", name="Queue copy")).to_be_visible()
    assert settings("copy") == settings("full")
    for name in "full", "copy":
        client.delete("queues", name)


def test_the_form_warns_that_saving_may_evict(site, page):
    client = open_queue(page, site, "high", priority="high")
    client.create_queue({"name": "low", "priority": "low"})
    client.submit("victim", {"gpu": 8}, queue="low", preemptible=True, command=held("never"))
    reaches(client, "victim", "running")
    client.submit("urgent", {"gpu": 8}, queue="high", command=["true"])
    field(page, "Depth").fill("9")
    expect(status(page)).to_have_text("Not saved yet.")
    expect(page.get_by_text("may evict")).to_have_count(0)
    field(page, "Evict preemptible work").select_option("true")
    expect(page.get_by_text("Saving may evict preemptible work at once")).to_be_visible()
    save(page)
    reaches(client, "urgent", "succeeded")
    assert client.status("victim")["attempts"][0]["eviction"]["action"] == "urgent"
    client.cancel("victim")


def test_edits_outlast_a_reload_and_are_merged_name_by_name(site, page):
    client = open_queue(page, site, "merged", max_accelerators={"H100": 8, "T4": 1}, namespaces=["a", "b"])
    field(page, "Quota: by model").fill("H100=4, T4=1")
    field(page, "Namespaces").fill("a, mine")
    page.reload()
    page.goto(f"{site.urls[0]}/healthz")
    client.update_queue("merged", max_accelerators={"H100": 8, "A100": 2}, namespaces=["a", "b", "theirs"])
    page.go_back()
    button(page, "Keep my edits on top").click()
    expect(field(page, "Quota: by model")).to_have_value("H100=4, A100=2")
    save(page)
    saved = client.get("queues", "merged")
    assert saved["max_accelerators"] == {"H100": 4, "A100": 2}
    assert saved["namespaces"] == ["a", "mine", "theirs"]


@pytest.mark.parametrize(("typed", "priority"), [("70", 70), ("high", 100)])
def test_a_save_whose_answer_is_held_back_ends_as_saved(site, page, typed, priority):
    client, held_back = open_queue(page, site, f"slow-{typed}"), []

    def hold_the_first(route):
        is_held = route.request.method == "PATCH" and not held_back
        held_back.append(route) if is_held else route.fallback()

    page.route("**/v1/queues/*", hold_the_first)
    field(page, "Priority").fill(typed)
    with page.expect_request(lambda request: request.method == "PATCH"):
        button(page, "Save").click()
    expect(status(page)).to_have_text("Saving…")
    held_back[0].fetch()
    expect(status(page)).to_have_text("Saved.")
    held_back[0].abort()
    expect(button(page, "Save")).to_be_enabled()
    expect(card(page, "Settings").get_by_role("alert")).to_have_count(0)
    expect(status(page)).to_have_text("Saved.")
    assert client.get("queues", f"slow-{typed}")["priority"] == priority


def test_a_save_that_never_arrived_is_not_called_saved_when_another_does(site, page):
    client = open_queue(page, site, "lost")
    field(page, "Priority").fill("70")
    page.route("**/v1/queues/*", lambda r: r.abort() if r.request.method == "PATCH" else r.fallback())
    button(page, "Save").click()
    expect(page.get_by_text("It is not known yet whether this was saved")).to_be_visible()
    page.unroute("**/v1/queues/*")
    client.update_queue("lost", depth=3)
    expect(card(page, "Settings").get_by_role("alert")).to_contain_text("Depth: from empty to 3")
    expect(status(page)).to_have_text("Not saved yet.")
    assert client.get("queues", "lost")["priority"] == 50


def test_a_likely_mistake_is_saved_with_a_warning_that_stays(site, page):
    client = open_queue(page, site, "odd", tenant="none")
    for label, value in ("Quota: by model", "H10O=2"), ("Quota: GPUs", "4"), ("Guarantee: GPUs", "8"):
        field(page, label).fill(value)
    save(page)
    expect(card(page, "Settings")).to_contain_text('Did you mean "H100"?')
    expect(card(page, "Settings")).to_contain_text("is guaranteed 8 GPUs, but its limit is 4 GPUs")
    page.reload()
    expect(page.get_by_text("Warning:")).to_have_count(2)
    # They may tell of other tenants' guarantees.
    assert "warnings" not in site.client(client.create_token("t", "read", tenant="none")).get("queues", "odd")


def test_a_double_click_drains_and_a_drained_queue_can_be_deleted(site, page):
    client = open_queue(page, site, "done")
    # The timer that ends a double click is held, so that a slow machine clicks soon enough too.
    page.evaluate("() => { window.later = window.setTimeout; window.due = []; }")
    page.evaluate("() => { window.setTimeout = (f, ms) => ms === 500 ? due.push(f) : later(f, ms); }")
    button(page, "Drain").click()
    button(page, "Resume").click(force=True)
    page.evaluate("() => { window.setTimeout = later; due.forEach(f => f()); }")
    button(page, "Delete").click()
    button(page, "Keep it").click()
    assert client.get("queues", "done")["state"] == "drained"
    button(page, "Delete").click()
    button(page, "Delete it").click()
    expect(page.get_by_role("heading", name="Queues")).to_be_visible()
    assert "done" not in [each["name"] for each in client.items("queues")]
