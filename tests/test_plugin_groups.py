"""The rules that every entry-point group shares, tried with packages that pip has installed."""

import json
import os
import subprocess
import sys

import pytest

from test_example_plugin import pip_install, rows, vecsched

MODULE = """
from vecsched import Demand, Workload
from vecsched.sim import TraceBuilder

def pod(obj, context):
    return Workload(Demand.pods(7))

def recognises(source):
    return False

def read(source):
    builder = TraceBuilder(source.name)
    builder.job(1, __name__, 0, 1, Demand())
    return builder.build()

def rank(action):
    return 0

def score(free, capacity, need):
    return 1.0

class Executor:
    pass

class Adapter:
    api_version, plural = "v1", "pods"
"""
# For each group: a key that vecsched ships, and the attribute of MODULE that can take its place.
# The shipped orders cannot be replaced, so that group has a new key.
ENTRIES = {
    "vecsched.demand": ("batch/Job", ":pod"),
    "vecsched.kubernetes": ("core/Pod", ":Adapter"),
    "vecsched.executors": ("process", ":Executor"),
    "vecsched.traces": ("swf", ""),
    "vecsched.orders": ("acme", ":rank"),
    "vecsched.scorers": ("pack", ":score"),
}
# Uses each of those keys as vecsched does, and prints the result or the error.
USE = """
import json, os
from vecsched import InvalidInput, Queue, Scheduler
from vecsched.demand import demand_of
from vecsched.kernels import scorer_named
from vecsched.sim import read_trace
from vecsched.worker.executor import executor_named
from vecsched.worker.kubernetes.kinds import Kinds

def result(use):
    try:
        return use()
    except InvalidInput as error:
        return str(error)

print(json.dumps([result(use) for use in (
    lambda: demand_of({"apiVersion": "batch/v1", "kind": "Job"}).pod_count,
    lambda: Kinds().find("core/Pod").adapter.__module__,
    lambda: executor_named("process").__module__,
    lambda: read_trace(os.__file__, format="swf").ids[0],
    lambda: Scheduler([], [Queue("default", order="acme")]).submit("a"),
    lambda: scorer_named("pack").__module__,
)]))
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """Two packages, each in a folder of its own, that both provide every key in ENTRIES."""
    folder = tmp_path_factory.mktemp("packages")
    for name in ("first", "second"):
        (source := folder / name).mkdir()
        (source / f"acme_{name}.py").write_text(MODULE)
        (source / "pyproject.toml").write_text(
            f'[project]\nname = "acme-{name}"\nversion = "1"\n'
            + "".join(
                f'[project.entry-points."{group}"]\n"{key}" = "acme_{name}{attribute}"\n'
                for group, (key, attribute) in ENTRIES.items()
            )
        )
    return [pip_install(folder / f"{name}-site", folder / name) for name in ("first", "second")]


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"COLUMNS": "100"}
    )


def results_with(sites, *, before_vecsched=True):
    paths = list(map(str, sites))
    done = python(f"import sys; sys.path[{'0:0' if before_vecsched else '99:'}] = {paths}\n{USE}")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("before_vecsched", [True, False])
def test_another_packages_plugin_replaces_the_shipped_one_wherever_it_is_on_the_path(sites, before_vecsched):
    results = results_with(sites[:1], before_vecsched=before_vecsched)
    assert results == [7, "acme_first", "acme_first", "acme_first", True, "acme_first"]


def test_two_other_packages_with_one_key_are_an_error_that_names_both(sites):
    for message, (key, attribute) in zip(results_with(sites), ENTRIES.values(), strict=True):
        both = f"acme-first (acme_first{attribute}) and acme-second (acme_second{attribute})"
        assert key in message
        assert message.endswith(f"is provided by {both}. Uninstall all but one.")


@pytest.mark.parametrize(("packages", "state", "exit_code"), [(1, "ok", 0), (2, "broken", 1)])
def test_the_listing_shows_every_group_and_what_was_replaced(sites, packages, state, exit_code):
    listing = vecsched(sites[:packages], "plugins")
    assert listing.returncode == exit_code
    assert [row[0] for row in rows(listing) if row and row[0].startswith("vecsched.")] == [
        f"{group}:" for group in ENTRIES
    ]
    for key, _ in ENTRIES.values():
        assert [key, "acme-first", state] in rows(listing)
        assert ([key, "vecsched", "replaced"] in rows(listing)) == (key != "acme")
    assert ["shortest", "vecsched", "ok"] in rows(listing)
    assert ["spread", "vecsched", "ok"] in rows(listing)


def test_an_order_with_a_built_in_name_and_a_scorer_that_does_not_compile_are_named(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "acme_bad.py").write_text("def one(action):\n    return 0\n")
    (source / "pyproject.toml").write_text(
        '[project]\nname = "acme-bad"\nversion = "1"\n'
        '[project.entry-points."vecsched.orders"]\nshortest = "acme_bad:one"\n'
        '[project.entry-points."vecsched.scorers"]\nodd = "acme_bad:one"\n'
    )
    site = pip_install(tmp_path / "site", source)
    listing = vecsched([site], "plugins")
    assert ["shortest", "acme-bad", "broken"] in rows(listing)
    assert "has a name that is built in" in listing.stdout
    done = vecsched([site], "simulate", "absent.csv", "--node-scorer", "odd")
    assert '--node-scorer: the scorer "odd" is broken: acme_bad:one, from the package acme-bad' in done.stderr


def test_a_shipped_plugin_whose_extra_is_not_installed_is_not_broken():
    listing = python(
        "import sys; sys.modules['aiohttp'] = None; from vecsched.cli import main; main(['plugins'])"
    )
    assert listing.returncode == 0
    assert ["kubernetes", "vecsched", "needs", "extra"] in rows(listing)
    assert (
        'the executor "kubernetes" needs aiohttp. Install vecsched with the extra [kubernetes].'
        in listing.stdout
    )
