"""Scaling the memory of a Job or a Pod, and the kind of work that a submitted workload is."""

import copy
import random
from fractions import Fraction

import pytest

from vecsched import InvalidInput
from vecsched.demand import demand_of
from vecsched.demand._memory import can_scale_memory, with_memory_scaled
from vecsched.worker.kinds import kind_of_workload

CONFIG = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"memory": "1Gi"}}
RAY = {"apiVersion": "ray.io/v1", "kind": "RayCluster"}


def pod(*resources, **spec):
    containers = [{"name": f"c{number}", "resources": each} for number, each in enumerate(resources)]
    return {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers, **spec}}


def job(*resources, **spec):
    template = {"spec": pod(*resources, **spec)["spec"]}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": template}}


def memory_of(manifest):
    return demand_of(manifest).pod_sets[0].resources.memory_bytes


@pytest.mark.parametrize(
    ("workload", "kind", "can_scale"),
    [
        (pod({}), "Pod", True),
        (job({}), "batch/Job", True),
        ([CONFIG, job({})], "batch/Job", True),
        ({"apiVersion": "v1", "kind": "List", "items": [CONFIG, pod({})]}, "Pod", True),
        ([pod({}), pod({})], "Pod", False),
        (RAY, "ray.io/RayCluster", False),
        ({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}, "batch.volcano.sh/Job", False),
        ({"type": "python-task", "container": {}}, "flyte/python-task", False),
    ],
)
def test_the_kind_of_a_workload_and_whether_its_memory_can_be_scaled(workload, kind, can_scale):
    assert (kind_of_workload(workload), can_scale_memory(workload)) == (kind, can_scale)


def test_only_memory_changes_and_the_original_is_left_alone():
    def workload(request, limit):
        return [CONFIG, job({"requests": {"memory": request, "cpu": 1}, "limits": {"memory": limit}}, None)]

    original = workload("512Mi", "1G")
    before = copy.deepcopy(original)
    assert with_memory_scaled(original, 2) == workload("1Gi", "1953125Ki")
    assert original == before


def test_resources_that_containers_share_are_scaled_once():
    shared = {"limits": {"memory": "1Gi"}}
    assert memory_of(with_memory_scaled(pod(shared, shared), 2)) == 4 * 2**30


def test_a_huge_limit_stays_readable():
    manifest = pod({"requests": {"memory": "1Gi"}, "limits": {"memory": 2**53}})
    assert memory_of(with_memory_scaled(manifest, 2)) == 2 * 2**30


def test_another_kind_is_refused():
    with pytest.raises(InvalidInput, match="batch Job or a Pod"):
        with_memory_scaled(RAY, 2)


def test_the_demand_grows_by_the_factor_and_never_by_more():
    rng = random.Random(0)

    def resources():
        sizes = ["1.2Gi", "1288490188800m", "100M", "1e9", 123_456_789, "3Gi"]
        return {
            part: {"memory": rng.choice(sizes)} for part in rng.sample(["requests", "limits"], 2)[:amount]
        }

    for _ in range(200):
        amount = rng.randint(1, 2)
        init = [{"resources": resources(), "restartPolicy": rng.choice(["Always", None])} for _ in range(2)]
        spec = {"initContainers": init[: rng.randint(0, 2)], "resources": rng.choice([None, resources()])}
        manifest, factor = rng.choice([pod, job])(resources(), resources(), **spec), rng.uniform(1, 4)
        most = Fraction(factor) * memory_of(manifest)
        assert most - 10 < memory_of(with_memory_scaled(manifest, factor)) <= most, (manifest, factor)
