"""The process: a socket, the API on it, the leadership loop and, if asked for, a worker or a demo."""

import asyncio
import contextlib
import gc
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeAlias

import httpx
import uvloop

from vecsched._local import LocalServer, announced
from vecsched._log import log
from vecsched.service import timing
from vecsched.service.api.app import application
from vecsched.service.leader.election import LeaderElector
from vecsched.service.listener import check_tls, http_server, listen, local_url
from vecsched.service.options import ServerOptions
from vecsched.service.storage.database import Database
from vecsched.worker.agent import Agent
from vecsched.worker.executor import Options
from vecsched.worker.link import Link

# It runs beside the server until the event is set. It is given the server's URL, and makes links to it.
Sidecar: TypeAlias = Callable[[str, Callable[[], Link], asyncio.Event], Coroutine[None, None, None]]


def serve(options: ServerOptions, sidecar: Sidecar | None = None) -> None:
    """Serve until SIGINT or SIGTERM."""
    check_tls(options)
    options.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The store's thread gives up the GIL at every row, and must not wait long to have it back.
    sys.setswitchinterval(0.0005)
    # A batch is a great many short-lived objects, which the collector would walk again and again.
    gc.set_threshold(200_000)
    with contextlib.closing(Database(options.db, options.state)) as database, listen(options) as listener:
        database.migrate()
        url = local_url(listener, options)
        log("serving", url=url, database=database.name)
        authority = str(options.tls_cert) if options.tls_cert else None
        sidecar = sidecar or (_local_worker if options.local_worker else _no_sidecar)
        # Commands must not find a demo, and take it for the user's server.
        local = LocalServer(url, str(options.state), authority)
        with contextlib.nullcontext() if options.is_demo else announced(local):
            uvloop.run(_run(LeaderElector(database, options), listener, partial(sidecar, url)))


async def _local_worker(url: str, link: Callable[[], Link], stop: asyncio.Event) -> None:
    await Agent(link(), "local", "process", Options(address="127.0.0.1"), is_local=True).run(stop)


async def _no_sidecar(url: str, link: Callable[[], Link], stop: asyncio.Event) -> None:
    await stop.wait()


async def _run(elector: LeaderElector, listener: socket.socket, sidecar: Callable[..., Any]) -> None:
    options, stop = elector.options, asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    app: Any = application(elector)
    server = http_server(app, options, options.heartbeat * timing.REQUEST)
    leading, serving = asyncio.create_task(elector.run()), asyncio.create_task(server.serve([listener]))
    link = partial(Link, ["http://127.0.0.1"], elector.own_secret, None, httpx.ASGITransport(app))
    working = asyncio.create_task(sidecar(link, stop))
    done, _ = await asyncio.wait([leading, serving, working], return_when=asyncio.FIRST_COMPLETED)
    working.cancel()
    leading.cancel()
    await asyncio.gather(working, leading, return_exceptions=True)
    server.should_exit = True
    await serving
    for task in done:
        task.result()
    log("stopped")
