"""A throwaway Kubernetes control plane on loopback: etcd, API server, scheduler and controller manager."""

import json
import os
import secrets
import shutil
import signal
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import trustme
from ruamel.yaml import YAML

from service.rig import PATIENCE, free_port, until

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")
# With no node lifecycle controller, nodes stay Ready without heartbeats.
CONTROLLERS = (
    "job",
    "garbage-collector",
    "namespace",
    "serviceaccount",
    "ttl-after-finished",
    "pod-garbage-collector",
    "resourcequota",
    "resourceclaim",
)
DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
NAMESPACES = ("vecsched-jobs", "default")
# Owners come first, or they would replace their pods.
SWEPT = (
    ("/apis/ray.io/v1", "rayjobs"),
    ("/apis/ray.io/v1", "rayclusters"),
    ("/apis/batch/v1", "jobs"),
    *(("/api/v1", plural) for plural in ("pods", "services", "configmaps", "resourcequotas", "events")),
    *(("/apis/resource.k8s.io/v1", plural) for plural in ("resourceclaims", "resourceclaimtemplates")),
)


def programs():
    """Return the folder of kube-apiserver and the rest, or None."""
    on_path = shutil.which("kube-apiserver")
    folders = (
        os.environ.get("VECSCHED_KUBERNETES_BIN"),
        ROOT / "build/kubernetes/bin",
        on_path and Path(on_path).parent,
    )
    for folder in map(Path, filter(None, folders)):
        if all((folder / name).exists() for name in PROGRAMS):
            return folder.absolute()
    return None


def manifest(name):
    """Return the objects of a file in deploy/."""
    return list(YAML(typ="safe").load_all(ROOT / "deploy" / name))


