"""The manual's page on Kubernetes, as a reader would follow it."""

import test_docs
from kube.cluster import NAMESPACE, open_site, pod_spec, says, start_worker
from service.rig import reaches, until


def test_the_page_runs(plane, tmp_path, monkeypatch):
    for name in "ab":
        plane.add_node(name)
    plane.kubelet.behave = lambda pod: "succeed"
    monkeypatch.setenv("KUBECONFIG", str(plane.worker_kubeconfig))
    done = test_docs.python_in(tmp_path, test_docs.__file__, test_docs.KUBERNETES_PAGE)
    assert done.returncode == 0, done.stderr
    assert len(plane.kubelet.seen) == 3


def test_its_adapter_works_from_another_package(site, plane):
    (example,) = (
        each for each in test_docs.blocks_of(test_docs.KUBERNETES_PAGE) if each.language == "python"
    )
    (site.folder / "jobs.py").write_text(example.text)
    (info := site.folder / "jobs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: jobs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[vecsched.kubernetes]\nkubeflow.org/XGBoostJob = jobs:XGBoostJob\nexample.org/Broken = jobs:Absent\n"
        "[vecsched.demand]\nkubeflow.org/XGBoostJob = vecsched_xgboost:xgboost_job\n"
    )
    site.env["PYTHONPATH"] = f"{site.folder}:{test_docs.ROOT / 'examples/xgboost_plugin'}"
    jobs = plane.define("kubeflow.org/v1", "XGBoostJob", NAMESPACE)
    client = open_site(site, plane, nodes=4, worker=False)
    worker = start_worker(site, plane)
    assert "example.org/Broken is broken" in worker.logged("adapter_unusable")["error"]
    master = {"template": {"spec": pod_spec()}}
    workload = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "XGBoostJob",
        "spec": {"xgbReplicaSpecs": {"Master": master}},
    }
    client.submit("a", workload=workload)
    says(client, "a", "cannot be created: xgboostjobs.kubeflow.org is forbidden")
    client.submit("b", workload=workload)
    says(client, "b", "cannot be created")
    worker.stop()
    client.cancel("b")
    worker = start_worker(site, plane)
    reaches(client, "b", "cancelled")
    worker.stop()
    start_worker(site, plane, kubeconfig=plane.admin_kubeconfig)
    (created,) = until(lambda: plane.items(jobs))

    # As its operator would.
    template = created["spec"]["xgbReplicaSpecs"]["Master"]["template"]
    template["metadata"]["name"] = "w-0"
    plane.post(f"/api/v1/namespaces/{NAMESPACE}/pods", template)
    reaches(client, "a", "running")
    status = {"conditions": [{"type": "Succeeded", "status": "True"}]}
    plane.patch(f"{jobs}/{created['metadata']['name']}/status", {"status": status})
    reaches(client, "a", "succeeded", 1)
    assert plane.get(f"/api/v1/namespaces/{NAMESPACE}/pods/w-0") is None
