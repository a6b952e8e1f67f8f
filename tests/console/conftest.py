"""One browser for all the tests of the console, and a page and a server for each."""

import pytest
from playwright.sync_api import expect

from browsers import launched
from service.conftest import postgres_programs, shared_postgres, sqlite_site  # noqa: F401
from service.rig import PATIENCE, Site


@pytest.fixture(scope="package")
def browser():
    """It ends with this package, since no other test could run an event loop beside Playwright's."""
    with launched() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """No script may fail, break the content security policy or ask another host."""
    expect.set_options(timeout=PATIENCE * 1000)
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", faults.append)
    page.on(
        "console",
        lambda message: "Failed to load resource" in message.text or faults.append(message.text),
    )
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def site(sqlite_site):  # noqa: F811
    sqlite_site.server()
    sqlite_site.worker("a", "--gpu", "H100:8")
    return sqlite_site


@pytest.fixture(scope="module")
def busy_site(tmp_path_factory):
    """A server and a worker that a module's tests share. An H100 costs one a second."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.server()
        site.client().apply({"clusters": [{"name": "east", "prices": {"H100": 3600}}]})
        site.worker("a", "--gpu", "H100:8")
        yield site
        assert site.faults() == []
