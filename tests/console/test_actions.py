"""Actions, runs and logs in the console."""

from playwright.sync_api import expect

from console.browsing import blocked_gang, button, card, link, sign_in
from service.rig import sh


def test_an_action_shows_what_it_comes_after(site, page):
    client = site.client()
    client.submit("first", command=["false"], hold=True)
    client.submit("second", command=["true"], after=["first"], priority=3)
    sign_in(page, site, at="#/action?name=second")
    expect(card(page, "Why it waits")).to_contain_text("first to succeed")
    expect(card(page, "About")).to_contain_text("Priority3Afterfirst")
    client.release("first")
    expect(page.get_by_text("It was cancelled because first did not succeed.")).to_be_visible()


def test_a_long_log_shows_its_end_as_a_terminal_would(site, page):
    script = r"seq 400000; printf '\033[?25l\033[31m10%%\r100%%\r\n'"
    site.client().wait(site.client().submit("long", command=sh(script)))
    sign_in(page, site, at="#/action?name=long")
    expect(card(page, "Log")).to_contain_text("This is its end")
    assert page.get_by_label("Output").text_content().endswith("399999\n400000\n100%\n")
    page.goto(f"{site.urls[0]}/#/action?name=..")
    expect(page.get_by_role("alert")).to_contain_text("Use the vecsched command")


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
