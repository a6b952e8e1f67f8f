"""The console's files. They are open, and hold no data: the page asks the API for that, with a token."""

import functools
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


@functools.cache
def _contents() -> dict[str, bytes]:
    folder = files("vecsched.service") / "console"
    return {
        each.name: each.read_bytes() for each in folder.iterdir() if each.name.rpartition(".")[2] in _TYPES
    }


def _file(name: str) -> Response[bytes]:
    if name not in _contents():
        raise NotFoundException
    return Response(_contents()[name], media_type=_TYPES[name.rpartition(".")[2]], headers=_HEADERS)


@get("/", rules=Rules(None), include_in_schema=False)
async def page() -> Response[bytes]:
    return _file("index.html")


@get("/console/{name:str}", rules=Rules(None), include_in_schema=False)
async def part(name: FromPath[str]) -> Response[bytes]:
    return _file(name)


ROUTES: Final = (page, part)
