"""Real manifests and task templates, against totals worked out from the operators' source."""

import json
from pathlib import Path

import pytest

from vecsched import Resources
from vecsched.demand import workloads_in

# Listed at collection, so that each file is a test. Without the folder, the one test skips and says why.
FOLDER = Path(__file__).resolve().parents[3] / "shared" / "workloads"
SAMPLES = sorted(
    str(path.relative_to(FOLDER))
    for path in FOLDER.glob("*/*.*")
    if path.suffix in (".yaml", ".json") and path.name != "expected.json"
)


@pytest.mark.parametrize("sample", SAMPLES or ["absent"])
def test_sample_has_the_expected_demand(shared, sample):
    path = shared / "workloads" / sample
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    demands = [workload.demand for workload in workloads_in(path)]

    fields = expected["total"].keys() - {"pods"}
    total = {field: sum(getattr(demand.total, field) for demand in demands) for field in fields}
    assert {"pods": sum(demand.pod_count for demand in demands), **total} == expected["total"]

    for wanted in expected.get("pod_sets", ()):
        models = Resources(gpu=f"{wanted['gpu_model']}:1").gpu_models if wanted["gpu_model"] else ()
        shapes = [
            (pods.count, each.cpu_milli, each.memory_bytes, each.gpus or 0, devices_of(each))
            for pods in demands[0].pod_sets
            for each in [pods.resources]
        ]
        assert (wanted["count"], wanted["cpu_milli"], wanted["memory_bytes"], wanted["gpu"], models) in shapes


def devices_of(resources):
    return tuple(model.partition("-MIG-")[0] for model in resources.gpu_models)
