import json

import pytest
from click.testing import CliRunner

from vecsched import Demand, InvalidInput, Workload
from vecsched.cli import main, what_to_run
from vecsched.config import from_plain, to_plain
from vecsched.demand import _registry, register, workloads_in

TASK = {"type": "python", "container": {}, "metadata": {"interruptible": True, "podTemplateName": "big"}}
NOTE = 'The cluster\'s PodTemplate "big" is not counted.'


@pytest.fixture
def task_file(tmp_path):
    path = tmp_path / "task.json"
    path.write_text(json.dumps(TASK))
    return str(path)


def test_a_note_stays_with_its_workload_and_goes_up_from_a_child(tmp_path, request):
    def plugin(obj, context):
        context.note("Twice.")
        context.note("Twice.")
        return Workload(context.demand_of(TASK), notes=["Its own."])

    request.addfinalizer(_registry.forget)
    register("example.com/Outer", plugin)
    path = tmp_path / "two.json"
    path.write_text(json.dumps([{"apiVersion": "example.com/v1", "kind": "Outer"}, {**TASK, "metadata": {}}]))
    assert [each.notes for each in workloads_in(path)] == [("Twice.", NOTE, "Its own."), ()]


def test_a_workload_checks_and_keeps_its_notes():
    workload = Workload(Demand(), notes=["One."], interruptible=False)
    assert from_plain(Workload, to_plain(workload)) == workload
    for wrong in {"notes": "One."}, {"notes": [1]}, {"interruptible": "yes"}:
        with pytest.raises(InvalidInput, match="must be"):
            Workload(Demand(), **wrong)


def test_the_demand_command_prints_notes(task_file):
    shown = CliRunner().invoke(main, ["demand", task_file]).stdout
    assert f"Note: {NOTE}" in shown
    assert "Interruptible" in shown
    (entry,) = json.loads(CliRunner().invoke(main, ["demand", task_file, "--json"]).stdout)
    assert (entry["notes"], entry["interruptible"]) == ([NOTE], True)


def test_the_submit_command_prints_notes_and_refuses_a_script(task_file, tmp_path, capsys):
    what_to_run._workload(task_file, preemptible=False, in_environment=False)
    printed = capsys.readouterr()
    assert (printed.out, NOTE in printed.err, "--preemptible" in printed.err) == ("", True, True)
    (tmp_path / "job.sh").write_text("#SBATCH -N 2\n")
    with pytest.raises(InvalidInput, match="job.sh: a script can be counted"):
        what_to_run._workload(str(tmp_path / "job.sh"), preemptible=False, in_environment=False)
