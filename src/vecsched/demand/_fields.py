"""A typed reader of plain data that remembers how it reached each value.

A field knows only its parent, so reading costs little. The path is worked out when an error needs it,
and the file is found by looking for the field's outermost value, by identity, in the documents read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from vecsched.demand._variables import unfilled_variable
from vecsched.model.errors import InvalidInput, nearest, quote

T = TypeVar("T")
Path: TypeAlias = tuple[str | int, ...]

_MAX_COUNT = 2**31 - 1
# In shorter words one letter makes another word: cpu and gpu.
_SHORTEST_TYPO = 5
_LONGEST_KEY = 100


class FieldError(InvalidInput):
    """A fault in the value at `path` under `root`."""

    def __init__(self, cause: str, root: object = None, path: Path = (), key: bool = False) -> None:
        super().__init__(described(path, cause))
        self.cause, self.root, self.path, self.key = cause, root, path, key


class Field:
    """One value of a manifest. Its errors name the field, and the file and line if it came from one.

    `Field(obj)["spec"]["replicas"].count(1)` reads a value that may be absent, as may any above it. Null
    counts as absent. A reader given no default refuses an absent value. A field is true if its value is.
    """

    __slots__ = ("_key", "_parent", "_protobuf", "value")

    value: Any
    _parent: Field | None
    _key: str | int
    # Protobuf's JSON may spell a key either way (k8sPod, k8s_pod) and may quote a number.
    _protobuf: bool

    def __init__(self, value: object) -> None:
        if isinstance(value, Field):
            self.value, self._parent, self._key = value.value, value._parent, value._key
            self._protobuf = value._protobuf
        else:
            self.value, self._parent, self._key, self._protobuf = value, None, "", False

    def __getitem__(self, key: str) -> Field:
        """Return a member of a mapping. A near miss, such as `Replicas` or `replica`, is refused."""
        data = self.value
        if type(data) is not dict:
            data = self._mapping()
        if key in data:
            return self._child(key, data[key])
        if data and (found := _near_miss(key, tuple(data))) is not None:
            if self._protobuf and found == _snake_case(key):
                return self._child(found, data[found])
            raise blame_key(self._child(found, None), f"unknown key. Did you mean {quote(key)}?")
        return self._child(key, None)

    def get(self, key: str) -> Field:
        """Return a member with no check for near misses: for labels, or where two real keys look alike."""
        data = self._mapping()
        if self._protobuf and key not in data and _snake_case(key) in data:
            key = _snake_case(key)
        return self._child(key, data.get(key))

    def __iter__(self) -> Iterator[Field]:
        """Go through a list, which is empty if absent."""
        data = self.value
        if data is None:
            return iter(())
        if not isinstance(data, (list, tuple)):
            raise self._wrong("a list", 'Start each item with "- ".')
        return iter([self._child(index, item) for index, item in enumerate(data)])

    def items(self) -> list[tuple[str, Field]]:
        """Return the keys and members of a mapping, which is empty if absent."""
        return [(str(key), self._child(key, item)) for key, item in self._mapping().items()]

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Field({quote(self.value)})"

    @property
    def present(self) -> bool:
        """Whether there is a value, even 0, false or an empty one."""
        return self.value is not None

    def required(self) -> Field:
        """Return this field, or raise if it is absent."""
        if self.value is None:
            raise self.error("this is missing. Add it, or check its indentation.")
        return self

    def text(self, default: str | None = None) -> str:
        """Return a string."""
        if isinstance(self.value, str):
            return self.value
        if self.value is None and default is not None:
            return default
        raise self.required()._wrong("text", "Put it in quotes.")

    def count(self, default: int | None = None, *, least: int = 0, most: int = _MAX_COUNT) -> int:
        """Return a whole number from `least` to `most`. 3.0 is one; "3" and true are not."""
        value = self.value
        if type(value) is not int:
            if value is None and default is not None:
                return default
            quoted = isinstance(value, str) and value.isdecimal() and len(value) < 20
            if not (quoted and self._protobuf) and not (isinstance(value, float) and value.is_integer()):
                hint = "Remove the quotes." if quoted else "Write one such as 2."
                raise self.required()._wrong("a whole number", hint)
            value = int(value)
        if value < least:
            raise self.error(f"{quote(value)} is too low. Write {least:,} or more.")
        if value > most:
            raise self.error(f"{quote(value)} is above the limit of {most:,}. Write less.")
        return value

    def flag(self, default: bool = False) -> bool:
        """Return true or false."""
        if self.value is None:
            return default
        if not isinstance(self.value, bool):
            raise self._wrong("true or false", "Write one of them, without quotes.")
        return self.value

    def choice(self, options: Sequence[str], default: str | None = None) -> str:
        """Return one of `options`. Empty text counts as absent, as it does to Kubernetes."""
        text = self.text(default) or default or ""
        if text not in options and text != default:
            unknown = f"{quote(text)} is not one of: {', '.join(options)}.{nearest(text, options)}"
            raise self.error(unfilled_variable(text) or unknown)
        return text

    def parse(self, read: Callable[[Any], T]) -> T:
        """Return `read(value)` for a value that must be present. A `ValueError` is laid at this field."""
        value = self.required().value
        try:
            return read(value)
        except FieldError:
            raise
        except ValueError as error:
            raise self.error(str(error)) from None

    def refuse_misplaced(self, keys: Iterable[str], home: str) -> None:
        """Refuse any of `keys` in this mapping. Bad indentation puts them here, where nothing reads them."""
        data = self._mapping()
        for key in keys:
            if key in data:
                raise blame_key(self.get(key), f"this has no effect here. Move it under {home}.")

    def error(self, message: str) -> InvalidInput:
        """Return an error about this field, to raise. Say what is wrong and what to write instead."""
        return FieldError(message, *_trace(self))

    def _child(self, key: str | int, value: object) -> Field:
        # Data that a plugin puts together may hold fields, which keep their own place.
        if type(value) is Field:
            return value
        child = _new(Field)
        child.value, child._parent, child._key, child._protobuf = value, self, key, self._protobuf
        return child

    def _mapping(self) -> Mapping[Any, Any]:
        if self.value is None:
            return {}
        if not isinstance(self.value, (dict, Mapping)):
            raise self._wrong("a mapping", "Write key: value lines under it.")
        return self.value

    def _wrong(self, wanted: str, hint: str) -> InvalidInput:
        return self.error(
            unfilled_variable(self.value) or f"this must be {wanted}, not {quote(self.value)}. {hint}"
        )


_new = object.__new__


def blame_key(field: Field, message: str) -> InvalidInput:
    """Return an error that points at a field's key rather than at its value."""
    return FieldError(message, *_trace(field), key=True)


