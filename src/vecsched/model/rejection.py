"""The error for a rejected submit. It is apart from `errors.py` because `enums.py` imports that module."""

from typing import Any

from vecsched.model.enums import RejectReason
from vecsched.model.errors import VecschedError


class Rejected(VecschedError):
    """A submit that was turned away, for `reason`. Nothing was stored."""

    reason: RejectReason

    def __init__(self, reason: RejectReason | str, message: str) -> None:
        super().__init__(message)
        self.reason = RejectReason(reason)

    def __repr__(self) -> str:
        return f"Rejected({self.reason.value!r}, {str(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self)), self.__dict__
