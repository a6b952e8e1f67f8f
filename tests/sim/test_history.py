"""A service's actions as the jobs of a trace."""

import json

import attrs
import pytest

from vecsched import Demand
from vecsched.sim import read_trace
from vecsched.sim.traces.history import PastAction, as_json_object, trace_of

ENDED = PastAction(
    id="ended",
    queue="q",
    demand=Demand.pods(2, cpu=4, memory="1Gi", gpu="H100:8"),
    submit=5,
    has_ended=True,
    runtime=100,
    max_runtime=None,
    task="train",
    run="r",
    preemptible=True,
)


def test_an_action_is_the_same_job_in_a_file_as_in_memory(tmp_path):
    action = attrs.evolve(ENDED, max_runtime=3600)
    (path := tmp_path / "jobs.jsonl").write_text(json.dumps(as_json_object(action)))
    for trace in read_trace(path), trace_of([action], {"q"})[0]:
        names = [
            *trace.ids,
            trace.queues[trace.queue[0]],
            trace.tasks[trace.task[0]],
            trace.runs[trace.run[0]],
        ]
        assert names == ["ended", "q", "train", "r"]
        assert (trace.runtime_us[0], trace.max_runtime_us[0]) == (100e6, 3600e6)
        assert (trace.demands[trace.demand[0]], trace.preemptible[0]) == (action.demand, True)


@pytest.mark.parametrize(
    ("changes", "seconds"),
    [
        pytest.param({}, 100, id="its task's median"),
        pytest.param({"max_runtime": 60}, 60, id="no more than its limit"),
        pytest.param({"runtime": 150}, 150, id="no less than it has run"),
        pytest.param({"task": "new", "max_runtime": 900}, 900, id="its limit"),
        pytest.param({"task": "new"}, 200, id="its queue's median"),
        pytest.param({"has_ended": True}, 100, id="also if it ended while it waited"),
        pytest.param({"queue": "unused"}, 600, id="ten minutes"),
    ],
)
def test_the_runtime_of_an_unfinished_action_is_guessed(changes, seconds):
    other = attrs.evolve(ENDED, id="other", task="eval", runtime=300)
    unfinished = attrs.evolve(ENDED, **{"id": "new", "has_ended": False, "runtime": None} | changes)
    trace, counts = trace_of([ENDED, other, unfinished], {"q", "unused"})
    assert (trace.runtime_us[-1], counts) == (seconds * 1e6, {"guessed": 1})


def test_actions_whose_dependency_failed_or_whose_queue_is_gone_are_left_out():
    others = [
        attrs.evolve(ENDED, id="a", runtime=None, dependency_failed=True),
        attrs.evolve(ENDED, id="b", queue="deleted"),
    ]
    trace, counts = trace_of([ENDED, *others], {"q"})
    assert (list(trace.ids), counts) == (["ended"], {"left_out": 2})
