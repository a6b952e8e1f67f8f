"""What jobs cost in a replay, and where that is shown."""

import csv
import io
import json
import random
from collections import Counter

import attrs
import pytest
from click.testing import CliRunner

from vecsched import Cluster, Fleet, NodeGroup, Queue
from vecsched.cli import main
from vecsched.model.prices import format_cost
from vecsched.sim import read_trace, simulate
from vecsched.sim.replay.driver import Replay
from vecsched.sim.replay.scenario import prepare

HEADER = "id,submit,runtime,queue,gpu,preemptible,deadline\n"
QUEUES = [Queue("high", priority=99, preempt=True), Queue("low", grace="30m")]
EAST = Cluster("east", capacity={"gpu": "H100:8"}, prices={"H100": 3})


def replay(tmp_path, rows, clusters, header=HEADER, **options):
    (path := tmp_path / "jobs.csv").write_text(header + rows)
    return simulate(path, Fleet(clusters, QUEUES), **options)


def costs_of(result):
    return dict(zip(result.columns["id"], result.columns["cost"].tolist(), strict=True))


def test_each_attempt_pays_the_price_of_where_it_ran(tmp_path):
    west = Cluster("west", capacity={"gpu": "A100:8"}, prices={"H100": 100, "gpu": 1})
    rows = "blocker,0,1h,high,A100:8,false,\nvictim,0,4h,low,8,true,\nurgent,1h,10h,high,H100:8,false,\n"
    result = replay(tmp_path, rows, [EAST, west], checkpoint=0)
    # The victim holds H100s for an hour and its grace, and then A100s for the three hours that are left.
    assert costs_of(result) == {"blocker": 8, "victim": 36 + 24, "urgent": 240}
    assert (result.cost, result.preemptions) == (308, 1)
    assert result.cost_by_cluster == {"east": 276, "west": 32}
    assert result.cost_by_queue == {"high": 248, "low": 60}


def test_a_victim_that_never_starts_again_pays_once_and_a_job_that_never_ran_pays_nothing(tmp_path):
    rows = "victim,0,4h,low,8,true,5h\nhuge,0,1h,low,64,true,\nurgent,1h,10h,high,8,false,\n"
    result = replay(tmp_path, rows, [EAST])
    assert (result.started, costs_of(result)) == (1, {"victim": 36, "huge": 0, "urgent": 240})


def test_a_job_pays_until_it_is_cut_off_even_within_its_grace(tmp_path):
    rows = "victim,0,4h,low,8,true,75m\nurgent,1h,10h,high,8,false,150m\n"
    assert costs_of(replay(tmp_path, rows, [EAST])) == {"victim": 1.25 * 24, "urgent": 2.25 * 24}


def test_nothing_is_charged_if_no_job_starts(tmp_path):
    result = replay(tmp_path, "huge,0,1h,low,64,true,\n", [EAST])
    assert (result.cost, result.cost_by_queue, result.cost_by_cluster) == (0, {"low": 0}, {"east": 0})