def described(path: Path, cause: str) -> str:
    """Return `spec.containers[0].name: cause`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{quote(str(step))[1:-1]}" for step in path)
    return f"{''.join(steps).removeprefix('.')}: {cause}" if path else cause


def path_to(target: object, data: object) -> Path | None:
    """Return the path to the very mapping or list `target` inside `data`, or None."""
    if not isinstance(target, (Mapping, list, tuple)):
        return None
    pending: list[tuple[object, Path]] = [(data, ())]
    seen = set()
    for value, path in pending:
        if value is target:
            return path
        if isinstance(value, (Mapping, list, tuple)) and id(value) not in seen:
            seen.add(id(value))
            members = value.items() if isinstance(value, Mapping) else enumerate(value)
            pending += ((item, (*path, key)) for key, item in members if not isinstance(item, str))
    return None


def one_typo_apart(one: str, other: str) -> bool:
    """Tell whether two words differ only by case, `_` and `-`, a plural, or one mistyped letter."""
    short, long = sorted(
        (word.lower().replace("_", "").replace("-", "").strip() for word in (one, other)), key=len
    )
    if long in (short, short + "s"):
        return True
    if len(long) < _SHORTEST_TYPO or len(long) - len(short) > 1:
        return False
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    swapped = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    return swapped or short[at + 1 :] == long[at + 1 :]


def _trace(field: Field) -> tuple[object, Path]:
    path = []
    while field._parent is not None:
        path.append(field._key)
        field = field._parent
    return field.value, tuple(reversed(path))


@lru_cache(maxsize=2048)
def _near_miss(wanted: str, keys: tuple[object, ...]) -> str | None:
    for key in keys:
        # In flow style, `{replicas:2}` is one key with no value.
        if isinstance(key, str) and one_typo_apart(wanted, key[:_LONGEST_KEY].partition(":")[0]):
            return key
    return None


@lru_cache(maxsize=256)
def _snake_case(key: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in key)
