"""Requests that find the leader among several servers, and wait out a failover."""

import json
import os
import time
import warnings
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Final

import httpx

from vecsched.client._errors import PartialAnswer, Unavailable, error_of, is_from_gateway, problem_in
from vecsched.client._target import Target, http_options
from vecsched.config import to_plain
from vecsched.model import InvalidInput

_PROBE_SECONDS: Final = 1.5
_ANSWER_SECONDS: Final = 10
_BYTES_A_SECOND: Final = 200_000  # allowed for, on top of that
_NOT_APPLIED: Final = ("not_leader", "loading")


class Connection:
    def __init__(self, target: Target, timeout: float) -> None:
        self._urls, self._timeout = target.urls, timeout
        self._leader: str | None = None
        self._http = httpx.Client(**http_options(*target))  # type: ignore[arg-type]

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        response = self.send(method, path, body, **options)
        try:
            answer = response.json() if response.content else None
        except ValueError:
            raise error_of(response) from None
        if isinstance(answer, dict) and answer.get("partial"):
            warnings.warn(PartialAnswer(answer["missing_shards"]), stacklevel=3)
        return answer

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
        stream: bool = False,
        extra_seconds: float = 0,
    ) -> httpx.Response:
        """Return a successful response. What is not `repeatable` is sent again only if it never applied."""
        content = None if body is None else _encoded(body)
        params = {key: value for key, value in (query or {}).items() if value is not None}
        seconds = (
            _ANSWER_SECONDS + extra_seconds + params.get("wait", 0) + len(content or b"") / _BYTES_A_SECOND
        )
        until, pause = None, 0.02
        while True:
            url, is_in_doubt, is_gateway = self._find_leader(), False, False
            request = self._http.build_request(
                method,
                f"{url}/v1{path}",
                params=params,
                content=content,
                headers={"Content-Type": "application/json", **(headers or {})},
                timeout=httpx.Timeout(seconds, connect=3),
            )
            try:
                response = self._http.send(request, stream=stream)
                if response.is_success:
                    self._leader = url
                    return response
                response.read()
            except httpx.TransportError as error:
                cause = f"{url}: {str(error).rstrip('.') or 'no answer'}."
                if "[SSL" in cause and "EOF" not in cause:
                    hint = "Check the URL, or name the server's authority in VECSCHED_CA."
                    raise Unavailable(f"{cause} {hint}") from None
                is_in_doubt = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if response.status_code not in (502, 503, 504):
                    raise error_of(response)
                code, message = problem_in(response)
                cause, is_in_doubt = f"{url}: {message}", code not in _NOT_APPLIED
                is_gateway = is_from_gateway(response)
            self._leader, until = None, until or time.monotonic() + self._timeout
            if is_in_doubt and not repeatable:
                raise Unavailable(f"{cause} The change may have been made; look before you repeat it.")
            if time.monotonic() + pause >= until:
                if is_gateway:
                    raise Unavailable(message)
                raise Unavailable(f"no leader answered. {cause} Check the server, and VECSCHED_URL.")
            time.sleep(pause)
            pause = min(pause * 2, 0.5)

    def _find_leader(self) -> str:
        """Ask each server in turn, briefly: one that is stalled would keep a real request for long."""
        if self._leader is None and len(self._urls) > 1:
            self._urls = [*self._urls[1:], self._urls[0]]
            for url in self._urls:
                try:
                    if self._http.get(f"{url}/healthz?leader=true", timeout=_PROBE_SECONDS).is_success:
                        return url
                except httpx.TransportError:
                    continue
        return self._leader or self._urls[0]


def _encoded(body: object) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return dict(value) if isinstance(value, Mapping) else to_plain(value)

    try:
        return json.dumps(
            body, default=plain, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        cause = str(error).partition(". ")[0]
        raise InvalidInput(f"the request cannot be written as JSON: {cause}. Give plain values.") from None
