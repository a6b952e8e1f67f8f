"""The console in Chromium, against a real server and worker."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from service.rig import PATIENCE, VECSCHED, held, is_alive, pid_of, reaches, sh
from test_docs import ROOT
from vecsched import Reason

MARKUP = '<img src=x onerror="document.title=1">/?#&%2F'


@pytest.fixture
def page(chromium):
    """No script may fail, break the content security policy or ask another host."""
    expect.set_options(timeout=PATIENCE * 1000)
    page, faults = chromium.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on(
        "console",
        lambda message: "Failed to load resource" in message.text or faults.append(message.text),
    )
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    assert faults == []


@pytest.fixture
def site(sqlite_site):
    sqlite_site.server()
    sqlite_site.worker("a", "--gpu", "H100:8")
    return sqlite_site


def sign_in(page, site, token=None, at=""):
    page.goto(f"{site.urls[0]}/{at}")
    page.get_by_label("Token").fill(token or site.token)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True).first


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def blocked_gang(site):
    client = site.client()
    client.create_queue({"name": "research", "max_resources": {"gpu": 6, "cpu": 100}})
    client.submit("busy", {"gpu": 4}, queue="research", command=held("never"), max_runtime="1h")
    client.submit("gang", {"pods": 2, "gpu": 2}, queue="research", command=held("never"))
    client.submit("small", {"gpu": 1}, queue="research", command=["true"])
    reaches(client, "busy", "running")
    return client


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
    expect(page.get_by_text("Not saved, as someone else changed it")).to_be_visible()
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


def test_an_action_shows_what_it_comes_after(site, page):
    client = site.client()
    client.submit("first", command=["false"], hold=True)
    client.submit("second", command=["true"], after=["first"], priority=3)
    sign_in(page, site, at="#/action?name=second")
    expect(card(page, "Why it waits")).to_contain_text("first to succeed")
    expect(card(page, "About")).to_contain_text("Priority3Afterfirst")
    client.release("first")
    expect(page.get_by_text("It was cancelled because first did not succeed.")).to_be_visible()


def test_a_lost_connection_is_shown_and_an_edit_outlasts_it(site, page):
    sign_in(page, site, at="#/queue?name=default")
    page.get_by_label("Weight").fill("2")
    site.servers[0].kill()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    site.servers[0].start()
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "Save").click()
    expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
    assert site.client().get("queues", "default")["weight"] == 2


def test_names_and_logs_that_hold_markup_stay_text(site, page):
    client = site.client()
    site.worker(MARKUP, "--gpu", 1, "--custom", "constructor=1", cluster=MARKUP)
    client.apply(
        {"tenants": [{"name": MARKUP}], "queues": [{"name": MARKUP, "tenant": MARKUP, "clusters": [MARKUP]}]}
    )
    client.wait(client.submit(MARKUP, {"gpu": 1}, queue=MARKUP, run=MARKUP, command=sh('echo "$1"', MARKUP)))
    sign_in(page, site)
    for name in ("Fleet", "Tenants", "Queues", MARKUP, "Actions", MARKUP):
        link(page, name).click()
        expect(page.locator("h1")).to_contain_text(name)
        expect(
            page.locator("main").get_by_text(MARKUP).nth(1 if name in (MARKUP, "Fleet") else 0)
        ).to_be_visible()
        assert page.locator("main img").count() == 0
    expect(page.get_by_label("Output")).to_have_text(MARKUP)
    policy = site.http("").get("/").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self'; style-src 'self'" in policy and "unsafe" not in policy


def test_a_long_log_shows_its_end_as_a_terminal_would(site, page):
    script = r"seq 400000; printf '\033[?25l\033[31m10%%\r100%%\r\n'"
    site.client().wait(site.client().submit("long", command=sh(script)))
    sign_in(page, site, at="#/action?name=long")
    expect(card(page, "Log")).to_contain_text("This is its end")
    assert page.get_by_label("Output").text_content().endswith("399999\n400000\n100%\n")
    page.goto(f"{site.urls[0]}/#/action?name=..")
    expect(page.get_by_role("alert")).to_contain_text("Use the vecsched command")


def test_a_token_gets_only_its_own_controls(site, page):
    client = blocked_gang(site)
    for token, words in (
        ("wrong", "not known here"),
        (client.create_token("w", "worker"), "role worker may not"),
    ):
        sign_in(page, site, token)
        expect(page.get_by_role("alert")).to_contain_text(words)
    sign_in(page, site, client.create_token("reader", "read"), "#/queues")
    for name, seen in (("Queues", "research"), ("research", "Settings"), ("gang", "Why it waits")):
        link(page, name).click()
        expect(page.get_by_text(seen, exact=True)).to_be_visible()
        assert page.locator("main :is(button, input, select, .button)").count() == 0
    client.delete("tokens", "reader")
    expect(page.get_by_label("Token")).to_be_visible()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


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
    keys.press("Enter")
    expect(button(page, "Drain")).to_be_visible()

    press(link(page, "Actions"))
    tab_to(page, page.get_by_label("Id begins with"))
    keys.type("ga\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    press(link(page, "gang"))
    press(button(page, "Cancel action"))
    press(button(page, "Cancel it"))
    expect(page.get_by_role("status")).to_have_text("cancelled")


def test_actions_page_and_every_page_fits_a_phone_in_order(site, page):
    client = blocked_gang(site)
    client.submit_many(
        {"id": f"{'x' * 200}-{n:03}", "queue": "research", "command": ["true"]} for n in range(60)
    )
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, site, at="#/actions")
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Next").click()
    expect(page.locator("tbody tr")).to_have_count(13)
    link(page, "gang").click()
    page.go_back()
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(13)
    for at in ("fleet", "queues", "queue?name=research", "actions", "action?name=busy", "tenants"):
        page.goto(f"{site.urls[0]}/#/{at}")
        expect(page.locator("h1")).to_contain_text(at.partition("?")[0], ignore_case=True)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), at
        assert page.locator("main > :first-child h1").count() == 1, at


def test_the_demo_is_live_labelled_and_leaves_nothing(page, tmp_path):
    env = {**os.environ, "TMPDIR": str(tmp_path), "XDG_STATE_HOME": str(tmp_path)}
    with subprocess.Popen([*VECSCHED, "demo", "--serve"], env=env, stdout=subprocess.PIPE, text=True) as demo:
        try:
            page.goto(next(line.split()[1] for line in demo.stdout if line.startswith("Open")))
            expect(page.get_by_text("this fleet and its jobs are synthetic")).to_be_visible()
            assert "token" not in page.url
            link(page, "Actions").click()
            page.get_by_label("State").select_option("succeeded")
            expect(page.locator("tbody .badge").first).to_have_text("succeeded")
        finally:
            demo.terminate()
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])


def test_the_console_has_words_for_every_reason():
    words = (ROOT / "src/vecsched/service/console/words.js").read_text().partition("REASONS")[2]
    assert set(re.findall(r"^  (\w+):", words, re.M)) == set(Reason)
