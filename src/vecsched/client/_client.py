"""`Client`: a method for each thing that the API does."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime, timedelta
from typing import Any, Final, NamedTuple, Self, TypeAlias

import httpx

from vecsched.client._connection import Connection
from vecsched.client._target import find_target, segment
from vecsched.config import Fleet
from vecsched.model import Demand, InvalidInput, Queue
from vecsched.model.errors import nearest, quote
from vecsched.model.names import parse_names
from vecsched.model.not_before import seconds_since_1970
from vecsched.model.quantities import parse_duration

Fields: TypeAlias = dict[str, Any]

KINDS: Final = (
    "actions",
    "queues",
    "clusters",
    "tenants",
    "workers",
    "tokens",
    "runs",
    "environments",
    "audit",
)
_HELD_SECONDS: Final = 5
_PAGE: Final = 500
_ARRAY_SECONDS: Final = 120


class Output(NamedTuple):
    """A piece of what an action wrote. `skipped` bytes before it are no longer kept."""

    attempt: int
    pod: int
    text: str
    skipped: int = 0


class Client:
    """Talks to the leader among the servers at `url`, and tries for `timeout` seconds while there is none.

    What is left out comes from VECSCHED_URL, VECSCHED_TOKEN and VECSCHED_CA, or from a server that this user
    runs on this machine. Answers are the API's JSON, as dicts.

    Through a gateway, `shard` or VECSCHED_SHARD keeps every request to one shard; `shard=""` names none. An
    answer that lacks a shard which is down comes with the warning `PartialAnswer`.
    """

    def __init__(
        self,
        url: str | Iterable[str] | None = None,
        token: str | None = None,
        *,
        ca: str | os.PathLike[str] | None = None,
        timeout: float = 15,
        shard: str | None = None,
    ) -> None:
        target = find_target(url, token, ca, shard)
        self._urls = target.urls
        self._connection = Connection(target, parse_duration(timeout, "timeout"))
        self._call = self._connection.call

    def __repr__(self) -> str:
        return f"<Client {', '.join(self._urls)}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections to the server. Leaving a `with` block does this too."""
        self._connection.close()

    def submit(
        self, id: str | None = None, demand: Demand | Mapping[str, Any] | None = None, **fields: Any
    ) -> str:
        """Submit an action, and return its id. The keywords are the fields of `POST /v1/actions`."""
        return str(self._call("POST", "/actions", _with_id({"id": id, "demand": demand, **fields}))["id"])

    def submit_many(self, actions: Iterable[Mapping[str, Any]]) -> list[str]:
        """Submit actions, each a mapping of `submit`'s arguments, all or none. Return their ids."""
        return list(self._call("POST", "/batches", {"actions": list(map(_with_id, actions))})["ids"])

    def submit_array(
        self,
        array: str,
        id: str | None = None,
        demand: Demand | Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Fields:
        """Submit a command for each index in `array`, such as "0-99%10". The other arguments are `submit`'s.

        Return the array's `id`, its `run`, the `count` of its actions and how many were `created`.
        """
        body = _with_id(
            {"array": array, "id": fields.get("run") if id is None else id, "demand": demand, **fields}
        )
        return dict(self._call("POST", "/arrays", body, extra_seconds=_ARRAY_SECONDS))

    def dry_run(self, demand: Demand | Mapping[str, Any] | None = None, **fields: Any) -> Fields:
        """Return the `demand`, `total` and `wait` that an action submitted now would have."""
        return dict(self._call("POST", "/dry-runs", _plain({"demand": demand, **fields})))

    def status(self, id: str) -> Fields:
        """Return an action as it is now, with its `state`, `wait`, `exit_code` and `attempts`."""
        return self.get("actions", id)

    def wait(self, id: str, timeout: float | None = None) -> Fields:
        """Return an action's status once it has ended. Raises `TimeoutError` after `timeout` seconds."""
        until = time.monotonic() + (float("inf") if timeout is None else parse_duration(timeout, "timeout"))
        while True:
            held = round(min(max(until - time.monotonic(), 0), _HELD_SECONDS), 3)
            status: Fields = self._call("GET", _path("actions", id), query={"wait": held})
            if status["ended_at"] is not None:
                return status
            if time.monotonic() >= until:
                raise TimeoutError(f"action {quote(id)} is still {status['state']}")

    def cancel(self, id: str) -> bool:
        """Cancel an action. Return False if it had ended, or was cancelled already."""
        return bool(self._call("POST", f"{_path('actions', id)}/cancel")["cancelled"])

    def update(self, id: str, **fields: Any) -> bool:
        """Change an action's `priority`, `queue`, `cpu`, `memory` or `gpu`. Return whether it changed."""
        return bool(self._call("PATCH", _path("actions", id), fields)["changed"])

    def hold(self, id: str) -> bool:
        """Keep an action from starting until `release`. Return False if it was held already, or had ended."""
        return bool(self.hold_many([id])[0]["changed"])

    def release(self, id: str) -> bool:
        """Undo a hold. Return False if the action was not held."""
        return bool(self.release_many([id])[0]["changed"])

    def hold_many(
        self, ids: Iterable[str] | None = None, *, dry_run: bool = False, **selectors: str | None
    ) -> list[Fields]:
        """Hold the actions with these ids, or those that match `run`, `queue`, `owner` and `state`.

        Return the `id`, `changed`, `state` and `held` of each that was named, or that the selectors changed.
        """
        return self._change_many("/holds", ids, dry_run, selectors)

    def release_many(
        self, ids: Iterable[str] | None = None, *, dry_run: bool = False, **selectors: str | None
    ) -> list[Fields]:
        """Release actions. The arguments and the result are those of `hold_many`."""
        return self._change_many("/releases", ids, dry_run, selectors)

    def cancel_many(
        self, ids: Iterable[str] | None = None, *, dry_run: bool = False, **selectors: str | None
    ) -> list[Fields]:
        """Cancel actions. The arguments and the result are those of `hold_many`."""
        return self._change_many("/cancellations", ids, dry_run, selectors)

    def rerun_many(
        self, ids: Iterable[str] | None = None, *, dry_run: bool = False, **selectors: str | None
    ) -> list[Fields]:
        """Submit copies of ended actions, selected as for `hold_many`. An item's `rerun` is its copy's id."""
        return self._change_many("/reruns", ids, dry_run, selectors)

    def _change_many(
        self, path: str, ids: Iterable[str] | None, dry_run: bool, selectors: Mapping[str, str | None]
    ) -> list[Fields]:
        body = _plain({"ids": None if ids is None else parse_names(ids, "ids"), **selectors})
        items: list[Fields] = []
        while True:
            page = self._call("POST", path, {**body, "dry_run": dry_run})
            items += page["items"]
            if page["next"] is None:
                return items
            body["after"] = page["next"]

    def logs(self, id: str, *, attempt: int | None = None, follow: bool = False) -> Iterator[Output]:
        """Yield the output of an attempt, by default the latest. `follow` goes on until the action ends."""
        query = {"attempt": attempt, "offset": 0, "wait": _HELD_SECONDS if follow else 0}
        while True:
            page = self._call("GET", f"{_path('actions', id)}/log", query=query)
            for index, chunk in enumerate(page["chunks"]):
                yield Output(page["attempt"], chunk["pod"], chunk["text"], 0 if index else page["skipped"])
            query |= {"attempt": page["attempt"], "offset": page["next"]}
            if (page["ended"] and page["last"]) or (not follow and (page["ended"] or not page["chunks"])):
                return
            if page["ended"]:
                query |= {"attempt": page["attempt"] + 1, "offset": 0}

    def get(self, kind: str, name: str) -> Fields:
        """Return one of the `actions`, `runs`, `environments`, `queues`, `clusters`, `workers` and so on."""
        return dict(self._call("GET", _path(kind, name)))

    def items(self, kind: str, **filters: Any) -> Iterator[Fields]:
        """Yield all of a kind, a page at a time.

        Actions take `queue`, `tenant`, `state`, `run`, `cluster`, `worker`, `owner`, `search`, `ended_since`
        (such as "1h") and `order`. The kind `audit` takes `actor`, `about` (a kind), `name`, `since` and
        `until`.
        """
        query = {"limit": _PAGE, **filters}
        while True:
            page = self._call("GET", _path(kind), query=query)
            yield from page["items"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def delete(self, kind: str, name: str, *, lost: bool = False) -> None:
        """Delete something that is no longer in use, as in `delete("queues", "batch")`.

        For a Kubernetes worker, `lost` declares that its pods are gone.
        """
        self._call("DELETE", _path(kind, name), query={"lost": lost or None}, repeatable=False)

    def watch(self) -> Iterator[Fields]:
        """Yield changes for ever. The first has the kind `reset`, as does one after any were missed."""
        headers: dict[str, str] = {}
        while True:
            response = self._connection.send("GET", "/watch", headers=headers, stream=True)
            with closing(response), suppress(httpx.TransportError):
                for line in response.iter_lines():
                    if line.startswith("data: "):
                        yield json.loads(line.removeprefix("data: "))
                    elif line.startswith("id: "):
                        headers = {"Last-Event-ID": line.removeprefix("id: ")}
            time.sleep(0.1)

    def usage(
        self,
        by: str | Iterable[str] = "queue",
        *,
        month: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> Fields:
        """Return `items` and a `total` of use and cost, by any of `tenant`, `queue`, `owner` and `model`."""
        query = {"by": ",".join(parse_names(by, "by")), "month": month, "since": since, "until": until}
        return dict(self._call("GET", "/usage", query=query))

    def me(self) -> Fields:
        """Return the caller's own token, without its secret. A gateway adds the `shards` that know it."""
        return dict(self._call("GET", "/me"))

    def fleet(self) -> Fields:
        """Return the clusters, queues and tenants, as a fleet file would hold them."""
        return dict(self._call("GET", "/fleet"))

    def apply(self, fleet: Fleet | Mapping[str, Sequence[Any]]) -> list[str]:
        """Add or replace all that a fleet lists, or none of it. Return warnings about the fleet's quotas."""
        return list(self.apply_with_changes(fleet)["warnings"])

    def apply_with_changes(
        self, fleet: Fleet | Mapping[str, Sequence[Any]], *, dry_run: bool = False
    ) -> Fields:
        """Apply a fleet, and return its `changes` and `warnings`. With `dry_run` nothing is changed."""
        if not isinstance(fleet, Fleet | Mapping):
            raise InvalidInput(f"apply takes a fleet, not {quote(fleet)}. Read a file with load_fleet.")
        query, headers = {"dry_run": dry_run or None}, {"Prefer": "return=representation"}
        answer = self._call("POST", "/fleet", fleet, query=query, headers=headers)
        # An earlier server answers with less.
        return {"changes": [], "warnings": [], **(answer or {})}

    def create_queue(self, queue: Queue | Mapping[str, Any]) -> Fields:
        """Create a queue from a `Queue` or a mapping of its fields, and return it with any `warnings`."""
        if not isinstance(queue, Queue | Mapping):
            raise InvalidInput(
                f"create_queue takes a Queue or its fields, not {quote(queue)}. Give Queue(name)."
            )
        return dict(self._call("POST", "/queues", queue, repeatable=False))

    def update_queue(self, name: str, /, **fields: Any) -> Fields:
        """Change a queue's fields. `draining` drains or resumes it; an old `version` raises `Conflict`."""
        return dict(self._call("PATCH", _path("queues", name), fields, repeatable="version" not in fields))

    def update_worker(self, name: str, /, *, draining: bool) -> Fields:
        """Drain a worker, so that it finishes its work and gets no more, or resume it. Return the worker."""
        return dict(self._call("PATCH", _path("workers", name), {"draining": draining}))

    def create_run(self, name: str, *, queue: str | None = None) -> Fields:
        """Open a run, whose queue is the default for its actions. `delete` closes it."""
        return dict(self._call("POST", "/runs", _plain({"name": name, "queue": queue})))

    def create_environment(
        self, name: str, demand: Demand | Mapping[str, Any] | None = None, **fields: Any
    ) -> Fields:
        """Create a warm environment. The keywords are the fields of `POST /v1/environments`."""
        body = _plain({"name": name, "demand": demand, **fields})
        return dict(self._call("POST", "/environments", body, repeatable=False))

    def create_token(
        self,
        name: str,
        role: str,
        *,
        tenant: str | None = None,
        cluster: str | None = None,
        queues: str | Iterable[str] | None = None,
        own_only: bool = False,
        secret: str | None = None,
    ) -> str:
        """Create a token, and return its secret, which cannot be had again.

        To make another shard's token good here too, give its `secret`.
        """
        body = _plain(
            {"name": name, "role": role, "tenant": tenant, "cluster": cluster, "own_only": own_only or None}
        )
        if secret is not None:
            body["secret"] = secret
        if queues is not None:
            body["queues"] = parse_names(queues, "queues")
        return str(self._call("POST", "/tokens", body, repeatable=False)["token"])


def _with_id(fields: Mapping[str, Any]) -> Fields:
    """Give an action its id here, so that sending it twice is harmless."""
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"an action must be a mapping of submit's arguments, not {quote(fields)}.")
    plain = _plain(fields)
    return plain if "id" in plain else {"id": secrets.token_hex(6), **plain}


def _plain(fields: Mapping[str, Any]) -> Fields:
    """Leave out what is None, and write `after` and `not_before` as the API takes them."""
    plain = {key: value for key, value in fields.items() if value is not None}
    if "after" in plain:
        plain["after"] = parse_names(plain["after"], "after")
    if isinstance(when := plain.get("not_before"), datetime):
        plain["not_before"] = seconds_since_1970(when, "not_before")
    elif isinstance(when, timedelta):
        # As a number it would be a time in 1970.
        plain["not_before"] = f"{max(when.total_seconds(), 0):f}s"
    return plain


def _path(kind: str, *name: str) -> str:
    if kind not in KINDS:
        raise InvalidInput(f"kind {quote(kind)} is not one of: {', '.join(KINDS)}.{nearest(kind, KINDS)}")
    return "".join((f"/{kind}", *(f"/{segment(each, 'the name')}" for each in name)))
