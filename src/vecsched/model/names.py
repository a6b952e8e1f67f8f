"""Names, labels, and the immutable mapping that holds them."""

import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, Final, Generic, TypeGuard, TypeVar

from vecsched.model.errors import InvalidInput, inside, invalid, quote
from vecsched.model.limits import MAX_ID_LENGTH

V = TypeVar("V")

# Lone surrogates are refused with the controls: they cannot be written to a log or a database.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class FrozenMap(Mapping[str, V], Generic[V]):
    """A mapping that can be hashed. It equals a dict with the same items, and prints like one."""

    __slots__ = ("_items",)

    def __init__(self, items: Mapping[str, V]) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == other._items if type(other) is FrozenMap else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (self._items,)


EMPTY: Final[FrozenMap[Any]] = FrozenMap({})


def parse_name(value: object, what: str) -> str:
    """Return a name: text that is not blank, of at most 512 characters, none of them a control."""
    text = _parse_text(value, what)
    if not text.strip():
        raise InvalidInput(f"{what} is empty. Write at least one character.")
    return text


def parse_names(values: object, what: str) -> tuple[str, ...]:
    """Return names in the order given. A lone string is one name."""
    if isinstance(values, str):
        return (parse_name(values, what),)
    names = []
    for index, value in enumerate(parse_list(values, what, "names")):
        with inside(index):
            names.append(parse_name(value, f"a name in {what}"))
    # A set's order differs from one process to the next, and decisions must not.
    return tuple(sorted(names) if isinstance(values, Set) else names)


def parse_flag(value: object, what: str) -> bool:
    """Return a Python or numpy boolean. Text such as "false" would be true, so it is refused."""
    if type(value).__name__ not in ("bool", "bool_"):
        raise InvalidInput(f"{what} must be True or False, not {quote(value)}.")
    return bool(value)


def parse_list(values: object, what: str, of: str) -> tuple[Any, ...]:
    """Return the items of a list, tuple or other iterable that is neither text nor a mapping."""
    if isinstance(values, (str, bytes, Mapping)) or not is_iterable(values):
        raise InvalidInput(f"{what} must be a list of {of}, not {quote(values)}.")
    return tuple(values)


def is_iterable(value: object) -> TypeGuard[Iterable[Any]]:
    # A numpy array of no dimensions claims to be, and is not.
    return isinstance(value, Iterable) and getattr(value, "ndim", 1) != 0


def parse_mapping(value: object, what: str, example: str) -> Mapping[Any, Any]:
    """Return a mapping, which is empty for None."""
    if value is None:
        return EMPTY
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a mapping, such as {example}, not {quote(value)}.")
    return value


def parse_labels(value: object, what: str) -> FrozenMap[str]:
    """Return labels as text. True and 1 are read as "true" and "1"."""
    labels = {}
    for key, text in parse_mapping(value, what, '{"zone": "a"}').items():
        try:
            name = parse_name(key, f"a key in {what}")
        except InvalidInput as error:
            raise invalid(str(error), str(key), key=True) from None
        if isinstance(text, bool) or (isinstance(text, numbers.Integral) and int(text).bit_length() < 128):
            text = str(text).lower()
        with inside(name):
            labels[name] = _parse_text(text, f"{what} {quote(name)}: the value")
    return FrozenMap(labels) if labels else EMPTY


def _parse_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be text, not {quote(value)}.")
    if len(value) > MAX_ID_LENGTH:
        raise InvalidInput(
            f"{what} {quote(value)} has {len(value):,} characters, above the limit of {MAX_ID_LENGTH}. "
            "Shorten it."
        )
    if _CONTROL.search(value):
        raise InvalidInput(f"{what} {quote(value)} holds a control character. Remove it.")
    # Not str(): for a `(str, Enum)` member that gives the member's name.
    return value if type(value) is str else str.__str__(value)