def test_jobs_that_name_the_only_queue_and_jobs_that_name_none_add_up(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("id,submit,runtime,queue,gpu\na,0,1h,only,1\nb,0,1h,,2\n")
    assert simulate(path, Fleet([EAST], [Queue("only")])).cost_by_queue == {"only": 9}


@pytest.mark.parametrize("seed", range(4))
def test_costs_match_books_kept_from_what_the_scheduler_has_in_flight(tmp_path, seed):
    gpu_price = {("mixed", "H100"): 4, ("mixed", "A100"): 1.5, ("cloud", "A100"): 2.25, ("own", "H100"): 0}
    cpu_price = {"mixed": 0.05, "cloud": 0.1, "own": 0}
    groups = [NodeGroup(model, 2, {"cpu": 64, "gpu": f"{model}:4"}) for model in ("H100", "A100")]
    clusters = [
        Cluster("mixed", groups, placement="nodes", prices={"h100": 4, "gpu": 1.5, "cpu": 0.05}),
        Cluster("cloud", groups[1:], prices={"A100": 2.25, "cpu": 0.1}),
        Cluster("own", groups[:1]),
    ]
    books = {"job": Counter(), "queue": Counter(), "cluster": Counter()}

    def keep_books(scheduler, seconds):
        for status in (each for state in ("assigned", "stopping") for each in scheduler.actions(state=state)):
            placed, total = status.placement, status.placement.demand.total
            hourly = total.cpu_milli / 1000 * cpu_price[placed.cluster]
            hourly += total.gpus and total.gpus * gpu_price[placed.cluster, placed.gpu_models[0]]
            for kind, name in ("job", status.action), ("queue", placed.queue), ("cluster", placed.cluster):
                books[kind][name] += hourly * seconds / 3600

    pick = random.Random(seed).choice
    rows = "".join(
        f"j{n},{n * 400},{pick(range(20000))},{pick(['low', 'low', 'high'])},{pick([1, 2])},{pick([1, 8])},"
        f"{pick([0, 1, 4, 'H100:2', 'A100:4', 'H100|A100:2'])},{pick(['', '', '3h'])}\n"
        for n in range(150)
    )
    options = {"header": "id,submit,runtime,queue,pods,cpu,gpu,max_runtime\n", "preemptible": True}
    result = replay(tmp_path, rows, clusters, **options)
    trace = read_trace(tmp_path / "jobs.csv")
    again = Replay(trace, prepare(trace, Fleet(clusters, QUEUES), None, preemptible=True))
    while again.step():
        keep_books(again.scheduler, (again._next_instant_us() - again.now_us) / 1e6)
    assert result.preemptions > 5
    assert costs_of(result) == pytest.approx(books["job"])
    assert result.cost_by_queue == pytest.approx(books["queue"])
    assert result.cost_by_cluster == pytest.approx(books["cluster"])
    assert result.cost == pytest.approx(books["job"].total())

    free = replay(tmp_path, rows, [attrs.evolve(each, prices=None) for each in clusters], **options)
    assert free.figures() == {key: each for key, each in result.figures().items() if "cost" not in key}
    assert (free.cost, free.cost_by_queue, "cost" in free.columns) == (None, None, False)


@pytest.mark.parametrize(
    ("cost", "text"),
    [(None, "-"), (0, "0.00"), (0.001, "<0.01"), (1234.567, "1,234.57"), (1234567.8, "1,234,568")],
)
def test_a_cost_is_written_for_a_table(cost, text):
    assert format_cost(cost) == text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_text("id,submit,runtime,queue,gpu\na,0,100h,x,8\nb,60,90m,y,1\n")
    for name, prices in ("priced", "{H100: 2.5}"), ("free", "{}"), ("typo", "{H10O: 2.5}"):
        cluster = f'{{name: east, capacity: {{gpu: "H100:8"}}, prices: {prices}}}'
        (tmp_path / f"{name}.yaml").write_text(f"clusters: [{cluster}]")

    def run(arguments):
        result = CliRunner().invoke(main, ["simulate", "jobs.csv", *arguments.split()], env={"COLUMNS": "80"})
        assert result.exit_code == 0, (result.output, result.exception)
        return result

    return run


def test_the_table_has_the_cost_and_folds_no_line_for_it(run):
    output = run("--fleet priced.yaml --policy predictive_backfill").stdout
    *_, heading, _, row = output.partition("\nQueue ")[0].splitlines()
    assert (heading.split()[-1], row.split()[::7]) == ("Cost", ["predictive_backfill", "2,003.75"])
    output = run("--fleet priced.yaml --policy predictive_backfill --order shortest").stdout
    lines = output.partition("\nQueue ")[0].splitlines()
    assert lines[-5].split()[:3] == ["predictive_backfill", "shortest", "2"]
    assert lines[-1].split() == ["predictive_backfill/shortest", "2,003.75"]


def test_only_a_fleet_with_prices_has_costs_in_the_json_and_the_jobs_file(run):
    both = "--fleet priced.yaml --fleet free.yaml"
    priced, free = json.loads(run(f"{both} --json").stdout)
    assert {key: priced[key] for key in priced.keys() - free.keys()} == {
        "cost": 2003.75,
        "cost_by_queue": {"x": 2000, "y": 3.75},
        "cost_by_cluster": {"east": 2003.75},
    }
    rows = csv.DictReader(io.StringIO(run(f"{both} --order oldest --jobs-out -").stdout))
    assert [(row["order"], row["cost"]) for row in rows] == [("oldest", c) for c in ("2000", "3.75", "", "")]


def test_the_report_has_the_cost_of_each_replay_and_each_queue(run, tmp_path, chromium):
    run("--fleet priced.yaml --fleet free.yaml --report review.html")
    page = chromium.new_page(offline=True)
    page.goto((tmp_path / "review.html").as_uri())
    first = page.locator("#comparison tr > :last-child")
    last = page.locator("table").last.locator("tr > :last-child")
    assert first.all_inner_texts() == ["Cost", "2,003.75", "-"]
    assert last.all_inner_texts() == ["Cost", "2,000.00", "-", "3.75", "-"]


def test_without_prices_nothing_mentions_cost(run):
    for output in "--report -", "--jobs-out -", "--json":
        assert "cost" not in run(f"--fleet free.yaml {output}").output.lower()


def test_a_price_that_matches_nothing_gets_a_note(run):
    assert run("--fleet typo.yaml --json").stderr == (
        'Cluster "east" has a price for "H10O", which matches none of its resources '
        '(cpu, memory, disk, gpu, H100). Did you mean "H100"?\n'
    )
