"""Usage and cost add up: across midnight, a month's end, a restart, evictions and a change of price."""

import contextlib
import csv
import io
import random
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from service.commands import answer, cells, crash, printed, refused
from service.rig import held, reaches
from vecsched import Demand, PodSet, Resources
from vecsched.service.storage import usage
from vecsched.service.storage.database import Database
from vecsched.service.storage.rows import Attempt
from vecsched.service.storage.store import ChangeSet, Store
from vecsched.service.workers.metering import meter

APRIL = datetime(2026, 4, 1, tzinfo=UTC).timestamp()
HOUR = 3600
on_sqlite = pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)


def attempt(seq, demand, models, prices, ended_at, owner="ada"):
    """`prices` has the prices from each time on, and the first time is the placement."""
    result = Attempt(
        seq, 1, "a", "east", [], models, "", min(prices), ended_at=ended_at, queue="q", owner=owner
    )
    for since, each in prices.items():
        meter(result, demand, each, since)
    return result


@contextlib.contextmanager
def stored(site, attempts):
    (site.folder / "state").mkdir()
    with contextlib.closing(Database(site.db, site.folder / "state")) as database:
        database.migrate()
        Store(database, 0).commit(ChangeSet(attempts=attempts))
        yield database


def test_an_attempt_is_split_at_midnight_at_a_months_end_and_at_a_change_of_price(site):
    demand = Demand(PodSet(2, Resources(cpu=4, memory="8Gi", gpu=2)), PodSet(1, Resources(cpu=1)))
    prices = {APRIL - 1.5 * HOUR: {"H100": 2, "cpu": 0.1}, APRIL + HOUR: {"H100": 3, "cpu": 0.1}}
    late = attempt(1, demand, ["H100", None], prices, APRIL + 2.25 * HOUR, owner="=SUM(A1)")
    with stored(site, [late]):
        assert usage.cost_of(late, 0) == pytest.approx(4 * (2.5 * 2 + 1.25 * 3) + 9 * 3.75 * 0.1)
    site.server()

    def total(*period):
        return list(answer(site, "get", "usage", *period)["total"].values())

    assert total("--month", "2026-03") == pytest.approx([6, 13.5, 24, 12 + 1.35])
    assert total("--month", "2026-04") == pytest.approx([9, 20.25, 36, 8 + 15 + 2.025])
    assert total("--since", "2026-03-31", "--until", "2026-04-01") == total("--month", "2026-03")
    assert total("--since", "2026-04-01T02:00+02:00", "--until", "2026-04-01T01:30")[0] == pytest.approx(4)
    assert total("--month", "2026-05") == [0] * 4
    assert cells(printed(site, "get", "usage", "--month", "2026-03", "--by", "model")) == [
        ["-", "-", "1.50", "-", "0.15"],
        ["H100", "6.00", "12.00", "24.00", "13.20"],
        ["Total", "6.00", "13.50", "24.00", "13.35"],
    ]
    text = printed(site, "get", "usage", "--month", "2026-03", "--by", "owner", "--by", "queue", "--csv")
    assert list(csv.reader(io.StringIO(text))) == [
        ["owner", "queue", "gpu_hours", "cpu_hours", "memory_gib_hours", "cost"],
        ["'=SUM(A1)", "q", "6.000000", "13.500000", "24.000000", "13.350000"],
    ]


def test_any_division_of_time_adds_up_to_the_attempts_whether_or_not_they_have_ended(site):
    rng, now, attempts = random.Random(19), APRIL + 100 * HOUR, []
    for seq in range(200):
        times = sorted(rng.uniform(APRIL - 100 * HOUR, now) for _ in range(4))
        prices = {since: {"gpu": rng.randrange(1, 9)} for since in times[: rng.randrange(1, 4)]}
        attempts.append(
            attempt(seq, Demand.pods(1, gpu=1 + seq % 8), ["L4"], prices, rng.choice([None, times[3]]))
        )
    hours = [int(APRIL // HOUR) + offset for offset in (-100, -24, -1, 0, 1, 24, 100)]
    with stored(site, attempts) as database:
        parts = [each for span in pairwise(hours) for each in usage.between(database, *span, now).values()]
    held_for = [(1 + each.seq % 8) * ((each.ended_at or now) - each.placed_at) / HOUR for each in attempts]
    assert sum(each.gpu_hours for each in parts) == pytest.approx(sum(held_for))
    assert sum(each.cost for each in parts) == pytest.approx(
        sum(usage.cost_of(each, now) for each in attempts)
    )


def test_evictions_a_crash_and_a_new_price_are_each_charged_once(quick, tmp_path):
    server, _, client = quick.server(), quick.worker("a", "--gpu", "H100:2"), quick.client()
    queues = [{"name": "low", "tenant": "t"}, {"name": "high", "priority": 99, "preempt": True}]
    client.apply(
        {
            "tenants": [{"name": "t"}],
            "queues": queues,
            "clusters": [{"name": "east", "prices": {"H100": 3600}}],
        }
    )
    token = client.create_token("ada", "submit", tenant="t")
    quick.client(token).submit(
        "victim", {"gpu": 2}, queue="low", preemptible=True, command=held(tmp_path / "go")
    )
    reaches(client, "victim", "running")
    urgent = client.wait(client.submit("urgent", {"gpu": 1}, queue="high", command=["true"]))
    reaches(client, "victim", "running", 2)
    crash(server)
    assert client.usage(since="1d")["total"]["cost"] > 0
    (tmp_path / "prices.yaml").write_text("clusters: [{name: east, prices: {H100: 7200, H10O: 1}}]")
    assert 'Did you mean "H100"?' in quick.run("apply", "prices.yaml").stderr
    repriced = answer(quick, "get", "audit", "east")[0]["at"]
    crash(server)
    (tmp_path / "go").touch()

    victim = client.wait("victim")
    first, second = (each["ended_at"] - each["placed_at"] for each in victim["attempts"])
    # A GPU costs 1 a second, and then 2. The entry in the audit log was made just after the change.
    assert victim["cost"] == pytest.approx(2 * (first + second + victim["ended_at"] - repriced), rel=0.05)
    (attempt,) = urgent["attempts"]
    assert urgent["cost"] == pytest.approx(attempt["ended_at"] - attempt["placed_at"])
    for by, names in ("queue", ("high", "low")), ("tenant", (None, "t")), ("owner", ("admin", "ada")):
        items = answer(quick, "get", "usage", "--since", "1d", "--by", by)["items"]
        assert {each[by]: each["cost"] for each in items} == pytest.approx(
            dict(zip(names, (urgent["cost"], victim["cost"]), strict=True))
        )
    (own,) = answer(quick, "get", "usage", "--since", "1d", "--by", "model", token=token)["items"]
    assert (own["model"], own["gpu_hours"] * HOUR) == ("H100", pytest.approx(2 * (first + second)))


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("usage --by team", "is not one of: tenant, queue, owner, model"),
        ("usage --month March", "Write one such as 2026-03."),
        ("usage --month 2026-13", "Write one such as 2026-03."),
        ("usage --month 2026-03 --since 1d", "Give either month, or since and until."),
        ("usage --since 2026-04-02 --until 2026-04-01", "is not before"),
        ("usage --since yesterday", "is not a date or a duration"),
        ("usage --csv --json", "contradict each other"),
        ("usage --state pending", "--state is for actions, and not for usage"),
        ("queues --csv", "--csv is for usage, and not for queues"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(running, arguments, cause):
    assert cause in refused(running, "get", *arguments.split())[1]
