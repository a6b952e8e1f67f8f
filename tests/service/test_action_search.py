"""Searching actions, and changing in bulk exactly what a list shows, on each kind of database."""

import contextlib
import time

import pytest

from service.rig import PATIENCE, Site
from vecsched.cli import listings
from vecsched.service.storage import history, scans
from vecsched.service.storage.database import Database

COMMANDS = {
    "train-ResNet-7": ["true"],
    "quoted": ["sh", "-c", 'echo "a\\b" 100%'],
    "accented": ["echo", "CAFÉ", "under_score", "/data/x"],
    "plain": ["echo", "cpu", "underXscore"],
}


@pytest.fixture(scope="module")
def filled(new_database, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), new_database()) as site:
        site.server()
        client = site.client()
        tenants = [{"name": "lab"}, {"name": "team", "parent": "lab"}, {"name": "other"}]
        queues = [{"name": name, "tenant": name} for name in ("team", "other")]
        client.apply({"tenants": tenants, "queues": queues})
        for id, command in COMMANDS.items():
            queue = "team" if id == "plain" else "other"
            client.submit(id, {"cpu": 1}, command=command, queue=queue, env={"KEY": "hidden"}, hold=True)
        yield site
        assert site.faults() == []


@pytest.mark.parametrize(
    ("selectors", "ids"),
    [
        ({"search": "resnet"}, ["train-ResNet-7"]),
        ({"search": "café"}, ["accented"]),
        ({"search": "É"}, ["accented"]),
        ({"search": "echo cpu"}, ["plain"]),
        ({"search": '"a\\b"'}, ["quoted"]),
        ({"search": "-c 'echo"}, ["quoted"]),
        ({"search": "%"}, ["quoted"]),
        ({"search": "/data/"}, ["accented"]),
        ({"search": "under_"}, ["accented"]),
        # Only ids and commands count, though every record has these words.
        ({"search": "cpu"}, ["plain"]),
        ({"search": "hidden"}, []),
        ({"tenant": "lab"}, ["plain"]),
        ({"tenant": "lab", "queue": "other"}, []),
        ({"tenant": "other", "search": "echo"}, ["accented", "quoted"]),
        ({"tenant": "nobody"}, []),
        ({"cluster": "east"}, []),
        ({"worker": "a"}, []),
        ({"ended_since": "1h"}, []),
    ],
)
def test_a_list_and_a_bulk_change_select_the_same(filled, selectors, ids):
    http = filled.http()
    for answer in (
        http.get("/v1/actions", params=selectors),
        http.post("/v1/cancellations", json={**selectors, "dry_run": True}),
        http.post("/v1/cancellations", json={**selectors, "dry_run": True, "among": [*COMMANDS, "unknown"]}),
    ):
        assert [each["id"] for each in answer.json()["items"]] == ids


def test_among_only_narrows_and_stays_within_a_tokens_scope(filled):
    http = filled.http(filled.client().create_token("theirs", "submit", tenant="other"))
    body = {"search": "echo", "among": ["plain", "quoted"], "dry_run": True}
    assert [each["id"] for each in http.post("/v1/cancellations", json=body).json()["items"]] == ["quoted"]
    assert http.post("/v1/cancellations", json={**body, "among": []}).json()["count"] == 0
    assert http.get("/v1/actions", params={"tenant": "lab"}).json()["items"] == []
    for bad in ({"among": ["quoted"]}, {"among": [], "ids": ["quoted"]}, {"search": ""}):
        assert http.post("/v1/cancellations", json=bad).status_code == 400


def test_a_text_search_that_is_out_of_time_ends_its_page_and_loses_nothing(site, monkeypatch):
    site.server()
    # Every other action has the text only in its data, so that the database lets it through in vain.
    wanted = [f"rare-{number}" for number in range(60) if number % 17 < 4]
    site.client().submit_many(
        {"id": id if id in wanted else id[4:], "command": ["true"], "data": "rare" * (number % 2)}
        for number, id in enumerate(f"rare-{number}" for number in range(60))
    )
    site.servers[0].stop()
    monkeypatch.setattr(scans, "ROWS_AT_ONCE", 7)
    with contextlib.closing(Database(site.db, site.folder / "state")) as database:
        for seconds, limit, oldest_first in (-1, 2, True), (-1, 50, False), (PATIENCE, 3, False):
            monkeypatch.setattr(scans, "SCAN_SECONDS", seconds)
            pages, after = [], None
            while not pages or after is not None:
                page, after = history.page(
                    database, history.Filters(text="rare"), after, limit, oldest_first=oldest_first
                )
                pages.append([each.record.id for each in page])
            assert [id for page in pages for id in page] == wanted[:: 1 if oldest_first else -1]
            assert ([] in pages[:-1], max(map(len, pages)) <= limit) == (seconds < 0, True)


def test_why_counts_a_wait_from_the_actions_return_to_its_queue(filled):
    action = filled.client().status("plain")
    assert action["waiting_since"] == action["submitted_at"]
    retried = {**action, "submitted_at": time.time() - 86_400, "waiting_since": time.time() - 7200}
    assert next(listings.story(retried)).startswith("plain has waited 2h in queue")
