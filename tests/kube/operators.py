"""Runs the operator that `make test-operator` names, and ends its jobs as their programs would."""

import base64
import json
import os
import shlex
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import yaml

from kube import definitions
from kube.control_plane import DEFINITIONS
from service.rig import free_port, until

COMMAND = shlex.split(os.environ.get("VECSCHED_OPERATOR", ""))


@contextmanager
def running(plane):
    """Run the operator with only this control plane, under the definitions and webhooks in its folder."""
    _define_kinds(plane)
    port, log_path = free_port(), plane.folder / "operator.log"
    with _ray_dashboard() as plane.dashboard, open(log_path, "wb") as log:
        env = {
            "KUBECONFIG": str(plane.admin_kubeconfig),
            "HOME": str(plane.folder),
            "WEBHOOK_PORT": str(port),
            # KubeRay calls each dashboard by its Service's name, which must not be looked up here.
            "HTTP_PROXY": f"http://127.0.0.1:{plane.dashboard.server_port}",
        }
        process = subprocess.Popen(COMMAND, env=env, cwd=plane.folder, stdout=log, stderr=log)

        def listens():
            assert process.poll() is None, log_path.read_text()[-2000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            for configuration in _in_folder("WebhookConfiguration"):
                until(listens, "the operator's webhooks")
                _register(plane, configuration, port)
            yield
            assert process.poll() is None, log_path.read_text()[-2000:]
        finally:
            process.kill()
            process.wait()


def _in_folder(suffix):
    """Return the objects in the folder of definitions whose kinds end with this."""
    files = sorted(definitions.FOLDER.rglob("*.yaml"))
    things = (thing for path in files for thing in yaml.load_all(path.read_bytes(), yaml.CSafeLoader))
    return [thing for thing in things if isinstance(thing, dict) and thing.get("kind", "").endswith(suffix)]


def _define_kinds(plane):
    for definition in _in_folder("CustomResourceDefinition"):
        plane.post(DEFINITIONS, definition)
        spec = definition["spec"]
        version = next(each["name"] for each in spec["versions"] if each["storage"])
        path = f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"
        until(lambda path=path: plane.get(path), path)
    for runtime in _in_folder("ClusterTrainingRuntime"):
        plane.apply(runtime)
    plane.restart_controllers()


def _register(plane, configuration, port):
    authority = base64.b64encode((plane.folder / "ca.crt").read_bytes()).decode()
    for webhook in configuration["webhooks"]:
        url = f"https://127.0.0.1:{port}{webhook['clientConfig']['service']['path']}"
        webhook["clientConfig"] = {"url": url, "caBundle": authority}
    plane.apply(configuration)


def end(plane, kind, pods, code=0):
    """Have the programs in a job's pods exit with this code, where they would exit."""
    if kind in ("JobSet", "TrainJob", "PyTorchJob"):
        exiting = pods[:1] if code else pods
    elif kind == "TFJob":
        exiting = _labelled(pods, "training.kubeflow.org/replica-type", "worker")
    elif kind == "MPIJob":
        exiting = _labelled(pods, "training.kubeflow.org/job-role", "launcher")
    elif kind == "RayCluster":
        exiting = _labelled(pods, "ray.io/node-type", "head")
    else:
        (head,) = _labelled(pods, "ray.io/node-type", "head")
        service = f"{head['metadata']['labels']['ray.io/cluster']}-head-svc"
        plane.dashboard.results[service] = "FAILED" if code else "SUCCEEDED"
        # The submitter only follows the job's log, and exits with 0 whatever the job's result.
        exiting, code = _labelled(pods, "ray.io/node-type", None), 0
    assert exiting
    for pod in exiting:
        plane.kubelet.write(pod, "the answer is 42")
    for pod in exiting:
        plane.kubelet.finish(pod, code)


def _labelled(pods, key, value):
    return [pod for pod in pods if pod["metadata"]["labels"].get(key) == value]


@contextmanager
def _ray_dashboard():
    """Stand in for every Ray dashboard. A job runs until `results` has its head Service's name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _DashboardHandler) as server:
        server.results = {}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _DashboardHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        service = urlsplit(self.path).hostname.partition(".")[0]
        self._answer({"status": self.server.results.get(service, "RUNNING")})

    def do_POST(self):
        self._answer({"stopped": True})

    def _answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
