"""A conf under each master, and the `spark-submit` command."""

import pytest

from vecsched import InvalidInput
from vecsched.demand import workload_of, workloads_in
from vecsched_spark import SparkConf

STANDALONE = "--master spark://host:7077 --executor-cores 4"
DYNAMIC = "-c spark.dynamicAllocation.enabled=true -c spark.dynamicAllocation.minExecutors=3"


def pods(obj):
    """Each role's count, cores and MiB."""
    return {
        each.name: (each.count, each.resources.cpu_milli / 1000, each.resources.memory_bytes / 2**20)
        for each in workload_of(obj).demand.pod_sets
    }


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--master k8s://h --deploy-mode cluster a.py", {"driver": (1, 1, 1433), "executor": (2, 1, 1433)}),
        ("--master k8s://h --num-executors=3 a.py", {"executor": (3, 1, 1408)}),
        (
            "--master yarn --deploy-mode cluster --driver-cores 2 --executor-memory 10g a.py",
            {"driver": (1, 2, 1408), "executor": (2, 1, 11264)},
        ),
        (
            "--master yarn -c spark.kubernetes.memoryOverheadFactor=2 "
            "-c spark.executor.pyspark.memory=1g a.py",
            {"application-master": (1, 1, 896), "executor": (2, 1, 2432)},
        ),
        (f"{STANDALONE} --total-executor-cores 14 --num-executors 9 a.py", {"executor": (3, 4, 1024)}),
        (
            f"{STANDALONE} {DYNAMIC} --deploy-mode cluster a.jar",
            {"driver": (1, 1, 1024), "executor": (3, 4, 1024)},
        ),
        (f"{STANDALONE} {DYNAMIC} --total-executor-cores 8 a.jar", {"executor": (2, 4, 1024)}),
        ("--master local a.py", {"driver": (1, 1, 1024)}),
        ("--master 'local[6, 2]' --driver-memory 4g --num-executors 9 a.py", {"driver": (1, 6, 4096)}),
        (
            "--driver-memory 2g --conf spark.driver.memory=9g -c spark.master=local a.py",
            {"driver": (1, 1, 2048)},
        ),
        ("--archives env.tgz#env --master local[2] a.py --master yarn # it's done", {"driver": (1, 2, 1024)}),
    ],
)
def test_each_master_is_counted_by_its_own_rules(arguments, expected):
    assert pods(f"spark-submit {arguments}") == expected


def test_a_conf_follows_its_master():
    conf = {"spark.master": "yarn", "spark.executor.resource.gpu.amount": "2"}
    demand = workload_of(SparkConf(conf)).demand
    assert (demand.pod_count, demand.total.gpus) == (3, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--master local[*] a.py", "--master: .*every core"),
        ("--master local --deploy-mode cluster a.py", "no cluster mode"),
        ("--master spark://h --total-executor-cores 8 a.py", "spark.executor.cores: .*all the free cores"),
        (f"{STANDALONE} --num-executors 2 a.py", "spark.cores.max: .*every free core"),
        (f"{STANDALONE} --total-executor-cores 3 a.py", "none starts"),
        (f"{STANDALONE} --deploy-mode cluster a.py", "Python or R"),
        ("--master mesos://h a.py", "cannot be counted"),
        ("--executor-memory 4Gi a.py", "--executor-memory: .*not a Spark size"),
        ("--num-executors $N a.py", "--num-executors: .*was not filled in"),
        ("--num-executor 4 a.py", "not an option"),
        ("—master yarn a.py", "hyphens"),
        ("$OPTIONS --master yarn a.py", "variable"),
        ("--conf spark.master a.py", "KEY=VALUE"),
        ("--name 'open a.py", "quote"),
        ("--master yarn\n --num-executors 4 a.py", "backslash"),
        ("a.py\nspark-submit b.py", "line 2: .*second"),
    ],
)
def test_what_cannot_be_counted_is_refused_with_the_cause(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        workload_of(f"spark-submit {arguments}")


@pytest.mark.parametrize("before", ["#!/bin/bash\n# A comment.\n", "\n", "set -e\n", "A=1 exec ", "  "])
def test_a_command_is_found_after_other_text(before):
    assert pods(f"{before}spark-submit --master local a.py") == {"driver": (1, 1, 1024)}


def test_a_command_is_found_in_a_shell_script(tmp_path):
    path = tmp_path / "run.sh"
    text = "#!/bin/sh\n# spark-submit old.py\n"
    text += '"$SPARK_HOME"/bin/spark-submit \\\n --name etl --master local[3] \\ \n'
    path.write_text(text + ' --properties-file more.conf etl.py "$@"\necho done\n')
    (workload,) = workloads_in(path)
    assert (workload.kind, workload.name, str(workload.demand)) == (
        "spark-submit",
        "etl",
        "1 x (3 CPU, 1Gi memory)",
    )
    assert "--properties-file" in workload.notes[0]

    path.write_text(text + " --driver-memory lots etl.py\n")
    with pytest.raises(InvalidInput, match="run.sh:3:1: --driver-memory"):
        workloads_in(path)
