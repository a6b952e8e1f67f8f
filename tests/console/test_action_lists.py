"""The console's lists of actions and runs, and changes to all that their filters select."""

from playwright.sync_api import expect

from console.browsing import MARKUP, button, card, link, sign_in
from service.rig import Sharded

PARKED = {"command": ["true"], "hold": True}


def listed(page):
    return page.locator(".actions td:first-child a")


def test_the_list_shows_and_filters_by_command_owner_place_tenant_and_ending(busy_site, page):
    client = busy_site.client()
    client.apply({"tenants": [{"name": "lab"}], "queues": [{"name": "vision", "tenant": "lab"}]})
    bo = busy_site.client(client.create_token("bo", "submit"))
    bo.submit("train-resnet-7", run="sought", queue="vision", **PARKED)
    client.wait(client.submit("eval", run="sought", command=["false", "--model", "ResNet 50"]))
    sign_in(page, busy_site, at="#/actions?run=sought")
    row = page.get_by_role("row").filter(has_text="eval")
    expect(row).to_contain_text("false --model 'ResNet 50'")
    expect(row.locator("[data-title=Owner]")).to_have_text("admin")
    expect(row.locator("[data-title=Ended]")).to_contain_text("s ago")
    for label, text, ids in (
        ("Id or command", "net-", ["train-resnet-7"]),
        ("Id or command", "resnet", ["eval", "train-resnet-7"]),
        ("Cluster", "east", ["eval"]),
        ("Owner", "bo", ["train-resnet-7"]),
        ("Worker", "a", ["eval"]),
        ("Tenant", "lab", ["train-resnet-7"]),
    ):
        page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(listed(page)).to_have_text(ids)
        assert f"={text}" in page.url
        page.get_by_label(label, exact=True).fill("")
    page.get_by_label("Ended").select_option("last hour")
    page.reload()
    expect(listed(page)).to_have_text(["eval"])
    page.goto(f"{busy_site.urls[0]}/#/actions?prefix=train-res")
    expect(listed(page)).to_have_text(["train-resnet-7"])


def test_a_page_that_ends_early_says_that_only_a_part_was_searched(busy_site, page):
    busy_site.client().submit_many({"id": f"large-{n}", **PARKED, "data": "x" * 950_000} for n in range(10))
    sign_in(page, busy_site, at="#/actions?search=large-")
    expect(page.get_by_text("Only a part of the actions has been searched")).to_be_visible()
    button(page, "Search further").click()
    expect(listed(page).last).to_have_text("large-0")
    expect(page.get_by_text("Only a part")).to_have_count(0)


def test_a_bulk_change_reaches_only_what_was_counted_and_still_matches(busy_site, page):
    client = busy_site.client()
    client.create_queue({"name": "sweeps"})
    client.submit_many({"id": f"sweep-{n}", "queue": "sweeps", **PARKED} for n in range(1003))
    client.submit("bystander", queue="sweeps", **PARKED)
    sign_in(page, busy_site, at="#/actions?queue=sweeps&search=sweep-&state=pending")
    expect(page.get_by_role("group").get_by_role("button")).to_have_text(
        ["Hold all", "Release all", "Cancel all"]
    )
    button(page, "Cancel all").click()
    expect(page.get_by_role("dialog")).to_contain_text("Cancel 1,003 actions?")
    client.submit("sweep-late", queue="sweeps", **PARKED)
    client.update("sweep-5", queue="default")
    button(page, "Cancel 1,003 actions").click()
    expect(
        page.get_by_text("1,002 of 1,003 actions cancelled. 1 had changed since the count.")
    ).to_be_visible()
    assert {client.status(id)["state"] for id in ("bystander", "sweep-late", "sweep-5")} == {"pending"}
    expect(listed(page)).to_have_text(["sweep-late"])

    page.route(
        "**/releases", lambda route: route.abort() if "among" in route.request.post_data else route.fallback()
    )
    button(page, "Release all").click()
    button(page, "Release 1 action").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Not all released")


def test_an_array_shows_its_progress_and_its_failures_are_rerun(busy_site, page):
    client = busy_site.client()
    client.submit_array("0-3", "grid", run=MARKUP, command=["sh", "-c", '[ "$VECSCHED_INDEX" != 2 ]'])
    client.submit("summary", run=MARKUP, command=["true"], not_before="1h")
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, busy_site, at="#/runs")
    row = page.get_by_role("row").filter(has_text=MARKUP)
    expect(row.locator(".counts a")).to_have_text(["3 succeeded", "1 failed", "1 pending"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    row.get_by_role("link", name="1 failed").click()
    expect(card(page, "Progress")).to_contain_text("4 of 5")
    expect(listed(page)).to_have_text(["grid-2"])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    button(page, "Rerun all").click()
    button(page, "Rerun 1 action").click()
    expect(listed(page)).to_have_text(["grid-2.rerun1", "grid-2"])
    link(page, "1 pending").click()
    button(page, "Hold all").click()
    button(page, "Hold 1 action").click()
    expect(page.get_by_text("1 of 1 action held.")).to_be_visible()
    assert client.status("summary")["held"]

    button(page, "Sign out").click()
    page.get_by_label("Token").fill(client.create_token("viewer", "read"))
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_text(["summary"])
    expect(page.locator("main button")).to_have_text(["Search"])


def test_a_bulk_change_through_a_gateway_covers_each_shard_and_names_one_that_is_down(tmp_path, page):
    with Sharded(tmp_path) as site:
        site.start()
        for shard in "ab":
            site.client(shard=shard).submit("twin", run="both", command=["true"])
        sign_in(page, site, at="#/run?name=both&search=twi")
        button(page, "Hold all").click()
        button(page, "Hold 2 actions").click()
        expect(page.get_by_text("2 of 2 actions held.")).to_be_visible()
        site.shards["b"].servers[0].kill()
        button(page, "Cancel all").click()
        expect(page.get_by_role("dialog")).to_contain_text("No leader answers for shard b")
        button(page, "Cancel 1 action").click()
        expect(page.get_by_text("1 of 1 action cancelled. No leader answers for shard b")).to_be_visible()
