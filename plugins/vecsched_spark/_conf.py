"""Spark settings, read as Spark reads them, each remembering where it was written."""

import math
import re
from collections.abc import Mapping

from vecsched.demand import Field

MIB = 2**20

_SIZE = re.compile(r"([0-9]{1,19})(b|[kmgtp]b?)?")
_WHOLE = re.compile(r"[+-]?[0-9]{1,19}")
_LARGEST_BYTES = 2**50
_LARGEST_COUNT = 2**31 - 1
_LARGEST_FACTOR = 1000


class Conf:
    """A mapping of Spark keys, with `overrides` from fields that stand for some of them."""

    def __init__(self, settings: Field, overrides: Mapping[str, Field] | None = None) -> None:
        for key, value in settings.items():
            if key == "spark" and isinstance(value.value, Mapping):
                raise value.error('Spark keys do not nest. Write each in full: "spark.executor.memory".')
        self._settings = settings
        self._overrides = {key: field for key, field in (overrides or {}).items() if field.present}

    def __getitem__(self, key: str) -> Field:
        return self._overrides[key] if key in self._overrides else self._settings[key]

    def under(self, prefix: str) -> dict[str, Field]:
        """Return the settings whose keys start with `prefix`, by the rest of their keys."""
        return {key[len(prefix) :]: value for key, value in self._settings.items() if key.startswith(prefix)}

    def count(self, key: str, default: int, *, least: int = 0) -> int:
        field = self[key]
        if not (isinstance(field.value, str) and _WHOLE.fullmatch(field.value.strip())):
            return field.count(default, least=least)
        if not least <= int(field.value) <= _LARGEST_COUNT:
            raise field.error(f"{int(field.value)} is out of range. Write {least} to {_LARGEST_COUNT:,}.")
        return int(field.value)

    def flag(self, key: str) -> bool:
        field = self[key]
        text = field.value.strip().lower() if isinstance(field.value, str) else None
        return text == "true" if text in ("true", "false") else field.flag()

    def mib(self, key: str, default: int, *, bare_unit: int = MIB) -> int:
        """Return a JVM size, cut down to whole MiB. A bare number counts `bare_unit` bytes."""
        field = self[key]
        return field.parse(lambda value: _bytes(value, bare_unit)) // MIB if field.present else default

    def factor(self, key: str, default: float) -> float:
        field = self[key]
        return field.parse(_factor) if field.present else default


def _bytes(value: object, bare_unit: int) -> int:
    match = _SIZE.fullmatch(str(value).strip().lower())
    if match is None:
        raise ValueError(
            f"{value!r:.80} is not a Spark size. "
            "Write a whole number and k, m, g or t, such as 4g (which is 4Gi) or 1536m."
        )
    size = int(match[1]) * (1 << 10 * "bkmgtp".index(match[2][0]) if match[2] else bare_unit)
    if size > _LARGEST_BYTES:
        raise ValueError(f"{value!r} is above the limit of 1p. Write less, with a unit, such as 4g.")
    return size


def _factor(value: object) -> float:
    try:
        factor = float(str(value))
    except ValueError:
        factor = math.nan
    if not 0 <= factor <= _LARGEST_FACTOR:
        raise ValueError(f"{value!r:.80} is not a factor from 0 to {_LARGEST_FACTOR}. Write one such as 0.1.")
    return factor
