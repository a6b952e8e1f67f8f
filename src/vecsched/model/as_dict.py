"""`to_dict` on results: the same fields under the same names, in types that JSON and pandas take."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import attrs


class AsDict:
    """Gives an attrs class its `to_dict`."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as dicts, lists, text and numbers. An action's `data` is left as it is."""
        return dict_of(self, _public_fields(type(self)))


def dict_of(result: object, fields: Iterable[str]) -> dict[str, Any]:
    """Return the named attributes of a result in plain form."""
    return {
        name: getattr(result, name) if name == "data" else _plain(getattr(result, name)) for name in fields
    }


def _public_fields(cls: type) -> list[str]:
    return [field.name for field in attrs.fields(cls) if not field.name.startswith("_")]


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Mapping):
        # JSON's keys are text, and the keys of a histogram are numbers.
        return {
            f"{key:.15g}" if isinstance(key, float) else str(key): _plain(item) for key, item in value.items()
        }
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    return value.to_dict() if hasattr(value, "to_dict") else dict_of(value, _public_fields(type(value)))
