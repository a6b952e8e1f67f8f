"""The process: a socket, the gateway on it, and a task for each shard that follows its leader."""

import asyncio
import gc
import resource
import signal
import socket
import ssl
from contextlib import suppress
from typing import Final

import aiohttp
import uvloop

from vecsched._log import log
from vecsched.client._target import tls_context
from vecsched.service.gateway.app import Gateway
from vecsched.service.gateway.options import GatewayOptions
from vecsched.service.gateway.shard import Shard
from vecsched.service.listener import check_tls, http_server, listen, local_url

# This is less than a server's, so that no request is sent on a connection which the server is closing.
_KEEP_ALIVE_SECONDS: Final = 30
# For requests in flight at a stop. Those that are held for longer get a 503, and go to another gateway.
_DRAIN_SECONDS: Final = 1


def serve(options: GatewayOptions) -> None:
    """Serve until SIGINT or SIGTERM."""
    check_tls(options)
    tls = tls_context([url for urls in options.shards.values() for url in urls], options.ca)
    # Each worker takes up to four descriptors, and the usual limit is 1,024.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    gc.set_threshold(50_000)
    with listen(options) as listener:
        uvloop.run(_run(options, listener, tls))


async def _run(options: GatewayOptions, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with aiohttp.ClientSession(
        # A server's name may come to have another address at any time, as a pod's does.
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=tls or True, ttl_dns_cache=1
        ),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
    ) as http:
        shards = [Shard(name, urls, http) for name, urls in options.shards.items()]
        following = [asyncio.create_task(shard.follow()) for shard in shards]
        await asyncio.gather(*(shard.recheck() for shard in shards))
        server = http_server(Gateway(shards), options)
        serving, stopping = asyncio.create_task(server.serve([listener])), asyncio.create_task(stop.wait())
        log("serving", url=local_url(listener, options), shards=list(options.shards))
        done, _ = await asyncio.wait([serving, stopping, *following], return_when=asyncio.FIRST_COMPLETED)
        server.should_exit = True
        await asyncio.wait([serving], timeout=_DRAIN_SECONDS)
        for task in (stopping, *following):
            task.cancel()
        await asyncio.gather(stopping, *following, return_exceptions=True)
        await serving
    for task in done:
        task.result()
    log("stopped")
