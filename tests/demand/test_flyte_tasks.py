"""Flyte task templates, and the two values that carry their limits."""

import pytest

from vecsched import Demand, Environment, InvalidInput, PodSet, Resources, Retry, Workload
from vecsched.config import from_plain, to_plain
from vecsched.demand import Context, Field, FlyteTask, demand_of, workload_of, workloads_in


def entries(**amounts):
    return [{"name": name, "value": value} for name, value in amounts.items()]


def template(limits=(), **requests):
    resources = {"requests": entries(**requests), "limits": list(limits)}
    return {"type": "python", "id": {"name": "etl.load"}, "container": {"resources": resources}}


def each(obj):
    return demand_of(obj).pod_sets[0].resources


@pytest.mark.parametrize("kind", ["python", "python-task", "container", "raw-container"])
def test_a_gap_takes_the_limit_and_then_the_default(kind):
    task = template(entries(CPU="4", GPU="2"), CPU="0") | {"type": kind}
    assert each(task) == Resources(cpu=4, memory="1Gi", gpu=2)


@pytest.mark.parametrize(
    ("accelerator", "gpu"),
    [
        ({"device": "nvidia-a100-80gb", "partitionSize": "2g.20gb"}, "A100-80GB-MIG-2g.20gb:1"),
        ({"device": "tpu-v5p-slice", "partitionSize": "2x2x1"}, "V5P:1"),
        ({"device": "Trn1", "deviceClass": "AMAZON_NEURON"}, "Trn1:1"),
        ({"deviceClass": "HABANA_GAUDI"}, "Gaudi:1"),
        ({"device": "MI999", "deviceClass": 3}, "AMD-MI999:1"),
        ({"unpartitioned": True}, 1),
    ],
)
def test_the_accelerator_says_what_the_gpu_count_is_of(accelerator, gpu):
    task = template(GPU="1") | {"extendedResources": {"gpuAccelerator": accelerator}}
    assert each(task) == Resources(cpu=1, memory="1Gi", gpu=gpu)


def test_only_the_primary_container_takes_limits_and_defaults():
    limited = {"resources": {"limits": {"cpu": "2"}}}
    spec = {"containers": [{"name": "helper", **limited}, {"name": "main", **limited}]}
    task = {"type": "python", "config": {"primary_container_name": "main"}, "k8sPod": {"podSpec": spec}}
    assert each(task) == Resources(cpu=2, memory="1Gi")
    with pytest.raises(InvalidInput, match=r"^config.primary_container_name: .* Did you mean \"main\""):
        each(task | {"config": {"primary_container_name": "mains"}})
    with pytest.raises(InvalidInput, match="^config.primary_container_name: this is missing"):
        each(task | {"config": {}})


def test_limits_retries_and_the_task_name_are_read():
    metadata = {
        "timeout": "3600s",
        "timeouts": {"queuedTimeout": "0.500s", "deadline": "86400s"},
        "retries": {"retries": 3, "backoff": {"base": "10s", "factor": 3, "cap": "120s"}},
    }
    workload = workload_of(template() | {"metadata": metadata})
    assert (workload.kind, workload.task) == ("python", "etl.load")
    assert (workload.max_runtime, workload.max_queued_time, workload.deadline) == (3600, 0.5, 86400)
    assert workload.retry == Retry(3, backoff=10, factor=3, cap=120)
    assert from_plain(Workload, to_plain(workload)) == workload


def test_a_zero_limit_is_none_and_a_backoff_with_no_factor_is_constant():
    metadata = {"timeout": "0s", "retries": {"retries": 1, "backoff": {"base": "900s"}}}
    workload = workload_of(template() | {"metadata": metadata})
    assert (workload.max_runtime, workload.retry) == (None, Retry(1, backoff=900, factor=1, cap=900))


def test_protobuf_names_and_enum_numbers_are_read():
    task = {
        "type": "python",
        "container": {"resources": {"requests": [{"name": 2, "value": "8"}]}},
        "extended_resources": {"gpu_accelerator": {"device": "H200"}},
        "metadata": {"timeouts": {"queued_timeout": "60s"}},
    }
    assert (each(task).gpu_models, each(task).gpus, workload_of(task).max_queued_time) == (("H200",), 8, 60)


