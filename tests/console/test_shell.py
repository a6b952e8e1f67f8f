"""What every page of the console shares: signing in, the connection, and text that stays text."""

import os
import re
import subprocess

from playwright.sync_api import expect

from console.browsing import MARKUP, blocked_gang, button, link, sign_in
from service.rig import VECSCHED, sh
from test_docs import ROOT
from vecsched import Reason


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


def test_one_request_that_keeps_failing_marks_the_page_though_others_are_answered(site, page):
    sign_in(page, site, at="#/usage")
    expect(page.get_by_text("Nothing was used")).to_be_visible()
    page.route("**/v1/usage*", lambda route: route.fulfill(status=502, json={}))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("alert")).to_contain_text("This page is as of")
    with page.expect_response("**/v1/me"):
        pass
    with page.expect_request("**/v1/usage*"):
        page.evaluate("document.querySelector('[role=alert]').dataset.isFirst = true")
    expect(page.get_by_role("alert")).to_have_attribute("data-is-first", "true")
    page.unroute("**/v1/usage*")
    expect(page.get_by_role("alert")).to_have_count(0)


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
        assert page.locator("main :is(button, input, select, .button):not(.filters *)").count() == 0
    client.delete("tokens", "reader")
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_browser_may_keep_only_the_files_of_the_version_that_it_asked_for(sqlite_site):
    sqlite_site.server()
    http = sqlite_site.http("")
    index = http.get("/")
    script = re.search(r'src="(console/\w+/main.js)"', index.text)[1]
    answers = [index, http.get(f"/{script}"), http.get("/console/other/main.js")]
    assert [each.raise_for_status().headers["cache-control"] for each in answers] == [
        "no-cache",
        "max-age=31536000, immutable",
        "no-cache",
    ]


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
