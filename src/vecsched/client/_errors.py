"""The service's refusals as exceptions: the library's own where it has one."""

import httpx

from vecsched.model import Conflict, InvalidInput, Rejected, RejectReason, UnknownAction, VecschedError
from vecsched.model.errors import quote


class Unavailable(VecschedError):
    """No leader answered in time, or it could not write. A change may have been made; repeat it."""


class Forbidden(VecschedError):
    """The token is missing, unknown, or not allowed to do this."""


class NotFound(UnknownAction):
    """There is no such action, queue, or other thing with that name."""


class PartialAnswer(UserWarning):
    """A gateway's answer lacks the part of some `shards`, since they are down."""

    def __init__(self, shards: list[str]) -> None:
        super().__init__(shards)
        self.shards = shards

    def __str__(self) -> str:
        names = ", ".join(map(quote, self.shards))
        return f"this is partial: no leader of shard{'s' * (len(self.shards) > 1)} {names} answers."


def is_from_gateway(response: httpx.Response) -> bool:
    return "vecsched-gateway" in response.headers.get("via", "")


def problem_in(response: httpx.Response) -> tuple[str, str]:
    """Return the code and the message of a refusal. The code is empty if vecsched did not send it."""
    try:
        problem = response.json()
        return str(problem["error"]), str(problem["message"])
    except (ValueError, KeyError, TypeError):
        return (
            "",
            f"{response.url.netloc.decode()} answered {response.status_code}, and not as vecsched does.",
        )


def error_of(response: httpx.Response) -> VecschedError:
    (code, message), status = problem_in(response), response.status_code
    if code in set(RejectReason):
        return Rejected(code, message)
    if not code:
        return Unavailable(f"{message} Check VECSCHED_URL.")
    names_shard = b"/shards/" in response.url.raw_path.partition(b"/v1/")[0]
    if status == 404 and names_shard and not is_from_gateway(response):
        return InvalidInput(
            f"a shard is named, but {response.url.netloc.decode()} is a server and not a gateway. "
            "Leave out --shard and VECSCHED_SHARD, or set VECSCHED_URL to a gateway."
        )
    kinds = {
        400: InvalidInput,
        413: InvalidInput,
        401: Forbidden,
        403: Forbidden,
        404: NotFound,
        409: Conflict,
    }
    return kinds.get(status, Unavailable if status > 500 else VecschedError)(message)