@pytest.mark.parametrize(
    ("pool", "count", "replicas"),
    [
        ({"custom": {"spec": {"min_replica_count": 2.0, "replica_count": 6.0}}}, 2, (2, 6)),
        ({"custom": {"spec": {"replica_count": 6.0}}}, 6, (6, 6)),
        ({"reusePolicy": {"minReplicas": 3, "maxReplicas": 6}}, 3, (3, 6)),
        ({"reusePolicy": {"maxReplicas": 6}}, 1, (0, 6)),
        ({"reusePolicy": {"minReplicas": 2}}, 2, (2, 2)),
    ],
)
def test_an_actor_asks_for_its_smallest_working_pool(pool, count, replicas):
    workload = workload_of(template() | {"type": "actor"} | pool)
    assert (workload.demand.pod_count, workload.environment.replicas) == (count, replicas)
    assert workload.environment.demand.pod_count == 1


def actor(task="etl.load", version="abc", **spec):
    spec = {"min_replica_count": 2.0, "replica_count": 6.0, "parallelism": 10.0, "ttl_seconds": 300.0} | spec
    custom = {"name": "warm", "version": version, "spec": spec}
    return template() | {"type": "actor", "id": {"name": task, "version": task}, "custom": custom}


def test_an_actor_describes_its_environment():
    workload = workload_of(actor())
    replica = Demand(PodSet(1, Resources(cpu=1, memory="1Gi"), name="replica"))
    assert workload.environment == Environment(
        "warm", replica, replicas=(2, 6), concurrency=10, idle_ttl=300, version="abc"
    )
    assert from_plain(Workload, to_plain(workload)) == workload
    assert workload_of(template()).environment is None


def test_tasks_share_an_environment_until_its_version_changes():
    tasks = actor(), actor("etl.save"), actor(version="def")
    load, save, later = (workload_of(task).environment for task in tasks)
    assert load == save != later


def test_the_shared_templates_give_their_environments(shared):
    found = []
    for name in "reuse_fixed", "reuse_range", "ray_reusable":
        (workload,) = workloads_in(shared / f"workloads/flyte/{name}.json")
        each = workload.environment
        found.append((each.name, each.replicas, each.concurrency, each.idle_ttl, each.demand.pod_count))
    assert found == [
        ("reuse_fixed", (4, 4), 1, 600, 1),
        ("reuse_range", (2, 6), 10, 300, 1),
        ("ray_reusable", (1, 1), 1, 600, 3),
    ]


def test_a_role_overrides_key_by_key_or_wholly():
    task = FlyteTask(template(CPU="2", MEMORY="8Gi"))
    worker = {"name": "w", "resources": {"requests": {"cpu": 4.0}, "limits": {"nvidia.com/gpu": "1"}}}
    by_key = task.pod(
        k8s_pod=Field({"podSpec": {"containers": [worker]}}),
        extended_resources=Field({"gpuAccelerator": {"device": "nvidia-l4"}}),
    )
    wholly = task.pod(resources=Field({"requests": entries(CPU="4")}))
    assert [Context().pod_set(pod, 1).resources for pod in (by_key, wholly, task.pod())] == [
        Resources(cpu=4, memory="8Gi", gpu="L4:1"),
        Resources(cpu=4, memory="1Gi"),
        Resources(cpu=2, memory="8Gi"),
    ]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (template(MEMORY="8GB"), r"^container.resources.requests\[0\].value: "),
        (template(GPUS="1"), 'Did you mean "GPU"'),
        (template() | {"container": {"resources": {"request": []}}}, 'Did you mean "requests"'),
        (template() | {"metadata": {"timeout": "soon"}}, "^metadata.timeout: "),
        (template() | {"metadata": {"retries": {"retries": 1_000_001}}}, "^metadata.retries.retries: "),
        (template() | {"type": "actor"}, "the pool has no size"),
        (actor(replica_count=1), "^custom.spec.min_replica_count: the minimum of 2 replicas is above"),
        (actor(parallelism=1.5), "^custom.spec.parallelism: "),
        (actor(ttl_seconds=-1), "^custom.spec.ttl_seconds: "),
        (actor(version=7), "^custom.version: "),
        (actor(version="v" * 513), "^custom.version: "),
        (template() | {"type": "snowflake"}, 'no plugin for "flyte/snowflake"'),
        ({"type": "python"}, "^container: this is missing"),
    ],
)
def test_a_bad_template_is_refused_at_its_field(task, message):
    with pytest.raises(InvalidInput, match=message):
        workload_of(task)


def test_retry_and_workload_check_their_input():
    assert Retry(1_000_000, backoff="1m").backoff == 60
    for build in (
        lambda: Retry(1_000_001),
        lambda: Retry(factor=0.5),
        lambda: Workload(Resources(cpu=1)),
        lambda: Workload(Demand(), retry=3),
        lambda: Workload(Demand(), deadline=-1),
    ):
        with pytest.raises(InvalidInput):
            build()
