"""The shipped demand plugins for kinds that need no package of their own. `_plugins.py` lists their keys."""
