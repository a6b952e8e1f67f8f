"""The example order as its users get it, and the check that its author would run."""

import itertools
import json
import math
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from test_example_plugin import pip_install, rows, vecsched
from vecsched import Demand, SubmittedAction
from vecsched.testing import check_order

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "large_first_order"
SIMULATE = ("simulate", EXAMPLE / "jobs.csv", "--fleet", EXAMPLE / "fleet.yaml")
COUNTER = itertools.count()


def test_the_order_is_found_once_its_package_is_installed(tmp_path):
    before = vecsched([], *SIMULATE)
    assert 'fleet.yaml: queue "research": order "large_first" is not one of' in before.stderr

    site = pip_install(tmp_path / "site", shutil.copytree(EXAMPLE, tmp_path / "source"))
    assert ["large_first", "vecsched-large-first", "ok"] in rows(vecsched([site], "plugins"))
    done = vecsched([site], *SIMULATE, "--order=oldest", "--order=large_first", "--why=pretrain", "--json")
    starts = {each["order"]: each["why"][-1]["start"] for each in json.loads(done.stdout)}
    assert starts == {"oldest": 4 * 3600, "large_first": 3600}


@pytest.mark.parametrize(("gpus", "rank"), [(0, 0), (8, -2400), (1024, -86_400)])
def test_the_example_conforms_and_its_head_start_is_capped(gpus, rank):
    order = runpy.run_path(str(EXAMPLE / "vecsched_large_first.py"))["large_first"]
    check_order(order)
    assert check_order(order, SubmittedAction(id="a", demand=Demand.pods(1, gpu=gpus))) == rank


@pytest.mark.parametrize(
    ("order", "complaint"),
    [
        (lambda action: math.nan, "the order returned nan"),
        (lambda action: math.inf, "the order returned inf"),
        (lambda action: None, "the order returned"),
        (lambda action: 1 / 0, "the order failed .*ZeroDivisionError"),
        (lambda action: next(COUNTER), "two ranks for one action"),
        (lambda action: action.data.setdefault("seen", 1), "changed the action's data"),
        (lambda action: action.deadline + 1, "with deadline=None, the order failed .*TypeError"),
        (lambda action: action.data.get("boost", 0), "with data=None"),
        (lambda action: action.typical_runtime or action.max_runtime, "with every optional field None"),
        (lambda action: 1 / action.demand.total.gpus, "with a demand for nothing"),
    ],
)
def test_each_check_of_an_order_can_fail(order, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_order(order)


@pytest.mark.parametrize("data", [object(), np.arange(3)])
def test_data_that_cannot_be_compared_is_not_taken_for_changed(data):
    assert check_order(lambda action: 5, SubmittedAction(id="a", data=data)) == 5
