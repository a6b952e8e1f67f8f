"""Routing a worker's calls. A join goes by its cluster, and every later call by its session.

Answers are passed on unchanged: a Kubernetes worker labels its objects with the `shard` in `Joined`, which
identifies the database and is not the name that a gateway has for it.
"""

from msgspec import Struct

from vecsched.model.errors import quote
from vecsched.service.errors import Refused
from vecsched.service.gateway.answers import Answer
from vecsched.service.gateway.directory import locate
from vecsched.service.gateway.request import Request
from vecsched.service.gateway.routing import any_shard, needs_shard


class _Join(Struct):
    cluster: str


class _InSession(Struct):
    session: str


async def join(request: Request) -> Answer:
    if len(request.shards) == 1 or (body := request.fields(_Join)) is None:
        return await request.pass_to(await any_shard(request), patient=True)
    located = await locate(request, "cluster", [body.cluster])
    if (shard := located.home(body.cluster)) is None and len(located.open) > 1:
        raise needs_shard(f"the new cluster {quote(body.cluster)}", located.open)
    return await request.pass_to(shard or located.open[0], patient=True)


async def in_session(request: Request) -> Answer:
    if len(request.shards) == 1 or (body := request.fields(_InSession)) is None:
        return await request.pass_to(await any_shard(request), patient=True)
    located = await locate(request, "session", [body.session], worker=request.name)
    # This ends the worker's work, so it is said only once every shard has answered.
    if (shard := located.home(body.session)) is None:
        raise Refused(
            409, "session_ended", f"this session of worker {quote(request.name)} has ended. Join anew."
        )
    return await request.pass_to(shard, patient=True)
