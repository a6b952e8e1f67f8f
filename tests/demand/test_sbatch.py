import pytest

from vecsched import InvalidInput
from vecsched.demand import workload_of, workloads_in

TRAIN = """#!/bin/bash
#SBATCH --job-name=train
#SBATCH -N 2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=6
#SBATCH --gres=gpu:a100:4
#SBATCH --mem=200G
#SBATCH --time=1-12:00:00   # a day and a half
##SBATCH --mem=1T

srun python train.py
"""


def script(*directives):
    return "#!/bin/sh\n" + "".join(f"#SBATCH {each}\n" for each in directives) + "srun work\n"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_script_is_read_from_a_file(tmp_path, encoding, newline):
    path = tmp_path / "train.sbatch"
    path.write_text(TRAIN, encoding=encoding, newline=newline)
    (workload,) = workloads_in(path)
    assert str(workload.demand) == "2 x (24 CPU, 200Gi memory, 4 A100)"
    assert (workload.kind, workload.name, workload.max_runtime, workload.notes) == (
        "sbatch",
        "train",
        36 * 3600,
        (),
    )
    assert workload == workload_of(TRAIN)


@pytest.mark.parametrize(
    ("options", "demand"),
    [
        ("-J x", "1 x (1 CPU)"),
        ("-N2 -c4 --mem 512", "2 x (4 CPU, 512Mi memory)"),
        ("--nodes=1 --nodes=3 --cpus-per-t=2", "3 x (2 CPU)"),
        ("-N 3 -n 8 --mem-per-cpu=1gb", "2 x (3 CPU, 3Gi memory); 1 x (2 CPU, 2Gi memory)"),
        ("-N 4 -n 2", "2 x (1 CPU)"),
        ("-N 2-8", "2 x (1 CPU)"),
        ("-n 8 --tasks-per-node=4", "2 x (4 CPU)"),
        ("-n 8 -c 2 --gpus-per-task=1", "8 x (2 CPU, 1 GPU)"),
        ("-n 8 --mem=4G", "1 x (8 CPU, 4Gi memory)"),
        (
            "-N 2 -G h100:3 --cpus-per-gpu=4 --mem-per-gpu=1G",
            "1 x (8 CPU, 2Gi memory, 2 H100); 1 x (4 CPU, 1Gi memory, 1 H100)",
        ),
        ("--gpus=16 --gpus-per-node=8", "2 x (1 CPU, 8 GPU)"),
        ("-N 2 --gres=gpu:2 --ntasks-per-gpu=2", "2 x (4 CPU, 2 GPU)"),
        ("--gres=gpu:v100", "1 x (1 CPU, 1 V100)"),
        ("--gres=gpu:0 --mincpus=3 -o 'a b.log' -Hv", "1 x (3 CPU)"),
    ],
)
def test_options_are_counted_as_slurm_allocates(options, demand):
    assert str(workload_of(script(options)).demand) == demand


def test_the_components_of_a_heterogeneous_job_are_one_gang():
    workload = workload_of(script("-c 2 --tmp=1G --gres=fpga:2", "hetjob", "-N 4 --gpus-per-node=8"))
    first, second = workload.demand.pod_sets
    assert (first.resources.disk_bytes, dict(first.resources.custom)) == (2**30, {"fpga": 2})
    assert (second.count, second.resources.gpus, second.resources.cpu_milli) == (4, 8, 1000)


@pytest.mark.parametrize(
    ("time", "minutes"),
    [
        ("90", 90),
        ("10:01", 11),
        ("2:00:00", 120),
        ("1-2", 1560),
        ("1-0:30", 1470),
        ("0", 0),
        ("UNLIMITED", 0),
    ],
)
def test_time_limits(time, minutes):
    assert workload_of(script(f"-t {time}")).max_runtime == (minutes * 60 or None)


def test_requeue_says_whether_a_job_is_interruptible():
    found = [workload_of(script(each)).interruptible for each in ("--requeue", "--no-requeue", "-N 1")]
    assert found == [True, False, None]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (script("-N 1"), "asks for no memory"),
        (script("--mem=0"), "all of a node's memory"),
        (script("--mem=1G --array=0-9"), "job array"),
        (script("--mem=1G --exclusive -p big"), "--exclusive, --partition"),
        (script("--mem=1G --container-image x"), '"--container-image" on line 2 is unknown'),
        (script("--mem=1G") + "#SBATCH -N 9\n", "line 4 had no effect"),
        ("#SBATCH --mem=1G\n\x1b[32m#SBATCH -N 9\n", "line 2 had no effect"),
    ],
)
def test_what_is_not_counted_gets_a_note(text, note):
    workload = workload_of(text)
    (found,) = workload.notes
    assert (note in found, workload.demand.pod_count) == (True, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mem=1.5G", "--mem: .* not a Slurm size"),
        ("--mem = 4G", "has no value"),
        ("--mem=1G --mem-per-cpu=1G", "Keep one"),
        ("--nodes=$N", "does not expand"),
        ("--nodes=0", "from 1 to"),
        ("--cpu-per-task=4", "Did you mean --cpus-per-task"),
        ("--gpu=4", "Did you mean --gpus or"),
        ("–-nodes=2", "plain hyphens"),
        ("-mem=64G", "one hyphen. Write --mem"),
        ("-mem-per-cpu 4G", "one hyphen. Write --mem-per-cpu"),
        ("-nodes=2", "one hyphen. Write --nodes"),
        ("-exclusive", "one hyphen. Write --exclusive"),
        ("--time=2h", "not a Slurm time"),
        ("--gres=gpu:0.5", "not a whole amount"),
        ("--gres=gpu:a100:1,gpu:v100:1", "two types"),
        ("--mem-per-gpu=1G", "no GPUs"),
        ("-N 4 --gpus=2", "a GPU on each"),
        ("-N 2 -n 9 --ntasks-per-node=4", "do not fit"),
        ("-J 'open", "quote"),
        ("-n 999999999", "count"),
    ],
)
def test_a_fault_names_its_line(tmp_path, options, message):
    path = tmp_path / "job.sh"
    path.write_text(script(options))
    with pytest.raises(InvalidInput, match=f"job.sh:2:1: .*{message}"):
        workloads_in(path)


def test_a_manifest_that_holds_a_script_is_still_a_manifest(tmp_path):
    path = tmp_path / "pod.yaml"
    path.write_text(
        "#SBATCH -N 2\napiVersion: v1\nkind: Pod\n"
        "spec:\n  containers:\n  - args:\n    - |\n      spark-submit a.py\n"
    )
    assert workloads_in(path)[0].kind == "Pod"
