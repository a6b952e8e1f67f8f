"""The service's refusals as exceptions: the library's own where it has one."""

import httpx

from vecsched.model import Conflict, InvalidInput, Rejected, RejectReason, UnknownAction, VecschedError


class Unavailable(VecschedError):
    """No leader answered in time, or it could not write. A change may have been made; repeat it."""


class Forbidden(VecschedError):
    """The token is missing, unknown, or not allowed to do this."""


class NotFound(UnknownAction):
    """There is no such action, queue, or other thing with that name."""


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
    kinds = {
        400: InvalidInput,
        413: InvalidInput,
        401: Forbidden,
        403: Forbidden,
        404: NotFound,
        409: Conflict,
    }
    return kinds.get(status, Unavailable if status > 500 else VecschedError)(message)
