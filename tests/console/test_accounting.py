"""Usage, cost and the audit log in the console."""

import csv
from pathlib import Path

from playwright.sync_api import expect

from console.browsing import button, link, sign_in

FORMULA = '=SUM(1,"é")'


def first_cells(page):
    return page.locator("tbody td:first-child")


def test_usage_is_grouped_sorted_and_downloaded_as_the_command_prints_it(site, page):
    client = site.client()
    client.apply(
        {
            "clusters": [{"name": "east", "prices": {"H100": 3_600_000}}],
            "tenants": [{"name": "lab"}],
            "queues": [{"name": FORMULA}, {"name": "vision", "tenant": "lab"}],
        }
    )
    client.wait(client.submit(demand={"cpu": 1}, queue=FORMULA, command=["true"]))
    client.wait(client.submit(demand={"gpu": 8}, queue="vision", command=["true"]))
    sign_in(page, site, at="#/usage")
    expect(first_cells(page)).to_have_text(["vision", FORMULA])
    cost = client.usage("queue")["total"]["cost"]
    expect(page.locator(".tiles dd").last).to_have_text(f"{cost:,.{0 if cost >= 10_000 else 2}f}")
    link(page, "Queue").click()
    expect(first_cells(page)).to_have_text([FORMULA, "vision"])

    page.get_by_label("Then by").select_option("model")
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["no model", "H100"])
    page.reload()
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    text = Path(download.value.path()).read_text()
    assert text == site.run("get", "usage", "--by", "queue", "--by", "model", "--csv").stdout
    assert list(csv.reader(text.splitlines()))[1][:2] == [f"'{FORMULA}", ""]

    page.get_by_label("Period").select_option("custom")
    page.get_by_label("From (UTC)").fill("last week")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text('"last week"')
    expect(button(page, "Download CSV")).to_have_count(0)
    page.goto(f"{site.urls[0]}/#/usage?period=2020-02")
    expect(page.get_by_text("Nothing was used from 2020-02-01 00:00 to 2020-03-01 00:00 UTC")).to_be_visible()
    expect(page.get_by_label("Period")).to_have_value("2020-02")

    button(page, "Sign out").click()
    sign_in(page, site, client.create_token("lab", "read", tenant="lab"), "#/usage?by=tenant&period=24h")
    expect(first_cells(page)).to_have_text(["lab"])
    expect(page.get_by_role("link", name="Audit")).to_have_count(0)


def test_the_audit_log_says_who_changed_what_from_what_to_what(site, page):
    client = site.client()
    client.create_queue({"name": "vision", "max_resources": {"gpu": 4, "cpu": 9}})
    site.client(client.create_token("on-call", "admin")).update_queue(
        "vision", max_resources={"gpu": 6, "cpu": 9}
    )
    client.submit("stuck", command=["true"], hold=True)
    client.cancel("stuck")
    sign_in(page, site, at="#/audit")
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text("adminCancel action stuck")

    link(page, "on-call").click()
    expect(page.get_by_label("Who")).to_have_value("on-call")
    expect(rows.locator("li")).to_have_text(["max_resources.gpu: 4 → 6"])
    page.get_by_label("Who").fill("")
    page.get_by_label("Name").fill("vision")
    page.get_by_label("Kind").select_option("queue")
    expect(rows).to_contain_text(["Update queue vision", "Create queue vision"])
    assert page.url.endswith("#/audit?about=queue&subject=vision")
    page.get_by_label("Until").fill("1h")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No entry matches.")).to_be_visible()
    page.go_back()
    link(page, "vision").click()
    expect(page.get_by_role("heading", name="Queue vision")).to_be_visible()
