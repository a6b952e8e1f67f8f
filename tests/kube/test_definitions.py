"""Each operator's kind, from submit to clean-up under its definition. The test plays the operator."""

from contextlib import ExitStack

import pytest

from kube import definitions
from kube.cluster import NAMESPACE, PODS, is_clean, open_site, pod_spec, pods_of
from kube.samples import API_VERSIONS, SUCCEEDED, replicated_job, sample
from service.rig import reaches, until
from vecsched.demand import workload_of
from vecsched.worker.kubernetes import pod_status

TRACKED = {"clusters": [{"name": "east", "placement": "nodes"}]}
STRICT = {
    "params": {"fieldValidation": "Strict"},
    "headers": {"Content-Type": "application/merge-patch+json"},
}


def rounds():
    """Return sets of definitions with one of each kind. In the first, a kind with no file has no schema."""
    files = {kind: definitions.files_of(version, kind) or [None] for kind, version in API_VERSIONS.items()}
    count = max(map(len, files.values()))
    return [{kind: each[n] for kind, each in files.items() if n < len(each)} for n in range(count)]


def marked_in(data):
    """Yield what the worker has labelled as a pod set's template, as the API server has stored it."""
    if isinstance(data, dict):
        if "vecsched/pod-set" in (data.get("labels") or ()):
            yield data["labels"]
        data = list(data.values())
    for each in data if isinstance(data, list) else ():
        yield from marked_in(each)


def created_for(client, plane, path, id):
    def found():
        status = client.status(id)
        assert status["state"] != "failed", status["reason"]
        return plane.items(path, labelSelector=f"vecsched/action={id}")

    (created,) = until(found, f"the object of {id}")
    return created


@pytest.mark.parametrize("files", rounds(), ids=lambda files: "+".join(files))
def test_each_kind_is_created_under_its_definition_and_followed_to_its_end(site, plane, files):
    with ExitStack() as stack:
        paths = {
            kind: stack.enter_context(definitions.defined(plane, API_VERSIONS[kind], kind, NAMESPACE, file))
            for kind, file in files.items()
        }
        # Gates, tolerations, the model's selector and the grace all have to pass the schema.
        client = open_site(site, plane, nodes=6, fleet=TRACKED)
        for kind in files:
            client.submit(kind.lower(), workload=sample(kind))
        names = {}
        for kind, path in paths.items():
            created = created_for(client, plane, path, kind.lower())
            name = names[kind] = created["metadata"]["name"]
            labels = {int(each["vecsched/pod-set"]): each for each in marked_in(created["spec"])}
            for index, pods in enumerate(workload_of(sample(kind)).demand.pod_sets):
                for number in range(pods.count):
                    metadata = {"name": f"{name}-{index}-{number}", "labels": labels[index]}
                    plane.post(PODS, {"metadata": metadata, "spec": pod_spec(0)})
        for kind, path in paths.items():
            reaches(client, kind.lower(), "running", 1)
            if kind in SUCCEEDED:
                status = {"status": SUCCEEDED[kind]}
                response = plane.http.patch(f"{path}/{names[kind]}/status", json=status, **STRICT)
                assert response.is_success, response.text
            else:
                client.cancel(kind.lower())
        for kind, path in paths.items():
            reaches(client, kind.lower(), "succeeded" if kind in SUCCEEDED else "cancelled", 1)
            assert plane.items(path) == []
        assert is_clean(client, plane)


def test_each_job_of_an_exclusive_jobset_is_sent_to_one_rack(site, plane):
    for number in range(4):
        plane.add_node(f"n{number}", labels={"rack": f"r{number // 2}"})
    submitted = sample("JobSet", replicatedJobs=[replicated_job("w", replicas=2, pods=2, gpus=8)])
    submitted["metadata"]["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    with definitions.defined(plane, API_VERSIONS["JobSet"], "JobSet", NAMESPACE) as path:
        client = open_site(site, plane, nodes=0, fleet=TRACKED)
        client.submit("racks", workload=submitted)
        (job,) = created_for(client, plane, path, "racks")["spec"]["replicatedJobs"]
        template = job["template"]["spec"]["template"]
        for index, job_index in ("00", "01", "11", "10"):
            template["metadata"]["name"] = f"w-{job_index}-{index}"
            template["metadata"]["labels"]["jobset.sigs.k8s.io/job-index"] = job_index
            plane.post(PODS, template)
        reaches(client, "racks", "running", 1)
        nodes = [pod["spec"]["nodeName"] for pod in pods_of(plane, "racks", count=4)]
        assert sorted([sorted(nodes[:2]), sorted(nodes[2:])]) == [["n0", "n1"], ["n2", "n3"]]


@pytest.mark.parametrize(
    ("words", "is_final"),
    [
        ("leader pod not yet scheduled, not creating follower pod", False),
        ("follower pod node selector not set", False),
        ("the image is not signed", True),
    ],
)
def test_jobsets_webhook_refuses_pods_only_for_a_while(words, is_final):
    assert pod_status.is_final(f'admission webhook "vpod.kb.io" denied the request: {words}') is is_final


def test_a_worker_is_quiet_and_healthy_without_the_definitions(site, plane):
    for kind, version in API_VERSIONS.items():
        definitions.undefine(plane, version, kind)
    client = open_site(site, plane)
    for kind in API_VERSIONS:
        client.submit(kind.lower(), workload=sample(kind))
    for kind, version in API_VERSIONS.items():
        assert f"does not serve {version} {kind}" in reaches(client, kind.lower(), "failed", 1)["reason"]
    until(lambda: client.get("clusters", "east")["state"] == "healthy", "the cluster to be healthy")
    warnings = [each for each in site.kube_worker.events() if each["level"] not in ("debug", "info")]
    # A busy machine may miss a heartbeat or a probe.
    assert [each for each in warnings if "no answer" not in each.get("error", "")] == []
