"""A stand-in for the kubelets of all nodes. It runs nothing: it sets pods' status and serves their logs."""

import json
import socket
import ssl
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx

FINAL = ("Succeeded", "Failed")
RETRY_S = 0.1


class Kubelet:
    """`behave` gives "run", "succeed" or "ignore" for each newly bound pod, and may call the methods here.

    It is called from several threads. What it raises is raised again on exit.
    """

    def __init__(self, plane):
        self.plane, self.behave = plane, lambda pod: "run"
        self._seen, self._unschedulable, self._holds_deletions = {}, {}, False
        self._bound, self._removed, self._ended = set(), set(), set()
        self._states, self._lines = {}, defaultdict(list)
        self._pod_locks = defaultdict(threading.RLock)
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._socket, self._faults = None, []

    def __enter__(self):
        self._server = _LogServer(self)
        self._pool = ThreadPoolExecutor(4)
        self._threads = [
            threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True),
            threading.Thread(target=self._persist, args=[self._watch], daemon=True),
        ]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
            if self._socket:
                with suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        # A request to a paused server would hold its thread.
        self.plane.resume_api()
        self._server.shutdown()
        self._server.server_close()
        for thread in self._threads:
            thread.join()
        self._pool.shutdown(cancel_futures=True)
        if self._faults:
            raise self._faults[0]

    @property
    def seen(self):
        """The latest of every pod there has been, by uid. A copy, so it is safe to loop over."""
        return self._seen.copy()

    @property
    def unschedulable(self):
        """The scheduler's message for every pod that it ever found no node for, by uid."""
        return self._unschedulable.copy()

    @property
    def holds_deletions(self):
        return self._holds_deletions

    @holds_deletions.setter
    def holds_deletions(self, value):
        self._holds_deletions = value
        for pod in self.seen.values():
            self._consider_removal(pod)

    def run(self, pod, is_ready=True):
        self._set(pod, "Running", {"running": {"startedAt": _stamp()}}, is_ready)

    def finish(self, pod, code=0, reason=None):
        started = self._states.get(_uid(pod), {}).get("running", {"startedAt": _stamp()})
        reason = reason or ("Error" if code else "Completed")
        state = {"terminated": {"exitCode": code, "reason": reason, "finishedAt": _stamp(), **started}}
        self._set(pod, "Failed" if code else "Succeeded", state)
        self._end(_uid(pod))

    def waiting(self, pod, reason, message):
        self._set(pod, "Pending", {"waiting": {"reason": reason, "message": message}})

    def write(self, pod, text):
        """Add lines to the log, which a pod's containers share."""
        with self._changed:
            lines = self._lines[_uid(pod)]
            for line in text.removesuffix("\n").split("\n"):
                lines.append((max(time.time_ns(), lines[-1][0] + 1 if lines else 0), line))
            self._changed.notify_all()

    def _set(self, pod, phase, state, is_ready=True):
        """Do nothing to a pod that has ended or gone."""
        uid, is_up = _uid(pod), phase == "Running" and is_ready
        shared = {"imageID": "", "restartCount": 0, "ready": is_up, "started": is_up, "state": state}
        containers = [{"name": c["name"], "image": c["image"], **shared} for c in pod["spec"]["containers"]]
        conditions = [
            {"type": name, "status": str(is_up), "lastTransitionTime": _stamp()}
            for name in ("ContainersReady", "Ready")
        ]
        status = {"phase": phase, "containerStatuses": containers, "conditions": conditions}
        with self._pod_locks[uid]:
            if uid in self._ended or "terminated" in self._states.get(uid, {}):
                return
            status |= {} if uid in self._states else {"startTime": _stamp()}
            # The uid keeps the change from a later pod of the same name.
            response = self.plane.http.patch(
                f"{_path(pod)}/status",
                json={"metadata": {"uid": uid}, "status": status},
                headers={"Content-Type": "application/strategic-merge-patch+json"},
            )
            if response.status_code not in (404, 409) and "metadata.uid" not in response.text[:500]:
                _check(response)
            self._states[uid] = state

    def _end(self, uid):
        with self._changed:
            self._ended.add(uid)
            self._changed.notify_all()

    def _persist(self, step, *arguments):
        """Repeat a step for as long as the API server is away."""
        while not self._closing.is_set():
            try:
                return step(*arguments)
            except (httpx.TransportError, httpx.HTTPStatusError):
                self._closing.wait(RETRY_S)
            except Exception as fault:
                return self._faults.append(fault)

    def _watch(self):
        while not self._closing.is_set():
            listing = _check(self.plane.http.get("/api/v1/pods")).json()
            for uid in self._seen.keys() - map(_uid, listing["items"]):
                self._removed.add(uid)
                self._end(uid)
            for pod in listing["items"]:
                self._observe(pod)
            params = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
            with self.plane.http.stream("GET", "/api/v1/pods", params=params, timeout=None) as response:
                response.raise_for_status()
                with self._changed:
                    if self._closing.is_set():
                        return
                    self._socket = response.extensions["network_stream"].get_extra_info("socket")
                for event in map(json.loads, _lines(response)):
                    if event["type"] != "ERROR":
                        self._observe(event["object"], is_gone=event["type"] == "DELETED")

    def _observe(self, pod, is_gone=False):
        uid, status = _uid(pod), pod["status"]
        for condition in status.get("conditions", ()):
            if (condition["type"], condition.get("reason")) == ("PodScheduled", "Unschedulable"):
                self._unschedulable[uid] = condition.get("message", "")
        if is_gone:
            self._removed.add(uid)
        if is_gone or status["phase"] in FINAL:
            self._end(uid)
        self._seen[uid] = pod
        if pod["metadata"].get("deletionTimestamp"):
            self._consider_removal(pod)
        elif pod["spec"].get("nodeName") and status["phase"] == "Pending" and uid not in self._bound:
            self._bound.add(uid)
            self._pool.submit(self._persist, self._admit, pod)

    def _admit(self, pod):
        with self._pod_locks[_uid(pod)]:
            # A test that saw the pod first may have set its state already.
            is_untouched = _uid(pod) not in self._states
            behaviour = self.behave(pod)
            assert behaviour in ("run", "succeed", "ignore"), f"behave returned {behaviour!r}"
            if is_untouched and behaviour != "ignore":
                self._persist(self.run, pod)
                if behaviour == "succeed":
                    self._persist(self.finish, pod)

    def _consider_removal(self, pod):
        is_due = pod["metadata"].get("deletionTimestamp") and pod["spec"].get("nodeName")
        if is_due and not self._holds_deletions and _uid(pod) not in self._removed:
            self._pool.submit(self._persist, self._remove, pod)

    def _remove(self, pod):
        uid = _uid(pod)
        with self._pod_locks[uid]:
            if uid in self._removed or not self.plane.get(f"/api/v1/nodes/{pod['spec']['nodeName']}"):
                return
            self.finish(pod, 143)
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
            response = self.plane.http.request("DELETE", _path(pod), json=options)
            if response.status_code not in (404, 409):
                _check(response)
            self._removed.add(uid)

    def _log(self, uid, query):
        """Yield a log in pieces, as the kubelet's query asks."""
        since_ns = 0
        if "sinceSeconds" in query:
            since_ns = time.time_ns() - int(query["sinceSeconds"]) * 10**9
        if "sinceTime" in query:
            since_ns = int(datetime.fromisoformat(query["sinceTime"]).timestamp()) * 10**9
        with self._changed:
            lines = self._lines[uid]
            sent = max(0, len(lines) - int(query.get("tailLines", len(lines))))
        while True:
            with self._changed:
                is_last = query.get("follow") != "true" or uid in self._ended or self._closing.is_set()
                fresh, sent = lines[sent:], len(lines)
                if not (fresh or is_last):
                    self._changed.wait()
            yield "".join(
                f"{_stamp(at_ns)} {line}\n" if query.get("timestamps") == "true" else f"{line}\n"
                for at_ns, line in fresh
                if at_ns >= since_ns
            )
            if is_last:
                return


