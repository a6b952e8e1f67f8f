"""The console through a gateway."""

from playwright.sync_api import expect

from console.browsing import button, card, link, sign_in
from service.rig import Sharded


def test_the_console_shows_and_changes_every_shard(tmp_path, page):
    with Sharded(tmp_path) as site:
        site.start().worker("w", cluster="cb")
        client = site.client(shard="b")
        client.wait(client.submit("twin", command=["echo", "from b"]))
        site.client(shard="a").submit("twin", command=["true"])
        sign_in(page, site)
        expect(card(page, "cb · shard b")).to_contain_text("healthy")

        # An id and a queue that both shards have are reached by their rows.
        link(page, "Actions").click()
        page.get_by_role("row").filter(has_text="succeeded").get_by_role("link", name="twin").click()
        expect(page.get_by_label("Output")).to_have_text("from b")
        link(page, "default").click()
        button(page, "Drain").click()
        expect(button(page, "Resume")).to_be_visible()
        assert [each["state"] for each in site.client().items("queues") if each["name"] == "default"] == [
            "active",
            "drained",
        ]

        link(page, "Queues").click()
        link(page, "New queue").click()
        link(page, "a").click()
        page.get_by_label("Name", exact=True).fill("made")
        button(page, "Create").click()
        expect(page.get_by_role("heading", name="Queue made")).to_be_visible()
        assert site.client().get("queues", "made")["shard"] == "a"

        site.shards["b"].servers[0].kill()
        link(page, "Queues").click()
        expect(page.get_by_role("status")).to_have_text("This is partial: no leader answers for shard b.")

        sign_in(page, site, at="shards/a")
        link(page, "Queues").click()
        link(page, "default").click()
        expect(button(page, "Drain")).to_be_visible()
        assert site.faults() == []
