"""Why the store or the API says no."""

from vecsched.model.errors import VecschedError, quote


class StoreDown(VecschedError):
    """The database cannot be reached. A commit that raises this may have been applied."""


class TooSlow(StoreDown):
    """A statement was cancelled for taking too long. To a writer that is an outage like any other."""


class StoreFull(VecschedError):
    """The database cannot be written to."""


class LeadershipLost(VecschedError):
    """The store is not as this leader left it, so the leader's memory is worthless."""


class Refused(VecschedError):
    """A request that is answered with an HTTP `status`, and a `code` for programs."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def not_leader() -> Refused:
    return Refused(503, "not_leader", "this server is not the leader now. Try again, or try another.")


def in_doubt() -> Refused:
    message = "the server lost its database or its lease, and the change may have been made. Repeat it."
    return Refused(503, "in_doubt", message)


def store_full() -> Refused:
    message = "the server's database cannot be written to, so the change was refused. Free space on its disk."
    return Refused(507, "store_full", message)


def not_found(noun: str, name: str, hint: str = "") -> Refused:
    hint = hint or f" `vecsched get {noun}s` lists those there are."
    return Refused(404, "not_found", f"there is no {noun} {quote(name)}.{hint}")


def no_such_action(id: str) -> Refused:
    return not_found("action", id, " It was never submitted, or ended longer ago than the retention.")


def forbidden(message: str) -> Refused:
    return Refused(403, "forbidden", message)
