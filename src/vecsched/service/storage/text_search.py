"""Finding actions by any part of their id or command, whatever its case.

No index serves such a search, so it has two steps. The database discards the records that lack a piece of the
text, which is quick but also lets through a match in other fields. The rest are decoded and tested.
"""

import re
import shlex
from typing import Final

import msgspec
import sqlalchemy as sa

from vecsched._internal import action_data
from vecsched.service.storage.schema import actions

# These stand in a record as they were typed, and both databases agree on their case.
_LITERAL: Final = re.compile(r"[!#-&(-\[\]-~]+")


class _Searched(msgspec.Struct):
    command: list[str] | None = None
    title: str | None = None


_decode: Final = msgspec.json.Decoder(_Searched).decode


def may_match(text: str, is_postgres: bool) -> sa.ColumnElement[bool]:
    """Return a condition that every action which `matches` the text meets."""
    piece = max(_LITERAL.findall(text.lower()), key=len, default="")
    pattern = "%{}%".format(re.sub("[%_/]", r"/\g<0>", piece))
    # SQLite's LIKE ignores case by itself.
    id, record = (
        sa.func.lower(column.collate("C")) if is_postgres else column
        for column in (actions.c.id, actions.c.record)
    )
    # The command is in `data`. What comes before that has words such as "gpu" in every record.
    return id.like(pattern, escape="/") | record.like(f'%"data":{pattern}', escape="/")


def matches(text: str, id: str, record: str) -> bool:
    """Tell whether a text is in an action's id, its workload's name, or its command, quoted or not."""
    if (text := text.lower()) in id.lower():
        return True
    launch = _decode(action_data(msgspec.json.decode(record)) or "{}")
    words = launch.command or []
    shown = (launch.title or "", " ".join(words), shlex.join(words) if "'" in text else "")
    return any(text in each.lower() for each in shown)
