"""Alembic's scripts. A server runs those that its database lacks when it starts."""
