"""Manifests that Kubernetes or Flyte would refuse or misread, and that must not be counted quietly."""

import pytest

from vecsched import InvalidInput
from vecsched.demand import demand_of, workloads_in


def pod(**container):
    return {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main", **container}]}}


UNNAMED = {"type": "python", "container": {"resources": {"requests": [{"name": "", "value": "8"}]}}}


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (
            pod(resources={"requests": {"nvidia.com/gpu": 1}, "limits": {"nvidia.com/gpu": 8}}),
            "Make them equal",
        ),
        (pod(resources={"requests": {"cpu": "500M"}}), "500,000,000 cores"),
        (pod(nodeSelector={"zone": "a"}), "Move it under the pod's spec"),
        (UNNAMED, "names no resource"),
    ],
)
def test_it_is_refused_with_the_cause(manifest, words):
    with pytest.raises(InvalidInput, match=words):
        demand_of(manifest)


def test_two_manifests_run_together_are_told_to_part(tmp_path):
    (path := tmp_path / "both.yaml").write_text("apiVersion: v1\nkind: Pod\napiVersion: v1\nkind: Pod\n")
    with pytest.raises(InvalidInput, match="--- between"):
        workloads_in(path)
