"""A manifest that was written for admission in place, and is sent with `submit -f` to the same namespace."""

import pytest

from kube import in_place
from kube.cluster import NAMESPACE, pods_of
from kube.in_place import GATE, QUEUE, job, jobs, open_queues
from service.rig import reaches


@pytest.fixture(autouse=True)
def admitting_at_home(plane):
    in_place.prepare(plane, [])
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "vecsched-admission"}
    bindings = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/rolebindings"
    plane.post(bindings, {"metadata": {"name": "admission"}, "roleRef": role, "subjects": [in_place.WORKER]})
    yield
    plane.delete(f"{bindings}/admission")


@pytest.mark.parametrize("key", [QUEUE, "example.org/queue"])
def test_it_is_not_queued_a_second_time(site, plane, key):
    options = () if key == QUEUE else ("--queue-label", key)
    queue = {"name": "q", "admit_from": [NAMESPACE]}
    client = open_queues(site, plane, queue, options=options, namespaces=[NAMESPACE])
    workload = job("a", gpus=1, labels={key: "q", "team": "ours"})
    workload["spec"]["template"]["metadata"] = {"labels": {key: "q"}}
    workload["spec"]["template"]["spec"]["schedulingGates"] = [GATE]
    client.submit("a", workload=workload, queue="q")

    (pod,) = pods_of(plane, "a")
    (created,) = plane.items(jobs(NAMESPACE))
    assert created["metadata"]["labels"]["team"] == "ours"
    assert not {key, QUEUE} & {*created["metadata"]["labels"], *pod["metadata"]["labels"]}
    plane.kubelet.finish(pod)
    reaches(client, "a", "succeeded", 1)
    assert [each["id"] for each in client.items("actions")] == ["a"]
