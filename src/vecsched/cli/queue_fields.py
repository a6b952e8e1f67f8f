"""A queue's fields as options, for `create queue` and `update queue`."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Final

import attrs
import click

from vecsched.cli import remote
from vecsched.config import all_fields, from_plain, to_plain
from vecsched.model import InvalidInput, Queue
from vecsched.model.accelerators import canonical
from vecsched.model.enums import Choice

_NONE: Final = ("none", "null", "unlimited")
_LISTS: Final = ("clusters", "prefer", "admit_from", "namespaces")
_FLAGS: Final = {"clusters": "--cluster", "namespaces": "--namespace"}
_FIELDS: Final = {field.name: field for field in attrs.fields(Queue) if field.name != "name"}
EPILOG: Final = (
    "For no limit write none, as in --depth none, --max-resources gpu=none or --cluster none. "
    "A list is replaced as a whole, so repeat its option for each member. "
    "To empty a list write --prefer none, --admit-from none or --namespace none."
)


def options(command: remote.F) -> remote.F:
    """Give a command an option for each field that `Queue` declares, and `--edit` and `--json`."""
    edit = click.option("--edit", is_flag=True, help="Then open the queue in your editor.")
    for option in reversed([*map(_option, _FIELDS), edit, remote.json_option]):
        command = option(command)
    return command


def _option(key: str) -> Callable[[Any], Any]:
    field, flag = _FIELDS[key], _flag(key)
    if field.type is bool:
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=field.metadata["help"])
    repeats = key in _LISTS or _takes_pairs(key)
    return click.option(
        flag, key, multiple=repeats, metavar=field.metadata["metavar"], help=field.metadata["help"]
    )


def changed(before: Queue, given: Mapping[str, Any]) -> Queue:
    """Return a queue with the options that were given. Amounts that they do not name stay as they were."""
    fields = to_plain(before)
    for key, field in _FIELDS.items():
        value = given[key]
        if value in (None, ()):
            continue
        if key in _LISTS:
            fields[key] = None if value == ("none",) else list(value)
        elif _takes_pairs(key):
            fields[key] = _merged(key, fields[key] or {}, value)
        elif field.type is bool or isinstance(getattr(before, key), Choice):
            # For a choice such as `--lend none`, the word is a member and does not mean "no limit".
            fields[key] = value
        else:
            fields[key] = None if value.lower() in _NONE else value
    queue = from_plain(Queue, fields)
    return _edited(queue) if given["edit"] else queue


def _flag(key: str) -> str:
    return _FLAGS.get(key, f"--{key.replace('_', '-')}")


def _takes_pairs(key: str) -> bool:
    """Tell whether an option's values are written `name=amount`, as its metavar shows."""
    return "=" in _FIELDS[key].metadata["metavar"]


def _merged(key: str, before: Mapping[str, Any], values: tuple[str, ...]) -> dict[str, Any] | None:
    if len(values) == 1 and values[0].lower() in _NONE:
        return None
    amounts = dict(before)
    for name, text in remote.pairs(values, _flag(key), _FIELDS[key].metadata["metavar"]).items():
        into = amounts
        if key == "max_accelerators":
            name = canonical(name)
        elif name.lower().startswith("custom."):
            into, name = amounts.setdefault("custom", {}), name.partition(".")[2]
        else:
            name = name.lower()
        into[name] = text
        if text.lower() in _NONE:
            del into[name]
    return amounts or None


def _edited(queue: Queue) -> Queue:
    from vecsched._yaml import read_documents

    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", prefix="queue-", suffix=".yaml", delete=False
    ) as file:
        file.write(as_yaml(all_fields(queue)))
    try:
        click.edit(filename=file.name)
    except click.ClickException as error:
        raise InvalidInput(f"{error.message}. Nothing was changed; the text is in {file.name}.") from None
    try:
        documents = read_documents(file.name, keep_text=True)
        if len(documents) != 1:
            raise InvalidInput(f"{file.name}: the file must hold one queue.")
        try:
            edited = from_plain(Queue, documents[0].data)
        except InvalidInput as error:
            raise documents[0].locate(error) from None
    except InvalidInput as error:
        raise InvalidInput(f"{error} Nothing was changed, and that file keeps your edit.") from None
    Path(file.name).unlink()
    return edited


def as_yaml(data: object) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(data, text)
    return text.getvalue()
