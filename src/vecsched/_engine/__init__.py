"""The engine, with a folder for each layer. docs/architecture.md draws the layers.

The `.pxi` files are included by `_core.pyx` or `cold.pyx`, so the C compiler sees one unit and can inline
across files. The `.pxd` files hold structs and small inline functions that any extension can `cimport`.

These conventions hold throughout. `s` points to the `Core`, which is the whole state, and `e` is the `Engine`
that owns it. A variable named `queue` or `cluster` is an index, and `q` or `c` points to the item at that
index. For everything else the pointer has the plain name (`action`), and the index ends in `_id`
(`action_id`). A name that begins with an underscore is used only in its own file.
"""
