"""What the browser tests do again and again."""

import pytest
from playwright.sync_api import expect

from service.rig import held, reaches

MARKUP = '<img src=x onerror="document.title=1">/?#&%2F'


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


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("each => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {target}")


def blocked_gang(site):
    client = site.client()
    client.create_queue({"name": "research", "max_resources": {"gpu": 6, "cpu": 100}})
    client.submit("busy", {"gpu": 4}, queue="research", command=held("never"), max_runtime="1h")
    client.submit("gang", {"pods": 2, "gpu": 2}, queue="research", command=held("never"))
    client.submit("small", {"gpu": 1}, queue="research", command=["true"])
    reaches(client, "busy", "running")
    return client
