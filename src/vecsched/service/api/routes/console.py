"""The console's files. They are open, and hold no data: the page asks the API for that, with a token.

The page names its files under a folder that is a digest of them all, so a browser may keep those for good,
and asks only for the page itself at each visit.
"""

import functools
import hashlib
from importlib.resources import files
from typing import Final

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

from vecsched.service.api.access import Rules

_TYPES: Final = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_KEPT_HEADERS: Final = _HEADERS | {"Cache-Control": "max-age=31536000, immutable"}


@functools.cache
def _contents() -> dict[str, bytes]:
    folder = files("vecsched.service") / "console"
    return {
        each.name: each.read_bytes() for each in folder.iterdir() if each.name.rpartition(".")[2] in _TYPES
    }


@functools.cache
def _version() -> str:
    return hashlib.sha256(repr(sorted(_contents().items())).encode()).hexdigest()[:16]


def _file(name: str, headers: dict[str, str] = _HEADERS) -> Response[bytes]:
    if name not in _contents():
        raise NotFoundException
    return Response(_contents()[name], media_type=_TYPES[name.rpartition(".")[2]], headers=headers)


@get("/", rules=Rules(None), include_in_schema=False)
async def page() -> Response[bytes]:
    content = _contents()["index.html"].replace(b'"console/', f'"console/{_version()}/'.encode())
    return Response(content, media_type=_TYPES["html"], headers=_HEADERS)


@get("/console/{name:str}", rules=Rules(None), include_in_schema=False)
async def part(name: FromPath[str]) -> Response[bytes]:
    return _file(name)


@get("/console/{version:str}/{name:str}", rules=Rules(None), include_in_schema=False)
async def versioned_part(version: FromPath[str], name: FromPath[str]) -> Response[bytes]:
    """During an upgrade, the page may be another release's. Then this file must not be kept as that one's."""
    return _file(name, _KEPT_HEADERS if version == _version() else _HEADERS)


ROUTES: Final = (page, part, versioned_part)
