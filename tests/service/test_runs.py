"""Runs and arrays, from the command line."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from service.commands import answer, cells, crash, printed, refused
from service.rig import held, output, reaches, sh, until
from vecsched import Conflict, InvalidInput, Rejected
from vecsched.model.arrays import parse_array

PARKED = {"command": ["true"], "hold": True}
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def states(client, run):
    return client.get("runs", run)["states"]


def test_a_run_gives_its_actions_a_queue_and_outlives_a_crash(quick):
    server, client = quick.server(), quick.client()
    client.apply({"queues": [{"name": "vision"}, {"name": "cpu"}]})
    assert (
        printed(quick, "create", "run", "sweep", "--queue", "vision")
        == "Created run sweep in queue vision.\n"
    )
    assert cells(printed(quick, "get", "runs")) == [["sweep", "yes", "vision", *"000000"]]
    crash(server)

    assert answer(quick, "submit", "--run", "sweep", "--", "true")["queue"] == "vision"
    assert answer(quick, "submit", "--run", "sweep", "--queue", "cpu", "--", "true")["queue"] == "cpu"
    assert answer(quick, "submit", "--run", "other", "--", "true")["queue"] == "default"
    assert refused(quick, "create", "run", "sweep", "--queue", "cpu")[1].startswith('there is a run "sweep"')
    printed(quick, "cancel", "--run", "sweep", "--queue", "vision")
    assert (
        refused(quick, "delete", "queue", "vision")[1] == 'queue "vision" has run "sweep". Delete that first.'
    )

    printed(quick, "delete", "run", "sweep"), printed(quick, "delete", "queue", "vision")
    run = answer(quick, "get", "run", "sweep")
    assert (run["open"], run["queues"], run["states"]) == (
        False,
        ["cpu", "vision"],
        {"pending": 1, "cancelled": 1},
    )
    assert refused(quick, "delete", "run", "other")[0] == refused(quick, "get", "run", "none")[0] == 66


def test_runs_are_paged_whether_they_are_open_or_only_named(running):
    client, names = running.client(), [f"page-{number}" for number in range(9)]
    client.create_queue({"name": "paged"})
    for name in names[::2]:
        client.create_run(name, queue="paged")
    client.submit_many({"run": name, "queue": "paged", **PARKED} for name in names[1:6])
    for limit in (1, 2, 100):
        assert [each["name"] for each in client.items("runs", queue="paged", limit=limit)] == sorted(
            {*names[::2], *names[1:6]}
        )


def test_an_array_gives_each_action_its_index_and_keeps_its_limit_over_a_crash(quick, tmp_path):
    server, _, client = quick.server(), quick.worker("a"), quick.client()
    script = sh(
        'echo "$VECSCHED_INDEX"; until [ -e "$1" ]; do sleep 0.02; done; [ $VECSCHED_INDEX != 4 ]',
        tmp_path / "go",
    )
    array = ["submit", "--id", "fit", "--array", "0-6:2,9%2"]
    assert printed(quick, *array, "--", *script) == "fit\n"
    until(lambda: states(client, "fit") == {"running": 2, "pending": 3})
    crash(server)
    until(lambda: client.status("fit-4")["wait"]["reason"] == "per_run_concurrency")
    assert states(client, "fit") == {"running": 2, "pending": 3}

    (tmp_path / "go").touch()
    again = quick.run(*array, "--wait", "--", *script)
    assert again.returncode == 1
    assert (
        "5 actions of the array had been submitted already" in again.stderr and "fit-4 failed" in again.stderr
    )
    assert [output(client, f"fit-{index}") for index in (0, 2, 4, 6, 9)] == [
        "0\n",
        "2\n",
        "4\n",
        "6\n",
        "9\n",
    ]
    assert printed(quick, "rerun", "--run", "fit", "--state", "failed") == "Reran 1 action.\n"
    assert (client.wait("fit-4.rerun1")["index"], output(client, "fit-4.rerun1")) == (4, "4\n")


def test_an_array_that_a_crash_cut_short_is_completed_by_the_clients_repeat(quick):
    server, client = quick.server(), quick.client()
    with ThreadPoolExecutor(1) as pool:
        submitted = pool.submit(quick.client().submit_array, "0-9999", "wide", **PARKED)
        until(lambda: next(client.items("actions", limit=1), None))
        crash(server)
        assert submitted.result()["count"] == 10_000
    assert states(client, "wide") == {"pending": 10_000}
    assert printed(quick, "cancel", "--run", "wide") == "Cancelled 10,000 actions.\n"
    assert states(client, "wide") == {"cancelled": 10_000}


@on_sqlite
def test_a_finished_array_holds_no_place_among_its_queues_runs(running):
    client = running.client()
    client.create_queue({"name": "one-run", "run_concurrency": 1})
    for name in ("first", "second"):
        client.submit_array("1-2%1", name, queue="one-run", command=["true"])
    assert client.wait("second-2")["state"] == "succeeded"


@on_sqlite
def test_the_reruns_of_an_array_have_its_limit(running):
    client = running.client()
    client.submit_array("1-3%1", "thrice", command=held("never"), hold=True)
    client.cancel_many(run="thrice"), client.rerun_many(run="thrice")
    until(lambda: states(client, "thrice") == {"cancelled": 3, "running": 1, "pending": 2})
    assert client.status("thrice-3.rerun1")["wait"]["reason"] == "per_run_concurrency"
    client.cancel_many(run="thrice")


@on_sqlite
def test_only_an_array_that_is_all_of_its_run_changes_the_limit(running):
    client, parked = running.client(), {"command": held("never")}
    other = running.client(client.create_token("other", "submit", own_only=True))
    client.submit_array("1-4%1", "mine", **parked)
    for indexes, id in ("1-4%3", "mine"), ("9%3", "mine"), ("1%3", "theirs"):
        with pytest.raises(Conflict, match="other unfinished actions and the limit %1"):
            other.submit_array(indexes, id, run="mine", **parked)
    assert client.submit_array("1-4%2", "mine", **parked)["created"] == 0
    until(lambda: states(client, "mine") == {"running": 2, "pending": 2})
    assert next(client.items("audit"))["fields"] == {"limit": {"from": 1, "to": 2}}
    for command in ("cancel mine", "why mine", "submit --after mine -- true"):
        assert refused(running, *command.split())[1].startswith('"mine" is an array or a run')
    client.cancel_many(run="mine")


@on_sqlite
def test_an_array_is_refused_whole(running):
    client = running.client()
    client.create_queue({"name": "shallow", "depth": 700})
    with pytest.raises(Rejected, match="700"):
        client.submit_array("0-700", "deep", queue="shallow", **PARKED)
    client.submit("taken-650", queue="shallow", command=held("never"), hold=True)
    with pytest.raises(Conflict, match="taken-650"):
        client.submit_array("0-660", "taken", queue="shallow", **PARKED)
    with pytest.raises(InvalidInput, match="256 MiB"):
        client.submit_array("0-999", queue="shallow", data="x" * 500_000, **PARKED)
    assert [each["id"] for each in client.items("actions", queue="shallow")] == ["taken-650"]
    reaches(client, "taken-650", "pending")


@pytest.mark.parametrize(
    ("text", "indexes", "concurrency"),
    [
        ("3", [3], None),
        ("0-3%2", [0, 1, 2, 3], 2),
        ("5, 1-2,2", [1, 2, 5], None),
        ("0-15:4", [0, 4, 8, 12], None),
    ],
)
def test_indexes_are_written_as_for_slurm(text, indexes, concurrency):
    assert parse_array(text, "--array") == (indexes, concurrency)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (text, "is not a list of indexes")
            for text in ("", "a", "1-", "-1", "1,,2", "0-9%", "0-9%x", "1.5", "٣")
        ),
        ("9-0", "counts up to nothing"),
        ("0-9:0", "counts up to nothing"),
        ("0-9%0", "would let nothing run"),
        ("0-100000", "100,001 indexes, above the limit of 100,000"),
        ("0-999999999", "above the limit"),
    ],
)
def test_bad_indexes_are_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidInput, match=f"^--array .*{cause}"):
        parse_array(text, "--array")
