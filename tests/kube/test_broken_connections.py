"""However a connection breaks, the worker gets the one error that it handles. No cluster is needed."""

import asyncio
import gc
import json
import socket
import struct

import httpx
import pytest
import uvloop

from vecsched.worker.kubernetes.api import NODES, PODS, Api, KubeApiError
from vecsched.worker.kubernetes.connection import report_unless_reset
from vecsched.worker.link import CallFailed, Link


async def drain(items):
    return [each async for each in items]


CALLS = {
    "probe": lambda api: api.probe(5),
    "get": lambda api: api.get(PODS, "a"),
    "create": lambda api: api.create(PODS, {"metadata": {"name": "a"}}),
    "list": lambda api: drain(api.listing(NODES)),
    "watch": lambda api: drain(api.changes(NODES, "1")),
    "log": lambda api: api.log("a", "main", None),
}


@pytest.fixture
def listener(tmp_path, monkeypatch):
    """A listening socket that KUBECONFIG names as the API server."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [
                {"name": "a", "cluster": {"server": f"http://127.0.0.1:{listener.getsockname()[1]}"}}
            ],
            "users": [{"name": "a", "user": {"token": "t"}}],
        }
        (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(path))
        yield listener


async def assert_fails(call):
    api = Api("default")
    api.allow_writes(float("inf"))
    try:
        with pytest.raises(KubeApiError):
            await asyncio.wait_for(CALLS[call](api), 20)
    finally:
        await api.close()


@pytest.mark.parametrize("call", CALLS)
def test_a_connection_that_is_reset_as_it_opens(listener, monkeypatch, call):
    async def main():
        loop = asyncio.get_running_loop()
        connect = loop.create_connection

        async def connect_and_reset(*arguments, **options):
            # On a busy machine the loop sees the reset before the caller gets its connection.
            transport, protocol = await connect(*arguments, **options)
            peer, _ = await loop.sock_accept(listener)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            peer.close()
            transport.resume_reading()
            await asyncio.sleep(0.05)
            return transport, protocol

        monkeypatch.setattr(loop, "create_connection", connect_and_reset)
        await assert_fails(call)

    uvloop.run(main())


def answering(listener, answer, call):
    async def respond(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(answer)
        writer.close()

    async def main():
        async with await asyncio.start_server(respond, sock=listener.dup()):
            await assert_fails(call)

    uvloop.run(main())


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(b"HTTP/1.1 200 O", id="cut in the head"),
        pytest.param(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"ty', id="cut in the body"),
        pytest.param(b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nff\r\n{"', id="cut in a chunk"),
        pytest.param(b'HTTP/1.1 502 Bad Gateway\r\n\r\n"no upstream"', id="a proxy's refusal"),
    ],
)
def test_an_answer_that_is_broken(listener, answer, call):
    answering(listener, answer, call)


def test_a_list_that_has_no_version(listener):
    answering(listener, b'HTTP/1.1 200 OK\r\n\r\n{"items": []}', "list")


@pytest.mark.parametrize("urls", [["http://127.0.0.1"], ["http://127.0.0.1/a", "http://127.0.0.1/b"]])
def test_the_link_to_the_service_fails_in_the_same_way(urls):
    def reset(request):
        raise AttributeError("'NoneType' object has no attribute 'getpeername'")

    with pytest.raises(CallFailed):
        asyncio.run(Link(urls, "t", None, httpx.MockTransport(reset)).call("POST", "/x", {}, 5))


def test_of_stray_exceptions_only_a_futures_reset_is_left_out_of_the_log(caplog):
    async def reset():
        raise ConnectionResetError("in a task")

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(report_unless_reset)
        loop.create_future().set_exception(ConnectionResetError("in a future"))
        loop.create_future().set_exception(KeyError("a fault"))
        await asyncio.wait([loop.create_task(reset())])

    uvloop.run(main())
    gc.collect()
    assert sorted(each.exc_info[1].args[0] for each in caplog.records) == ["a fault", "in a task"]
