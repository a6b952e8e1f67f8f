"""The envelope of stored records: a key, a version and a checksum round each value.

Values hold only text, whole numbers, booleans and null, so a store that reorders keys or rewrites
numbers cannot spoil a checksum. One record, `meta`, holds the count and the sum of all the other
checksums, which is how a missing or stale record is noticed.
"""

import hashlib
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final, TypeAlias, TypeVar

from vecsched.config import from_plain, to_plain
from vecsched.model import InvalidInput
from vecsched.model.errors import quote
from vecsched.model.names import is_iterable

Record: TypeAlias = dict[str, Any]
Value: TypeAlias = dict[str, Any]
T = TypeVar("T")

VERSION: Final = 2
META: Final = "meta"
_HINT: Final = "Nothing was restored. Restore from a copy."
_encode: Final = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


@lru_cache(maxsize=1024)
def text_of(value: object) -> str | None:
    """Return one of the model's values, or None, as JSON text."""
    return None if value is None else json.dumps(to_plain(value), separators=(",", ":"))


def value_of(cls: type[T], text: str | None) -> T | None:
    """Undo `text_of`."""
    value: T | None = None if text is None else _parsed(cls, text)  # type: ignore[arg-type]
    return value


@lru_cache(maxsize=1024)
def _parsed(cls: type, text: str) -> Any:
    return from_plain(cls, json.loads(text))


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def key_of(kind: str, name: Any) -> str:
    """Return the key of a record. A run, a node and a history are each named by a pair."""
    if kind in ("run", "node"):
        return f"{kind}/{len(name[0])}/{name[0]}/{name[1]}"
    if kind == "history":
        task, demand = name
        return f"history/{'' if demand is None else digest(text_of(demand) or '')}/{task}"
    return f"{kind}/{name}"


def _check_of(key: str, version: int, value: Value | None) -> str:
    if value is not None and "data" in value:
        value = value.copy()
        del value["data"]
    return digest(_encode([key, version, value]))


def _sealed(key: str, value: Value | None) -> Record:
    return {"key": key, "version": VERSION, "value": value, "check": _check_of(key, VERSION, value)}


class Checksums:
    """The checksum of each record that the caller's store holds.

    A caller may store a snapshot, or only look at it. The next changes must be right on top of either, so
    they repeat whatever the snapshot was the first to report.
    """

    def __init__(self) -> None:
        self.by_key: dict[str, int] = {}
        self.replaced: dict[str, int] = {}  # by the last `write`
        self.has_reader = False  # the caller has asked for changes before
        self._owed: dict[str, Record] = {}  # to the next changes
        # The first changes are whole, so until then only the deletions of restored records are owed.
        self._restored: set[str] | None = None
        self._sum = 0
        self._counters: Value = {}

    def write(
        self,
        values: Mapping[str, Value | None],
        counters: Value,
        now_us: int | None,
        whole: bool,
        is_snapshot: bool,
    ) -> list[Record]:
        """Return records for those of `values` that have changed. If they are the `whole` state, for all."""
        if whole:
            values = {**dict.fromkeys(self.by_key), **values}
        if self._restored is None:
            self._restored = set(self.by_key if is_snapshot and not self.has_reader else ())
        records, self.replaced, restored = [], {}, self._restored
        for key, value in values.items():
            record = _sealed(key, value)
            check = None if value is None else int(record["check"], 16)
            if not whole and key in self.by_key:
                self.replaced[key] = self.by_key[key]
            has_changed = self._enter(key, check)
            if has_changed or (whole and value is not None):
                records.append(record)
            if has_changed and is_snapshot and (self.has_reader or (value is None and key in restored)):
                self._owed[key] = record
        is_owed = not is_snapshot and bool(self._owed)
        has_changed = bool(records and not is_snapshot) or counters != self._counters
        if is_owed:
            records = list(({**self._owed, **{record["key"]: record for record in records}}).values())
            self._owed = {}
        if not is_snapshot:
            self._counters, self.has_reader = counters, True
        elif has_changed:
            self._counters = {}
        if has_changed or is_owed or whole:
            records.append(_sealed(META, {**counters, "now": now_us, **self._totals()}))
        return records

    def read(self, records: object) -> dict[str, Value]:
        """Return the latest value under each key, or raise `InvalidInput` if any is in doubt."""
        if isinstance(records, Mapping):
            records = records.values()
        if isinstance(records, (str, bytes)) or not is_iterable(records):
            raise InvalidInput(f"records must be those of snapshot() or changes(), not {quote(records)}.")
        latest = {}
        for index, record in enumerate(records):
            _verify(index, record)
            latest[record["key"]] = record
        values = {key: record["value"] for key, record in latest.items() if record["value"] is not None}
        if META not in values:
            found = f'the record "{META}" is missing' if latest else "there are no records"
            raise InvalidInput(f"{found}. Give all that snapshot() returned, or all changes() so far.")
        self.by_key = {key: int(latest[key]["check"], 16) for key in values if key != META}
        self._sum = sum(self.by_key.values())
        self.check_totals(values[META])
        return values

    def read_one(self, index: int, record: Mapping[str, Any]) -> Value | None:
        """Count a record in place of any with its key, and return its value. Raise if it is damaged."""
        _verify(index, record)
        value: Value | None = record["value"]
        if record["key"] != META:
            self._enter(record["key"], None if value is None else int(record["check"], 16))
        return value

    def drop(self, key: str) -> None:
        self._enter(key, None)

    def check_totals(self, meta: Value) -> None:
        """Raise `InvalidInput` unless the records that were read are exactly those that `meta` sums up."""
        if not self._totals().items() <= meta.items():
            raise InvalidInput(
                f"the records do not belong together: {len(self.by_key):,} are here, of "
                f"{quote(meta.get('count'))}, and some are missing, extra or out of date. {_HINT}"
            )

    def _enter(self, key: str, check: int | None) -> bool:
        before = self.by_key.pop(key, None)
        if check is not None:
            self.by_key[key] = check
        self._sum += (check or 0) - (before or 0)
        return check != before

    def _totals(self) -> Value:
        return {"count": len(self.by_key), "sum": f"{self._sum % 2**64:016x}"}


def _verify(index: int, record: object) -> None:
    if not isinstance(record, (dict, Mapping)):
        raise InvalidInput(f"record {index} must be a dict, not {quote(record)}. Decode it from JSON first.")
    key, version, value = record.get("key"), record.get("version"), record.get("value", False)
    if type(version) is int and version > VERSION:
        raise InvalidInput(
            f"record {index} ({quote(key)}) has format version {quote(version)}, and this vecsched reads "
            f"up to {VERSION}. Upgrade it."
        )
    try:
        sound = (
            isinstance(key, str)
            and type(version) is int
            and (value is None or isinstance(value, dict))
            and record.get("check") == _check_of(key, version, value)
        )
    except (TypeError, ValueError, RecursionError):
        sound = False
    if not sound:
        raise InvalidInput(
            f"record {index} ({quote(key)}) is damaged: it does not match its checksum. {_HINT}"
        )
