"""Recognises a variable that a shell, envsubst or a template engine should have filled in."""

import re

from vecsched.model.errors import InvalidInput, quote

_VARIABLE = re.compile(r"\$\{[^{}]*\}|\$\([^()]*\)|\$[A-Za-z_]\w*|\{\{[^{}]*\}\}")


def unfilled_variable(value: object) -> str | None:
    """Return the error message for text that holds `$X`, `${X}`, `$(X)` or `{{ x }}`, or else None."""
    if not isinstance(value, str) or not (found := _VARIABLE.search(value)):
        return None
    return (
        f"the variable {quote(found[0])} was not filled in. "
        "Write its value, or render the file first, such as with envsubst or helm template."
    )


def refuse_variable(value: object) -> None:
    """Raise `InvalidInput` if `value` is text that holds a variable."""
    if message := unfilled_variable(value):
        raise InvalidInput(message)
