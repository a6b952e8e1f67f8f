"""Watches survive expiry, disconnects and throttling."""

import asyncio
import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from kube.cluster import is_clean, open_site, start_worker, submit
from service.rig import PATIENCE, reaches
from vecsched.worker.kubernetes.api import NODES, Api
from vecsched.worker.kubernetes.informer import Informer
from vecsched.worker.tasks import cancel


def test_an_expired_watch_lists_again_and_finds_what_went(plane, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(plane.worker_kubeconfig))
    plane.add_node("old")
    names, codes = {}, []

    async def watch():
        api, is_current, has_changed = Api(None), asyncio.Event(), asyncio.Event()

        def changed(node):
            names[node["metadata"]["uid"]] = node["metadata"]["name"]
            has_changed.set()

        def on_state():
            codes.append(informer.error.code) if informer.error else is_current.set()

        informer = Informer(api, NODES, changed, names.pop, on_state)
        await informer.read()
        is_current.clear()
        plane.delete("/api/v1/nodes/old")
        plane.add_node("new")
        # A restarted server remembers no history.
        plane.stop_api()
        plane.start_api()
        task = asyncio.create_task(informer.run())
        await asyncio.wait_for(is_current.wait(), PATIENCE)
        assert list(names.values()) == ["new"]
        has_changed.clear()
        plane.add_node("watched")
        await asyncio.wait_for(has_changed.wait(), PATIENCE)
        await cancel(task)
        await api.close()

    asyncio.run(watch())
    assert (410 in codes, list(names.values())) == (True, ["new", "watched"])


class Flaky(BaseHTTPRequestHandler):
    """Passes requests on. It throttles every third, cuts watches short, and drops some answers to writes."""

    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        number = next(
            server.counts.setdefault((self.command, self.path.partition("?")[0]), itertools.count())
        )
        if number % 3 == 0 and server.is_flaky:
            server.faults.add("throttled")
            return self.answer(429, [b"Too many requests"])
        headers = {
            name: self.headers[name] for name in ("authorization", "content-type") if self.headers[name]
        }
        passed = server.plane.http.stream(self.command, self.path, content=body, headers=headers)
        with suppress(httpx.TransportError, OSError), passed as response:
            if "watch=true" in self.path:
                first = next(response.iter_lines(), "")
                server.faults.add("cut")
                self.answer(response.status_code, [first.encode(), b'\n{"type":'])
            elif self.command != "GET" and number % 3 == 1:
                server.faults.add("unanswered")
            else:
                self.answer(response.status_code, [response.read()])

    do_POST = do_DELETE = do_PATCH = do_GET

    def answer(self, code, pieces):
        self.send_response(code)
        self.end_headers()
        self.wfile.write(b"".join(pieces))

    def log_message(self, *_):
        pass


def test_work_runs_once_through_a_flaky_line(site, plane):
    plane.kubelet.behave = lambda pod: "succeed"
    client = open_site(site, plane, nodes=2, worker=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        server.plane, server.counts, server.faults, server.is_flaky = plane, {}, set(), False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "a", "user": {"token": plane.worker_token}}],
        }
        (path := site.folder / "flaky").write_text(json.dumps(config))
        worker = start_worker(site, plane, kubeconfig=path)
        server.is_flaky = True
        for id in [submit(client, id) for id in "abcd"]:
            assert reaches(client, id, "succeeded")["attempt"] == 1
        worker.kill()
        server.shutdown()
    assert (server.faults, len(plane.kubelet.seen)) == ({"throttled", "cut", "unanswered"}, 4)
    assert is_clean(client, plane)
