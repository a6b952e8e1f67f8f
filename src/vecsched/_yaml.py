"""YAML and JSON files as plain data that can say where each part of it was written.

The data is built here from ruamel.yaml's stream of events rather than by its loader. That way no
tag can construct an object, depth and alias growth are refused as they happen, and a scalar can be
kept as it was typed. Its `compose()` would need each of those checks added by a subclass, and would
hold a second tree in memory.

JSON goes through the standard library, which is far faster, and is walked again only to place an
error. Reading it again as YAML for that would take a hundred times as long.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import attrs
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from vecsched._text import read_text
from vecsched.model.errors import InvalidInput, nearest, quote

MAX_FILE_BYTES = 16 * 2**20
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000

_Path: TypeAlias = Sequence[str | int]

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")
_FLOAT = re.compile(r"[+-]?(?:[0-9]{1,100}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_PASTED = {
    r"\t[^\n]*\Z": "Write spaces in place of tabs.",
    r"\xa0": "There is a no-break space here or just above: write a plain space.",
    r"^`": "Remove the ``` lines.",
    r"(?:^|\s)/[/*]": "Start a comment with #, not with // or /*.",
}
_JSON_GAP = re.compile(r"[ \t\n,:]*")


@attrs.frozen
class Document:
    """One document of a file. `data` holds dicts with text keys, lists and scalars.

    Aliased parts are shared, so do not change it.
    """

    data: Any
    _name: str
    _text: str
    _offset_of: Callable[[_Path, bool], int]

    def where(self, path: _Path = (), *, key: bool = False) -> str:
        """Return `file:line:column` of the value at `path` (or of its key), or of the nearest above it."""
        return _place(self._name, self._text, self._offset_of(path, key))

    def locate(self, error: InvalidInput) -> InvalidInput:
        """Return `error`, which arose from `data`, with its place in front."""
        return InvalidInput(f"{self.where(error._path, key=error._blames_key)}: {error}")


class Given(Document):
    """A document that came as data, and so has a name but no lines."""

    def __init__(self, data: Any, name: str) -> None:
        super().__init__(data, name, "", lambda path, key: 0)

    def where(self, path: _Path = (), *, key: bool = False) -> str:
        return self._name


def read_documents(path: str | os.PathLike[str], *, keep_text: bool = False) -> list[Document]:
    """Return the documents of a YAML or JSON file, leaving out empty ones.

    With `keep_text`, every scalar but null stays the text it was typed as: `1.10`, `007`, `true`.
    """
    return parse_documents(read_text(path, MAX_FILE_BYTES), os.fspath(path), keep_text=keep_text)


def parse_documents(text: str, name: str, *, keep_text: bool = False) -> list[Document]:
    """Do what `read_documents` does, for the text of the file `name`."""
    if text.lstrip().startswith(("{", "[")):
        try:
            return [Document(_load_json(text, keep_text), name, text, partial(_json_offset, text))]
        except (ValueError, RecursionError):
            # It may be YAML in flow style. If not, the YAML reader says where the fault is.
            pass
    try:
        return list(_Builder(name, text, keep_text).documents())
    except MarkedYAMLError as error:
        raise _syntax_error(name, text, error) from None
    except ReaderError as error:
        place = _place(name, text, error.position)
        raise InvalidInput(
            f"{place}: the character U+{error.character:04X} is not allowed. Remove it."
        ) from None


def _place(name: str, text: str, offset: int) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"{name}:{line}:{column}"


def _syntax_error(name: str, text: str, error: MarkedYAMLError) -> InvalidInput:
    offset = (error.problem_mark or error.context_mark).index
    cause = error.problem or error.context
    if error.problem and error.context and error.context_mark:
        cause += f" ({error.context} from line {error.context_mark.line + 1})"
    # The parser often stumbles a line or two after the fault.
    near = "\n".join(text[: offset + 1].rsplit("\n", 3)[-3:])
    if hints := [hint for pattern, hint in _PASTED.items() if re.search(pattern, near, re.MULTILINE)]:
        hint = hints[0]
    elif not text[offset:].strip():
        hint = "Close the bracket or quote, and check that the file was not cut short."
    else:
        hint = "Check the indentation, colons, brackets and quotes here and on the line above."
    return InvalidInput(f"{_place(name, text, offset)}: this is not valid YAML or JSON: {cause}. {hint}")


def _load_json(text: str, keep_text: bool) -> Any:
    def as_typed(value: Any) -> Any:
        if isinstance(value, list):
            return [as_typed(item) for item in value]
        return str(value).lower() if isinstance(value, bool) else value

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        items = {key: as_typed(value) for key, value in pairs} if keep_text else dict(pairs)
        if len(items) != len(pairs):
            raise ValueError("a key is repeated")
        return items

    if not keep_text:
        return json.loads(text, object_pairs_hook=mapping)
    return as_typed(
        json.loads(text, object_pairs_hook=mapping, parse_int=str, parse_float=str, parse_constant=str)
    )


def _json_offset(text: str, path: _Path, key: bool) -> int:
    read = json.JSONDecoder(parse_int=str).raw_decode

    def skip(offset: int) -> int:
        gap = _JSON_GAP.match(text, offset)
        return gap.end() if gap else offset

    def members(start: int) -> Iterator[tuple[str | int, int, int]]:
        offset, index = skip(start + 1), 0
        while text[start] in "{[" and text[offset] not in "}]":
            label, end = read(text, offset) if text[start] == "{" else (index, offset)
            yield label, offset, skip(end)
            offset, index = skip(read(text, skip(end))[1]), index + 1

    key_at = value_at = skip(0)
    for step in path:
        found = next((member for member in members(value_at) if member[0] == step), None)
        if found is None:
            return value_at
        _, key_at, value_at = found
    return key_at if key else value_at


@attrs.define
class _Node:
    """A value, where it starts, how many values it expands to, and each member's key offset and node."""

    data: Any
    offset: int
    size: int = 1
    depth: int = 0
    members: "dict[str | int, tuple[int, _Node]] | None" = None

    def offset_of(self, path: _Path, key: bool) -> int:
        key_at, node = self.offset, self
        for step in path:
            if not node.members or step not in node.members:
                return node.offset
            key_at, node = node.members[step]
        # A value left empty has no place of its own.
        return key_at if key or node.data is None else node.offset


