"""The pods of Dask's Kubernetes kinds, Flyte `dask` tasks and the `Dask` spec."""

import json
import re

import pytest

from vecsched import InvalidInput, PodSet
from vecsched.demand import demand_of, workloads_in
from vecsched_dask import Dask

SCHEDULER = ("scheduler", 1, 1000, 1024)


def pods(obj):
    """Each pod set's name, count, millicores and MiB."""
    return [
        (p.name, p.count, p.resources.cpu_milli or 0, (p.resources.memory_bytes or 0) / 2**20)
        for p in demand_of(obj).pod_sets
    ]


def role(cpu, memory, **fields):
    container = {
        "name": "c",
        "args": ["--nthreads", "64"],
        "resources": {"limits": {"cpu": cpu, "memory": memory}},
    }
    return {"spec": {"containers": [container]}, **fields}


def manifest(kind, **spec):
    return {"apiVersion": "kubernetes.dask.org/v1", "kind": kind, "metadata": {"name": "d"}, "spec": spec}


def cluster(**spec):
    return manifest("DaskCluster", **{"scheduler": role(1, "1Gi"), "worker": role(4, "8Gi"), **spec})


def job():
    inner = cluster(worker=role(4, "8Gi", replicas=3))
    return manifest("DaskJob", job=role("100m", "64Mi"), cluster={"spec": inner["spec"]})


def entries(**amounts):
    return [{"name": name, "value": value} for name, value in amounts.items()]


def task(**custom):
    resources = {"requests": entries(CPU="2", MEMORY="4Gi", GPU="1")}
    return {"type": "dask", "container": {"resources": resources}, "custom": custom}


@pytest.mark.parametrize(("fields", "count"), [({}, 1), ({"replicas": 0}, 0), ({"replicas": 5}, 5)])
def test_a_cluster_is_a_scheduler_and_its_workers(fields, count):
    assert pods(cluster(worker=role(4, "8Gi", **fields))) == [SCHEDULER, ("worker", count, 4000, 8192)]


def test_a_job_adds_its_runner():
    assert pods(job()) == [("runner", 1, 100, 64), SCHEDULER, ("worker", 3, 4000, 8192)]


def test_a_worker_group_has_no_scheduler():
    group = manifest("DaskWorkerGroup", cluster="d", worker=role(4, "8Gi", replicas=2))
    assert pods(group) == [("worker", 2, 4000, 8192)]


def test_an_autoscaler_leaves_the_starting_size_alone(tmp_path):
    documents = [manifest("DaskAutoscaler", cluster="d", minimum=5, maximum=9), cluster()]
    path = tmp_path / "dask.yaml"
    path.write_text("\n---\n".join(map(json.dumps, documents)))
    assert [workload.demand.pod_count for workload in workloads_in(path)] == [2]


def test_flyte_roles_inherit_the_task():
    obj = task(scheduler={"resources": {}}, workers={"numberOfWorkers": 3.0})
    assert pods(obj) == [("runner", 1, 2000, 4096), ("scheduler", 1, 2000, 4096), ("worker", 3, 2000, 4096)]
    assert demand_of(obj).total.gpus == 5


def test_a_flyte_override_replaces_everything_and_gaps_take_the_defaults():
    obj = task(
        scheduler={"resources": {"requests": entries(MEMORY="8Gi")}},
        workers={"numberOfWorkers": 2.0, "resources": {"limits": entries(CPU="6")}},
    )
    assert pods(obj) == [("runner", 1, 2000, 4096), ("scheduler", 1, 1000, 8192), ("worker", 2, 6000, 1024)]
    assert demand_of(obj).total.gpus == 1


def test_a_flyte_count_that_is_left_out_is_zero():
    assert pods(task(scheduler={}, workers={}))[2] == ("worker", 0, 2000, 4096)


@pytest.mark.parametrize(
    ("obj", "field", "cause"),
    [
        (cluster(scheduler=None), "spec.scheduler", "missing"),
        (cluster(worker=None), "spec.worker", "missing"),
        (cluster(worker={"replicas": 2}), "spec.worker.spec", "missing"),
        (cluster(worker=[role(1, "1Gi")]), "spec.worker", "a mapping"),
        (cluster(worker={"template": role(1, "1Gi")}), "spec.worker.template", "no template level"),
        (cluster(worker=role(1, "1Gi", replicas=True)), "spec.worker.replicas", "whole number"),
        (
            cluster(worker=role(1, "1GB")),
            "spec.worker.spec.containers[0].resources.limits.memory",
            "quantity",
        ),
        (cluster(replicas=3), "spec.replicas", "under worker"),
        (cluster(worker={"spec": {"replicas": 3}}), "spec.worker.spec.replicas", "under worker"),
        (manifest("DaskJob", cluster=cluster()), "spec.job", "missing"),
        (manifest("DaskJob", job=role(1, "1Gi"), cluster=cluster()["spec"]), "spec.cluster.spec", "missing"),
        (manifest("DaskWorkerGroup", workers=role(1, "1Gi")), "spec.workers", "Did you mean"),
        (task(scheduler={}), "custom.workers", "missing"),
        (task(workers={"numberOfWorkers": -1.0}), "custom.workers.numberOfWorkers", "too low"),
    ],
)
def test_a_fault_is_refused_with_its_file_line_and_field(tmp_path, obj, field, cause):
    path = tmp_path / "dask.json"
    path.write_text(json.dumps(obj, indent=1))
    with pytest.raises(InvalidInput, match=rf"dask\.json:\d+.* {re.escape(field)}: .*{cause}"):
        workloads_in(path)


def test_the_python_spec_asks_for_what_the_manifest_does():
    scheduler, workers = {"cpu": 1, "memory": "1Gi"}, PodSet(3, {"cpu": 4, "memory": "8Gi"})
    assert demand_of(Dask(scheduler, workers, runner={"cpu": "100m", "memory": "64Mi"})) == demand_of(job())
    both = Dask(scheduler, [workers, PodSet(1, {"cpu": 2}, name="extra")])
    assert pods(both) == [SCHEDULER, ("worker", 3, 4000, 8192), ("extra", 1, 2000, 0)]


@pytest.mark.parametrize("arguments", [{"scheduler": None}, {"workers": 4}, {"runner": {"cpu": "lots"}}])
def test_the_python_spec_names_a_wrong_argument(arguments):
    with pytest.raises(InvalidInput, match=next(iter(arguments))):
        Dask(**{"scheduler": {"cpu": 1}, "workers": [], **arguments})
