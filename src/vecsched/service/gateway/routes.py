"""How each of a server's routes is served through a gateway. A test checks that none is left out."""

from typing import Final, NamedTuple

from vecsched.service.gateway import (
    changes,
    fleet,
    lists,
    merging,
    reports,
    routing,
    status,
    submits,
    tokens,
    watch,
    workers,
)
from vecsched.service.gateway.routing import Handler, by_name

MIB: Final = 2**20


class Route(NamedTuple):
    """A body of more than `body_bytes` is refused here. A shard may have a lower limit."""

    handler: Handler
    body_bytes: int = 2 * MIB


# In a path, `*` stands for a name.
ROUTES: Final = {
    # To the shard of the queue, which may be that of an environment, a run or the token.
    "POST /v1/actions": Route(submits.submit),
    "POST /v1/arrays": Route(submits.submit),
    "POST /v1/dry-runs": Route(submits.submit),
    "POST /v1/batches": Route(submits.submit_many, 32 * MIB),
    "POST /v1/runs": Route(submits.create("run")),
    "POST /v1/environments": Route(submits.create("environment")),
    # To the one shard that has the name in the path.
    "GET /v1/actions/*": Route(routing.action),
    "PATCH /v1/actions/*": Route(submits.update),
    "GET /v1/actions/*/log": Route(by_name("action")),
    "POST /v1/actions/*/cancel": Route(by_name("action")),
    "DELETE /v1/runs/*": Route(by_name("run")),
    "GET /v1/environments/*": Route(by_name("environment")),
    "DELETE /v1/environments/*": Route(by_name("environment")),
    "GET /v1/queues/*": Route(by_name("queue")),
    "PATCH /v1/queues/*": Route(fleet.update_queue),
    "DELETE /v1/queues/*": Route(by_name("queue")),
    "GET /v1/clusters/*": Route(by_name("cluster")),
    "GET /v1/clusters/*/nodes": Route(by_name("cluster")),
    "DELETE /v1/clusters/*": Route(by_name("cluster")),
    "GET /v1/tenants/*": Route(by_name("tenant")),
    "DELETE /v1/tenants/*": Route(fleet.delete_tenant),
    "GET /v1/workers/*": Route(by_name("worker")),
    "PATCH /v1/workers/*": Route(by_name("worker")),
    "DELETE /v1/workers/*": Route(by_name("worker")),
    # To the one shard that has the queues, tenants and clusters in the body.
    "POST /v1/fleet": Route(fleet.apply, 16 * MIB),
    "POST /v1/queues": Route(fleet.create_queue),
    "POST /v1/what-ifs": Route(fleet.what_if),
    # To the shard of a worker's cluster or session.
    "PUT /v1/workers/*": Route(workers.join, 32 * MIB),
    "POST /v1/workers/*/heartbeat": Route(workers.in_session),
    "POST /v1/workers/*/reports": Route(workers.in_session, 32 * MIB),
    "POST /v1/workers/*/resizes": Route(workers.in_session, 16 * MIB),
    "POST /v1/workers/*/admissions": Route(workers.in_session, 32 * MIB),
    # To each shard that has some of the actions.
    "POST /v1/holds": Route(changes.change),
    "POST /v1/releases": Route(changes.change),
    "POST /v1/cancellations": Route(changes.change),
    "POST /v1/reruns": Route(changes.change),
    # To all shards, whose answers are merged. A list of one queue's things goes to that queue's shard.
    "GET /v1/actions": Route(lists.actions),
    "GET /v1/audit": Route(lists.audit),
    "GET /v1/clusters": Route(lists.by_name()),
    "GET /v1/environments": Route(lists.by_name()),
    "GET /v1/queues": Route(lists.by_name()),
    "GET /v1/tenants": Route(lists.by_name()),
    "GET /v1/workers": Route(lists.by_name()),
    "GET /v1/runs": Route(lists.by_name(merging.run)),
    "GET /v1/runs/*": Route(routing.combined("run", merging.run)),
    "GET /v1/tokens": Route(lists.by_name(merging.token)),
    "GET /v1/tokens/*": Route(routing.combined("token", merging.token)),
    "GET /v1/me": Route(tokens.me),
    "GET /v1/fleet": Route(fleet.get_fleet),
    "GET /v1/usage": Route(reports.usage),
    "GET /v1/gpu-hours": Route(reports.usage),
    "GET /v1/watch": Route(watch.watch),
    # To all shards, or to none.
    "POST /v1/tokens": Route(tokens.create),
    "DELETE /v1/tokens/*": Route(tokens.revoke),
    # To any shard that is up.
    "GET /": Route(routing.anywhere),
    "GET /console/*": Route(routing.anywhere),
    "GET /v1/openapi.json": Route(status.describe),
    # Only to a shard that the request names.
    "POST /v1/lookups": Route(routing.named, 4 * MIB),
    # Answered by the gateway.
    "GET /v1/shards": Route(status.list_shards),
    "GET /healthz": Route(status.health),
    "GET /metrics": Route(status.metrics),
}
