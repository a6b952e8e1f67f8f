"""The HTTP API: a module of routes for each kind of thing, and `app`, which puts them together."""
