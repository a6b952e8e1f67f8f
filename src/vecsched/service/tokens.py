"""Bearer tokens. Only a digest is stored; a token is 256 random bits, so a quick hash is enough."""

import hashlib
import re
import secrets
import time
from typing import Any

from vecsched.model.enums import Choice
from vecsched.model.errors import Conflict, InvalidInput, quote
from vecsched.model.names import parse_name
from vecsched.service.errors import not_found
from vecsched.service.storage.rows import Token, TrackedRows


class Role(Choice):
    ADMIN = "admin"
    SUBMIT = "submit"
    WORKER = "worker"
    READ = "read"


def new_secret() -> str:
    return f"vs_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def settings_of(token: Token) -> dict[str, Any]:
    """Return the fields that say what a token may do. None of them is secret."""
    return {name: getattr(token, name) for name in ("role", "tenant", "cluster", "queues", "own_only")}


class Tokens:
    def __init__(self, rows: dict[str, Token]) -> None:
        self.rows = TrackedRows(rows)
        self._by_digest = {token.digest: token for token in rows.values()}

    def find(self, digest: str) -> Token | None:
        return self._by_digest.get(digest)

    def named(self, name: str) -> Token:
        if (token := self.rows.get(name)) is None:
            raise not_found("token", name)
        return token

    def create(
        self,
        name: str,
        role: str,
        tenant: str | None = None,
        cluster: str | None = None,
        queues: list[str] | None = None,
        own_only: bool = False,
        secret: str | None = None,
    ) -> str:
        """Add a token, and return its secret, which is a new one unless it is given."""
        name, role = parse_name(name, "a token's name"), Role.parse(role, "role")
        if tenant is not None and role not in (Role.SUBMIT, Role.READ):
            raise InvalidInput(f"a token with role {role} cannot be held to a tenant. Use submit or read.")
        if queues is not None and role not in (Role.SUBMIT, Role.READ):
            raise InvalidInput(f"a token with role {role} cannot be held to queues. Use submit or read.")
        if own_only and role != Role.SUBMIT:
            raise InvalidInput(f"a token with role {role} cannot be held to its own actions. Use submit.")
        if cluster is not None and role != Role.WORKER:
            raise InvalidInput(f"a token with role {role} cannot be held to a cluster. Use worker.")
        if self.rows.get(name):
            raise Conflict(f"there is a token {quote(name)} already. Delete it, or choose another name.")
        cluster = None if cluster is None else parse_name(cluster, "cluster")
        if secret is None:
            secret = new_secret()
        elif not re.fullmatch(r"vs_[A-Za-z0-9_-]{43}", secret):
            raise InvalidInput("the secret is not one that vecsched made. Give another shard's token, whole.")
        elif other := self.find(digest_of(secret)):
            raise Conflict(f"token {quote(other.name)} has this secret already. Use that token.")
        self.put(Token(name, digest_of(secret), role.value, tenant, cluster, time.time(), queues, own_only))
        return secret

    def put(self, token: Token) -> None:
        if before := self.rows.get(token.name):
            del self._by_digest[before.digest]
        self._by_digest[token.digest] = token
        self.rows.put(token.name, token)

    def delete(self, name: str) -> Token:
        token = self.named(name)
        if not any(each.role == Role.ADMIN for each in self.rows if each is not token):
            raise Conflict(f"{quote(name)} is the last admin token. Create another first.")
        del self._by_digest[token.digest]
        self.rows.put(name, None)
        return token