class _LogServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, kubelet):
        super().__init__(("127.0.0.1", kubelet.plane.kubelet_port), _LogHandler)
        self.kubelet, context = kubelet, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        kubelet.plane.certificate.configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)


class _LogHandler(BaseHTTPRequestHandler):
    # HTTP/1.0 closes after each answer, so the API server keeps no connection to an earlier stand-in.
    protocol_version = "HTTP/1.0"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, httpx.HTTPError):
            super().handle()

    def do_GET(self):
        kubelet, url = self.server.kubelet, urlsplit(self.path)
        route, *names = url.path.strip("/").split("/")
        if route != "containerLogs" or len(names) != 3:
            return self._answer(404, ["404 page not found"])
        namespace, name, container = names
        if not (pod := kubelet.plane.get(f"/api/v1/namespaces/{namespace}/pods/{name}")):
            return self._answer(404, [f'pod "{name}" does not exist'])
        if pod["status"]["phase"] == "Pending":
            return self._answer(400, [f'container "{container}" in pod "{name}" is waiting to start'])
        self._answer(200, kubelet._log(_uid(pod), dict(parse_qsl(url.query))))

    def _answer(self, code, pieces):
        self.send_response(code)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        for piece in filter(None, pieces):
            self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


def _check(response):
    """Tell a request that is wrong from one that a starting server cannot take yet."""
    assert response.status_code not in (400, 422), response.text
    return response.raise_for_status()


def _lines(response):
    """httpx's own `iter_lines` also splits at U+0085, which JSON leaves as it is."""
    rest = b""
    for data in response.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from lines


def _uid(pod):
    return pod["metadata"]["uid"]


def _path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def _stamp(at_ns=None):
    """Return now to the second, as in a status, or `at_ns` to the nanosecond, as in a log."""
    if at_ns is None:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{at_ns % 10**9:09}Z", time.gmtime(at_ns // 10**9))
