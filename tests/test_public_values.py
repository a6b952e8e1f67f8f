"""What every public value offers: a `repr`, `to_dict` on results, and types that catch a misspelling."""

import json
import os
import re
import subprocess
import sys
import tomllib
import typing

import pytest

import vecsched
from test_docs import ROOT
from vecsched import Cluster, Demand, NodeGroup, Queue, Rejected, Resources, Runner, Scheduler, Tenant
from vecsched.model import enums, results


@pytest.fixture
def values():
    """One value of each public class that is no enum, by the name of its class."""
    gpu, east = (
        Demand.pods(1, gpu=8),
        Cluster("east", [NodeGroup("n", 1, Resources(gpu="H100:8"))], placement="nodes"),
    )
    s = Scheduler([east], [Queue("default", preempt=True, tenant="lab")], [Tenant("lab")])
    s.submit("a", gpu, preemptible=True, data={"shard": 3})
    decisions = s.tick()
    s.submit("b", gpu, priority=1)
    (stop,) = s.tick().stops
    environment = vecsched.Environment("warm", gpu)
    found = [
        *(s, decisions, decisions.placed[0], stop, stop.eviction, s.status("a"), s.explain("b"), s.stats()),
        *(s.usage(queue="default"), east, east.nodes[0], s.queues["default"], s.tenants["lab"], environment),
        *(gpu, gpu.pod_sets[0], gpu.total, Runner(s), vecsched.AsyncRunner(s), vecsched.Fleet([east])),
        vecsched.Ended("c", vecsched.State.FAILED, "infeasible"),
        vecsched.Finalizer("a", 1, "east", None),
        vecsched.Released(environment, "east"),
        *(
            vecsched.Retry(1),
            vecsched.Workload(gpu),
            vecsched.SubmittedAction(id="a"),
            Rejected("rate", "slow"),
        ),
    ]
    return {type(value).__name__: value for value in found}


@pytest.mark.parametrize("name", vecsched.__all__)
def test_every_public_class_has_a_repr_of_its_own(name, values):
    cls = getattr(vecsched, name)
    if isinstance(cls, type):
        assert cls.__repr__ is not object.__repr__
    if name in values:
        text = repr(values[name])
        assert text.lstrip("<").startswith(name) and " at 0x" not in text


@pytest.mark.parametrize("package", ["sim", "client", "kernels", "testing", "demand"])
def test_every_class_of_the_public_packages_has_a_repr_of_its_own(package):
    module = pytest.importorskip(f"vecsched.{package}")
    classes = [value for name in module.__all__ if isinstance(value := getattr(module, name), type)]
    assert [cls for cls in classes if cls.__repr__ is object.__repr__] == []


def test_reprs_say_what_matters(values):
    assert repr(values["Scheduler"]) == "<Scheduler clusters=['east'] queues=['default'] unfinished=2>"
    assert repr(values["Runner"]) == "<Runner not started, pool=4>"
    assert repr(Queue("q", policy="easy_backfill")) == "Queue('q', policy='easy_backfill')"
    assert eval(repr(values["Rejected"])).reason == "rate"


@pytest.mark.parametrize(
    "name",
    [
        "Decisions",
        "Placement",
        "Stop",
        "Eviction",
        "Finalizer",
        "Ended",
        "Released",
        "Status",
        "Wait",
        "Usage",
        "Stats",
    ],
)
def test_a_result_converts_to_plain_data(name, values):
    plain = values[name].to_dict()
    assert repr(json.loads(json.dumps(plain, allow_nan=False))) == repr(plain)
    assert all(hasattr(values[name], key) for key in plain)


def test_plain_data_has_numbers_to_add_up_and_the_callers_own_data(values):
    plain = values["Status"].to_dict()
    assert (plain["state"], plain["demand"]["total"]["gpus"]) == ("stopping", 8)
    assert plain["placement"] == values["Decisions"].to_dict()["placed"][0]
    assert plain["data"] is values["Status"].data


def test_the_version_is_the_projects():
    assert vecsched.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_each_alias_lists_all_the_spellings_of_its_enum():
    aliases = [
        value for module in (enums, results) for name, value in vars(module).items() if name.endswith("Like")
    ]
    assert len(aliases) == 7
    for choice, spellings in map(typing.get_args, aliases):
        assert set(typing.get_args(spellings)) == set(choice)


CALLS = {
    'Queue("q", policy={})': ("Policy", "easy_backfill"),
    'Queue("q", lend={})': ("Lend", "none"),
    'Queue("q", on_infeasible={})': ("OnInfeasible", "fail"),
    'Cluster("c", placement={})': ("PlacementMode", "nodes"),
    "Scheduler(gate={})": ("Gate", "shadow"),
    "Scheduler().actions(state={})": ("State", "pending"),
    'Scheduler().finish("a", {})': ("Outcome", "lost"),
    'Scheduler().finish_many(["a"], {})': ("Outcome", "lost"),
    'Scheduler().finish_many(["a"], [{}])': ("Outcome", "lost"),
    'Runner(Scheduler()).finish("a", {})': ("Outcome", "lost"),
}


def test_mypy_refuses_exactly_the_misspellings(tmp_path):
    lines, wrong = ["from vecsched import *", "import vecsched", "text: str = vecsched.__version__"], set()
    for call, (enum, word) in CALLS.items():
        lines += [call.format(repr(word)), call.format(f"{enum}(text)"), call.format(repr(word + "x"))]
        wrong.add(len(lines))
    (tmp_path / "snippet.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "snippet.py"]
    env = os.environ | {"MYPYPATH": str(ROOT / "src")}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert set(map(int, re.findall(r"snippet.py:(\d+): error", done.stdout))) == wrong, done.stdout


@pytest.mark.parametrize("call", CALLS)
def test_text_is_still_parsed_at_run_time(call):
    eval(call.format(repr(CALLS[call][1].upper().replace("_", "-"))))
