"""The operators' kinds, admitted in place under their own definitions. The test plays the operator."""

from contextlib import ExitStack

import test_docs
from kube import definitions, in_place
from kube.cluster import pod_spec, start_worker
from kube.in_place import QUEUE, open_queues, pods, running, status, told
from kube.samples import API_VERSIONS, SUCCEEDED, queued_ray_job, replicated_job, sample
from service.rig import until

NAMESPACE = "operators"
KINDS = ("JobSet", "RayJob", "RayCluster", "SparkApplication", "PyTorchJob", "TrainJob", "MPIJob")
TRAINER = API_VERSIONS["TrainJob"]


def labelled(kind, name=None, **changes):
    required = {"suspend": True} if kind == "SparkApplication" else {}
    if kind == "RayJob":
        required = queued_ray_job()
    if kind == "TrainJob":
        required = {"runtimeRef": {"kind": "TrainingRuntime", "name": "own"}}
    made = sample(kind, **(required | changes))
    made["metadata"] = {"name": name or kind.lower(), "labels": {QUEUE: "q"}}
    return made


def is_suspended(obj):
    return obj["spec"].get("runPolicy", obj["spec"])["suspend"]


def values_of(key, data):
    if isinstance(data, dict):
        yield from [data[key]] if key in data else ()
        data = list(data.values())
    for each in data if isinstance(data, list) else ():
        yield from values_of(key, each)


