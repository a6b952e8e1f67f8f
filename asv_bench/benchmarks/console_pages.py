"""How long each page of the console takes to show its data in Chromium, on a large and busy fleet.

The time runs from the start of a full page load, scripts and signing in included, to the first frame that has
the page's data and nothing left loading. The browser has been to the console before, except in one case.

The fleet is synthetic: each node is a connection that sends a worker's heartbeats and never ends its work.
Only the log comes from a real worker.
"""

import asyncio
import multiprocessing
import resource
import shutil
import time
from contextlib import suppress
from statistics import median

from .costly_reads import in_background, stand_in
from .live import Shard
from .service import QUICK

BACKLOG, NODES, LOG_BYTES, ROUNDS = (2000, 32, 200_000, 1) if QUICK else (1_000_000, 2500, 8 * 2**20, 5)
QUEUES = 10
FIRST_VISIT = "nodes, with an empty cache"
LAST_LINE = "the last line"
# Each page's address, and a pattern for text that it has only once its data is there.
PAGES = {
    "fleet": ("fleet", r"big[^]*w\d"),
    "nodes": ("nodes?cluster=big", "nodes match"),
    "queues": ("queues", "team0"),
    "queue": ("queue?name=team0", "Blocking head"),
    "actions": ("actions", "pending"),
    "actions that wait": ("actions?state=pending&queue=team0&order=oldest", "sweep0"),
    "actions in flight": ("actions?state=assigned", "assigned"),
    "action": ("action?name=last", "Why it waits"),
    "runs": ("runs", "sweep0"),
    "run": ("run?name=sweep0", "pending"),
    "environments": ("environments", "notebooks"),
    "tenants": ("tenants", "lab0"),
    "usage": ("usage?by=queue&then=owner", "team0"),
    "audit": ("audit", "team0"),
    FIRST_VISIT: ("nodes?cluster=big", "nodes match"),
    "log": ("action?name=loud", LAST_LINE),
}
MILLISECONDS_UNTIL_SHOWN = """(pattern) => new Promise((resolve, reject) => {
  function look() {
    const main = document.querySelector("main");
    const parts = [...(main?.children ?? [])].filter((each) => !each.matches(".heading, .filters"));
    const text = parts.map((each) => each.textContent).join();
    const isShown = new RegExp(pattern).test(text) && !text.includes("Loading…");
    if (isShown) setTimeout(() => resolve(performance.now()));
    else if (performance.now() > 60000) reject(new Error(`${location.hash} shows: ${text.slice(0, 500)}`));
    else requestAnimationFrame(look);
  }
  requestAnimationFrame(look);
})"""


def write_log(shard, client):
    """Lines of 300 bytes, up to the size of the longest log that is kept whole."""
    shard.process_worker("--name", "real", "--cpu", "1", "--gpu", "0")
    script = f"yes {'x' * 299} | head -c {LOG_BYTES - len(LAST_LINE) - 1}; echo {LAST_LINE}"
    client.wait(client.submit("loud", command=["sh", "-c", script]))
    assert sum(len(piece.text) for piece in client.logs("loud", follow=True)) == LOG_BYTES


def join_nodes(shard):
    joined, longest_heartbeat = multiprocessing.Semaphore(0), multiprocessing.Value("d")

    async def nodes():
        with suppress(EOFError, OSError):
            standing = []
            # They join over one heartbeat, so that they do not all send theirs in the same instant.
            for number in range(NODES):
                standing.append(asyncio.create_task(stand_in(shard, number, joined, longest_heartbeat)))
                await asyncio.sleep(0.002)
            await asyncio.gather(*standing)

    in_background(shard, nodes)
    assert all(joined.acquire(timeout=120) for _ in range(NODES))


def fill(client):
    """Fill every GPU with actions of one and of four, and queue the backlog behind them."""
    teams = range(QUEUES)
    client.apply(
        {
            "tenants": [{"name": f"lab{n}"} for n in range(3)],
            "queues": [{"name": f"team{n}", "tenant": f"lab{n % 3}", "clusters": ["big"]} for n in teams],
        }
    )
    client.create_environment("notebooks", {"cpu": 1}, queue="default")
    work = {"command": ["python", "train.py"], "max_runtime": "12h"}
    for name, count, gpus in ("busy-large", NODES, 4), ("busy-small", 4 * NODES, 1):
        client.submit_array(f"1-{count}", name, {"gpu": gpus}, queue="team0", **work)
    while client.get("queues", "team0")["in_flight"] < 5 * NODES:
        time.sleep(0.1)
    for n in teams:
        client.submit_array(
            f"1-{BACKLOG // QUEUES}", f"sweep{n}", {"gpu": 1 + n % 8}, queue=f"team{n}", **work
        )
    client.submit("last", {"gpu": 8}, queue="team0", **work)
    assert sum(each["pending"] for each in client.items("queues")) == BACKLOG + 1


def prepare(shard):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * NODES + 1024), most))
    shard.serve()
    client = shard.client()
    write_log(shard, client)
    join_nodes(shard)
    fill(client)


def seconds_of_pages(browser, url, token):
    page, seconds = browser.new_page(), {name: [] for name in PAGES}
    page.goto(f"{url}/#token={token}")
    page.get_by_role("navigation", name="Main").wait_for()
    for _ in range(ROUNDS):
        for name, (address, pattern) in PAGES.items():
            page.goto("about:blank")
            if name == FIRST_VISIT:
                page.context.new_cdp_session(page).send("Network.clearBrowserCache")
            page.goto(f"{url}/#/{address}", wait_until="commit")
            seconds[name].append(page.evaluate(MILLISECONDS_UNTIL_SHOWN, pattern) / 1000)
    return seconds


class ConsolePages:
    """A million wait beside 2,500 full nodes. The targets are 1 s for a page, and 2 s for an 8 MiB log."""

    params, param_names, timeout = list(PAGES), ["page"], 1800

    def setup_cache(self):
        from playwright.sync_api import sync_playwright

        if not (program := shutil.which("chromium")):
            return None
        with Shard("sqlite") as shard:
            prepare(shard)
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=program)
                return seconds_of_pages(browser, shard.url, shard.token)

    def setup(self, seconds, page):
        if seconds is None:
            raise NotImplementedError("needs Chromium")

    def track_median_seconds(self, seconds, page):
        return median(seconds[page])

    def track_slowest_seconds(self, seconds, page):
        return max(seconds[page])

    track_median_seconds.unit = track_slowest_seconds.unit = "seconds"
