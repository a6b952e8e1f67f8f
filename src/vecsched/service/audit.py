"""The audit log: who changed what, when, and from what to what.

An entry is written in the commit that makes its change. Callers give only fields that hold no secret: never
a token or its digest, nor an action's command, environment variables, workload or data.
"""

import time
from collections.abc import Mapping
from typing import Any

from vecsched.service.storage.rows import AuditEntry, Token, to_json


def difference(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the `from` and `to` of each field that differs. A missing field counts as None."""
    return {
        key: {"from": before.get(key), "to": after.get(key)}
        for key in {**before, **after}
        if before.get(key) != after.get(key)
    }


class AuditLog:
    def __init__(self, last_seq: int) -> None:
        self._seq = last_seq
        self._entries: list[AuditEntry] = []

    def add(self, token: Token, verb: str, kind: str, name: str, fields: Mapping[str, Any]) -> None:
        """Note a change. `fields` is as `difference` returns it."""
        self._seq += 1
        self._entries.append(
            AuditEntry(self._seq, time.time(), token.name, verb, kind, name, to_json(fields))
        )

    def created(self, token: Token, kind: str, name: str, fields: Mapping[str, Any]) -> None:
        self.add(token, "create", kind, name, difference({}, fields))

    def deleted(self, token: Token, kind: str, name: str, fields: Mapping[str, Any]) -> None:
        self.add(token, "delete", kind, name, difference(fields, {}))

    def updated(
        self, token: Token, kind: str, name: str, before: Mapping[str, Any], after: Mapping[str, Any]
    ) -> None:
        """Note an update, unless it changed nothing."""
        if fields := difference(before, after):
            self.add(token, "update", kind, name, fields)

    def take_changes(self) -> list[AuditEntry]:
        entries, self._entries = self._entries, []
        return entries
