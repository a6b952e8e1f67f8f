"""Where an action stands in the lists of actions."""

import msgspec
import sqlalchemy as sa

from vecsched._internal import read_action
from vecsched.service.storage.database import Database
from vecsched.service.storage.schema import actions


def position(database: Database, id: str, submitted_at: float) -> tuple[int, str] | None:
    """Return the `seq` and the queue of an action. Its time tells it from others that have had its id."""
    with database.begin() as connection:
        texts = connection.scalars(sa.select(actions.c.record).where(actions.c.id == id)).all()
    records = (read_action(msgspec.json.decode(text)) for text in texts)
    return next(((each.seq, each.queue) for each in records if each.submitted_at == submitted_at), None)