class _Builder:
    """Turns parser events into documents."""

    def __init__(self, name: str, text: str, keep_text: bool) -> None:
        self._name, self._text, self._keep_text = name, text, keep_text
        self._events = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, _Node] = {}
        self._aliased = 0
        self._offset = 0

    def documents(self) -> Iterator[Document]:
        while not isinstance(event := self._next(), events.StreamEndEvent):
            if isinstance(event, events.DocumentStartEvent):
                self._anchors = {}
                root = self._node(self._next(), 0)
                if root.data is not None:
                    yield Document(root.data, self._name, self._text, root.offset_of)

    def _next(self) -> Any:
        try:
            event = next(self._events)
        except (ValueError, OverflowError, AssertionError):
            # The scanner lets these out for an escape past U+10FFFF and for a %YAML version it lacks.
            message = "an escape or a %YAML line after this cannot be read. Remove it."
            raise self._error(self._offset, message) from None
        self._offset = event.start_mark.index
        return event

    def _error(self, offset: int, message: str) -> InvalidInput:
        return InvalidInput(f"{_place(self._name, self._text, offset)}: {message}")

    def _node(self, event: Any, depth: int) -> _Node:
        offset = event.start_mark.index
        aliased = self._alias(event) if isinstance(event, events.AliasEvent) else None
        if depth + (aliased.depth if aliased else 0) > MAX_DEPTH:
            raise self._error(offset, f"values nest deeper than the limit of {MAX_DEPTH}. Flatten them.")
        if aliased:
            return aliased
        if event.tag is not None and event.tag not in _TAGS:
            raise self._error(offset, f"the tag {quote(event.tag)} is not supported. Write a plain value.")
        if isinstance(event, events.ScalarEvent):
            node = _Node(self._scalar(event), offset)
        else:
            is_list = isinstance(event, events.SequenceStartEvent)
            members = self._sequence(depth + 1) if is_list else self._mapping(depth + 1)
            items = {key: member.data for key, (_, member) in members.items()}
            size = 1 + sum(member.size for _, member in members.values())
            below = max((member.depth + 1 for _, member in members.values()), default=0)
            node = _Node(list(items.values()) if is_list else items, offset, size, below, members)
        if event.anchor is not None:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, event: Any) -> _Node:
        offset = event.start_mark.index
        # An anchor is known only once its value is whole, so no value can hold itself.
        if (node := self._anchors.get(event.anchor)) is None:
            hint = nearest(event.anchor, self._anchors) or " Define it above, or put the text in quotes."
            raise self._error(offset, f"no finished value has the anchor {quote(event.anchor)}.{hint}")
        self._aliased += node.size
        if self._aliased > MAX_ALIASED_VALUES:
            message = f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values. Use fewer."
            raise self._error(offset, message)
        return node

    def _scalar(self, event: Any) -> Any:
        text: str = event.value
        if event.style or (event.tag or "").endswith(":str"):
            # JSON escapes a character past U+FFFF as two halves.
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        if text in _NULLS:
            return None
        if self._keep_text:
            return text
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if _FLOAT.fullmatch(text) else _BOOLEANS.get(text, text)

    def _sequence(self, depth: int) -> dict[str | int, tuple[int, _Node]]:
        members: dict[str | int, tuple[int, _Node]] = {}
        while not isinstance(event := self._next(), events.SequenceEndEvent):
            members[len(members)] = (event.start_mark.index, self._node(event, depth))
        return members

    def _mapping(self, depth: int) -> dict[str | int, tuple[int, _Node]]:
        members: dict[str | int, tuple[int, _Node]] = {}
        merged: dict[str | int, tuple[int, _Node]] = {}
        while not isinstance(event := self._next(), events.MappingEndEvent):
            offset = event.start_mark.index
            if not isinstance(event, events.ScalarEvent):
                raise self._error(offset, "a key must be plain text. Fill in any template, or add quotes.")
            key = self._scalar(event) if event.style else event.value
            value = self._node(self._next(), depth)
            if key == "<<" and not event.style:
                for source in self._merge_sources(value, offset):
                    for name, member in (source.members or {}).items():
                        merged.setdefault(name, member)
            elif key in members:
                first = self._text.count("\n", 0, members[key][0]) + 1
                hint = "Put a line of --- between manifests." if key == "apiVersion" else "Keep one."
                raise self._error(offset, f"the key {quote(key)} is repeated from line {first}. {hint}")
            else:
                members[key] = (offset, value)
        return merged | members

    def _merge_sources(self, value: _Node, offset: int) -> list[_Node]:
        is_list = isinstance(value.data, list)
        sources = [node for _, node in (value.members or {}).values()] if is_list else [value]
        if not all(isinstance(source.data, dict) for source in sources):
            raise self._error(offset, "<< merges only mappings. Write <<: *anchor.")
        return sources
