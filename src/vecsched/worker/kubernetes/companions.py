"""The ConfigMaps and Services that come in a workload's file: created before it, and removed after it.

One that the worker created has a label for each attempt that uses it, and is deleted with the last of those.
All of that state is in the cluster, so a worker that is killed at any step leaves the next what it needs.
Nothing without the worker's label is ever changed, and every write names the version that was read.
"""

import asyncio
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Container
from typing import Final

from vecsched._log import log
from vecsched.model import InvalidInput
from vecsched.worker.kubernetes import pod_status, renaming
from vecsched.worker.kubernetes.api import SERVICES, Api, KubeApiError, Object, Resource

_RESOURCES: Final = {"ConfigMap": Resource("v1", "ConfigMap", "configmaps"), "Service": SERVICES}
_CREATOR: Final = "vecsched/created-by"
_DIGEST: Final = "vecsched/digest"
_USER_PREFIX: Final = "used-by.vecsched/"
_CONTENT: Final = ("data", "binaryData", "immutable", "spec")
_LONGEST_NAME: Final = 253
_RETRY_SECONDS: Final = 1


class NameInUse(Exception):
    """Another attempt has brought something else under the same name, which will go when that ends."""


class Companions:
    def __init__(self, api: Api) -> None:
        self._api = api
        # By namespace. Without them, attempts that share a name would fail each other's preconditions.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def create(self, owner: str, manifest: Object, companions: list[Object]) -> None:
        """Create or share a workload's companions. This may change their names, in `manifest` too.

        Raise `InvalidInput` for one that will never be accepted.
        """
        for each in companions:
            what = f"{each['kind']} {each['metadata']['name']}"
            if (each.get("spec") or {}).get("externalIPs"):
                raise InvalidInput(
                    f"{what} has externalIPs, with which it could take over the traffic to any address. "
                    "Remove them, or apply it with kubectl and leave it out of the file."
                )
            try:
                async with self._locks[manifest["metadata"]["namespace"]]:
                    await self._provide(owner, manifest, each)
            except KubeApiError as error:
                if error.code in (400, 413, 422) or (error.code == 403 and pod_status.is_final(str(error))):
                    raise InvalidInput(f"{what} cannot be created: {error}") from None
                if error.code != 403 or "cannot get resource" not in str(error):
                    raise
                # The role is that of an earlier release, under which users applied these themselves.
                log("companion_not_created", logging.WARNING, object=what, error=str(error))

    async def _provide(self, owner: str, manifest: Object, wanted: Object) -> None:
        kind, name, given = _RESOURCES[wanted["kind"]], wanted["metadata"]["name"], wanted["metadata"]
        namespace, user = manifest["metadata"]["namespace"], _USER_PREFIX + manifest["metadata"]["name"]
        content = json.dumps([wanted.get(key) for key in _CONTENT], sort_keys=True)
        digest = hashlib.blake2b(content.encode(), digest_size=8).hexdigest()
        if (found := await self._api.get(kind, name, namespace=namespace)) is None:
            labels = {key: value for key, value in (given.get("labels") or {}).items() if not _is_ours(key)}
            labels |= {_CREATOR: owner, _DIGEST: digest, user: ""}
            metadata = {"name": name, "labels": labels, "annotations": given.get("annotations")}
            body = {key: value for key, value in wanted.items() if key != "status"}
            await self._api.create(kind, {**body, "metadata": metadata}, namespace=namespace)
            return
        labels, is_going = _labels(found), "deletionTimestamp" in found["metadata"]
        if labels.get(_CREATOR) == owner and labels.get(_DIGEST) == digest and not is_going:
            if user in labels or await self._set_users(wanted["kind"], found, {user: ""}):
                return
            raise KubeApiError(f"{wanted['kind']} {name} was deleted meanwhile", 409)
        is_users_own = _CREATOR not in labels and not is_going
        if is_users_own and all((found.get(key) or {}) == (wanted.get(key) or {}) for key in _CONTENT[:2]):
            return
        references = renaming.config_map_references(manifest, name) if wanted["kind"] == "ConfigMap" else []
        if references:
            # The pods get the file's values from a copy. Attempts with the same values share that too.
            suffix = f"-{hashlib.blake2b(f'{owner} {digest}'.encode(), digest_size=5).hexdigest()}"
            if not name.endswith(suffix):
                given["name"] = name[: _LONGEST_NAME - len(suffix)].rstrip("-.") + suffix
                for each in references:
                    each["name"] = given["name"]
                await self._provide(owner, manifest, wanted)
                return
        if not is_users_own:
            raise NameInUse(
                f"{wanted['kind']} {name} is in use by other work, with other contents. "
                "Wait for that to end, or give this one another name."
            )

    async def remove(self, owner: str, namespace: str, attempt: str) -> None:
        """Take an attempt off its companions, and delete those that no other attempt uses."""
        user = _USER_PREFIX + attempt
        await self._leave({_CREATOR: owner, user: ""}, namespace, lambda each: each == user)

    async def remove_stale(self, owner: str, namespace: str, live: Container[str]) -> None:
        """Do the same for every attempt whose name is not in `live`, which may change meanwhile."""
        await self._leave({_CREATOR: owner}, namespace, lambda each: each[len(_USER_PREFIX) :] not in live)

    async def _leave(self, labels: dict[str, str], namespace: str, has_ended: Callable[[str], bool]) -> None:
        for kind in _RESOURCES:
            while True:
                try:
                    async with self._locks[namespace]:
                        for each in await self._api.items(_RESOURCES[kind], labels, namespace=namespace):
                            await self._drop_users(kind, each, has_ended)
                    break
                except KubeApiError as error:
                    if error.code in (400, 403, 422):
                        log("companions_not_removed", logging.WARNING, namespace=namespace, error=str(error))
                        break
                await asyncio.sleep(_RETRY_SECONDS)

    async def _drop_users(self, kind: str, found: Object, has_ended: Callable[[str], bool]) -> None:
        metadata = found["metadata"]
        users = [key for key in _labels(found) if key.startswith(_USER_PREFIX)]
        if len(ended := list(filter(has_ended, users))) == len(users):
            await self._api.delete(
                _RESOURCES[kind],
                metadata["name"],
                namespace=metadata["namespace"],
                uid=metadata["uid"],
                version=metadata["resourceVersion"],
            )
        elif ended:
            await self._set_users(kind, found, dict.fromkeys(ended))

    async def _set_users(self, kind: str, found: Object, labels: Object) -> bool:
        """Add or remove labels. Return False if the object has gone."""
        name, namespace, version = (
            found["metadata"][key] for key in ("name", "namespace", "resourceVersion")
        )
        changes = {"metadata": {"labels": labels}}
        return bool(
            await self._api.patch(_RESOURCES[kind], name, changes, namespace=namespace, version=version)
        )


def _labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def _is_ours(label: str) -> bool:
    return label.startswith(("vecsched/", _USER_PREFIX))