def path_of(thing):
    """Return an object's path in the API. Its kind must have a regular plural."""
    version, metadata = thing["apiVersion"], thing["metadata"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    return f"{root}{scope}/{thing['kind'].lower()}s/{metadata['name']}"


class ControlPlane:
    """Has deploy/worker.yaml applied. Each program's log is in `folder`."""

    def __init__(self, folder):
        self.folder, self._bin, self._processes = Path(folder).absolute(), programs(), {}
        assert self._bin, "needs etcd and Kubernetes' servers: run `make kubernetes`"
        self.folder.mkdir(parents=True, exist_ok=True)
        ports = set()
        while len(ports) < 4:
            ports.add(free_port())
        self.port, self.kubelet_port, self._etcd_port, self._peer_port = ports
        self.url = f"https://127.0.0.1:{self.port}"

        authority, token = trustme.CA(), secrets.token_hex(16)
        self.certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.folder / "ca.crt")
        self.certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        trustme.CA().private_key_pem.write_to_path(self.folder / "accounts.key")
        (self.folder / "tokens.csv").write_text(f'{token},admin,admin,"system:masters"\n')
        self.admin_kubeconfig = self.kubeconfig("admin", token)
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.folder / "ca.crt"),
            timeout=PATIENCE,
            trust_env=False,
        )

    def __enter__(self):
        try:
            self._start_etcd()
            self.start_api()
            for thing in manifest("worker.yaml"):
                self.apply(thing)
            self.worker_token = self.token("vecsched", "vecsched-worker")
            self.worker_kubeconfig = self.kubeconfig("worker", self.worker_token)
            # No pod is admitted to a namespace before it has this account.
            accounts = [f"/api/v1/namespaces/{name}/serviceaccounts/default" for name in NAMESPACES]
            self._wait(lambda: all(map(self.get, accounts)), "the default accounts")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._kill(*reversed(PROGRAMS))
        self.http.close()
        # etcd sets aside over 100 MB for its log.
        shutil.rmtree(self.folder / "etcd", ignore_errors=True)

    def pause_api(self):
        self._processes["kube-apiserver"].send_signal(signal.SIGSTOP)

    def resume_api(self):
        if process := self._processes.get("kube-apiserver"):
            process.send_signal(signal.SIGCONT)

    def stop_api(self):
        self._kill("kube-apiserver")

    def start_api(self):
        """Start the API server, unless it runs."""
        if "kube-apiserver" in self._processes:
            return
        # They start afresh too: after an outage they would back off for up to a minute.
        self._kill("kube-scheduler", "kube-controller-manager")
        self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--external-hostname=127.0.0.1",
            f"--secure-port={self.port}",
            "--tls-cert-file=server.pem",
            "--tls-private-key-file=server.pem",
            "--kubelet-certificate-authority=ca.crt",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--anonymous-auth=false",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer={self.url}",
            # It taints new nodes as not ready, and no controller here would undo that.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--delete-collection-workers=8",
            # It needs progress reports, which etcd 3.4.16 lacks.
            "--feature-gates=WatchList=false",
        )
        self._wait(lambda: self.http.get("/readyz").is_success, "the API server")
        self._start("kube-scheduler", *self._client_flags())
        self.restart_controllers()

    def restart_controllers(self, *more):
        """Run these controllers too. The garbage collector sees new kinds at once, and not after 30 s."""
        self._kill("kube-controller-manager")
        controllers = ",".join(f"{name}-controller" for name in (*CONTROLLERS, *more))
        self._start("kube-controller-manager", *self._client_flags(), f"--controllers={controllers}")

    def _client_flags(self):
        return (
            f"--kubeconfig={self.admin_kubeconfig}",
            "--bind-address=127.0.0.1",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        )

    def get(self, path, **params):
        """Return an object, or the text of a log, or None if there is none."""
        return _content(self.http.get(path, params=params), may_be_absent=True)

    def items(self, path, **params):
        return (self.get(path, **params) or {}).get("items") or []

    def post(self, path, body):
        return _content(self.http.post(path, json=body))

    def patch(self, path, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        return _content(self.http.patch(path, json=body, headers=headers))

    def delete(self, path, **options):
        """Delete with these DeleteOptions. Return None if there was nothing to delete."""
        return _content(self.http.request("DELETE", path, json=options), may_be_absent=True)

    def apply(self, thing):
        """Apply on the server's side, refusing unknown fields."""
        params = {"fieldManager": "tests", "fieldValidation": "Strict"}
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return _content(self.http.patch(path_of(thing), json=thing, params=params, headers=headers))

    def define(self, api_version, kind, namespace, definition=None):
        """Serve a custom kind, by default with no schema, and return the path of its objects."""
        (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
        names = {"kind": kind, "plural": plural}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": names,
            "versions": [{**served, "schema": schema}],
        }
        # A group under k8s.io, as Spark's is, needs this annotation.
        metadata = {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
        self.post(DEFINITIONS, definition or {"metadata": metadata, "spec": spec})
        path = f"/apis/{api_version}/namespaces/{namespace}/{plural}"
        self._wait(lambda: self.get(path), kind)
        return path

    def token(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.post(path, {"spec": {"expirationSeconds": 86_400}})["status"]["token"]

    def kubeconfig(self, name, token):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "ca.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def add_node(
        self,
        name,
        cpu=96,
        memory="1Ti",
        gpus=8,
        model="NVIDIA-H100-80GB-HBM3",
        labels=None,
        taints=(),
        pods=110,
        device="nvidia.com/gpu",
    ):
        """Add a Ready node. `taints` are dicts, as in the API. Without GPUs it has no model."""
        room = {"cpu": str(cpu), "memory": str(memory), "pods": str(pods)}
        room |= {device: str(gpus)} if gpus else {}
        product = {"nvidia.com/gpu.product": model} if gpus and model else {}
        labels = {"kubernetes.io/hostname": name, **product, **(labels or {})}
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet_port}},
        }
        node = {"metadata": {"name": name, "labels": labels}, "spec": {"taints": [*taints]}, "status": status}
        return self.post("/api/v1/nodes", node)

    def reset(self):
        """Remove the nodes and the work. An API server that was paused or stopped is brought back."""
        self.resume_api()
        self.start_api()
        paths = [f"{root}/namespaces/{name}/{plural}" for root, plural in SWEPT for name in NAMESPACES]
        paths.append("/apis/resource.k8s.io/v1/resourceslices")
        self._wait(lambda: sum(map(self._sweep, [*paths, "/api/v1/nodes"])) == 0, "an empty cluster")

    def _sweep(self, path):
        """Delete a collection, and return how many objects it had."""
        # The API server keeps a Service for itself.
        others = {"fieldSelector": "metadata.name!=kubernetes"} if path.endswith("default/services") else {}
        found = self.items(path, **others)
        for metadata in (thing["metadata"] for thing in found):
            if metadata.get("deletionTimestamp") and metadata.get("finalizers"):
                # It may have gone meanwhile.
                with suppress(httpx.HTTPStatusError):
                    self.patch(f"{path}/{metadata['name']}", {"metadata": {"finalizers": None}})
        if found:
            options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            self.http.request("DELETE", path, params=others, json=options)
        return len(found)

    def _start_etcd(self):
        client, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        # Its --help leaves the flag out even where it exists.
        probe = subprocess.run([self._bin / "etcd", "--unsafe-no-fsync", "--version"], capture_output=True)
        self._start(
            "etcd",
            "--name=test",
            "--data-dir=etcd",
            "--logger=zap",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=test={peer}",
            *(["--unsafe-no-fsync"] if probe.returncode == 0 else []),
        )
        with httpx.Client(verify=False, trust_env=False) as http:
            self._wait(lambda: http.get(f"{client}/health").is_success, "etcd")

    def _start(self, name, *arguments):
        # Collecting garbage less often trades memory for processor time.
        env = {"GOGC": "200"}
        with open(self.folder / f"{name}.log", "ab") as log:
            self._processes[name] = subprocess.Popen(
                [self._bin / name, *arguments], env=env, cwd=self.folder, stdout=log, stderr=log
            )

    def _kill(self, *names):
        for name in names:
            if process := self._processes.pop(name, None):
                process.kill()
                process.wait()

    def _wait(self, condition, what):
        def holds():
            for name, process in self._processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-2000:]
            with suppress(httpx.TransportError):
                return condition()

        until(holds, what)


def _content(response, may_be_absent=False):
    if may_be_absent and response.status_code == 404:
        return None
    if response.is_error:
        request = response.request
        message = f"{request.method} {request.url.path}: {response.status_code} {response.text}"
        raise httpx.HTTPStatusError(message, request=request, response=response)
    return response.json() if "json" in response.headers.get("Content-Type", "") else response.text
