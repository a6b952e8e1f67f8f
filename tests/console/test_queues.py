"""Queues and tenants in the console."""

import re

from playwright.sync_api import expect

from console.browsing import blocked_gang, button, card, link, sign_in, tab_to
from service.rig import is_alive, pid_of


def test_an_operator_finds_why_a_gang_waits_and_raises_the_quota(site, page):
    client = blocked_gang(site)
    pid = pid_of(client, "busy")
    sign_in(page, site)
    page.evaluate("window.isSamePage = true")
    expect(card(page, "east")).to_contain_text("H100 GPUs4 of 8")
    link(page, "Actions").click()
    link(page, "small").click()
    expect(card(page, "Why it waits")).to_contain_text("behind_head")
    link(page, "gang").click()
    expect(card(page, "Why it waits")).to_contain_text("Needs 4 GPUs; queue research has 2 of 6 left")
    expect(card(page, "Why it waits")).to_contain_text(re.compile("May startIn about (5|1h)"))
    link(page, "research").click()
    expect(card(page, "Blocking head")).to_contain_text("gang")

    page.get_by_label("Quota: GPUs").fill("3")
    button(page, "Replay").click()
    expect(card(page, "What if")).to_contain_text("2 more actions would never start")
    expect(card(page, "What if").locator("td .better")).to_have_count(0)
    page.get_by_label("Quota: GPUs").fill("8")
    button(page, "Replay").click()
    expect(card(page, "What if").locator(".better").first).to_be_visible()
    assert client.status("gang")["state"] == "pending"
    button(page, "Save").click()
    expect(card(page, "Use")).to_contain_text("GPUs8 of 8")
    expect(card(page, "Blocking head")).to_contain_text("small")
    page.go_back()
    expect(page.get_by_role("status")).to_have_text("running")
    expect(page.get_by_label("Output")).to_contain_text("[1] ")
    assert page.evaluate("window.isSamePage") and is_alive(pid)
    assert (client.status("busy")["attempt"], client.get("queues", "research")["max_resources"]) == (
        1,
        {"cpu": 100, "gpu": 8},
    )


def test_a_bad_value_is_shown_beside_its_field_and_nothing_is_saved(site, page):
    sign_in(page, site, at="#/queue?name=default")
    page.get_by_label("Depth", exact=True).fill("5")
    for label, value, words in (
        ("Quota: memory", "16 gigs", '"16 gigs" is not'),
        ("Quota: GPUs", "H100:8", "counts every model"),
        ("Quota: by model", "H100", "as in H100=8"),
        ("Quota: by model", "H100=many", '"many"'),
        ("Backfill depth", "many", "For no limit, leave it empty"),
        ("Tenant", "nobody", "does not exist"),
        ("Hold after", "soon", '"soon"'),
        ("Half-life", "0s", "at least 1s"),
    ):
        field = page.get_by_label(label, exact=True)
        before = field.input_value()
        field.fill(value)
        button(page, "Save").click()
        expect(field).to_have_accessible_description(re.compile(re.escape(words)))
        expect(field).to_be_focused()
        field.fill(before)
    assert site.client().get("queues", "default")["depth"] is None


def test_a_change_by_someone_else_is_shown_and_not_overwritten(site, page):
    client = site.client()
    sign_in(page, site, at="#/queue?name=default")
    page.get_by_label("Quota: GPUs").fill("3")
    for undone in ("5", ""):
        page.get_by_label("Depth", exact=True).fill(undone)
    page.get_by_label("Hold after").fill("Never")
    page.get_by_label("Half-life").fill("7d")
    link(page, "Fleet").click()
    page.go_back()
    client.update_queue("default", priority=7, depth=77, max_resources={"cpu": 2})
    expect(page.get_by_role("alert")).to_contain_text("Priority: from 50 to 7")
    button(page, "Save").click()
    expect(page.get_by_text("Not saved. Someone else changed it meanwhile")).to_be_visible()
    button(page, "Keep my edits on top").click()
    button(page, "Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    saved = client.get("queues", "default")
    assert (saved["priority"], saved["max_resources"]) == (7, {"cpu": 2, "gpu": 3})
    assert (saved["depth"], saved["hold_after"], saved["half_life"]) == (77, None, 7 * 86_400)


def test_the_form_keeps_and_edits_a_queues_order_and_preferred_clusters(site, page):
    client = site.client()
    client.apply({"clusters": [{"name": "west"}]})
    client.update_queue("default", order="shortest", prefer=["west", "east"])
    sign_in(page, site, at="#/queue?name=default")
    expect(page.get_by_label("Preferred clusters")).to_have_value("west, east")

    def saved(label, value):
        before = client.get("queues", "default")["version"]
        page.get_by_label(label, exact=True).fill(value)
        button(page, "Save").click()
        expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
        queue = client.get("queues", "default")
        assert queue["version"] != before
        return queue["order"], queue["prefer"]

    assert saved("Depth", "5") == ("shortest", ["west", "east"])
    assert saved("Order of actions", "deadline") == ("deadline", ["west", "east"])
    assert saved("Preferred clusters", "east, west") == ("deadline", ["east", "west"])
    assert saved("Preferred clusters", "") == ("deadline", None)


def test_a_queue_is_created_pinned_and_drained_and_an_action_cancelled_by_keyboard(site, page):
    client, keys = blocked_gang(site), page.keyboard

    def press(target, key="Enter"):
        tab_to(page, target)
        keys.press(key)

    sign_in(page, site)
    press(link(page, "Queues"))
    press(link(page, "New queue"))
    tab_to(page, page.get_by_label("Name", exact=True))
    keys.type("mine")
    press(page.get_by_label("All, now and later"), "Space")
    expect(page.get_by_label("east")).to_be_checked()
    press(button(page, "Create"))
    expect(page.get_by_role("heading", name="Queue mine")).to_be_focused()
    press(button(page, "Drain"))
    expect(button(page, "Resume")).to_be_focused()
    assert [client.get("queues", "mine")[key] for key in ("state", "clusters")] == ["drained", ["east"]]
    expect(button(page, "Resume")).to_be_enabled()
    keys.press("Enter")
    expect(button(page, "Drain")).to_be_visible()

    press(link(page, "Actions"))
    tab_to(page, page.get_by_label("Id or command"))
    keys.type("ga\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    press(link(page, "gang"))
    press(button(page, "Cancel action"))
    press(button(page, "Cancel it"))
    expect(page.get_by_role("status")).to_have_text("cancelled")
