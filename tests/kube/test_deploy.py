"""The manifests in deploy/, as a real API server judges them."""

import importlib

import pytest

from kube.control_plane import manifest, path_of
from vecsched.service.gateway.options import parse_shards

FILES = ("worker.yaml", "server.yaml", "sharded.yaml")
WORKER, SERVER = ("vecsched", "vecsched-worker"), ("vecsched-server", "vecsched-server")
JOBS, EVERYWHERE = "vecsched-jobs", ""

# A verb, resource[.group][/subresource], and a namespace.
NEEDED = [
    ("watch", "nodes", EVERYWHERE),
    ("watch", "pods", EVERYWHERE),
    ("patch", "pods", JOBS),
    ("get", "pods/log", JOBS),
    ("watch", "events", JOBS),
    ("create", "services", JOBS),
    ("delete", "configmaps", JOBS),
    ("create", "jobs.batch", JOBS),
    ("delete", "jobs.batch", JOBS),
    ("create", "rayjobs.ray.io", JOBS),
    ("create", "sparkapplications.sparkoperator.k8s.io", JOBS),
    ("create", "daskjobs.kubernetes.dask.org", JOBS),
    ("create", "pytorchjobs.kubeflow.org", JOBS),
    ("create", "trainjobs.trainer.kubeflow.org", JOBS),
]
DENIED = [
    ("get", "secrets", JOBS),
    ("list", "secrets", JOBS),
    ("get", "secrets", "vecsched"),
    ("get", "configmaps", "vecsched"),
    ("create", "pods/exec", JOBS),
    ("get", "pods/exec", JOBS),
    ("create", "pods/portforward", JOBS),
    ("create", "pods/binding", JOBS),
    ("patch", "pods/status", JOBS),
    ("deletecollection", "pods", JOBS),
    ("delete", "resourcequotas", JOBS),
    ("create", "serviceaccounts/token", JOBS),
    ("create", "rolebindings.rbac.authorization.k8s.io", JOBS),
    ("patch", "namespaces", JOBS),
    ("patch", "nodes", EVERYWHERE),
    ("delete", "nodes", EVERYWHERE),
    ("get", "nodes/proxy", EVERYWHERE),
    ("create", "pods", "vecsched"),
    ("patch", "deployments.apps", "vecsched"),
    ("create", "pods", "default"),
    ("patch", "pods", "default"),
    ("delete", "pods", "kube-system"),
    ("get", "pods/log", "default"),
    ("list", "jobs.batch", "default"),
    ("create", "jobs.batch", "default"),
    ("delete", "jobs.batch", "default"),
    ("create", "rayjobs.ray.io", "default"),
]


@pytest.fixture(scope="module")
def deployed(shared_plane):
    shared_plane.reset()
    for name in FILES:
        for thing in manifest(name):
            shared_plane.apply(thing)
    return shared_plane


def workloads(file):
    things = (thing for thing in manifest(file) if thing["kind"] in ("Deployment", "StatefulSet"))
    return {thing["metadata"]["name"]: thing for thing in things}


def workload(name):
    """Return the one workload of a file, or with `FILE:NAME` one of several."""
    file, _, which = name.partition(":")
    (found,) = (thing for key, thing in workloads(file).items() if which in ("", key))
    return found


