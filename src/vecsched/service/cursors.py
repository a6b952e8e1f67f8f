"""Places in a series of changes that only memory holds, as text that a caller hands back."""

import secrets


class Cursors:
    """Each series has a random name, so an earlier leader's cursor is never taken for its own."""

    def __init__(self) -> None:
        self._name = secrets.token_hex(6)

    def at(self, count: int) -> str:
        return f"{self._name}.{count}"

    def count_in(self, cursor: str | None, least: int, most: int) -> int | None:
        """Return a cursor's count, or None unless it is of this series and within these bounds."""
        name, _, count = (cursor or "").partition(".")
        is_own = name == self._name and count.isascii() and count.isdigit() and len(count) < 20
        return int(count) if is_own and least <= int(count) <= most else None