def test_each_kind_is_released_followed_and_suspended_again(site, plane):
    in_place.prepare(plane, [NAMESPACE])
    with ExitStack() as stack:
        stack.callback(in_place.sweep, plane, [NAMESPACE])
        served = {**{kind: API_VERSIONS[kind] for kind in KINDS}, "TrainingRuntime": TRAINER}
        paths = {
            kind: stack.enter_context(definitions.defined(plane, version, kind, NAMESPACE))
            for kind, version in served.items()
        }
        node = replicated_job("node")
        node["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = "node"
        runtime = {"metadata": {"name": "own"}, "spec": {"template": {"spec": {"replicatedJobs": [node]}}}}
        plane.post(paths["TrainingRuntime"], {"apiVersion": TRAINER, "kind": "TrainingRuntime", **runtime})
        queue = {"name": "q", "admit_from": [NAMESPACE]}
        client = open_queues(site, plane, queue, nodes=4, namespaces=[NAMESPACE])
        created = {kind: plane.post(paths[kind], labelled(kind)) for kind in KINDS}
        kept = plane.post(paths["RayJob"], labelled("RayJob", "kept", shutdownAfterJobFinishes=False))
        idle = labelled("RayJob", "idle", rayClusterSpec=sample("RayCluster")["spec"])
        idle = plane.post(paths["RayJob"], idle)
        # KubeRay gives the labels of a RayJob to its RayCluster, which is not queued a second time.
        child = labelled("RayCluster", "child", suspend=False)
        owner = {key: created["RayJob"]["metadata"][key] for key in ("name", "uid")}
        child["metadata"]["ownerReferences"] = [
            {"apiVersion": "ray.io/v1", "kind": "RayJob", "controller": True, **owner}
        ]
        plane.post(paths["RayCluster"], child)

        def now(kind):
            return plane.get(f"{paths[kind]}/{kind.lower()}")

        for kind, obj in created.items():
            until(lambda kind=kind: not is_suspended(now(kind)), f"the {kind} to be released")
            # The definition has dropped none of what was written.
            labels = {each["vecsched/pod-sets"]: each for each in values_of("labels", now(kind)["spec"])}
            gates = list(values_of("schedulingGates", now(kind)["spec"]))
            pod_sets = status(client, obj)["demand"]["pod_sets"]
            assert gates == [[{"name": "vecsched/placement"}]] * len(pod_sets), kind
            for index, each in enumerate(pod_sets):
                for number in range(each["count"]):
                    metadata = {
                        "name": f"{kind.lower()}-{index}-{number}",
                        "labels": labels[f"{index}-{index}"],
                    }
                    spec = pod_spec(int("gpu" in each["resources"]), schedulingGates=gates[0])
                    plane.post(pods(NAMESPACE), {"metadata": metadata, "spec": spec})
        told(plane, kept, "Refused", "KubeRay suspends a job only with this")
        told(plane, idle, "Refused", "KubeRay would keep the cluster suspended")
        (patch,) = now("TrainJob")["spec"]["runtimePatches"]
        assert patch["time"] == created["TrainJob"]["metadata"]["creationTimestamp"]
        its_pods = {}
        for kind, obj in created.items():
            count = sum(
                each["count"] for each in status(client, obj, "running", attempt=1)["demand"]["pod_sets"]
            )
            its_pods[kind] = running(plane, obj, count)
        assert not client.get("clusters", "east")["external"]["gpus"]
        assert len(list(client.items("actions"))) == len(KINDS)
        assert not is_suspended(plane.get(f"{paths['RayCluster']}/child"))

        for kind, obj in created.items():
            client.cancel(in_place.action_of(obj))
            until(lambda kind=kind: is_suspended(now(kind)), f"the {kind} to be suspended")
            assert status(client, obj)["state"] == "stopping"
            for each in its_pods[kind]:
                plane.delete(f"{pods(NAMESPACE)}/{each['metadata']['name']}")
        # KubeRay makes this from the head's template, after the cluster has gone.
        head = its_pods["RayCluster"][0]["metadata"]["labels"]
        metadata = {"name": "cleanup", "labels": {**head, "ray.io/node-type": "redis-cleanup"}}
        plane.post(pods(NAMESPACE), {"metadata": metadata, "spec": pod_spec(0, schedulingGates=gates[0])})
        until(lambda: plane.get(f"{pods(NAMESPACE)}/cleanup")["status"]["phase"] == "Running")
        for kind in KINDS:
            until(lambda kind=kind: "vecsched/inactive" in now(kind)["metadata"]["annotations"])
            plane.patch(
                f"{paths[kind]}/{kind.lower()}", {"metadata": {"annotations": {"vecsched/inactive": None}}}
            )
        for kind in SUCCEEDED.keys() & KINDS:
            until(lambda kind=kind: not is_suspended(now(kind)), f"the {kind} to be released again")
            plane.patch(f"{paths[kind]}/{kind.lower()}/status", {"status": SUCCEEDED[kind]})
            status(client, created[kind], "succeeded", attempt=1, round=2)


def test_the_kind_of_an_outside_adapter_is_admitted(site, plane):
    """The adapter is put together from the manual's two examples."""
    pages = (test_docs.KUBERNETES_PAGE, test_docs.ROOT / "docs/admission.md")
    code = [each.text for page in pages for each in test_docs.blocks_of(page) if each.language == "python"]
    (site.folder / "jobs.py").write_text("\n".join([*code, "class Both(XGBoostJob, Admission): pass"]))
    (info := site.folder / "jobs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: jobs\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[vecsched.kubernetes]\nkubeflow.org/XGBoostJob = jobs:Both\n"
        "[vecsched.demand]\nkubeflow.org/XGBoostJob = vecsched_xgboost:xgboost_job\n"
    )
    site.env["PYTHONPATH"] = f"{site.folder}:{test_docs.ROOT / 'examples/xgboost_plugin'}"
    in_place.prepare(plane, [NAMESPACE])
    with ExitStack() as stack:
        stack.callback(in_place.sweep, plane, [NAMESPACE])
        path = stack.enter_context(definitions.defined(plane, "kubeflow.org/v1", "XGBoostJob", NAMESPACE))
        client = open_queues(site, plane, {"name": "q", "admit_from": [NAMESPACE]}, worker=False)
        # The shipped role does not cover this kind.
        start_worker(site, plane, *in_place.admitting([NAMESPACE]), kubeconfig=plane.admin_kubeconfig)
        roles = {"Master": {"template": {"spec": pod_spec(1)}}}
        made = {"apiVersion": "kubeflow.org/v1", "kind": "XGBoostJob"}
        made["metadata"] = {"name": "churn", "labels": {QUEUE: "q"}}
        obj = plane.post(path, {**made, "spec": {"runPolicy": {"suspend": True}, "xgbReplicaSpecs": roles}})
        until(lambda: not is_suspended(plane.get(f"{path}/churn")), "the XGBoostJob to be released")

        template = plane.get(f"{path}/churn")["spec"]["xgbReplicaSpecs"]["Master"]["template"]
        assert template["spec"]["schedulingGates"] == [{"name": "vecsched/placement"}]
        template["metadata"]["name"] = "churn-master-0"
        plane.post(pods(NAMESPACE), template)
        status(client, obj, "running")
        failed = {"type": "Failed", "status": "True", "message": "no more trees"}
        plane.patch(f"{path}/churn/status", {"status": {"conditions": [failed]}})
        plane.delete(f"{pods(NAMESPACE)}/churn-master-0")
        assert "no more trees" in str(status(client, obj, "failed", attempt=1))


def test_an_action_whose_kind_the_worker_may_no_longer_read_can_be_cancelled(site, plane):
    in_place.prepare(plane, [NAMESPACE])
    with ExitStack() as stack:
        stack.callback(in_place.sweep, plane, [NAMESPACE])
        path = stack.enter_context(definitions.defined(plane, API_VERSIONS["JobSet"], "JobSet", NAMESPACE))
        client = open_queues(site, plane, {"name": "q", "admit_from": [NAMESPACE]}, namespaces=[NAMESPACE])
        obj = plane.post(path, labelled("JobSet", replicatedJobs=[replicated_job("node", pods=1)]))
        until(lambda: not is_suspended(plane.get(f"{path}/jobset")), "the JobSet to be released")
        site.kube_worker.kill()

        role = plane.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/vecsched-admission")
        rules = [each for each in role["rules"] if each["resources"] != ["jobsets"]]
        stack.callback(in_place.prepare, plane, [NAMESPACE])
        plane.apply({**role, "metadata": {"name": "vecsched-admission"}, "rules": rules})
        start_worker(site, plane, *in_place.admitting([NAMESPACE])).logged("kind_not_admitted")
        client.cancel(status(client, obj, "assigned")["id"])
        status(client, obj, "cancelled")