def pod_spec(name):
    """Return the spec of the pod that the workload's controller would make."""
    spec = workload(name)["spec"]
    claims = [claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates", ())]
    pod = spec["template"]["spec"]
    pod["volumes"] += [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    return pod


def try_pod(plane, namespace, spec):
    pod = {"metadata": {"name": "trial"}, "spec": spec}
    return plane.http.post(f"/api/v1/namespaces/{namespace}/pods", params={"dryRun": "All"}, json=pod)


def review(plane, account, kind, spec):
    headers = {"Authorization": f"Bearer {plane.token(*account)}"}
    response = plane.http.post(f"/apis/authorization.k8s.io/v1/{kind}", json={"spec": spec}, headers=headers)
    return response.raise_for_status().json()["status"]


def allowed(plane, account, table):
    def may(verb, what, namespace):
        name, _, subresource = what.partition("/")
        resource, _, group = name.partition(".")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        spec = {"resourceAttributes": {**asked, "namespace": namespace}}
        return review(plane, account, "selfsubjectaccessreviews", spec)["allowed"]

    return [row for row in table if may(*row)]


@pytest.mark.parametrize("name", FILES)
def test_manifest_passes_strict_validation_without_warnings(deployed, name):
    for thing in manifest(name):
        params = {"fieldValidation": "Strict", "dryRun": "All"}
        if thing["kind"] == "PodDisruptionBudget":
            # This kind takes no update without the version that it replaces.
            stored = deployed.http.get(path_of(thing)).json()
            thing["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
        response = deployed.http.put(path_of(thing), params=params, json=thing)
        assert (response.status_code, response.headers.get("Warning")) == (200, None), response.text


@pytest.mark.parametrize("name", [f"{file}:{name}" for file in FILES for name in workloads(file)])
def test_pod_is_admitted_where_restricted_is_enforced(deployed, name):
    namespace, spec = workload(name)["metadata"]["namespace"], pod_spec(name)
    response = try_pod(deployed, namespace, spec)
    assert response.status_code == 201, response.text
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is True
    assert spec["enableServiceLinks"] is False

    del spec["securityContext"]
    assert 'violates PodSecurity "restricted' in try_pod(deployed, namespace, spec).json()["message"]


def test_work_may_run_as_root_but_not_mount_the_host(deployed):
    plain = {"containers": [{"name": "main", "image": "busybox"}]}
    mounting = {**plain, "volumes": [{"name": "host", "hostPath": {"path": "/data"}}]}

    assert try_pod(deployed, JOBS, plain).status_code == 201
    assert 'violates PodSecurity "baseline' in try_pod(deployed, JOBS, mounting).json()["message"]


def parsed(name):
    command, *arguments = pod_spec(name)["containers"][0]["args"]
    return importlib.import_module(f"vecsched.cli.{command}").command.make_context(command, arguments).params


def test_worker_is_told_the_namespace_of_its_role():
    (role,) = (thing for thing in manifest("worker.yaml") if thing["kind"] == "Role")
    options = parsed("worker.yaml")
    assert (options["executor"], options["namespace"]) == ("kubernetes", role["metadata"]["namespace"])


def test_server_listens_on_its_port_and_keeps_its_state_on_the_claim():
    options, (container,) = parsed("server.yaml"), pod_spec("server.yaml")["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert (options["host"], options["port"]) == ("0.0.0.0", container["ports"][0]["containerPort"])
    assert options["state"].is_relative_to(mounts["state"])


def test_gateways_are_told_every_server_of_every_shard():
    things = {
        (thing["kind"], thing["metadata"]["name"]): thing["spec"] for thing in manifest("sharded.yaml")[2:]
    }
    options, urls, secrets = parsed("sharded.yaml:gateway"), {}, set()
    for name in ("east", "west"):
        spec, port = things["StatefulSet", name], parsed(f"sharded.yaml:{name}")["port"]
        urls[name] = [
            f"http://{name}-{number}.{spec['serviceName']}:{port}" for number in range(spec["replicas"])
        ]
        service = things["Service", spec["serviceName"]]
        assert service["selector"].items() <= spec["template"]["metadata"]["labels"].items()
        (variable,) = pod_spec(f"sharded.yaml:{name}")["containers"][0]["env"]
        secrets.add((variable["name"], variable["valueFrom"]["secretKeyRef"]["name"]))

    assert parse_shards(options["shards"]) == urls
    assert secrets == {("VECSCHED_DB", "east-db"), ("VECSCHED_DB", "west-db")}
    template = things["Deployment", "gateway"]["template"]
    assert things["Service", "vecsched"]["selector"] == template["metadata"]["labels"]
    assert options["port"] == template["spec"]["containers"][0]["ports"][0]["containerPort"]


def test_worker_may_do_its_work_and_nothing_else(deployed):
    assert allowed(deployed, WORKER, NEEDED + DENIED) == NEEDED


def test_server_has_no_token_and_no_rights(deployed):
    pod = try_pod(deployed, SERVER[0], pod_spec("server.yaml")).json()
    assert pod["spec"]["serviceAccountName"] == SERVER[1]
    assert [volume for volume in pod["spec"]["volumes"] if "projected" in volume] == []
    assert allowed(deployed, SERVER, NEEDED + DENIED) == []

    def rules(account, namespace):
        found = review(deployed, account, "selfsubjectrulesreviews", {"namespace": namespace})
        return sorted(map(str, found["resourceRules"] + found["nonResourceRules"]))

    for namespace in (SERVER[0], WORKER[0], JOBS):
        assert rules(SERVER, namespace) == rules(("default", "default"), namespace)
