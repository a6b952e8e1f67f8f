"""The failure policies of a submitted JobSet's Jobs. The test plays the operator."""

from kube import definitions
from kube.cluster import NAMESPACE, PODS, ended_attempt, open_site
from kube.samples import API_VERSIONS, condition, replicated_job, sample
from service.rig import reaches, until


def test_an_evicted_pod_is_left_to_its_jobs_policy_and_is_no_fault_of_the_work(site, plane):
    job = replicated_job("w", replicas=1, pods=1)
    rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}
    job["template"]["spec"].update(podFailurePolicy={"rules": [rule]}, backoffLimit=1)
    with definitions.defined(plane, API_VERSIONS["JobSet"], "JobSet", NAMESPACE) as path:
        client = open_site(site, plane)
        client.submit("a", workload=sample("JobSet", replicatedJobs=[job]))
        (created,) = until(lambda: plane.items(path))
        assert created["spec"]["failurePolicy"]["maxRestarts"] == 0
        template = created["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]

        for name in ("first", "second"):
            pod = f"{PODS}/{name}"
            plane.post(PODS, {**template, "metadata": {**template["metadata"], "name": name}})
            until(lambda pod=pod: plane.get(pod)["status"]["phase"] == "Running", f"{name} to run")
            reaches(client, "a", "running", 1)
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
            plane.post(f"{pod}/eviction", eviction)
            until(lambda pod=pod: plane.get(pod) is None, f"{name} to go")

        status = {"conditions": [condition("Failed", reason="ReachedMaxRestarts")]}
        plane.patch(f"{path}/{created['metadata']['name']}/status", {"status": status})
        attempt = ended_attempt(client, "a")
        assert (attempt["outcome"], attempt["failure"]) == ("lost", "infrastructure")
        assert "pod second was evicted" in attempt["reason"]
        client.cancel("a")
        reaches(client, "a", "cancelled")
