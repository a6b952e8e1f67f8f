"""The list of queues and the tenant tree, on one fleet that no test changes."""

import pytest
from playwright.sync_api import expect

from console.browsing import card, link, sign_in
from service.conftest import checked
from service.rig import Site, held, reaches

FLEET = {
    "tenants": [
        {"name": "science", "max_resources": {"gpu": 4}, "guaranteed": {"gpu": 3}},
        {"name": "vision", "parent": "science", "guaranteed": {"gpu": "H100:2"}, "max_actions": 50},
    ],
    "queues": [
        {"name": "train", "tenant": "vision", "guaranteed": {"gpu": "H100:1"}},
        {"name": "Eval", "tenant": "vision", "priority": 70},
        {"name": "small", "max_resources": {"gpu": 4}},
        {"name": "paused"},
    ],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    for site in checked(Site(tmp_path_factory.mktemp("site"))):
        site.server(), site.worker("a", "--gpu", "H100:8")
        client = site.client()
        client.apply(FLEET)
        for id, gpus, queue in ("holder", 4, "train"), ("bystander", 1, "default"):
            reaches(client, client.submit(id, {"gpu": gpus}, queue=queue, command=held("never")), "running")
        client.submit("starved", {"gpu": 1}, queue="Eval", command=["true"])
        client.submit("on-hold", queue="paused", command=["true"], hold=True)
        client.submit_many({"demand": {"gpu": 8}, "queue": "small", "command": ["true"]} for _ in range(2))
        yield site


def names(page):
    return page.locator("tbody tr td:first-child a")


def test_queues_are_searched_sorted_and_filtered_by_the_address(site, page):
    sign_in(page, site, at="#/queues")
    link(page, "Waiting").click()
    expect(names(page)).to_have_text(["small", "Eval", "paused", "default", "train"])
    page.get_by_label("Blocked only").check()
    expect(names(page)).to_have_text(["small", "Eval"])
    page.get_by_label("Name contains").fill("eva")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["Eval"])
    assert page.url.endswith("#/queues?sort=-pending&blocked=true&search=eva")


def test_the_cause_of_an_infeasible_action_is_on_both_pages(site, page):
    cause = "needs 8 GPUs; queue small may use 4"
    sign_in(page, site, at="#/queues")
    expect(page.get_by_role("row").filter(has_text="infeasible")).to_contain_text(cause)
    link(page, "small").click()
    expect(card(page, "Waiting now")).to_contain_text(cause)


@pytest.mark.parametrize("at", ["action?name=starved", "queue?name=Eval"])
def test_a_wait_for_a_tenants_quota_links_to_that_tenants_work(site, page, at):
    sign_in(page, site, at=f"#/{at}")
    link(page, "the running actions of tenant science").click()
    expect(page.locator("h1")).to_have_text("Actions")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(link(page, "holder")).to_be_visible()


def test_the_tree_shows_guarantee_use_and_borrowing(site, page):
    def column(title):
        return card(page, "Guarantees and use").locator(f"td[data-title={title}]")

    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, site, at="#/tenants")
    expect(column("Name").locator("a")).to_have_text(
        ["science", "vision", "Eval", "train", "default", "paused", "small"]
    )
    expect(column("Guarantee")).to_have_text(["3 GPUs", "2 H100", "–", "1 H100", "–", "–", "–"])
    expect(column("Borrowed")).to_have_text(["1 H100", "2 H100", "–", "3 H100", "1 H100", "–", "–"])
    expect(column("Use").first).to_contain_text("4 H100GPUs4 of 4, 3 guaranteed")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    link(page, "vision").click()
    expect(column("Name").locator("a")).to_have_text(["vision", "Eval", "train"])
    expect(card(page, "Limits of vision")).to_contain_text("Unfinished actions2 of 50")


def test_the_list_of_queues_says_what_is_borrowed_beyond_a_guarantee(site, page):
    sign_in(page, site, at="#/queues")
    expect(page.get_by_text("Borrows")).to_have_text(["Borrows 3 H100"])


def test_a_tenants_token_sees_its_subtree_as_the_whole_tree(site, page):
    sign_in(page, site, site.client().create_token("v", "read", tenant="vision"), "#/tenants")
    expect(card(page, "Guarantees and use").locator(".branch a")).to_have_text(["vision", "Eval", "train"])
    page.goto(f"{site.urls[0]}/#/queue?name=Eval")
    expect(card(page, "Blocking head")).to_contain_text("tenant science has 0 of 4 left")
    card(page, "Blocking head").get_by_role("link", name="running actions").click()
    expect(link(page, "holder")).to_be_visible()
