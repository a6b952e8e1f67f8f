"""Clusters, nodes and warm environments in the console."""

from playwright.sync_api import expect

from console.browsing import blocked_gang, card, sign_in


def test_a_cluster_shows_what_is_in_use(site, page):
    blocked_gang(site)
    sign_in(page, site)
    expect(card(page, "east")).to_contain_text("H100 GPUs4 of 8")
