"""Each kind of fault once, against real processes, and the checkers of that. `make faults` runs many."""

import copy
import threading

import pytest

from service import books, faults, journal, storm
from service.books import Drain, Log
from service.journal import Job

QUICK = {"sqlite": storm.OF_ANY_SITE, "postgres": storm.OF_POSTGRES, "shards": storm.OF_GATEWAYS}
FEATURES = (
    "in arrays",
    "in replicas",
    "evictions",
    "cancels",
    "holds",
    "releases",
    "updates",
    "reruns",
    "drains",
)


@pytest.mark.parametrize("setup", QUICK)
def test_under_faults_nothing_is_lost_run_twice_or_over_quota(setup, request, tmp_path):
    postgres = None if setup == "sqlite" else request.getfixturevalue("own_postgres")
    result = faults.run(setup, tmp_path, postgres, 1, QUICK[setup], threading.Semaphore(len(QUICK[setup])))
    assert result.violations == []
    assert len(result.faults) == len(QUICK[setup])
    assert [name for name in FEATURES if not result.work[name]] == []


JOBS = {
    **dict.fromkeys("ab", Job("q")),
    **dict.fromkeys(("x0", "x1"), Job("wide", array=("x", 1), must_finish=False)),
    "held": Job("wide", is_held=True, must_finish=False),
    "next": Job("wide", after="a", must_finish=False),
    "model": Job("warm", must_finish=False, is_environment=True),
    "ask": Job("warm", must_finish=False),
}
BOTH_END = "start a 1 0 n 0, end a 1 0 n 0, start b 1 0 n 0, end b 1 0 n 0"


@pytest.mark.parametrize(
    ("lines", "violation"),
    [
        (BOTH_END, None),
        ("start a 1 0 n 0, start a 2 0 n 0, end a 2 0 n 0, start b 1 0 n 0, end b 1 0 n 0", None),
        (f"{BOTH_END}, release held, start held 1 0 n 0, start next 1 0 n 0", None),
        (f"{BOTH_END}, start x0 1 0 n 0, start x1 1 0 n 0", None),
        (f"{BOTH_END}, start model 1 0 n 0 r, start ask 1 0 n 0 r, alive model 1 0 n 0 r", None),
        (f"{BOTH_END}, start model 2 0 n 1 s, start model 1 0 n 0 r, alive model 2 0 n 1 s", None),
        ("start a 1 0 n 0, end a 1 0 n 0, start b 1 0 n 0", "b was lost"),
        ("start a 1 0 n 0, start a 2 0 m 0, alive a 1 0 n 0", "runs attempt 1 beside attempt 2"),
        ("start a 1 0 n 0, end a 1 0 n 0, start a 1 0 n 0", "starts attempt 1 twice"),
        ("start a 1 0 n 0, start b 1 0 m 0, alive a 1 0 n 0", "exceeds the quota"),
        ("start a 1 0 n 0, start b 1 0 n 0, alive a 1 0 n 0", "shares a GPU"),
        ("start c 1 0 n 0", "never acknowledged"),
        ("start x0 1 0 n 0, start x1 1 0 n 1, alive x0 1 0 n 0", "exceeds the limit of array x"),
        ("start held 1 0 n 0, release held", "starts while it is held"),
        ("start a 1 0 n 0, start next 1 0 n 1, end a 1 0 n 0", "starts before a has ended"),
        ("start model 1 0 n 0 r, start a 1 0 n 0, alive model 1 0 n 0 r", "a shares a GPU"),
        ("start model 1 0 n 0 r, start model 2 0 n 0 s, alive model 1 0 n 0 r", "model shares a GPU"),
        ("start model 1 0 n 0,1 r, start model 2 0 m 0 s, alive model 1 0 n 0,1 r", "quota of warm"),
    ],
)
def test_the_journals_checker_finds_each_kind_of_violation(lines, violation):
    found = journal.violations(lines.replace(", ", "\n"), JOBS, {"q": 1, "wide": 9, "warm": 2})
    assert violation in "\n".join(found) if violation else found == []


def books_that_agree():
    def action(state, *spans, priority=0):
        attempts = [{"placed_at": start, "ended_at": end, "workers": ["w"]} for start, end in spans]
        fields = {"queue": "q", "total": {"gpus": 2}, "environment": None}
        return {"state": state, "priority": priority, "attempts": attempts, **fields}

    audit = [
        {"at": 5, "verb": "cancel", "kind": "action", "name": "b"},
        {"at": 10, "verb": "update", "kind": "worker", "name": "w", "fields": {"draining": {"to": True}}},
    ]
    logs = [Log("a", 2, "1\n2\n", 0, 9), Log("a", 2, "1\n", 2, 9)]
    told = books.Acknowledged(
        dict.fromkeys("ab", Job("q")), {"b"}, {"a": 3}, [("cancel", "b")], [Drain("w", True, 11)], logs
    )
    actions = {"a": action("succeeded", (1, 2), (2, 4), priority=3), "b": action("cancelled")}
    return told, books.Stored(actions, audit, {"q": 6, "warm": 7}, {"warm": 7}, [("w", 8)])


DAMAGE = {
    "b is not stored": lambda told, stored: stored.actions.pop("b"),
    "was never acknowledged": lambda told, stored: told.jobs.pop("a"),
    "b is succeeded, not cancelled": lambda told, stored: stored.actions["b"].update(state="succeeded"),
    "a lost its priority": lambda told, stored: stored.actions["a"].update(priority=0),
    "attempts that overlap": lambda told, stored: stored.actions["a"]["attempts"].reverse(),
    "lacks 1 cancel of b": lambda told, stored: stored.audit.pop(0),
    "1 cancel of b too many": lambda told, stored: stored.audit.append(copy.copy(stored.audit[0])),
    "lacks a drain": lambda told, stored: stored.audit.pop(),
    "placed on a drained worker": lambda told, stored: stored.audit[1].update(at=1.5),
    "log of a is wrong": lambda told, stored: told.logs.append(Log("a", 2, "1\n", 0, 9)),
    "its worker lived": lambda told, stored: stored.sessions_ended.clear(),
    "usage of q": lambda told, stored: stored.gpu_seconds.update(q=8),
    "usage of warm": lambda told, stored: stored.gpu_seconds.pop("warm"),
}


@pytest.mark.parametrize("violation", DAMAGE)
def test_the_books_checker_finds_each_kind_of_violation(violation):
    told, stored = books_that_agree()
    assert books.violations(told, stored) == []
    DAMAGE[violation](told, stored)
    (found,) = books.violations(told, stored)
    assert violation in found


@pytest.mark.parametrize(
    ("state", "losses", "is_excused"), [("failed", 11, True), ("failed", 10, False), ("pending", 11, False)]
)
def test_only_an_action_that_has_used_up_its_lost_retries_may_fail(state, losses, is_excused):
    stored = books.Stored({"a": {"state": state, "attempts": [{"outcome": "lost"}] * losses}}, [], {}, {}, [])
    assert books.given_up(stored) == ({"a"} if is_excused else set())
