"""The console while a PostgreSQL standby takes over from its leader."""

from playwright.sync_api import expect

from console.browsing import button, card, link, sign_in
from service.rig import Sharded, held, reaches


def test_a_failover_is_shown_and_an_edit_and_running_work_outlast_it(shared_postgres, tmp_path, page):
    with Sharded(tmp_path, ["a", "b"], shared_postgres.new_database, heartbeat=2) as site:
        shard = site.shards["a"]
        leader, standby = shard.server(), shard.server(ready="standby_ready")
        site.shards["b"].server()
        site.gateway()
        shard.worker("w")
        shard.client().submit("busy", command=held("never"))
        reaches(shard.client(), "busy", "running")

        sign_in(page, site, at="#/shards")
        expect(card(page, "Shard a")).to_contain_text(f"Leader{leader.url}Epoch1Standbys1")
        page.goto(f"{site.urls[0]}/#/queue?name=default&shard=a")
        page.get_by_label("Weight").fill("2")

        # While the standby is paused, nobody leads.
        standby.pause()
        leader.kill()
        expect(page.get_by_role("alert")).to_contain_text("This page is as of")
        link(page, "Shards").click()
        expect(card(page, "Shard a")).to_contain_text("No leader answers")
        expect(card(page, "Shard b")).to_contain_text("healthy")
        expect(page.get_by_role("alert")).to_have_count(0)
        page.go_back()
        expect(page.get_by_role("alert")).to_contain_text('No leader of shard "a" answers')

        standby.resume()
        expect(page.get_by_label("Weight")).to_have_value("2")
        expect(page.get_by_role("alert")).to_have_count(0)
        button(page, "Save").click()
        expect(page.get_by_text("Saved.", exact=True)).to_be_visible()
        assert site.client(shard="a").get("queues", "default")["weight"] == 2

        link(page, "Shards").click()
        expect(card(page, "Shard a")).to_contain_text(f"Leader{standby.url}Epoch2Standbys0")
        expect(page.get_by_role("row").filter(has_text=leader.url)).to_contain_text("down")
        card(page, "Shard a").get_by_role("link", name="Its actions").click()
        expect(page.get_by_role("row").filter(has_text="busy")).to_contain_text("running")
        assert site.client().status("busy")["attempt"] == 1
        assert site.faults() == []
